"""What the host is told of a mod, all derived from its class."""

import inspect
from typing import Any, get_type_hints

from . import _wit
from ._methods import Method, Methods
from ._schema import dumps, schema
from .handlers import Mark, Role
from .mod import BaseMod


def config_type(mod_class: type[BaseMod]) -> Any:
    return get_type_hints(mod_class)["config"]


def describe(mod_class: type[BaseMod], methods: Methods) -> tuple[Any, dict[str, str]]:
    """The manifest, and the request behind each entry point."""
    types, subscriptions, events, entry_points, requests = _wit.types, [], [], [], {}
    for method in methods.by_name.values():
        for mark in method.marks:
            payload = "" if mark.role in (Role.JOB, Role.JOB_END) else _object_schema(method.takes)
            if mark.role is not Role.JOB:
                subscriptions.append(method.subscription(mark.role, mark.pattern, mark.source))
            if mark.role is Role.ANSWER:
                events.append(types.EventSchema(mark.pattern, types.SchemaRole.REQUEST, payload, dumps(schema(method.returns))))
            for entry in _entry_points(method, mark, payload):
                entry_points.append(entry)
                requests[entry.name] = mark.pattern
    for role, shapes in (types.SchemaRole.EMITTED, mod_class.emits), (types.SchemaRole.DECLARED, mod_class.declares):
        events += [types.EventSchema(name, role, _object_schema(shape), None) for name, shape in shapes.items()]
    manifest = types.Manifest(
        name=mod_class.name,
        version=mod_class.version,
        description=mod_class.description,
        state_version=mod_class.state_version,
        requires_adapter=False,
        subscriptions=subscriptions,
        events=events,
        config_schema=_object_schema(config_type(mod_class)),
        grants=[_grant(each) for each in mod_class.needs],
        entry_points=entry_points,
    )
    return manifest, requests


def _object_schema(shape: Any) -> str:
    return dumps({"type": "object"} | schema(shape or Any))


def _entry_points(method: Method, mark: Mark, payload: str) -> list[Any]:
    types, kinds = _wit.types, {}
    if mark.tool:
        kinds[mark.tool] = types.EntryKind_Tool()
    if mark.route:
        verb, _, path = mark.route.partition(" ")
        kinds[mark.route] = types.EntryKind_Route(types.Route(verb, path, None))
    return [types.EntryPoint(name, inspect.getdoc(method.function) or mark.pattern, kind, payload) for name, kind in kinds.items()]


def _grant(wanted: str) -> Any:
    types = _wit.types
    match wanted.split(":", 1):
        case ["show_source"]:
            return types.Grant_ShowSource()
        case ["act_as_sender"]:
            return types.Grant_ActAsSender()
        case ["host" | "folder" | "command" | "group" as kind, name]:
            return getattr(types, f"Grant_{kind.title()}")(name)
    raise ValueError(f"needs: {wanted!r} is not show_source, act_as_sender, host:NAME, folder:NAME, command:NAME or group:NAME")
