"""More than the server can take, in bounded memory."""

import collections
import http.client
import json
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from network import SOAK, wait_until
from v1 import Client, event

DEFAULT_MODS = ["workspace.default", "workspace.messaging", "task_tracker"]
MEMORY_BYTES = 512 << 20


def post(text):
    return event("thread.channel_message.post", {"channel": "general", "content": {"text": text}})


@pytest.fixture
def memory_bytes():
    return MEMORY_BYTES


@pytest.fixture
def network(own_network, tmp_path, memory_bytes):
    network = own_network(DEFAULT_MODS, environment={"XDG_CACHE_HOME": str(tmp_path)})
    yield network
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{network.process.pid}/status").read_text())[1]) << 10
    print(f"at most {peak >> 20} MB")
    assert peak < memory_bytes and Client(network).send_all([post("after it")])[0]["success"]


class Flood:
    """Each connection sends again as soon as it is answered."""

    def __init__(self, network, senders, events):
        self.statuses, self.is_over, body = collections.Counter(), False, json.dumps(events).encode()
        self.threads = [threading.Thread(target=self.send, args=(network, sender, body)) for sender in senders]

    def send(self, network, sender, body):
        connection = http.client.HTTPConnection("127.0.0.1", network.port, timeout=120)
        while not self.is_over:
            try:
                connection.request("POST", "/v1/events", body, sender.headers)
                reply = connection.getresponse()
                reply.read()
                self.statuses[reply.status, reply.getheader("retry-after")] += 1
            except OSError as error:
                self.statuses[repr(error)] += 1
                connection.close()

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        wait_until(lambda: self.statuses[503, "1"] and self.statuses[200, None], timeout=120)
        return self

    def __exit__(self, *_):
        self.is_over = True
        for thread in self.threads:
            thread.join()


def test_the_default_network_starts_and_serves_under_a_limit_on_its_memory(own_network, tmp_path):
    network = own_network(DEFAULT_MODS, wrapper=["prlimit", f"--data={MEMORY_BYTES}"], environment={"XDG_CACHE_HOME": str(tmp_path)})
    client = Client(network)
    with ExitStack() as stack:
        for _ in range(100):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", network.port)))
            connection.sendall(b"POST /v1/agents HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{" % (16 << 20))
        for _ in range(5 * SOAK):
            assert all(result["success"] for result in client.send_all([post("TODO: fit in")] * 1_000))


@pytest.mark.parametrize(
    ("count", "size", "memory_bytes"), [(2_000, 100, MEMORY_BYTES), (1, 8 << 20, 3 * MEMORY_BYTES)], ids=["many", "large"]
)
def test_many_agents_that_flood_are_refused_with_a_hint_and_what_was_accepted_is_kept(network, count, size):
    with Flood(network, [Client(network) for _ in range(64)], [post("x" * size)] * count) as flood:
        time.sleep(min(SOAK, 20))
    assert set(flood.statuses) == {(200, None), (503, "1")}
    kept = Client(network).send("thread.channels.list", {"action": "list_channels"})["data"]["channels"][0]["message_count"]
    assert kept == count * flood.statuses[200, None]


def test_one_agent_that_floods_fills_only_its_own_share_and_others_go_first(network):
    other = Client(network)
    with Flood(network, [Client(network)] * 48, [post("flood")] * 500):
        seqs = [other.send_all([post("me too")])[0]["seq"] for _ in range(21)]
    # The flood has 16,384 posts queued, of three events each.
    assert sorted(later - earlier for earlier, later in zip(seqs, seqs[1:], strict=False))[10] < 3 * 16_384 / 2


def test_clients_that_stall_in_a_request_hold_bounded_memory_and_delay_nobody(network):
    client = Client(network)
    head = f"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {client.secret}\r\nContent-Length: {16 << 20}\r\n\r\n"

    def stall(connection, text):
        try:
            connection.sendall(text)
        except OSError:
            connection.close()

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        texts = [head[:30].encode()] * 400 + [head.encode() + bytes(15 << 20)] * 60
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", network.port), timeout=20)) for _ in texts]
        list(pool.map(stall, connections, texts))
        assert client.send_all([post("still served")])[0]["success"]
        # Well before the stalled ones time out, they give way to a body that needs their room.
        padded = json.dumps(post("large")) + " " * (15 << 20)
        wait_until(lambda: client.http.post(f"{network.url}/v1/events", data=padded).ok, timeout=15)
