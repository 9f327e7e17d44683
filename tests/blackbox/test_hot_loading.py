"""Changing mods while the network runs."""

import itertools
import json
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from admin import COUNTERS, Operator, counter
from network import TEST_MODS, modhost, wait_until
from scripted import SCRIPTED, scripted
from v1 import Client, event


@pytest.fixture
def network(own_network):
    return own_network([counter()])


@pytest.fixture
def operator(network):
    return Operator(network)


@pytest.fixture
def client(network):
    return Client(network)


def add(client, *keys):
    data = client.send("counter.add")["data"]
    return data and tuple(data[key] for key in keys or ("version", "count"))


def heard(client):
    return {source: tuple(counts) for source, counts in client.send("counter.report")["data"]["heard"]}


def test_a_swap_keeps_state_outlasts_a_crash_and_can_be_rolled_back_step_by_step(network, operator, client, tmp_path):
    assert add(client) == (1, 1)
    candidate = shutil.copy(COUNTERS[2], tmp_path / "candidate.wasm")
    assert "replaced the code of counter" in operator.text("mod", "load", candidate, "--name", "counter")
    assert add(client) == (2, 2)
    operator.text("mod", "load", "counter", "--config", "{label: new}")
    candidate.unlink()
    network.crash()
    assert add(client, "version", "count", "label") == (2, 3, "new") and "* differs from network.yaml" in operator.text("mod", "list")
    operator.text("mod", "rollback", "counter")
    assert add(client, "version", "label") == (2, None)
    operator.text("mod", "rollback", "counter")
    assert add(client) == (1, 5) and "no earlier version" in operator.refusal("mod", "rollback", "counter")
    assert len(list((network.data / "mods").iterdir())) == 1


def test_without_a_name_a_file_replaces_the_mod_that_is_a_build_of_it(operator, client):
    assert operator.json("mod", "load", COUNTERS[2])["mod"]["name"] == "counter" and add(client) == (2, 1)
    operator.text("mod", "load", COUNTERS[1], "--name", "second", "--before", "counter")
    assert list(operator.mods()) == ["second", "counter"] and add(client) == (1, 1)
    assert "give a name" in operator.refusal("mod", "load", COUNTERS[2])
    assert operator.json("mod", "load", "workspace.messaging")["mod"]["name"] == "openagents.mods.workspace.messaging"


