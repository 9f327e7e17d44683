"""network.yaml, `modhost check`, and safe defaults."""

import hashlib
import shutil

import pytest
import requests
import yaml

from agents import Agent
from network import modhost
from scripted import SCRIPTED, scripted, stored

VALID = "network:\n  name: demo\n  mods:\n    - name: workspace.messaging\n"


@pytest.fixture
def check(tmp_path):
    def check(document, **options):
        path = tmp_path / "network.yaml"
        text = document if isinstance(document, str | bytes) else yaml.safe_dump({"network": {"name": "demo", **document}})
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return modhost("check", path, **options)

    return check


def refusal(result):
    assert result.returncode == 1, result.stdout
    return result.stderr


def test_check_lists_what_would_run_and_writes_nothing(check, tmp_path):
    result = check(VALID)
    assert (result.returncode, result.stderr) == (0, "")
    assert "http://127.0.0.1:8700" in result.stdout and "openagents.mods.workspace.messaging 1.0.0" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["network.yaml"]


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("network:\n  name: demo\n   mods: []\n", "line 3, column 8", "mapping"),
        ("network:\n\tname: demo\n", "line 2", "tab"),
        ("network:\n  name: demo\n  name: again\n", "line 3, column 3", "duplicate"),
        ("network:\n  mode: centralized\n", "line 2", "name"),
        ("network:\n  name: demo\n  storage: {engine: rocks}\n", "line 3, column 21", "fjall"),
        (
            "network:\n  name: demo\n  transports:\n    - type: http\n      config:\n        port: 99999\n",
            "line 6, column 15",
            "port number",
        ),
        ("network:\n  name: demo\n  requires_password: maybe\n", "line 3, column 22", "true or false"),
        ("network:\n  name: demo\n  host: ${NOT_SET_ANYWHERE}\n", "line 3, column 9", "NOT_SET_ANYWHERE"),
        ("network:\n  name: demo\n  mods:\n    - name: task_tracker\n      limits: {time: 5}\n", "line 5, column 16", "time_ms"),
        ("network:\n  name: demo\nexternal_access:\n  exposed_tools: x\n", "line 4", "sequence"),
        ("network:\n  name: demo\n  events:\n    order.created: {type: thing}\n", "line 4", "JSON Schema"),
    ],
    ids=lambda value: "" if "\n" in value or "line" in value else value,
)
def test_a_yaml_error_gives_its_place_and_cause(check, text, place, cause):
    message = refusal(check(text))
    assert "network.yaml" in message and place in message and cause in message


@pytest.mark.parametrize(
    "saved", [VALID.encode("utf-8-sig"), VALID.encode("utf-16"), VALID.replace("\n", "\r\n").encode()], ids=["bom", "utf-16", "crlf"]
)
def test_a_file_as_editors_save_it_reads_the_same(check, saved):
    assert check(saved).stdout == check(VALID).stdout != ""


def test_one_warning_names_the_keys_that_have_no_effect(check):
    mods = [{"name": "workspace.messaging", "config": {"max_file_sise": 1, "file_retention_days": 3}}, {"name": "games.agentworld"}]
    result = check({"require_password": True, "discovery_enabled": True, "mods": mods})
    (warning,) = [line for line in result.stderr.splitlines() if "no effect" in line]
    for expected in "require_password (nearest: requires_password)", "max_file_sise (nearest: max_file_size)", "file_retention_days":
        assert expected in warning
    assert result.returncode == 0 and "discovery_enabled" in warning and "games.agentworld" in result.stderr


