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
    assert {(event["source_id"], event["target_id"], event["payload"]["content"]["text"]) for event in announced} == {(author.id, "channel:general", "hi")}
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


def test_configured_limits_take_effect(own_network):
    config = {"max_file_size": 4, "allowed_file_types": ["txt", ".MD"], "max_thread_depth": 2}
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