def test_a_migration_is_one_transaction_and_cannot_be_rolled_back_to_code_that_cannot_read_it(operator, client):
    assert add(client) == (1, 1)
    assert "told to fail" in operator.refusal("mod", "load", COUNTERS[3], "--config", "{fails_to_load: true}")
    assert add(client) == (1, 2) and client.history("counter.half_loaded") == []
    operator.swap(3)
    assert add(client) == (3, 3)
    for command in ["rollback", "counter"], ["load", COUNTERS[1]]:
        assert "state has version 2" in operator.refusal("mod", *command)
    assert add(client) == (3, 4)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (lambda wasm: wasm[: len(wasm) // 2], [], "cut short"),
        (lambda wasm: b"\0asm\1\0\0\0", [], "core Wasm module"),
        (lambda wasm: b"", [], "empty"),
        (lambda wasm: wasm, ["--config", "{fails_to_load: true}"], "told to fail"),
        (lambda wasm: wasm, ["--config", "{label: 5}"], "config: label"),
        (lambda wasm: wasm, ["--limits", "{memory_mb: 1}"], "memory limit"),
        (lambda wasm: wasm, ["--grant", "everything"], "show_source"),
        (lambda wasm: wasm, ["--before", "absent"], "absent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_version_leaves_the_old_one_answering(network, operator, client, tmp_path, content, options, cause):
    (tmp_path / "bad.wasm").write_bytes(content(COUNTERS[2].read_bytes()))
    assert add(client) == (1, 1)
    assert cause in operator.refusal("mod", "load", tmp_path / "bad.wasm", "--name", "counter", *options)
    assert add(client) == (1, 2) and len(list((network.data / "mods").iterdir())) == 1
    network.crash()
    assert add(client) == (1, 3)


def test_all_that_is_unmet_is_listed_at_once_with_what_would_meet_it(operator, tmp_path):
    message = operator.refusal("mod", "load", TEST_MODS / "needy.wasm", "--name", "needy")
    for expected in "other:devices/camera", "other:devices/printer", "--grant 'show_source: true'", 'hosts: ["api.example.com"]':
        assert expected in message
    (tmp_path / "future.wasm").write_bytes((TEST_MODS / "needy.wasm").read_bytes().replace(b"@0.1.0", b"@0.9.0"))
    assert "modhost:gateway@0.9.0" in operator.refusal("mod", "load", tmp_path / "future.wasm", "--name", "needy")


def test_only_purge_deletes_state(network, operator, client):
    add(client)
    assert "running" in operator.refusal("mod", "purge", "counter")
    operator.text("mod", "disable", "counter")
    network.crash()
    assert add(client) is None and operator.mods()["counter"]["state"] == "disabled"
    operator.text("mod", "enable", "counter")
    assert add(client) == (1, 2)
    operator.text("mod", "unload", "counter")
    network.crash()
    assert operator.mods() == {} and operator.json("mod", "state", "counter")["entries"] == [{"key": "count", "value": "2"}]
    operator.swap(3)
    assert add(client) == (3, 3)
    operator.text("mod", "unload", "counter")
    assert operator.json("mod", "purge", "counter")["state_bytes"] > 0
    operator.swap(1)
    assert add(client) == (1, 1)


def test_purge_takes_a_mods_blobs_and_timers_and_nobody_elses(own_network):
    network = own_network([scripted("doomed"), scripted("spared")])
    operator, client = Operator(network), Client(network)
    steps = [{"create_blob": "bytes"}, {"set_timer": ["later", 10**9, {}]}, *({"put": [str(key), 1]} for key in range(2_500))]
    client.send("listen.fill", {"doomed": steps, "spared": steps}, "system")
    before = operator.json("verify")
    operator.text("mod", "disable", "doomed")
    operator.text("mod", "purge", "doomed")
    after = operator.json("verify")
    assert (after["state_entries"], after["blobs"], len(list((network.data / "blobs").iterdir()))) == (before["state_entries"] // 2, 1, 1)


def test_inspect_state_and_logs_show_what_a_mod_is_and_has_done(operator, network):
    inspected = modhost("mod", "inspect", COUNTERS[3]).stdout
    assert (
        re.search(r"listens +numbered\.\*", inspected) and re.search(r"emits +counter\.milestone", inspected) and "version 2" in inspected
    )
    assert json.loads(modhost("mod", "inspect", "workspace.messaging", "--json").stdout)["grants"] == ["show_source"]
    for name in "ann", "bob", "cy":
        Client(network, name).send("numbered.step", {"n": 0})
    first = operator.json("mod", "state", "counter", "heard", "--limit", 2)
    assert ([entry["key"] for entry in first["entries"]], first["has_more"]) == (["heard ann", "heard bob"], True)
    assert operator.text("mod", "state", "counter", "heard", "--after", "heard bob") == "heard cy  [1,0]\n"
    operator.swap(2)
    assert [line["message"] for line in operator.json("mod", "logs", "counter")["lines"]] == [
        "version 1 is loading",
        "version 2 is loading",
    ]
    assert "no mod named" in operator.refusal("mod", "logs", "absent")


def send_numbered(client, total, size=50):
    counts = []
    for start in range(0, total, size):
        results = client.send_all(
            [each for n in range(start, start + size) for each in (event("numbered.step", {"n": n}, "system"), event("counter.add"))]
        )
        assert all(result["success"] for result in results)
        counts += [(result["data"]["count"], result["data"]["version"]) for result in results[1::2]]
    return counts


def test_100_swaps_during_100_000_events_lose_repeat_and_reorder_none(network, operator):
    clients, each = [Client(network) for _ in range(10)], 10_000
    with ThreadPoolExecutor(len(clients)) as pool:
        sending = [pool.submit(send_numbered, client, each) for client in clients]
        for swap in range(100):
            # Spread over the whole run, whatever the machine's speed.
            wait_until(lambda swap=swap: operator.mods()["counter"]["calls"] >= swap * 1_500, timeout=120)
            assert operator.swap(2 - swap % 2)["changes"]
        results = [future.result() for future in sending]
    assert heard(clients[0]) == {client.id: (each, 0) for client in clients}
    assert all(counts == sorted(counts) for counts in results)
    answered = sorted(itertools.chain(*results))
    assert [count for count, _ in answered] == list(range(1, 100_001))
    assert len(list(itertools.groupby(version for _, version in answered))) > 20


def test_500_loads_and_unloads_level_off_in_memory_and_descriptors(network, operator, client):
    def cycle(times):
        for _ in range(times):
            operator.swap(2)
            add(client)
            operator.post("mods/counter/unload")
        process = Path(f"/proc/{network.process.pid}")
        resident_mb = int(re.search(r"VmRSS:\s+(\d+)", (process / "status").read_text())[1]) >> 10
        return resident_mb, len(list((process / "fd").iterdir())), len((process / "maps").read_text().splitlines())

    (memory, descriptors, mappings), (later_memory, later_descriptors, later_mappings) = cycle(150), cycle(350)
    # One leaked copy of this mod is over a megabyte, and several mappings.
    assert later_memory - memory < 30 and later_descriptors - descriptors < 10 and later_mappings - mappings < 50


def test_a_diff_reports_what_differs_and_changes_nothing(network, operator, client):
    client.send_all([event("counter.add")] * 25 + [event("numbered.step", {"n": n}) for n in range(5)] + [event("other.noise")])
    before = operator.mods()["counter"]
    same = operator.json("mod", "diff", "counter", COUNTERS[1])
    assert (same["events"], [same[kind]["count"] for kind in ("replies", "emits", "writes")]) == (30, [0, 0, 0])
    assert same["live_seconds"] > 0 < same["candidate_seconds"]

    diff = operator.json("mod", "diff", "counter", COUNTERS[3])
    assert [diff[kind]["by_event_name"] for kind in ("replies", "emits", "writes")] == [{"counter.add": count} for count in (25, 2, 25)]
    assert (diff["writes"]["examples"][0]["live"], diff["writes"]["examples"][0]["candidate"]) == ({"count": 1}, {"total": 1})
    readable = operator.text("mod", "diff", "counter", COUNTERS[2], "--events", 8)
    assert "Replayed 8 events" in readable and "/answer/data/version" in readable and "The writes are the same" in readable
    assert "told to fail" in operator.refusal("mod", "diff", "counter", COUNTERS[2], "--config", "{fails_to_load: true}")
    assert operator.mods()["counter"] == before and add(client) == (1, 26) and client.history("counter.milestone") == []


def test_a_backfill_gives_a_new_listener_every_event_once_under_load_and_emits_nothing(own_network):
    network = own_network([scripted("front")])
    operator, client, done = Operator(network), Client(network), threading.Event()
    numbers = itertools.count()

    def send(count):
        client.send_all([event("numbered.step", {"n": next(numbers)}, "system") for _ in range(count)])

    def keep_sending():
        while not done.is_set():
            send(20)

    for _ in range(4):
        send(5_000)
    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        backfilled = operator.json("mod", "load", COUNTERS[1], "--name", "counter", "--backfill")["backfilled_events"]
    finally:
        done.set()
        sender.join()
    send(1)
    network.crash()
    total = next(numbers)
    assert heard(client) == {client.id: (total, 0)}
    assert backfilled > 20_000 and len(client.history("counter.heard", limit=10_000)) == total - backfilled
    assert "purge" in operator.refusal("mod", "load", COUNTERS[2], "--name", "counter", "--backfill")


def test_a_failed_backfill_leaves_nothing(own_network):
    network = own_network(["workspace.messaging"])
    operator, client = Operator(network), Client(network)
    client.send("listen.fill", {"late": [{"put": ["seen", 1]}, {"create_blob": "bytes"}]})
    poison = client.send("listen.fill", {"late": [{"panic": "oh"}]})["seq"]
    before = operator.json("verify")
    assert f"seq {poison}" in operator.refusal("mod", "load", SCRIPTED, "--name", "late", "--config", "{me: late}", "--backfill")
    assert operator.json("verify") == before and "late" not in operator.mods() and list((network.data / "blobs").iterdir()) == []


def test_a_diff_replays_only_what_would_have_reached_the_mod(own_network):
    network = own_network([scripted("front"), scripted("middle"), scripted("back")])
    client, write = Client(network), {"put": ["key", 1]}
    for answering in "front", "middle", "back":
        client.send("intercept.work", {answering: [write, "answer"]})
    for name in "intercept.work", "guard.work":
        client.send(name, {"back": [write, "answer"]}, "mod:back")
    # Besides agent.joined: those answered by it or behind it, and the one that it guarded.
    assert Operator(network).json("mod", "diff", "middle", SCRIPTED)["events"] == 1 + 2 + 1


def test_a_reload_applies_code_config_order_and_groups_as_one_change_or_not_at_all(own_network, tmp_path):
    wasm = shutil.copy(COUNTERS[1], tmp_path / "counter.wasm")
    first, second = {"name": "counter", "path": str(wasm)}, scripted("other")
    network = own_network([first, second])
    operator, client = Operator(network), Client(network)
    assert operator.text("reload") == "nothing has changed\n"

    shutil.copy(COUNTERS[2], wasm)
    changed = {**first, "config": {"label": "reloaded"}}
    network.write_config(mods=[scripted("other", {"number": "wrong"}), changed], agent_groups={"staff": {}})
    assert "other did not load" in operator.refusal("reload")
    assert add(client, "version", "label") == (1, None) and list(operator.mods()) == ["counter", "other"]
    assert client.post("/v1/agents", {"agent_id": "early", "group": "staff"}).status_code == 403

    network.write_config(mods=[second, changed], storage={"engine": "sled"}, name="renamed")
    assert "network.name, network.storage cannot change" in operator.refusal("reload")
    network.write_config(storage=None, name="conformance")
    assert len(operator.json("reload")["changes"]) == 3
    assert add(client, "version", "label") == (2, "reloaded") and list(operator.mods()) == ["other", "counter"]
    Client(network, group="staff")

    network.config.write_text("network: [")
    assert "line 1" in operator.refusal("reload") and add(client, "version") == (2,)


def test_an_edit_of_the_file_wins_over_a_live_change_to_the_same_setting_and_no_other(network, operator, client):
    operator.text("mod", "load", COUNTERS[2], "--config", "{label: live}")
    operator.text("mod", "load", "task_tracker")
    network.write_config(mods=[counter(config={"label": "filed"})])
    operator.text("reload")
    assert add(client, "version", "label") == (2, "filed") and list(operator.mods()) == ["counter", "task_tracker"]
    network.write_config(mods=[counter(3, config={"label": "filed"})])
    network.restart()
    assert add(client, "version") == (3,) and not operator.mods()["counter"]["differs_from_file"]


def test_sighup_and_watch_reload_and_survive_a_bad_edit(own_network, tmp_path):
    wasm = shutil.copy(COUNTERS[1], tmp_path / "counter.wasm")
    mods = [{"name": "counter", "path": str(wasm)}]
    signalled, watching = own_network(mods), own_network(mods, arguments=["--watch"])
    one, other = Client(signalled), Client(watching)

    wasm.write_bytes(b"half a build")
    wait_until(lambda: "not a WebAssembly file" in watching.log)
    assert add(other, "version") == (1,)
    shutil.copy(COUNTERS[2], wasm)
    wait_until(lambda: add(other, "version") == (2,))
    watching.write_config(mods=[{**mods[0], "config": {"label": "watched"}}])
    wait_until(lambda: add(other, "label") == ("watched",))

    assert add(one, "version") == (1,)
    signalled.process.send_signal(signal.SIGHUP)
    wait_until(lambda: add(one, "version") == (2,))
