"""Server-sent events and the WebSocket."""

import contextlib
import json
import random
import re
import socket
import threading
import time
from pathlib import Path

import pytest
import requests
from websockets.exceptions import ConnectionClosed

from agents import Agent
from network import free_port, wait_until
from v1 import Client, event


@pytest.fixture(scope="module")
def network(start_network):
    return start_network()


@pytest.fixture
def pair(network):
    return Client(network), Client(network)


def numbers(events):
    return [found["payload"]["n"] for found in events]


def numbered(name, span, target=None, **fields):
    return [event(name, {"n": n}, target, **fields) for n in span]


def test_a_stream_starts_now_or_where_it_is_told_and_joins_history_to_live(pair):
    sender, reader = pair
    seqs = [result["seq"] for result in sender.send_all(numbered("join.step", range(3)))]
    with (
        reader.stream(pattern="join.*") as live,
        reader.stream(pattern="join.*", after=0) as whole,
        reader.stream(seqs[1], pattern="join.*", after=0) as resumed,
    ):
        sender.http.post(f"{sender.url}/v1/events", data='{"event_name": "join.step", "payload": {\r\n  "n": 3\n}}')
        assert [numbers(live.take(1)), numbers(whole.take(4)), numbers(resumed.take(2))] == [[3], [0, 1, 2, 3], [2, 3]]
        assert live.last_id == whole.last_id == reader.history("join.*")[-1]["seq"]


def test_an_unsaved_event_reaches_those_listening_in_its_place_and_is_never_logged(network, pair):
    sender, reader = pair
    poller = Agent(network)
    batch = [event("mixed.step", {"n": n}, "agent:broadcast", save=n % 2 == 0) for n in range(6)]
    with reader.stream(pattern="mixed.*") as stream, reader.socket() as live:
        live.call("subscribe", id=1, pattern="mixed.*")
        results = sender.send_all(batch)
        streamed = stream.take(6)
        assert numbers(streamed) == numbers(live.take(6)) == numbers(poller.poll()) == list(range(6))
        assert [found["seq"] for found in streamed] == [result["seq"] for result in results] and stream.last_id == results[4]["seq"]
    assert results[1]["seq"] is None and numbers(reader.history("mixed.*")) == [0, 2, 4]


def test_joining_in_the_same_commit_does_not_reveal_an_earlier_unsaved_event(pair):
    sender, reader = pair
    sender.send("system.add_channel_member", {"channel_id": "late", "agent_id": sender.id})
    with reader.stream(pattern="late.*") as stream:
        join = event("system.add_channel_member", {"channel_id": "late", "agent_id": reader.id})
        sender.send_all(
            [event("late.step", {"n": 0}, "channel:late", save=False), join, event("late.step", {"n": 1}, "channel:late", save=False)]
        )
        assert numbers(stream.take(1)) == [1]


def test_joins_leaves_and_heartbeats_can_be_subscribed_to(own_network):
    network = own_network(heartbeat_interval=0.2)
    watcher, bystander = Client(network), Agent(network)
    with watcher.stream(pattern="agent.*") as comings, watcher.stream(pattern="system.heartbeat") as beats:
        visitor = Client(network)
        visitor.send("system.heartbeat")
        visitor.send("system.unregister_agent")
        assert [(found["event_name"], found["payload"]) for found in comings.take(2)] == [
            (name, {"agent_id": visitor.id}) for name in ["agent.joined", "agent.left"]
        ]
        heard = [found["payload"] for found in beats.take(4)]
    assert any(beat.get("agent_id") == visitor.id for beat in heard) and any("agent_count" in beat for beat in heard)
    assert bystander.poll() == watcher.history("system.*") == []


def test_streams_end_with_the_registration(pair):
    reader = pair[0]
    with reader.stream(pattern="none.*") as stream, reader.socket() as live:
        reader.send("system.unregister_agent")
        assert list(stream) == [] and live.reply()["error"]["code"] == "unauthenticated"
        with pytest.raises(ConnectionClosed):
            live.read()


def test_pipelined_sends_are_answered_in_order_around_commands_and_errors(pair):
    client, member = pair
    join = event("system.add_channel_member", {"channel_id": "piped", "agent_id": member.id})
    events = [
        *numbered("piped.step", range(700), "channel:piped"),
        join,
        event("Bad"),
        *numbered("piped.step", range(700, 1400), "channel:piped"),
    ]
    with client.socket(max_queue=None) as live:
        for index, each in enumerate(events):
            live.write("send", id=index, event=each)
        results = [live.reply() for _ in events]
    assert [result["id"] for result in results] == list(range(len(events)))
    assert [index for index, result in enumerate(results) if not result["success"]] == [701]
    assert numbers(member.history("piped.*")) == list(range(700, 1400))


def test_subscriptions_share_one_order_and_end_on_request(pair):
    sender, reader = pair
    sender.send_all(numbered("left.step", [0]) + numbered("right.step", [1]))
    with reader.socket() as live:
        assert live.call("subscribe", id="left", pattern="left.*", after=0)["type"] == "subscribed"
        assert numbers(live.take(1)) == [0]
        live.call("subscribe", id="both", pattern="left.*,right.*", source=sender.id, after=0)
        sender.send_all(numbered("right.step", [2]) + numbered("left.step", [3]))
        frames = [(frame["event"]["payload"]["n"], frame["subscriptions"]) for frame in live.take_frames(4)]
        assert frames == [(0, ["both"]), (1, ["both"]), (2, ["both"]), (3, ["left", "both"])]
        assert live.call("subscribe", id="both")["error"]["code"] == "conflict"
        assert live.call("unsubscribe", id="both") == {"type": "unsubscribed", "id": "both"}
        assert live.call("unsubscribe", id="both")["error"]["code"] == "not_found"
        sender.send_all(numbered("right.step", [4]) + numbered("left.step", [5]))
        assert numbers(live.take(1)) == [5]


