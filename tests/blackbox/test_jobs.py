"""Jobs: when they run, how they end, and whom they act as."""

import json
import time

import pytest

from admin import Operator
from groups import GROUPS
from network import wait_until
from scripted import scripted
from v1 import Client, Stream
from web import WebServer
from worker import WORKER, Foreman, worker

FOREVER = {"sleep": 3_600_000}


@pytest.fixture(scope="module")
def network(start_network):
    return start_network([worker(limits={"memory_mb": 64}), scripted("other")])


def begun(foreman, key, times=1):
    return wait_until(lambda: len(reports := foreman.look(key)["reports"]) >= times and reports)


def test_a_job_reports_under_the_agent_that_caused_it_and_ends_once(network):
    foreman = Foreman(network)
    key = foreman.start("report", {"sleep": 10}, {"print": "a line from a job"})
    assert wait_until(lambda: foreman.ends(key)) == [{"key": key, "results": [None, None, None], "error": None}]
    assert foreman.look(key) | {"watched": None} == {"running": False, "reports": [{"attempt": 1, "agent": foreman.id}], "watched": None}
    assert "a line from a job" in network.log


def test_a_job_whose_event_is_undone_never_begins(network):
    foreman = Foreman(network)
    assert foreman.try_send("worker.start", {"key": "undone", "steps": ["report"], "undo": True}).status_code == 409
    foreman.result("report")
    assert (foreman.look("undone")["running"], foreman.look("undone")["reports"]) == (False, [])


def test_nobody_else_can_pose_as_a_mods_job(network):
    foreman = Foreman(network)
    assert foreman.try_send("worker.step", {"key": "posed"}, "mod:worker").status_code == 403
    assert foreman.try_send("system.notification.job_ended", {"key": "posed"}, "mod:worker").status_code >= 400
    foreman.send("intercept.go", {"other": [{"emit": {"name": "worker.step", "to": "mod:worker", "payload": {"key": "posed"}}}]})
    assert foreman.look("posed")["reports"] == []


def test_nothing_that_a_cancelled_job_sends_takes_effect(network):
    foreman = Foreman(network)
    for _ in range(20):
        key = foreman.start("keep_reporting")
        begun(foreman, key)
        at_the_cancel = foreman.send("worker.cancel", {"key": key})["data"]
        time.sleep(0.01)
        assert foreman.look(key) == at_the_cancel and not at_the_cancel["running"]
    assert foreman.ends(key) == []


def test_a_job_takes_the_place_of_one_with_its_key(network):
    foreman = Foreman(network)
    begun(foreman, foreman.start("report", "spin", key="same"))
    foreman.start({"hold": 1}, key="same")
    assert [end["results"] for end in wait_until(lambda: foreman.ends("same"))] == [[1 << 20]]
    assert Operator(network).mods()["worker"]["jobs"] == 0


@pytest.mark.parametrize(
    ("step", "told", "logged"),
    [
        ("panic", "the job crashed", "as asked"),
        ({"hold": 100}, "memory limit of 64 MiB", "memory limit"),
        ("touch_state", "only for handlers", "only for handlers"),
    ],
)
def test_a_job_that_breaks_down_fails_alone(network, step, told, logged):
    foreman = Foreman(network)
    for _ in range(6):
        assert told in foreman.error(step)
    assert logged in network.log and Operator(network).mods()["worker"]["state"] == "running"


def test_a_handler_cannot_make_a_jobs_calls(own_network):
    with WebServer() as server:
        reply = Foreman(own_network([worker(grants={"hosts": [server.host]})])).try_send("worker.inline", {"key": server.url})
        assert reply.status_code == 500 and "do that in a job" in reply.json()["detail"] and server.requests == []


def test_jobs_that_compute_hold_up_neither_events_nor_other_jobs(network):
    foreman = Foreman(network)
    keys = [foreman.start("spin") for _ in range(4)]
    assert foreman.result({"hold": 1}) == 1 << 20
    for key in keys:
        assert foreman.send("worker.cancel", {"key": key})["data"]["running"] is False


@pytest.mark.parametrize("cut", ["crash", "restart", "reload"])
def test_a_job_that_is_cut_short_runs_again_unless_it_may_run_only_once(own_network, cut):
    network = own_network([worker()])
    foreman = Foreman(network)
    again, once = foreman.start({"send": "news-1"}, "report", FOREVER), foreman.start("report", FOREVER, once=True)
    begun(foreman, again), begun(foreman, once)
    if cut == "reload":
        Operator(network).text("mod", "load", WORKER, "--name", "worker", "--config", "{another: version}")
    else:
        getattr(network, cut)()
    assert [report["attempt"] for report in begun(foreman, again, 2)] == [1, 2]
    assert "cut short" in wait_until(lambda: foreman.ends(once))[0]["error"]
    assert len(foreman.look(once)["reports"]) == 1 and len(foreman.history("worker.news")) == 1


def test_a_reload_fences_the_old_run_off(own_network):
    network = own_network([worker()])
    foreman, operator = Foreman(network), Operator(network)
    key = foreman.start("keep_reporting")
    begun(foreman, key)
    for version in range(2, 6):
        operator.post("mods", name="worker", config=json.dumps({"version": version}))
        wait_until(lambda: foreman.look(key)["reports"][-1:] == [{"attempt": version, "agent": foreman.id}])  # noqa: B023
    operator.text("mod", "disable", "worker")
    stored = operator.json("mod", "state", "worker")
    attempts = [report["attempt"] for report in json.loads(stored["entries"][0]["value"])]
    assert attempts == sorted(attempts) and operator.json("mod", "state", "worker") == stored


