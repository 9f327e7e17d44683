"""/v1: registering, sending, pages, typed channels, files and limits."""

import hashlib
import random
import threading
import time

import pytest
import requests

from agents import Agent
from scripted import emit, scripted
from v1 import Client, event

ORDER = {
    "type": "object",
    "required": ["lines"],
    "additionalProperties": False,
    "properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}},
    "$defs": {"line": {"type": "object", "required": ["quantity"], "properties": {"quantity": {"type": "integer"}}}},
}


@pytest.fixture(scope="module")
def network(start_network):
    groups = {"staff": {"password_hash": hashlib.sha256(b"staff-pass").hexdigest()}}
    return start_network(["workspace.messaging", scripted("probe")], agent_groups=groups, events={"order.created": ORDER})


@pytest.fixture
def pair(network):
    return Client(network), Client(network)


def problem(reply):
    body = reply.json()
    assert reply.headers["Content-Type"] == "application/problem+json" and body["status"] == reply.status_code and body["detail"]
    return reply.status_code, body["code"]


def test_a_password_chooses_the_group_and_a_wrong_one_is_refused(network):
    visitor = Client(network, anonymous=True)
    assert visitor.post("/v1/agents", {"agent_id": "one", "password": "staff-pass"}).json()["group"] == "staff"
    assert problem(visitor.post("/v1/agents", {"agent_id": "two", "password": "wrong"})) == (401, "unauthenticated")
    assert problem(visitor.post("/v1/agents", {"agent_id": "one"})) == (403, "forbidden")
    assert problem(visitor.post("/v1/agents", {"agent_id": "mod:probe"})) == (400, "invalid")


def test_a_secret_works_in_both_apis_until_the_agent_leaves(network):
    old = Agent(network)
    client = Client(network, old.id, secret=old.secret)
    client.send("demo.note", {}, old.id, source_id="someone-else")
    assert [event["source_id"] for event in old.poll()] == [old.id]
    assert client.http.delete(f"{network.url}/v1/agents/me").status_code == 204
    assert problem(client.try_send("demo.note")) == problem(client.get("/v1/events")) == (401, "unauthenticated")


def test_refusals_have_real_statuses_and_stable_codes(network, pair):
    client = pair[0]
    assert problem(Client(network, anonymous=True).try_send("demo.note")) == (401, "unauthenticated")
    assert problem(client.try_send("nodots")) == problem(client.try_send("demo.note", visiblity="direct")) == (400, "invalid")
    assert problem(client.http.post(f"{network.url}/v1/events", data=b'{"event_name": "\xff"}')) == (400, "invalid")
    assert (
        problem(client.try_send("agent.joined"))
        == problem(client.try_send("intercept.it", {"probe": [{"reject": "no"}]}))
        == (403, "forbidden")
    )
    assert problem(client.try_send("demo.note", {}, "mod:absent")) == problem(client.get("/v1/nowhere")) == (404, "not_found")
    assert problem(client.http.put(f"{network.url}/v1/events")) == (405, "method_not_allowed")
    assert problem(client.try_send("demo.note", {}, "mod:probe")) == (422, "unanswered")
    assert problem(client.try_send("intercept.it", {"probe": [{"panic": "oh"}]})) == (500, "mod_failed")
    assert problem(client.post("/v1/events", [event("demo.note")] * 10_001)) == (413, "too_large")
    for query in {"after": -1}, {"limit": 0}, {"wait": "nan"}, {"patern": "*"}:
        assert problem(client.get("/v1/events", **query)) == (400, "invalid")


def test_a_batch_is_answered_in_order_and_each_event_stands_alone(pair):
    client, member = pair
    results = client.send_all(
        [
            event("demo.before", {}, "channel:batch"),
            event("system.add_channel_member", {"channel_id": "batch", "agent_id": member.id}),
            event("demo.after", {}, "channel:batch", event_id="again"),
            {"payload": {}},
            event("intercept.it", {"probe": [{"reject": "no"}]}),
            event("intercept.it", {"probe": [{"increment": client.id}, "answer"]}),
            event("intercept.it", {"probe": [{"get": client.id}, "answer"]}),
            event("demo.after", {}, "channel:batch", event_id="again"),
        ]
    )
    assert [result["success"] for result in results] == [True, True, True, False, False, True, True, True]
    assert [result["error"]["code"] for result in results[3:5]] == ["invalid", "forbidden"]
    assert results[0]["seq"] < results[2]["seq"] < results[5]["seq"] and results[1]["seq"] is results[6]["seq"] is None
    assert results[5]["data"] == results[6]["data"] == {"results": [1]} and results[7] == results[2]
    assert [(found["event_name"], found["seq"]) for found in member.history("demo.*")] == [("demo.after", results[2]["seq"])]
    assert client.send_all([]) == []


