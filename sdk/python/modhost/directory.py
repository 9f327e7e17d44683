"""Who is in the network."""

import json
from dataclasses import dataclass
from typing import Any

from . import _wit
from .events import text


@dataclass(frozen=True)
class Agent:
    id: str
    group: str
    permissions: list[str]
    metadata: dict[str, Any]


def _agent(found: Any) -> Agent | None:
    return None if found is None else Agent(found.id, found.group, found.permissions, json.loads(found.metadata))


def sender() -> Agent | None:
    """The agent that is the current event's principal, if it is one."""
    return _agent(_wit.directory.sender())


def find_agent(agent_id: str) -> Agent | None:
    return _agent(_wit.directory.find_agent(text(agent_id)))


def agents() -> list[str]:
    return list(_wit.directory.agents())


def members(channel: str) -> list[str]:
    return list(_wit.directory.members(text(channel)))


def group_members(group: str) -> list[str]:
    return list(_wit.directory.group_members(text(group)))


def is_member(channel: str, agent_id: str) -> bool:
    return bool(_wit.directory.is_member(text(channel), text(agent_id)))


def open_channel(name: str) -> None:
    """Creates a channel that every agent, present or future, is in until it leaves."""
    _wit.call(_wit.directory.open_channel, text(name))