def test_jobs_past_the_limit_wait_their_turn_even_across_a_crash(own_network):
    network = own_network([worker(limits={"jobs": 1})])
    foreman = Foreman(network)
    first = foreman.start("report", FOREVER, once=True)
    begun(foreman, first)
    waiting = foreman.start("report", once=True)
    time.sleep(0.1)
    assert foreman.look(waiting)["reports"] == [] and Operator(network).mods()["worker"]["jobs"] == 2
    network.crash()
    assert wait_until(lambda: foreman.ends(waiting))[0]["error"] is None


def test_a_mods_jobs_share_one_budget_of_memory(own_network):
    foreman = Foreman(own_network([worker(limits={"jobs_memory_mb": 64})]))
    holder = foreman.start({"hold": 40}, "report", FOREVER)
    begun(foreman, holder)
    assert "jobs_memory_mb" in foreman.error({"hold": 40})
    foreman.send("worker.cancel", {"key": holder})
    assert wait_until(lambda: foreman.run({"hold": 40})["results"]) == [40 << 20]


def test_acting_as_the_sender_needs_its_grant_and_ends_with_the_registration(own_network, network):
    whoami = {"other": ["context", "answer"]}
    for step in {"call_tool": ["play", whoami]}, {"send_as_agent": ["intercept.ask", whoami]}:
        assert "grants: {act_as_sender: true}" in Foreman(network).error(step)

    granted = own_network([worker(grants={"act_as_sender": True}), scripted("other")])
    foreman, witness = Foreman(granted), Foreman(granted)
    for step in {"call_tool": ["play", whoami]}, {"send_as_agent": ["intercept.ask", whoami]}:
        assert foreman.result(step)["results"][0]["sender"][0] == foreman.id
    assert "system.*" in foreman.error({"send_as_agent": ["system.unregister_agent", {}]})
    key = foreman.start({"sleep": 500}, "report", {"call_tool": ["play", whoami]})
    foreman.http.delete(f"{granted.url}/v1/agents/me")
    Client(granted, foreman.id)
    assert "has left" in wait_until(lambda: witness.ends(key))[0]["error"] and witness.look(key)["reports"][0]["agent"] is None


def test_a_job_stands_for_outside_users_only_in_granted_groups(own_network):
    network = own_network([worker(grants={"groups": ["red", "unknown"]}), scripted("other")], agent_groups=GROUPS)
    foreman, whoami = Foreman(network), {"call_tool": ["play", {"other": ["context", "answer"]}]}
    assert foreman.result({"represent": ["42", "red"]}, whoami)["results"][0]["sender"][:2] == ["via:worker:42", "red"]
    assert 'groups: ["admin"]' in foreman.error({"represent": ["42", "admin"]})
    assert "no group" in foreman.error({"represent": ["42", "unknown"]})
    assert foreman.post("/v1/agents", {"agent_id": "via:worker:42"}).status_code == 400


def test_a_subscription_made_later_commits_with_its_event_and_outlasts_a_trap(own_network):
    foreman = Foreman(own_network([worker()]))

    def count_after(name):
        foreman.send(name)
        return foreman.look("any")["watched"]

    foreman.try_send("worker.watch", {"key": "lost.*", "undo": True})
    assert (count_after("lost.event"), count_after("kept.event")) == (None, None)
    for _ in range(2):
        foreman.send("worker.watch", {"key": "kept.*"})
    assert count_after("kept.event") == 1
    foreman.try_send("worker.start", {"key": "costs the instance", "undo": True})
    assert count_after("kept.event") == 2
    foreman.send("worker.unwatch", {"key": "kept.*"})
    assert count_after("kept.event") == 2


def test_a_route_takes_its_input_from_the_path_and_the_query(network):
    foreman = Foreman(network)
    begun(foreman, foreman.start("report", "report", key="a/b c"), 2)
    assert len(foreman.get("/v1/mods/worker/jobs/a%2Fb%20c", skip="1").json()["reports"]) == 1
    assert "skip" in foreman.get("/v1/mods/worker/jobs/a", skip="many").json()["detail"]
    statuses = [foreman.get(f"/v1/mods/{path}").status_code for path in ("worker/jobs", "worker/other", "absent/jobs/a")]
    assert statuses == [405, 404, 404] and Client(network, anonymous=True).get("/v1/mods/worker/jobs/a").status_code == 401
    assert "get" in foreman.get("/v1/openapi.json").json()["paths"]["/v1/mods/worker/jobs/{key}"]


def test_a_route_streams_the_events_of_its_own_work_alone(network):
    foreman = Foreman(network)
    job = {"key": "streamed", "steps": [{"send": "first"}, {"sleep": 300}]}
    reply = foreman.http.post(f"{network.url}/v1/mods/worker/jobs", json=job, headers={"Accept": "text/event-stream"}, stream=True)
    foreman.result({"send": "of another job"})
    Client(network).send("worker.ended", {"key": "streamed", "forged": True})
    assert [(event["event_name"], event["source_id"]) for event in Stream(reply)] == [
        ("worker.news", "mod:worker"),
        ("worker.ended", "mod:worker"),
    ]
