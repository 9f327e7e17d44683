"""Access to the admin API, health, metrics, logs, suspension, retention and TLS."""

import hashlib
import json
import re
import subprocess
import threading
import time

import pytest
import requests

from admin import Operator, counter
from agents import Agent
from network import ROOT, SERVER, free_port, modhost, wait_until
from scripted import ask, scripted, stored
from v1 import Client, event

ADMIN = hashlib.sha256(b"admin-pass").hexdigest()


def admin_routes():
    """From the source, so that a new route cannot be left out."""
    source = (ROOT / "host/src/transport/admin/mod.rs").read_text()
    routes = re.findall(r'\.route\(\s*"([^"]+)",\s*(.*?)\)\n(?=\s*(?:\.route|//))', source, re.DOTALL)
    return [(method, path.replace("{name}", "counter")) for path, handlers in routes for method in re.findall(r"\b(get|post)\(", handlers)]


def test_no_agent_can_reach_any_admin_route(own_network):
    network = own_network([counter()], agent_groups={"admin": {"password_hash": ADMIN}})
    guest, admin = Client(network), Client(network, password="admin-pass")
    routes, local = admin_routes(), (network.data / "admin.url").read_text()
    assert len(routes) >= 15
    for url in network.url, local:
        for headers in {}, guest.headers, admin.headers, {"Authorization": f"Bearer {ADMIN}"}, {"Authorization": "Bearer "}:
            assert {requests.request(method, url + path, headers=headers, timeout=20).status_code for method, path in routes} == {401}
    operator = Operator(network)
    assert list(operator.mods()) == ["counter"] and (network.data / "admin.token").stat().st_mode & 0o077 == 0
    assert operator.http.post(f"{network.url}/v1/events", json=event("demo.note")).status_code == 401
    assert operator.token not in network.log + str(network.health())


def test_commands_find_a_server_by_its_folder_or_its_address(own_network, tmp_path):
    network = own_network([counter()])
    operator = Operator(network)
    assert "is healthy" in operator.text("status") and "counter  running" in operator.text("status")
    assert json.loads(modhost("status", "--json", "--url", network.url, "--token", operator.token).stdout)["healthy"]
    assert "admin.token" in modhost("status", "--url", network.url, "--token", "wrong").stderr
    assert "--token" in modhost("status", "--url", network.url).stderr and "--data-dir" in modhost("status", cwd=tmp_path).stderr
    network.kill()
    assert "no server is running" in operator.refusal("status")


def test_long_work_shows_its_progress(own_network):
    network = own_network([scripted("slow", limits={"load_time_ms": 1_500})])
    result = Operator(network).run("mod", "load", "slow", "--config", "{me: slow, on_load: [spin]}")
    assert result.returncode == 1 and "loading (1 s)" in result.stderr and "time limit" in result.stderr


def test_metrics_count_each_mods_calls_latency_memory_storage_and_traps(own_network):
    network = own_network([scripted("probe")])
    agent = Agent(network)
    agent.send("intercept.work", {"probe": [{"panic": "oh"}]})
    ask(agent, "probe", {"create_blob": "bytes"})
    text = Operator(network).http.get(f"{network.url}/metrics").text
    samples = {name: float(value) for name, value in (line.split(" ") for line in text.splitlines() if not line.startswith("#"))}

    def of_probe(name, labels=""):
        return samples[f'modhost_mod_{name}{{mod="probe"{labels}}}']

    assert of_probe("calls_total") == of_probe("call_seconds_count") == of_probe("call_seconds_bucket", ',le="+Inf"') == 3
    assert (of_probe("traps_total"), of_probe("running"), samples["modhost_agents"], samples["modhost_healthy"]) == (1, 1, 1, 1)
    assert min(of_probe(name) for name in ["memory_bytes", "state_bytes", "blob_bytes", "call_seconds_sum"]) > 0


def test_health_turns_bad_while_the_pipeline_is_stuck(own_network):
    network = own_network([scripted("stuck", limits={"time_ms": 7_000})])
    sender = threading.Thread(target=Agent(network).send, args=("intercept.work", {"stuck": ["spin"]}))
    sender.start()
    wait_until(lambda: requests.get(f"{network.url}/api/health", timeout=20).status_code == 503)
    status = Operator(network).run("status")
    sender.join()
    assert status.returncode == 1 and "pipeline has been on one event" in status.stdout
    wait_until(lambda: requests.get(f"{network.url}/api/health", timeout=20).status_code == 200)


def test_the_log_can_be_json_with_each_mods_output_tagged(own_network):
    network = own_network([scripted("chatty")], arguments=["--log-format", "json"])
    ask(Agent(network), "chatty", {"print": 'said "this"'})
    lines = [json.loads(line) for line in network.log.splitlines() if line.startswith("{")]
    assert ("INFO", "chatty", 'said "this"') in [(line["level"], line.get("mod"), line["message"]) for line in lines]


