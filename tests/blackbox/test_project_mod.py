import random

import pytest

from agents import Agent
from replies import ok, refusal

MIB = 1 << 20
TEMPLATES = {"solo": [], "red": ["red"], "both": ["red", "blue"]}


def start_with(own_network, limit=1000):
    templates = {name: {"agent_groups": groups} for name, groups in TEMPLATES.items()}
    mod = {"name": "openagents.mods.workspace.project", "config": {"max_concurrent_projects": limit, "project_templates": templates}}
    groups = {"red": {"password_hash": "red", "metadata": {"agents": ["listed"]}}, "blue": {"password_hash": "blue"}}
    return own_network([mod], agent_groups=groups)


@pytest.fixture
def network(own_network):
    return start_with(own_network)


def try_start(agent, template="solo", **fields):
    return agent.send("project.start", {"template_id": template, "goal": "Goal", **fields})


def start(agent, template="solo", **fields):
    return ok(try_start(agent, template, **fields))["project_id"]


def ask(agent, name, project, **fields):
    return agent.send(f"project.{name}", {"project_id": project, **fields})


def test_lists_agree_with_a_scan_however_members_came_by_their_access(network):
    chance, projects = random.Random(1), []
    groups = {Agent(network, password_hash=group): group for group in ["red", "red", "blue", None, None]}
    for _ in range(150):
        named, template = chance.choices(list(groups), k=chance.randint(1, 3)), chance.choice(list(TEMPLATES))
        project = start(named[0], template, collaborators=[agent.id for agent in named[1:]])
        ending, status = chance.choice([(None, "running"), ("stop", "stopped"), ("complete", "completed")])
        if ending:
            ok(ask(named[-1], ending, project))
        members = {agent.id for agent, group in groups.items() if agent in named or group in TEMPLATES[template]}
        projects.insert(0, (project, status, sorted(members)))
    network.crash()
    for agent in groups:
        for status in [None, "running", "stopped"]:
            expected = [project for project in projects if agent.id in project[2] and status in (None, project[1])]
            for paging, part in [({}, expected), ({"offset": 7, "limit": 5}, expected[7:12])]:
                page = ok(agent.send("project.list", {"status": status, **paging}))
                assert [(entry["project_id"], entry["status"], entry["authorized_agents"]) for entry in page["projects"]] == part
                assert page["total_count"] == len(expected)


def test_every_request_is_denied_to_an_outsider_even_one_that_the_group_lists(network):
    member, outsider = Agent(network), Agent(network, "listed")
    started = ok(try_start(member, "red"))
    assert started["authorized_agents"] == [member.id]
    spaces, actions = ["global_state", "agent_state", "artifact"], ["set", "get", "delete", "list"]
    for name in ["get", "complete", "stop", "message.send", *(f"{space}.{action}" for space in spaces for action in actions)]:
        assert refusal(ask(outsider, name, started["project_id"], key="k", value=1, content={})) == "Access denied", name
    assert refusal(ask(member, "get", "unknown")) == "Project not found"


def test_an_agent_that_a_group_only_lists_is_told_nothing(network):
    member, outsider = Agent(network), Agent(network, "listed")
    start(member, "red")
    assert outsider.poll() == []


def test_running_projects_count_towards_the_limit_after_a_kill(own_network):
    network = start_with(own_network, limit=2)
    agent = Agent(network)
    first, _ = start(agent), start(agent)
    network.crash()
    assert refusal(try_start(agent)) == "Project limit exceeded"
    ok(ask(agent, "complete", first))
    assert "already completed" in refusal(ask(agent, "stop", first))
    start(agent)
    assert refusal(try_start(agent)) == "Project limit exceeded"


def test_a_full_space_refuses_more_until_something_is_removed(network):
    agent, value = Agent(network), "x" * (3 * MIB)
    project = start(agent)
    for key in ["a", "b", "b"]:
        ok(ask(agent, "artifact.set", project, key=key, value=value))
    assert "at most" in refusal(ask(agent, "artifact.set", project, key="c", value=value))
    ok(ask(agent, "global_state.set", project, key="c", value=value))
    ok(ask(agent, "artifact.delete", project, key="a"))
    ok(ask(agent, "artifact.set", project, key="c", value=value))
    assert ok(ask(agent, "artifact.list", project)) == {"artifacts": ["b", "c"]}


def test_a_long_conversation_is_read_from_its_end(network):
    agent = Agent(network)
    project = start(agent)
    for n in range(5):
        ok(ask(agent, "message.send", project, content={"n": n, "text": "x" * (3 * MIB)}))
    pages, page = [], {"messages_before": None}
    while "messages_before" in page:
        page = ok(ask(agent, "get", project, messages_before=page["messages_before"]))["project"]
        pages.append([message["content"]["n"] for message in page["messages"]])
    assert pages == [[3, 4], [1, 2], [0]]


def test_null_is_a_value_like_any_other(network):
    agent = Agent(network)
    project = start(agent)
    ok(ask(agent, "global_state.set", project, key="k", value=None))
    assert ok(ask(agent, "global_state.list", project)) == {"state": {"k": None}}
    assert ok(ask(agent, "global_state.set", project, key="k", value=1)) == {"key": "k"}


def test_what_is_too_large_or_mistyped_is_refused_by_name(network):
    agent = Agent(network)
    project = start(agent)
    for field, reply in [
        ("goal", try_start(agent, goal="x" * MIB)),
        ("name", try_start(agent, name="x" * 1025)),
        ("collaborators", try_start(agent, collaborators=[f"agent-{n}" for n in range(257)])),
        ("summary", ask(agent, "complete", project, summary="x" * MIB)),
        ("content", ask(agent, "message.send", project, content="text")),
        ("content", ask(agent, "message.send", project, content={"text": "x" * 4 * MIB})),
        ("attachments", ask(agent, "message.send", project, content={}, attachments={})),
        ("key", ask(agent, "agent_state.set", project, key="x" * 1025, value=1)),
        ("value", ask(agent, "global_state.set", project, key="k", value="x" * 4 * MIB)),
    ]:
        assert refusal(reply).startswith(field)
    assert [entry["status"] for entry in ok(agent.send("project.list"))["projects"]] == ["running"]
