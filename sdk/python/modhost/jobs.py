"""Work that waits. A job is blocking code in an instance of its own, and reaches as far as the mod's grants allow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

from . import _wit, http
from ._schema import dumps
from .events import Envelope, draft, optional_text, text
from .websocket import WebSocket


@dataclass(frozen=True)
class JobEnd:
    key: str
    input: Any
    outcome: Literal["done", "failed", "interrupted"]
    output: Any
    error: str | None


@dataclass(frozen=True)
class Output:
    status: int | None
    """None if a signal ended the command."""
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool


@dataclass(frozen=True)
class Job:
    """The running job. A call into the network waits for its commit. The job's agent is the one that caused it."""

    key: str
    attempt: int
    """1, and one more each time that a restart or a reload has cut it short."""

    request = staticmethod(http.request)
    websocket = WebSocket

    def send(self, event_name: str, payload: object = None, target_id: str | None = None, **envelope: Unpack[Envelope]) -> Any:
        """Sends an event as the mod. With an `event_id`, a job that runs again does not repeat it."""
        return _wit.data_of(_wit.call(_wit.network.send, draft(event_name, payload, target_id, envelope)))

    def report(self, event_name: str, payload: object = None) -> Any:
        """Calls the mod's `on_report` handler, which can change state, and gives its answer."""
        return _wit.data_of(_wit.call(_wit.network.report, text(event_name), dumps(payload or {}), False))

    def send_as_agent(self, event_name: str, payload: object = None, target_id: str | None = None, **envelope: Unpack[Envelope]) -> Any:
        """Needs the `act_as_sender` grant, or `represent`."""
        return _wit.data_of(_wit.call(_wit.network.send_as_agent, draft(event_name, payload, target_id, envelope)))

    def call_tool(self, name: str, arguments: object = None) -> Any:
        """Calls any mod's tool as the job's agent. Needs what `send_as_agent` needs."""
        return _wit.data_of(_wit.call(_wit.network.call_tool, text(name), dumps(arguments or {})))

    def represent(self, user: str, group: str) -> str:
        """Makes the job's agent one that stands for an outside user, and gives its id. Needs the grant for the group."""
        return str(_wit.call(_wit.network.represent, text(user), text(group)))

    def folder(self, name: str) -> Path:
        """A granted folder. No path or link leads out of it."""
        _wit.call(_wit.grants.require, _wit.types.Grant_Folder(text(name)))
        return Path("/", name)

    def run(self, command: str, *arguments: str, input: str = "", directory: str | None = None) -> Output:
        """Runs a granted command, with no shell. A status other than 0 is no error."""
        wanted = _wit.commands.Command(text(command), [text(each) for each in arguments], text(input), optional_text(directory))
        output = _wit.call(_wit.commands.run, wanted)
        return Output(output.status, output.stdout, output.stderr, output.timed_out, output.truncated)
