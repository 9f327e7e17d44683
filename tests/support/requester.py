"""An agent that sends one mod's requests over /v1, where the kind of a refusal shows as the status."""

from v1 import Client


class Requester(Client):
    def __init__(self, network, prefix, agent_id=None, **registration):
        super().__init__(network, agent_id, **registration)
        self.prefix = prefix

    def ask(self, action, **payload):
        return self.send(f"{self.prefix}.{action}", payload)["data"]

    def status(self, action, **payload):
        return self.try_send(f"{self.prefix}.{action}", payload).status_code

    def heard(self, action="*"):
        """All that others and the mod have sent under the prefix, as far as this agent may see."""
        return [event for event in self.history(f"{self.prefix}.{action}") if event["source_id"] != self.id]


def blob_count(network):
    return sum(path.is_file() for path in (network.data / "blobs").rglob("*"))
