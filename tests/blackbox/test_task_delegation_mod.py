import random
import time

import pytest

from agents import Agent
from replies import ok, refusal

MOD = "openagents.mods.coordination.task_delegation"
MIB = 1 << 20


@pytest.fixture
def network(own_network):
    return own_network([MOD, "openagents.mods.discovery.agent_discovery"])


def ask(agent, name, **fields):
    return agent.send(f"task.{name}", fields)


def delegate(boss, worker, description="Work", **fields):
    return ok(ask(boss, "delegate", assignee_id=worker.id, description=description, **fields))["task_id"]


def stored(agent, task):
    return ok(ask(agent, "get", task_id=task))


def test_lists_agree_with_a_scan(network):
    chance, agents, tasks = random.Random(1), [Agent(network) for _ in range(3)], []
    steps = {"accept": "working", "complete": "completed", "fail": "failed", "reject": "rejected", "cancel": "canceled", None: "submitted"}
    for _ in range(250):
        (boss, worker), step = chance.choices(agents, k=2), chance.choice(list(steps))
        task = delegate(boss, worker)
        if step:
            ok(ask(boss if step == "cancel" else worker, step, task_id=task))
        tasks.insert(0, (task, steps[step], {"delegated_by_me": [boss], "assigned_to_me": [worker], "all": [boss, worker]}))
    for _ in range(150):
        agent, role = chance.choice(agents), chance.choice(["delegated_by_me", "assigned_to_me", "all"])
        statuses = chance.choices([*steps.values(), "input-required"], k=chance.randint(0, 3))
        offset, limit = chance.choice([0, 3, 60]), chance.randint(0, 30)
        expected = [task for task, status, parties in tasks if agent in parties[role] and (not statuses or status in statuses)]
        page = ok(ask(agent, "list", filter={"role": role, "status": statuses}, offset=offset, limit=float(limit)))
        assert [task["task_id"] for task in page["tasks"]] == expected[offset : offset + limit]
        assert (page["total_count"], page["has_more"]) == (len(expected), offset + limit < len(expected))


def test_a_fraction_of_a_second_is_kept_and_reports_do_not_extend_it(network):
    boss, worker = Agent(network), Agent(network)
    task = delegate(boss, worker, timeout_seconds=0.7)
    give_up = time.monotonic() + 5
    while ask(worker, "report", task_id=task, progress={"message": "Busy"})["success"] and time.monotonic() < give_up:
        time.sleep(0.05)
    ended = stored(boss, task)
    assert (ended["is_timeout"], ended["timeout_seconds"]) == (True, 0.7)
    assert 0.699 < ended["completed_at"] - ended["created_at"] < 1.7


def test_deadlines_and_timeouts_outlast_a_kill(network):
    boss, worker = Agent(network), Agent(network)
    overdue, finished, patient = (delegate(boss, worker, timeout_seconds=seconds) for seconds in [1, 1, 600])
    ok(ask(worker, "complete", task_id=finished))
    network.kill()
    time.sleep(1)
    network.start()
    for agent in boss, worker:
        assert agent.receive("task.notification.timeout")["payload"]["task_id"] == overdue
    timed_out = stored(boss, overdue)
    network.crash()
    assert stored(boss, overdue) == timed_out
    assert [stored(boss, task)["status"] for task in [overdue, finished, patient]] == ["failed", "completed", "submitted"]


def test_a_task_times_out_after_its_delegator_has_left(network):
    boss, worker = Agent(network), Agent(network)
    task = delegate(boss, worker, timeout_seconds=0.5)
    assert boss.post("/api/unregister", {"agent_id": boss.id, "secret": boss.secret})["success"]
    assert worker.receive("task.notification.timeout")["payload"]["task_id"] == task


def test_an_agent_cannot_bring_a_deadline_forward(network):
    boss, worker = Agent(network), Agent(network)
    task = delegate(boss, worker)
    for target in [None, f"mod:{MOD}", worker.id]:
        for source in [worker.id, f"mod:{MOD}"]:
            worker.send("task.deadline.reached", {"number": 1}, target, source_id=source)
    assert stored(boss, task)["status"] == "submitted"


def test_an_assignee_is_one_local_agent(network):
    boss, bystander = Agent(network), Agent(network)
    for assignee in [network.url, "a2a:remote", "group:guest", "channel:general"]:
        assert "local only" in refusal(ask(boss, "delegate", assignee_id=assignee, description="Work"))
        assert "local only" in refusal(ask(boss, "route", fallback_assignee_id=assignee, description="Work", capability_description="any"))
    ok(ask(boss, "delegate", assignee_id="broadcast", description="Private"))
    assert bystander.poll() == []


