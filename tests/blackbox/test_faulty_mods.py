"""A mod that misbehaves costs only its own event, leaves nothing behind, and is named."""

import time

import pytest

from agents import Agent
from network import wait_until
from scripted import ask, emit, scripted, stored

LIMITS = {"time_ms": 200, "memory_mb": 32}
FAULTS = {
    "panic": ({"panic": "a private detail"}, "crashed"),
    "endless loop": ("spin", "time limit"),
    "sleep": ("sleep", "sleep"),
    "memory hog": ("hog", "memory limit"),
    "deep recursion": ("recurse", "crashed"),
}
INTERCEPT_FAULTS = {**FAULTS, "answer that is not JSON": ({"answer_text": '{"a":'}, "not JSON")}


@pytest.fixture
def network(own_network):
    return own_network([scripted("before"), scripted("faulty", limits=LIMITS), scripted("after")])


def misbehaving(fault):
    work = [{"put": ["touched", True]}, emit("side.effect")]
    return {"before": work, "faulty": [*work, {"create_blob": "partial"}, fault], "after": work}


@pytest.mark.parametrize(("fault", "cause"), INTERCEPT_FAULTS.values(), ids=INTERCEPT_FAULTS)
def test_a_faulty_intercept_refuses_its_event_and_undoes_all_of_it(network, fault, cause):
    sender, receiver = Agent(network), Agent(network)
    began = time.monotonic()
    reply = sender.send("intercept.work", misbehaving(fault), receiver.id)
    assert time.monotonic() - began < 5
    assert reply["success"] is False and "faulty" in reply["message"] and cause in reply["message"]
    assert "private detail" not in reply["message"]
    assert receiver.poll() == [] and list((network.data / "blobs").iterdir()) == []
    assert sender.send("intercept.work", {"faulty": [{"put": ["next", 1]}]}, receiver.id)["success"]

    network.crash()
    assert [stored(sender, name, "touched") for name in ["before", "faulty", "after"]] == [None] * 3
    assert stored(sender, "faulty", "next") == 1


@pytest.mark.parametrize("fault", [*(fault for fault, _ in FAULTS.values()), {"reject": "no"}], ids=[*FAULTS, "error"])
def test_a_faulty_listener_loses_only_its_own_effects(network, fault):
    sender, receiver = Agent(network), Agent(network)
    assert sender.send("listen.work", misbehaving(fault), receiver.id)["success"]
    delivered = [(event["event_name"], event["source_id"]) for event in receiver.poll()]
    assert delivered == [("listen.work", sender.id), ("side.effect", "mod:before"), ("side.effect", "mod:after")]
    assert [stored(sender, name, "touched") for name in ["before", "faulty", "after"]] == [True, None, True]
    assert 'mod="faulty"' in network.log and list((network.data / "blobs").iterdir()) == []


def test_a_panic_reaches_the_operator_with_its_message_and_line(network):
    Agent(network).send("intercept.work", {"faulty": [{"panic": "the cause"}]})
    assert "the cause" in network.log and "scripted.rs:" in network.log


def test_an_instance_is_replaced_after_a_trap_or_an_undone_write_and_not_otherwise(network):
    agent = Agent(network)

    def calls(name):
        return ask(agent, name, "calls")[0]

    assert [calls("before"), calls("faulty"), calls("after")] == [1, 1, 1]
    agent.send("intercept.work", {"before": [{"put": ["a", 1]}], "after": [{"reject": "no"}]})
    assert [calls("before"), calls("faulty"), calls("after")] == [1, 3, 3]
    agent.send("intercept.work", {"faulty": [{"panic": "now"}]})
    assert [calls("before"), calls("faulty")] == [3, 1]
    assert stored(agent, "faulty", "loaded")["reason"].endswith("Start")


@pytest.mark.parametrize("echoes", [1, 3], ids=["chain", "explosion"])
def test_two_mods_that_answer_each_other_are_undone_and_named(own_network, echoes):
    network = own_network([scripted("ping", {"echoes": echoes}), scripted("bystander"), scripted("pong", {"echoes": echoes})])
    sender, receiver = Agent(network), Agent(network)
    reply = sender.send("intercept.start", {"ping": [{"put": ["touched", True]}, emit("loop.ping")]}, receiver.id)
    assert reply["success"] is False
    assert "ping and pong" in reply["message"] and "bystander" not in reply["message"]
    assert receiver.poll() == [] and stored(sender, "ping", "touched") is None


def test_a_mod_reaches_no_file_and_no_environment(network):
    agent = Agent(network)
    assert ask(agent, "faulty", {"read_file": str(network.config)}, {"read_file": "network.yaml"}) == [None, None]
    assert ask(agent, "faulty", "context")[0]["environment"] == 0


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"put_bytes": {"key_bytes": 70_000, "value_bytes": 1}}, "key"),
        ({"put_bytes": {"key_bytes": 1, "value_bytes": 33 << 20}}, "value"),
        ({"put_bytes": {"key_bytes": 1, "value_bytes": 2 << 20}}, "state_mb"),
        ({"create_blob": "x" * (2 << 20)}, "blobs_mb"),
        (emit("many.times", times=11), "emits"),
        (emit("system.agent_kicked"), "server"),
        (emit("Bad Name"), "event name"),
        (emit("borrowed.source", as_sender=True), "show_source"),
        ({"emit_text": '{"a": 1} trailing'}, "not JSON"),
        ({"emit_text": "[]"}, "object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_past_a_limit_or_grant_is_refused_with_the_cause(own_network, step, cause):
    agent = Agent(own_network([scripted("bound", limits={"state_mb": 1, "blobs_mb": 1, "emits": 10})]))
    reply = agent.send("intercept.work", {"bound": [step]})
    assert reply["success"] is False and cause in reply["message"]


def test_the_state_quota_counts_what_is_stored_and_not_what_was_written(own_network):
    network = own_network([scripted("bound", limits={"state_mb": 1})])
    agent = Agent(network)

    def put(key_bytes):
        return agent.send("intercept.work", {"bound": [{"put_bytes": {"key_bytes": key_bytes, "value_bytes": 400_000}}]})["success"]

    assert [put(1), put(1), put(1), put(2), put(3)] == [True, True, True, True, False]
    network.crash()
    assert put(3) is False
    ask(agent, "bound", {"delete": "k"})
    assert put(3)


def test_logging_is_held_to_a_rate_and_cannot_forge_a_line(own_network):
    network = own_network([scripted("chatty", limits={"log_lines_per_second": 10})])
    ask(Agent(network), "chatty", {"log": ["first\nFORGED \x1b[31m", 1]}, {"log": ["flood", 5_000]})
    wait_until(lambda: "dropping lines" in network.log)
    assert network.log.count("flood") < 30 and "\nFORGED" not in network.log and "\x1b" not in network.log
