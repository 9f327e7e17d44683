"""Runs once, inside the component as it is built. What is in memory afterwards is all that the mod will have: no files go with it."""

import ast
import gc
import importlib
import importlib.util
import io
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

from ._log import explain
from ._runtime import Runtime
from .mod import BaseMod

# build.py shows only what is between two of these.
_FENCE = "--- modhost ---"
# The project is first on the path.
_PROJECT = "/0/"
# The standard library imports these on first use.
_LATE_IMPORTS = (
    *("_strptime", "_suggestions", "copyreg", "difflib", "heapq", "string", "tokenize", "unicodedata", "warnings"),
    *(f"encodings.{name}" for name in ("ascii", "cp1252", "idna", "latin_1", "unicode_escape", "utf_16", "utf_8_sig")),
)


def prepare(module_name: str, name: str, version: str, description: str) -> None:
    try:
        mod_class = _mod_class(importlib.import_module(module_name))
        mod_class.name, mod_class.version = mod_class.name or name, mod_class.version or version
        mod_class.description = mod_class.description or description
        _take_in_sources()
        Runtime.current = Runtime(mod_class)
    except Exception as error:
        print(_FENCE, explain(error), _FENCE, sep="\n", file=sys.stderr, flush=True)
        raise
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # No collection need ever visit what the build made.
    gc.collect()
    gc.freeze()


def _mod_class(module: ModuleType) -> type[BaseMod]:
    found = {each for each in vars(module).values() if isinstance(each, type) and issubclass(each, BaseMod)} - {BaseMod}
    leaves = [each for each in found if not found.intersection(each.__mro__[1:])]
    if len(leaves) != 1:
        names = " and ".join(sorted(each.__name__ for each in leaves)) or "none"
        raise TypeError(f"the module {module.__name__} must have one subclass of modhost.BaseMod, and has {names}")
    if any(vars(each).get("__slots__") for each in leaves[0].__mro__ if each is not BaseMod):
        raise TypeError(f"{leaves[0].__name__} has __slots__, and what they hold would not be stored")
    return leaves[0]


def _take_in_sources() -> None:
    """Keeps the project's lines for tracebacks, and imports now what its functions would import later."""
    seen: set[str] = set()
    wanted = list(_LATE_IMPORTS)
    while wanted:
        for name in wanted:
            # `from a import b` need not name a module, and an import may be optional.
            with suppress(ImportError):
                importlib.import_module(name)
        wanted = []
        for module in list(sys.modules.values()):
            path = getattr(module, "__file__", None) or ""
            if path.startswith(_PROJECT) and path not in seen:
                seen.add(path)
                source = "".join(lines := linecache.getlines(path))
                # An entry with no time is never checked against its file.
                linecache.cache[path] = (len(source), None, lines, path)
                wanted += _imports(ast.parse(source), module.__package__)


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
