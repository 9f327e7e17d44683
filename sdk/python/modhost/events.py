"""Events, and what an intercept may decide about one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from . import _wit
from ._schema import dumps
from .errors import Forbidden

Visibility = Literal["public", "network", "channel", "direct", "restricted", "mod_only"]


@dataclass(slots=True)
class Event:
    event_name: str
    source_id: str
    """The sender as recipients see it. For authority use `agent_id` or `principal`."""
    target_id: str | None
    payload: dict[str, Any]
    metadata: dict[str, Any]
    timestamp: int
    """Unix seconds."""
    event_id: str
    visibility: Visibility
    principal: str
    """Who really sent it: `agent:ID`, `mod:NAME` or `host`."""
    seq: int
    cause: int | None
    """The `seq` of the event whose handler emitted this one."""
    saved: bool

    @property
    def agent_id(self) -> str:
        """The agent that really sent it. Raises `Forbidden` if no agent did."""
        if not self.principal.startswith("agent:"):
            raise Forbidden(f"only an agent can send {self.event_name}")
        return self.principal.removeprefix("agent:")

    @property
    def channel(self) -> str | None:
        """The channel that it is addressed to, if it is."""
        target = self.target_id or ""
        return target.removeprefix("channel:") if target.startswith("channel:") else None

    @property
    def is_own(self) -> bool:
        """Whether it comes from one of the receiving mod's timers or jobs."""
        return self.source_id.startswith("mod:") and self.target_id == self.source_id and not self.principal.startswith("mod:")


@dataclass(frozen=True)
class Rewrite:
    """The event goes on with these parts replaced."""

    payload: object = None
    metadata: object = None


@dataclass(frozen=True)
class Answer:
    """The event ends here. The sender gets the data, and no other agent sees the event."""

    data: object = None
    message: str | None = None


@dataclass(frozen=True)
class Audience:
    """Recipients, in place of those that the target implies. The event is logged once, however many they are."""

    everyone: bool = False
    agents: Sequence[str] = ()
    groups: Sequence[str] = ()
    channel: str | None = None
    excluding: Sequence[str] = ()
    each_as_target: bool = False


class Envelope(TypedDict, total=False):
    """What an event may have besides a name, a payload and a target."""

    metadata: dict[str, Any]
    event_id: str
    visibility: Visibility
    audience: Audience
    source: Literal["mod", "sender", "network"]
    """Any but the first needs the `show_source` grant."""
    quiet: bool
    """Keeps it from polling agents unless they subscribed with a pattern other than `*`."""
    save: bool
    """If false it goes to those listening now, and is not logged."""


def draft(event_name: str, payload: object, target_id: str | None, envelope: Envelope) -> Any:
    if unknown := envelope.keys() - Envelope.__optional_keys__:
        raise TypeError(f"an event has no {min(unknown)}")
    types, to = _wit.types, envelope.get("audience")
    return types.Draft(
        name=text(event_name),
        payload=dumps({} if payload is None else payload),
        metadata=dumps(envelope["metadata"]) if "metadata" in envelope else None,
        id=optional_text(envelope.get("event_id")),
        source=types.Source[envelope.get("source", "mod").upper()],
        target=optional_text(target_id),
        audience=to and _audience(to),
        visibility=types.Visibility[envelope.get("visibility", "network").upper()],
        quiet=bool(envelope.get("quiet")),
        save=bool(envelope.get("save", True)),
    )


def _audience(to: Audience) -> Any:
    agents, groups, excluding = ([text(each) for each in names] for names in (to.agents, to.groups, to.excluding))
    return _wit.types.Audience(bool(to.everyone), agents, groups, optional_text(to.channel), excluding, bool(to.each_as_target))


def text(value: object) -> str:
    """The bindings trap on a value of the wrong type, with no traceback, so this raises first."""
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    return value


def optional_text(value: object) -> str | None:
    return None if value is None else text(value)
