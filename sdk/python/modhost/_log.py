"""The mod's log: `logging`, and tracebacks that show the author's lines."""

import logging
import re
import traceback
from pathlib import Path

from . import _wit

_SDK = str(Path(__file__).parent) + "/"
# The host cuts a line at 4 KiB, and a traceback ends with what matters most.
_TRACEBACK_CHARACTERS = 3500
# componentize-py mounts each folder of the path at /0, /1 and so on.
_MOUNT = re.compile(r'(?<=File ")/\d+/')


def explain(error: BaseException) -> str:
    """A traceback without the SDK's own frames."""
    if isinstance(error, ModuleNotFoundError):
        error.add_note("A mod has the modules that its source imports by name. List packages under `dependencies` in pyproject.toml.")
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith((_SDK, "<frozen", "/python/"))]
    return _MOUNT.sub("", "".join(summary.format())).rstrip()[-_TRACEBACK_CHARACTERS:]


class _ToHost(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels, message = _wit.context.Level, record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += "\n" + explain(record.exc_info[1])
        steps = (logging.ERROR, levels.ERROR), (logging.WARNING, levels.WARN), (logging.INFO, levels.INFO)
        level = next((level for least, level in steps if record.levelno >= least), levels.DEBUG)
        _wit.context.log(level, message.encode(errors="backslashreplace").decode())


def connect() -> None:
    """Not before the mod runs: a build has no host to call."""
    logging.basicConfig(handlers=[_ToHost()], level=logging.INFO, force=True)
