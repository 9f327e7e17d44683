"""Each way to install, used outside the checkout with empty caches of modhost's own. It prints the times."""

import os
import statistics
import sys

import pytest

from authoring import developing, from_new_to_live, run
from network import ROOT, Network


@pytest.fixture(params=["wheel", "git"])
def binary(request, tmp_path):
    prefix = tmp_path / "installed"
    if request.param == "wheel":
        run(sys.executable, "-m", "venv", prefix, cwd=tmp_path)
        run(prefix / "bin/pip", "install", "--no-index", *ROOT.glob("dist/*.whl"), cwd=tmp_path)
    else:
        # What is committed is built afresh, and only the dependencies are taken from the earlier build.
        run(
            "cargo",
            "install",
            "--locked",
            "--git",
            ROOT.as_uri(),
            "--root",
            prefix,
            "--target-dir",
            ROOT / "target",
            "modhost",
            cwd=tmp_path,
        )
    return str(prefix / "bin/modhost")


def test_an_installed_binary_runs_a_network_and_makes_a_live_mod_in_each_language(binary, tmp_path):
    own = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_DATA_HOME": str(tmp_path / "share")}
    network = type("Installed", (Network,), {"server": binary})(tmp_path, ["workspace.messaging"], {"environment": own})
    try:
        for language in "python", "rust":
            project, seconds = from_new_to_live(binary, network, tmp_path, language, env=os.environ | own)
            print(f"\n{language}: {seconds:.1f} s from new to live")
    finally:
        network.kill()
    with developing(binary, project, env=os.environ | own) as dev:
        saves = [dev.save(project / "src/lib.rs", "unwrap_or(0) + 1", "unwrap_or(0) + 1 + 1") for _ in range(3)]
    print(f"rust: {statistics.median(saves):.1f} s from a save to live")


def test_the_tarball_holds_a_binary_that_runs(tmp_path):
    run("tar", "-xf", *ROOT.glob("dist/*.tar.gz"), cwd=tmp_path)
    assert "is valid" in run(tmp_path / "modhost/modhost", "check", ROOT / "examples/tasks", cwd=tmp_path)