def test_a_browser_authenticates_with_a_frame_and_survives_its_own_mistakes(network, pair):
    sender, reader = pair
    with Client(network, anonymous=True).socket() as live:
        assert live.call("send", id=1, event=event("demo.note"))["error"]["code"] == "unauthenticated"
        assert live.call("auth", secret="wrong")["error"]["code"] == "unauthenticated"
        live.connection.send("not json")
        assert live.reply()["error"]["code"] == live.call("dance", id=7)["error"]["code"] == "invalid"
        live.call("subscribe", id=1, pattern="framed.*")
        sender.send_all(numbered("framed.step", [0]) + numbered("framed.step", [1], visibility="public"))
        assert numbers(live.take(1)) == [1]
        assert live.call("auth", secret=reader.secret)["agent_id"] == reader.id
        sender.send_all(numbered("framed.step", [2]))
        assert numbers(live.take(1)) == [2]


def test_stalled_readers_cost_bounded_memory_delay_nobody_and_miss_nothing(own_network):
    network = own_network()
    sender, reader = Client(network), Client(network)

    def resident_mb():
        return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{network.process.pid}/status").read_text())[1]) >> 10

    def send(span):
        for start in span[::100]:
            sender.send_all([event("bulk.step", {"n": n, "text": "x" * 20_000}) for n in range(start, start + 100)])

    with reader.stream(pattern="bulk.*") as stream, reader.socket(max_queue=1) as live:
        live.call("subscribe", id=1, pattern="bulk.*")
        send(range(5_000))
        before = resident_mb()
        send(range(5_000, 20_000))
        # 300 MB went by unread.
        assert resident_mb() - before < 100
        streamed = iter(stream)
        assert all(next(streamed)["payload"]["n"] == n == live.take(1)[0]["payload"]["n"] for n in range(20_000))


class CuttingProxy(threading.Thread):
    """Forwards to the server, and drops each connection after a random number of bytes."""

    def __init__(self, port, chance):
        super().__init__(daemon=True)
        self.target, self.chance, self.cuts = port, chance, 0
        self.listener = socket.create_server(("127.0.0.1", free_port()))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.start()

    def run(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(
                    target=self.relay, args=(self.listener.accept()[0], self.chance.randrange(100, 20_000)), daemon=True
                ).start()

    def relay(self, client, allowed):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=self.upstream, args=(client, server), daemon=True).start()
            while allowed > 0 and (data := server.recv(allowed)):
                client.sendall(data)
                allowed -= len(data)
            self.cuts += 1
            client.shutdown(socket.SHUT_RDWR)
            server.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def upstream(client, server):
        with contextlib.suppress(OSError):
            while data := client.recv(65_536):
                server.sendall(data)


def follow_stream(client, after):
    with client.stream(after, pattern="cut.*") as stream:
        yield from stream


def follow_socket(client, after):
    with client.socket() as live:
        live.call("subscribe", id=1, pattern="cut.*", after=after)
        while True:
            yield from live.take(1)


@pytest.mark.parametrize("follow", [follow_stream, follow_socket], ids=["sse", "websocket"])
def test_a_stream_cut_at_random_and_across_kills_misses_nothing(own_network, follow):
    network, total = own_network(), 3_000
    sender, reader, received = Client(network), Client(network), []
    proxy = CuttingProxy(network.port, random.Random(3))
    reader.url = proxy.url

    def read():
        deadline = time.monotonic() + 60
        while len(received) < total and time.monotonic() < deadline:
            # The clients' libraries raise all sorts when a connection ends in mid-frame.
            with contextlib.suppress(Exception):
                for found in follow(reader, received[-1]["seq"] if received else 0):
                    received.append(found)
                    if len(received) == total:
                        return
            time.sleep(0.002)

    def send():
        for start in range(0, total, 10):
            batch = json.dumps([event("cut.step", {"n": n}, event_id=str(n)) for n in range(start, start + 10)])
            while True:
                with contextlib.suppress(requests.RequestException):
                    if sender.http.post(f"{network.url}/v1/events", data=batch, timeout=20).ok:
                        break
                time.sleep(0.01)

    threads = [threading.Thread(target=read), threading.Thread(target=send)]
    for thread in threads:
        thread.start()
    for progress in 300, 1_200, 2_000:
        wait_until(lambda progress=progress: len(received) >= progress, timeout=60)
        network.crash()
    for thread in threads:
        thread.join()
    proxy.listener.close()
    assert numbers(received) == list(range(total)) and proxy.cuts > 20


def test_a_newcomer_finds_the_public_events_among_many_that_are_not_for_it(own_network):
    network, chance = own_network(), random.Random(1)
    sender, public = Client(network), sorted([0, 1, 5_999, *chance.sample(range(2, 5_999), 9)])
    for start in range(0, 6_000, 1_000):
        levels = {n: "public" if n in public else "network" for n in range(start, start + 1_000)}
        sender.send_all([event("past.step", {"n": n, "text": "x" * 100}, visibility=level) for n, level in levels.items()])
    newcomer = Client(network)
    sender.send("past.step", {"n": 6_000})
    network.crash()
    for limit in 1, 5, 100:
        assert [found["payload"]["n"] for found in newcomer.history("past.*", limit=limit)] == [*public, 6_000]
