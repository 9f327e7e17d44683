"""A2A, through the official client and on the wire."""

import hashlib

import pytest
import requests
from a2a.client import create_client
from a2a.helpers import new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest, TaskState

from agents import Agent
from network import free_port
from scripted import scripted

ADMIN = hashlib.sha256(b"admin-pass").hexdigest()


@pytest.fixture
def network(own_network):
    return own_network([scripted("probe")], http={"serve_a2a": True}, agent_groups={"admin": {"password_hash": ADMIN}})


def rpc(endpoint, method, headers=None, **params):
    return requests.post(endpoint, json={"jsonrpc": "2.0", "id": 7, "method": method, "params": params}, headers=headers, timeout=20).json()


async def test_the_official_client_sends_a_message_to_an_agent_and_gets_its_task(network):
    agent = Agent(network, metadata={"skills": [{"id": "sum", "name": "Sums"}, 5, {"id": "odd", "tags": [{}], "description": 7}]})
    client = await create_client(f"{network.url}/a2a")
    message = new_text_message("add these", role=Role.ROLE_USER)
    message.metadata.update({"target_id": agent.id})
    (response,) = [response async for response in client.send_message(SendMessageRequest(message=message))]
    task = await client.get_task(GetTaskRequest(id=response.task.id))
    await client.close()
    assert (task.status.state, task.history[0].parts[0].text) == (TaskState.TASK_STATE_COMPLETED, "add these")
    received = agent.receive("agent.task.message.received")
    assert (received["source_id"], received["payload"]["text"], received["metadata"]["a2a_task_id"]) == ("a2a_client", "add these", task.id)


def test_tasks_report_a_refusal_and_are_listed_only_by_their_context(network):
    url = f"{network.url}/a2a"
    message = {"role": "user", "parts": [{"type": "text", "text": "hello"}]}
    first = rpc(url, "message/send", message=message, contextId="talk")["result"]
    again = rpc(url, "message/send", message={**message, "metadata": {"target_id": "mod:probe"}}, taskId=first["id"])["result"]
    assert (first["status"]["state"], again["status"]["state"], len(again["history"])) == ("completed", "failed", 2)
    assert rpc(url, "tasks/list", contextId="talk")["result"]["tasks"] == [again] and rpc(url, "tasks/list")["result"]["tasks"] == []
    errors = [rpc(url, "tasks/cancel", id=first["id"]), rpc(url, "tasks/get", id="absent"), rpc(url, "tasks/get"), rpc(url, "no/such")]
    assert [reply["error"]["code"] for reply in errors] == [-32002, -32001, -32602, -32601]
    assert requests.post(url, data="{", timeout=20).json()["error"]["code"] == -32700


def test_a_caller_has_the_default_groups_rights_whatever_source_it_names(network):
    admin, victim, url = Agent(network, password_hash=ADMIN), Agent(network), f"{network.url}/a2a"
    assert (
        rpc(url, "events/send", event_name="system.kick_agent", source_id=admin.id, payload={"target_agent_id": victim.id})["result"][
            "success"
        ]
        is False
    )
    assert rpc(url, "events/send", eventName="demo.note", sourceId=admin.id, destinationId=victim.id)["result"]["success"]
    assert rpc(url, "events/send", event_name="demo.note", source_id=admin.id, secret=admin.secret, destination_id=victim.id)["result"][
        "success"
    ]
    assert [(event["source_id"], event["source_agent_group"]) for event in victim.poll()] == [("a2a_client", "guest"), (admin.id, "admin")]


def test_a_token_protects_a2a_on_its_own_port_and_on_the_http_port(own_network):
    network, port = own_network(http={"serve_a2a": True}), free_port()
    own = {"type": "a2a", "config": {"port": port, "agent": {"name": "Desk"}, "auth": {"type": "bearer", "token": "let-me-in"}}}
    network.write_config(transports=[*network.settings["transports"], own])
    network.restart()
    for url in f"http://127.0.0.1:{port}", f"{network.url}/a2a":
        assert (
            rpc(url, "agents/list")["error"]["code"]
            == rpc(url, "agents/list", {"Authorization": "Bearer wrong"})["error"]["code"]
            == -32006
        )
        assert rpc(url, "agents/list", {"Authorization": "Bearer let-me-in"})["result"]["total"] == 0
        card = requests.get(f"{url}/.well-known/agent.json", timeout=20).json()
        assert (card["name"], card["url"]) == ("Desk", url)


def test_only_allowed_addresses_can_be_announced(own_network, network):
    Agent(network, "worker", metadata={"skills": [{"id": "sum"}]})
    remote, other = f"{network.url}/a2a", own_network(http={"serve_a2a": True})
    hub = own_network(http={"serve_a2a": True, "a2a_allowed_urls": [remote]})
    url, local = f"{hub.url}/a2a", Agent(hub)
    assert "a2a_allowed_urls" in rpc(url, "agents/announce", url=f"{other.url}/a2a")["result"]["error"]
    assert rpc(url, "agents/announce", url=remote, agent_id=local.id)["result"]["success"] is False
    assert [rpc(url, "agents/announce", url=remote, agent_id="remote")["result"]["success"] for _ in range(2)] == [True, True]
    listed = {agent["agent_id"]: agent for agent in rpc(url, "agents/list")["result"]["agents"]}["remote"]
    assert (listed["transport"], listed["address"], listed["skills"][0]["id"]) == ("a2a", remote, "worker.sum")
    assert [rpc(url, "agents/withdraw", agent_id=name)["result"]["success"] for name in (local.id, "remote", "remote")] == [
        False,
        True,
        False,
    ]


def test_the_inbox_that_callers_share_cannot_be_read_or_changed(network):
    url, agent = f"{network.url}/a2a", Agent(network)
    for command in "poll_messages", "subscribe_events", "unsubscribe_events", "unregister_agent":
        result = rpc(url, "events/send", event_name=f"system.{command}", source_id="anyone", payload={"event_patterns": ["*"]})["result"]
        assert result["success"] is False and "shared" in result["message"]
    assert rpc(url, "events/send", event_name="demo.note", source_id="anyone", destination_id=agent.id)["result"]["success"]
    own = rpc(url, "events/send", event_name="system.poll_messages", source_id=agent.id, secret=agent.secret)["result"]
    assert [event["event_name"] for event in own["data"]["messages"]] == ["demo.note"]


def test_a_message_may_be_long_but_not_of_countless_values(network):
    url = f"{network.url}/a2a"
    assert "JSON values" in rpc(url, "message/send", message={"parts": [0] * 200_000})["error"]["message"]
    assert rpc(url, "message/send", message={"parts": [{"text": '",' * 200_000}]})["result"]["status"]["state"] == "completed"


def test_the_id_of_a_call_goes_back_unparsed(network):
    reply = requests.post(f"{network.url}/a2a", data='{"id": [1.50,  2], "method": "agents/list"}', timeout=20)
    assert '"id":[1.50,  2]' in reply.text and "result" in reply.json()
