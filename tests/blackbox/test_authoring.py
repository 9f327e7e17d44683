"""The steps of docs/writing-mods.md, in a folder outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from authoring import developing, from_new_to_live, run
from manual import blocks
from network import ROOT, SERVER, modhost
from v1 import Client

PAGE = ROOT / "docs/writing-mods.md"
GREETER = ROOT / "examples/mods/rust/greeter"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return os.environ | {"XDG_DATA_HOME": str(tmp_path_factory.mktemp("home"))}


@pytest.fixture(scope="module")
def project(start_network, tmp_path_factory, environment):
    return from_new_to_live(SERVER, start_network(), tmp_path_factory.mktemp("work"), "rust", env=environment)[0]


def test_the_manual_shows_the_template_and_each_other_example_is_in_a_real_mod():
    sources = [path.read_text() for path in (ROOT / "examples/mods/rust").rglob("*.rs")]
    examples = blocks(PAGE, "rust") + blocks(ROOT / "docs/jobs.md", "rust")
    assert examples[0] == (GREETER / "src/lib.rs").read_text() and len(examples) > 2
    for example in examples:
        assert any("".join(example.split()) in "".join(source.split()) for source in sources), example


def test_the_manuals_steps_run_and_a_new_projects_tests_pass(own_network, project, environment):
    network, folder = own_network(), project.parent
    # The same SDK has been built for the other project, which spares this one a minute.
    settings = {"MODHOST_URL": network.url, "MODHOST_DATA_DIR": str(network.data), "CARGO_TARGET_DIR": str(project / "target")}
    path = {"PATH": f"{Path(SERVER).parent}:{environment['PATH']}"}
    printed = run("bash", "-euc", "".join(blocks(PAGE, "sh")), cwd=folder, env=environment | settings | path)
    assert "2 passed" in printed and "Hello, world!" in printed


def test_dev_swaps_at_each_save_keeps_state_and_shows_events_errors_and_panics(project):
    source = project / "src/lib.rs"
    with developing(SERVER, project) as dev:
        client = Client(dev)
        client.send("my_rust.hello", {"name": "one"})
        dev.wait_for("my_rust.greeted +mod:my_rust")
        dev.save(source, '"{}, {}!"', '"{}, dear {}!"')
        assert client.send("my_rust.hello", {"name": "two"})["data"] == {"text": "Hello, dear two!", "visits": 2}
        dev.save(source, "let agent =", "let agent: u8 =", "the version before is still running")
        assert client.send("my_rust.hello", {"name": "three"})["data"]["visits"] == 3
        dev.save(source, "let agent: u8 =", 'assert!(hello.name != "boom", "it went off");\nlet agent =')
        assert client.try_send("my_rust.hello", {"name": "boom"}).status_code == 500
        for shown in r"panicked at src/lib.rs:\d+", "it went off", r'\d+ \| assert!\(hello.name != "boom"':
            dev.wait_for(shown)
        dev.save(project / "network.yaml", "greeting: Hello", "greeting: Hi")
        assert client.send("my_rust.hello", {"name": "four"})["data"] == {"text": "Hi, dear four!", "visits": 4}


def test_a_fresh_clone_gets_its_sdk_from_a_build_anywhere_in_it(project):
    shutil.rmtree(project / ".modhost/sdk/rust-test")
    assert run(SERVER, "mod", "build", cwd=project / "src") == f"{project}/mods/my_rust.wasm\n"


def test_what_stands_in_an_authors_way_is_named(tmp_path, project):
    for name in "x", "Tracker", "my.tracker", "9lives", "system":
        assert "cannot name a mod" in modhost("mod", "new", name, cwd=tmp_path).stderr
    assert "not an empty folder" in modhost("mod", "new", project).stderr
    assert "mod new" in modhost("mod", "build", cwd=tmp_path).stderr and list(tmp_path.iterdir()) == []
    assert "rustup.rs" in modhost("mod", "build", cwd=project, env={"PATH": str(tmp_path)}).stderr
    (rustc := tmp_path / "rustc").write_text(f"#!/bin/sh\necho {tmp_path}/absent\n")
    rustc.chmod(0o755)
    assert "rustup target add wasm32-wasip2" in modhost("mod", "build", cwd=project, env={"PATH": str(tmp_path)}).stderr


def test_completions_complete():
    script = (
        modhost("completions", "bash").stdout + 'COMP_WORDS=(modhost mod n); COMP_CWORD=2; _modhost modhost n mod; echo "${COMPREPLY[@]}"'
    )
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "new\n"
