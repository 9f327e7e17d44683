"""One channel to a thousand streams, beside Redis pub/sub, and what each mod that passes an event costs."""

import json
import subprocess
import time
from types import SimpleNamespace

from api import load, rate, running
from network import free_port
from scripted import scripted
from v1 import Client, event

MODS, EVENTS = 16, 10_000


def microseconds_each(client, name):
    """The least of several batches, since the difference that is sought is smaller than their noise."""
    body, times = json.dumps([event(name, save=False)] * EVENTS), []
    for _ in range(7):
        began = time.perf_counter()
        client.http.post(f"{client.url}/v1/events", data=body).raise_for_status()
        times.append(time.perf_counter() - began)
    return min(times) / EVENTS * 1e6


def measure(folder, seconds):
    with running(folder / "streams") as network:
        result = {"deliveries_per_s": rate(load("streams", network, Client(network), seconds))}
    redis = SimpleNamespace(port=free_port(), secret="redis")
    with subprocess.Popen(
        ["redis-server", "--bind", "127.0.0.1", "--port", str(redis.port), "--save", ""], stdout=subprocess.DEVNULL
    ) as server:
        try:
            time.sleep(0.5)
            result["redis_deliveries_per_s"] = rate(load("streams", redis, redis, seconds))
        finally:
            server.kill()
    with running(folder / "bare", []) as bare, running(folder / "full", [scripted(f"m{number}") for number in range(MODS)]) as full:
        for label, name in ("passing", "loop.ping"), ("unsubscribed", "other.ping"):
            result[f"{label}_mod_us"] = (microseconds_each(Client(full), name) - microseconds_each(Client(bare), name)) / MODS
    return result
