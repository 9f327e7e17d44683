"""Three nodes on three NATS servers that sync every write, beside bare publishes to those servers."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

from api import BATCH, CONNECTIONS, load, rate, running
from cluster import NatsServers, leader_of
from v1 import Client
from versus import wrk


def measure(folder, seconds):
    with NatsServers(folder / "nats", 3) as nats, ExitStack() as stack:
        sections = [nats.settings(name="bench", node=name) for name in "abc"]
        nodes = [stack.enter_context(running(folder / section["node"], cluster=section)) for section in sections]
        leader = leader_of(nodes)
        follower = next(node for node in nodes if node is not leader)
        result = {
            "jetstream_publishes_per_s": rate(load("jetstream", SimpleNamespace(port=nats.ports[0]), SimpleNamespace(secret="-"), seconds)),
            "posts_per_s": rate(wrk(leader, Client(leader), 64, seconds)),
            "follower_posts_per_s": rate(wrk(follower, Client(follower), 64, seconds)),
            "batched_posts_per_s": rate(wrk(leader, Client(leader), CONNECTIONS, seconds, BATCH), BATCH),
            "one_client_p50_ms": wrk(leader, Client(leader), 1, 1)["p50_ms"],
            "follower_one_client_p50_ms": wrk(follower, Client(follower), 1, 1)["p50_ms"],
        }
        client = Client(follower)

        def seconds_to_resume(harm):
            began = time.perf_counter()
            harm()
            while not client.try_send("demo.note").ok:
                pass
            return time.perf_counter() - began

        result["after_leader_kill_s"] = seconds_to_resume(leader.kill)
        server = int(nats.stream("bench")["cluster"]["leader"].removeprefix("nats"))
        return result | {"after_nats_kill_s": seconds_to_resume(lambda: nats.kill(server))}
