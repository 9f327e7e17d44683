"""`modhost trace`."""

from admin import Operator
from network import wait_until
from scripted import emit, scripted
from v1 import Client, event


def test_a_trace_shows_each_decision_and_all_that_followed(own_network):
    network = own_network([scripted("first"), scripted("second"), scripted("third")])
    client, operator = Client(network), Operator(network)
    later = {"set_timer": ["key", 300, {"second": [emit("news.late")]}]}
    heard = emit("listen.news", payload={"third": [{"reject": "no"}]})
    script = {"first": [{"rewrite": {"second": [heard, later, "answer"]}}]}
    client.send_all([{**event("intercept.work", script), "event_id": "a/b c"}])
    client.send_all([event("other.work", {"n": n}) for n in range(2_000)])
    wait_until(lambda: "news.late" in operator.text("trace", "a/b c"))
    network.crash()

    events = operator.json("trace", "a/b c")["events"]
    assert [(each["event_name"], [(step["mod"], step["decided"]) for step in each["steps"]]) for each in events] == [
        ("intercept.work", [("first", "rewrote"), ("second", "answered")]),
        ("listen.news", [("first", "listened"), ("third", "failed")]),
        ("timer.due", [("second", "passed")]),
        ("news.late", []),
    ]
    assert "\n        news.late from mod:second to agent:broadcast" in operator.text("trace", "a/b c")
    assert "no event" in operator.refusal("trace", "unheard-of")
