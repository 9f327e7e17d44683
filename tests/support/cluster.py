"""NATS servers on loopback, and networks that are nodes on them."""

import contextlib
import copy
import socket
import subprocess
import threading
import uuid

import requests

from admin import Operator
from network import ROOT, Network, free_port, wait_until

NATS_SERVER = ROOT / "target/nats/nats-server"


class NatsServers:
    def __init__(self, folder, count=1, sync="always", further=""):
        self.folder, self.processes = folder, {}
        self.ports, self.monitor_ports, routes = ([free_port() for _ in range(count)] for _ in range(3))
        folder.mkdir(exist_ok=True)
        for number in range(count):
            others = ", ".join(f"nats://127.0.0.1:{port}" for port in routes)
            (folder / f"{number}.conf").write_text(
                f"server_name: nats{number}\nlisten: 127.0.0.1:{self.ports[number]}\nhttp: 127.0.0.1:{self.monitor_ports[number]}\n"
                f'jetstream {{ store_dir: "{folder}/{number}", sync_interval: "{sync}" }}\n{further}\n'
                + (f"cluster {{ name: test, listen: 127.0.0.1:{routes[number]}, routes: [{others}] }}" if count > 1 else "")
            )
            self.start(number)
        if count > 1:
            self.wait_until_joined()

    def wait_until_joined(self):
        """NATS 2.10 sometimes leaves a server out of its first election, until a restart."""

        def have_joined():
            with contextlib.suppress(requests.ConnectionError):
                # Only the leader lists the others.
                reports = [requests.get(f"http://127.0.0.1:{port}/jsz", timeout=10).text for port in self.monitor_ports]
                return any(report.count('"current": true') == len(reports) - 1 for report in reports)

        try:
            wait_until(have_joined)
        except AssertionError:
            for act in self.kill, self.start:
                for number in self.processes:
                    act(number)
            wait_until(have_joined, timeout=60)

    def start(self, number):
        command = [NATS_SERVER, "-c", self.folder / f"{number}.conf", "-l", self.folder / f"{number}.log"]
        self.processes[number] = subprocess.Popen(command)

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number].wait()

    def settings(self, ports=None, **further):
        """The `cluster` section of a network.yaml."""
        return {
            "nats": ", ".join(f"nats://127.0.0.1:{port}" for port in ports or self.ports),
            "monitors": ", ".join(f"http://127.0.0.1:{port}" for port in self.monitor_ports),
            **further,
        }

    def request(self, subject, body):
        with socket.create_connection(("127.0.0.1", self.ports[0]), timeout=10) as connection, connection.makefile("rb") as lines:
            connection.sendall(
                b'CONNECT {"headers": true}\r\nSUB reply 1\r\nPUB %s reply %d\r\n%s\r\n' % (subject.encode(), len(body), body)
            )
            kind, *_, headers, whole = next(line for line in lines if b"MSG reply" in line).split()
            return lines.read(int(whole))[int(headers) if kind == b"HMSG" else 0 :]

    def stream(self, name):
        number = next(number for number, process in self.processes.items() if process.poll() is None)
        accounts = requests.get(f"http://127.0.0.1:{self.monitor_ports[number]}/jsz?streams=true", timeout=10).json()["account_details"]
        return next(stream for account in accounts for stream in account["stream_detail"] if stream["name"] == f"modhost-{name}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for number in self.processes:
            self.kill(number)


class Proxy:
    """Passes connections on to a port. While it is cut, it holds their bytes back, as a broken network does."""

    def __init__(self, port):
        self.listener, self.target, self.passing = socket.create_server(("127.0.0.1", 0)), port, threading.Event()
        self.port, self.connections = self.listener.getsockname()[1], []
        self.passing.set()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near, _ = self.listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", self.target))
            except OSError:
                near.close()
                continue
            self.connections += near, far
            for source, sink in (near, far), (far, near):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.copy, args=(source, sink), daemon=True).start()

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.passing.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def status(node):
    return Operator(node).http.get(f"{node.url}/admin/status", timeout=20).json()


def leader_of(nodes):
    """Once they agree on one of themselves."""

    def agreed():
        names = {status(node)["cluster"]["leader"] for node in nodes}
        return next((node for node in nodes if names == {node.settings["cluster"]["node"]}), None)

    return wait_until(agreed, timeout=30)


def wait_for_all(nodes):
    """Until each has all that the leader had."""
    last_seq = status(leader_of(nodes))["log"]["last_seq"]
    wait_until(lambda: all(status(node)["log"]["last_seq"] >= last_seq for node in nodes), timeout=30)


class Follower(Network):
    """A node that sends all its work to a leader of its own, for running any test through one."""

    def __init__(self, folder, mods, settings, nats):
        # So long that no busy machine moves the lead.
        cluster = nats.settings(name=uuid.uuid4().hex, lease_seconds=60)
        (folder / "leader").mkdir()
        self.leader = Network(folder / "leader", mods, copy.deepcopy(settings) | {"cluster": cluster | {"node": "leader"}})
        try:
            super().__init__(folder, mods, settings | {"cluster": cluster | {"node": "follower"}})
        except RuntimeError:
            self.leader.kill()
            raise

    def close(self):
        super().close()
        self.leader.close()
