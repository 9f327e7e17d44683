"""The assistant's turns, against a scripted model."""

import json
import os
import signal
import subprocess
import time

import pytest

from admin import Operator
from agents import Agent
from assistant import GROUPS, User, assistant
from model import CUT, KEY, Gate, Model, call
from network import SERVER, modhost, wait_until
from v1 import Client


@pytest.fixture(scope="module")
def server():
    with Model() as server:
        yield server


@pytest.fixture
def model(server):
    server.script, server.asked, server.requests, server.line_end = [], [], [], "\n"
    return server


@pytest.fixture(scope="module", params=["chat", "responses"])
def either_api(request, start_network, server):
    return start_network([assistant(server, {"api": request.param})])


@pytest.fixture(scope="module")
def network(start_network, server):
    return start_network(["workspace.messaging", assistant(server)], agent_groups=GROUPS)


def kinds(news):
    return [each["type"] for each in news]


def refusing(status, error, **headers):
    return lambda exchange: exchange.reply({"error": error}, status, **headers)


def test_tokens_that_come_quickly_share_a_delta(either_api, model):
    model.script = [["token "] * 300]
    deltas = [each["delta"] for each in User(either_api).stream_chat("hello") if each["type"] == "text.delta"]
    assert "".join(deltas) == "token " * 300 and 1 < len(deltas) < 100


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_turn_streams_its_text_and_calls_and_saves_only_its_lifecycle(either_api, model, line_end):
    user, gate, model.line_end = User(either_api), Gate(), line_end
    model.script = [["Écoutez 東京 ", gate, "now.", call("memory_set", key="a", value="1"), call("memory_get", key="a")], "It is 1."]
    stream, news = user.stream_chat("hello"), []
    while "".join(each.get("delta", "") for each in news) != "Écoutez 東京 ":
        news.append(next(stream))
    gate.opened.set()
    news += stream
    assert [kind for kind in kinds(news) if kind != "text.delta"] == [
        *["turn.queued", "turn.start", "step.start", "text.start", "text.done", "step.done"],
        *["tool_call.start", "tool_call.done", "tool_result.done"] * 2,
        *["step.start", "text.start", "text.done", "step.done", "turn.done"],
    ]
    assert "".join(each.get("delta", "") for each in news) == "Écoutez 東京 now.It is 1." and len({each["turnId"] for each in news}) == 1
    assert (news[-1]["text"], news[-1]["usage"]) == ("It is 1.", {"input_tokens": 200, "output_tokens": 20})
    assert json.loads(model.said()[-1]) == {"key": "a", "value": "1"}
    assert kinds(user.news(news[0])) == ["turn.queued", "turn.start", "turn.done"]
    assert user.chat("again")["text"] == "echo: again" and model.said()[0] == "hello"


def test_a_request_is_tried_again_after_a_429_and_a_broken_stream_and_no_half_call_runs(either_api, model):
    user = User(either_api)
    model.script = [refusing(429, {"code": "rate_limit_exceeded"}, retry_after=0.9), ["half ", call("remember", fact="half"), CUT], "whole"]
    news = list(user.stream_chat("hello"))
    assert news[-1]["text"] == "whole" and [each["attempt"] for each in news if each["type"] == "step.start"] == [2, 3]
    assert model.requests[1].time - model.requests[0].time >= 0.9 and user.rest("GET", "facts") == {"facts": []}


def error_in_the_stream(exchange):
    exchange.reply('data: {"error": {"message": "overloaded"}}\n\n')


@pytest.mark.parametrize(
    ("entry", "requests", "cause"),
    [
        (refusing(429, {"code": "insufficient_quota", "message": "no credit"}), 1, "no credit"),
        (refusing(429, {"message": "much later"}, retry_after=600), 1, "much later"),
        (refusing(400, {"message": f"bad key {KEY}"}), 1, "bad key [the key]"),
        (refusing(503, "down", retry_after_ms=1), 4, "503: down"),
    ],
    ids=["quota", "long wait", "bad request", "outage"],
)
def test_a_failure_that_lasts_ends_the_turn_with_its_cause(network, model, entry, requests, cause):
    user, model.script = User(network), [entry] * requests
    ending = user.chat("hello")
    assert ending["type"] == "turn.failed" and cause in ending["error"] and len(model.asked) == requests and KEY not in network.log
    assert user.chat("still there?")["text"] == "echo: still there?"


