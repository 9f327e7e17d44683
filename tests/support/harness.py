"""A network whose clock the test moves, through the server of the test kits."""

import json
import subprocess

from network import SERVER


class Harness:
    def __init__(self, mods, unix_seconds, groups=()):
        self.process = subprocess.Popen([SERVER, "mod", "harness"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.events = []
        network = {"mods": mods, "agent_groups": {name: {"password_hash": name} for name in groups}}
        self.exchange({"network": network, "unix_micros": unix_seconds * 1_000_000})

    def exchange(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        self.events += reply["events"]
        return reply

    def do(self, action, **fields):
        reply = self.exchange({action: fields})
        assert "error" not in reply, reply
        return reply["result"]

    def send(self, agent, name, **payload):
        return self.do("send", agent=agent, event={"event_name": name, "payload": payload})

    def refusal(self, agent, name, **payload):
        return self.exchange({"send": {"agent": agent, "event": {"event_name": name, "payload": payload}}})["error"]["detail"]

    def wait(self, seconds):
        """Moves the clock on, and lets the jobs that this starts finish."""
        self.do("advance", micros=seconds * 1_000_000)
        self.do("finish_jobs")

    def emitted(self, name):
        return [event for event in self.events if event["event_name"] == name and event["emitted_by"]]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=20)
