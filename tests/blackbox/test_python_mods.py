"""Mods on the Python SDK, built by `modhost mod build` and run by the server. See tests/mods/python/probe."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from websockets.sync.server import serve

from admin import Operator
from network import ROOT, SERVER, modhost, wait_until
from v1 import Client, event


def build(project):
    built = modhost("mod", "build", cwd=project)
    assert built.returncode == 0, built.stderr
    return built.stdout.splitlines()[-1]


def build_copy(path, folder):
    return build(shutil.copytree(ROOT / path, folder / "project", ignore=shutil.ignore_patterns(".modhost", "mods")))


class Site(BaseHTTPRequestHandler):
    """Redirects to the URL after `/to?`, and echoes any other request."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        reply = json.dumps({"body": body, "token": self.headers.get("authorization")}).encode()
        self.send_response(307 if self.path.startswith("/to?") else 200)
        self.send_header("location", self.path.removeprefix("/to?"))
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hosts():
    """Servers on loopback, by their part in the tests."""
    servers = {name: ThreadingHTTPServer(("127.0.0.1", 0), Site) for name in ("site", "other", "ungranted")}
    servers["echo"] = serve(lambda socket: socket.send(socket.recv().upper()), "127.0.0.1", 0)
    for server in servers.values():
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield {name: f"127.0.0.1:{server.socket.getsockname()[1]}" for name, server in servers.items()}
    for server in servers.values():
        server.shutdown()


class Probe:
    def __init__(self, network):
        self.network, self.client, self.operator = network, Client(network), Operator(network)

    def run(self, code):
        return self.client.send("probe.run", {"code": code})["data"]["result"]

    def value(self, expression):
        return self.run(f"result = {expression}")

    def failure(self, code):
        """What the log says of code that must fail."""
        assert self.client.try_send("probe.run", {"code": code}).status_code >= 500
        return self.log().rpartition("run failed")[2]

    def log(self):
        return self.operator.text("mod", "logs", "probe")

    def trap(self):
        assert "sleep" in self.failure("self.items.append('lost'); import time; time.sleep(1)")
        assert self.value("self.network.load_reason") == "recover"

    def reload(self, **config):
        self.network.settings["mods"][0]["config"] = config
        self.network.write_config()
        self.operator.text("reload")

    def job(self, code):
        key = self.value("str(uuid.uuid4())")
        self.run(f"await self.network.start_job({key!r}, self.work, {code!r})")
        return wait_until(lambda: [e["payload"] for e in self.client.history("probe.ended") if e["payload"]["key"] == key])[0]

    def output(self, code):
        end = self.job(code)
        assert end["outcome"] == "done", (end, self.log())
        return end["output"]


@pytest.fixture(scope="module")
def probe(start_network, tmp_path_factory, hosts):
    folder = tmp_path_factory.mktemp("probe")
    (folder / "notes").mkdir()
    grants = {
        "hosts": [hosts[name] for name in ("site", "other", "echo")],
        "folders": {"notes": str(folder / "notes")},
        "commands": {"cat": {"run": [shutil.which("cat")]}},
    }
    entry = {"name": "probe", "path": build_copy("tests/mods/python/probe", folder)}
    return Probe(start_network([entry | {"grants": grants}, "task_tracker"]))


VALUES = """[
    (1, [2]), {3, 4}, frozenset({(5,)}), {6: 'a', (7, 8): None}, {'$set': 1}, b'\\xff', float('inf'), 2**80, 1.0, 'é\\ud800',
    Point(1, ('a',)), Pair(1, 2), Colour.RED, collections.Counter('aab'), collections.defaultdict(list, a=[1]),
    collections.deque([1], 5), collections.OrderedDict(a=1), decimal.Decimal('1.10'), uuid.UUID(int=7), datetime.date(2030, 1, 2),
    datetime.datetime(2030, 1, 2, 3, tzinfo=datetime.UTC), datetime.time(1, 2), datetime.timedelta(1, 2, 3),
]"""


def test_attributes_come_back_as_they_were_after_a_trap_a_reload_and_a_crash(probe):
    probe.run(f"self.items[:] = {VALUES}; self.in_class.append(1); self.gone = 1")
    probe.run("del self.gone")
    expected = [probe.value(f"ascii({VALUES})"), [1], False]
    for upset in probe.trap, lambda: probe.reload(greeting="Hey"), probe.network.crash:
        upset()
        assert probe.value("[ascii(self.items), self.in_class, hasattr(self, 'gone')]") == expected
    probe.run("self.items = []")


