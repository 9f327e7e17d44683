"""Unwraps the replies of `agents.Agent.send`."""


def answer(reply):
    assert reply["success"] is True, reply
    return reply["data"]


def refusal(reply):
    assert reply["success"] is False, str(reply)[:500]
    return reply["data"]["error"]