def test_a_mod_that_keeps_overrunning_is_suspended_with_back_off(own_network):
    network = own_network([scripted("slow", limits={"time_ms": 20, "overruns": 3, "suspension_ms": 1_000})])
    client, operator = Client(network), Operator(network)

    def code(*steps):
        return client.try_send("intercept.work", {"slow": list(steps)}).json().get("code")

    def seconds_left():
        return operator.mods()["slow"]["suspended_until"] - time.time()

    assert [code({"panic": "oh"}) for _ in range(4)] == ["mod_failed"] * 4
    assert [code("spin"), code("spin"), code(), code("spin"), code()] == ["mod_failed", "mod_failed", None, "mod_failed", "mod_suspended"]
    assert seconds_left() <= 1 and network.health()["suspended_mods"] == ["slow"]
    client.send("listen.work", {"slow": [{"put": ["heard", True]}]})
    wait_until(lambda: code() is None)
    assert stored(Agent(network), "slow", "heard") is None and network.health()["suspended_mods"] == []
    assert code("spin") == "mod_failed" and 1 < seconds_left() <= 2
    operator.text("mod", "load", "slow", "--limits", "{time_ms: 500}")
    assert code() is None


def test_the_operator_releases_a_bound_id(own_network):
    network = own_network(agent_groups={"admin": {"password_hash": ADMIN}})
    holder, operator = Agent(network, "held/1", password_hash=ADMIN), Operator(network)
    Agent(network).send("demo.private", {}, holder.id)
    assert Agent(network, holder.id).registration["success"] is False
    assert "admin" in operator.text("release", holder.id)
    assert Agent(network, holder.id).poll() == [] and holder.send("demo.note")["success"] is False
    assert "not bound" in operator.refusal("release", holder.id)


@pytest.mark.parametrize("engine", ["fjall", "sled"])
def test_retention_by_size_drops_old_events_tells_readers_and_keeps_state(own_network, engine):
    network = own_network([counter()], storage={"engine": engine, "retention": {"max_size": "200KB"}})
    sender, reader, operator = Client(network), Client(network), Operator(network)
    for start in range(0, 5_000, 100):
        sender.send_all([event("numbered.step", {"n": n, "text": "x" * 100}, reader.id) for n in range(start, start + 100)])
    wait_until(lambda: operator.json("status")["log"]["bytes"] <= 200_000)
    network.crash()
    floor = operator.json("status")["log"]["dropped_up_to"]
    with reader.stream(pattern="numbered.*", after=0) as stream, reader.socket() as live:
        live.call("subscribe", id=1, pattern="numbered.*", after=0)
        firsts = [stream.take(1)[0], live.take(1)[0]]
    for gap, *rest in reader.history("numbered.*"), reader.poll():
        assert (gap["event_name"], gap["payload"]["until"]) == ("system.gap", floor)
        assert 100 < len(rest) < 1_000 and [found["payload"]["n"] for found in rest] == list(range(5_000 - len(rest), 5_000))
    assert [(first["event_name"], first["seq"]) for first in firsts] == [("system.gap", floor)] * 2
    assert Client(network).history() == [] and "system.gap" not in str(reader.history(after=floor))
    assert sender.send("counter.report")["data"]["heard"] == [[sender.id, [5_000, 0]]] and operator.json("verify")["events"] < 2_000


def test_retention_by_age_keeps_what_is_younger(own_network):
    network = own_network(storage={"retention": {"max_age": "2s"}})
    client = Client(network)
    client.send("demo.old")
    assert len(client.history("demo.*")) == 1
    # The client's registration is older still, so a gap can come before its event has gone.
    wait_until(lambda: [found["event_name"] for found in client.history("demo.*")] == ["system.gap"])
    client.send("demo.new")
    assert [found["event_name"] for found in client.history("demo.*")] == ["system.gap", "demo.new"]


@pytest.mark.parametrize("retention", ["{max_size: 500}", "{max_age: 30}", "{max_age: 0s}", "{days: 30}"])
def test_an_ambiguous_retention_is_refused(tmp_path, retention):
    (tmp_path / "network.yaml").write_text(f"network:\n  name: demo\n  storage:\n    retention: {retention}\n")
    result = modhost("check", tmp_path)
    assert result.returncode == 1 and "line 4" in result.stderr


def make_certificate(folder, name):
    command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run(["openssl", *command.split(), *extensions], cwd=folder, check=True, capture_output=True)
    return str(folder / f"{name}.pem"), str(folder / f"{name}.key")


@pytest.mark.parametrize("mutual", [False, True], ids=["server", "mutual"])
def test_tls_serves_every_client_and_takes_a_new_certificate_on_reload(tmp_path, mutual):
    (certificate, _), own = make_certificate(tmp_path, "server"), make_certificate(tmp_path, "client")
    port, data = free_port(), tmp_path / "modhost-data"
    tls = {"cert_file": "server.pem", "key_file": "server.key", "ca_file": "client.pem", "require_client_cert": mutual}
    (tmp_path / "network.yaml").write_text(
        json.dumps({"network": {"name": "secure", "transports": [{"type": "http", "config": {"port": port, "tls": tls}}]}})
    )
    url = f"https://127.0.0.1:{port}"

    def is_served(url=url, cert=own):
        try:
            return requests.get(f"{url}/api/health", verify=certificate, cert=cert, timeout=20).ok
        except requests.RequestException:
            return False

    with subprocess.Popen([SERVER, "run", tmp_path], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() and url in server.stdout.readline()
            assert (is_served(), is_served(cert=None), is_served(url.replace("https", "http"))) == (True, not mutual, False)
            remote = ["status", "--url", url, "--token", (data / "admin.token").read_text()]
            assert (modhost(*remote, "--ca-cert", certificate).returncode, modhost(*remote).returncode) == (int(mutual), 1)
            make_certificate(tmp_path, "server")
            assert not is_served() and modhost("reload", "--data-dir", data).returncode == 0 and is_served()
        finally:
            server.kill()
