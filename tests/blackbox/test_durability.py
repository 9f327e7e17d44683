"""Acknowledged means on disk."""

import itertools
import json
import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest
import requests

from agents import Agent
from network import free_port, modhost
from v1 import Client

MODS = ["workspace.messaging", "task_tracker"]
ENGINES = pytest.mark.parametrize("engine", ["fjall", "sled"])


def post(agent, text, **fields):
    return agent.send("thread.channel_message.post", {"channel": "general", "content": {"text": text}}, "channel:general", **fields)


def channel_texts(agent):
    texts, page = [], {"has_more": True}
    while page["has_more"]:
        page = agent.send("thread.channel_messages.retrieve", {"channel": "general", "limit": 500, "offset": len(texts)})["data"]
        texts += [message["content"]["text"] for message in page["messages"]]
    return texts


def task_descriptions(agent):
    descriptions, page = [], {"next": 0}
    while page["next"] is not None:
        page = agent.send("task_tracker.list", {"after": page["next"], "limit": 500})["data"]
        descriptions += [task["description"] for task in page["tasks"]]
    return descriptions


class Poster(threading.Thread):
    """Posts TODOs until the server dies. Its next run starts by sending again the one that got no answer."""

    def __init__(self, agent, acknowledged):
        super().__init__()
        self.agent, self.acknowledged, self.refused = agent, acknowledged, []

    def run(self):
        for number in itertools.count(len(self.acknowledged)):
            name = f"{self.agent.id}-{number}"
            try:
                reply = post(self.agent, f"TODO: {name}", event_id=name)
            except requests.RequestException:
                return
            (self.acknowledged if reply["success"] else self.refused).append(name)


@ENGINES
def test_a_trace_of_system_calls_shows_the_sync_before_each_reply(own_network, tmp_path, engine):
    trace = tmp_path / "trace"
    calls = "trace=write,writev,pwrite64,sendto,recvfrom,read,fsync,fdatasync"
    network = own_network(MODS, storage={"engine": engine}, wrapper=["strace", "-f", "-y", "-s", "100000", "-e", calls, "-o", str(trace)])
    server = int(Path(f"/proc/{network.process.pid}/task/{network.process.pid}/children").read_text())
    try:
        agent, markers = Agent(network), [f"marker{number:03}end" for number in range(20)]
        assert all(post(agent, "hello", event_id=marker)["success"] for marker in markers)
        before_reads = len(trace.read_text().splitlines())
        assert len(channel_texts(agent)) == 20
    finally:
        os.kill(server, signal.SIGKILL)
        network.process.wait()

    lines = trace.read_text().splitlines()
    for marker in markers:
        written = next(at for at, line in enumerate(lines) if marker in line and "write" in line and "/data/store/" in line)
        replied = next(at for at, line in enumerate(lines) if marker in line and "HTTP/1.1 200" in line)
        file = re.search(r"<(/[^>]+)>", lines[written])[1]
        began = next(at for at in range(written, len(lines)) if "sync(" in lines[at] and file in lines[at])
        thread = lines[began].split()[0]
        finished = next(at for at in range(began, len(lines)) if lines[at].split()[0] == thread and lines[at].endswith("= 0"))
        assert written < began <= finished < replied
    assert not any("fdatasync(" in line for line in lines[before_reads:]), "a read must not sync"


@pytest.mark.parametrize("ending", ["restart", "crash"])
def test_an_agent_carries_on_with_its_secret_inbox_subscriptions_and_channels(own_network, ending):
    network = own_network()
    sender, receiver = Agent(network), Agent(network)
    receiver.send("system.subscribe_events", {"event_patterns": ["wanted.*"]})
    receiver.send("system.add_channel_member", {"channel_id": "room", "agent_id": receiver.id})

    def send_and_poll(*names):
        assert all(sender.send(name, {}, "channel:room")["success"] for name in names)
        return [event["event_name"] for event in receiver.poll()]

    assert send_and_poll("wanted.first") == ["wanted.first"]
    assert send_and_poll("wanted.second") == ["wanted.second"]
    sender.send("wanted.waiting", {}, "channel:room")
    getattr(network, ending)()
    # Only a later poll shows that one arrived, so after a crash the last poll's events come again.
    repeated = ["wanted.second"] if ending == "crash" else []
    assert send_and_poll("other.later", "wanted.later") == [*repeated, "wanted.waiting", "wanted.later"]
    assert receiver.poll() == []