def test_what_only_on_load_sets_follows_the_config_and_the_code(probe):
    probe.run("self.items = [1, 2]")
    probe.reload(greeting="Hi", on_load="self.added = {'new'}", on_restore="self.total = sum(self.items)")
    assert probe.value("[self.greeting, self.added, self.total, self.items]") == ["Hi", ["new"], 3, [1, 2]]
    stored = probe.operator.text("mod", "state", "probe")
    assert "self.items" in stored and not re.search(r"self\.(greeting|added|total|word|cache|net)", stored)
    assert "unloading" in probe.network.log


def test_a_migration_can_move_data_to_another_attribute(probe):
    probe.run("self.old = [1]")
    probe.reload(on_load="self.new = set()", on_restore="if hasattr(self, 'old'): self.new = set(self.old); del self.old")
    probe.trap()
    assert probe.value("[self.new, hasattr(self, 'old')]") == [[1], False]


def test_a_read_writes_nothing(probe):
    assert probe.client.send("probe.run", {"code": "self.cache[1] = lambda: 0; self.items = list(self.items)"}).get("seq") is None
    assert probe.client.send("probe.run", {"code": "self.count += 1"})["seq"]


def test_a_handler_that_raises_leaves_no_trace(probe):
    probe.run("self.items = [{'n': 1}]")
    code = "self.items[0]['n'] = 2; self.extra = 1; del self.greeting; raise modhost.Conflict('no')"
    assert probe.client.try_send("probe.run", {"code": code}).status_code == 409
    probe.client.send("probe.listen", {"code": code})
    assert probe.value("[self.items, hasattr(self, 'extra'), hasattr(self, 'greeting')]") == [[{"n": 1}], False, True]


def test_an_event_that_a_later_mod_refuses_leaves_no_trace(probe):
    probe.run("self.heard = []; await self.network.subscribe('task_tracker.close', self.hear)")
    assert probe.client.try_send("task_tracker.close", {"task_id": 99}).status_code == 404
    assert probe.value("[self.heard, self.network.load_reason]") == [[], "recover"]


@pytest.mark.parametrize("value", ["lambda: 0", "[object()]", "re.compile('a')", "'a' * (3 << 20)", "[]; self.odd.append(self.odd)"])
def test_a_value_that_cannot_be_stored_names_its_attribute(probe, value):
    assert "self.odd cannot be stored" in probe.failure(f"self.odd = {value}")
    assert probe.value("hasattr(self, 'odd')") is False


def test_a_traceback_shows_the_source_in_the_log_and_not_to_the_sender(probe):
    reply = probe.client.try_send("probe.divide", {"by": 0})
    assert reply.status_code >= 500 and "ZeroDivision" not in reply.text and "mod.py" not in reply.text
    assert re.search(r'File "mod.py", line \d+, in divide.*1 / event.payload\["by"\].*ZeroDivisionError', probe.log(), re.S)


def test_subscriptions_outlast_their_instance(probe):
    probe.run("self.heard = []; await self.net.subscribe('late.*', self.hear); await self.net.unsubscribe('probe.news', self.hear)")
    probe.trap()
    probe.client.send_all([event("late.news"), event("probe.news")])
    assert probe.value("self.heard") == ["late.news"]
    assert "not a method of the mod" in probe.failure("await self.network.subscribe('a.*', lambda event: None)")


def test_imports_and_asyncio_work_or_say_why_not(probe):
    assert probe.client.send("probe.csv")["data"] == {"row": ["a", "b"], "year": 2030}
    assert "imports by name" in probe.failure("import wave")
    assert probe.value("await asyncio.gather(asyncio.sleep(0, 1), asyncio.sleep(0, 2))") == [1, 2]
    for waiting in "await asyncio.sleep(1)", "await asyncio.Event().wait()", "asyncio.create_task(asyncio.sleep(1))":
        assert "set a timer, or start a job" in probe.failure(waiting)
    assert "expected a str" in probe.failure("await self.emit_event('probe.news', target_id=7)")


