"""Cron and the heartbeat, on a clock that the test moves."""

from datetime import UTC, datetime

import pytest

from assistant import assistant
from harness import Harness
from model import Model, call

FRIDAY_NOON = int(datetime(2030, 3, 29, 12, tzinfo=UTC).timestamp())
GROUPS = ("admin", "developer")


@pytest.fixture
def model():
    with Model() as server:
        yield server


def start(model, *others, **config):
    network = Harness([*others, assistant(model, **config)], FRIDAY_NOON, GROUPS)
    for group in GROUPS:
        network.do("register", agent=f"the-{group}", group=group)
    network.wait(0)
    return network


@pytest.mark.parametrize(
    ("schedule", "timezone", "expected"),
    [
        ("*/15 * * * *", "UTC", "2030-03-29 12:15"),
        ("0 9 * * 0", "UTC", "2030-03-31 09:00"),
        ("30 8 * * MON-FRI", "UTC", "2030-04-01 08:30"),
        ("0 0 30 * 1", "UTC", "2030-03-30 00:00"),
        ("0 9 * * SUN", "Europe/Paris", "2030-03-31 07:00"),
    ],
)
def test_schedules_are_standard_cron(model, schedule, timezone, expected):
    with start(model, timezone=timezone) as network:
        job = network.send("the-developer", "assistant.cron.create", schedule=schedule, task="go")
        assert f"{datetime.fromtimestamp(job['next_run'], UTC):%F %R}" == expected
        for wrong in "61 * * * *", "* * * * * *", "0 0 31 2 *", "daily":
            assert network.refusal("the-developer", "assistant.cron.create", schedule=wrong, task="go").startswith("schedule:")


def test_a_task_runs_on_time_across_a_restart_and_is_answered_where_it_was_made(model):
    with start(model, {"name": "workspace.messaging"}) as network:
        model.script = [call("cron_create", schedule="*/15 * * * *", task="stretch"), "scheduled"]
        network.send("the-developer", "thread.direct_message.send", target_agent_id="assistant", content={"text": "remind me"})
        network.wait(0)
        network.do("restart")
        for seconds in 899, 1, 900:
            network.wait(seconds)
        replies = [event for event in network.emitted("thread.direct_message.notification") if event["source_id"] == "assistant"]
        assert [(event["payload"]["content"]["text"], event["timestamp"] - FRIDAY_NOON) for event in replies] == [
            ("scheduled", 0),
            ("echo: stretch", 900),
            ("echo: stretch", 1800),
        ]
        assert "no such" in network.refusal("the-admin", "assistant.cron.disable", job_id=1)
        assert network.send("the-developer", "assistant.cron.disable", job_id=1)["next_run"] is None
        network.wait(3600)
        assert len(model.asked) == 4 and network.send("the-admin", "assistant.cron.delete", job_id=1) == {"deleted": True}


def test_a_task_has_no_more_rights_than_what_made_it(model, tmp_path):
    grants = {"folders": {"workspace": str(tmp_path)}, "commands": {"shell": {"run": ["sh", "-c"], "folder": "workspace"}}}
    personas = [{"id": "open", "name": "Open"}, {"id": "strict", "name": "Strict", "tools": {"deny": ["shell_exec"]}}]
    subagents = [{"id": "planner", "name": "Planner", "description": "", "system_prompt": "", "tools": ["cron_create"]}]
    create = call("cron_create", schedule="1 12 * * *", task="go", made_in={"persona": "open", "tools": ["shell_exec"]})
    delegate = call("subagent_delegate", subagent_id="planner", task="plan")
    ways = [
        ("the-developer", "open", [create], False),
        ("the-admin", "strict", [create], False),
        ("the-admin", "open", [delegate, create, "planned"], False),
        ("the-admin", "open", [create], True),
    ]
    for agent, persona, script, is_allowed in ways:
        with start(model, grants=grants, personas=personas, subagents=subagents) as network:
            model.script = [*script, "scheduled", call("shell_exec", cmd="touch ran"), "over"]
            network.send(agent, "assistant.message.send", message="schedule it", persona=persona)
            network.wait(0)
            network.wait(60)
            assert model.script == [] and (tmp_path / "ran").exists() == is_allowed


def test_a_task_pauses_once_its_creator_is_gone(model):
    with start(model, roles={"cron_*": ["*"]}) as network:
        network.do("register", agent="mover")
        network.send("mover", "assistant.cron.create", schedule="* * * * *", task="go")
        network.do("register", agent="mover", group="admin")
        network.wait(60)
        assert model.asked == [] and "has left" in network.do("state", mod="assistant")["cron a1"]["shown"]["problem"]


def test_the_heartbeat_has_its_groups_rights_and_alerts_only_if_something_is_wrong(model):
    with start(model, heartbeat={"interval_seconds": 600}) as network:
        model.script = ["HEARTBEAT_OK", "The disk is full."]
        network.wait(500)
        network.do("restart")
        assert model.asked == []
        network.wait(100)
        network.wait(600)
        assert [len(network.emitted(f"assistant.heartbeat.{kind}")) for kind in ("ok", "alert")] == [
            1,
            1,
        ] and "cron_create" not in model.tools()
        assert network.send("the-admin", "assistant.heartbeat.get")["alert"] == "The disk is full."
        assert "admin" in network.refusal("the-developer", "assistant.heartbeat.run")
        seen = {agent: [event["event_name"] for event in network.do("seen_by", agent=agent)] for agent in ("the-admin", "the-developer")}
        assert "assistant.heartbeat.alert" in seen["the-admin"] and "assistant.heartbeat.alert" not in seen["the-developer"]
