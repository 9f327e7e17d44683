"""What messaging does beyond the conformance tests: announcements, limits and privacy."""

import base64
import json

import pytest

from v1 import Client


@pytest.fixture
def network(own_network):
    return own_network(["workspace.messaging"])


def post(client, text, channel="general", **fields):
    return client.send("thread.channel_message.post", {"channel": channel, "content": {"text": text}}, **fields)["data"]["event_id"]


def reply(client, parent, text, **where):
    return client.send("thread.reply.post", {"reply_to_id": parent, "content": {"text": text}, **where})["data"]["event_id"]


def history(client, channel="general", **paging):
    return client.send("thread.channel_messages.retrieve", {"channel": channel, **paging})["data"]


def test_each_way_of_posting_is_announced_once_and_polled_as_a_notification(network):
    author, member, subscriber = Client(network), Client(network), Client(network)
    member.send("system.subscribe_events", {"event_patterns": ["*"]})
    subscriber.send("system.subscribe_events", {"event_patterns": ["channel.message.*"]})
    content = {"content": {"text": "hi"}}
    root = post(author, "hi")
    author.send("agent.message", {"channel": "general", **content}, "agent:broadcast")
    author.send("channel.message.posted", content, "channel:general")
    author.send("channel.message.posted", {"channel": "general", **content})
    reply(author, root, "hi", channel="general")

    expected = ["channel.message.posted"] * 4 + ["channel.message.replied"]
    announced = member.history("channel.message.*")
    assert [event["event_name"] for event in announced] == [event["event_name"] for event in subscriber.poll()] == expected
    summaries = {(event["source_id"], event["target_id"], event["payload"]["content"]["text"]) for event in announced}
    assert summaries == {(author.id, "channel:general", "hi")}
    assert [event["event_name"] for event in member.poll()] == ["thread.channel_message.notification"] * 4 + ["thread.reply.notification"]
    assert [message["message_id"] for message in history(member)["messages"]] == [event["event_id"] for event in reversed(announced)]


def test_a_taken_id_does_not_replace_the_message_that_has_it(network):
    author, copycat = Client(network), Client(network)
    assert post(author, "original", event_id="one") == "one" != post(copycat, "copy", event_id="one")
    copycat.send("thread.channel_message.post", {"channel": "general", "quoted_message_id": "one"})
    assert history(author)["messages"][0]["quoted_text"] == f"{author.id}: original"


@pytest.mark.parametrize("key", ['"original_event_id"', '"original_\\u0065vent_id"'])
def test_a_sender_cannot_set_a_key_that_the_mod_adds(network, key):
    author, member = Client(network), Client(network)
    body = '{"event_name":"thread.channel_message.post","event_id":"real","payload":{"channel":"general",' + key + ':"forged","n":1e400}}'
    assert author.http.post(f"{network.url}/v1/events", data=body).status_code == 200
    page = member.get("/v1/events", pattern="thread.*").text
    assert "forged" not in page and '"original_event_id":"real"' in page and "1e400" in page


def test_a_thread_never_carries_a_direct_message_into_a_channel(network):
    ann, bob, outsider = (Client(network) for _ in range(3))
    private = ann.send("thread.direct_message.send", {"target_agent_id": bob.id, "content": {"text": "hidden root"}})["data"]["event_id"]
    reply(bob, private, "in the open", channel="general")
    reply(bob, post(ann, "public root"), "hidden reply", target_agent_id=ann.id)
    assert "hidden" not in json.dumps([history(outsider), outsider.history(), outsider.poll()])
    assert "hidden reply" in json.dumps(ann.poll())


@pytest.mark.parametrize("written", [int, str])
def test_configured_limits_take_effect(own_network, written):
    config = {"max_file_size": written(4), "allowed_file_types": ["txt", ".MD"], "max_thread_depth": written(2)}
    client = Client(own_network([{"name": "workspace.messaging", "config": config}]))

    def upload(filename, data):
        payload = {"filename": filename, "mime_type": "text/plain", "file_size": 0, "file_content": base64.b64encode(data).decode()}
        return client.try_send("thread.file.upload", payload).status_code

    assert [upload("a.TXT", b"1234"), upload("a.md", b""), upload("a.txt", b"12345"), upload("a.txt.exe", b"1")] == [200, 200, 413, 400]
    reply(client, reply(client, post(client, "root"), "child", channel="general"), "too deep", channel="general")
    assert [message["thread_info"] is not None for message in history(client)["messages"]] == [False, True, True]


