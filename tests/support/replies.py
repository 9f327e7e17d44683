"""Checks on what /api/send_event answers."""


def ok(reply):
    assert reply["success"] is True, reply
    return reply["data"]


def refusal(reply):
    """The message of a reply that must be a failure."""
    assert reply["success"] is False, reply
    return reply["message"]
