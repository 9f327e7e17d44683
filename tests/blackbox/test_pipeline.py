"""Order, verdicts, emits, state and repeats."""

import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents import Agent
from scripted import ask, emit, scripted, stored
from v1 import Client, event


@pytest.fixture(scope="module")
def network(start_network):
    mods = [scripted("first"), scripted("second", grants={"show_source": True}), scripted("third")]
    return start_network(mods, agent_groups={"staff": {"metadata": {"permissions": ["review"], "agents": ["only-listed"]}}})


@pytest.fixture
def pair(network):
    return Agent(network), Agent(network)


@pytest.fixture
def key():
    return uuid.uuid4().hex


def names(agent):
    return [event["event_name"] for event in agent.poll()]


def test_an_answer_ends_the_path_and_no_other_agent_sees_the_request(pair, key):
    sender, receiver = pair
    put = {"put": [key, True]}
    reply = sender.send("intercept.ask", {"first": [put], "second": [put, "answer"], "third": [put]}, receiver.id)
    assert (reply["success"], reply["data"]) == (True, {"results": []})
    assert [stored(sender, name, key) for name in ["first", "second", "third"]] == [True, True, None]
    assert receiver.poll() == []


def test_a_rejection_undoes_earlier_mods_and_tells_the_sender_why(pair, key):
    sender, receiver = pair
    reply = sender.send(
        "intercept.work", {"first": [{"put": [key, 1]}, emit("side.effect")], "second": [{"reject": "not today"}]}, receiver.id
    )
    assert (reply["success"], reply["message"], reply["data"]) == (False, "not today", {"error": "not today"})
    assert stored(sender, "first", key) is None and receiver.poll() == []


def test_later_mods_and_recipients_get_the_rewritten_event(pair, key):
    sender, receiver = pair
    rewritten = {"second": [{"put": [key, "rewritten"]}]}
    assert sender.send("intercept.work", {"first": [{"rewrite": rewritten}], "second": [{"put": [key, "original"]}]}, receiver.id)[
        "success"
    ]
    (delivered,) = receiver.poll()
    assert (delivered["payload"], delivered["metadata"]) == (rewritten, {"rewritten_by": "first"})
    assert stored(sender, "second", key) == "rewritten"


def test_an_event_for_one_mod_passes_only_earlier_guards(pair, key):
    sender = pair[0]
    script = {"first": [{"increment": key}], "second": ["answer"], "third": [{"reject": "later"}]}
    assert sender.send("intercept.work", script, "mod:second")["success"] and stored(sender, "first", key) is None
    assert sender.send("guard.work", script, "mod:second")["success"] and stored(sender, "first", key) == 1
    assert sender.send("guard.work", {**script, "first": [{"reject": "halt"}]}, "mod:second")["message"] == "halt"
    unanswered = sender.send("intercept.work", {"second": [{"put": [key, 1]}]}, "mod:second")
    assert unanswered["success"] is False and stored(sender, "second", key) is None


def test_a_source_filter_calls_the_mod_for_that_source_alone(network, pair):
    script = {"first": ["answer"]}
    assert Agent(network, "chosen").send("filtered.work", script)["data"] == {"results": []}
    assert pair[0].send("filtered.work", script)["data"] is None


def test_emits_follow_their_cause_in_order_and_skip_their_own_mod(pair, key):
    sender, receiver = pair
    inner = {"first": [{"put": [key, True]}], "third": [{"put": [key, True]}, emit("step.four")]}
    script = {"first": [emit("listen.one", payload=inner), emit("step.two")], "second": [emit("step.three")]}
    assert sender.send("listen.start", script, receiver.id)["success"]
    assert names(receiver) == ["listen.start", "listen.one", "step.two", "step.three", "step.four"]
    assert (stored(sender, "first", key), stored(sender, "third", key)) == (None, True)


def test_rejecting_an_emitted_event_drops_only_that_one(pair, key):
    sender, receiver = pair
    doomed = {"second": [{"put": [key, True]}, emit("never.seen")], "third": [{"reject": "no"}]}
    script = {"first": [{"put": [key, True]}, emit("intercept.doomed", payload=doomed), emit("still.seen")]}
    assert sender.send("listen.start", script, receiver.id)["success"]
    assert names(receiver) == ["listen.start", "still.seen"]
    assert (stored(sender, "first", key), stored(sender, "second", key)) == (True, None)


def test_an_audience_is_logged_once_and_each_sees_itself_as_the_target(network):
    sender, one, other, outsider = (Client(network) for _ in range(4))
    sender.send("listen.start", {"second": [emit("for.two", None, agents=[one.id, f"agent:{other.id}"], as_sender=True)]}, "system")
    (first,), (second,) = one.history("for.two"), other.history("for.two")
    assert first["seq"] == second["seq"] and first["source_id"] == sender.id
    assert (first["target_id"], second["target_id"]) == (one.id, other.id)
    assert outsider.history("for.two") == sender.history("for.two") == []

    sender.send("listen.start", {"first": [emit("for.most", None, everyone_except=one.id)]}, "system")
    assert [len(client.history("for.most")) for client in (sender, one, other)] == [1, 0, 1]


def test_a_group_in_an_audience_is_its_registered_agents_and_not_the_ids_that_it_lists(network):
    member, listed = Agent(network, agent_group="staff"), Agent(network, "only-listed")
    listed.send("listen.start", {"first": [emit("for.staff", None, group="staff")]})
    assert (names(member), names(listed)) == (["for.staff"], [])


