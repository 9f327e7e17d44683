"""Starts the server under test on loopback.

SERVER=openagents runs the reference server from the installed `openagents` package.
Any other value is the path of a `modhost` binary.
"""

import contextlib
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
SERVER = os.environ.get("SERVER", str(ROOT / "target/release/modhost"))
TEST_MODS = ROOT / "target/mods/wasm32-wasip2/mod/examples"
START_TIMEOUT_S = 90
# `make soak` sets it, to run the tests of faults for this many times as long.
SOAK = int(os.environ.get("SOAK", 1))


def own_ports():
    """Below those that Linux gives to outgoing connections, and apart from other workers', so one stays free until it is used."""
    first = 10_000 + 2_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
    return itertools.islice(itertools.cycle(range(first, first + 2_000)), random.randrange(2_000), None)


PORTS = own_ports()


def free_port():
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("0.0.0.0", port := next(PORTS)))
            return port


def modhost(*arguments, **options):
    """Runs a command to its end."""
    return subprocess.run([SERVER, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


def wait_until(condition, timeout=10):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


class Network:
    """A running server whose network.yaml and data live in `folder`."""

    server = SERVER
    reference = (sys.executable, "-m", "openagents")
    # What the command is run under, and with which further environment.
    wrapper = ()
    environment = None
    arguments = ()

    def __init__(self, folder: Path, mods, settings):
        self.folder = folder
        self.data = settings.pop("data", folder / "data")
        self.port, self.grpc_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        for option in "wrapper", "environment", "arguments":
            setattr(self, option, settings.pop(option, getattr(self, option)))
        http = {"host": "127.0.0.1", "port": self.port, **settings.pop("http", {})}
        transports = [{"type": "http", "config": http}]
        if settings.pop("grpc", False):
            transports.append({"type": "grpc", "config": {"host": "127.0.0.1", "port": self.grpc_port}})
        self.settings = {
            "name": "conformance",
            "mode": "centralized",
            "transports": transports,
            "manifest_transport": "http",
            "recommended_transport": transports[-1]["type"],
            "discovery_enabled": False,
            "mods": [{"name": mod, "enabled": True} if isinstance(mod, str) else mod for mod in mods],
            **settings,
        }
        self.config = folder / "network.yaml"
        self.write_config()
        self.start()

    @property
    def log(self):
        return (self.folder / "server.log").read_text()

    def write_config(self, **changes):
        self.settings |= changes
        profile = {"discoverable": False, "name": "conformance", "description": "conformance"}
        self.config.write_text(yaml.safe_dump({"network": self.settings, "network_profile": profile}))

    def start(self):
        if self.server == "openagents":
            command = [*self.reference, "network", "start", str(self.folder)]
        else:
            command = [*self.wrapper, self.server, "run", str(self.config), "--data-dir", str(self.data), *self.arguments]
        with (self.folder / "server.log").open("ab") as output:
            environment = os.environ | (self.environment or {})
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, env=environment)
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if self.health()["is_running"]:
                    return
            except OSError:
                pass
            time.sleep(0.005)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self.log[-3000:]}")

    def health(self):
        with urllib.request.urlopen(f"{self.url}/api/health", timeout=5) as reply:
            return json.load(reply)["data"]

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()

    def restart(self):
        self.stop()
        self.start()

    def crash(self):
        self.kill()
        self.start()
