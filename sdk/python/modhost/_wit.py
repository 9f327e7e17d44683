"""The bindings that componentize-py generates. They exist only in a component, and the package imports anywhere."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .errors import Conflict, Failed, Forbidden, Invalid, NotFound, TooLarge

if TYPE_CHECKING or sys.platform == "wasi":
    from componentize_py_types import Err, Ok
    from modhost_wit.imports.modhost.gateway_v0_1 import (
        commands,
        context,
        directory,
        events,
        grants,
        jobs,
        network,
        questions,
        state,
        subscriptions,
        timers,
        types,
        websockets,
    )
    from modhost_wit.imports.wasi.http_v0_2 import outgoing_handler
    from modhost_wit.imports.wasi.http_v0_2 import types as http
    from modhost_wit.imports.wasi.io_v0_2 import streams
else:

    def __getattr__(name):
        raise AttributeError(f"only a running mod can use the host's {name}: test it with modhost.testing")


__all__ = [
    "Err",
    "Ok",
    "call",
    "commands",
    "context",
    "data_of",
    "directory",
    "events",
    "grants",
    "http",
    "jobs",
    "network",
    "outgoing_handler",
    "questions",
    "state",
    "streams",
    "subscriptions",
    "timers",
    "types",
    "websockets",
]

_REFUSALS = {each.kind: each for each in (Invalid, Forbidden, NotFound, Conflict, TooLarge, Failed)}


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Makes a host call, and raises its refusal as the SDK's."""
    try:
        return function(*arguments)
    except Err as error:
        refusal = error.value
    raise _REFUSALS[refusal.kind.name.lower()](refusal.message, refusal.data and json.loads(refusal.data))


def data_of(answer: Any) -> Any:
    return json.loads(answer.data) if answer and answer.data else None
