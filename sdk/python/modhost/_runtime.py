"""The component's exports: each call from the host, turned into a call of the author's mod."""

import json
import logging
import sys
from typing import Any, ClassVar

from . import _log, _manifest, _wit
from ._attributes import Attributes
from ._loop import Loop
from ._methods import Method, Methods
from ._schema import dumps, parse
from .errors import Failed, Forbidden, Refusal
from .events import Answer, Event, Rewrite, draft, optional_text
from .handlers import Role
from .jobs import Job, JobEnd
from .mod import BaseMod
from .network import Network


class Runtime:
    """Made during the build, so that each instance starts from a snapshot which already has all this."""

    current: ClassVar["Runtime"]
    _mod: BaseMod
    _attributes: Attributes

    def __init__(self, mod_class: type[BaseMod]) -> None:
        self._class, self._methods, self._loop = mod_class, Methods(mod_class), Loop()
        self._manifest, self._requests = _manifest.describe(mod_class, self._methods)
        self._config_type = _manifest.config_type(mod_class)

    def describe(self) -> Any:
        return self._manifest

    def on_load(self, load: Any) -> None:
        try:
            mod = self._begin(load.config)
            mod.network = Network(self._methods, load)
            mod.__init__()  # type: ignore[misc]
            self._attributes = Attributes(mod)
            self._loop.finish(mod.on_load(mod.network))
            self._attributes.restore()
            self._loop.finish(mod.on_restore())
            self._attributes.settle(is_new_version=load.state_version not in (None, mod.state_version))
        except BaseException as error:
            # Only the operator reads why a load failed.
            raise _wit.Err(_refusal(error if isinstance(error, Refusal) else Failed(_log.explain(error)))) from None

    def on_event(self, handler: int, event: Any) -> Any:
        method, role = self._methods.numbered(handler)
        try:
            _reseed()
            verdict = _verdict(self._handle(method, role, _event(event)))
            self._attributes.save()
        except BaseException as error:
            self._attributes.undo()
            return _wit.types.Verdict_Reject(self._report(method.name, error))
        return verdict

    def on_entry(self, name: str, input: str) -> Any:
        request = draft(self._requests[name], None, None, {"visibility": "mod_only"})
        request.payload = input
        return request

    def on_unload(self) -> None:
        try:
            self._loop.finish(self._mod.on_unload())
        except BaseException as error:
            self._report("on_unload", error)
            # Only a trap makes the host undo what this call did.
            raise SystemExit("on_unload failed") from None

    def run_job(self, run: Any) -> str:
        try:
            mod, self._loop.may_sleep = self._begin(run.config), True
            method = self._methods.by_name[run.kind]
            inputs = () if method.takes is None else (parse(method.takes, json.loads(run.input)["value"], "input"),)
            return dumps({"value": self._loop.finish(method.function(mod, Job(run.key, run.attempt), *inputs))})
        except BaseException as error:
            raise _wit.Err(self._report(run.kind, error)) from None

    def _begin(self, config: str) -> BaseMod:
        _log.connect()
        _reseed()
        self._mod = self._class.__new__(self._class)
        self._mod.config = parse(self._config_type, json.loads(config), "config")
        return self._mod

    def _handle(self, method: Method, role: Role, event: Event) -> object:
        if role in (Role.TIMER, Role.REPORT, Role.JOB_END) and not event.is_own:
            if role is Role.REPORT:
                raise Forbidden(f"only the mod's own jobs send {event.event_name}")
            return None
        arguments: tuple[object, ...]
        if role is Role.JOB_END:
            if all(mark.job != event.payload["kind"] for mark in method.marks):
                return None
            arguments = (_job_end(event.payload),)
        else:
            arguments = () if method.takes is None else (parse(method.takes, event.payload),)
        result = self._loop.finish(method.function(self._mod, event, *arguments))
        if role in (Role.ANSWER, Role.REPORT):
            return result if isinstance(result, Answer) else Answer(result)
        return result if role in (Role.INTERCEPT, Role.GUARD) else None

    def _report(self, place: str, error: BaseException) -> Any:
        """A refusal is meant for the sender. Any other exception may tell of the mod's code and data, so it is only logged."""
        if not isinstance(error, Refusal):
            logging.error("%s failed", place, exc_info=error)
            error = Failed(f"the mod {self._class.name} failed, and its log says why")
        return _refusal(error)


class Guest:
    """componentize-py makes one of these for each call."""

    def __getattr__(self, name: str) -> Any:
        return getattr(Runtime.current, name)


def _reseed() -> None:
    """Or else each instance would draw the numbers that follow the build's seed."""
    if random := sys.modules.get("random"):
        random.seed(_wit.context.random())


def _event(event: Any) -> Event:
    types, sender = _wit.types, event.principal
    if isinstance(sender, types.Principal_Host):
        principal = "host"
    else:
        principal = ("agent:" if isinstance(sender, types.Principal_Agent) else "mod:") + sender.value
    return Event(
        event_name=event.name,
        source_id=event.source,
        target_id=event.target,
        payload=json.loads(event.payload),
        metadata=json.loads(event.metadata) if event.metadata else {},
        timestamp=event.timestamp // 1_000_000,
        event_id=event.id,
        visibility=event.visibility.name.lower(),
        principal=principal,
        seq=event.seq,
        cause=event.cause,
        saved=event.saved,
    )


def _job_end(notice: dict[str, Any]) -> JobEnd:
    output = (notice.get("output") or {}).get("value")
    return JobEnd(notice["key"], notice["input"]["value"], notice["outcome"], output, notice.get("error"))


def _object(value: object) -> str | None:
    if value is None:
        return None
    if not (text := dumps(value)).startswith("{"):
        raise TypeError(f"an answer or a payload is a dict or a dataclass, not a {type(value).__name__}")
    return text


def _verdict(result: object) -> Any:
    types = _wit.types
    match result:
        case None:
            return types.Verdict_Pass()
        case Answer(data, message):
            return types.Verdict_Answer(types.Answer(optional_text(message), _object(data), None))
        case Rewrite(payload, metadata):
            return types.Verdict_Rewrite(types.Rewrite(_object(payload), _object(metadata), False))
    raise TypeError(f"an intercept returns None, a Rewrite or an Answer, not a {type(result).__name__}")


def _refusal(refusal: Refusal) -> Any:
    return _wit.types.Refusal(_wit.types.RefusalKind[refusal.kind.upper()], str(refusal), _object(refusal.data))
