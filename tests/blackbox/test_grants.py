"""Each grant, given and withheld."""

import os
import ssl
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

import pytest
import yaml

from admin import Operator
from network import modhost, wait_until
from web import WebServer, socket_server
from worker import Foreman, worker


def get(url, **options):
    return {"http": {"url": url, **options}}


def command(name, *arguments, **options):
    return {"command": {"name": name, "arguments": arguments, **options}}


@pytest.fixture(scope="module")
def network(start_network):
    return start_network([worker()], environment={"SERVERS_SECRET": "not for jobs"})


@pytest.fixture
def granted(network):
    """granted(**grants) -> an agent of a network whose mod has just those."""

    def regrant(**grants):
        network.write_config(mods=[worker(grants=grants)])
        Operator(network).post("reload")
        return Foreman(network)

    return regrant


def test_a_host_is_reached_only_if_it_is_granted(granted, network):
    with WebServer(lambda exchange: exchange.reply(f"{exchange.command} {exchange.path} {len(exchange.body)}")) as server:
        for hosts in [], ["127.0.0.1"], [f"localhost:{server.port}"], [f"127.0.0.1:{server.port + 1}"]:
            foreman = granted(hosts=hosts)
            assert f'grants: {{hosts: ["{server.host}"]}}' in foreman.error(get(server.url + "/token-in-the-path"))
            assert "HttpRequestDenied" in foreman.result({"raw_http": server.host})
        assert server.requests == [] and "token-in-the-path" not in network.log
        for host in server.host, "127.0.0.1:*", f"{server.url}/v1":
            assert granted(hosts=[host]).result(get(server.url + "/a b?é", method="PUT")) == [200, "PUT /a%20b?%C3%A9 100000"]
        assert granted(hosts=[f"LocalHost:{server.port}"]).result(get(f"http://localhost:{server.port}")) == [200, "GET / 0"]


