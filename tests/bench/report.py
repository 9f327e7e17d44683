#!/usr/bin/env python3
"""What `make bench` prints: medians over rounds that each run modhost and its peers, and the ratios between them.

Run it on a quiet machine. It fails only if a post is refused or lost, never for being slow.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import api
import clustered
import conversations
import delivery
import operating
import versus
from network import SERVER

PARTS = {
    "modhost": lambda folder, seconds: versus.measure_network(SERVER, folder, seconds),
    "openagents": lambda folder, seconds: versus.measure_network("openagents", folder, seconds),
    "redis": versus.measure_redis,
    "api": api.measure,
    "delivery": delivery.measure,
    "cluster": clustered.measure,
    "operating": operating.measure,
    "assistant": conversations.measure,
}
RATIOS = {
    "posts / OpenAgents": ("modhost.posts_per_s", "openagents.posts_per_s"),
    "posts / Redis": ("modhost.posts_per_s", "redis.posts_per_s"),
    "batched posts / Redis pipelined": ("api.batched_posts_per_s", "redis.pipelined_posts_per_s"),
    "WebSocket posts / Redis pipelined": ("api.socket_posts_per_s", "redis.pipelined_posts_per_s"),
    "deliveries / Redis pub/sub": ("delivery.deliveries_per_s", "delivery.redis_deliveries_per_s"),
    "clustered posts / JetStream": ("cluster.posts_per_s", "cluster.jetstream_publishes_per_s"),
    "through a follower / JetStream": ("cluster.follower_posts_per_s", "cluster.jetstream_publishes_per_s"),
    "one client's latency / OpenAgents": ("modhost.one_client_p50_ms", "openagents.one_client_p50_ms"),
    "post p99, 200 conversations / quiet": ("assistant.busy_post_p99_ms", "assistant.quiet_post_p99_ms"),
    "the same, with the fakes competing": ("assistant.crowded_post_p99_ms", "assistant.quiet_post_p99_ms"),
    "restart / OpenAgents": ("modhost.restart_ms", "openagents.restart_ms"),
    "idle memory / OpenAgents": ("modhost.idle_mb", "openagents.idle_mb"),
}


def one_round(parts, seconds):
    figures = {}
    for part in parts:
        # What one server left unwritten would slow the syncs of the next.
        os.sync()
        with tempfile.TemporaryDirectory() as folder:
            figures |= {f"{part}.{name}": value for name, value in PARTS[part](Path(folder), seconds).items()}
    if "modhost" in parts:
        assert figures["modhost.refused"] == 0 and figures["modhost.kept_after_kill"] >= figures["modhost.acknowledged"], figures
    return figures | {name: figures[ours] / figures[theirs] for name, (ours, theirs) in RATIOS.items() if {ours, theirs} <= set(figures)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    options = parser.parse_args()
    rounds = [one_round(options.parts, options.seconds) for _ in range(options.rounds)]
    print(f"{'':40}{'median':>12}{'lowest':>12}{'highest':>12}")
    for name in rounds[0]:
        values = [figures[name] for figures in rounds]
        print(f"{name:40}" + "".join(f"{round(pick(values), 2):>12,}" for pick in (statistics.median, min, max)))


if __name__ == "__main__":
    main()