def test_a_batch_of_large_answers_is_cut_off_before_it_fills_memory(pair):
    client = pair[0]
    client.send("intercept.it", {"probe": [{"put": ["large", "x" * 5_000_000]}]}, "system")
    results = client.send_all([event("intercept.it", {"probe": [{"get": "large"}, "answer"]})] * 200)
    assert 1 < sum(result["success"] for result in results) < 10 and results[-1]["error"]["code"] == "overloaded"


def test_an_event_without_a_target_is_for_whoever_subscribes(network):
    sender, reader, unsubscribed, subscribed = (Client(network) for _ in range(4))
    subscribed.send("system.subscribe_events", {"event_patterns": ["news.*"]})
    seq = sender.send("news.flash", {"text": "é\n"}, metadata={"hop": 1})["seq"]
    (found,) = reader.history("news.*")
    expected = {
        "seq": seq,
        "source_id": sender.id,
        "target_id": None,
        "payload": {"text": "é\n"},
        "metadata": {"hop": 1},
        "visibility": "network",
    }
    assert expected.items() <= found.items() and abs(found["timestamp"] - time.time()) < 60
    assert (len(subscribed.poll()), unsubscribed.poll(), Client(network).history("news.*")) == (1, [], [])


def test_naming_allowed_agents_restricts_an_event_by_default(network, pair):
    sender, allowed, other = *pair, Client(network)
    sender.send("plan.secret", allowed_agents=[allowed.id])
    assert [len(client.history("plan.*")) for client in (sender, allowed, other)] == [1, 1, 0]


def test_pages_filter_by_pattern_and_source(network, pair):
    one, other = pair
    for number in range(5):
        for sender, name in (one, "page.wanted"), (other, "page.wanted"), (one, "page.other"), (one, "extra.wanted"):
            sender.send(name, {"n": number})
    first = one.page(pattern="page.wanted", source=f"agent:{one.id}", limit=3)
    rest = one.page(pattern="page.wanted", source=one.id, after=first["next"])
    assert [found["payload"]["n"] for found in first["events"] + rest["events"]] == list(range(5))
    assert (first["has_more"], rest["has_more"], one.page(after=rest["next"])["events"]) == (True, False, [])
    assert len(one.history("page.other,extra.*")) == len(one.history(["page.other", "extra.*"])) == 10


def test_a_long_poll_returns_when_an_event_comes_or_its_time_is_up(pair):
    sender, reader = pair
    began = time.monotonic()
    empty = reader.page(pattern="late.*", wait=0.3)
    assert empty["events"] == [] and time.monotonic() - began >= 0.3
    threading.Timer(0.2, lambda: sender.send_all([event("other.noise"), event("late.news")])).start()
    assert [found["event_name"] for found in reader.page(pattern="late.*", after=empty["next"], wait=15)["events"]] == ["late.news"]


@pytest.mark.parametrize(
    ("name", "payload", "path"),
    [
        ("order.created", {"lines": [{"quantity": 1}, {"quantity": "two"}]}, "/lines/1/quantity"),
        ("order.created", {"lines": [{}]}, "/lines/0/quantity"),
        ("order.created", {"lines": [], "colour": "red"}, "/colour"),
        ("shop.order", {"item": "tea", "quantity": -1}, "/quantity"),
    ],
)
def test_a_declared_event_that_does_not_fit_is_refused_with_the_path(network, pair, name, payload, path):
    reply = pair[0].try_send(name, payload)
    assert problem(reply) == (422, "schema_mismatch") and reply.json()["data"]["path"] == path
    assert path in Agent(network).send(name, payload, pair[1].id)["message"]
    pair[0].send("listen.relay", {"probe": [emit(name, payload=payload)]})
    assert pair[1].history(name) == []


def test_fitting_and_undeclared_events_pass_and_schemas_are_published(pair):
    client = pair[0]
    client.send("order.created", {"lines": [{"quantity": 1}]})
    client.send("order.other", {"lines": "anything"})
    schemas = client.get("/v1/schemas").json()["schemas"]
    assert schemas["order.created"] == {"role": "declared", "mod": None, "payload": ORDER, "answer": None}
    assert (schemas["shop.order"]["mod"], schemas["thread.channel_message.post"]["role"]) == ("probe", "request")
    refused = client.try_send("thread.channel_message.post", {"channel": "general", "content": {"text": 5}})
    assert refused.json()["detail"].startswith("content.text")


def upload(client, data, filename="notes.bin", **query):
    return client.http.post(
        f"{client.url}/v1/files", params={"filename": filename, **query}, data=data, headers={"Content-Type": "text/html"}
    )


