"""Builds the Python mod in the working folder, and prints the path of its component. `modhost mod build` runs this."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whatever python3 is)
    sys.exit("error: building a mod needs Python 3.11 or later")

import tomllib

COMPONENTIZE = "componentize-py==0.26.0"
SDK = Path(__file__).resolve().parent
HOME = SDK.parents[1]
WORK = HOME / "build"
# Data files can be read while the mod's modules are imported, which is during the build.
SOURCE_SUFFIXES = {".py", ".json", ".txt", ".yaml"}
NOT_SOURCE = {"tests", "mods", "modhost-data", "node_modules", "target", "network.yaml"}
FENCE = "--- modhost ---\n"

WORLD = """package modhost:python;

world python {{
    include modhost:gateway/mod@{gateway_version};
    import wasi:http/outgoing-handler@{http_version};
}}
"""
ENTRY = """from modhost._bundle import prepare
from modhost._runtime import Guest
from modhost_wit.exports.modhost.gateway_v0_1 import guest

guest.guest(Guest)
prepare{arguments!r}
"""


class BuildError(Exception):
    pass


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def run(failure: str, *command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise BuildError(failure)


def pip_install(tools: Path, *arguments: str | Path) -> None:
    pip = tools / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    run(f"pip could not install what the build needs: {arguments[-1]}", *pip, *arguments)


def is_whole(tools: Path) -> bool:
    """Cache cleaners delete single files. The list is written last, so an install that was cut short has none."""
    listed = tools / "files"
    names = listed.read_text().splitlines() if listed.exists() else []
    return bool(names) and all((tools / name).exists() for name in names)


def toolchain() -> Path:
    """A virtual environment with componentize-py, made once for each user."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "modhost"
    tools = cache / f"{COMPONENTIZE.replace('==', '-')}-{sys.implementation.cache_tag}"
    with locked(cache / "python.lock"):
        if not is_whole(tools):
            print(f"Installing {COMPONENTIZE} in {tools}", file=sys.stderr)
            run("cannot make a virtual environment: on Debian, install python3-venv", sys.executable, "-m", "venv", "--clear", tools)
            pip_install(tools, COMPONENTIZE)
            names = [str(path.relative_to(tools)) for path in tools.rglob("*") if "__pycache__" not in path.parts]
            (tools / "files").write_text("\n".join(names))
    return tools


def install(requirements: list[str], tools: Path) -> Path:
    """Installs the dependencies without their native code, which many can do without, and notes which had any."""
    folder, wanted = WORK / "packages", "\n".join(requirements)
    if (folder / ".requirements").exists() and (folder / ".requirements").read_text() == wanted:
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if requirements:
        pip_install(tools, "--no-compile", "--target", folder, *requirements)
    native = [path for path in folder.rglob("*") if path.suffix in (".so", ".dylib", ".pyd") and path.is_file()]
    for path in native:
        path.unlink()
    (folder / ".native").write_text(", ".join(sorted({path.relative_to(folder).parts[0].partition(".")[0] for path in native})))
    (folder / ".requirements").write_text(wanted)
    return folder


def sources(root: Path, skipped: set[str]) -> Iterator[Path]:
    for path in sorted(root.iterdir()):
        if path.name.startswith(".") or path.name in skipped or (path / "pyvenv.cfg").exists():
            continue
        if path.is_dir():
            yield from sources(path, set())
        elif path.suffix in SOURCE_SUFFIXES:
            yield path


def version_of(package: str, files: dict[str, bytes]) -> str:
    declared = re.search(rf"^package {package}@(.+);", b"\n".join(files.values()).decode(), re.MULTILINE)
    if not declared:
        raise BuildError(f"{HOME} has no WIT for {package}")
    return declared[1]


def inputs(root: Path, entry: str) -> dict[str, bytes]:
    """Every file of the build, by its place in the staging folder."""
    wit = {f"wit/deps/gateway/{path.name}": path.read_bytes() for path in sorted(HOME.glob("wit/*.wit"))}
    wit |= {f"wit/deps/{path.relative_to(HOME / 'wasi')}": path.read_bytes() for path in sorted(HOME.glob("wasi/**/*.wit"))}
    world = WORLD.format(gateway_version=version_of("modhost:gateway", wit), http_version=version_of("wasi:http", wit))
    files = wit | {"wit/world.wit": world.encode(), "sdk/modhost_entry.py": entry.encode()}
    files |= {f"sdk/modhost/{path.name}": path.read_bytes() for path in sorted(SDK.glob("modhost/*.py"))}
    return files | {f"project/{path.relative_to(root)}": path.read_bytes() for path in sources(root, NOT_SOURCE)}


def componentize(files: dict[str, bytes], requirements: list[str], output: Path) -> None:
    stage, tools = WORK / "stage", toolchain()
    packages = install(requirements, tools)
    shutil.rmtree(stage, ignore_errors=True)
    for name, content in files.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_bytes(content)
    command = [str(tools / "bin/componentize-py"), "-q", "-d", "wit", "-w", "modhost:python/python", "--bindings-module", "modhost_wit"]
    command += ["componentize", "modhost_entry", "-p", "project", "-p", "sdk", "-p", str(packages), "-o", str(output)]
    # Without VIRTUAL_ENV it would take in the user's own packages, and the project would build on this machine only.
    result = subprocess.run(command, cwd=stage, env=os.environ | {"VIRTUAL_ENV": str(tools)}, capture_output=True, text=True)
    if native := (packages / ".native").read_text():
        print(f"warning: a mod cannot run native code, so that of these packages is left out: {native}", file=sys.stderr)
    if result.returncode:
        parts = result.stderr.split(FENCE)
        raise BuildError("the mod cannot be imported\n" + (parts[1] if len(parts) > 2 else result.stderr).rstrip())


def build(root: Path) -> Path:
    try:
        settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
        project = settings["project"]
        name, requirements = project["name"].replace("-", "_"), project.get("dependencies", [])
    except tomllib.TOMLDecodeError as error:
        raise BuildError(f"pyproject.toml: {error}") from None
    except KeyError:
        raise BuildError("pyproject.toml needs a `name` under [project]") from None
    module = settings.get("tool", {}).get("modhost", {}).get("module", "mod")
    if not any((root / (module.replace(".", "/") + end)).is_file() for end in (".py", "/__init__.py")):
        raise BuildError(f"there is no {module}.py: put the mod there, or name its `module` under [tool.modhost] in pyproject.toml")

    files = inputs(root, ENTRY.format(arguments=(module, name, project.get("version", "0.0.0"), project.get("description", ""))))
    digest = hashlib.sha256(repr((files, requirements, Path(__file__).read_bytes())).encode()).hexdigest()
    output, stamp = WORK / f"{name}.wasm", WORK / "digest"
    with locked(WORK / "lock"):
        if not (output.exists() and stamp.exists() and stamp.read_text() == digest):
            print(f"Building {name}", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            componentize(files, requirements, WORK / "draft")
            (WORK / "draft").replace(output)
            stamp.write_text(digest)
    return output


if __name__ == "__main__":
    try:
        print(build(Path.cwd()))
    except (BuildError, OSError) as error:
        sys.exit(f"error: {error}")
