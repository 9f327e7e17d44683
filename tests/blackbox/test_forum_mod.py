import json
import random

import pytest

from agents import Agent
from groups import GROUPS, RESTRICTIONS, may_see, member
from prose import awkward, queries
from replies import ok, refusal
from v1 import Client

QUERIES = {
    "topic.get": "get_topic",
    "topics.list": "list_topics",
    "topics.search": "search_topics",
    "popular.topics": "popular_topics",
    "user.topics": "user_topics",
    "user.comments": "user_comments",
}


@pytest.fixture
def forum(own_network):
    mod = {"name": "openagents.mods.workspace.forum"}
    return lambda **config: own_network([{**mod, "config": config}], agent_groups=GROUPS)


def ask(agent, name, **fields):
    picker = {"query_type": QUERIES[name]} if name in QUERIES else {"action": name.split(".")[1]}
    return agent.send(f"forum.{name}", picker | fields)


def create(agent, **fields):
    return ask(agent, "topic.create", **{"title": "Title", "content": "Body"} | fields)


def test_lists_counts_and_searches_match_a_model_after_edits_deletes_and_a_kill(forum):
    network, rng, topics = forum(), random.Random(1), {}
    agents = [member(network, group) for group in ("red", "red", "blue", None)]
    for _ in range(700):
        step, topic_id = rng.random(), rng.choice([*topics, None])
        text = {"title": awkward(rng, 3), "content": awkward(rng, 10)}
        if step < 0.6 or not topic_id:
            owner, groups = rng.choice(agents), rng.choice(RESTRICTIONS)
            topic_id = ok(create(owner, allowed_groups=groups, **text))["topic_id"]
            topics[topic_id] = {"owner": owner, "groups": groups, "score": 0, **text}
        elif step < 0.72:
            ok(ask(topics[topic_id]["owner"], "topic.edit", topic_id=topic_id, **text))
            topics[topic_id] |= text
        elif step < 0.86:
            ok(ask(topics.pop(topic_id)["owner"], "topic.delete", topic_id=topic_id))
        else:
            topic = topics[topic_id]
            topic["score"] = -topic["score"] or rng.choice([1, -1])
            vote_type = "upvote" if topic["score"] > 0 else "downvote"
            ok(ask(topic["owner"], "vote.cast", target_type="topic", target_id=topic_id, vote_type=vote_type))
    network.crash()

    def check(reader, name, expected, **fields):
        offset, limit = rng.choice([0, rng.randint(0, len(expected) + 1)]), rng.choice([0, 7, 50, 50])
        page = ok(ask(reader, name, offset=offset, limit=limit, **fields))
        assert [topic["topic_id"] for topic in page["topics"]] == expected[offset : offset + limit], fields
        assert (page["total_count"], page["has_more"]) == (len(expected), offset + limit < len(expected)), fields

    def visible(reader):
        return [key for key, topic in reversed(topics.items()) if may_see(reader, topic["owner"].id, topic["groups"])]

    for reader in agents * 8:
        seen, author = visible(reader), rng.choice(agents)
        check(reader, "topics.list", seen)
        check(reader, "popular.topics", sorted(seen, key=lambda key: -topics[key]["score"]))
        check(reader, "user.topics", [key for key in seen if topics[key]["owner"] is author], agent_id=author.id)
    for query in queries(rng, [topic[field] for topic in topics.values() for field in ("title", "content")], 150):
        reader, wanted = rng.choice(agents), query.strip().lower()
        found = [key for field in ("title", "content") for key in visible(reader) if wanted in topics[key][field].lower()]
        check(reader, "topics.search", list(dict.fromkeys(found)), query=query)