def test_servers_that_leave_things_out_are_understood(network, model):
    def terse(exchange):
        fragments = [
            {"id": "one", "function": call("memory_list")},
            {"id": "two", "function": {"name": "recall", "arguments": "{not json"}},
        ]
        chunks = [{"delta": {"reasoning_content": "hm", "tool_calls": [fragment]}} for fragment in fragments] + [{"finish_reason": "stop"}]
        exchange.reply("".join(f"data:{json.dumps({'choices': [chunk]})}\n\n" for chunk in chunks))

    model.script = [error_in_the_stream, terse, "fine"]
    news = list(User(network).stream_chat("hello"))
    assert news[-1]["text"] == "fine" and "reasoning.delta" in kinds(news)
    assert model.said()[-2] == '{"keys":[]}' and model.said()[-1].startswith("Error:")


def test_steps_and_tokens_are_capped(own_network, model):
    for limit, requests in ({"max_steps": 3}, 3), ({"max_tokens": 15}, 2):
        model.script, model.asked = [call("memory_list")] * 5, []
        ending = User(own_network([assistant(model, limit)])).chat("loop")
        assert next(iter(limit)) in ending["error"] and len(model.asked) == requests
    assert [request["max_completion_tokens"] for request in model.asked] == [15, 5]


def test_a_long_history_is_trimmed_by_whole_exchanges_and_stays_whole_in_store(own_network, model):
    personas = [{"id": "small", "name": "Small", "tools": {"allow": ["memory_list"]}}]
    user = User(own_network([assistant(model, {"context_tokens": 2_000}, personas=personas)]))
    for number in range(12):
        model.script = [call("memory_list"), "ok"]
        assert user.chat(f"{number} " + "word " * 100)["text"] == "ok"
    assert 4 < len(model.said()) < 40 and model.said()[0].endswith("word") and model.said()[-3].startswith("11 ")
    before, model.script = len(model.said()), [refusing(400, {"code": "context_length_exceeded"}), "shorter"]
    assert user.chat("more")["text"] == "shorter" and len(model.said()) < before
    assert "too long" in user.chat("word " * 2_000)["error"] and user.chat("short")["text"] == "echo: short"
    page = user.rest("GET", "conversations/default", limit=4, before=4)
    assert [message["role"] for message in page["messages"]] == ["user", "assistant", "tool", "assistant"] and page["first"] == 0


def test_input_joins_a_running_turn_or_waits_and_other_conversations_go_on(network, model):
    user, gate = User(network), Gate()
    model.script = [[gate, "first"]]
    first = user.submit("one")
    gate.wait()
    joined, queued = user.submit("two"), user.submit("three", queue=True)
    assert (joined["turnId"], joined["joined"], queued["joined"]) == (first["turnId"], True, False)
    assert user.chat("elsewhere", conversation="other")["text"] == "echo: elsewhere" and kinds(user.news(queued)) == ["turn.queued"]
    gate.opened.set()
    assert (user.ending(first)["text"], user.ending(queued)["text"]) == ("first\n\necho: two", "echo: three")
    assert kinds(user.news(first)) == ["turn.queued", "turn.start", "turn.input_queued", "turn.input_drained", "turn.done"]
    assert model.said() == ["one", "first", "two", "echo: two", "three"]
    assert [each["conversation"] for each in user.rest("GET", "conversations")["conversations"]] == ["default", "other"]


@pytest.mark.parametrize("action", ["abort", "interrupt", "reset", "delete"])
def test_a_turn_is_stopped(network, model, action):
    user, gate = User(network), Gate()
    model.script = [[gate, call("remember", fact="too late")]]
    running = user.submit("one")
    gate.wait()
    waiting = user.submit("two", queue=True)
    user.rest(*(("DELETE", "conversations/default") if action == "delete" else ("POST", f"conversations/default/{action}")))
    gate.opened.set()
    assert user.ending(running)["type"] == "turn.aborted"
    assert user.ending(waiting)["type"] == ("turn.aborted" if action in ("reset", "delete") else "turn.done")
    user.chat("three")
    assert any("<turn_aborted>" in text for text in model.said()) == (action == "interrupt")
    assert (model.said() == ["three"]) == (action in ("reset", "delete")) and user.rest("GET", "facts") == {"facts": []}
    assert len(user.history("assistant.agent.reset")) == (action == "reset")


def test_a_crash_fails_the_turn_repeats_no_tool_and_lets_the_next_run(own_network, model, tmp_path):
    grants = {"folders": {"workspace": str(tmp_path)}, "commands": {"shell": {"run": ["sh", "-c"], "folder": "workspace"}}}
    network = own_network([assistant(model, grants=grants)], agent_groups=GROUPS)
    user, model.script = User(network, "admin"), [call("shell_exec", cmd="echo once >> effect; sleep 1")]
    running, waiting = user.submit("one"), user.submit("two", queue=True)
    wait_until((tmp_path / "effect").exists)
    network.crash()
    assert (user.ending(running)["type"], user.ending(waiting)["text"]) == ("turn.failed", "echo: two")
    assert (tmp_path / "effect").read_text() == "once\n" and "<turn_aborted>" in model.said()[-2]


