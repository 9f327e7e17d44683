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

from api import LATENCY_SECONDS, load, running, wait_for_quiet_disk
from assistant import User, assistant
from v1 import Client

CONVERSATIONS = 200
TOKENS_PER_SECOND = 30
TURNS = 100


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


def measure(folder, _):
    with model_server() as model, running(folder / "data", ["workspace.messaging", assistant(model, {"max_tokens": 100_000})]) as network:
        user, direct_port = User(network), int(model.host.partition(":")[2])
        wait_for_quiet_disk(folder)
        direct = [first_token_ms(direct_port, "/", "", b"token", {}) for _ in range(TURNS)]
        turns = [{"message": "hello", "conversation": str(number)} for number in range(TURNS)]
        hosted = [first_token_ms(network.port, "/v1/mods/assistant/chat", user.secret, b"text.delta", turn) for turn in turns]
        quiet = load("latency", network, Client(network), LATENCY_SECONDS)

        # Each has a reader, as it would with a person watching. Their bytes are dropped by a process of its own.
        streams = [User(network).open_chat("stream") for _ in range(CONVERSATIONS)]
        reader = multiprocessing.Process(target=drain, args=([stream.raw.fileno() for stream in streams],))
        reader.start()
        time.sleep(1)
        busy = load("latency", network, Client(network), LATENCY_SECONDS)
        assert reader.is_alive(), "a conversation ended early"
        reader.kill()
    return {
        "added_to_first_token_ms": statistics.median(hosted) - statistics.median(direct),
        "quiet_post_p99_ms": quiet["p99_ms"],
        "busy_post_p99_ms": busy["p99_ms"],
    }


def drain(descriptors):
    while all(b"assistant.turn.failed" not in os.read(ready, 65_536) for ready in select.select(descriptors, [], [])[0]):
        time.sleep(0.01)
