"""What keeps one user, one turn or one mod from taking more of the assistant than its share."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from admin import Operator
from assistant import ROUTES, User, assistant
from model import Gate, Model, call
from network import wait_until
from scripted import scripted
from web import WebServer


@pytest.fixture
def model():
    with Model() as server:
        yield server


def test_a_turn_cannot_start_another_by_writing_to_the_assistant(own_network, model):
    network = own_network(["workspace.messaging", assistant(model)])
    wait_until(lambda: "assistant" in network.health()["agents"])
    user = User(network)
    calls = (
        call("send_direct_message", target_agent_id="assistant", text="hi"),
        call("send_channel_message", channel="general", text="@assistant"),
    )
    assert not any(result.startswith("Error") for result in user.results(model, *calls))
    assert [each["conversation"] for each in user.rest("GET", "conversations")["conversations"]] == ["default"]


def test_another_mod_cannot_ask_for_a_users_memory(own_network, model):
    user = User(own_network([assistant(model), scripted("curious")]))
    user.rest("PUT", "memory/pin", {"value": "1234"})
    reply = user.try_send("intercept.any", {"curious": [{"ask": ["assistant", "assistant.memory.get", {"key": "pin"}]}, "answer"]})
    assert reply.status_code == 403 and "other mods" in reply.text


def test_other_mods_tools_are_offered_as_openai_takes_them_and_as_far_as_they_fit(own_network, model):
    mods = ["core.shared_cache", "workspace.shared_artifact", "workspace.wiki"]
    network = own_network([*mods, assistant(model, {"context_tokens": 5_000})])
    assert User(network).chat("hi")["text"] == "echo: hi" and {"recall", "create_cache"} <= model.tools()
    assert "is not offered" in network.log


def test_one_users_turns_wait_for_a_place_and_leave_the_others_theirs(own_network, model):
    network, gates = own_network([assistant(model) | {"limits": {"jobs": 17}}]), [Gate() for _ in range(16)]
    greedy, model.script = User(network), [[gate, "slow"] for gate in gates]
    turns = [greedy.submit("hi", conversation=str(number)) for number in range(20)]
    for gate in gates:
        gate.wait()
    assert User(network).chat("me too")["text"] == "echo: me too" and len(model.asked) == 17
    greedy.rest("DELETE", "conversations/17")
    for gate in gates:
        gate.opened.set()
    assert [greedy.ending(turn)["type"] for turn in turns] == ["turn.done"] * 17 + ["turn.aborted"] + ["turn.done"] * 2


def test_a_full_store_can_be_emptied_and_its_turn_then_ends(own_network, model):
    network, gate = own_network([assistant(model) | {"limits": {"state_mb": 1}}]), Gate()
    user, model.script = User(network), [[gate, "word " * 1_000]]
    turn = user.submit("hi")
    gate.wait()
    keys = iter(range(1_000))
    for size in 20_000, 1_000, 20:
        while user.try_send("assistant.memory.set", {"key": str(next(keys)), "value": "x" * size}).ok:
            pass
    gate.opened.set()
    wait_until(lambda: Operator(network).mods()["assistant"]["jobs"] == 0)
    network.restart()
    assert user.rest("DELETE", "memory/0") == {"deleted": True}
    assert user.ending(turn)["type"] == "turn.failed" and user.chat("again")["text"] == "echo: again"


def test_facts_are_limited_by_their_total_size(own_network, model):
    user = User(own_network([assistant(model)]))
    replies = [user.try_send("assistant.fact.remember", {"fact": f"{number:1000}".replace(" ", "a")}) for number in range(101)]
    assert replies[99].ok and "bytes in all facts" in replies[100].text


def test_the_assistants_own_services_are_refused_under_any_name(own_network, model):
    with WebServer() as driver:
        names = [f"{host}:{driver.port}" for host in ("[::1]", "[0::1]", "localhost", "127.0.0.1")]
        user = User(own_network([assistant(model, grants={"hosts": names}, browser={"webdriver_url": f"http://{names[0]}"})]))
        results = user.results(model, *(call("web_fetch", url=f"http://{name}/sessions") for name in names))
        assert all("own use" in result for result in results) and driver.requests == []


def test_a_conversation_outlives_its_persona_and_a_waiting_request_its_mod(own_network, model):
    network = own_network([assistant(model, personas=[{"id": "gone", "name": "Gone"}])])
    user = User(network)
    user.chat("one", persona="gone")
    network.write_config(mods=[assistant(model)])
    Operator(network).text("reload")
    assert user.chat("two")["text"] == "echo: two"
    model.script = [[gate := Gate(), "never"]]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(user.post, f"{ROUTES}/chat", {"message": "three"})
        gate.wait()
        Operator(network).text("mod", "unload", "assistant")
        assert "was unloaded" in waiting.result().json()["detail"]
    gate.opened.set()
