"""The class that a mod extends."""

import logging
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Unpack

from . import _wit
from .events import Envelope, draft
from .network import Network


class BaseMod:
    """A subclass's attributes last: what a handler leaves in them is there after a reload, a trap or a restart."""

    # Slots keep these two apart from the attributes that are stored.
    __slots__ = ("__dict__", "config", "network")

    config: Any
    """The mod's `config` in network.yaml: a dict, unless the subclass annotates this with a dataclass."""
    network: Network

    # If empty, these three come from pyproject.toml.
    name: ClassVar[str] = ""
    description: ClassVar[str] = ""
    version: ClassVar[str] = ""

    state_version: ClassVar[int] = 1
    """Raise it with each migration. The host refuses to load a mod over state of a higher version."""
    transient: ClassVar[Collection[str]] = ()
    """Attributes that are neither stored nor undone, such as caches."""
    emits: ClassVar[Mapping[str, type]] = {}
    """The payload of each event that the mod emits, for the API's documents."""
    declares: ClassVar[Mapping[str, type]] = {}
    """Events that anyone may send, and whose payload the host checks."""
    needs: ClassVar[Collection[str]] = ()
    """Grants without which it does not load: `show_source`, `act_as_sender`, or `host:`, `folder:`, `command:` or `group:` and a name."""

    logger: ClassVar[logging.Logger] = logging.getLogger("mod")
    """It writes to the mod's log, as do all other loggers and `print`."""

    async def on_load(self, network: Network) -> None:
        """Subscribes, and gives attributes their first values. It runs in each new instance, before stored ones return."""

    async def on_restore(self) -> None:
        """Runs next, with the stored attributes in place: migrate them, or derive others from them."""

    async def on_unload(self) -> None:
        """Runs at an unload or a clean stop, never after a crash. It may clear attributes: they are not stored again."""

    async def emit_event(self, event_name: str, payload: object = None, target_id: str | None = None, **envelope: Unpack[Envelope]) -> None:
        """Queues an event to take the pipeline after the current one, skipping this mod.

        The target is an agent's id, `agent:broadcast`, `channel:NAME`, `group:NAME` or `mod:NAME`.
        Without one, the event is for whoever subscribes.
        """
        _wit.call(_wit.events.emit, draft(event_name, payload, target_id, envelope))
