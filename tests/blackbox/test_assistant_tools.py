"""The assistant's tools, and who may use which."""

import json
import os

import pytest

from assistant import GROUPS, User, assistant
from manual import blocks, serving
from model import KEY, Gate, Model, call
from network import ROOT, SERVER, modhost, wait_until
from scripted import scripted
from web import WebServer

FOR_ALL = {"web_fetch", "memory_set", "memory_get", "memory_delete", "memory_list", "remember", "recall", "forget"}
FOR_DEVELOPERS = {
    *["file_read", "file_write", "file_list", "file_search", "list_dir", "project_current", "project_list", "project_switch"],
    *["cron_create", "cron_get", "cron_list", "cron_enable", "cron_disable", "subagent_delegate", "subagent_list"],
}
FOR_ADMINS = {"shell_exec", "project_register", "cron_delete"}
SUPPORT = """\ufeffid: support\r
name: Support\r
routes: ["channel:support", "help*"]\r
model: small-model\r
identity: {name: Helper, emoji: "🛟"}\r
system_prompt: Answer about billing.\r
tools: {deny: [shell_exec, recall, "mod:workspace.wiki"]}\r
skills: [billing]\r
subagent_allow: [operator]\r
"""


@pytest.fixture(scope="module")
def server():
    with Model() as server:
        yield server


@pytest.fixture
def model(server):
    server.script, server.asked = [], []
    return server


