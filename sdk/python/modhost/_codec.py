"""JSON as it is stored: an operator can read it, and each value comes back as the type that it was.

What JSON lacks is an object with one tagged key, as in `{"$set": [1, 2]}`. Types match exactly, since a
subclass would come back as its base.
"""

import dataclasses
import json
import math
import sys
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import reduce
from typing import Any
from uuid import UUID

from .errors import StorageError

_DEPTH = 50


def _name_of(named: Any) -> str:
    if "<" in named.__qualname__:
        raise ValueError(f"{named.__qualname__} is not defined at the top of a module")
    return f"{named.__module__}:{named.__qualname__}"


def _named(name: str) -> Any:
    module, _, path = name.partition(":")
    try:
        return reduce(getattr, path.split("."), sys.modules[module])
    except (KeyError, AttributeError):
        raise ValueError(f"this version of the mod has no {name}") from None


def _moment(value: datetime | time) -> str:
    if value.tzinfo is not None and type(value.tzinfo) is not timezone:
        raise ValueError("a time zone must be a fixed offset, such as UTC")
    return value.isoformat()


def _pairs(value: dict[Any, Any]) -> list[list[Any]]:
    return [list(pair) for pair in value.items()]


# How to take each type apart, and to put it together.
_FORMS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (lambda value: sorted(value, key=repr), set),
    frozenset: (lambda value: sorted(value, key=repr), frozenset),
    dict: (_pairs, dict),
    OrderedDict: (_pairs, OrderedDict),
    Counter: (_pairs, lambda pairs: Counter(dict(pairs))),
    defaultdict: (
        lambda value: [value.default_factory and _name_of(value.default_factory), _pairs(value)],
        lambda parts: defaultdict(parts[0] and _named(parts[0]), parts[1]),
    ),
    deque: (lambda value: [list(value), value.maxlen], lambda parts: deque(*parts)),
    float: (repr, float),
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    datetime: (_moment, datetime.fromisoformat),
    time: (_moment, time.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    timedelta: (lambda value: [value.days, value.seconds, value.microseconds], lambda parts: timedelta(*parts)),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
}
_BUILDERS = {f"${kind.__name__}": build for kind, (_, build) in _FORMS.items()}


def _flatten(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in (str, int, bool) or value is None or (kind is float and math.isfinite(value)):
        return value
    if (depth := depth + 1) > _DEPTH:
        raise ValueError("it holds itself, or is nested too deeply")
    if kind is list:
        return [_flatten(item, depth) for item in value]
    if kind is dict and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: _flatten(item, depth) for key, item in value.items()}
    if kind in _FORMS:
        return {f"${kind.__name__}": _flatten(_FORMS[kind][0](value), depth)}
    return {f"${_name_of(kind)}": _flatten(_parts(value), depth)}


def _parts(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if others := getattr(value, "__dict__", fields).keys() - fields.keys():
            raise ValueError(f"{min(others)} is not a field of {type(value).__name__}")
        return fields
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    raise ValueError(f"it holds a {type(value).__name__}, which is neither plain data nor a dataclass")


def _build(value: dict[str, Any]) -> Any:
    if len(value) != 1 or not (tag := next(iter(value))).startswith("$"):
        return value
    if tag in _BUILDERS:
        return _BUILDERS[tag](value[tag])
    kind, parts = _named(tag[1:]), value[tag]
    if issubclass(kind, Enum):
        return kind(parts)
    return kind(**parts) if issubclass(kind, tuple) else _build_dataclass(kind, parts)


def _build_dataclass(kind: Any, parts: dict[str, Any]) -> Any:
    """Without `__init__`, whose `__post_init__` has run once already. A field that is new takes its default."""
    made = object.__new__(kind)
    for field in dataclasses.fields(kind):
        value = parts.get(field.name, field.default)
        if value is dataclasses.MISSING:
            if not callable(field.default_factory):
                raise ValueError(f"{kind.__name__}.{field.name} is new, so it needs a default")
            value = field.default_factory()
        object.__setattr__(made, field.name, value)
    return made


_write = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_read = json.JSONDecoder(object_hook=_build).decode


def encode(value: object, what: str) -> str:
    try:
        return _write(_flatten(value, 0))
    except ValueError as error:
        raise StorageError(f"{what} cannot be stored: {error}") from None


def decode(text: str, what: str) -> Any:
    try:
        return _read(text)
    except (ValueError, TypeError) as error:
        raise StorageError(f"{what} cannot be read back: {error}") from None
