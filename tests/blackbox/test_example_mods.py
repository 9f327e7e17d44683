"""The Rust mods in examples/mods."""

import pytest

from admin import Operator
from network import TEST_MODS, wait_until
from v1 import Client
from web import WebServer


def example(name, config=None, **entry):
    return {"name": name, "path": str(TEST_MODS.parent / f"{name}.wasm"), "config": config or {}, **entry}


def post(client, text, target="channel:general"):
    return client.try_send("channel.message.posted", {"content": {"text": text}}, target)


def test_the_moderator_rewrites_and_rejects_even_what_is_addressed_to_a_later_mod(own_network):
    network = own_network([example("moderator", {"mask": ["Darn"], "reject": ["spam"]}), "workspace.messaging"])
    client, message = Client(network), {"channel": "general", "content": {"text": "DARN, darned darn!"}}
    client.send("thread.channel_message.post", message, "mod:workspace.messaging")
    assert post(client, "Buy Spam.").status_code == 403
    assert [event["payload"]["content"]["text"] for event in client.history("channel.*")] == ["****, darned ****!"]


def test_the_webhook_delivers_open_events_through_failures_and_a_crash(own_network):
    statuses = [503, 429]
    with WebServer(lambda exchange: exchange.reply("", statuses.pop() if statuses else 200, retry_after=0.3)) as server:
        config = {"url": f"{server.url}/hook", "events": ["order.*"]}
        with pytest.raises(RuntimeError, match=f'hosts: \\["{server.host}"\\]'):
            own_network([example("webhook", config)])
        network = own_network([example("webhook", config, grants={"hosts": [server.host]})])
        client = Client(network)
        client.send("order.private", {}, client.id)
        seq = client.send("order.placed", {"item": "tea"})["seq"]
        wait_until(lambda: server.requests)
        network.crash()
        wait_until(lambda: len(server.requests) == 3 and Operator(network).mods()["webhook"]["jobs"] == 0)
        delivered = {(request.headers["idempotency-key"], request.json["payload"]["item"]) for request in server.requests}
        assert delivered == {(str(seq), "tea")}


def test_the_digest_comes_after_its_interval_even_across_a_restart(own_network):
    network = own_network(["workspace.messaging", example("digest", {"seconds": "1"})])
    client = Client(network)
    assert [post(client, text).status_code for text in ("one", "two")] == [200, 200]
    network.crash()
    assert [event["payload"] for event in wait_until(lambda: client.history("digest.published"))] == [{"posts": 2}]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("hot", [False, True])
def test_two_mods_talk_while_they_load_in_any_order(own_network, order, hot):
    mods = [example("plugin_registry"), example("plugin", {"commands": ["roll"]})][::order]
    network = own_network(mods[:1] if hot else mods)
    network.write_config(mods=mods)
    Operator(network).post("reload")
    client = Client(network)
    assert client.send("plugin.list")["data"] == {"plugins": [["plugin", {"commands": ["roll"]}]]}
    assert client.try_send("plugin.announced", {"commands": "roll"}).json()["data"] == {"path": "/commands"}
