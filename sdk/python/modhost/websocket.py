"""WebSockets to granted hosts, for jobs."""

from collections.abc import Iterator, Mapping
from typing import Self

from . import _wit
from .events import text

_LONGEST_WAIT_MS = 2**32 - 1


class WebSocket:
    """Use it in a `with`. Iterating gives each message until the peer closes."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        pairs = [(text(name), text(value)) for name, value in (headers or {}).items()]
        self._socket = _wit.call(_wit.websockets.Socket.connect, text(url), pairs)

    def send(self, message: str) -> None:
        _wit.call(self._socket.send, text(message))

    def receive(self, timeout: float | None = None) -> str | bytes | None:
        """The next message, or None once the socket has closed. Raises `TimeoutError` after so many seconds of silence."""
        incoming = self._socket.receive(_LONGEST_WAIT_MS if timeout is None else min(max(round(timeout * 1000), 0), _LONGEST_WAIT_MS))
        if isinstance(incoming, _wit.websockets.Incoming_Silence):
            raise TimeoutError("the WebSocket was silent")
        return None if isinstance(incoming, _wit.websockets.Incoming_Closed) else incoming.value

    def __iter__(self) -> Iterator[str | bytes]:
        while (message := self.receive()) is not None:
            yield message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._socket:
            self._socket.close(1000)
