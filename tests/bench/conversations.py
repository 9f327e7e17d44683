"""What streaming conversations cost everyone else, and what the host adds to a first token."""

import asyncio
import json
import multiprocessing
import os
import select
import socket
import statistics
import time
from contextlib import contextmanager
from types import SimpleNamespace

from api import load, running, wait_for_quiet_disk
from assistant import User, assistant
from v1 import Client

CONVERSATIONS = 200
TOKENS_PER_SECOND = 30
TURNS = 100
SPELLS = 5


def serve_model(listener):
    """To "stream" it gives tokens without end, and to anything else one token at once."""

    def event(**choice):
        return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
        token = event(delta={"content": "token "})
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n" + token)
        while b'"content":"stream"' in body and not writer.is_closing():
            await asyncio.sleep(1 / TOKENS_PER_SECOND)
            writer.write(token)
        writer.write(event(finish_reason="stop"))
        writer.close()

    async def serve():
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(serve())


@contextmanager
def model_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve_model, args=(listener,))
        process.start()
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        try:
            yield SimpleNamespace(host=host, url=f"http://{host}")
        finally:
            process.kill()


def first_token_ms(port, path, secret, marker, body):
    content = json.dumps(body)
    headers = f"Host: localhost\r\nAuthorization: Bearer {secret}\r\nAccept: text/event-stream\r\nContent-Length: {len(content)}"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        began, received = time.perf_counter(), b""
        connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode())
        while marker not in received:
            received += connection.recv(65_536)
        return (time.perf_counter() - began) * 1e3


def post_p99_ms(network):
    """The median of several spells, since one stall of the disk decides a spell's p99."""
    return statistics.median(load("latency", network, Client(network), 2)["p99_ms"] for _ in range(SPELLS))


def measure(folder, _):
    with model_server() as model, running(folder / "data", ["workspace.messaging", assistant(model, {"max_tokens": 100_000})]) as network:
        user, direct_port = User(network), int(model.host.partition(":")[2])
        wait_for_quiet_disk(folder)
        direct = [first_token_ms(direct_port, "/", "", b"token", {}) for _ in range(TURNS)]
        turns = [{"message": "hello", "conversation": str(number)} for number in range(TURNS)]
        hosted = [first_token_ms(network.port, "/v1/mods/assistant/chat", user.secret, b"text.delta", turn) for turn in turns]
        quiet = post_p99_ms(network)

        # Each has a reader, as it would with a person watching. Their bytes are dropped by a process of its own.
        streams = [User(network).open_chat("stream") for _ in range(CONVERSATIONS)]
        tokens = multiprocessing.RawValue("q")
        reader = multiprocessing.Process(target=drain, args=([stream.raw.fileno() for stream in streams], tokens))
        reader.start()
        time.sleep(1)
        crowded = post_p99_ms(network)
        # The model and the readers stand for other machines, so now they get only the time that nothing else wants.
        for process in multiprocessing.active_children():
            os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
        began, tokens_before = time.perf_counter(), tokens.value
        busy = post_p99_ms(network)
        token_rate = (tokens.value - tokens_before) / (time.perf_counter() - began) / CONVERSATIONS
        assert reader.is_alive(), "a conversation ended early"
        reader.kill()
    return {
        "added_to_first_token_ms": statistics.median(hosted) - statistics.median(direct),
        "quiet_post_p99_ms": quiet,
        "busy_post_p99_ms": busy,
        "crowded_post_p99_ms": crowded,
        "tokens_per_s_each": token_rate,
    }


def drain(descriptors, tokens):
    while True:
        received = b"".join(os.read(ready, 65_536) for ready in select.select(descriptors, [], [])[0])
        if b"assistant.turn.failed" in received:
            return
        tokens.value += received.count(b"token ")
        time.sleep(0.01)
