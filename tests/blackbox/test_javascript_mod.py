"""The example that is written in JavaScript, straight on the WIT."""

import shutil
import subprocess

from network import ROOT
from v1 import Client

EXAMPLE = "examples/mods/javascript/word_count"


def test_it_counts_words_across_a_crash(own_network, tmp_path):
    shutil.copytree(ROOT / "wit", tmp_path / "wit")
    project = shutil.copytree(ROOT / EXAMPLE, tmp_path / EXAMPLE, ignore=shutil.ignore_patterns("node_modules", "*.wasm"))
    for command in ["ci", "--no-audit", "--prefer-offline"], ["run", "build"]:
        subprocess.run(["npm", *command], cwd=project, check=True, timeout=120)
    network = own_network([{"name": "word_count", "path": str(project / "word_count.wasm")}])
    writer, reader = Client(network), Client(network)

    for content in {"text": "one two  thrée"}, {"text": 7}, None:
        writer.send("channel.message.posted", {"content": content})
    network.crash()
    writer.send("channel.message.posted", {"content": {"text": "four"}})

    assert writer.send("word_count.get")["data"] == {"words": 4}
    assert reader.send("word_count.get")["data"] == {"words": 0}
