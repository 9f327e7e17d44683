"""JSON as agents see it. Type annotations give both its schema and its parser."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from .errors import Invalid

_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null", list: "array", dict: "object"}


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Enum():
            return value.value
        case date() | time():
            return value.isoformat()
        case UUID() | Decimal():
            return str(value)
        case set() | frozenset():
            return sorted(value)
        case Mapping():
            return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


dumps = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode


@cache
def _fields(shape: type) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it is required."""
    hints, missing = get_type_hints(shape), dataclasses.MISSING
    fields = (field for field in dataclasses.fields(shape) if field.init)
    return {field.name: (hints[field.name], field.default is missing and field.default_factory is missing) for field in fields}


def schema(shape: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    origin, arguments = get_origin(shape) or shape, get_args(shape)
    if shape is Any or shape in within:
        return {}
    if isinstance(shape, type) and dataclasses.is_dataclass(shape):
        fields = _fields(shape)
        properties = {name: schema(each, (*within, shape)) for name, (each, _) in fields.items()}
        return {"type": "object", "properties": properties, "required": [name for name in fields if fields[name][1]]}
    if origin in (Union, UnionType):
        return {"anyOf": [schema(each, within) for each in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if isinstance(shape, type) and issubclass(shape, Enum):
        return {"enum": [member.value for member in shape]}
    if origin not in _NAMES:
        raise TypeError(f"{shape} has no JSON form: use a dataclass, str, int, float, bool, list, dict, Literal, Enum or a union")
    inner = {"items" if origin is list else "additionalProperties": schema(arguments[-1], within)} if arguments else {}
    return {"type": _NAMES[origin], **inner}


def parse(shape: Any, value: Any, path: str = "") -> Any:
    """Makes parsed JSON a `shape`, or raises `Invalid` with the path of what does not fit. Unknown fields are ignored."""
    if shape is Any or shape is type(value):
        return value
    origin, arguments = get_origin(shape) or shape, get_args(shape)
    if type(value) is dict and isinstance(shape, type) and dataclasses.is_dataclass(shape):
        fields = {}
        for name, (each, is_required) in _fields(shape).items():
            place = f"{path}.{name}" if path else name
            if name in value:
                fields[name] = parse(each, value[name], place)
            elif is_required:
                raise Invalid(f"{place}: is required")
        return shape(**fields)
    if origin is list and type(value) is list:
        return [parse(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value)]
    if origin is dict and type(value) is dict:
        return {key: parse(arguments[1], item, f"{path}.{key}" if path else key) for key, item in value.items()}
    if origin in (Union, UnionType):
        return _parse_any_of(arguments, value, path)
    if origin is Literal and any(type(each) is type(value) and each == value for each in arguments):
        return value
    if isinstance(shape, type) and issubclass(shape, Enum) and any(member.value == value for member in shape):
        return shape(value)
    if (shape is float and type(value) is int) or (shape is int and type(value) is float and value.is_integer()):
        return shape(value)
    expected = schema(shape)
    raise Invalid(f"{path or 'payload'}: expected {expected.get('type') or 'one of ' + dumps(expected['enum'])}")


def _parse_any_of(shapes: tuple[Any, ...], value: Any, path: str) -> Any:
    refusals = []
    for shape in shapes:
        try:
            return parse(shape, value, path)
        except Invalid as refusal:
            refusals.append(refusal)
    raise refusals[0]