def test_an_absent_reader_catches_up_from_the_log_in_order(own_network):
    network = own_network()
    sender, absent = Client(network), Agent(network)
    for start in range(0, 25_000, 5_000):
        sender.send_all([{"event_name": "demo.step", "target_id": absent.id, "payload": {"n": n}} for n in range(start, start + 5_000)])
    while absent.poll():
        pass
    assert [event["payload"]["n"] for event in absent.inbox] == list(range(25_000))


def test_a_clean_stop_answers_what_it_took_and_exits_with_zero(own_network):
    network = own_network(MODS)
    acknowledged = {Agent(network): [] for _ in range(4)}
    posters = [Poster(agent, names) for agent, names in acknowledged.items()]
    with Client(network).stream():
        for poster in posters:
            poster.start()
        time.sleep(0.3)
        network.stop()
    for poster in posters:
        poster.join()
    assert network.process.returncode == 0 and "still open" not in network.log
    network.start()
    assert sorted(task_descriptions(Agent(network))) == sorted(name for names in acknowledged.values() for name in names)


def test_no_secret_is_stored_or_logged(own_network):
    network = own_network(MODS, agent_groups={"staff": {"password_hash": "staff-credential"}})
    agent = Agent(network, password_hash="staff-credential")
    post(agent, "findable-text")
    agent.poll()
    network.kill()
    everything = b"".join(path.read_bytes() for path in [*network.data.rglob("*"), network.folder / "server.log"] if path.is_file())
    assert b"findable-text" in everything
    assert agent.secret.encode() not in everything and b"staff-credential" not in everything
    assert network.data.stat().st_mode & 0o077 == 0


def run_on(network, config=None):
    return modhost("run", config or network.config, "--data-dir", network.data, "--port", free_port())


def test_a_second_server_on_the_same_data_is_refused(own_network):
    network = own_network()
    second = run_on(network)
    assert second.returncode == 1 and "another modhost is using it" in second.stderr
    assert Agent(network).registration["success"]


def test_a_newer_format_or_another_engine_is_refused_and_left_alone(own_network):
    network = own_network(storage={"engine": "sled"})
    agent = Agent(network)
    network.stop()
    network.write_config(storage={"engine": "fjall"})
    assert "holds a sled store" in run_on(network).stderr

    marker = network.data / "format.json"
    recorded = marker.read_text()
    marker.write_text(json.dumps({"format_version": 99, "engine": "future"}))
    refusal = run_on(network)
    assert refusal.returncode == 1 and "format version 99" in refusal.stderr and "newer modhost" in refusal.stderr

    marker.write_text(recorded)
    network.write_config(storage=None)
    network.start()
    assert agent.send("demo.note")["success"]


def test_blobs_that_no_commit_names_are_swept_at_start(own_network):
    network = own_network(MODS)
    agent = Agent(network)
    upload = {"filename": "a.txt", "mime_type": "text/plain", "file_size": 2, "file_content": "aGk="}
    file_id = agent.send("thread.file.upload", upload)["data"]["file_id"]
    (network.data / "blobs/left-by-a-crash").write_text("partial")
    network.crash()
    assert len(list((network.data / "blobs").iterdir())) == 1
    assert agent.send("thread.file.download", {"file_id": file_id})["data"]["content"] == "aGk="


def test_an_agent_that_stops_polling_for_a_while_misses_nothing_saved(own_network):
    network = own_network()
    sender, absent = Client(network), Agent(network)
    sender.send("demo.before", {}, "agent:broadcast")
    time.sleep(10.5)
    sender.send("demo.unsaved", {}, "agent:broadcast", save=False)
    sender.send("demo.after", {}, "agent:broadcast")
    assert [event["event_name"] for event in absent.poll()] == ["demo.before", "demo.after"]
    sender.send("demo.unsaved", {}, "agent:broadcast", save=False)
    assert [event["event_name"] for event in absent.poll()] == ["demo.unsaved"]