@pytest.mark.parametrize("spelling", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_no_pattern_leads_to_a_private_address(granted, spelling):
    with WebServer() as server:
        foreman, host = granted(hosts=["*:*"]), f"{spelling}:{server.port}"
        assert "hosts" in foreman.error(get(f"http://{host}/")) and "hosts" in foreman.error({"socket": [f"ws://{host}/", ""]})
        assert foreman.result({"raw_http": host}) in ("ErrorCode::HttpRequestDenied", "ErrorCode::DestinationIpProhibited")
        assert server.requests == []


def test_a_public_looking_name_leads_to_a_private_address_only_if_that_is_granted_too(granted):
    with WebServer() as server:
        name = f"0x7f.1:{server.port}"
        assert "private address" in granted(hosts=[name]).error(get(f"http://{name}/"))
        assert "private address" in granted(hosts=["*:*", server.host]).error(get(f"http://{name}/"))
        assert granted(hosts=[name, server.host]).result(get(f"http://{name}/")) == [200, "hello"]


def test_each_redirect_is_checked_and_carries_no_credential_to_another_host(granted):
    def redirect(exchange):
        exchange.reply(status=302, location={"/": "../nearby", "/nearby": far.url, "/loop": "/loop"}[exchange.path])

    with WebServer() as far, WebServer(redirect) as near:
        assert far.host in granted(hosts=[near.host]).error(get(near.url)) and far.requests == []
        foreman = granted(hosts=[near.host, far.host])
        assert foreman.result(get(near.url, method="POST")) == [200, "hello"]
        assert (near.requests[-1].headers["authorization"], far.requests[0].headers["authorization"]) == ("secret", None)
        assert far.requests[0].command == "GET" and "redirects" in foreman.error(get(near.url + "/loop"))


def test_retries_wait_for_as_long_as_the_server_asks(granted):
    waits = [{"retry_after": 0.7}, {"retry_after_ms": 50}, {"retry_after": formatdate(0, usegmt=True)}, {"retry_after": 500}]
    with WebServer(lambda exchange: exchange.reply("later", 429, **waits.pop(0))) as server:
        assert granted(hosts=[server.host]).result(get(server.url, retries=9)) == [429, "later"]
        assert len(server.requests) == 4 and server.requests[1].time - server.requests[0].time >= 0.7


def test_a_silent_or_broken_server_fails_the_request(granted):
    def misbehave(exchange):
        if exchange.path != "/silent":
            exchange.begin(transfer_encoding="chunked")
            exchange.chunk("half")
        time.sleep(0 if exchange.path == "/cut" else 2)

    with WebServer(misbehave) as server:
        foreman = granted(hosts=[server.host])
        for path, cause in ("/silent", "in time"), ("/stalls", "in time"), ("/cut", "broke"):
            assert cause in foreman.error(get(server.url + path, timeout_ms=300))
    assert "refused" in foreman.error(get(server.url))


def test_https_needs_a_trusted_certificate(granted, own_network, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-out", certificate, "-keyout", key]
    subprocess.run([*request, *extensions], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with WebServer(tls=tls) as server:
        assert "certificate" in granted(hosts=[server.host]).error(get(server.url))
        trusting = own_network([worker(grants={"hosts": [server.host]})], environment={"SSL_CERT_FILE": str(certificate)})
        assert Foreman(trusting).result(get(server.url)) == [200, "hello"]


def test_a_websocket_is_opened_only_to_a_granted_host(granted):
    def echo(socket):
        socket.send(f"{socket.recv()} {socket.request.headers['x-token']}")
        assert socket.ping().wait(5)
        socket.send(b"\x01")
        socket.close(4001)

    with socket_server(echo) as host:
        step = {"socket": [f"ws://{host}/", "hello"]}
        assert f'hosts: ["{host}"]' in granted().error(step)
        assert granted(hosts=[host]).result(step) == [["hello secret", [1]], 4001]


def test_a_folder_is_opened_only_if_it_is_granted_and_no_path_leads_out(granted, tmp_path):
    inside, secret = tmp_path / "inside", tmp_path / "secret.txt"
    inside.mkdir()
    secret.write_text("secret")
    for name, target in ("absolute", secret), ("relative", "../secret.txt"), ("up", ".."), ("near", "note.txt"):
        (inside / name).symlink_to(target)
    assert "folders: {notes: PATH}" in granted().error({"folder": "notes"}) and granted().error({"read": str(secret)})

    foreman = granted(folders={"notes": str(inside)})
    assert foreman.result({"folder": "notes"}) == "/notes"
    assert foreman.result({"write": ["/notes/note.txt", "kept"]}, {"read": "/notes/near"}) == "kept" == (inside / "note.txt").read_text()
    for path in "/notes/../secret.txt", "/notes/absolute", "/notes/relative", "/notes/up/secret.txt", str(secret), f"/notes/{secret}":
        assert foreman.error({"read": path}) and foreman.error({"write": [path, "overwritten"]})
    assert secret.read_text() == "secret"

    foreman = granted(folders={"notes": {"path": str(inside), "read_only": True}})
    assert foreman.result({"read": "/notes/note.txt"}) == "kept" and foreman.error({"write": ["/notes/note.txt", "overwritten"]})


def test_a_command_runs_only_if_it_is_granted_with_a_clean_environment(granted, tmp_path):
    assert "commands: {shell: {run: [PROGRAM]}}" in granted().error(command("shell", "true"))
    (tmp_path / "part").mkdir()
    (tmp_path / "out").symlink_to("..")
    commands = {
        "shell": {"run": ["sh", "-c"], "folder": "work", "env": {"GIVEN": "yes"}},
        "echo": {"run": ["echo"]},
        "env": {"run": ["env"]},
    }
    foreman = granted(folders={"work": str(tmp_path)}, commands=commands)
    ran = foreman.result(command("shell", "cat; pwd; echo $GIVEN >&2; exit 3", input="fed ", directory="part"))
    assert ran == {"status": 3, "timed_out": False, "stdout": f"fed {tmp_path}/part\n", "stderr": "yes\n", "truncated": False}
    assert foreman.result(command("echo", "$HOME; `id`"))["stdout"] == "$HOME; `id`\n"
    assert sorted(line.split("=")[0] for line in foreman.result(command("env"))["stdout"].split()) == ["HOME", "LANG", "PATH"]
    for directory in "..", "out", "/":
        assert "no directory" in foreman.error(command("shell", "pwd", directory=directory))
    flood = foreman.result(command("shell", "head -c 3000000 /dev/zero | tr '\\0' x"))
    assert (flood["status"], len(flood["stdout"]), flood["truncated"]) == (0, 1 << 20, True)


@pytest.mark.parametrize("ending", ["time limit", "cancel", "exit"])
def test_nothing_that_a_command_started_outlasts_it(granted, tmp_path, ending):
    shell = {"run": ["sh", "-c"], "folder": "work", "time_ms": 500 if ending == "time limit" else 60_000}
    foreman, note = granted(folders={"work": str(tmp_path)}, commands={"shell": shell}), tmp_path / "pid"
    step = command("shell", "sleep 60 & echo $! > pid; echo begun" + ("" if ending == "exit" else "; wait"))
    if ending == "cancel":
        key = foreman.start(step)
        wait_until(lambda: note.exists() and note.read_text())
        foreman.send("worker.cancel", {"key": key})
    else:
        ran = foreman.result(step)
        assert (ran["timed_out"], ran["stdout"]) == (ending == "time limit", "begun\n")
    process = Path("/proc", note.read_text().strip())
    wait_until(lambda: not os.path.exists(process / "cwd"))


@pytest.mark.parametrize(
    ("grants", "cause"),
    [
        ({"hosts": ["not a host"]}, "not a host's name"),
        ({"hosts": ["example.com:http"]}, "not a port"),
        ({"host": ["example.com"]}, "unknown field `host`"),
        ({"folders": {"notes": "absent"}}, "cannot open absent"),
        ({"folders": {"notes": "."}}, "could grant itself more"),
        ({"folders": {"../up": "."}}, "a folder's name"),
        ({"commands": {"shell": {"run": []}}}, "needs a program"),
        ({"commands": {"shell": {"run": ["sh"], "folder": "absent"}}}, "not one of the mod's `folders`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_grant_that_is_wrong_or_unsafe_stops_the_load(tmp_path, grants, cause):
    (tmp_path / "network.yaml").write_text(yaml.safe_dump({"network": {"name": "test", "mods": [worker(grants=grants)]}}))
    result = modhost("check", tmp_path)
    assert result.returncode == 1 and cause in result.stderr


def test_the_data_folder_cannot_be_granted_and_grants_can_be_given_on_the_command_line(own_network, tmp_path):
    network = own_network([worker()])
    operator = Operator(network)
    for path in network.data, network.data / "blobs", network.data.parent:
        assert "admin token" in operator.refusal("mod", "load", "worker", "--grant", f"folders: {{all: {{path: {path}, read_only: true}}}}")
    operator.text("mod", "load", "worker", "--grant", "hosts: [a.example]", "--grant", "hosts: [b.example]", "--grant", "act-as-sender")
    assert operator.mods()["worker"]["grants"] == {"act_as_sender": True, "hosts": ["a.example", "b.example"]}
