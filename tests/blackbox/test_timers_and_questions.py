"""The host calls by which a mod acts later, or asks another."""

import time

import pytest

from admin import Operator
from agents import Agent
from network import wait_until
from scripted import SCRIPTED, ask, emit, scripted, stored


@pytest.fixture
def network(own_network):
    return own_network([scripted("guard"), scripted("first", limits={"time_ms": 300}), scripted("second")])


@pytest.fixture
def agent(network):
    return Agent(network)


def timer(key, milliseconds, *steps):
    return {"set_timer": [key, milliseconds, {"first": list(steps)}]}


def ticks(agent):
    agent.poll()
    return [event["event_name"] for event in agent.inbox]


def test_timers_come_in_order_once_each_unless_replaced_cancelled_or_undone(agent):
    began = time.monotonic()
    ask(agent, "first", timer("b", 400, emit("tick.late")), timer("a", 100, emit("tick.replaced")), timer("c", 200, emit("tick.cancelled")))
    ask(agent, "first", timer("a", 200, emit("tick.early")), {"cancel_timer": "c"})
    assert agent.send("intercept.work", {"first": [timer("d", 0, emit("tick.undone")), {"reject": "no"}]})["success"] is False
    wait_until(lambda: "tick.late" in ticks(agent))
    assert ticks(agent) == ["tick.early", "tick.late"] and time.monotonic() - began >= 0.4


def test_a_timer_outlasts_a_crash_and_waits_for_a_disabled_mod(network, agent):
    operator = Operator(network)
    ask(agent, "first", timer("once", 1_000, {"increment": "fired"}))
    operator.text("mod", "disable", "first")
    network.crash()
    time.sleep(1.1)
    operator.text("mod", "enable", "first")
    wait_until(lambda: stored(agent, "first", "fired"))
    network.crash()
    assert stored(agent, "first", "fired") == 1


def test_a_timer_carries_its_cause_while_that_agent_is_registered_and_cannot_be_forged(network, agent):
    leaver = Agent(network)
    for each in agent, leaver:
        ask(each, "first", timer(each.id, 500, {"put_sender": each.id}))
    leaver.send("system.unregister_agent")
    Agent(network, leaver.id)
    wait_until(lambda: stored(agent, "first", leaver.id))
    assert (stored(agent, "first", agent.id), stored(agent, "first", leaver.id)) == ([agent.id], [None])
    agent.send("timer.due", {"first": [{"put": ["forged", True]}]}, "mod:first")
    assert stored(agent, "first", "forged") is None


def question(*steps, name="intercept.question", to="second", **others):
    return {"ask": [to, name, {to: [*steps, "answer"], **others}]}


def test_a_question_is_answered_as_the_sender_and_the_asker_goes_on_as_itself(agent):
    ask(agent, "second", {"put": ["key", "theirs"]})
    answer, own = ask(agent, "first", {"put": ["key", "mine"]}, question({"get": "key"}, "context"), {"get": "key"})
    assert (answer["results"][0], answer["results"][1]["sender"][0], own) == ("theirs", agent.id, "mine")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (question({"put": ["key", 1]}), "writes or emits"),
        (question(emit("side.effect")), "writes or emits"),
        (question(question(to="guard")), "may not ask"),
        (question(to="first"), "itself"),
        (question(to="absent"), "absent"),
        (question(name="listen.question"), "does not answer"),
        (question(name="guard.question", guard=[{"reject": "halt"}]), "halt"),
        (question("spin"), "time limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_question_changes_nothing_passes_guards_and_keeps_to_the_askers_time(agent, step, cause):
    reply = agent.send("intercept.work", {"first": [step]})
    assert reply["success"] is False and cause in reply["message"]
    assert stored(agent, "second", "key") is None and agent.poll() == []


def test_a_listener_may_ask_the_mod_that_emitted_the_event(agent):
    asking = {"second": [question(to="first"), {"put": ["asked", True]}]}
    ask(agent, "first", emit("listen.news", payload=asking))
    assert stored(agent, "second", "asked") is True


def test_a_mod_is_not_asked_before_it_has_loaded(own_network):
    asker, asked = scripted("first", {"on_load": [question()]}), scripted("second")
    assert stored(Agent(own_network([asked, asker])), "first", "loaded")
    with pytest.raises(RuntimeError, match="yet to load"):
        own_network([asker, asked])


def test_timers_of_a_backfill_build_state_and_only_those_still_ahead_emit(own_network):
    network = own_network([])
    agent = Agent(network)
    for key, delay in ("overdue", 0), ("ahead", 3_000):
        agent.send("listen.fill", {"first": [timer(key, delay, {"put": [key, 1]}, emit(f"tick.{key}"))]})
    Operator(network).text("mod", "load", SCRIPTED, "--name", "first", "--config", "{me: first}", "--backfill")
    wait_until(lambda: "tick.ahead" in ticks(agent))
    assert ticks(agent) == ["tick.ahead"] and stored(agent, "first", "overdue") == 1
