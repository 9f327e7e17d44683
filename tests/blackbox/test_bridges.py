"""The Telegram and Discord mods, against fakes of their services."""

import json
import time

import pytest

import discord
import telegram
from admin import Operator
from assistant import GROUPS, User, assistant
from model import Model, call
from network import modhost, wait_until


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def bridged(own_network, model):
    def start(name, service, token, *hosts):
        config = {"token": "${BOT_TOKEN}", "api_url": service.url, "users": {42: "developer", 43: None}}
        entry = {"name": name, "config": config, "grants": {"hosts": [service.host, *hosts]}}
        return own_network([assistant(model), entry], agent_groups=GROUPS, environment={"BOT_TOKEN": token})

    return start


@pytest.fixture
def on_telegram(bridged):
    with telegram.Telegram() as service:
        yield service, bridged("telegram", service, telegram.TOKEN)


@pytest.fixture
def on_discord(bridged):
    with discord.Discord() as service:
        network = bridged("discord", service, discord.TOKEN, service.gateway)
        wait_until(lambda: service.greetings)
        yield service, network


def sent(service, count):
    return wait_until(lambda: len(service.sent) >= count and service.sent, timeout=20)


def wait_for_outbox(network, name):
    """A crash before a delivery is recorded repeats it."""
    user = User(network)
    wait_until(lambda: user.send(f"{name}.status")["data"]["last_outbound_at"])


def test_telegram_answers_listed_users_with_their_own_rights_and_in_groups_only_when_addressed(on_telegram, model):
    service, network = on_telegram
    service.write(666, "a stranger")
    service.write(42, "chatter for @test_bots", chat=-5)
    service.write(42, "in private")
    assert [(each["chat_id"], each["text"]) for each in sent(service, 1)] == [("42", "echo: in private")] and "cron_create" in model.tools()
    (update,) = service.write(43, "👋 @test_bot hello", chat=-5, message_thread_id=8, is_topic_message=True)
    reply = sent(service, 2)[1]
    assert (reply["chat_id"], reply["text"], reply["message_thread_id"]) == ("-5", "echo: 👋  hello", 8)
    assert reply["reply_parameters"]["message_id"] == update["update_id"] and "parse_mode" not in reply
    assert "cron_create" not in model.tools() and len(model.asked) == 2 and '"666" is ignored' in network.log
    assert User(network).rest("GET", "channels")["channels"]["telegram"]["connected"] is True


def test_telegram_splits_a_long_reply_keeps_to_the_limits_and_loses_none_of_it_in_a_crash(on_telegram, model):
    service, network = on_telegram
    model.script = [text := "🙂" * 2_500 + " " + "word " * 900 + "end"]
    service.trouble["sendMessage"] = [(429, {"parameters": {"retry_after": 1}}), None]
    service.write(42, "say a lot")
    sent(service, 1)
    time.sleep(0.3)
    network.crash()
    parts = sent(service, 3)
    assert "".join(part["text"] for part in parts).replace(" ", "") == text.replace(" ", "") and parts[1]["text"].endswith("word")
    attempts = [request.time for request in service.requests if request.path.endswith("sendMessage")]
    assert attempts[1] - attempts[0] >= 1 and parts[2]["time"] - parts[1]["time"] >= 1


def test_telegram_reconnects_and_takes_an_update_that_comes_twice_once(on_telegram, model):
    service, network = on_telegram
    updates = service.write(42, "one")
    wait_for_outbox(network, "telegram")
    network.kill()
    service.updates, service.trouble["getUpdates"] = updates, [None, (409, {"description": "Conflict"})]
    service.write(43, "two")
    network.start()
    assert [each["text"] for each in sent(service, 2)] == ["echo: one", "echo: two"] and len(model.asked) == 2
    service.write(43, "/reset")
    service.write(43, "three")
    sent(service, 4)
    assert model.said() == ["three"] and telegram.TOKEN not in network.log + json.dumps(Operator(network).mods())


def test_nobody_writes_to_anothers_chat_but_an_admin(on_telegram, model):
    service, network = on_telegram
    model.script = [[call("telegram_send", chat_id="43", message="to another"), call("telegram_send", chat_id="42", message="to me")], " "]
    service.write(42, "send them")
    sent(service, 2)
    assert User(network).chat("forged", reply_to={"chat": "43"})["type"] == "turn.done"
    assert User(network, "developer").try_send("telegram.send", {"chat_id": "43", "message": "spam"}).status_code == 403
    User(network, "admin").send("telegram.send", {"chat_id": "43", "message": "from an admin"})
    assert [(each["chat_id"], each["text"]) for each in sent(service, 3)] == [
        ("42", "to me"),
        ("42", "Done, with nothing to add."),
        ("43", "from an admin"),
    ]


