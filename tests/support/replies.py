"""Checks on what /api/send_event answers."""


def ok(reply):
    """The data of a reply that must be a success."""
    assert reply["success"] is True, str(reply)[:500]
    return reply["data"]


def refusal(reply):
    """The message of a reply that must be a failure."""
    assert reply["success"] is False, str(reply)[:500]
    return reply["message"]
