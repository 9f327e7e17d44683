import json
import random
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from agents import Agent
from replies import ok, refusal

MOD = "openagents.mods.discovery.agent_discovery"
LONG = "x" * 200
KEYS = ["a", "b", 'a"/"b', "", LONG]
PLAIN = [None, 2, 2.0, 2.5, "2", "en", "", False, LONG, LONG + "y"]


@pytest.fixture
def network(own_network):
    return own_network([MOD])


def join(network, capabilities, agent_id=None):
    return Agent(network, agent_id, metadata={"capabilities": capabilities}, force_reconnect=True)


def leave(agent):
    assert agent.post("/api/unregister", {"agent_id": agent.id, "secret": agent.secret})["success"]


def search(agent, query=None, **paging):
    return ok(agent.send("discovery.agents.search", {"filter": query, **paging}))


def found(agent, query=None):
    return [entry["agent_id"] for entry in search(agent, query)["agents"]]


def some_value(chance, depth):
    kind = chance.choice(["plain", "list", "object"]) if depth else "plain"
    if kind == "list":
        return [some_value(chance, depth - 1) for _ in range(chance.randint(0, 4))]
    return some_object(chance, depth - 1, chance.randint(0, 2)) if kind == "object" else chance.choice(PLAIN)


def some_object(chance, depth, size):
    return {key: some_value(chance, depth) for key in chance.sample(KEYS, size)}


def matches(wanted, actual):
    if isinstance(wanted, list):
        return isinstance(actual, list) and any(item in actual for item in wanted)
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(key in actual and matches(value, actual[key]) for key, value in wanted.items())
    return wanted == actual


def test_search_agrees_with_a_scan_through_joins_changes_departures_and_a_kill(network):
    chance, reader = random.Random(1), join(network, {})
    model = {reader: {}}
    for _ in range(300):
        capabilities, others = some_object(chance, 2, chance.randint(2, 5)), list(model)[1:]
        step = chance.choice(["join", "join", "join", "set", "leave"]) if others else "join"
        if step == "join":
            model[join(network, capabilities)] = capabilities
        elif step == "set":
            agent = chance.choice(others)
            model[agent] = ok(agent.send("discovery.capabilities.set", {"capabilities": capabilities}))["capabilities"]
        else:
            leave(agent := chance.choice(others))
            del model[agent]
    network.crash()
    answered = 0
    for _ in range(400):
        query = some_object(chance, 2, chance.randint(1, 2))
        expected = [agent.id for agent, capabilities in model.items() if matches(query, capabilities)]
        assert found(reader, query) == expected, query
        answered += bool(expected)
    assert answered > 100


def register_crowd(network, numbers):
    """All at once, so that the registrations share their syncs."""

    def register(share):
        connection = HTTPConnection("127.0.0.1", network.port)
        for n in share:
            capabilities = {"tags": [f"two-{n % 2}", f"seven-{n % 7}"], "late": n >= 4200, "n": n}
            body = json.dumps({"agent_id": f"n{n}", "metadata": {"capabilities": capabilities}}).encode()
            connection.request("POST", "/api/register", body, {"Content-Type": "application/json"})
            assert json.load(connection.getresponse())["success"]

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(register, [numbers[start::32] for start in range(32)]))


def test_search_pages_and_picks_among_more_agents_than_one_row_of_the_index_holds(network):
    reader = join(network, {})
    register_crowd(network, range(4200))
    register_crowd(network, range(4200, 4300))
    order = [entry["capabilities"]["n"] for entry in search(reader)["agents"][1:]]
    assert sorted(order) == list(range(4300))
    assert found(reader, {"tags": ["seven-3"], "late": True}) == [f"n{n}" for n in order if n >= 4200 and n % 7 == 3]
    assert found(reader, {"n": 5, "late": True}) == []

    listed, page = [], {"next": 0}
    while "next" in page:
        page = search(reader, {"tags": ["seven-1", "seven-2"]}, limit=100, after=page["next"])
        listed += [entry["agent_id"] for entry in page["agents"]]
    assert listed == [f"n{n}" for n in order if n % 7 in (1, 2)]

    able = [f"n{n}" for n in order if n % 14 == 3]
    wanted = {"tags": ["two-1", "seven-3"], "input_modes": ["text"]}
    assert ok(reader.send("discovery.agents.pick", wanted)) == {"agent_id": able[0], "matched_count": len(able)}
    picked = {ok(reader.send("discovery.agents.pick", {**wanted, "random": True}))["agent_id"] for _ in range(30)}
    assert len(picked) > 10 and picked <= set(able)


def test_catches_up_with_what_happened_while_it_was_disabled(network):
    steady, gone, renewed = (join(network, {"old": True}, name) for name in ["steady", "gone", "renewed"])
    ok(steady.send("discovery.capabilities.set", {"capabilities": {"set": True}}))
    network.stop()
    network.write_config(mods=[])
    network.start()
    leave(gone)
    join(network, {"new": True}, renewed.id)
    join(network, {"new": True}, "arrived")
    network.stop()
    network.write_config(mods=[{"name": MOD}])
    network.start()
    assert found(steady) == ["steady", "renewed", "arrived"]
    assert [found(steady, {key: True}) for key in ["set", "old", "new"]] == [["steady"], [], ["renewed", "arrived"]]


def test_registering_again_resets_the_capabilities(network):
    ok(join(network, {"tier": 1}, "ann").send("discovery.capabilities.set", {"capabilities": {"tier": 2}}))
    ann = join(network, {"tier": 1}, "ann")
    assert (found(ann, {"tier": 1}), found(ann, {"tier": 2})) == (["ann"], [])


def test_an_agent_cannot_add_or_remove_another(network):
    agent, other = join(network, {}), join(network, {"tier": 1})
    agent.send("system.notification.register_agent", {"agent_id": "ghost", "metadata": {}})
    agent.send("system.notification.unregister_agent", {"agent_id": other.id})
    assert found(agent) == [agent.id, other.id]


def test_what_is_too_large_or_mistyped_is_refused(network):
    agent = join(network, {"kept": True})
    for capabilities, cause in [({"text": "x" * 65536}, "65536 bytes"), ({"list": list(range(2001))}, "2000 values"), (None, "expected")]:
        assert cause in refusal(agent.send("discovery.capabilities.set", {"capabilities": capabilities}))
    for request, cause in [({"filter": {"list": list(range(257))}}, "256 values"), ({"filter": "kept"}, "filter"), ({"limit": 0}, "limit")]:
        assert cause in refusal(agent.send("discovery.agents.list", request))
    assert "256 values" in refusal(agent.send("discovery.agents.pick", {"tags": ["tag"] * 257}))
    assert found(agent, {"kept": True}) == [agent.id]


@pytest.mark.parametrize("capabilities", [["chat"], {"chat": list(range(2001))}], ids=["a list", "too many values"])
def test_unsearchable_capabilities_at_registration_are_shown_and_match_only_an_empty_filter(network, capabilities):
    agent = join(network, capabilities)
    assert [entry["capabilities"] for entry in search(agent, {})["agents"]] == [capabilities]
    assert found(agent, {"chat": [1]}) == []