def test_a_page_of_large_messages_ends_early_and_says_so(network):
    client = Client(network)
    ids = [post(client, "x" * 3_000_000) for _ in range(7)]
    seen, page = [], {"has_more": True}
    while page["has_more"]:
        page = history(client, offset=len(seen))
        assert len(page["messages"]) == page["limit"] < 7 or not page["has_more"]
        seen += [message["message_id"] for message in page["messages"]]
    assert seen == ids[::-1]


def direct_history(client, other):
    return client.send("thread.direct_messages.retrieve", {"target_agent_id": other.id})["data"]["messages"]


def ways_to_write(parent, recipient):
    return [
        ("thread.channel_message.post", {"channel": "general"}),
        ("thread.reply.post", {"channel": "general", "reply_to_id": parent}),
        ("thread.reply.post", {"target_agent_id": recipient.id, "reply_to_id": parent}),
        ("thread.direct_message.send", {"target_agent_id": recipient.id}),
    ]


def test_content_must_be_an_object(network):
    ann, bob = Client(network), Client(network)
    for name, payload in [*ways_to_write(post(ann, "root"), bob), ("channel.message.posted", {"channel": "general"})]:
        for content in [None], ["text"], "text":
            refusal = ann.try_send(name, {**payload, "content": content})
            assert refusal.status_code == 400 and "content" in refusal.text, (name, content)
    assert (len(history(bob)["messages"]), direct_history(bob, ann)) == (1, [])


def test_metadata_counts_towards_the_size_of_a_thread(network):
    client, metadata = Client(network), {"padding": "x" * 5_000_000}
    answer = {"channel": "general", "content": {"text": "reply"}}
    light, heavy = post(client, "light"), post(client, "heavy", metadata=metadata)
    for parent in light, light, heavy:
        client.send("thread.reply.post", {**answer, "reply_to_id": parent}, metadata=metadata)
    entries = [history(client, offset=offset, limit=1)["messages"][0] for offset in reversed(range(5))]
    assert [entry["thread_info"] is not None for entry in entries] == [True, False, True, False, False]


def test_a_message_is_refused_if_its_visibility_leaves_out_its_readers(network):
    ann, bob, cat = (Client(network) for _ in range(3))
    content = {"content": {"text": "hidden"}}
    for name, payload in ways_to_write(post(ann, "root"), cat):
        refusals = [
            ann.try_send(name, {**payload, **content}, cat.id, visibility="restricted", allowed_agents=[bob.id]),
            ann.try_send(name, {**payload, **content}, bob.id, visibility="direct"),
            ann.try_send(name, {**payload, **content}, "channel:elsewhere", visibility="channel"),
        ]
        assert [(refusal.status_code, "visibility" in refusal.text) for refusal in refusals] == [(400, True)] * 3, name
    assert "hidden" not in json.dumps([cat.poll(), history(cat), direct_history(cat, ann)])
    ann.send("thread.direct_message.send", {"target_agent_id": cat.id, **content}, cat.id, visibility="direct")
    assert len(direct_history(cat, ann)) == 1


def test_an_agent_message_enters_only_the_history_of_its_addressee(network):
    ann, bob, cat = (Client(network) for _ in range(3))
    for named in cat, bob:
        ann.send("agent.message", {"target_agent_id": named.id, "content": {"text": "for bob"}}, f"agent:{bob.id}")
    assert (len(direct_history(bob, ann)), direct_history(cat, ann)) == (1, [])


def test_an_unsaved_message_is_delivered_but_not_stored(network):
    ann, bob = Client(network), Client(network)
    root = post(ann, "root")
    bob.poll()
    for name, payload in ways_to_write(root, bob):
        ann.send(name, {**payload, "content": {"text": "fleeting"}}, save=False)
        assert [event["payload"]["content"]["text"] for event in bob.poll()] == ["fleeting"], name
    assert "fleeting" not in json.dumps([history(bob), direct_history(bob, ann), bob.history()])
    assert [message["thread_info"] for message in history(bob)["messages"]] == [None]


def test_a_name_that_nothing_can_have_is_refused(network):
    client = Client(network)
    for name in "thread.direct_message.send", "thread.reply.post":
        for reserved in "agent:broadcast", "all", "system", "agent", "channel:general":
            assert client.try_send(name, {"target_agent_id": reserved, "reply_to_id": "any"}).status_code == 400, (name, reserved)
    for name in "thread.channel_message.post", "thread.reply.post":
        for channel in "a\nb", "x" * 600:
            assert client.try_send(name, {"channel": channel, "reply_to_id": "any"}).status_code == 400, (name, channel)
