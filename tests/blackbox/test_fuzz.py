"""Seeded nonsense for every transport, the built-in mods that need no outside service, and a model's stream. `make soak` sends far more."""

import contextlib
import functools
import json
import random
import re
import socket
from pathlib import Path

import grpc
import pytest
from websockets.exceptions import ConnectionClosed

from admin import Operator
from assistant import GROUPS, User, assistant
from model import Model
from network import ROOT, SOAK
from v1 import Client, event

BUILT_IN = [re.search(r'modhost\]\s+name = "(.+)"', path.read_text()) for path in sorted(ROOT.glob("mods/*/Cargo.toml"))]
MODS = [found[1] for found in BUILT_IN if found and found[1] not in ("assistant", "telegram", "discord")]
DEEP = b"[" * 200_000
SPLICES = [
    b"\0",
    b"\xff\xfe",
    b'"',
    b"\\",
    b"\\ud800",
    b"{",
    b"]",
    b",",
    b"1e999",
    b"-0",
    b"9" * 400,
    b"null",
    b"\r\n",
    b'{"a":' * 5_000,
    DEEP,
]
TEXTS = ["", " ", "a", "general", "é" * 70, "x" * 5_000, "\0\n!", "../..", "%", "🙂", "İ", "-1", "AAAA", "AQGA////", "1970-01-01", "mod:x"]
NUMBERS = [0, 1, 2, -1, 1.5, 100, 2**31, 2**53, 2**63, 2**64 - 1, 1e308]


@pytest.fixture(scope="module")
def network(start_network):
    network = start_network(MODS, grpc=True, http={"serve_mcp": True, "serve_a2a": True}, agent_groups=GROUPS)
    yield network
    assert "panicked" not in network.log and not any(each["traps"] for each in Operator(network).mods().values())
    assert int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{network.process.pid}/status").read_text())[1]) < 512 << 10


def mutants(sound, count=60):
    chance = random.Random(sound)
    yield from (b"", DEEP, b" " * (17 << 20) + sound)
    for _ in range(count * SOAK):
        mutant = sound
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(mutant) + 1)
            mutant = mutant[:at] + chance.choice([*SPLICES, b"", mutant[:at]]) + mutant[at + chance.choice([0, 1, 8]) :]
        yield mutant


def rpc(method, **parameters):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}


