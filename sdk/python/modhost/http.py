"""Requests to granted hosts, for jobs. An error names the host and never the rest of the URL, which may hold a token."""

import json as json_module
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from . import _wit
from ._schema import dumps
from .errors import Failed, Forbidden, Invalid, Refusal

_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
# Any other header may hold a credential, which is for the first origin alone.
_HARMLESS_HEADERS = ("accept", "content-type", "user-agent")
# The most that WASI takes in one blocking write.
_WRITE_BYTES, _READ_BYTES = 4096, 1 << 16


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json_module.loads(self.body)


def request(
    method: str, url: str, *, headers: Mapping[str, str] | None = None, body: bytes | str = b"", json: object = None, timeout: float = 30
) -> Response:
    """Follows up to ten redirects, each to a granted host. No status is an error. `timeout` bounds each silence."""
    method, fields = method.upper(), {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body, fields = dumps(json), {"content-type": "application/json"} | fields
    content, target = body.encode() if isinstance(body, str) else bytes(body), _parse(url)
    for _ in range(_REDIRECTS + 1):
        response = _exchange(method, target, fields, content, timeout)
        if response.status not in (301, 302, 303, 307, 308) or "location" not in response.headers:
            return response
        previous, target = target, _parse(urljoin(target.geturl(), response.headers["location"]))
        if response.status <= 303 and method != "HEAD":
            method, content = "GET", b""
        if (target.scheme, _host(target)) != (previous.scheme, _host(previous)):
            fields = {name: value for name, value in fields.items() if name in _HARMLESS_HEADERS}
    raise Invalid(f"there were more than {_REDIRECTS} redirects")


def _parse(url: str) -> SplitResult:
    parts = urlsplit(url)
    if parts.scheme not in _PORTS or not parts.hostname or "@" in parts.netloc:
        raise Invalid("a URL starts with http:// or https:// and a host, and has no user name")
    return parts


def _host(url: SplitResult) -> str:
    return url.netloc.lower() if url.port else f"{url.netloc.lower()}:{_PORTS[url.scheme]}"


def _exchange(method: str, url: SplitResult, headers: dict[str, str], body: bytes, timeout: float) -> Response:
    _wit.call(_wit.grants.require, _wit.types.Grant_Host(_host(url)))
    if body or method != "GET":
        headers = headers | {"content-length": str(len(body))}
    outgoing, options = _head(method, url, headers), _wit.http.RequestOptions()
    options.set_first_byte_timeout(round(timeout * 1e9))
    options.set_between_bytes_timeout(round(timeout * 1e9))
    writing = outgoing.body()
    try:
        with _wit.outgoing_handler.handle(outgoing, options) as pending:
            _write(writing, body)
            with pending.subscribe() as ready:
                ready.block()
            result = pending.get().value
            if isinstance(result, _wit.Ok):
                return _read(result.value)
            code = result.value
    except _wit.Err as error:
        code = error.value
    raise _failure(_host(url), code)


def _head(method: str, url: SplitResult, headers: dict[str, str]) -> Any:
    http, path = _wit.http, (url.path or "/") + (f"?{url.query}" if url.query else "")
    try:
        outgoing = http.OutgoingRequest(http.Fields.from_list([(name, value.encode()) for name, value in headers.items()]))
        outgoing.set_method(http.Method_Other(method))
        outgoing.set_scheme(http.Scheme_Http() if url.scheme == "http" else http.Scheme_Https())
        outgoing.set_authority(url.netloc)
        outgoing.set_path_with_query(quote(path, safe="%/?:@!$&'()*+,;="))
    except _wit.Err:
        raise Invalid("the request's method, its URL or one of its headers cannot be sent") from None
    return outgoing


def _write(writing: Any, body: bytes) -> None:
    # If this fails, the response says why.
    with suppress(_wit.Err), writing.write() as stream:
        for start in range(0, len(body), _WRITE_BYTES):
            stream.blocking_write_and_flush(body[start : start + _WRITE_BYTES])
    with suppress(_wit.Err):
        _wit.http.OutgoingBody.finish(writing, None)


def _read(incoming: Any) -> Response:
    with incoming:
        with incoming.headers() as fields:
            headers = {name.lower(): value.decode("latin-1") for name, value in fields.entries()}
        body = bytearray()
        with incoming.consume() as reading, reading.stream() as stream:
            try:
                while True:
                    body += stream.blocking_read(_READ_BYTES)
            except _wit.Err as error:
                if not isinstance(error.value, _wit.streams.StreamError_Closed):
                    raise
        return Response(incoming.status(), headers, bytes(body))


def _failure(host: str, code: object) -> Refusal:
    cause = type(code).__name__.partition("_")[2]
    if cause == "DestinationIpProhibited":
        return Forbidden(f"{host} is a private address: to allow it, name both it and its address under `grants.hosts` in network.yaml")
    return Failed(f"the request to {host} failed: {cause}")
