import time

import pytest

from agents import Agent
from v1 import Client

MODS = ["workspace.messaging", "task_tracker"]


@pytest.fixture
def network(own_network):
    return own_network(MODS)


def post(agent, text, channel="general"):
    assert agent.send("thread.channel_message.post", {"channel": channel, "content": {"text": text}}, f"channel:{channel}")["success"]


def listed(agent, **query):
    return [task["description"] for task in agent.send("task_tracker.list", query)["data"]["tasks"]]


def test_a_todo_becomes_a_task_that_the_channel_hears_of_and_that_survives_a_kill(network):
    author, other = Agent(network), Agent(network)
    for text in ["TODO: ship it", "not a TODO: at all", "todo: lower case"]:
        post(author, text)
    event = other.receive("task.created")
    task = event["payload"]["task"]
    assert (event["source_id"], event["destination_id"]) == ("mod:task_tracker", "channel:general")
    assert {"id": 1, "description": "ship it", "creator": author.id, "status": "open"}.items() <= task.items()
    assert abs(task["created_at"] - time.time()) < 60
    assert [event["event_name"] for event in other.inbox] == ["thread.channel_message.notification"] * 3
    network.crash()
    assert other.send("task_tracker.list")["data"]["tasks"] == [task]


@pytest.mark.parametrize("mods", [MODS, MODS[::-1], MODS[1:]], ids=["after messaging", "before messaging", "alone"])
def test_a_post_in_the_documented_form_makes_one_task(own_network, mods):
    network = own_network(mods)
    author = Agent(network)
    author.send("system.add_channel_member", {"channel_id": "general", "agent_id": author.id})
    assert author.send("channel.message.posted", {"content": {"text": "TODO: once"}}, "channel:general")["success"]
    assert listed(author) == ["once"]


def test_notify_channel_hears_in_place_of_the_posts_channel(own_network):
    messaging = {"name": "workspace.messaging", "config": {"default_channels": ["general", "tasks"]}}
    network = own_network([messaging, {"name": "task_tracker", "config": {"notify_channel": "tasks"}}])
    author = Agent(network)
    post(author, "TODO: elsewhere")
    assert author.receive("task.created")["destination_id"] == "channel:tasks"


def test_tasks_are_hidden_from_agents_outside_their_channel(network):
    member, outsider = Agent(network), Agent(network)
    member.send("system.add_channel_member", {"channel_id": "private", "agent_id": member.id})
    post(member, "TODO: secret plan", "private")
    post(member, "TODO: open plan")
    assert (listed(member), listed(outsider), listed(outsider, channel="private")) == (["secret plan", "open plan"], ["open plan"], [])
    assert outsider.send("task_tracker.close", {"task_id": 1})["message"] == "there is no task 1"
    assert member.send("task_tracker.assign", {"task_id": 1, "assignee": outsider.id})["success"] is False
    assert "secret plan" not in str(outsider.poll())
    outsider.send("system.remove_channel_member", {"channel_id": "general", "agent_id": outsider.id})
    assert listed(outsider) == []


def test_a_narrower_post_is_not_repeated_to_a_wider_audience(network):
    author, allowed, other = (Agent(network) for _ in range(3))
    todo = {"content": {"text": "TODO: confidential"}}
    author.send("channel.message.posted", todo, "channel:general", visibility="restricted", allowed_agents=[allowed.id])
    author.send("channel.message.posted", todo, "channel:general", visibility="mod_only")
    author.send("channel.message.posted", todo, allowed.id)
    author.send("channel.message.posted", todo)
    seen = [other.poll(), listed(other), other.send("thread.channel_messages.retrieve", {"channel": "general"})]
    assert "confidential" not in str(seen)
    assert "confidential" in str(allowed.poll())


def test_pages_merge_channels_in_order(network):
    author = Agent(network)
    for number in range(1, 12):
        post(author, f"TODO: {number}", ["general", "support", "development"][number % 3])
    author.send("task_tracker.close", {"task_id": 4})
    pages, after = [], 0
    while after is not None:
        page = author.send("task_tracker.list", {"limit": 4, "after": after})["data"]
        pages.append([task["id"] for task in page["tasks"]])
        after = page["next"]
    assert pages == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11]]
    assert listed(author, limit=2, offset=3.0) == ["4", "5"]
    assert (listed(author, status="closed"), listed(author, status="open", channel="support")) == (["4"], ["1", "7", "10"])
    for wrong in {"limit": 0}, {"limit": 501}, {"limit": "5"}, {"status": "lost"}:
        reply = author.send("task_tracker.list", wrong)
        assert reply["success"] is False and reply["message"].startswith(next(iter(wrong)))


def test_a_task_is_assigned_and_then_closed_once(network):
    author, helper = Agent(network), Agent(network)
    post(author, "TODO: review")
    assert author.send("task_tracker.assign", {"task_id": 1, "assignee": f"agent:{helper.id}"})["data"]["task"]["assignee"] == helper.id
    assert helper.receive("task.assigned")["payload"]["task"]["assignee"] == helper.id
    assert helper.send("task_tracker.close", {"task_id": 1})["data"]["task"]["status"] == "closed"
    assert author.receive("task.closed")["payload"]["task"]["id"] == 1
    assert helper.send("task_tracker.close", {"task_id": 1})["success"] is False
    assert helper.send("task_tracker.assign", {"task_id": 1, "assignee": author.id})["success"] is False


def test_an_unsaved_post_makes_no_task(network):
    author, todo = Client(network), {"channel": "general", "content": {"text": "TODO: fleeting"}}
    for name in "thread.channel_message.post", "channel.message.posted":
        author.send(name, todo, "channel:general", save=False)
    assert listed(author) == []


def test_content_that_is_not_an_object_makes_no_task(own_network):
    author = Agent(own_network(["task_tracker"]))
    author.send("channel.message.posted", {"content": ["TODO: malformed"]})
    assert listed(author) == []


def test_only_its_creator_hears_of_a_task_without_a_channel(network):
    author, other = Agent(network), Agent(network)
    for target in "agent:broadcast", other.id:
        author.send("channel.message.posted", {"content": {"text": "TODO: mine"}}, target)
        assert author.receive("task.created")["destination_id"] == author.id
    assert "task.created" not in [event["event_name"] for event in other.poll()]
    assert (listed(author), listed(other)) == (["mine", "mine"], [])