@pytest.mark.parametrize(
    "path", ["/api/register", "/api/send_event", "/v1/agents", "/v1/events", "/mcp", "/a2a", "/console/sign-in", "/api/cache/upload"]
)
def test_a_broken_body_is_the_senders_fault(network, path):
    client, post = Client(network), event("thread.channel_message.post", {"channel": "general", "content": {"text": "hello"}})
    sound = {
        "/api/send_event": post | {"source_id": client.id, "secret": client.secret},
        "/v1/events": [post, event("system.list_agents", {"request_id": [1]})],
        "/mcp": rpc("initialize", protocolVersion="2025-03-26", capabilities={}, clientInfo={"name": "fuzz", "version": "1"}),
        "/a2a": rpc("message/send", message={"role": "user", "messageId": "1", "parts": [{"kind": "text", "text": "hello"}]}),
    }.get(path, {"agent_id": "fuzzed", "metadata": {"a": [1]}})
    body, headers = json.dumps(sound).encode(), {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if path in ("/console/sign-in", "/api/cache/upload"):
        body = b'--part\r\nContent-Disposition: form-data; name="agent_id"; filename="a"\r\n\r\nfuzzed\r\n--part--\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=part"}
    for mutant in mutants(body):
        reply = client.http.post(network.url + path, data=mutant, headers=headers, timeout=60, allow_redirects=False)
        assert reply.status_code < 500, (mutant[:300], reply.text)


def test_broken_frames_requests_and_messages_end_at_most_their_own_connection(network):
    client = Client(network)
    for mutant in mutants(json.dumps({"type": "send", "id": 1, "event": event("demo.note", {"a": 1})}).encode()):
        with contextlib.suppress(ConnectionClosed), client.socket() as opened:
            opened.connection.send(mutant)
            assert opened.read()["type"] in ("result", "error")
    for mutant in mutants(b"GET /v1/events?pattern=a.*&after=1&limit=2 HTTP/1.1\r\nHost: localhost\r\nLast-Event-ID: 3\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", network.port), timeout=20) as connection, contextlib.suppress(ConnectionError):
            connection.sendall(mutant)
            # The server may have refused it and closed already.
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            assert not connection.recv(100).startswith(b"HTTP/1.1 500")
    with grpc.insecure_channel(f"127.0.0.1:{network.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        service = re.search(r"package (.+);", (ROOT / "host/proto/agent_service.proto").read_text())[1]
        for mutant in mutants(b"\x0a\x011\x12\x09demo.note\x1a\x01a\x2a\x04\x0a\x02{}"):
            try:
                channel.unary_unary(f"/{service}.AgentService/SendEvent")(mutant, timeout=20)
            except grpc.RpcError as error:
                assert error.code().name not in ("UNIMPLEMENTED", "UNAVAILABLE", "DEADLINE_EXCEEDED"), error
    assert client.send("demo.note")["seq"]


def test_a_broken_stream_from_a_model_ends_only_its_own_turn(own_network):
    choices = [{"delta": {"content": "é"}}, {"delta": {"reasoning_content": "hm"}, "finish_reason": "stop"}]
    sound = "".join(f": ping\r\ndata: {json.dumps({'choices': [choice]})}\n\n" for choice in choices) + "data: [DONE]\n\n"

    def answer(exchange, body):
        exchange.begin(content_length=len(body))
        with contextlib.suppress(ConnectionError):
            exchange.wfile.write(body)

    with Model() as model:
        user = User(own_network([assistant(model, {"attempts": 1})]))
        for number, mutant in enumerate(mutants(sound.encode(), 30)):
            model.script = [functools.partial(answer, body=mutant)]
            ending = user.chat("hello", conversation=str(number % 100))
            assert ending["type"] == "turn.done" or "the model's" in ending["error"], (mutant[:300], ending)
        assert user.chat("still there?")["text"] == "echo: still there?"


def hostile(schema, root, chance, known, depth=0):
    """A value of about this schema, from odd ones and from those that the mods have answered with."""
    if not isinstance(schema, dict) or depth > 4 or chance.random() < 0.02:
        return chance.choice([None, True, [], {}, *TEXTS, *NUMBERS])
    if "$ref" in schema:
        return hostile(root["$defs"][schema["$ref"].rpartition("/")[2]], root, chance, known, depth + 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return hostile(chance.choice(choices), root, chance, known, depth)
    if "enum" in schema or "const" in schema:
        return chance.choice(schema.get("enum") or [schema["const"]])
    kinds = schema.get("type", "string")
    kind = kinds if isinstance(kinds, str) else kinds[0]
    if kind == "object":
        fields = {
            name: each for name, each in schema.get("properties", {}).items() if name in schema.get("required", []) or chance.random() < 0.4
        }
        recalled = {name: chance.choice(known[name]) for name in fields if name in known and chance.random() < 0.7}
        return {name: hostile(each, root, chance, known, depth + 1) for name, each in fields.items()} | recalled
    if kind == "array":
        return [hostile(schema.get("items"), root, chance, known, depth + 1) for _ in range(chance.randrange(4))]
    return chance.choice({"string": TEXTS, "boolean": [True, False]}.get(kind, NUMBERS))


def test_no_request_makes_a_built_in_mod_fail(network):
    clients, chance, known, accepted = [Client(network), Client(network, password="admin")], random.Random(1), {}, set()
    schemas = {name: each["payload"] for name, each in clients[0].get("/v1/schemas").json()["schemas"].items() if each["role"] == "request"}
    for _ in range(30 * SOAK):
        events = [
            event(name, payload) for name, schema in schemas.items() if isinstance(payload := hostile(schema, schema, chance, known), dict)
        ]
        for sent, result in zip(events, chance.choice(clients).send_all(events), strict=True):
            assert result["success"] or result["error"]["status"] < 500, (sent, result)
            accepted |= {sent["event_name"]} if result["success"] else set()
            for name, value in re.findall(r'"(\w+_(?:id|path))": "([^"\\]{1,60})"', json.dumps(result.get("data"))):
                known[name] = [*known.get(name, [])[-20:], value]
    assert len(accepted) > len(schemas) / 2
