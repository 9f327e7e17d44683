"""Several nodes on real NATS servers."""

import itertools
import json
import os
import random
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from admin import COUNTERS, Operator, counter
from agents import Agent
from cluster import NATS_SERVER, NatsServers, Proxy, leader_of, status, wait_for_all
from ledger import MODS, Ledger
from network import ROOT, SERVER, free_port, modhost, wait_until
from v1 import Client, event


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with NatsServers(tmp_path_factory.mktemp("nats")) as servers:
        yield servers


@pytest.fixture
def add_node(own_network, nats):
    name, numbers = uuid.uuid4().hex, itertools.count()

    def add(mods=("workspace.messaging",), cluster=None, **settings):
        return own_network(mods, cluster=nats.settings(name=name, node=f"node{next(numbers)}") | (cluster or {}), **settings)

    add.name = name
    return add


def on(node, client):
    return Client(node, client.id, secret=client.secret)


def post(text, **fields):
    return event("thread.channel_message.post", {"channel": "general", "content": {"text": text}}, **fields)


def texts(client):
    return [each["payload"]["content"]["text"] for each in client.history("channel.message.posted")]


def stored(node, tmp_path):
    """Every key and value, and every file."""
    Operator(node).text("backup", tmp_path / "backup")
    return (tmp_path / "backup").read_bytes()


def failure_to_start(add_node, **options):
    with pytest.raises(RuntimeError) as failure:
        add_node(**options)
    return str(failure.value)


def test_nothing_acknowledged_is_lost_or_repeated_whatever_befalls_the_leader_or_a_nats_server(own_network, tmp_path):
    with NatsServers(tmp_path / "nats", 3) as nats:
        proxies = [[Proxy(port) for port in nats.ports] for _ in range(3)]
        sections = [nats.settings([proxy.port for proxy in own], name="faults", node=f"node{at}") for at, own in enumerate(proxies)]
        nodes = [own_network(MODS, cluster=section, heartbeat_interval=0) for section in sections]
        ledger = Ledger(nodes, seed=1, pause=0.02)

        def suffer(harm, mend, unharmed=None):
            leader = leader_of(nodes)
            ledger.wait_for_progress()
            harm(leader)
            ledger.wait_for_progress()
            leader_of(unharmed or [node for node in nodes if node is not leader])
            mend(leader)
            ledger.wait_for_progress()

        def passing(change):
            return lambda leader: [change(proxy.passing) for proxy in proxies[nodes.index(leader)]]

        suffer(lambda leader: leader.kill(), lambda leader: leader.start())
        suffer(lambda leader: leader.process.send_signal(signal.SIGSTOP), lambda leader: leader.process.send_signal(signal.SIGCONT))
        suffer(passing(lambda gate: gate.clear()), passing(lambda gate: gate.set()))
        server = int(nats.stream("faults")["cluster"]["leader"].removeprefix("nats"))
        suffer(lambda _: nats.kill(server), lambda _: nats.start(server), nodes)
        ledger.end()
        pauses = sorted(later - earlier for earlier, later in itertools.pairwise(ledger.times))
        print("the longest pauses, in seconds:", [round(pause, 1) for pause in pauses[-5:]])
        assert pauses[-1] < 10

        orders = [ledger.check(node) for node in nodes]
        wait_for_all(nodes)
        assert orders[0] == orders[1] == orders[2] and len({stored(node, tmp_path) for node in nodes}) == 1


def test_a_deposed_leader_answers_nothing_not_even_a_read_and_forgets_what_it_ran_ahead(add_node, nats):
    proxy = Proxy(nats.ports[0])
    old, new = add_node([counter()], {"nats": f"127.0.0.1:{proxy.port}"}), add_node([counter()])
    client = Client(old)
    proxy.passing.clear()
    lost = client.try_send("counter.add", event_id="cut off")
    assert lost.json()["code"] == "outcome_unknown" and leader_of([new]) is new
    assert on(new, client).send("counter.add")["data"]["count"] == 1
    with pytest.raises(OSError):
        client.http.post(f"{old.url}/v1/events", json=event("counter.report"), timeout=1)
    wait_until(lambda: status(old)["problems"] == ["this node knows of no leader"])
    proxy.passing.set()
    assert [client.send("counter.add", event_id="cut off")["data"]["count"] for _ in range(2)] == [2, 2]


def test_secrets_inboxes_and_stream_positions_work_on_every_node(add_node):
    nodes, chance = [add_node() for _ in range(3)], random.Random(1)
    poller, after, polled, streamed = Agent(nodes[1]), None, [], []
    for number in range(30):
        sender = on(chance.choice(nodes), Client(chance.choice(nodes)))
        sender.send_all([post(str(number))])
        assert texts(sender) == [str(number)]
        poller.url = chance.choice(nodes).url
        polled += poller.poll()
        with Client(chance.choice(nodes), poller.id, secret=poller.secret).stream(after or 0, pattern="channel.*") as stream:
            streamed += stream.take(1)
            after = streamed[-1]["seq"]
    wait_for_all(nodes)
    for events in polled + poller.poll(), streamed:
        assert [each["payload"]["content"]["text"] for each in events] == [str(number) for number in range(30)]
    with Client(nodes[1], "held").stream():
        assert Client(nodes[2], anonymous=True).post("/v1/agents", {"agent_id": "held"}).status_code == 409


