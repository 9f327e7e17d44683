"""Who may hold an id, and what admins change while the network runs."""

import hashlib
import threading
import time

import pytest

from agents import Agent
from v1 import Client

ADMIN, STAFF = (hashlib.sha256(password).hexdigest() for password in (b"admin-pass", b"staff-pass"))
GROUPS = {"admin": {"password_hash": ADMIN}, "staff": {"password_hash": STAFF}, "open": {}}
TRACKER = "task_tracker"


@pytest.fixture
def network(own_network):
    return own_network(["workspace.messaging"], agent_groups=GROUPS)


def running(agent):
    return [mod["name"].split(".")[-1] for mod in agent.send("system.list_mods")["data"]["mods"]]


def test_an_id_is_not_taken_from_an_agent_that_goes_on_polling(network):
    holder, done = Agent(network), threading.Event()

    def keep_polling():
        while not done.wait(0.5):
            holder.poll()

    holder.poll()
    poller = threading.Thread(target=keep_polling)
    poller.start()
    refused = Agent(network, holder.id).registration
    done.set()
    poller.join()
    assert refused["success"] is False and holder.send("demo.note")["success"]
    holder.poll()
    assert Agent(network, holder.id).registration["success"] and holder.send("demo.note")["success"] is False


def test_an_id_is_not_taken_from_an_agent_that_holds_a_stream(network):
    holder = Client(network)
    with holder.stream():
        assert Agent(network, holder.id).registration["success"] is False


def test_an_id_stays_bound_to_its_group_after_leaving_and_a_restart(network):
    holder = Agent(network, password_hash=STAFF)
    assert holder.send("system.unregister_agent")["success"]
    network.crash()
    assert Agent(network, holder.id).registration["success"] is False
    assert Agent(network, holder.id, password_hash=STAFF).registration["success"]


def test_an_inbox_does_not_pass_to_another_group(network):
    holder, sender = Agent(network, agent_group="open"), Agent(network)
    sender.send("demo.private", {}, holder.id)
    successor = Client(network, holder.id)
    assert successor.poll() == successor.history("demo.*") == []


def test_the_command_refuses_a_live_id_until_it_times_out_or_is_forced(own_network):
    network = own_network(agent_timeout=1)
    visitor = Agent(network)

    def register(**fields):
        return visitor.send("system.register_agent", {"agent_id": "held", **fields}, secret=None)["success"]

    assert [register(), register(), register(force_reconnect=True)] == [True, False, True]
    network.crash()
    assert [register(), register()] == [True, False]
    time.sleep(1.1)
    assert register()


def test_changing_a_password_in_the_file_locks_out_those_who_had_the_old_one(network):
    staff, guest = Agent(network, password_hash=STAFF), Agent(network)
    guest.send("demo.waiting", {}, staff.id)
    network.write_config(agent_groups={**GROUPS, "staff": {"password_hash": "changed"}})
    network.restart()
    assert staff.send("demo.note")["success"] is False and guest.send("demo.note")["success"]
    assert [event["event_name"] for event in Agent(network, staff.id, password_hash="changed").poll()] == ["demo.waiting"]


def test_admin_changes_outlast_a_restart_until_the_file_changes_the_same_setting(network):
    admin, written = Agent(network, password_hash=ADMIN), network.config.read_text()
    changes = [
        ("system.update_agent_groups", {"action": "create", "group_name": "editors", "group_config": {"password": "edit-pass"}}),
        ("system.update_agent_groups", {"action": "update", "group_name": "staff", "group_config": {"password": "live-pass"}}),
        ("system.update_network_profile", {"profile": {"description": "changed live"}}),
        ("system.update_external_access", {"external_access": {"instruction": "be kind", "auth_token": "hidden-token"}}),
    ]
    for name, payload in changes:
        assert Agent(network).send(name, payload)["success"] is False
        assert admin.send(name, payload)["success"]
    assert admin.send("system.update_network_profile", {"profile": {"capacity": 0}})["success"] is False
    assert admin.send("system.update_agent_groups", {"action": "set_default", "group_name": "admin"})["success"] is False
    network.crash()
    assert network.config.read_text() == written
    health = network.health()
    assert (health["network_profile"]["description"], health["external_access"]) == ("changed live", {"instruction": "be kind"})

    def group(password):
        return Agent(network, password_hash=hashlib.sha256(password).hexdigest()).registration["assigned_group"]

    assert [group(b"edit-pass"), group(b"live-pass"), group(b"staff-pass")] == ["editors", "staff", "guest"]
    network.write_config(agent_groups={**GROUPS, "staff": {"password_hash": hashlib.sha256(b"filed-pass").hexdigest()}})
    network.restart()
    assert [group(b"edit-pass"), group(b"live-pass"), group(b"filed-pass")] == ["editors", "guest", "staff"]


def test_an_admin_loads_and_unloads_installed_mods_only(network):
    admin = Agent(network, password_hash=ADMIN)
    assert admin.send("system.mod.load", {"mod_path": TRACKER, "config": {"notify_channel": "${HOME}"}})["data"]["mod_id"] == TRACKER
    network.crash()
    assert running(admin) == ["messaging", TRACKER] and network.health()["dynamic_mods"]["loaded"] == [TRACKER]
    admin.send("system.add_channel_member", {"channel_id": "${HOME}", "agent_id": admin.id})
    admin.send("channel.message.posted", {"content": {"text": "TODO: check"}}, "channel:general")
    assert admin.receive("task.created")["destination_id"] == "channel:${HOME}"
    for refused in TRACKER, "no.such_mod", "../escape", "/etc/hostname":
        assert admin.send("system.mod.load", {"mod_path": refused})["success"] is False
    assert admin.send("system.mod.unload", {"mod_path": "workspace.messaging"})["success"] is False
    assert admin.send("system.mod.unload", {"mod_path": TRACKER})["success"] and running(admin) == ["messaging"]


def test_disabling_a_mod_by_command_holds_from_the_next_start(network):
    admin = Agent(network, password_hash=ADMIN)
    assert admin.send("system.mod.disable", {"mod_path": "messaging"})["data"]["command"] == "disable_mod"
    assert running(admin) == ["messaging"]
    network.restart()
    assert running(admin) == []
    assert admin.send("system.mod.enable", {"mod_path": "messaging"})["success"]
    network.restart()
    assert running(admin) == ["messaging"]


def test_without_secret_verification_any_sender_is_taken_at_its_word(own_network):
    network = own_network(disable_agent_secret_verification=True)
    agent = Agent(network)
    assert agent.send("demo.note", {}, agent.id, source_id="never-registered", secret=None)["success"]
    assert agent.send("demo.note", {}, agent.id, source_id="system:system", secret=None)["success"] is False
    assert [event["source_id"] for event in agent.poll()] == ["never-registered"]


@pytest.mark.parametrize("command", ["system.verify_password", "system.register_agent"])
def test_passwords_cannot_be_guessed_quickly_and_secrets_go_on_working(own_network, command):
    client = Client(own_network(agent_groups={"staff": {"password_hash": "right"}}))
    guess = {"event_name": command, "payload": {"agent_id": "guesser", "agent_group": "staff", "password_hash": "wrong"}}
    results = client.send_all([guess] * 1_500)
    codes = [result.get("error", {}).get("code") for result in results]
    assert "rate_limited" not in codes[:1_000] and codes[1_000:].count("rate_limited") > 300 and client.send("demo.note")["seq"]
