"""Backups, restores, verification and a full disk."""

import base64
import contextlib
import itertools
import os
import random
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
import requests

from admin import Operator, counter
from network import modhost, wait_until
from scripted import scripted
from v1 import Client, event

MODS = ["workspace.messaging", "task_tracker", counter(), scripted("churn")]


def keep_working(client, acknowledged, done):
    """Each round posts a TODO, uploads a file, and replaces a blob."""
    blob = None
    for n in itertools.count():
        content = base64.b64encode(str(n).encode()).decode()
        results = client.send_all(
            [
                event("thread.channel_message.post", {"channel": "general", "content": {"text": f"TODO: {client.id} {n}"}}),
                event("numbered.step", {"n": n}, "system"),
                event("thread.file.upload", {"filename": str(n), "mime_type": "text/plain", "file_size": 0, "file_content": content}),
                event("intercept.work", {"churn": [*([{"delete_blob": blob}] if blob else []), {"create_blob": "x"}, "answer"]}),
            ]
        )
        blob = results[3]["data"]["results"][0]
        acknowledged.append(n)
        if done.is_set():
            return


@pytest.mark.parametrize(("source", "target"), [("fjall", "sled"), ("sled", "fjall")])
def test_a_backup_taken_under_load_restores_to_a_consistent_network_on_the_other_engine(own_network, tmp_path, source, target):
    network = own_network(MODS, storage={"engine": source})
    operator, watcher, done, backup = Operator(network), Client(network), threading.Event(), tmp_path / "network.backup"
    operator.swap(2)
    # Enough to copy that many commits fall within the backup.
    filler = base64.b64encode(random.Random(1).randbytes(300_000)).decode()
    watcher.send_all([event("intercept.fill", {"churn": [{"put": [str(n), filler]}]}, "system") for n in range(30)])
    workers = {Client(network): [] for _ in range(4)}
    threads = [threading.Thread(target=keep_working, args=(client, rounds, done)) for client, rounds in workers.items()]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: min(map(len, workers.values())) > 10, timeout=60)
        before = {client.id: len(rounds) for client, rounds in workers.items()}
        operator.text("backup", backup)
        assert operator.json("verify")["events"] > 0
    finally:
        done.set()
        for thread in threads:
            thread.join()
    network.kill()
    assert "sound" in operator.text("verify") and "sound" in modhost("verify", backup).stdout
    assert backup.stat().st_mode & 0o077 == 0

    assert "not empty" in operator.refusal("restore", backup)
    shutil.rmtree(network.data)
    operator.text("restore", backup, "--engine", target)
    network.write_config(storage={"engine": target})
    network.start()
    posts = [found["payload"]["content"]["text"].removeprefix("TODO: ") for found in watcher.history("channel.message.posted")]
    assert [found["payload"]["task"]["description"] for found in watcher.history("task.created")] == posts
    assert watcher.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 1})["data"]["total_count"] == len(posts)
    heard = dict(watcher.send("counter.report")["data"]["heard"])
    for client in workers:
        numbers = [found["payload"]["n"] for found in client.history("numbered.step")]
        assert numbers == list(range(len(numbers))) and len(numbers) >= before[client.id] and heard[client.id] == [len(numbers), 0]
        for uploaded in client.history("workspace.file.uploaded")[-3:]:
            assert client.get(f"/v1/files/{uploaded['payload']['file_id']}").text == uploaded["payload"]["filename"]
    assert watcher.send("counter.add")["data"]["version"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-20],
        lambda whole: whole[: len(whole) // 2] + bytes([whole[len(whole) // 2] ^ 1]) + whole[len(whole) // 2 + 1 :],
        lambda whole: whole.replace(b"format 1", b"format 9", 1),
        lambda whole: b"something else",
    ],
    ids=["cut short", "one bit", "newer", "no backup"],
)
def test_a_damaged_backup_is_reported_and_restores_nothing(own_network, tmp_path, damage):
    backup, target = tmp_path / "network.backup", tmp_path / "restored"
    Operator(own_network(MODS)).text("backup", backup)
    backup.write_bytes(damage(backup.read_bytes()))
    assert modhost("verify", backup).returncode == modhost("restore", backup, "--data-dir", target).returncode == 1
    assert list(target.iterdir()) == []


def test_verify_reports_a_missing_blob_and_a_damaged_component(own_network):
    network = own_network([scripted("owner")])
    operator = Operator(network)
    (blob,) = Client(network).send("intercept.work", {"owner": [{"create_blob": "bytes"}, "answer"]})["data"]["results"]
    network.stop()
    (component,) = (network.data / "mods").iterdir()
    component.write_bytes(b"damaged")
    assert component.name in operator.refusal("verify")
    (network.data / "blobs" / blob).unlink()
    assert blob in operator.refusal("verify")


@pytest.fixture
def small_disk(tmp_path):
    """A 96 MB file system in a mount namespace of its own, reached through its holder's root."""
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=96m tmpfs "$0" && echo ready && exec cat'
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", script, tmp_path / "disk"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield (
            Path(f"/proc/{holder.pid}/root{tmp_path}/disk"),
            ["nsenter", "--user", "--mount", "--preserve-credentials", "--target", str(holder.pid)],
            tmp_path / "disk",
        )


def fill(disk, leaving):
    with (disk / "ballast").open("ab") as ballast:
        while (excess := shutil.disk_usage(disk).free - leaving) > 0:
            # The server may have taken some of it since.
            with contextlib.suppress(OSError):
                os.posix_fallocate(ballast.fileno(), os.fstat(ballast.fileno()).st_size, excess)


@pytest.mark.parametrize("engine", ["fjall", "sled"])
def test_a_full_disk_gives_errors_and_loses_nothing_acknowledged(own_network, small_disk, engine):
    disk, wrapper, inside = small_disk
    network = own_network(["workspace.messaging"], storage={"engine": engine}, wrapper=wrapper, data=inside / "data")
    client, acknowledged, chance = Client(network), [], random.Random(1)

    def post_until_refused():
        while True:
            text = base64.b64encode(chance.randbytes(20_000)).decode()
            try:
                reply = client.try_send("thread.channel_message.post", {"channel": "general", "content": {"text": text}})
            except requests.ConnectionError:
                return "closed"
            if not reply.ok:
                return reply.json()["code"]
            acknowledged.append(reply.json()["event_id"])

    # Filling slowly, it refuses writes in good time and goes on serving reads.
    fill(disk, leaving=60 << 20)
    assert post_until_refused() == "storage_full" and len(acknowledged) > 10
    assert client.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 1})["data"]["total_count"] == len(acknowledged)
    assert requests.get(f"{network.url}/api/health", timeout=20).status_code == 503
    (disk / "ballast").unlink()
    wait_until(lambda: client.try_send("demo.note").ok)

    # Filled to the last byte by something else, a commit may fail, and then the server stops.
    fill(disk, leaving=0)
    assert post_until_refused() in ("storage_full", "outcome_unknown", "stopping", "closed")
    with contextlib.suppress(requests.ConnectionError):
        for number in range(200):
            client.post(
                "/v1/agents", {"agent_id": f"filler-{number}", "metadata": {"text": base64.b64encode(chance.randbytes(40_000)).decode()}}
            )
    assert network.process.wait(20) == 1 and "a commit failed" in network.log

    (disk / "ballast").unlink()
    network.start()
    assert [found["event_id"] for found in client.history("channel.message.posted")][: len(acknowledged)] == acknowledged
