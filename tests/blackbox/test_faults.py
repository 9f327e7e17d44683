"""Kills, failed syncs and damaged files. `make soak` runs them for longer."""

import contextlib
import itertools
import random
import shutil
import threading
import time

import pytest
import requests

from admin import Operator
from ledger import MODS, Ledger
from network import SOAK, modhost
from v1 import Client, event

ENGINES = pytest.mark.parametrize("engine", ["fjall", "sled"])


def post(number):
    return event("thread.channel_message.post", {"channel": "general", "content": {"text": f"post {number}"}}, event_id=str(number))


def posted(network, client):
    return [int(each["event_id"]) for each in Client(network, secret=client.secret).history("channel.message.posted", limit=10_000)]


@pytest.mark.parametrize(("engine", "kills"), [("fjall", 10 * SOAK), ("sled", 9 + SOAK)])
def test_kills_under_a_mixed_load_with_reloads_lose_nothing_and_repeat_nothing(own_network, engine, kills):
    network, chance = own_network(MODS, storage={"engine": engine}), random.Random(1)
    ledger, operator = Ledger([network], seed=1, pause=0.005), Operator(network)

    def keep_swapping():
        for version in itertools.takewhile(lambda _: not ledger.is_ending, itertools.cycle([2, 1])):
            with contextlib.suppress(requests.RequestException):
                operator.swap(version)
            time.sleep(0.05)

    swapper = threading.Thread(target=keep_swapping)
    swapper.start()
    try:
        for _ in range(kills):
            time.sleep(chance.uniform(0, 0.15))
            network.crash()
        ledger.wait_for_progress()
    finally:
        ledger.end()
        swapper.join()
    ledger.check(network)
    network.crash()
    assert operator.json("verify")["blobs"] == len(ledger.answers["pair"]) == len(list((network.data / "blobs").iterdir()))


@ENGINES
@pytest.mark.parametrize("fault", ["fdatasync:error=EIO", "write,pwrite64:error=ENOSPC"])
def test_a_failed_write_or_sync_is_never_acknowledged_and_stops_the_server(own_network, engine, fault):
    network = own_network(["workspace.messaging"], storage={"engine": engine})
    client = Client(network)
    network.stop()
    files = [
        argument for path in (network.data / "store").iterdir() if path.name == "db" or path.suffix == ".jnl" for argument in ("-P", path)
    ]
    network.wrapper = ["strace", "-f", "-o", "/dev/null", *files, "-e", f"inject={fault}:when=20+"]
    network.start()
    failed = next(number for number in range(500) if not (reply := client.post("/v1/events", post(number))).ok or network.process.poll())
    assert reply.json()["code"] == "outcome_unknown" and network.process.wait(20) == 1 and "a commit failed" in network.log
    network.wrapper = ()
    network.start()
    client.send_all([post(failed)])
    assert posted(network, client) == list(range(failed + 1))


@ENGINES
def test_a_damaged_file_is_reported_or_does_no_harm(own_network, tmp_path, engine):
    network, chance, count = own_network(["workspace.messaging"], storage={"engine": engine}), random.Random(1), 300
    client = Client(network)
    for start in range(0, count, 10):
        client.send_all([post(number) for number in range(start, start + 10)])
    network.kill()
    shutil.copytree(network.data, sound := tmp_path / "sound")
    files = {path: path.read_bytes().rstrip(b"\0") for path in sorted((network.data / "store").rglob("*")) if path.is_file()}
    reported = 0
    for _ in range(8 * min(SOAK, 20)):
        shutil.rmtree(network.data)
        shutil.copytree(sound, network.data)
        (path,) = chance.choices(list(files), [len(content) for content in files.values()])
        content, at = files[path], chance.randrange(len(files[path]))
        path.write_bytes(
            content[:at] + chance.choice([b"", bytes(512) + content[at + 512 :], bytes([content[at] ^ 16]) + content[at + 1 :]])
        )
        verified = modhost("verify", "--data-dir", network.data)
        if verified.returncode:
            reported += 1
            assert verified.returncode == 1 and modhost("run", network.config, "--data-dir", network.data).returncode == 1, verified.stderr
        else:
            network.start()
            assert posted(network, client) == list(range(count))
            network.kill()
    assert reported
