"""modhost's own API: batches, the WebSocket, latency, reading back, open streams and files."""

import json
import os
import resource
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from network import ROOT, Network
from v1 import Client
from versus import megabytes, wrk

BATCH, CONNECTIONS = 64, 16
STREAMS = 10_000
FILE_MB = 256
LATENCY_SECONDS = 10
QUIET_SECONDS = 3


@contextmanager
def running(folder, mods=("workspace.messaging",), **settings):
    folder.mkdir()
    network = Network(folder, mods, settings)
    try:
        yield network
    finally:
        network.kill()
        shutil.rmtree(folder)
        os.sync()


def load(mode, network, client, seconds):
    command = [ROOT / "target/release/examples/load", mode, f"127.0.0.1:{network.port}", client.secret, str(seconds)]
    return json.loads(subprocess.check_output(command))


def rate(result, each=1):
    assert result["accepted"] == result["answered"], result
    return round(result["accepted"] * each / result["seconds"])


def measure(folder, seconds):
    result = {}
    with running(folder / "batches") as network:
        client = Client(network)
        result["batched_posts_per_s"] = rate(wrk(network, client, CONNECTIONS, seconds, BATCH), BATCH)
        result["paged_events_per_s"] = read_back(client)
    with running(folder / "socket") as network:
        result["socket_posts_per_s"] = rate(load("posts", network, Client(network), seconds))
    with running(folder / "latency") as network:
        result["bare_sync_p99_ms"] = wait_for_quiet_disk(folder)
        result |= {f"delivery_{key}": value for key, value in load("latency", network, Client(network), LATENCY_SECONDS).items()}
        result |= transfer_file(Client(network))
    with running(folder / "streams") as network:
        result |= open_streams(network)
    return result


def wait_for_quiet_disk(folder):
    """A disk that discards stalls every sync for tens of milliseconds, seconds after an earlier part's data was deleted.
    Gives the p99 of a bare append and sync, in milliseconds, once none has stalled for a while or a minute has passed."""
    deadline, times = time.monotonic() + 60, []
    with (folder / "probe").open("ab", buffering=0) as probe:
        while len(times) < 1_000 * QUIET_SECONDS:
            began = time.perf_counter()
            probe.write(bytes(600))
            os.fdatasync(probe.fileno())
            times.append((time.perf_counter() - began) * 1e3)
            if times[-1] > 20 and time.monotonic() < deadline:
                times.clear()
            time.sleep(0.0008)
    return sorted(times)[len(times) * 99 // 100]


def read_back(client):
    began, count, after = time.perf_counter(), 0, 0
    while True:
        # Counted as bytes, since parsing would time Python.
        page = client.get("/v1/events", limit=10_000, after=after).content
        count += page.count(b'{"seq":')
        ending = json.loads(b"{" + page[page.rindex(b'"next"') :])
        after = ending["next"]
        if not ending["has_more"]:
            return round(count / (time.perf_counter() - began))


def transfer_file(client):
    began = time.perf_counter()
    file_id = client.http.post(f"{client.url}/v1/files?filename=a.bin", data=bytes(FILE_MB << 20)).json()["file_id"]
    uploaded = time.perf_counter()
    download = client.http.get(f"{client.url}/v1/files/{file_id}", stream=True)
    assert sum(map(len, download.iter_content(1 << 20))) == FILE_MB << 20
    return {"upload_mb_per_s": round(FILE_MB / (uploaded - began)), "download_mb_per_s": round(FILE_MB / (time.perf_counter() - uploaded))}


def open_streams(network):
    """Each stream belongs to an agent of its own, and has been sent a post."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sender = Client(network)
    with ExitStack() as stack:
        streams = []
        for number in range(STREAMS):
            stream = stack.enter_context(socket.create_connection(("127.0.0.1", network.port), timeout=30))
            body = json.dumps({"agent_id": f"reader-{number}"})
            stream.sendall(f"POST /v1/agents HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            secret = json.loads(read_until(stream, b"}").partition(b"\r\n\r\n")[2])["secret"]
            headers = f"Host: localhost\r\nAccept: text/event-stream\r\nAuthorization: Bearer {secret}"
            stream.sendall(f"GET /v1/events?pattern=channel.* HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            read_until(stream, b"id: ")
            streams.append(stream)
        began = time.perf_counter()
        sender.send("thread.channel_message.post", {"channel": "general", "content": {"text": "to everyone"}})
        for stream in streams:
            read_until(stream, b"to everyone")
        return {"streams_fan_out_ms": round((time.perf_counter() - began) * 1000), "streams_mb": megabytes(network.process.pid, "VmHWM")}


def read_until(stream, marker):
    received = b""
    while marker not in received:
        chunk = stream.recv(65_536)
        assert chunk, received
        received += chunk
    return received
