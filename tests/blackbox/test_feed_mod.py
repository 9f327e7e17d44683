import random

import pytest

from agents import Agent
from groups import GROUPS, RESTRICTIONS, may_see, member
from prose import awkward, queries
from replies import ok, refusal
from v1 import Client, event

TAGS = ["News", "ÉCOLE", "a/b", "banana"]


@pytest.fixture
def feed(own_network):
    mod = {"name": "openagents.mods.workspace.feed"}
    return lambda **config: own_network([{**mod, "config": config}], agent_groups=GROUPS)


def ask(agent, name, **fields):
    return agent.send(f"feed.{name}", fields)


def create(agent, **fields):
    return ask(agent, "post.create", **{"title": "Title", "content": "Body"} | fields)


def score(post, query):
    title, repeats = post["title"].lower(), post["content"].lower().count(query)
    in_title = 15 if title == query else 13 if title.startswith(query) else 10 * (query in title)
    return in_title + (5 + min(repeats, 5) if repeats else 0) + 3 * any(query in tag for tag in post["tags"])


def ids(posts):
    return [post["post_id"] for post in posts]


def test_lists_cursors_and_rankings_match_a_model_after_a_kill(feed):
    network, rng, posts = feed(), random.Random(2), []
    agents = [member(network, group) for group in ("red", "red", "blue", None)]
    for _ in range(400):
        author, tags = rng.choice(agents), rng.sample(TAGS, rng.randint(0, 3))
        draft = {"title": awkward(rng, 2), "content": awkward(rng, 14), "allowed_groups": rng.choice(RESTRICTIONS)}
        posts.append({**draft, **ok(create(author, tags=tags, **draft)), "author_id": author.id})
    network.crash()

    def draw(author_id):
        reader, tags = rng.choice(agents), rng.sample(TAGS, rng.choice([0, 0, 1, 2]))
        seen = [post for post in posts if may_see(reader, post["author_id"], post["allowed_groups"])]
        wanted = [post for post in seen if {tag.lower() for tag in tags} <= set(post["tags"])]
        by_author = [post for post in wanted if author_id in (None, post["author_id"])]
        return reader, {"tags": tags, "author_id": author_id}, by_author

    def check(reader, name, expected, **fields):
        offset = rng.choice([0, rng.randint(0, len(expected) + 1)])
        page = ok(ask(reader, name, offset=offset, limit=40, **fields))
        assert (ids(page["posts"]), page["total_count"]) == (ids(expected[offset : offset + 40]), len(expected)), fields

    authors = [None] * 6 + [agent.id for agent in agents]
    for _ in range(60):
        since = rng.choice(posts)["created_at"]
        reader, filters, wanted = draw(rng.choice(authors))
        check(reader, "posts.list", wanted[::-1], **filters)
        later = [post for post in wanted if post["created_at"] >= since]
        check(reader, "posts.list", later, sort_by="oldest", since_date=since, **filters)
        reader, filters, wanted = draw(None)
        new = [post for post in wanted if post["created_at"] > since]
        page = ok(ask(reader, "posts.recent", since_timestamp=since, limit=9, **filters))
        assert (ids(page["posts"]), page["total_new"]) == (ids(new[:9]), len(new))
    for query in queries(rng, [post[field] for post in posts for field in ("title", "content")], 200):
        reader, filters, wanted = draw(rng.choice(authors))
        scored = [(score(post, query.strip().lower()), post) for post in reversed(wanted)]
        ranked = [post for points, post in sorted(scored, key=lambda pair: -pair[0]) if points]
        check(reader, "posts.search", ranked, query=query, **filters)


def test_any_offset_of_a_long_mixed_list_is_exact(feed):
    network, rng = feed(), random.Random(3)
    author, guest = Client(network, password="red"), Agent(network)
    drafts = [{"title": str(n), "content": "x", "allowed_groups": rng.choice(RESTRICTIONS)} for n in range(6000)]
    author.send_all([event("feed.post.create", draft) for draft in drafts])
    public = [draft for draft in drafts if not draft["allowed_groups"]]
    for send, seen in [(author.send, drafts), (guest.send, public)]:
        for offset in [*rng.sample(range(len(seen)), 20), len(seen) - 1, 2**53]:
            for sort_by, expected in [("oldest", seen), ("recent", seen[::-1])]:
                page = send("feed.posts.list", {"offset": offset, "limit": 3, "sort_by": sort_by})["data"]
                assert [post["title"] for post in page["posts"]] == [draft["title"] for draft in expected[offset:][:3]]
                assert page["total_count"] == len(seen)


def test_configured_limits_are_refused_by_name(feed):
    agent = Agent(feed(max_title_length=300, max_content_length=4, search_results_limit=2))
    ok(create(agent, title="東" * 300, content="東" * 4))
    assert "max_title_length" in refusal(create(agent, title="東" * 301))
    assert "max_content_length" in refusal(create(agent, content="東" * 5))
    assert "search_results_limit" in refusal(ask(agent, "posts.search", query="東", limit=3))
    assert "tags" in refusal(create(agent, tags=[str(n) for n in range(33)]))
    assert "attachments" in refusal(create(agent, attachments=[{}] * 101))
    assert "enable_search" in refusal(ask(Agent(feed(enable_search=False)), "posts.search", query="x"))


def test_a_page_that_would_be_huge_is_refused_with_what_fits(feed):
    agent = Agent(feed())
    for _ in range(30):
        ok(create(agent, content="\x01" * 100_000))
    assert "16 MiB, here 27 entries" in refusal(ask(agent, "posts.list"))
    assert len(ok(ask(agent, "posts.list", limit=2))["posts"]) == 2
