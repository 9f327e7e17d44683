#!/usr/bin/env python3
"""Fills a channel with millions of posts. Times each way in when it is nearly empty and when it is full, and the posts on the way."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import grpc
import requests
from openagents.proto import agent_service_pb2, agent_service_pb2_grpc

from admin import Operator
from agents import Agent
from api import BATCH, CONNECTIONS, rate
from console import Window, chromium
from network import Network
from v1 import Client, event
from versus import megabytes, wrk

MILLION = 1_000_000
POLLERS = 1_000
POST = {"channel": "general", "content": {"text": "hello"}}


def milliseconds(work, times=30):
    def once():
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1e3

    return statistics.median(once() for _ in range(times))


def time_routes(network):
    client, operator, console = Client(network), Operator(network), requests.Session()
    console.get(operator.text("console").strip())
    stub = agent_service_pb2_grpc.AgentServiceStub(grpc.insecure_channel(f"127.0.0.1:{network.grpc_port}", [("grpc.enable_http_proxy", 0)]))
    message = agent_service_pb2.Event(event_name="demo.note", source_id=client.id, secret=client.secret)
    mcp = requests.Session()
    mcp.headers["Accept"] = "application/json, text/event-stream"

    def rpc(method, **parameters):
        reply = mcp.post(f"{network.url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
        assert '"result"' in reply.text, reply.text
        return reply

    opened = rpc("initialize", protocolVersion="2025-03-26", capabilities={}, clientInfo={"name": "bench", "version": "1"})
    mcp.headers.update({name: value for name, value in opened.headers.items() if name == "mcp-session-id"})
    pollers = [Agent(network) for _ in range(POLLERS)]
    sent = client.send("thread.channel_message.post", POST)
    file_id = client.http.post(f"{network.url}/v1/files?filename=a", data=bytes(1 << 20)).json()["file_id"]

    def page(path):
        return lambda: console.get(f"{network.url}/console/{path}").raise_for_status()

    times = {"a poll, among 1,000 agents": milliseconds(lambda: pollers.pop().poll()[0], POLLERS)}
    return times | {
        name: milliseconds(work, *further)
        for name, work, *further in [
            ("a post by HTTP", lambda: client.send("thread.channel_message.post", POST)),
            ("an event by gRPC", lambda: stub.SendEvent(message)),
            ("a post by MCP", lambda: rpc("tools/call", name="send_channel_message", arguments={"channel": "general", "text": "hello"})),
            ("a page of history", lambda: client.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 50})),
            ("a new agent's first page of events", lambda: client.page(limit=50)),
            ("an upload of 1 MiB", lambda: client.http.post(f"{network.url}/v1/files?filename=a", data=bytes(1 << 20))),
            ("a download of 1 MiB", lambda: client.get(f"/v1/files/{file_id}")),
            ("the console's channel", page("messages")),
            ("the console's pipeline", page("pipeline")),
            ("the console's page of an event", page(f"event?seq={sent['seq']}")),
            ("modhost status", lambda: operator.text("status")),
            ("modhost trace", lambda: operator.text("trace", sent["event_id"]), 3),
            ("mod diff of 1,000 events", lambda: operator.post("mods/messaging/diff", events=1_000), 3),
        ]
    }


def fill(network, client, posts):
    """Gives the posts a second."""
    total = {"accepted": 0, "answered": 0, "seconds": 0}
    while total["accepted"] * BATCH < posts:
        result = wrk(network, client, CONNECTIONS, 3, BATCH)
        total = {key: value + result[key] for key, value in total.items()}
    return rate(total, BATCH)


def watch_the_tail(network):
    """With the console's tail open in Chromium, the events a second, and the longest that the page went without a frame."""
    client, batch = Client(network), json.dumps([event("demo.step", {"text": "x" * 100})] * 1_000)
    with chromium() as browser:
        page = Window(browser, network).as_operator()
        page.goto("/console/events")
        page.evaluate(
            """() => {
                window.gaps = [];
                let last;
                const look = (now) => { gaps.push(now - (last ?? now)); last = now; requestAnimationFrame(look); };
                requestAnimationFrame(look);
            }"""
        )
        began = time.perf_counter()
        for number in range(200):
            time.sleep(max(0, began + number / 20 - time.perf_counter()))
            client.http.post(f"{network.url}/v1/events", data=batch).raise_for_status()
        assert page.locator("#tail li").count() == 200
        return {"tail_events_per_s": 200_000 / (time.perf_counter() - began), "tail_longest_frame_ms": page.evaluate("Math.max(...gaps)")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    millions = parser.parse_args().millions
    with tempfile.TemporaryDirectory() as folder:
        settings = {"grpc": True, "http": {"serve_mcp": True}, "environment": {"XDG_CACHE_HOME": folder}}
        began, network = time.perf_counter(), Network(Path(folder), ["workspace.messaging"], settings)
        try:
            figures = {"cold_start_ms": (time.perf_counter() - began) * 1e3} | watch_the_tail(network)
            Client(network).send_all([event("thread.channel_message.post", POST)] * 1_000)
            small = time_routes(network)
            network.restart()
            client = Client(network)
            rates = [fill(network, client, MILLION) for _ in range(millions)]
            figures |= {"first_million_per_s": rates[0], "last_million_per_s": rates[-1], "last / first": rates[-1] / rates[0]}
            assert (
                client.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 1})["data"]["total_count"]
                > millions * MILLION
            )
            figures["peak_mb"] = megabytes(network.process.pid, "VmHWM")
            figures["ready_after_kill_ms"] = milliseconds(network.crash, 1)
            figures["data_mb"] = sum(path.stat().st_blocks for path in network.data.rglob("*")) >> 11
            large = time_routes(network)
        finally:
            network.kill()
    print("posts a second, by the million:", rates)
    print("\n".join(f"{name:40}{value:12,.2f}" for name, value in figures.items()))
    print(f"\n{'milliseconds':40}{'small':>12}{'large':>12}")
    print("\n".join(f"{name:40}{small[name]:12,.2f}{large[name]:12,.2f}" for name in small))


if __name__ == "__main__":
    main()
