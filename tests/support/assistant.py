"""Networks with an assistant, and its users."""

import hashlib

from model import KEY
from network import wait_until
from v1 import Client, Stream

GROUPS = {name: {"password_hash": hashlib.sha256(name.encode()).hexdigest()} for name in ("admin", "developer")}
ROUTES = "/v1/mods/assistant"
LAST = ("turn.done", "turn.failed", "turn.aborted")


def assistant(server, model=None, grants=None, **config):
    """A network.yaml entry."""
    grants = (grants or {}) | {"hosts": [server.host, *(grants or {}).get("hosts", [])]}
    model = {"base_url": f"{server.url}/v1", "api_key": KEY, "name": "test-model", **(model or {})}
    return {"name": "assistant", "config": {"model": model, **config}, "grants": grants}


class User(Client):
    def __init__(self, network, group=None, agent_id=None):
        super().__init__(network, agent_id, **({"password": group} if group else {}))

    def rest(self, method, path, body=None, status=200, **query):
        reply = self.http.request(method, f"{self.url}{ROUTES}/{path}", json=body, params=query, timeout=120)
        assert reply.status_code == status, reply.text
        return reply.json()

    def chat(self, message, **fields):
        """The payload of the turn's last event."""
        return self.rest("POST", "chat", {"message": message, **fields})

    def open_chat(self, message, **fields):
        body, headers = {"message": message, **fields}, {"Accept": "text/event-stream"}
        return self.http.post(f"{self.url}{ROUTES}/chat", json=body, headers=headers, stream=True, timeout=120)

    def stream_chat(self, message, **fields):
        return (event["payload"] for event in Stream(self.open_chat(message, **fields)))

    def submit(self, message, **fields):
        """Does not wait for the turn."""
        return self.send("assistant.message.send", {"message": message, **fields})["data"]

    def news(self, turn):
        return [event["payload"] for event in self.history("assistant.*") if event["payload"].get("turnId") == turn["turnId"]]

    def ending(self, turn):
        return wait_until(lambda: [news for news in self.news(turn) if news["type"] in LAST])[0]

    def results(self, model, *calls, **fields):
        """Has the model make these calls, one a step, and gives what it was told of each."""
        model.script = [*calls, "finished"]
        assert (ending := self.chat("go", **fields)).get("text") == "finished", ending
        return [message["content"] for message in model.asked[-1]["messages"] if message["role"] == "tool"][-len(calls) :]
