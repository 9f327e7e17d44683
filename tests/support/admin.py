"""An operator of a test network: its commands, and the admin API under them."""

import json

import requests

from network import TEST_MODS, modhost

COUNTERS = {version: TEST_MODS / f"counter_v{version}.wasm" for version in (1, 2, 3)}


def counter(version=1, **entry):
    """A network.yaml entry. See tests/mods/counter.rs."""
    return {"name": "counter", "path": str(COUNTERS[version]), **entry}


class Operator:
    def __init__(self, network):
        self.network, self.http = network, requests.Session()
        self.token = (network.data / "admin.token").read_text().strip()
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def run(self, *arguments):
        return modhost(*arguments, "--data-dir", self.network.data, input="")

    def text(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def refusal(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.returncode == 1 and json.loads(result.stdout)["success"] is False, result.stdout
        return result.stderr

    def mods(self):
        return {each["name"]: each for each in self.http.get(f"{self.network.url}/admin/mods", timeout=20).json()["mods"]}

    def post(self, path, data=b"", **query):
        reply = self.http.post(f"{self.network.url}/admin/{path}", data=data, params=query, timeout=60)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def swap(self, version):
        return self.post("mods", COUNTERS[version].read_bytes(), name="counter")
