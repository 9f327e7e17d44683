"""Test a mod with `unittest` or pytest.

Each `Network` is the installed modhost running the built component, on a store in memory and with a clock that only
the test moves. So a test meets the real pipeline, limits and grants.

The binary is the one that `MODHOST` names, or else the one that last built the project, or else the one on the `PATH`.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Self

_START_OF_2030 = 1_893_456_000
_RECORDED_BINARY = Path(__file__).parents[3] / "binary"


class Refused(Exception):
    """`code` is as the API gives it, such as `invalid` or `forbidden`."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.code, self.data = problem["code"], problem.get("data")


@dataclass(frozen=True)
class Event:
    """An event as it was committed."""

    event_name: str
    source_id: str
    target_id: str | None
    payload: dict[str, Any]
    timestamp: int


def _modhost() -> str:
    recorded = _RECORDED_BINARY.read_text() if _RECORDED_BINARY.is_file() else ""
    return os.environ.get("MODHOST") or (recorded if os.path.isfile(recorded) else "modhost")


@cache
def _built() -> Path:
    build = subprocess.run([_modhost(), "mod", "build"], capture_output=True, text=True)
    if build.returncode:
        raise RuntimeError(build.stderr)
    return Path(build.stdout.splitlines()[-1])


def _matching(events: list[dict[str, Any]], pattern: str) -> list[Event]:
    chosen = (each for each in events if fnmatchcase(each["event_name"], pattern))
    return [Event(each["event_name"], each["source_id"], each.get("target_id"), each["payload"], each["timestamp"]) for each in chosen]


class Network:
    """A network for the project's mod, which is built first, or for the component at `path`. Use it in a `with`.

    `entry` is the rest of the mod's entry in network.yaml: `config`, `grants`, `limits`. `before` and `after` are
    other mods' entries. `groups` has each group's permissions, and `at` is where the clock starts, in Unix seconds.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        before: Sequence[Mapping[str, Any]] = (),
        after: Sequence[Mapping[str, Any]] = (),
        groups: Mapping[str, Sequence[str]] | None = None,
        at: int = _START_OF_2030,
        **entry: Any,
    ) -> None:
        path = (path or _built()).resolve()
        entry = {"name": path.stem, "path": str(path), **entry}
        self.log: list[str] = []
        """What the mods have logged so far. It is also printed, so a failing test shows it."""
        self._name = entry["name"]
        self._events: list[dict[str, Any]] = []
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed with the network)
        command = [_modhost(), "mod", "harness"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, encoding="utf-8")
        agent_groups = {name: {"password_hash": name, "metadata": {"permissions": each}} for name, each in (groups or {}).items()}
        self._call(network={"mods": [*before, entry, *after], "agent_groups": agent_groups}, unix_micros=at * 1_000_000)

    def agent(self, agent_id: str, group: str | None = None) -> "Agent":
        """Registers an agent."""
        self._call(register={"agent": agent_id, "group": group})
        return Agent(self, agent_id)

    def emitted(self, pattern: str = "*") -> list[Event]:
        """What mods have emitted so far, in order, but for what was undone."""
        return _matching([each for each in self._events if each["emitted_by"]], pattern)

    def state(self) -> dict[str, Any]:
        """What is stored. An attribute's key is as `self.tasks`, and a row's as `visits bob`."""
        return dict(self._call(state={"mod": self._name}))

    def advance(self, seconds: float) -> None:
        """Moves the clock on, and fires each timer at its time. Jobs go by the real clock."""
        self._call(advance={"micros": round(seconds * 1e6)})

    def finish_jobs(self) -> None:
        """Waits, for up to a minute, until no job is left and every job's end has been handled."""
        self._call(finish_jobs={})

    def restart(self) -> None:
        """Stops the network and starts it on the same data, so that only what was stored is left."""
        self._call(restart={})

    def close(self) -> None:
        if not self._errors.closed:
            self._process.communicate()
            self._errors.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, **request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        # If the server has ended, its own words say more than a broken pipe.
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            self._process.wait()
            self._errors.seek(0)
            cause = self._errors.read()
            self.close()
            raise RuntimeError(cause)
        reply = json.loads(line)
        self._events += reply["events"]
        for entry in reply["log"]:
            print("{mod} {level}: {message}".format_map(entry))
            self.log.append(entry["message"])
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]


@dataclass(frozen=True)
class Agent:
    _network: Network
    id: str

    def send(self, event_name: str, payload: Mapping[str, Any] | None = None, target_id: str | None = None, **fields: Any) -> Any:
        """Gives the answer's data, or None if no mod answered. `fields` are those of `POST /v1/events`. Raises `Refused`."""
        event = {"event_name": event_name, "payload": payload or {}, "target_id": target_id, **fields}
        return self._network._call(send={"agent": self.id, "event": event})

    def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        return self._network._call(call_tool={"agent": self.id, "name": name, "input": arguments or {}})

    def seen(self, pattern: str = "*") -> list[Event]:
        """The logged events that it may see, its own included."""
        return _matching(self._network._call(seen_by={"agent": self.id}), pattern)
