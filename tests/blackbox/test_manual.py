"""The README, the examples and the manual's own snippets, as a new user would run them."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import openagents
import pytest
import yaml

from agents import Agent
from manual import blocks, serving
from network import ROOT, SERVER, free_port, modhost

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
VARIABLES = {"STAFF_HASH": "a-hash", "MODEL_URL": "http://127.0.0.1:9/v1", "MODEL_KEY": "a-key", "MODEL_NAME": "a-model"}
TEMPLATES = sorted((Path(openagents.__file__).parent / "templates").rglob("network.yaml"))


@pytest.fixture
def terminal(tmp_path):
    """Runs shell lines in a folder where the default network is running."""
    with serving([SERVER, "run", "--port", "0"], tmp_path) as url:
        environment = os.environ | {
            "MODHOST_URL": url,
            "XDG_DATA_HOME": str(tmp_path),
            "PATH": f"{Path(SERVER).parent}:{os.environ['PATH']}",
        }

        def start(script):
            script = script.replace("target/release/modhost", shlex.quote(SERVER)).replace("http://127.0.0.1:8700", url)
            return subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True
            )

        yield start


def output_of(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0, output
    return output


def test_the_readmes_first_screen_works(terminal):
    lines = "".join(blocks(PAGES[0], "sh")).splitlines()
    tail, send = (next(line for line in lines if f"modhost {command}" in line).split(" #")[0] for command in ("tail", "send"))
    tailing = terminal(f"{tail} --after 0 --count 1")
    assert output_of(terminal(send)).startswith("sent channel.message.posted as #")
    assert re.search(r"task\.created +mod:task_tracker → channel:general .*ship it", output_of(tailing))


def test_send_and_tail_speak_json_for_pipes_and_keep_control_characters_off_the_terminal(terminal):
    sent = json.loads(output_of(terminal("""modhost send demo.note --json a.b=text a.n:=3 'escape:="\\u009b31m"'""")))
    tailed = json.loads(output_of(terminal("modhost tail 'demo.*' --after 0 -n 1 --json")))
    assert (tailed["seq"], tailed["payload"]["a"]) == (sent["seq"], {"b": "text", "n": 3})
    assert "\x9b" not in output_of(terminal("modhost tail 'demo.*' --after 0 -n 1"))
    assert (
        json.loads(output_of(terminal("echo '{\"limit\": 0}' | modhost send task_tracker.list - --json || test $? = 1")))["error"]["code"]
        == "invalid"
    )


@pytest.mark.parametrize("page", ["api.md", "console.md", "operating.md"])
def test_a_pages_shell_examples_run_in_order(terminal, page):
    script = "".join(blocks(ROOT / "docs" / page, "sh"))
    stand_in = ROOT / "target/mods/wasm32-wasip2/mod/task_tracker.wasm"
    assert output_of(terminal(f"cp {stand_in} tracker.wasm\n{script}"))


def test_every_yaml_example_is_valid(tmp_path):
    examples = [block for page in PAGES for block in blocks(page, "yaml") if "network" in yaml.safe_load(block)]
    assert len(examples) >= 2
    for example in examples:
        (tmp_path / "network.yaml").write_text(example)
        result = modhost("check", tmp_path, env=os.environ | VARIABLES)
        assert (result.returncode, result.stderr) == (0, ""), example


def test_every_link_between_pages_leads_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 20 and [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []


def test_the_mods_reference_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/mod_reference.py", tmp_path], check=True)
    pages = [{page.name: page.read_text() for page in folder.iterdir()} for folder in (tmp_path, ROOT / "docs/mods")]
    assert pages[0] == pages[1], "run `make reference`"


def test_unmodified_openagents_agents_make_a_task_that_outlasts_a_kill(tmp_path):
    port = free_port()
    for expected in 1, 2:
        with serving([SERVER, "run", ROOT / "examples/tasks", "--port", str(port), "--data-dir", tmp_path], tmp_path):
            result = subprocess.run(
                [sys.executable, ROOT / "examples/tasks/agents.py", str(port)], capture_output=True, text=True, timeout=60
            )
        assert result.stdout.splitlines()[-1] == f"task {expected} from author: ship it", result.stderr


def test_a_program_embeds_the_host(tmp_path):
    with serving([ROOT / "target/release/examples/embedded", "0"], tmp_path) as url:
        agent = Agent(type("Address", (), {"url": url}))
        agent.send("channel.message.posted", {"content": {"text": "TODO: embed"}}, "channel:general")
        assert agent.receive("task.created")["destination_id"] == "channel:tasks"


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.parent.name)
def test_every_template_of_the_openagents_package_loads_as_it_is(template):
    result = modhost("check", template)
    listed = [mod["name"] for mod in yaml.safe_load(template.read_text())["network"]["mods"] if "agentworld" not in mod["name"]]
    assert result.returncode == 0 and re.findall(r"^  mod +(\S+)", result.stdout, re.MULTILINE) == listed, result.stderr