def test_no_user_sees_or_forges_anothers_turns_memory_or_conversations(network, model):
    owner, other = User(network, agent_id="owner"), User(network, "admin")
    owner.rest("POST", "facts", {"fact": "The vault code is 1234"})
    owner.rest("PUT", "memory/pin", {"value": "1234"})
    with other.stream() as live:
        turn = owner.chat("the code is 1234")
        other.send("test.over")
        assert [event["event_name"] for event in live.take(1)] == ["test.over"]
    assert other.try_send("assistant.turn.done", {"turnId": turn["turnId"]}, "owner").status_code == 403
    assert other.try_send("assistant.job.step", {}, "mod:assistant").status_code == 403
    owner.http.delete(f"{network.url}/v1/agents/me")
    for stranger in other, User(network, "developer", "owner"):
        stranger.rest("GET", "conversations/default", status=404)
        stranger.rest("GET", "memory/pin", status=404)
        assert stranger.rest("DELETE", "facts/1") == {"deleted": False}
        stranger.results(model, call("recall", query="vault code"), call("memory_list"))
        assert "1234" not in json.dumps([model.asked[-1], stranger.history()])
    assert Client(network, anonymous=True).get("/v1/mods/assistant/conversations").status_code == 401


def test_a_turn_whose_user_leaves_runs_no_more_tools(network, model):
    user, gate = User(network, agent_id="leaver"), Gate()
    model.script = [[gate, call("remember", fact="after leaving")]]
    user.submit("one")
    gate.wait()
    user.http.delete(f"{network.url}/v1/agents/me")
    back = User(network, agent_id="leaver")
    queued = back.submit("two", queue=True)
    gate.opened.set()
    assert back.ending(queued)["text"] == "echo: two" and back.rest("GET", "facts") == {"facts": []}


def test_a_mention_and_a_direct_message_are_answered_where_they_came_from(network, model):
    wait_until(lambda: "assistant" in network.health()["agents"])
    agent, bystander = Agent(network), Agent(network)
    for text in "mail me@assistant.example", "ask @assistants", "no mention":
        agent.send("thread.channel_message.post", {"channel": "general", "content": {"text": text}})
    post = agent.send("thread.channel_message.post", {"channel": "general", "content": {"text": "Hi @Assistant!"}})["data"]
    reply = bystander.receive("thread.reply.notification")
    assert (reply["source_id"], reply["payload"]["reply_to_id"]) == ("assistant", post["event_id"])
    assert reply["payload"]["content"] == {"text": "echo: Hi @Assistant!"} and len(model.asked) == 1

    agent.send("thread.direct_message.send", {"target_agent_id": "assistant", "content": {"text": "in private"}})
    assert agent.receive("thread.direct_message.notification")["payload"]["content"] == {"text": "echo: in private"}
    agent.send("agent.message", {"content": {"text": "plain"}}, "assistant")
    assert agent.receive("agent.message")["payload"]["content"] == {"text": "echo: plain"}
    bystander.send("channel.message.posted", {"content": {"text": "@assistant and me?"}}, "channel:general")
    bystander.receive("thread.reply.notification")
    assert model.said() == ["@assistant and me?"] and "private" not in json.dumps(bystander.inbox)
    assert not Agent(network, "assistant", force_reconnect=True).registration["success"]


def test_it_spends_nothing_unasked_and_can_be_kept_to_groups(own_network, model):
    network = own_network([assistant(model, groups=["admin"], heartbeat={})], agent_groups=GROUPS)
    User(network).rest("POST", "chat", {"message": "hello"}, status=403)
    Operator(network).text("mod", "disable", "assistant")
    assert model.requests == []
    network.write_config(mods=[assistant(model) | {"grants": {}}])
    assert f'hosts: ["{model.host}"]' in modhost("check", network.config).stderr


def test_the_chat_command_prints_replies_and_stops_one_at_an_interrupt(network, model, tmp_path):
    environment = os.environ | {"MODHOST_URL": network.url, "XDG_DATA_HOME": str(tmp_path)}
    model.script = [["taken back", CUT], call("memory_list"), "a\tb \x1b[31m"]
    result = modhost("chat", "hello", "there", env=environment)
    assert (result.stdout, result.stderr) == ("a\tb \\u001b[31m\n", "[memory_list {}]\n")
    assert modhost("chat", input="one\n/reset\ntwo\n", env=environment).stdout == "echo: one\necho: two\n" and model.said() == ["two"]
    model.script = [[gate := Gate(), "never"]]
    with subprocess.Popen([SERVER, "chat", "slow"], env=environment, stderr=subprocess.PIPE, text=True) as chat:
        gate.wait()
        time.sleep(0.2)
        chat.send_signal(signal.SIGINT)
        assert "stopped" in chat.communicate(timeout=10)[1]
    gate.opened.set()