def test_pipelined_unsaved_and_very_large_events_and_files_pass_through_followers(add_node):
    nodes = [add_node() for _ in range(3)]
    sender, large = Client(nodes[1]), random.Random(1).randbytes(3 << 20)
    with on(nodes[2], sender).stream(pattern="demo.*") as stream, sender.socket() as socket:
        for number in range(500):
            socket.write("send", event=event("demo.step", {"n": number}, save=number % 2 == 0))
        assert [each["payload"]["n"] for each in stream.take(500)] == list(range(500))
    sender.send_all([post(large.hex())])
    file_id = sender.http.post(f"{sender.url}/v1/files?filename=a.bin", data=large).json()["file_id"]
    assert on(nodes[2], sender).get(f"/v1/files/{file_id}").content == large
    assert sender.send("thread.channel_messages.retrieve", {"channel": "general"})["data"]["messages"][0]["content"]["text"] == large.hex()


def test_a_hot_load_reaches_every_node_and_a_clean_stop_hands_the_lead_on_at_once(add_node):
    nodes = [add_node([counter()], {"lease_seconds": 60}) for _ in range(3)]
    client, operator = Client(nodes[2]), Operator(nodes[1])
    operator.text("mod", "load", COUNTERS[2], "--name", "counter")
    wait_until(lambda: len({Operator(node).mods()["counter"]["digest"] for node in nodes}) == 1)
    assert "node0: leader" in operator.text("status") and "node1 (this one): " in operator.text("status")
    assert "ask node0" in operator.refusal("mod", "logs", "counter")
    nodes[0].stop()
    assert nodes[0].process.returncode == 0 and client.send("counter.add")["data"]["version"] == 2
    Operator(nodes[2]).text("mod", "rollback", "counter")
    assert client.send("counter.add")["data"]["version"] == 1


def test_new_absent_and_cut_off_nodes_catch_up_from_a_snapshot_and_the_stream_is_trimmed(add_node, nats, tmp_path):
    def add(**cluster):
        return add_node(cluster={"snapshot_after": "200KB", **cluster}, heartbeat_interval=0)

    proxy, chance = Proxy(nats.ports[0]), random.Random(1)
    leader, absent, cut_off = add(), add(), add(nats=f"127.0.0.1:{proxy.port}")
    client = Client(leader)
    file_id = client.http.post(f"{client.url}/v1/files?filename=a.txt", data="early").json()["file_id"]
    absent.kill()
    proxy.passing.clear()
    wait_until(lambda: len(status(leader)["cluster"]["nodes"]) == 1)
    for _ in range(700):
        client.send_all([post(chance.randbytes(300).hex())])
    wait_until(lambda: nats.stream(add_node.name)["state"]["first_seq"] > 400)
    absent.start()
    proxy.drop_connections()
    proxy.passing.set()
    wait_until(lambda: cut_off.log.count("is running") == 2, timeout=30)
    nodes = [leader, absent, cut_off, add()]
    wait_until(
        lambda: (
            len({node["last_seq"] for node in status(leader)["cluster"]["nodes"]}) == 1 and len(status(leader)["cluster"]["nodes"]) == 4
        ),
        30,
    )
    assert all("snapshot" in node.log for node in nodes[1:]) and len({stored(node, tmp_path) for node in nodes}) == 1
    assert len(texts(on(nodes[3], client))) == 700 and on(nodes[3], client).get(f"/v1/files/{file_id}").text == "early"


def test_a_single_nodes_folder_becomes_a_cluster_whole_and_can_leave_it(own_network, add_node):
    single, stranger = own_network(["workspace.messaging", counter()]), own_network()
    client = Client(single)
    client.send_all([post("from before"), event("counter.add")])
    file_id = client.http.post(f"{client.url}/v1/files?filename=a.txt", data="a file").json()["file_id"]
    Operator(single).swap(2)
    single.stop()
    stranger.stop()
    first, second = add_node(single.settings["mods"], data=single.data), add_node(single.settings["mods"])
    assert "holds another network" in failure_to_start(add_node, data=stranger.data)
    first.kill()
    moved = on(second, client)
    wait_until(lambda: leader_of([second]))
    assert texts(moved) == ["from before"] and moved.get(f"/v1/files/{file_id}").text == "a file"
    assert [moved.send("counter.add")["data"][key] for key in ("version", "count")] == [2, 3]
    second.stop()
    assert "--leave-cluster" in modhost("run", single.config, "--data-dir", second.data).stderr
    alone = own_network(single.settings["mods"], data=second.data, arguments=["--leave-cluster"])
    assert (
        on(alone, client).send("counter.add")["data"]["count"] == 4 and json.loads(Operator(alone).text("verify", "--json"))["blobs"] == 1
    )