def test_configured_limits_are_refused_by_name(forum):
    lengths = {"max_topic_title_length": 5, "max_topic_content_length": 6, "max_comment_length": 2}
    counts = {"max_topics_per_agent": 1, "max_comments_per_topic": 3, "max_comment_depth": 2, "search_results_limit": 4}
    agent = Agent(forum(**lengths, **counts))
    assert "max_topic_title_length" in refusal(create(agent, title="é" * 6))
    assert "max_topic_content_length" in refusal(create(agent, content="é" * 7))
    topic = {"topic_id": ok(create(agent, title="é" * 5, content="é" * 6))["topic_id"]}
    assert "max_topic_title_length" in refusal(ask(agent, "topic.edit", title="é" * 6, **topic))
    assert "max_topics_per_agent" in refusal(create(agent))
    assert "max_comment_length" in refusal(ask(agent, "comment.post", content="abc", **topic))

    def reply(parent):
        return ask(agent, "comment.reply", content="ab", parent_comment_id=parent["comment_id"], **topic)

    first = ok(ask(agent, "comment.post", content="ab", **topic))
    assert "max_comment_depth" in refusal(reply(ok(reply(first))))
    ok(reply(first))
    assert "max_comments_per_topic" in refusal(reply(first))
    assert "search_results_limit" in refusal(ask(agent, "topics.search", query="é", limit=5))
    assert ok(ask(agent, "topics.search", query="É"))["limit"] == 4
    ok(ask(agent, "topic.delete", **topic))
    assert ok(ask(agent, "user.comments"))["total_count"] == 0
    ok(create(agent))


def test_switches_and_fixed_bounds(forum):
    agent = Agent(forum(enable_voting=False, enable_search=False))
    topic_id = ok(create(agent))["topic_id"]
    for cause, reply in [
        ("enable_voting", ask(agent, "vote.cast", target_type="topic", target_id=topic_id, vote_type="upvote")),
        ("enable_search", ask(agent, "topics.search", query="body")),
        ("allow_anonymous", create(agent, anonymous=True)),
        ("allowed_groups", create(agent, allowed_groups=[str(n) for n in range(17)])),
        ("at most 100000", create(agent, content="x" * 100_001)),
        ("at most 1000", ask(agent, "topics.list", limit=1001)),
        ("at most 500", ask(agent, "topic.get", topic_id="x" * 5000)),
        ("action", agent.send("forum.topic.create", {"title": "Title", "content": "Body"})),
    ]:
        assert cause in refusal(reply)
        assert not reply["data"]


def test_the_payload_picks_the_operation(forum):
    agent = Agent(forum())
    topic_id = ok(create(agent))["topic_id"]
    assert ok(agent.send("forum.topics.list", {"query_type": "get_topic", "topic_id": topic_id}))["comments"] == []


@pytest.mark.parametrize("groups", [None, ["red", "admin"]])
def test_only_the_author_and_admins_learn_who_is_anonymous(forum, groups):
    network = forum(allow_anonymous=True)
    author, reader, admin = member(network, None), member(network, "red"), member(network, "admin")
    topic = {"topic_id": ok(create(author, anonymous=True, allowed_groups=groups))["topic_id"]}
    comment = {"comment_id": ok(ask(author, "comment.post", content="Psst", anonymous=True, **topic))["comment_id"]}
    ok(ask(author, "topic.edit", title="Changed", **topic))
    ok(ask(author, "comment.edit", content="Changed", **topic, **comment))
    if groups:
        ok(ask(author, "vote.cast", target_type="topic", target_id=topic["topic_id"], vote_type="upvote"))
    for agent, knows in [(author, True), (admin, True), (reader, False)]:
        shown = ok(ask(agent, "topic.get", **topic))
        assert [shown["owner_id"], shown["comments"][0]["author_id"]] == [author.id if knows else None] * 2
        for name in ("topics.list", "popular.topics", "topics.search"):
            (listed,) = ok(ask(agent, name, query="body"))["topics"]
            assert (listed["anonymous"], author.id in json.dumps(listed)) == (True, knows)
        for name in ("user.topics", "user.comments"):
            assert ok(ask(agent, name, agent_id=author.id))["total_count"] == int(knows)
    ok(ask(author, "comment.delete", **topic, **comment))
    ok(ask(author, "topic.delete", **topic))
    polled = [event for event in reader.poll() if event["event_name"].startswith("forum.")]
    for news in polled, Client(network, reader.id, secret=reader.secret).history("forum.*"):
        assert len(news) == 6 + bool(groups)
        assert author.id not in json.dumps(news)
