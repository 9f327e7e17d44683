import random

import pytest

from agents import Agent
from prose import awkward, queries, words
from replies import ok, refusal


@pytest.fixture
def wiki(own_network):
    return lambda **config: own_network([{"name": "openagents.mods.workspace.wiki", "config": config}])


def ask(agent, name, **fields):
    return agent.send(f"wiki.{name}", fields)


def create(agent, path="page", **fields):
    return ask(agent, "page.create", **{"page_path": path, "title": "Title", "wiki_content": "Body"} | fields)


def propose(agent, path="page", **fields):
    return ask(agent, "page.proposal.create", **{"page_path": path, "wiki_content": "New", "rationale": "Why"} | fields)


def paths(reply):
    return [page["page_path"] for page in ok(reply)["pages"]]


def test_searches_and_lists_match_a_model_after_changes_and_a_kill(wiki):
    network, rng, pages = wiki(), random.Random(4), {}
    owner = Agent(network)
    for n in range(500):
        step, path, content = rng.random(), rng.choice([*pages, None]), awkward(rng, 8)
        if step < 0.6 or not path:
            fields = {"title": awkward(rng, 2), "tags": [awkward(rng, 1), awkward(rng, 1)], "category": rng.choice("aA")}
            ok(create(owner, f"p/{n}", wiki_content=content, **fields))
            pages[f"p/{n}"] = {**fields, "versions": [content]}
            continue
        if step < 0.8:
            ok(ask(owner, "page.edit", page_path=path, wiki_content=content))
        elif step < 0.9:
            ok(ask(owner, "page.revert", page_path=path, target_version=1))
            content = pages[path]["versions"][0]
        else:
            proposal_id = ok(propose(owner, path, wiki_content=content))["proposal_id"]
            ok(ask(owner, "proposal.resolve", proposal_id=proposal_id, action="approve"))
        pages[path]["versions"].append(content)
    network.crash()

    texts = {path: [page["title"], page["versions"][-1], *page["tags"]] for path, page in reversed(pages.items())}
    for query in ["", " ", *queries(rng, [text for page in pages.values() for text in page["versions"]], 200)]:
        limit = rng.choice([0, 1, 10, 10, 400])
        found = [path for path in texts if any(query.lower() in text.lower() for text in texts[path])]
        assert paths(ask(owner, "pages.search", query=query, limit=limit)) == found[:limit], query
    assert paths(ask(owner, "pages.list", category="A", limit=400)) == [p for p in texts if pages[p]["category"] == "A"]
    for path in rng.sample([*pages], 20):
        for version, content in enumerate(pages[path]["versions"], 1):
            assert ok(ask(owner, "page.get", page_path=path, version=version))["wiki_content"] == content


def test_long_pages_are_searchable_to_their_end_after_a_rewrite(own_network):
    # The limit is by the wall clock, and other tests share the cores.
    owner, rng = Agent(own_network([{"name": "workspace.wiki", "limits": {"time_ms": 10_000}}])), random.Random(5)
    unspaced = "".join(chr(rng.randint(0x4E00, 0x4E7F)) for _ in range(50_000))
    texts = [words(rng, 8_000), rng.randbytes(50_000).hex(), unspaced, words(rng, 20_000)[:100_000], words(rng, 8_000)]
    ok(create(owner))
    for text in texts:
        ok(ask(owner, "page.edit", page_path="page", wiki_content=text))
        for n in range(5):  # Newer pages keep a search from coming upon it without the index.
            ok(create(owner, f"{text[:20]}{n}"))
        for other in texts:
            assert paths(ask(owner, "pages.search", query=other[-30:], limit=1)) == ["page"] * (other is text)


def test_any_path_can_take_proposals(wiki):
    owner = Agent(wiki())
    for path in ["東" * 500, "with space/and:colon\n"]:
        ok(create(owner, path))
        ok(propose(owner, path))
        assert owner.receive("wiki.proposal.notification")["payload"]["page_path"] == path
    assert "page_path" in refusal(create(owner, "東" * 501))
    assert "page_path" in refusal(create(owner, ""))


def test_configured_limits_are_refused_by_name(wiki):
    sizes = {"max_page_content_length": 5, "max_page_size": 8, "max_page_title_length": 5, "max_page_path_length": 4}
    counts = {"max_pages_per_agent": 1, "max_proposals_per_page": 1, "max_rationale_length": 3, "search_results_limit": 2}
    owner = Agent(wiki(**sizes, **counts, categories=["ai"], search_content_preview_length=2))
    assert "max_page_content_length" in refusal(create(owner, wiki_content="x" * 6))
    assert "max_page_size" in refusal(create(owner, wiki_content="東" * 3))
    assert "max_page_title_length" in refusal(create(owner, title="x" * 6))
    assert "max_page_path_length" in refusal(create(owner, "pages"))
    assert "categories" in refusal(create(owner, category="art"))
    ok(create(owner, category="ai"))
    assert "max_pages_per_agent" in refusal(create(owner, "more"))
    assert "max_page_content_length" in refusal(ask(owner, "page.edit", page_path="page", wiki_content="x" * 6))
    assert "max_page_content_length" in refusal(propose(owner, wiki_content="x" * 6))
    assert "max_rationale_length" in refusal(propose(owner, rationale="x" * 4))
    proposal_id = ok(propose(owner))["proposal_id"]
    assert "max_proposals_per_page" in refusal(propose(owner))
    ok(ask(owner, "proposal.resolve", proposal_id=proposal_id, action="reject"))
    ok(propose(owner))
    assert "search_results_limit" in refusal(ask(owner, "pages.search", query="", limit=3))
    assert ok(ask(owner, "pages.search", query="body"))["pages"][0]["content_snippet"] == "Bo..."


def test_switches_and_parse_failures_answer_with_the_request_id(wiki):
    owner = Agent(wiki(enable_versioning=False, enable_search=False))
    ok(create(owner))
    ok(ask(owner, "page.edit", page_path="page", wiki_content="Second"))
    for cause, name, fields in [
        ("enable_versioning", "page.history", {}),
        ("enable_versioning", "page.get", {"version": 1}),
        ("enable_versioning", "page.revert", {"target_version": 1}),
        ("enable_search", "pages.search", {"query": "x"}),
        ("wiki_content", "page.edit", {"wiki_content": 7}),
    ]:
        data = ask(owner, name, page_path="page", event_id="mine", **fields)["data"]
        assert (cause in data["error"], data["request_id"]) == (True, "mine")
