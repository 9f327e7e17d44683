"""Makes a mod's attributes last.

`on_load` gives each attribute its first value. Once a handler changes one it is stored, and from then on the
stored value replaces the first. So what only `on_load` sets follows the config and the code.

Every change is a write in the event's transaction. If the event is undone later, the host therefore drops this
instance, and the next one reads what was committed.
"""

import copy
import io
import logging
import pickle
from collections import deque

from . import _codec, _wit
from .errors import StorageError
from .mod import BaseMod
from .network import Network
from .table import scan

# No table's name has a dot.
_PREFIX, _END = "self.", "self/"
_DELETED = '{"$deleted":true}'
_LARGE_BYTES, _MOST_BYTES = 128 << 10, 2 << 20
_ADVICE = "If it need not last, name it in the class's `transient`"


def _snapshot(name: str, value: object) -> bytes:
    """Shows changes made in place, and can undo them. It is far quicker than encoding, and is never stored."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    # With no memo, equal values give equal bytes, whichever objects they share.
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception as error:
        raise StorageError(f"self.{name} cannot be stored: {error}. {_ADVICE}") from None
    return buffer.getvalue()


class Attributes:
    def __init__(self, mod: BaseMod) -> None:
        self._values, self._transient = vars(mod), frozenset(mod.transient)
        self._snapshots: dict[str, bytes] = {}
        self._stored: set[str] = set()
        self._large: set[str] = set()
        # A list in the class's body would be changed where nothing looks.
        for name in set(dir(type(mod))) - set(dir(BaseMod)) - self._values.keys():
            if not name.startswith("__") and isinstance(value := getattr(type(mod), name), list | dict | set | deque):
                self._values[name] = copy.deepcopy(value)

    def restore(self) -> None:
        """Puts the stored values in place of the first ones."""
        for key, text in scan(_PREFIX, _END):
            if (name := key.removeprefix(_PREFIX)) in self._transient:
                continue
            self._stored.add(name)
            if text == _DELETED:
                self._values.pop(name, None)
            else:
                self._values[name] = _codec.decode(text, key)
        self._snapshots = self._take_snapshots()

    def settle(self, is_new_version: bool) -> None:
        """After `on_restore`. All of a migration is stored, since it may move data to an attribute that was not.

        Otherwise it has only derived values, which count as first values.
        """
        if is_new_version or any(self._has_changed(name) for name in self._stored):
            self.save()
        else:
            self._snapshots = self._take_snapshots()

    def save(self) -> None:
        """Writes those that have changed."""
        before, now = self._snapshots, self._take_snapshots()
        if now == before:
            return
        # All are encoded before any is written, since an undone write costs the instance.
        texts = {name: self._encode(name) for name in sorted(before.keys() | now.keys()) if before.get(name) != now.get(name)}
        for name, text in texts.items():
            _wit.call(_wit.state.put, _PREFIX + name, text)
        self._snapshots = now

    def undo(self) -> None:
        """Goes back to the last save."""
        changed = [name for name in self._watched().keys() | self._snapshots.keys() if self._has_changed(name)]
        for name in changed:
            if name in self._snapshots:
                self._values[name] = pickle.loads(self._snapshots[name])
                # A set may come back in another order, which is no change.
                self._snapshots[name] = _snapshot(name, self._values[name])
            else:
                del self._values[name]

    def _has_changed(self, name: str) -> bool:
        try:
            return self._snapshots.get(name) != (_snapshot(name, self._values[name]) if name in self._values else None)
        except StorageError:
            return True

    def _watched(self) -> dict[str, object]:
        return {name: value for name, value in self._values.items() if name not in self._transient and type(value) is not Network}

    def _take_snapshots(self) -> dict[str, bytes]:
        return {name: _snapshot(name, value) for name, value in self._watched().items()}

    def _encode(self, name: str) -> str:
        if name not in self._values:
            return _DELETED
        try:
            text = _codec.encode(self._values[name], f"self.{name}")
        except StorageError as error:
            raise StorageError(f"{error}. {_ADVICE}") from None
        if len(text) > _MOST_BYTES:
            raise StorageError(f"self.{name} cannot be stored: it is over {_MOST_BYTES >> 20} MiB. Keep it in a Table")
        if len(text) > _LARGE_BYTES and name not in self._large:
            self._large.add(name)
            logging.warning("self.%s has %d KiB, all written at each change: keep it in a Table", name, len(text) >> 10)
        return text
