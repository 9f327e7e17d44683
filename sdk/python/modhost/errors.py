"""What handlers raise, and what host calls raise at them."""

from typing import Any, ClassVar


class Refusal(Exception):
    """Undoes what the handler did. Unless that was a listener, the sender gets the message and the data.

    Any other exception undoes as much, but only the mod's log tells of it.
    """

    kind: ClassVar[str] = "internal"

    def __init__(self, message: str, data: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.data = data


class Invalid(Refusal):
    """The request is malformed."""

    kind = "invalid"


class Forbidden(Refusal):
    """The sender may not do this, or the mod lacks a grant."""

    kind = "forbidden"


class NotFound(Refusal):
    """The request names something that does not exist, as far as the sender may know."""

    kind = "not_found"


class Conflict(Refusal):
    """The request does not suit the present state."""

    kind = "conflict"


class TooLarge(Refusal):
    """The request is past a limit."""

    kind = "too_large"


class Failed(Refusal):
    """The mod, or something that it relies on, is at fault."""


class StorageError(Exception):
    """A value cannot be stored, or read back, as what it is."""
