"""Drives the `worker` test mod. See tests/mods/worker.rs."""

import uuid

from network import TEST_MODS
from v1 import Client

WORKER = TEST_MODS / "worker.wasm"


def worker(**entry):
    return {"name": "worker", "path": str(WORKER), **entry}


class Foreman(Client):
    def start(self, *steps, key=None, **options):
        return self.send("worker.start", {"key": key or uuid.uuid4().hex, "steps": steps, **options})["data"]["key"]

    def look(self, key):
        return self.send("worker.look", {"key": key})["data"]

    def run(self, *steps):
        """The payload of the job's end."""
        reply = self.post("/v1/mods/worker/jobs", {"key": uuid.uuid4().hex, "steps": steps})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def result(self, *steps):
        """Of the last step."""
        ended = self.run(*steps)
        assert ended["error"] is None, ended
        return ended["results"][-1]

    def error(self, *steps):
        ended = self.run(*steps)
        assert ended["results"] is None, ended
        return ended["error"]

    def ends(self, key):
        return [event["payload"] for event in self.history("worker.ended") if event["payload"]["key"] == key]
