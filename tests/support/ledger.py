"""A mixed load that is sent until it is acknowledged, and the model of what it must have left behind."""

import collections
import itertools
import random
import threading
import time

import requests

from admin import counter
from network import wait_until
from scripted import scripted
from v1 import Client, event
from worker import worker

MODS = ["workspace.messaging", "task_tracker", scripted("left"), scripted("right"), worker(), counter()]


def request_for(kind, name):
    on_timer = {"right": [{"increment": "fired"}]}
    both = {
        "left": [{"increment": "count"}],
        "right": [{"increment": "count"}, {"create_blob": name}, {"set_timer": [name, 20, on_timer]}, "answer"],
    }
    return {
        "post": event("thread.channel_message.post", {"channel": "general", "content": {"text": f"TODO: {name}"}}),
        "pair": event("intercept.pair", both),
        "job": event("worker.start", {"key": name, "steps": [{"sleep": 5}, {"send": name}]}),
        "add": event("counter.add"),
    }[kind] | {"event_id": name}


class Ledger:
    """Each sender has a node of its own, and moves to the next when a request fails. `times` has each acknowledgement's."""

    def __init__(self, nodes, seed, senders=4, pause=0.0):
        self.nodes, self.pause, self.watcher = nodes, pause, Client(nodes[0])
        self.answers, self.times, self.refusals, self.is_ending = collections.defaultdict(dict), [], [], False
        work = [(Client(nodes[0]), number, random.Random(f"{seed} {number}")) for number in range(senders)]
        self.threads = [threading.Thread(target=self.send, args=each, daemon=True) for each in work]
        for thread in self.threads:
            thread.start()

    def send(self, client, at, chance):
        for number in itertools.takewhile(lambda _: not self.is_ending, itertools.count()):
            kinds = chance.choices(["post", "pair", "job", "add"], [6, 1, 1, 3], k=chance.choice([1, 1, 5]))
            waiting = {f"{client.id}-{number}-{part}": kind for part, kind in enumerate(kinds)}
            while waiting:
                try:
                    body = [request_for(kind, name) for name, kind in waiting.items()]
                    reply = client.http.post(f"{self.nodes[at % len(self.nodes)].url}/v1/events", json=body, timeout=3)
                except requests.RequestException:
                    reply = None
                if reply is None or reply.status_code >= 500:
                    at += 1
                    time.sleep(0.02)
                    continue
                if not reply.ok or not all(result["success"] for result in reply.json()):
                    return self.refusals.append(reply.text)
                for result in reply.json():
                    self.answers[waiting.pop(result["event_id"])][result["event_id"]] = result["data"]
                self.times.append(time.monotonic())
            time.sleep(self.pause)

    def wait_for_progress(self, timeout=30):
        count = len(self.times)
        wait_until(lambda: len(self.times) >= count + 20 or self.refusals, timeout)

    def end(self):
        self.is_ending = True
        for thread in self.threads:
            thread.join(60)
        assert self.refusals == [] and not any(thread.is_alive() for thread in self.threads)

    def check(self, node):
        """Nothing lost, nothing twice, and nothing in half. Gives the node's order of events."""
        client, (posts, pairs, jobs, adds) = (
            Client(node, self.watcher.id, secret=self.watcher.secret),
            map(self.answers.get, ("post", "pair", "job", "add")),
        )

        def ask(name, *steps):
            return client.send("intercept.ask", {name: [*steps, "answer"]}, f"mod:{name}")["data"]["results"]

        wait_until(lambda: ask("right", {"get": "fired"})[0] >= len(pairs), timeout=30)
        wait_until(lambda: len(client.history("worker.ended", limit=10_000)) >= len(jobs), timeout=60)
        history = client.history(limit=10_000)
        named = collections.defaultdict(list)
        for each in history:
            named[each["event_name"]].append(each)

        posted = [each["event_id"] for each in named["channel.message.posted"]]
        assert sorted(posted) == sorted(posts) and [each["payload"]["task"]["description"] for each in named["task.created"]] == posted
        assert client.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 1})["data"]["total_count"] == len(posts)
        assert sorted(answer["count"] for answer in adds.values()) == list(range(1, len(adds) + 1))
        assert sorted(answer["results"][0] for answer in pairs.values()) == list(range(1, len(pairs) + 1))
        assert ask("left", {"get": "count"}) + ask("right", {"get": "count"}, {"get": "fired"}) == [len(pairs)] * 3
        for name, answer in pairs.items():
            assert ask("right", {"read_blob": answer["results"][1]}) == [name]
        assert sorted(each["payload"]["key"] for each in named["worker.ended"]) == sorted(jobs)
        assert sorted(each["event_id"] for each in named["worker.news"]) == sorted(jobs)
        return [(each["seq"], each["event_id"]) for each in history]
