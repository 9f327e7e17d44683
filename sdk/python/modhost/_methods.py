"""A mod's methods, and the numbers by which the host calls them."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_type_hints
from zlib import crc32

from . import _wit
from .handlers import Role, marks_of

_ROLE_BITS = 3


class Method:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function, self.marks = name, function, marks_of(function)
        # From the name alone, since an instance inherits the subscriptions of the one that it replaces.
        self.number = crc32(name.encode()) >> _ROLE_BITS

    @cached_property
    def takes(self) -> Any:
        """The type of the parameter after `self` and the event, or None if there is none."""
        parameters = list(inspect.signature(self.function).parameters)
        return get_type_hints(self.function).get(parameters[2], Any) if len(parameters) > 2 else None

    @property
    def returns(self) -> Any:
        return get_type_hints(self.function).get("return", Any)

    def subscription(self, role: Role, pattern: str, source: str | None) -> Any:
        mode = _wit.types.Mode[role.name if role in (Role.LISTEN, Role.GUARD) else "INTERCEPT"]
        return _wit.types.Subscription(pattern, source, mode, self.number << _ROLE_BITS | role)


class Methods:
    def __init__(self, mod_class: type) -> None:
        # In the order of their definitions, which is the order in which handlers of one event run.
        members = {name: member for each in reversed(mod_class.__mro__) for name, member in vars(each).items()}
        self.by_name = {name: Method(name, member) for name, member in members.items() if inspect.isfunction(member)}
        self._by_number: dict[int, Method] = {}
        for method in self.by_name.values():
            if (other := self._by_number.setdefault(method.number, method)) is not method:
                raise TypeError(f"the names {other.name} and {method.name} have the same checksum: rename one")

    def numbered(self, handler: int) -> tuple[Method, Role]:
        number, role = divmod(handler, 1 << _ROLE_BITS)
        return self._by_number[number], Role(role)

    def find(self, bound: object) -> Method:
        function = getattr(bound, "__func__", None)
        for method in self.by_name.values():
            if method.function is function:
                return method
        raise TypeError(f"{bound!r} is not a method of the mod, such as self.on_post, so a new instance could not find it")
