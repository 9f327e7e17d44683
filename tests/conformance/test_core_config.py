"""Existing network.yaml files, and the MCP and A2A endpoints that they switch on."""

import hashlib
from pathlib import Path

import openagents
import pytest
import requests
import yaml
from openagents.sdk.client import AgentClient

from agents import Agent
from network import Network, free_port

TEMPLATES = Path(openagents.__file__).parent / "templates"
MESSAGING = "openagents.mods.workspace.messaging"


class NetworkFromText(Network):
    def __init__(self, folder, text, port):
        self.folder, self.port, self.url = folder, port, f"http://127.0.0.1:{port}"
        self.config, self.data = folder / "network.yaml", folder / "data"
        self.config.write_text(text)
        self.start()


@pytest.fixture
def start_from(tmp_path):
    """start_from(document, port) -> Network, where port is the HTTP port that the document names."""
    started = []

    def start(document, port):
        text = document if isinstance(document, str) else yaml.safe_dump(document)
        started.append(NetworkFromText(tmp_path, text, port))
        return started[-1]

    yield start
    for network in started:
        network.kill()


@pytest.fixture(scope="module")
def gateway(start_network):
    return start_network([MESSAGING], http={"serve_mcp": True, "serve_a2a": True, "a2a_agent": {"name": "Front desk"}})


def health(network):
    return requests.get(f"{network.url}/api/health", timeout=20).json()["data"]


def rpc(network, path, method, params=None, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    headers["Accept"] = "application/json, text/event-stream"
    return requests.post(network.url + path, json=body, headers=headers, timeout=20)


def minimal(port, http=(), **settings):
    transport = {"type": "http", "config": {"host": "127.0.0.1", "port": port, **dict(http)}}
    return {"network": {"name": "minimal", "discovery_enabled": False, "transports": [transport], **settings}}


@pytest.mark.parametrize("template", ["default_network", "information-hub", "multi-agent-chatroom", "project-hub", "wiki-network"])
async def test_the_packaged_templates_run(start_from, template):
    document = yaml.safe_load((TEMPLATES / template / "network.yaml").read_text())
    settings, ports = document["network"], {}
    for transport in settings["transports"]:
        transport["config"]["host"] = "127.0.0.1"
        transport["config"].pop("relay", None)
        if transport["config"]["port"] is not None:
            transport["config"]["port"] = ports[transport["type"]] = free_port()
    settings["mods"] = [mod for mod in settings["mods"] if "agentworld" not in mod["name"]]
    settings["discovery_enabled"] = document["network_profile"]["discoverable"] = False
    network = start_from(document, ports["http"])

    client = AgentClient("visitor")
    try:
        assert await client.connect("127.0.0.1", network.port, password_hash=hashlib.sha256(b"admin").hexdigest())
        assert {mod["name"] for mod in await client.list_mods()} == {mod["name"] for mod in settings["mods"]}
        data = health(network)
        assert (data["network_name"], data["agents"]["visitor"]["group"]) == (settings["name"], "admin")
        assert data["network_profile"]["name"] == document["network_profile"]["name"]
    finally:
        await client.disconnect()


def test_omitted_keys_take_their_defaults_and_unknown_keys_are_ignored(start_from):
    port = free_port()
    network = start_from({**minimal(port, made_up_key=1), "made_up_section": {}}, port)
    data = health(network)
    assert (data["topology_mode"], data["manifest_transport"], data["recommended_transport"]) == ("centralized", "http", "http")
    assert (data["default_agent_group"], data["requires_password"], data["max_connections"]) == ("guest", False, 100)
    assert data["mods"] == [] and data["network_id"]


@pytest.mark.reference_fails("starting rewrites network.yaml and drops its comments")
def test_starting_leaves_network_yaml_alone(start_from):
    port = free_port()
    text = "# Kept by hand.\n" + yaml.safe_dump(minimal(port))
    assert start_from(text, port).config.read_text() == text


@pytest.mark.reference_fails("/api/health, which needs no login, repeats tokens and keys from network.yaml")
def test_health_reveals_no_credentials(start_from):
    port = free_port()
    document = minimal(
        port,
        http={"a2a_auth": {"type": "bearer", "token": "hidden-a2a"}},
        mods=[{"name": MESSAGING, "config": {"api_key": "hidden-mod"}}],
        agent_groups={"staff": {"password_hash": "hidden-hash"}},
    )
    document["external_access"] = {"auth_token": "hidden-mcp"}
    document["network_profile"] = {"name": "p", "description": "p", "management_token": "hidden-profile"}
    assert "hidden-" not in str(health(start_from(document, port)))


def test_mcp_lists_the_mods_tools(gateway):
    greeting = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    hello = rpc(gateway, "/mcp", "initialize", greeting)
    result = hello.json()["result"]
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == ("2025-03-26", "conformance")
    session = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}
    tools = {tool["name"]: tool for tool in rpc(gateway, "/mcp", "tools/list", **session).json()["result"]["tools"]}
    assert {"channel", "text"} <= set(tools["send_channel_message"]["inputSchema"]["properties"])
    assert rpc(gateway, "/mcp", "no/such_method", **session).json()["error"]["code"] == -32601


@pytest.mark.reference_fails("/mcp on the HTTP port ignores auth_token and runs excluded tools")
def test_mcp_honours_external_access(start_from):
    port = free_port()
    document = minimal(port, http={"serve_mcp": True}, mods=[{"name": MESSAGING}])
    document["external_access"] = {"auth_token": "let-me-in", "excluded_tools": ["list_channels"]}
    network = start_from(document, port)
    assert rpc(network, "/mcp", "tools/list").status_code == 401
    call = rpc(network, "/mcp", "tools/call", {"name": "list_channels"}, Authorization="Bearer let-me-in")
    assert call.json()["error"]["code"] == -32602


def test_a2a_publishes_the_agents_and_their_skills(gateway):
    agent = Agent(gateway, metadata={"skills": [{"id": "sum", "name": "Sums"}]})
    card = requests.get(f"{gateway.url}/a2a/.well-known/agent.json", timeout=20).json()
    assert (card["name"], card["protocolVersion"]) == ("Front desk", "0.3")
    assert {skill["id"]: skill["name"] for skill in card["skills"]}[f"{agent.id}.sum"] == "Sums"
    listed = rpc(gateway, "/a2a", "agents/list").json()["result"]["agents"]
    assert {entry["agent_id"]: entry["transport"] for entry in listed}[agent.id] == "http"