def test_a_server_that_does_not_sync_is_refused_and_so_is_not_knowing(add_node, tmp_path):
    assert "nats_syncs_every_write" in failure_to_start(add_node, cluster={"monitors": None})
    with NatsServers(tmp_path / "lax", sync="2m") as lax:
        assert "acknowledges writes before they are on disk" in failure_to_start(add_node, cluster=lax.settings())
        assert "none that answers" in failure_to_start(add_node, cluster={"monitors": "http://127.0.0.1:1"})
        assert Client(add_node(cluster=lax.settings(monitors=None, nats_syncs_every_write=True))).send("demo.note")["seq"]


def test_credentials_and_tls(add_node, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-out", certificate, "-keyout", key]
    subprocess.run([*request, *extensions], check=True, capture_output=True)
    further = 'authorization { user: node, password: "a secret" }\n'
    further += f'tls {{ cert_file: "{certificate}", key_file: "{key}", ca_file: "{certificate}", verify: true }}'
    with NatsServers(tmp_path / "nats", further=further) as guarded:
        section = guarded.settings(
            user="node", password="${PASSWORD}", ca_file=str(certificate), cert_file=str(certificate), key_file=str(key)
        )
        node = add_node(cluster=section, environment={"PASSWORD": "a secret"})
        assert Client(node).send("demo.note")["seq"] and "a secret" not in node.log + json.dumps([status(node), node.health()])
        assert "authorization" in failure_to_start(add_node, cluster=section, environment={"PASSWORD": "wrong"})
        assert "certificate" in failure_to_start(add_node, cluster=section | {"ca_file": None}, environment={"PASSWORD": "a secret"})


def test_a_node_that_starts_with_an_outdated_file_does_not_undo_a_reload(add_node):
    leader, other = (add_node([counter(config={"label": "old"})]) for _ in range(2))
    leader.write_config(mods=[counter(config={"label": "new"})])
    Operator(leader).text("reload")
    other.restart()
    assert Client(other).send("counter.add")["data"]["label"] == "new" and "moved on from" in other.log


def test_a_message_of_an_earlier_term_voids_the_present_one(add_node, nats):
    nodes = [add_node([counter()]) for _ in range(2)]
    client, stream = Client(nodes[1]), f"modhost-{add_node.name}"
    client.send("counter.add")
    beat_of_first_term = nats.request(f"$JS.API.DIRECT.GET.{stream}", b'{"seq": 2}')
    nodes[0].stop()
    wait_until(lambda: "leads the cluster" in nodes[1].log)
    nodes[0].start()
    nats.request(f"modhost.{add_node.name}.commits", beat_of_first_term)
    wait_until(lambda: "lost the lead" in nodes[1].log)
    wait_until(lambda: client.try_send("counter.add", event_id="second").ok)
    assert on(nodes[0], client).send("counter.add")["data"]["count"] == 3


def test_nodes_that_start_together_wait_for_their_new_stream_to_elect_a_leader(own_network, tmp_path):
    with NatsServers(tmp_path / "nats", 3) as nats, ThreadPoolExecutor(3) as pool:
        for name in "abcde":
            sections = [nats.settings(name=name, node=f"node{number}") for number in range(3)]
            nodes = list(pool.map(lambda section: own_network(cluster=section), sections))
            assert Client(leader_of(nodes)).send("demo.note")["seq"]
            for node in nodes:
                node.kill()


def test_the_example_starts_three_and_three_and_stops_them_all(tmp_path):
    ports = {name: str(free_port()) for name in ("PORT", "NATS_PORT", "ROUTE_PORT", "MONITOR_PORT")}
    environment = os.environ | ports | {"PATH": f"{Path(SERVER).parent}:{NATS_SERVER.parent}:{os.environ['PATH']}"}

    def on_node(number, *arguments):
        return modhost(*arguments, env=environment | {"MODHOST_URL": f"http://127.0.0.{number}:{ports['PORT']}", "XDG_DATA_HOME": tmp_path})

    def nodes():
        result = modhost("status", "--json", "--data-dir", tmp_path / "modhost-data/node3")
        return result.returncode == 0 and sorted(node["name"] for node in json.loads(result.stdout)["cluster"]["nodes"])

    with subprocess.Popen([ROOT / "examples/cluster/start"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as example:
        try:
            wait_until(lambda: nodes() == ["node1", "node2", "node3"], timeout=90)
            wait_until(lambda: on_node(1, "send", "demo.note", "--visibility", "public", "text=across").returncode == 0)
            wait_until(lambda: "across" in on_node(2, "tail", "demo.*", "--after", "0", "--count", "1").stdout)
        finally:
            example.terminate()
        # The pipe closes only when the last of the six has gone.
        example.communicate(timeout=30)
    assert example.returncode == 0
