"""Shows a Python mod's memory as events go through it: PYTHONPATH=tests/support python tests/bench/python_memory.py [EVENTS]

Each event changes an attribute, reads and writes a row, and emits another.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from admin import Operator
from network import ROOT, Network, modhost
from v1 import Client, event

BATCH = 1_000
STEPS = 10


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(ROOT / "tests/mods/python/probe", Path(folder, "probe"))
        built = modhost("mod", "build", cwd=project)
        assert built.returncode == 0, built.stderr
        network = Network(Path(folder), [{"name": "probe", "path": built.stdout.strip()}], {})
        try:
            measure(network, count // STEPS // BATCH)
        finally:
            network.kill()


def measure(network, batches_per_step):
    client, operator, sent, began = Client(network), Operator(network), 0, time.monotonic()
    for _ in range(STEPS):
        for _ in range(batches_per_step):
            client.send_all([event("probe.tick", {"text": f"event {sent + n}"}) for n in range(BATCH)])
            sent += BATCH
        print(f"{sent:9,} events  {operator.mods()['probe']['memory_bytes']:12,} bytes", flush=True)
    print(f"{sent / (time.monotonic() - began):,.0f} events a second")
    assert client.send("probe.run", {"code": "result = self.count"})["data"] == {"result": sent}


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