def test_each_instance_draws_other_random_numbers(probe):
    drawn = set()
    for _ in range(2):
        probe.trap()
        drawn.add(probe.value("random.random()"))
    assert len(drawn) == 2


def test_a_guard_rewrites_and_rejects(probe):
    probe.client.send("chat.said", {"text": "hi"})
    refusal = probe.client.try_send("chat.said", {"text": "spam"})
    assert (refusal.status_code, refusal.json()["data"]) == (403, {"word": "spam"})
    assert [each["payload"] for each in probe.client.history("chat.*")] == [{"text": "HI"}]


def test_payloads_are_checked_against_their_types(probe):
    assert probe.client.try_send("probe.run", {"code": 1}).json()["detail"] == "code: expected string"
    assert probe.client.try_send("probe.run", {}).json()["detail"] == "code: is required"
    assert probe.client.try_send("probe.typed", {}).status_code == 422
    assert probe.client.post("/v1/mods/probe/run", {"code": "result = event.agent_id"}).json()["result"] == probe.client.id


def test_tables_keep_their_order_over_many_pages(probe):
    table = "table = modhost.Table('rows', key=(str, int))\n"
    probe.run(table + "for name in 'a', 'a b', 'a!':\n for n in range(200): table[name, n] = Point(n)\ndel table['a', 10]")
    assert probe.run(table + "result = list(table)") == [
        [name, n] for name in ("a", "a b", "a!") for n in range(200) if (name, n) != ("a", 10)
    ]
    rows = probe.run(table + "result = [row.x for _, row in table.items(prefix=('a b',), after=('a b', 8), reverse=True)]")
    assert rows == list(range(199, 8, -1))
    assert probe.run(table + "result = [key for key, _ in table.items(after=('a', 8), before=('a', 12))]") == [["a", 9], ["a", 11]]


def test_timers_the_directory_and_questions(probe):
    probe.run("self.heard = []; await self.network.set_timer('a', 0.01, 'probe.due', {'n': 1})")
    probe.client.send("probe.due", {"n": "forged"})
    assert wait_until(lambda: probe.value("self.heard")) == [{"n": 1}]
    assert probe.value("modhost.directory.sender().id") == probe.client.id
    assert probe.value("(await self.network.ask('task_tracker', 'task_tracker.list'))['tasks']") == []


def test_a_job_sleeps_reports_and_ends(probe):
    probe.run("self.count = 0")
    assert probe.output("await asyncio.sleep(0.01); job.send('probe.said'); result = job.report('probe.progress')") == {"count": 1}
    assert len(probe.client.history("probe.said")) == 1
    assert probe.client.try_send("probe.progress").status_code == 403
    assert probe.job("1 / 0")["outcome"] == "failed" and "work failed" in probe.log()
    probe.run("await self.network.start_job('slow', self.work, 'await asyncio.sleep(60)')")
    assert probe.value(
        "[await self.net.is_job_running('slow'), await self.net.cancel_job('slow'), await self.net.is_job_running('slow')]"
    ) == [
        True,
        None,
        False,
    ]


def test_a_job_follows_redirects_to_granted_hosts_only(probe, hosts):
    def post(to):
        url = f"http://{hosts['site']}/to?http://{hosts[to]}/"
        return f"result = job.request('POST', {url!r}, body='a' * 9000, headers={{'Authorization': 'token'}}).json()"

    assert probe.output(post("site")) == {"body": "a" * 9000, "token": "token"}
    assert probe.output(post("other")) == {"body": "a" * 9000, "token": None}
    assert "network.yaml" in probe.job(post("ungranted"))["error"]


def test_a_job_uses_folders_commands_and_websockets(probe, hosts):
    assert probe.output("note = job.folder('notes') / 'a.txt'; note.write_text('é'); result = note.read_text()") == "é"
    assert probe.output("result = job.run('cat', input='purr').stdout") == "purr"
    assert probe.output(f"with job.websocket('ws://{hosts['echo']}') as socket: socket.send('hi'); result = list(socket)") == ["HI"]
    for withheld in "job.folder('other')", "job.run('other')":
        assert "network.yaml" in probe.job(withheld)["error"]