def test_a_file_larger_than_any_event_streams_up_and_down(network, pair):
    sender, reader = pair
    block = random.Random(1).randbytes(1 << 20)
    described = upload(sender, (block for _ in range(40)), 'ré"sumé\r\nX-Forged: 1.bin').json()
    assert (described["size"], described["uploaded_by"]) == (40 << 20, sender.id)
    reply = reader.get(f"/v1/files/{described['file_id']}")
    assert reply.content == block * 40 and "X-Forged" not in reply.headers
    assert (
        reply.headers["Content-Disposition"]
        == """attachment; filename="r__sum___X-Forged: 1.bin"; filename*=UTF-8''r%C3%A9%22sum%C3%A9%0D%0AX-Forged%3A%201.bin"""
    )
    assert (reply.headers["Content-Type"], reply.headers["Content-Security-Policy"]) == ("text/html", "sandbox")
    heard = [
        (found["event_name"], found["source_id"], found["payload"])
        for found in reader.history("workspace.file.uploaded,workspace.file.downloaded")
    ]
    assert heard == [("workspace.file.uploaded", sender.id, described), ("workspace.file.downloaded", reader.id, described)]
    assert reader.poll() == []
    assert problem(reader.get("/v1/files/unknown")) == (404, "not_found")
    assert problem(Client(network, anonymous=True).get(f"/v1/files/{described['file_id']}")) == (401, "unauthenticated")


def test_a_files_id_reaches_only_those_it_was_shared_with(network, pair):
    sender, recipient, outsider = *pair, Client(network)
    file_id = upload(sender, b"private", target_id=recipient.id).json()["file_id"]
    assert Agent(network).send("thread.file.download", {"file_id": file_id})["data"]["content"] == "cHJpdmF0ZQ=="
    inline = {"filename": "a.txt", "mime_type": "text/plain", "file_size": 0, "file_content": ""}
    sender.send("thread.file.upload", inline)
    assert [len(client.history("workspace.file.uploaded")) for client in (sender, recipient, outsider)] == [2, 1, 0]
    assert outsider.history("workspace.*") == []


def test_a_refused_upload_leaves_no_file(own_network):
    network = own_network([{"name": "workspace.messaging", "config": {"max_file_size": 10}}], http={"max_upload_size": 1000})
    client = Client(network)
    assert "max_file_size" in upload(client, b"x" * 11).text and "max_upload_size" in upload(client, iter([b"x" * 1001])).text
    assert problem(upload(client, b"x", filename="")) == (400, "invalid")
    assert list((network.data / "blobs").iterdir()) == []
    assert problem(upload(Client(own_network()), b"x")) == (404, "not_found")


def test_a_rate_limit_holds_each_agent_alone_on_every_route(own_network):
    network = own_network(rate_limit={"events_per_second": 1, "burst": 5})
    flooder, other = Client(network), Client(network)
    assert len(flooder.send_all([event("demo.note")] * 4)) == 4
    replies = [flooder.try_send("demo.note") for _ in range(4)]
    assert replies[0].status_code == 200 and problem(replies[-1]) == (429, "rate_limited") and replies[-1].headers["Retry-After"] == "1"
    old = {"event_name": "demo.note", "source_id": flooder.id, "secret": flooder.secret}
    assert requests.post(f"{network.url}/api/send_event", json=old, timeout=20).status_code == 429
    assert problem(other.post("/v1/events", [event("demo.note")] * 6)) == (413, "too_large")
    with other.socket() as socket:
        for number in range(8):
            socket.write("send", id=number, event=event("demo.note"))
        results = [socket.reply() for _ in range(8)]
    assert all(result["success"] for result in results[:5]) and results[-1]["error"]["code"] == "rate_limited"
    time.sleep(1.1)
    flooder.send("demo.note")


def test_a_full_queue_says_retry_later_and_loses_nothing_that_it_took(own_network):
    network = own_network([scripted("slow", limits={"time_ms": 4_000})])
    clients, replies = [Client(network) for _ in range(11)], []
    threads = [threading.Thread(target=lambda: clients[0].try_send("intercept.it", {"slow": ["spin"]}))]
    threads += [
        threading.Thread(target=lambda c=client: replies.append(c.post("/v1/events", [event("demo.note", {}, c.id)] * 10_000)))
        for client in clients[1:]
    ]
    for thread in threads:
        thread.start()
        time.sleep(0.05)
    for thread in threads:
        thread.join()
    refused = [reply for reply in replies if reply.status_code != 200]
    assert refused and {(*problem(reply), reply.headers["Retry-After"]) for reply in refused} == {(503, "overloaded", "1")}
    assert sum(len(client.history("demo.note", limit=10_000)) for client in clients[1:]) == 10_000 * (10 - len(refused))


def test_a_command_of_countless_values_and_a_batch_far_over_the_limit_are_refused(network):
    client, many = Client(network), [0] * 200_000
    for name, key in ("system.health_check", "request_id"), ("system.ping_agent", "timestamp"):
        assert problem(client.try_send(name, {key: many})) == (413, "too_large")
    assert client.send("system.ping_agent", {"request_id": [1], "timestamp": 5})["data"]["request_id"] == [1]
    assert problem(client.post("/v1/events", many)) == (413, "too_large")
