"""Agent groups for tests of who may see what."""

import hashlib

from agents import Agent

GROUPS = {name: {"password_hash": hashlib.sha256(name.encode()).hexdigest()} for name in ("admin", "red", "blue")}
RESTRICTIONS = [None, None, [], ["red"], ["blue"], ["red", "blue"], ["red", "red"]]


def member(network, group):
    """An agent of one of GROUPS, or of the default group for None."""
    agent = Agent(network, **GROUPS.get(group, {}))
    agent.group = group
    return agent


def may_see(agent, owner_id, allowed_groups):
    return not allowed_groups or agent.id == owner_id or agent.group in allowed_groups