def test_memory_is_flat(probe):
    def memory_after(count):
        for _ in range(count // 1000):
            probe.client.send_all([event("probe.tick", {"text": f"{n:0500}"}) for n in range(1000)])
        return probe.operator.mods()["probe"]["memory_bytes"]

    probe.run("self.count = 0")
    assert memory_after(2_000) == memory_after(10_000)
    assert probe.value("self.count") == 12_000


def test_the_task_tracker(own_network, tmp_path):
    path = build_copy("examples/mods/python/task_tracker", tmp_path)
    network = own_network(["openagents.mods.workspace.messaging", {"name": "task_tracker", "path": path}])
    client = Client(network)
    for text in "TODO: water the plants", "good morning":
        client.send("channel.message.posted", {"content": {"text": text}}, "channel:general")
    assert client.try_send("task_tracker.assign", {"task_id": 1, "assignee": "nobody"}).status_code >= 400
    [task] = client.send("task_tracker.list", {"status": "open"})["data"]["tasks"]
    assert (task["description"], task["creator"], task["assignee"]) == ("water the plants", client.id, None)
    assert client.send("task_tracker.close", {"task_id": 1})["data"]["task"]["status"] == "closed"
    assert [each["event_name"] for each in client.history("task.*")] == ["task.created", "task.closed"]


@pytest.fixture
def project(tmp_path):
    assert modhost("mod", "new", tmp_path / "doorman", "--lang", "python").returncode == 0
    return tmp_path / "doorman"


def add_dependency(project, name, files):
    wheel, about = project.parent / f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    files[f"{about}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
    files |= {f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", f"{about}/RECORD": ""}
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    settings = project / "pyproject.toml"
    settings.write_text(settings.read_text().replace("dependencies = []", f'dependencies = ["{name} @ {wheel.as_uri()}"]'))


def test_a_new_project_takes_a_dependency_and_passes_its_test(project):
    add_dependency(project, "manners", {"manners.py": "MARK = '!'"})
    (project / "mod.py").write_text("import manners\n" + (project / "mod.py").read_text().replace('}!"', '}{manners.MARK}"'))
    tested = subprocess.run(
        [sys.executable, "-S", "-m", "unittest"], cwd=project, env=os.environ | {"MODHOST": SERVER}, capture_output=True
    )
    assert tested.returncode == 0 and b"Ran 1 test" in tested.stderr, tested.stderr.decode()
    again = modhost("mod", "build", cwd=project)
    assert again.stdout.strip().endswith("mods/doorman.wasm") and "Building" not in again.stderr


def test_the_toolchain_outlasts_a_server_and_is_installed_again_if_it_loses_a_file(project, own_network, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    # A build that stops at a missing dependency has made the toolchain, and spares the compile.
    add_dependency(project, "manners", {"manners.py": ""})
    wheel = next(tmp_path.glob("*.whl"))
    hidden = wheel.rename(tmp_path / "hidden")
    assert "Installing" in modhost("mod", "build", cwd=project).stderr
    module = next(cache.rglob("componentize_py/__init__.py"))

    # Wasmtime leaves this mark in the folder that it clears of other files, which it does after its first compile.
    own_network(["openagents.mods.workspace.messaging"])
    assert wait_until(lambda: next(cache.rglob(".cleanup.*"), None)).parent not in module.parents
    assert "Installing" not in modhost("mod", "build", cwd=project).stderr

    module.unlink()
    hidden.rename(wheel)
    assert build(project).endswith("doorman.wasm")


def build_failure(project, source):
    (project / "mod.py").write_text(source)
    built = modhost("mod", "build", cwd=project)
    assert built.returncode == 1 and len(built.stderr) < 1000, built.stderr
    return built.stderr


def test_a_build_shows_a_syntax_error_and_names_native_dependencies(project):
    add_dependency(project, "quick", {"quick/__init__.py": "", "quick/core.so": ""})
    said = build_failure(project, "def broken(:\n")
    assert re.search(r'cannot run native code.*: quick.*File "mod.py", line 1.*def broken.*SyntaxError', said, re.S)


def test_a_build_needs_a_mod_class(project):
    assert "must have one subclass of modhost.BaseMod" in build_failure(project, "import modhost\n")


def test_the_manual_quotes_code_that_is_tested():
    sources = ["templates/python/mod.py", "templates/python/tests/test_hello.py", "examples/mods/python/task_tracker/mod.py"]
    texts = [(ROOT / path).read_text() for path in sources]
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert examples and [each for each in examples if not any(each in text for text in texts)] == []
