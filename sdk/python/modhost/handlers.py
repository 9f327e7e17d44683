"""Decorators that put a mod's methods in its manifest.

A handler takes the event. If it takes one more parameter, that is the payload, parsed as its annotation says.
It may be `async` or not. A pattern is `*`, a prefix followed by `*`, or an exact name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

JOB_ENDED = "system.notification.job_ended"


class Role(IntEnum):
    LISTEN = 0
    INTERCEPT = 1
    GUARD = 2
    ANSWER = 3
    TIMER = 4
    REPORT = 5
    JOB_END = 6
    JOB = 7


@dataclass(frozen=True)
class Mark:
    role: Role
    pattern: str = ""
    source: str | None = None
    tool: str | None = None
    route: str | None = None
    job: str | None = None

    def __call__(self, method: F) -> F:
        vars(method).setdefault("_marks", []).append(self)
        return method


def marks_of(method: object) -> list[Mark]:
    return getattr(method, "_marks", [])


def listen(pattern: str, *, source: str | None = None) -> Mark:
    """Observes events. If the handler raises, only its own effects are undone and the event goes on."""
    return Mark(Role.LISTEN, pattern, source)


def answer(event_name: str, *, tool: str | None = None, route: str | None = None) -> Mark:
    """Answers a request with what the handler returns: a dict, a dataclass or None.

    `tool` also offers it under that name to MCP clients and assistants, and `route`, such as `GET notes/{id}`,
    serves it under `/v1/mods/NAME/`. The handler's docstring describes both.
    """
    return Mark(Role.ANSWER, event_name, tool=tool, route=route)


def intercept(pattern: str, *, source: str | None = None) -> Mark:
    """Decides on events: return None to pass, a `Rewrite` or an `Answer`. If the handler raises, the event is refused."""
    return Mark(Role.INTERCEPT, pattern, source)


def guard(pattern: str, *, source: str | None = None) -> Mark:
    """As `intercept`, and also sees events that are addressed to a later mod."""
    return Mark(Role.GUARD, pattern, source)


def on_timer(event_name: str) -> Mark:
    """Handles the mod's own timers that bring this event. The same name from anyone else is passed on."""
    return Mark(Role.TIMER, event_name)


def on_report(event_name: str) -> Mark:
    """Answers what the mod's own jobs send with `Job.report`. The same name from anyone else is refused."""
    return Mark(Role.REPORT, event_name)


def job(method: F) -> F:
    """Marks work that waits. It takes a `Job` and its input, and runs where `self` has a config and no attributes."""
    return Mark(Role.JOB)(method)


def on_job_end(work: Callable[..., Any]) -> Mark:
    """Handles the end of each run of a job, once. The handler takes the event and a `JobEnd`."""
    return Mark(Role.JOB_END, JOB_ENDED, job=work.__name__)