def test_showing_the_sender_as_the_source_lends_no_authority(network, key):
    sender = Agent(network, agent_group="staff")
    assert ask(sender, "third", "context")[0]["sender"] == [sender.id, "staff", ["review"]]
    observer = Client(network)
    relayed = emit("intercept.ask", "mod:third", payload={"third": [{"put": [key, 1]}, "answer"]}, as_sender=True)
    assert sender.send("listen.start", {"second": [relayed]})["success"] and stored(sender, "third", key) == 1
    assert observer.history("intercept.*") == Client(network, sender.id, secret=sender.secret).history("intercept.ask") == []


def test_time_is_fixed_within_an_event_and_grows_between_them(pair):
    one, other = (ask(pair[0], "first", "context")[0] for _ in range(2))
    assert len(set(one["now"])) == 1 and one["now"][0] < other["now"][0]
    assert abs(one["now"][0] / 1e6 - time.time()) < 60
    assert len({*one["random"], *other["random"]}) == 4


def test_mods_hear_of_a_registration_before_the_agent_is_answered(network):
    agent = Agent(network)
    assert stored(agent, "first", "last_joined") == agent.id


def test_state_and_blobs_are_each_mods_own(network, pair, key):
    agent = pair[0]
    (blob,) = ask(agent, "first", {"put": [key, 1]}, {"create_blob": "contents"})
    assert stored(agent, "second", key) is None
    assert agent.send("intercept.work", {"second": [{"read_blob": blob}]})["success"] is False
    ask(agent, "second", {"delete_blob": blob})
    assert ask(agent, "first", {"read_blob": blob}) == ["contents"]
    ask(agent, "first", {"delete_blob": blob})
    ask(agent, "first", {"put": [key, 2]})
    assert not (network.data / "blobs" / blob).exists()


def test_tuple_keys_sort_by_their_parts_whatever_the_text(pair):
    texts = ["a", "a b", "a!", "a\0", "a\n", "ab", "", "é"]
    numbers = [0, 9, 10, 100, 2**64 - 1]
    ask(pair[0], "first", *({"put_pair": [text, number]} for text in texts for number in reversed(numbers)))
    found = ask(pair[0], "first", *({"pairs_under": text} for text in texts))
    assert found == [[[text, number] for number in numbers] for text in texts]


@pytest.mark.parametrize("engine", ["fjall", "sled"])
def test_ranges_agree_with_a_model_while_writes_are_still_uncommitted(own_network, engine):
    client = Client(own_network([scripted("table")], storage={"engine": engine}))
    chance, keys = random.Random(7), [f"m{a}{b}" for a in "a !~é" for b in ["", "\0", " ", "z"]]
    model = {}
    for _ in range(30):
        batch, expected = [], []
        for _ in range(40):
            steps = []
            for key in chance.sample(keys, 3):
                if chance.random() < 0.6:
                    model[key] = chance.randrange(1000)
                    steps.append({"put": [key, model[key]]})
                else:
                    model.pop(key, None)
                    steps.append({"delete": key})
            after, before, limit, reverse = (
                chance.choice(["m", *keys]),
                chance.choice(["n", *keys]),
                chance.randrange(6),
                chance.random() < 0.5,
            )
            rows = sorted(([key, value] for key, value in model.items() if after < key < before), reverse=reverse)
            steps.append({"rows": {"after": after, "before": before, "limit": limit, "reversed": reverse}})
            batch.append(event("intercept.ask", {"table": [*steps, "answer"]}))
            expected.append([{"rows": rows[:limit], "has_more": len(rows) > limit}])
        assert [result["data"]["results"] for result in client.send_all(batch)] == expected


def test_concurrent_events_are_serialised(network, key):
    def count(_):
        agent = Agent(network)
        return [ask(agent, "first", {"increment": key})[0] for _ in range(50)]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(number for numbers in pool.map(count, range(8)) for number in numbers) == list(range(1, 401))


def test_a_repeat_changes_nothing_and_gets_the_first_reply_even_after_a_crash(own_network):
    network = own_network([scripted("counter")])
    sender, receiver = Agent(network), Agent(network)

    def count(agent=sender, target=None):
        return agent.send("intercept.work", {"counter": [{"increment": "n"}, "answer"]}, target, event_id="same")["data"]["results"][0]

    assert [count(), count()] == [1, 1]
    assert [sender.send("demo.note", {}, receiver.id, event_id="note")["success"] for _ in range(2)] == [True, True]
    assert len(receiver.poll()) == 1
    network.crash()
    assert count() == 1
    assert [count(target="mod:counter"), count(receiver), count(Agent(network, sender.id))] == [2, 3, 4]


def test_reads_refusals_and_commands_are_not_answered_from_a_cache(network, pair, key):
    agent = pair[0]

    def read():
        return agent.send("intercept.ask", {"first": [{"get": key}, "answer"]}, event_id="read")["data"]["results"]

    assert read() == [None]
    assert agent.send("intercept.work", {"first": [{"reject": "no"}]}, event_id="retry")["success"] is False
    assert agent.send("intercept.work", {"first": [{"put": [key, 1]}]}, event_id="retry")["success"]
    assert read() == [1]
    before = agent.send("system.list_agents", event_id="list")["data"]["agents"]
    Agent(network)
    assert len(agent.send("system.list_agents", event_id="list")["data"]["agents"]) == len(before) + 1


def test_mods_load_in_one_transaction_and_hear_what_was_emitted_meanwhile(own_network):
    greeting = emit("listen.hello", None, payload={"late": [{"increment": "greeted"}]})
    network = own_network([scripted("early", {"on_load": [greeting], "on_unload": [{"increment": "unloads"}]}), scripted("late")])
    agent = Agent(network)
    assert (stored(agent, "late", "greeted"), stored(agent, "late", "loaded")["state_version"]) == (1, None)
    network.restart()
    assert (stored(agent, "late", "greeted"), stored(agent, "late", "loaded")["state_version"]) == (2, 1)
    network.crash()
    assert stored(agent, "early", "unloads") == 1