def test_routing_reads_each_place_that_names_a_capability(network):
    boss = Agent(network)
    offers = {
        "plain": {"tools": ["sum"], "labels": ["cheap"]},
        "rich": {"skills": [{"id": "sum", "name": "Adder", "tags": ["fast"]}, {"name": "plot"}], "output_modes": ["image"]},
        "other": {"abilities": ["plot"], "functions": ["sum"], "categories": ["fast"], "input_modes": []},
    }
    for name, capabilities in offers.items():
        Agent(network, name, metadata={"capabilities": capabilities})
    for required, expected in [
        ({"skills": []}, ("plain", 3)),
        ({"skills": ["sum"]}, ("plain", 3)),
        ({"skills": ["sum", "plot"], "tags": ["fast"]}, ("rich", 2)),
        ({"skills": ["Adder"]}, ("nobody", 0)),
        ({"tags": ["cheap", "fast"]}, ("nobody", 0)),
        ({"input_modes": ["text"]}, ("plain", 2)),
        ({"tags": ["fast"], "output_modes": ["text"]}, ("other", 1)),
    ]:
        routed = ok(ask(boss, "route", description="Work", required_capabilities=required, fallback_assignee_id="nobody"))
        assert (routed["assignee_id"], routed["matched_count"]) == expected, required
    anyone = {"description": "Work", "required_capabilities": {"skills": ["sum"]}}
    assert {ok(ask(boss, "route", **anyone, selection_strategy="random"))["assignee_id"] for _ in range(60)} == set(offers)
    assert "No agents" in refusal(ask(boss, "route", **anyone, capability_description="Good with sums"))


def test_without_discovery_a_route_goes_to_the_fallback(own_network):
    boss = Agent(own_network([MOD]), metadata={"capabilities": {"skills": ["sum"]}})
    request = {"description": "Work", "required_capabilities": {"skills": ["sum"]}}
    assert "No agents" in refusal(ask(boss, "route", **request))
    assert ok(ask(boss, "route", **request, fallback_assignee_id="spare"))["assignee_id"] == "spare"


def test_what_is_too_large_or_mistyped_is_refused_by_name(network):
    agent = Agent(network)
    task, work = delegate(agent, agent), {"assignee_id": agent.id, "description": "Work"}
    for field, reply in [
        ("description", ask(agent, "delegate", **work | {"description": "x" * MIB})),
        ("payload", ask(agent, "delegate", **work, payload=[1])),
        ("payload", ask(agent, "delegate", **work, payload={"text": "x" * 4 * MIB})),
        ("timeout_seconds", ask(agent, "delegate", **work, timeout_seconds=1e300)),
        ("timeout_seconds", ask(agent, "route", description="Work", capability_description="any", timeout_seconds=-1)),
        ("progress.message", ask(agent, "report", task_id=task, progress={"message": 7})),
        ("progress.data", ask(agent, "report", task_id=task, progress={"data": [1]})),
        ("result", ask(agent, "complete", task_id=task, result="x" * 4 * MIB)),
        ("offset", ask(agent, "list", offset=-1)),
    ]:
        assert refusal(reply).startswith(field)
    assert [task["status"] for task in ok(ask(agent, "list"))["tasks"]] == ["submitted"]


def test_the_fullest_task_can_still_be_completed_and_read(network):
    agent, text = Agent(network), "x" * (4 * MIB - 100)
    task = delegate(agent, agent, payload={"text": text})
    for _ in range(2):
        ok(ask(agent, "report", task_id=task, progress={"message": text}))
    assert "at most" in refusal(ask(agent, "report", task_id=task, progress={"message": text}))
    ok(ask(agent, "complete", task_id=task, result=text))
    full = stored(agent, task)
    assert (len(full["history"]), full["artifacts"][0]["parts"][0]["text"] == text) == (3, True)


def test_a_page_of_long_descriptions_ends_early_and_says_so(network):
    agent = Agent(network)
    for _ in range(17):
        delegate(agent, agent, description="x" * (MIB // 4))
    page = ok(ask(agent, "list"))
    assert (len(page["tasks"]), page["total_count"], page["has_more"]) == (16, 17, True)