def test_a_mod_is_found_by_its_name_beside_the_file(check, tmp_path):
    (tmp_path / "mods/my_mods").mkdir(parents=True)
    shutil.copy(SCRIPTED, tmp_path / "mods/my_mods/tracker.wasm")
    result = check("network: {name: demo}\nmods:\n  - {name: my_mods.tracker, config: {me: x}}\n  - {name: absent, enabled: false}\n")
    assert result.returncode == 0 and "my_mods.tracker" in result.stdout and "absent" not in result.stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b"print('hello')", "not a WebAssembly file"),
        (b"\0asm\1\0\0\0", "core Wasm module"),
        (b"\0asm\r\0\1\0", "does not export"),
        (5_000, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_mod_stops_the_start_with_its_name_and_the_cause(check, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "broken.wasm").write_bytes(SCRIPTED.read_bytes()[:content] if isinstance(content, int) else content)
    message = refusal(check({"mods": [{"name": "culprit", "path": "broken.wasm"}]}))
    assert "culprit" in message and cause in message


@pytest.mark.parametrize(
    ("mods", "cause"),
    [
        ([{"name": "workspace.mesaging"}], "workspace.messaging"),
        ([scripted("culprit", {"number": "seven"})], "culprit did not load: config: number"),
        ([scripted("culprit", {"on_load": [{"panic": "oh"}]})], "culprit did not load: it crashed"),
        ([scripted("culprit", {"on_load": ["spin"]}, limits={"load_time_ms": 100})], "culprit did not load: it ran past its time"),
        ([{"name": "workspace.messaging"}, {"name": "openagents.mods.workspace.messaging"}], "twice"),
        ([{"name": "workspace.messaging", "grants": {"show_source": False}}], "show_source: true"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mod_that_cannot_load_stops_the_start(check, mods, cause):
    assert cause in refusal(check({"mods": mods}))


def test_the_environment_reaches_a_mod_and_nothing_that_is_shown_or_stored(own_network, check):
    environment = {"PHRASE": "hidden-phrase", "STAFF_HASH": "hidden-hash"}
    on_load = [{"log": ["I know ${PHRASE}", 1]}, {"put": ["length", "$${PHRASE}"]}]
    network = own_network(
        [scripted("reader", {"on_load": on_load}), {**scripted("named"), "config": {"me": "${PHRASE}"}}],
        agent_groups={"staff": {"password_hash": "${STAFF_HASH}"}},
        environment=environment,
    )
    agent = Agent(network, password_hash="hidden-hash")
    assert agent.registration["assigned_group"] == "staff" and stored(agent, "reader", "length") == "${PHRASE}"
    assert agent.send("intercept.ask", {"hidden-phrase": ["answer"]}, "mod:named")["data"] == {"results": []}
    files = b"".join(path.read_bytes() for path in network.data.rglob("*") if path.is_file())
    assert "I know ${PHRASE}" in network.log and "hidden-" not in network.log + str(network.health()) and b"hidden-" not in files

    message = refusal(check({"mods": [scripted("culprit", {"number": "${PHRASE}"})]}, env=environment))
    assert "${PHRASE}" in message and "hidden-phrase" not in message
    assert "STAFF_HASH" in refusal(check({"agent_groups": {"staff": {"password_hash": "${STAFF_HASH}"}}}, env={"STAFF_HASH": ""}))


def test_a_published_password_is_refused_beyond_loopback_only(check):
    groups = {"admin": {"password_hash": hashlib.sha256(b"admin").hexdigest()}}
    assert check({"agent_groups": groups}).returncode == 0
    exposed = {"agent_groups": groups, "transports": [{"type": "http", "config": {"host": "0.0.0.0"}}]}
    assert "published" in refusal(check(exposed))


def test_rules_under_which_a_password_protects_nothing_are_refused(check):
    assert "no password" in refusal(check({"requires_password": True, "agent_groups": {"open": {}}}))
    assert "default group" in refusal(check({"default_agent_group": "staff", "agent_groups": {"staff": {"password_hash": "x"}}}))


def test_the_old_form_of_a_transport_is_read(check):
    assert "http://127.0.0.1:8570" in check({"transport": "websocket", "port": "8570"}).stdout


def test_a_foreign_origin_or_host_is_refused_unless_listed(own_network):
    network = own_network(http={"allowed_origins": ["https://app.example/"], "allowed_hosts": ["proxy.example"]})

    def ask(method="GET", **headers):
        reply = requests.request(method, f"{network.url}/api/health", headers=headers, timeout=20)
        return reply.status_code, reply.headers.get("Access-Control-Allow-Origin")

    assert ask() == ask(Origin=network.url) == ask(Host="localhost:1") == ask(Host="proxy.example") == (200, None)
    assert ask(Origin="https://app.example") == ask("OPTIONS", Origin="https://app.example") == (200, "https://app.example")
    for headers in {"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "rebound.example", "Origin": "http://rebound.example"}:
        assert ask(**headers) == (403, None)


def test_oversized_and_overly_deep_events_are_refused_with_the_cause(own_network):
    network = own_network(http={"max_message_size": 100_000})
    agent = Agent(network)
    assert "max_message_size" in agent.send("demo.large", {"text": "x" * 5_000_000})["error_message"]
    deep = shallow = {}
    for level in range(100):
        deep = {"next": deep}
        shallow = {**shallow, str(level): {"text": "{[{["}}
    assert "nested" in agent.send("demo.deep", deep, agent.id)["error_message"]
    assert agent.send("demo.wide", shallow, agent.id)["success"] and [event["payload"] for event in agent.poll()] == [shallow]


def test_a_misspelt_key_of_external_access_is_named(check):
    for document in VALID + "external_access: {auth_tokn: x}\n", {"external_access": {"auth_tokn": "x"}}:
        assert "external_access.auth_tokn (nearest: auth_token)" in check(document).stderr


def test_the_profile_is_read_under_network_unless_it_is_beside_it(own_network):
    network = own_network(network_profile={"name": "inner"})
    assert network.health()["network_profile"]["name"] == "conformance"
    network.config.write_text(yaml.safe_dump({"network": network.settings}))
    network.restart()
    assert network.health()["network_profile"] == {"name": "inner"}


def test_transport_keys_that_others_take_the_place_of_are_named(check):
    old = {"host": "127.0.0.1", "port": 8570, "transport": "grpc", "transport_config": {"port": 8571}}
    result = check({**old, "transports": [{"type": "http"}, {"type": "http", "config": {"port": 8572}}]})
    (warning,) = [line for line in result.stderr.splitlines() if "no effect" in line]
    assert result.returncode == 0 and all(f"network.{key} (" in warning for key in [*old, "transports[1]"])
    assert "network.port (" in check(old).stderr


def test_two_transports_on_one_address_are_refused(check):
    assert "mcp and a2a" in refusal(check({"transports": [{"type": "mcp"}, {"type": "a2a"}]}))
    assert "mcp and a2a" in refusal(check({"transports": [{"type": "mcp", "config": {"host": "0.0.0.0"}}, {"type": "a2a"}]}))
    assert check({"transports": [{"type": kind, "config": {"port": 0}} for kind in ("mcp", "a2a")]}).returncode == 0


def test_the_name_is_printed_as_text_with_only_control_characters_escaped(check):
    assert '"Zoe\u0308\\n\\u{1b}"' in check({"name": "Zoe\u0308\n\x1b"}).stdout