@pytest.mark.parametrize("change", ["removed", "demoted", "unloaded", "kicked"])
def test_a_user_loses_its_agent_with_its_place_in_the_config(on_telegram, model, change):
    service, network = on_telegram
    service.write(42, "one")
    service.write(43, "two")
    sent(service, 2)
    assistant_entry, bridge = network.settings["mods"]
    if change == "kicked":
        User(network, "admin").send("system.kick_agent", {"target_agent_id": "via:telegram:42"})
        service.write(42, "three")
        assert "was kicked" in sent(service, 3)[2]["text"]
    else:
        bridge["config"]["users"] = {43: None} | ({42: None} if change == "demoted" else {})
        network.write_config(mods=[assistant_entry] + [bridge] * (change != "unloaded"))
        network.restart()
    assert [agent for agent in network.health()["agents"] if agent.startswith("via:")] == ["via:telegram:43"] * (change != "unloaded")


def test_a_wrong_token_stops_a_bridge_without_showing_and_check_connects_to_nothing(bridged):
    with telegram.Telegram() as service:
        network = bridged("telegram", service, "123456:wrong-token")
        wait_until(lambda: "it has stopped listening" in network.log)
        statuses = [User(network, group).send("telegram.status")["data"] for group in ("admin", None)]
        assert "401" in statuses[0]["last_error"] and statuses[1]["last_error"] is None
        assert "wrong-token" not in network.log + json.dumps(statuses)
        assert modhost("check", network.config, env={"BOT_TOKEN": "any"}).returncode == 0 and len(service.requests) == 1


def test_discord_answers_listed_users_and_mentions_pings_nobody_and_keeps_to_the_limits(on_discord, model):
    service, _ = on_discord
    service.write("666", "a stranger")
    service.write("42", "chatter", "8000", guild="1")
    service.write("43", "another bot", bot=True)
    model.script, service.trouble = ["@everyone\n\n" + "word " * 1_900], [({"retry_after": 0.6}, 429), ("", 502)]
    mention = service.write("42", f"<@{discord.BOT}> say a lot", "8000", guild="1")
    parts = sent(service, 5)
    assert model.said() == ["say a lot"] and sum(part["content"].count("word") for part in parts) == 1_900 and service.refused == 0
    assert [part.get("message_reference", {}).get("message_id") for part in parts] == [mention, None, None, None, None]
    assert all(part["channel"] == "8000" and part["allowed_mentions"] == {"parse": []} for part in parts)
    model.script = [call("discord_send", channel_id="43", message="by user id"), ""]
    service.write("43", "write to me")
    assert (sent(service, 6)[5]["channel"], len(model.asked) >= 2) == ("743", True)


@pytest.mark.parametrize("trouble", ["asked", "closed", "silent", "crash", "expired"])
def test_discord_resumes_and_misses_nothing(on_discord, model, trouble):
    service, network = on_discord
    service.write("42", "before")
    wait_for_outbox(network, "discord")
    if trouble == "asked":
        service.tell({"op": 7})
    elif trouble == "silent":
        service.acknowledges = False
        wait_until(lambda: "missed a heartbeat" in network.log)
        service.acknowledges = True
    elif trouble == "crash":
        network.kill()
    else:
        service.socket_of_bot.close(4009 if trouble == "expired" else 4000)
    if trouble == "expired":
        wait_until(lambda: len(service.greetings) == 2)
    service.write("42", "meanwhile")
    if trouble == "crash":
        network.start()
    assert [each["content"] for each in sent(service, 2)][-1] == "echo: meanwhile" and len(model.asked) == 2
    wait_until(lambda: len(service.greetings) == 2 and service.beats)
    assert service.greetings == ["identify", "identify" if trouble == "expired" else "resume"]


def test_discord_stops_for_good_when_told_to(on_discord):
    service, network = on_discord
    service.socket_of_bot.close(4004)
    wait_until(lambda: "4004" in network.log and Operator(network).mods()["discord"]["jobs"] == 0)
    assert service.greetings == ["identify"] and discord.TOKEN not in network.log