@pytest.fixture(scope="module")
def site(server):
    def respond(exchange):
        if exchange.path == "/away":
            return exchange.reply(status=302, location=f"{server.url}/v1/models")
        exchange.reply("é" * 20_000, 404 if exchange.path == "/absent" else 200)

    with WebServer(respond) as site:
        yield site


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    texts = {
        "secret.txt": "outside",
        "workspace/app/main.py": "import os\nprint('needle')\n",
        "workspace/.git/config": "needle",
        "library/personas/a-general.yaml": "id: general\nname: General\n",
        "library/personas/support.yml": SUPPORT,
        "library/subagents/operator.yaml": "{id: operator, name: Operator, description: Runs things, system_prompt: Do it.}",
        "library/skills/billing/SKILL.md": "\ufeff---\r\ndescription: Refunds\r\n---\r\nRefund within 30 days.\r\n",
        "library/skills/plain/SKILL.md": "No front matter.",
        "library/skills/hidden/SKILL.md": "---\nname: deploy\ndisable-model-invocation: true\n---\nDeploy carefully.",
        "library/skills/has/SKILL.md": "---\nmetadata: {openfang: {requires: {bins: [sh], anyBins: [absent, ls]}}}\n---\nUse the shell.",
        "library/skills/lacks/SKILL.md": "---\nmetadata: {openclaw: {requires: {bins: [absent], env: [TOKEN]}}}\n---\nNever shown.",
        "library/skills/broken/SKILL.md": "---\nname: [\n---\nNever shown.",
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    (root / "workspace/link").symlink_to("../secret.txt")
    return root


@pytest.fixture(scope="module")
def network(start_network, server, site, files):
    grants = {
        "hosts": [site.host],
        "folders": {"workspace": str(files / "workspace"), "library": {"path": str(files / "library"), "read_only": True}},
        "commands": {"shell": {"run": ["sh", "-c"], "folder": "workspace", "time_ms": 1_000}},
    }
    network = start_network(["workspace.wiki", scripted("unlisted"), assistant(server, grants=grants)], agent_groups=GROUPS)
    user = User(network)
    wait_until(lambda: user.get("/v1/mods/assistant/skills").ok)
    return network


def is_refused(result):
    return result.startswith("Error:") and "not available" in result


def test_each_role_is_offered_its_tools_and_refused_the_rest(network, model, files):
    for group, expected in (None, FOR_ALL), ("developer", FOR_ALL | FOR_DEVELOPERS), ("admin", FOR_ALL | FOR_DEVELOPERS | FOR_ADMINS):
        others = sorted((FOR_DEVELOPERS | FOR_ADMINS | {"play", "web_browse", "invented"}) - expected)
        results = User(network, group).results(model, *(call(name, cmd="touch ran", path="ran", content="") for name in others))
        assert all(map(is_refused, results)) and {name for name in model.tools() if "wiki" not in name} == expected
    assert not (files / "workspace/ran").exists()
    User(network).rest("POST", "cron", {"schedule": "* * * * *", "task": "go"}, status=403)


def test_roles_can_be_set_and_tools_are_off_until_granted(own_network, model):
    roles = {"mod:unlisted": ["guest"], "memory_*": [], "memory_get": ["*"], "shell_exec": ["guest"], "file_*": ["guest"]}
    user = User(own_network([scripted("unlisted"), assistant(model, roles=roles)]))
    played, fetched = user.results(model, call("play", unlisted=["context", "answer"]), call("web_fetch", url="http://127.0.0.1:9/"))
    assert json.loads(played)["results"][0]["sender"][0] == user.id and 'hosts: ["127.0.0.1:9"]' in fetched
    assert model.tools() == {"play", "memory_get", "web_fetch", "remember", "recall", "forget"}


def test_another_mods_tool_runs_with_the_users_own_rights(network, model):
    author, other = User(network), User(network)
    author.results(model, call("create_wiki_page", page_path="plan", title="Plan", content="mine"))
    edited, read = other.results(model, call("edit_wiki_page", page_path="plan", content="theirs"), call("get_wiki_page", page_path="plan"))
    assert edited.startswith("Error:") and "mine" in read and author.id in read


def test_files_stay_within_the_current_project(network, model, files):
    user = User(network, "admin")
    escapes = [
        call(name, path=path, content="x") for name in ("file_read", "file_write") for path in ("../secret.txt", "link", "/library/x")
    ]
    assert all(result.startswith("Error:") for result in user.results(model, *escapes)) and (files / "secret.txt").read_text() == "outside"
    looks = (
        call("file_search", pattern="ne+dle"),
        call("file_list", glob="**/*.py"),
        call("list_dir"),
        call("file_read", path="app/main.py", from_line=2),
    )
    assert user.results(model, *looks) == ["app/main.py:2: print('needle')", "app/main.py", ".git/\napp/\nlink", "print('needle')\n"]

    registrations = [call("project_register", project_id="app", path=path) for path in ("..", "absent", "app")]
    assert [result.startswith("Error:") for result in user.results(model, *registrations)] == [True, True, False]
    steps = (
        call("project_switch", project_id="app"),
        call("file_write", path="new/note.txt", content="é"),
        call("shell_exec", cmd="cat *; exit 2", cwd="new"),
    )
    assert user.results(model, *steps)[-1] == "é\n[exit code 2]" and (files / "workspace/app/new/note.txt").read_text() == "é"
    assert user.results(model, call("shell_exec", cmd="sleep 30"))[0].endswith("[stopped at the time limit]")
    assert (user.rest("GET", "projects")["current"], User(network, "admin").rest("GET", "projects")["current"]) == ("app", "default")


def test_a_fetch_is_cut_and_never_reaches_the_models_own_server(network, model, site):
    page, absent, *own = User(network).results(
        model, *(call("web_fetch", url=url) for url in (site.url, f"{site.url}/absent", model.url, f"{site.url}/away"))
    )
    assert page == "é" * 8_000 + "\n[cut after 8000 characters]" and absent.startswith("[status 404]")
    assert own == ["Error: that host is for the assistant's own use"] * 2


def test_facts_are_ranked_forgotten_and_put_in_the_prompt(network, model):
    user = User(network)
    facts = [
        "The user likes the colour green",
        "The user's dog is called Biscuit",
        "The user walks dogs in the park on Sundays",
        "住所は東京都",
    ]
    user.results(model, *(call("remember", fact=fact) for fact in facts + facts[:1]))
    assert [each["fact"] for each in user.rest("GET", "facts", query="what is the dog called?")["facts"]][:1] == [facts[1]]
    assert [[each["fact"] for each in user.rest("GET", "facts", query=query)["facts"]] for query in ("walking", "東京", "cats")] == [
        [],
        [facts[3]],
        [],
    ]
    kept = user.rest("GET", "facts")["facts"]
    assert len(kept) == 4 and user.results(model, call("forget", fact_id=kept[-1]["fact_id"])) == ['{"deleted":true}']
    user.chat("hello", conversation="another")
    assert "Biscuit" in model.instructions() and "green" not in model.instructions()
    user.chat("hello", conversation="helpdesk")
    assert "Biscuit" not in model.instructions()


def test_personas_are_routed_to_and_enforced(network, model, files):
    user = User(network, "admin")
    forbidden = call("shell_exec", cmd="touch ran"), call("list_wiki_pages"), call("subagent_delegate", subagent_id="summarizer", task="x")
    for way in {"conversation": "helpdesk"}, {"persona": "support"}, {}:
        assert all(map(is_refused, user.results(model, *forbidden, **way))) and model.asked[-1]["model"] == "small-model"
        assert (
            all(text in model.instructions() for text in ("Helper 🛟", "about billing", "within 30 days"))
            and "front matter" not in model.instructions()
        )
    assert not (files / "workspace/ran").exists()
    user.rest("POST", "chat", {"message": "hi", "persona": "absent"}, status=404)
    assert user.chat("hi", conversation="other") and model.asked[-1]["model"] == "test-model" and "shell_exec" in model.tools()


def test_skills_reach_the_prompt_if_they_are_eligible(network, model):
    user = User(network)
    skills = {skill["name"]: skill["lacks"] for skill in user.rest("GET", "skills")["skills"]}
    assert (
        skills == {"billing": [], "plain": [], "deploy": [], "has": [], "lacks": ["absent", "TOKEN"]}
        and "skills/broken/SKILL.md" in network.log
    )
    user.chat("hello")
    assert all(text in model.instructions() for text in ("Refund within 30 days.", "No front matter.", "Use the shell."))
    assert "Never shown" not in model.instructions() and "Deploy carefully" not in model.instructions()
    user.chat("/deploy now")
    assert "Deploy carefully" in model.instructions()


def test_an_edit_of_the_library_takes_effect_unless_it_is_wrong(own_network, model, tmp_path):
    (persona := tmp_path / "personas/only.yaml").parent.mkdir()
    persona.write_text("{id: only, name: Only, tool_policy: {denied: [recall]}}")
    network = own_network([assistant(model, grants={"folders": {"library": str(tmp_path)}})])
    user = User(network)
    wait_until(lambda: "personas/only.yaml: unknown field `tool_policy`" in network.log)
    user.rest("POST", "chat", {"message": "hi"}, status=409)
    persona.write_text("{id: only, name: Only, tools: {allow: []}}")
    wait_until(lambda: user.get("/v1/mods/assistant/personas").ok)
    assert user.chat("hi")["text"] == "echo: hi" and model.tools() == set()


def test_a_subagent_has_only_what_its_turn_has_and_gives_its_result_inline(network, model, files):
    shell, nested = call("shell_exec", cmd="touch ran"), call("subagent_delegate", subagent_id="summarizer", task="x")
    for group, subagent, way in (
        ("developer", "operator", {}),
        ("admin", "operator", {"persona": "support"}),
        ("admin", "code_analyzer", {}),
    ):
        model.script = [
            call("subagent_delegate", subagent_id=subagent, task="the task"),
            [shell, nested, call("list_dir")],
            "found it",
            "finished",
        ]
        news = list(User(network, group).stream_chat("private words", **way))
        assert model.said(-2)[0] == "the task" and [is_refused(result) for result in model.said(-2)[-3:]] == [True, True, False]
        assert json.loads(model.said()[-1]) == {"status": "success", "output": "found it", "output_tokens": 20}
        assert "".join(each.get("delta", "") for each in news) == "finished"
    assert not (files / "workspace/ran").exists()


def test_a_subagent_is_stopped_at_its_limits(network, model):
    user, gate = User(network, "developer"), Gate()
    for script, seconds, status in ([call("recall")] * 5, 60, "error"), ([[gate, "late"]], 1, "timeout"):
        model.script = [call("subagent_delegate", subagent_id="summarizer", task="x", timeout_seconds=seconds), *script, "finished"]
        assert user.chat("go")["text"] == "finished" and json.loads(model.said()[-1])["status"] == status
    gate.opened.set()


def test_the_example_and_the_manuals_ten_lines_give_a_working_assistant(model, tmp_path):
    (ten_lines := tmp_path / "network.yaml").write_text(blocks(ROOT / "docs/assistant.md", "yaml")[0])
    assert len(ten_lines.read_text().splitlines()) <= 10
    environment = os.environ | {"MODEL_URL": f"{model.url}/v1", "MODEL_KEY": KEY, "MODEL_NAME": "any", "XDG_DATA_HOME": str(tmp_path)}
    for number, file in enumerate([ten_lines, ROOT / "examples/assistant"]):
        with serving([SERVER, "run", file, "--port", "0", "--data-dir", tmp_path / str(number)], tmp_path, env=environment) as url:
            assert wait_until(lambda: modhost("chat", "/standup", "--url", url, env=environment).stdout) == "echo: /standup\n"
    assert "stand-up note" in model.instructions()
