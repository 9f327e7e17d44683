"""Ordered tables in the mod's state, for data that grows. Only the rows that a handler touches cost anything."""

import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, overload

from . import _codec, _wit

K = TypeVar("K")
V = TypeVar("V")
D = TypeVar("D")

# Keys are laid out as the Rust SDK's, so they sort as their values do. Each part follows a space. In text,
# characters up to "!" are escaped. A number follows a letter that gives its length: a7, b42, c100.
_ESCAPES = {code: "!" + chr(code + 0x40) for code in range(ord("!") + 1)}
_ESCAPED = re.compile("!(.)")
_FIRST_PAGE, _LARGEST_PAGE = 32, 1000


def scan(start: str, end: str, reverse: bool = False) -> Iterator[tuple[str, str]]:
    """The state's entries with `start <= key < end`. Pages grow, since most readers stop early."""
    size = _FIRST_PAGE
    while start < end:
        page = _wit.state.range(start, end, reverse, size)
        yield from ((entry.key, entry.value) for entry in page.entries)
        if not page.more:
            return
        last, size = page.entries[-1].key, min(size * 4, _LARGEST_PAGE)
        start, end = (start, last) if reverse else (last + "\0", end)


class Table(Generic[K, V]):
    """`key` is `str`, `int` (from 0 to 2**64 - 1) or a tuple of these. A value is whatever an attribute may hold.

    A value that is read is a copy: to change it, assign it back.
    """

    def __init__(self, name: str, key: type | tuple[type, ...] = str) -> None:
        self._name, self._is_compound = name, isinstance(key, tuple)
        self._kinds = key if isinstance(key, tuple) else (key,)
        if not name.isidentifier() or not set(self._kinds) <= {str, int}:
            raise ValueError(f"the table {name!r} needs a name like a variable's, and a key made of str and int")

    def __getitem__(self, key: K) -> V:
        if (text := _wit.state.get(self._key(key))) is None:
            raise KeyError(key)
        return self._value(text)

    def __setitem__(self, key: K, value: V) -> None:
        _wit.call(_wit.state.put, self._key(key), _codec.encode(value, f"a row of the table {self._name}"))

    def __delitem__(self, key: K) -> None:
        """A key that is absent is no error."""
        _wit.call(_wit.state.delete, self._key(key))

    def __contains__(self, key: K) -> bool:
        return _wit.state.get(self._key(key)) is not None

    def __iter__(self) -> Iterator[K]:
        return (self._parse_key(key) for key, _ in scan(self._name + " ", self._name + "!"))

    def __bool__(self) -> bool:
        return any(True for _ in self)

    @overload
    def get(self, key: K) -> V | None: ...
    @overload
    def get(self, key: K, default: D) -> V | D: ...
    def get(self, key: K, default: object = None) -> object:
        text = _wit.state.get(self._key(key))
        return default if text is None else self._value(text)

    def items(
        self, *, prefix: tuple[str | int, ...] = (), after: K | None = None, before: K | None = None, reverse: bool = False
    ) -> Iterator[tuple[K, V]]:
        """Rows in key order, read as they are needed. `prefix` is the leading parts of a tuple key."""
        stem = self._join(prefix)
        start = stem if after is None else max(stem, self._key(after) + "\0")
        end = stem + "!" if before is None else min(stem + "!", self._key(before))
        return ((self._parse_key(key), self._value(text)) for key, text in scan(start, end, reverse))

    def _key(self, key: Any) -> str:
        if self._is_compound and not (isinstance(key, tuple) and len(key) == len(self._kinds)):
            raise TypeError(f"a key of the table {self._name} is a tuple of {len(self._kinds)}, not {key!r}")
        return self._join(key if self._is_compound else (key,))

    def _join(self, parts: tuple[Any, ...]) -> str:
        text = self._name
        for part, kind in zip(parts, self._kinds[: len(parts)], strict=True):
            if kind is str and isinstance(part, str):
                text += " " + part.translate(_ESCAPES)
            elif kind is int and type(part) is int and 0 <= part < 1 << 64:
                text += f" {chr(0x60 + len(str(part)))}{part}"
            else:
                raise TypeError(f"the table {self._name} takes {'str' if kind is str else 'unsigned int'} in its key, not {part!r}")
        return text

    def _parse_key(self, text: str) -> Any:
        parts = tuple(
            int(part[1:]) if kind is int else _ESCAPED.sub(lambda match: chr(ord(match[1]) - 0x40), part)
            for part, kind in zip(text.split(" ")[1:], self._kinds, strict=True)
        )
        return parts if self._is_compound else parts[0]

    def _value(self, text: str) -> V:
        value: V = _codec.decode(text, f"a row of the table {self._name}")
        return value
