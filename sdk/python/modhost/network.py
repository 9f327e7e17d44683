"""What a handler can ask of the network. Each change commits with the event."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Literal

from . import _wit
from ._methods import Methods
from ._schema import dumps
from .events import optional_text, text
from .handlers import Mark, Role

Mode = Literal["listen", "intercept", "guard", "answer"]


class Network:
    load_reason: Literal["start", "hot_load", "recover"]
    """With `recover` this instance replaces a lost one, and what `on_load` writes or emits is discarded."""
    stored_version: int | None
    """The `state_version` of what was stored before this load, or None at the first."""

    def __init__(self, methods: Methods, load: Any) -> None:
        self._methods, self.load_reason, self.stored_version = methods, load.reason.name.lower(), load.state_version

    async def subscribe(self, pattern: str, handler: Callable[..., Any], *, mode: Mode = "listen", source: str | None = None) -> None:
        """Calls a method of the mod for matching events, until the mod is next loaded. Modes are as the decorators."""
        _wit.call(_wit.subscriptions.subscribe, self._subscription(pattern, handler, mode, source))

    async def unsubscribe(self, pattern: str, handler: Callable[..., Any], *, mode: Mode = "listen", source: str | None = None) -> None:
        _wit.call(_wit.subscriptions.unsubscribe, self._subscription(pattern, handler, mode, source))

    async def ask(self, mod_name: str, event_name: str, payload: object = None) -> Any:
        """Sends another mod a request that changes nothing, as the current principal, and gives its answer's data."""
        return _wit.data_of(_wit.call(_wit.questions.ask, text(mod_name), text(event_name), dumps(payload or {})))

    async def set_timer(self, key: str, when: float | timedelta | datetime, event_name: str, payload: object = None) -> None:
        """Brings `on_timer` the event after some seconds, or at a moment. It outlasts restarts, and replaces one of its key."""
        if isinstance(when, datetime):
            due = round(when.timestamp() * 1e6)
        else:
            due = _wit.context.now() + round((when.total_seconds() if isinstance(when, timedelta) else when) * 1e6)
        _wit.call(_wit.timers.set, text(key), max(due, 0), text(event_name), dumps(payload or {}))

    async def cancel_timer(self, key: str) -> None:
        _wit.call(_wit.timers.cancel, text(key))

    async def start_job(self, key: str, work: Callable[..., Any], input: object = None, *, run_once: bool = False) -> None:
        """Starts a `job` method once the event commits, cancelling any job of the same key.

        If a restart or a reload cuts it short it runs again, or with `run_once` ends as interrupted.
        """
        method = self._methods.find(work)
        if Mark(Role.JOB) not in method.marks:
            raise TypeError(f"{method.name} needs @job")
        _wit.call(_wit.jobs.start, _wit.jobs.Job(text(key), method.name, dumps({"value": input}), bool(run_once)))

    async def cancel_job(self, key: str) -> None:
        """Stops it wherever it is. No end is reported."""
        _wit.call(_wit.jobs.cancel, text(key))

    async def is_job_running(self, key: str) -> bool:
        return bool(_wit.jobs.is_running(text(key)))

    def _subscription(self, pattern: str, handler: object, mode: Mode, source: str | None) -> Any:
        return self._methods.find(handler).subscription(Role[mode.upper()], text(pattern), optional_text(source))
