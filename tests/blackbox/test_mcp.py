"""MCP, through the official client."""

import asyncio
import hashlib
import json
from contextlib import asynccontextmanager

import pytest
import requests
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client

from admin import Operator
from agents import Agent
from network import free_port
from scripted import scripted

MODS = ["workspace.messaging", "workspace.wiki", "task_tracker"]


@asynccontextmanager
async def connected(url, **options):
    async with streamable_http_client(url) as (read, write, _), ClientSession(read, write, **options) as session:
        await session.initialize()
        yield session


async def call(session, name, **arguments):
    result = await session.call_tool(name, arguments)
    assert not result.isError, result
    return json.loads(result.content[0].text)


def rpc(network, method, params=None, **headers):
    return requests.post(
        f"{network.url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}, headers=headers, timeout=20
    )


async def test_a_client_lists_tools_then_creates_and_reads_a_wiki_page(own_network):
    network = own_network(MODS, http={"serve_mcp": True})
    member = Agent(network)
    async with connected(f"{network.url}/mcp") as session:
        tools = {tool.name: tool for tool in (await session.list_tools()).tools}
        assert {"page_path", "title", "content"} <= set(tools["create_wiki_page"].inputSchema["required"])
        await call(session, "create_wiki_page", page_path="guides/start", title="Start", content="Hello")
        page = await call(session, "get_wiki_page", page_path="guides/start")
        assert (page["wiki_content"], page["created_by"]) == ("Hello", "mcp_client")
        refused = await session.call_tool("create_wiki_page", {"page_path": "guides/start", "title": 5, "content": ""})
        assert refused.isError and "title" in refused.content[0].text
        await call(session, "send_channel_message", channel="general", text="TODO: from outside")
    assert member.receive("task.created")["payload"]["task"]["creator"] == "mcp_client"
    assert Agent(network, "mcp_client").registration["success"] is False


async def test_tools_change_as_mods_load_and_the_client_is_told(own_network):
    port, told = free_port(), asyncio.Event()
    network = own_network(MODS[:1])
    network.write_config(transports=[*network.settings["transports"], {"type": "mcp", "config": {"port": port, "endpoint": "/tools"}}])
    network.restart()

    async def on_message(message):
        if isinstance(getattr(message, "root", None), types.ToolListChangedNotification):
            told.set()

    async with connected(f"http://127.0.0.1:{port}/tools", message_handler=on_message) as session:
        assert "create_wiki_page" not in [tool.name for tool in (await session.list_tools()).tools]
        await asyncio.to_thread(Operator(network).text, "mod", "load", "workspace.wiki")
        await asyncio.wait_for(told.wait(), 10)
        assert "create_wiki_page" in [tool.name for tool in (await session.list_tools()).tools]
    assert rpc(network, "tools/list").status_code == 404


def test_a_tools_event_meets_the_same_guards_and_is_not_broadcast(own_network):
    network = own_network([scripted("front"), scripted("back")], http={"serve_mcp": True})
    watcher = Agent(network)
    watcher.send("system.subscribe_events", {"event_patterns": ["*"]})

    def play(**script):
        return rpc(network, "tools/call", {"name": "play", "arguments": script}).json()["result"]

    assert [tool["name"] for tool in rpc(network, "tools/list").json()["result"]["tools"]] == ["play"]
    assert json.loads(play(back=["context", "answer"])["content"][0]["text"])["results"][0]["sender"] == ["mcp_client", "guest", []]
    assert play(front=[{"reject": "halt"}]) == {"content": [{"type": "text", "text": "halt"}], "isError": True}
    assert play()["isError"] is False and watcher.poll() == []


def test_sessions_are_optional_and_end_on_request(own_network):
    network = own_network(http={"serve_mcp": True})
    hello = rpc(
        network, "initialize", {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    )
    session = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    notice = requests.post(
        f"{network.url}/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=session, timeout=20
    )
    assert (notice.status_code, rpc(network, "ping", **session).json()["result"], rpc(network, "ping").json()["result"]) == (202, {}, {})
    assert requests.delete(f"{network.url}/mcp", headers=session, timeout=20).ok and rpc(network, "ping", **session).status_code == 404


@pytest.mark.parametrize(
    ("access", "token", "status"),
    [
        ({}, None, 401),
        ({"auth_token": "${MCP_TOKEN}"}, "from-the-environment", 200),
        ({"auth_token": "${MCP_TOKEN}"}, "${MCP_TOKEN}", 401),
        ({"auth_token_env": "MCP_TOKEN"}, "from-the-environment", 200),
        ({"auth_token_env": "NOT_SET_ANYWHERE"}, "", 401),
        ({"auth_token": 123456}, "123456", 200),
        ({"auth_token": 123456}, None, 401),
    ],
)
def test_a_closed_network_or_a_missing_token_does_not_leave_mcp_open(own_network, access, token, status):
    closed = {"requires_password": True, "agent_groups": {"staff": {"password_hash": hashlib.sha256(b"staff").hexdigest()}}}
    network = own_network(http={"serve_mcp": True}, environment={"MCP_TOKEN": "from-the-environment"}, **({} if access else closed))
    network.config.write_text(network.config.read_text() + f"external_access: {json.dumps(access)}\n")
    Operator(network).text("reload")
    assert rpc(network, "tools/list", **({} if token is None else {"Authorization": f"Bearer {token}"})).status_code == status


def status_with(network, token=None):
    return rpc(network, "tools/list", **({"Authorization": f"Bearer {token}"} if token else {})).status_code


def test_external_access_is_read_under_network_unless_it_is_beside_it(own_network):
    network = own_network(http={"serve_mcp": True}, external_access={"auth_token": "inner"})
    assert [status_with(network, token) for token in (None, "inner")] == [401, 200]
    network.config.write_text(network.config.read_text() + "external_access: {auth_token: outer}\n")
    Operator(network).text("reload")
    assert [status_with(network, token) for token in ("inner", "outer")] == [401, 200]


@pytest.mark.parametrize("access", [{"auth_token": "${MCP_TOKEN}"}, {"auth_token_env": "MCP_TOKEN"}], ids=["token", "variable"])
def test_an_update_of_external_access_is_checked_and_keeps_the_token_until_it_is_cleared(own_network, access):
    groups = {"admin": {"password_hash": hashlib.sha256(b"admin-pass").hexdigest()}}
    network = own_network(http={"serve_mcp": True}, environment={"MCP_TOKEN": "let-me-in"}, agent_groups=groups, external_access=access)
    admin = Agent(network, password_hash=groups["admin"]["password_hash"])

    def update(**section):
        return admin.send("system.update_external_access", {"external_access": section})

    for key, value in ("exposed_tools", "x"), ("auth_token", 5), ("auth_tokn", "x"), ("auth_token_env", "HOME"):
        reply = update(**{key: value})
        assert reply["success"] is False and key in str(reply)
    reply = update(instruction="be kind")
    assert reply["success"] and "let-me-in" not in str(reply)
    assert [status_with(network, token) for token in (None, "let-me-in")] == [401, 200]
    assert update(auth_token=None)["success"] and status_with(network) == 200


def test_a_request_of_countless_values_is_refused(own_network):
    network = own_network(http={"serve_mcp": True})
    assert rpc(network, "tools/call", {"name": "any", "arguments": {"many": [0] * 200_000}}).status_code == 413
