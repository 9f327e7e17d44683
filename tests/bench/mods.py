#!/usr/bin/env python3
"""A write, a read, a list and a search of each mod, under 64 connections.

modhost holds 1,000 items and then 100,000. OpenAgents holds 1,000, or as many as it takes in the time allowed.
Each size has a network of its own, and its writes are timed last, since they add to it.
"""

import argparse
import importlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from agents import Agent
from network import SERVER, Network
from v1 import Client, event
from versus import QUIET_REFERENCE

HERE = Path(__file__).resolve().parent
SMALL, LARGE = 1_000, 100_000
FILL_SECONDS = 10
# More than either server takes in a run, so that no write repeats an earlier one.
WRITES_PER_SECOND = {"openagents": 5_000, SERVER: 50_000}
WORKLOADS = sorted(path.stem for path in (HERE / "workloads").glob("*.py"))


class Bench:
    def __init__(self, server, workload, folder):
        chosen = type("Chosen", (Network,), {"server": server, "reference": [sys.executable, "-c", QUIET_REFERENCE]})
        mods = [*getattr(workload, "NEEDS", []), {"name": workload.MOD, "enabled": True, "config": workload.CONFIG}]
        self.network, self.workload, self.items = chosen(folder, mods, {}), workload, 0
        self.agent = Agent(self.network, "alice")
        self.first = self.agent.send(*workload.write(0))["data"]
        self.items = 1

    def fill(self, size):
        workload, deadline = self.workload, time.monotonic() + FILL_SECONDS
        if self.network.server == "openagents":
            while self.items < size and time.monotonic() < deadline:
                self.add_one()
        elif hasattr(workload, "registration"):
            while self.items < size:
                self.add_one()
        else:
            client = Client(self.network, self.agent.id, secret=self.agent.secret)
            for start in range(self.items, size, 1_000):
                results = client.send_all([event(*workload.write(n)) for n in range(start, min(start + 1_000, size))])
                assert all(result["success"] for result in results), results[-1]
            self.items = size
        os.sync()
        # Agents that have only just registered count as listening, and each is given every broadcast.
        time.sleep(11 if hasattr(workload, "registration") and self.network.server != "openagents" else 0)

    def add_one(self):
        if hasattr(self.workload, "registration"):
            self.agent.post("/api/register", self.workload.registration(self.items))
        else:
            self.agent.send(*self.workload.write(self.items))
        self.items += 1

    def rate(self, requests, seconds):
        run, bodies = uuid.uuid4().hex[:8], self.network.folder / "bodies"
        envelope = {"event_id": f"{run}-@ID@", "source_id": self.agent.id, "secret": self.agent.secret}
        with bodies.open("w") as file:
            for name, payload, *target in requests:
                print(
                    json.dumps({**envelope, "event_name": name, "payload": payload, "target_agent_id": next(iter(target), None)}), file=file
                )
        command = [
            "wrk",
            "-t1",
            "-c64",
            f"-d{seconds}s",
            "--timeout",
            "60s",
            "-s",
            HERE / "replay.lua",
            self.network.url,
            "--",
            bodies,
            "/api/send_event",
        ]
        result = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
        assert self.network.server == "openagents" or result["accepted"] == result["answered"], result
        # Requests that wrk left behind would count against the next run.
        self.agent.http.get(f"{self.network.url}/api/poll?agent_id=nobody", timeout=600)
        return result["accepted"] / result["seconds"]

    def measure(self, seconds):
        workload, rates = self.workload, {}
        for name, arguments in ("read", [self.first]), ("listing", []), ("search", []):
            if hasattr(workload, name):
                rates[name] = self.rate([getattr(workload, name)(*arguments)], seconds)
        numbers = itertools.islice(itertools.count(LARGE), WRITES_PER_SECOND[self.network.server] * seconds)
        return rates | {"write": self.rate(map(workload.write, numbers), seconds)}


def measure(server, workload, size, seconds):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(server, workload, Path(folder))
        try:
            bench.fill(size)
            return bench.items, bench.measure(seconds)
        finally:
            bench.network.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=f"any of {', '.join(WORKLOADS)}")
    options = parser.parse_args()
    print("| Mod | Request | Per second at 1,000 | At 100,000 | Times slower | OpenAgents (items) | Times OpenAgents |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.workloads:
        workload = importlib.import_module(f"workloads.{name}")
        (_, small), (_, large) = (measure(SERVER, workload, size, options.seconds) for size in (SMALL, LARGE))
        held, theirs = measure("openagents", workload, SMALL, 2 * options.seconds) if workload.MOD.startswith("openagents.") else (0, {})
        for request, rate in small.items():
            peer = f"{theirs[request]:,.0f} ({held:,}) | {rate / theirs[request]:,.0f}" if theirs.get(request) else "none | "
            print(f"| {name} | {request} | {rate:,.0f} | {large[request]:,.0f} | {rate / large[request]:.1f} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
