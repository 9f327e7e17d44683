"""Ways in which a small request could cost the server a great deal, or stop it."""

import http.client
import json

import pytest

from admin import Operator
from agents import Agent
from scripted import SCRIPTED, ask, emit, scripted, stored
from v1 import Client, event

MIB = 1 << 20


def test_repeats_of_an_event_with_a_large_answer_do_not_multiply_it(own_network):
    client = Client(own_network([scripted("first")]))
    repeated = {**event("intercept.work", {"first": [{"put": ["key", 1]}, {"answer_bytes": MIB}]}), "event_id": "same"}
    client.send_all([repeated])
    results = client.http.post(f"{client.url}/v1/events", json=[repeated] * 100).content
    assert 30 * MIB < len(results) < 35 * MIB and b"send it again" in results


def test_answers_to_emitted_events_count_against_the_transaction(own_network):
    network = own_network([scripted("first"), scripted("second")])
    big = emit("intercept.big", payload={"second": [{"increment": "answered"}, {"answer_bytes": 10 * MIB}]}, times=30)
    agent = Agent(network)
    ask(agent, "first", big)
    assert stored(agent, "second", "answered") == 25 and "at most 256 MiB" in network.log


def test_a_config_too_deep_to_store_is_refused(own_network):
    network = own_network([scripted("first")])
    config = json.dumps({"me": "first", "on_load": [{"put": ["key", json.loads("[" * 100 + "]" * 100)]}]})
    reply = Operator(network).http.post(f"{network.url}/admin/mods", params={"name": "first", "config": config})
    assert not reply.ok and "64" in reply.text
    network.crash()
    assert stored(Agent(network), "first", "key") is None


def test_blobs_made_while_unloading_and_loading_are_different_files(own_network):
    config = {"on_load": [{"create_blob": "new"}], "on_unload": [{"create_blob": "old"}]}
    network = own_network([scripted("first", config)])
    Operator(network).text("mod", "load", SCRIPTED, "--name", "first", "--limits", "{time_ms: 900}")
    assert sorted(path.read_text() for path in (network.data / "blobs").iterdir()) == ["new", "new", "old"]


def test_a_mod_may_keep_an_upload_and_delete_it_at_once(own_network):
    network = own_network([scripted("first")])
    client = Client(network)
    assert client.http.post(f"{client.url}/v1/files?filename=a.txt", data=b"bytes").ok
    assert stored(Agent(network), "first", "loaded") and list((network.data / "blobs").iterdir()) == []


def test_a_restriction_is_refused_where_it_would_be_ignored(own_network):
    network = own_network([])
    sender, chosen, other = Agent(network), Agent(network), Agent(network)
    reply = sender.send("demo.secret", {}, "agent:broadcast", visibility="network", allowed_agents=[chosen.id])
    assert reply["success"] is False and "restricted" in reply["error_message"] and other.poll() == []


@pytest.mark.parametrize(
    ("path", "status"), [("/console/sign-in", 413), ("/v1/agents", 413), ("/v1/events", 401), ("/v1/files", 401), ("/v1/nowhere", 404)]
)
def test_a_refusal_of_an_unread_body_arrives_and_says_that_the_connection_ends(own_network, path, status):
    connection = http.client.HTTPConnection("127.0.0.1", own_network().port, timeout=30)
    for size in 17 * MIB, 40 * MIB:
        connection.request("POST", path, bytes(size))
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("connection")) == (status, "close") and reply.read()
    connection.request("POST", "/v1/agents", json.dumps({"agent_id": "next"}))
    reply = connection.getresponse()
    assert reply.status < 300 and reply.getheader("connection") is None
