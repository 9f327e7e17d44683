"""What an author does with the binary, outside the checkout."""

import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager

from network import wait_until


def run(*command, cwd, **options):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def from_new_to_live(binary, network, folder, language, **options):
    """Gives the project, and the seconds that it took."""
    began, name = time.monotonic(), f"my_{language}"
    run(binary, "mod", "new", name.replace("_", "-"), "--lang", language, cwd=folder, **options)
    project = folder / name.replace("_", "-")
    built = run(binary, "mod", "build", cwd=project, **options).splitlines()[-1]
    run(binary, "mod", "load", built, "--data-dir", network.data, cwd=folder, **options)
    reply = run(binary, "send", f"{name}.hello", "name=world", "--url", network.url, "--json", cwd=folder, **options)
    assert json.loads(reply)["data"] == {"text": "Hello, world!", "visits": 1}
    return project, time.monotonic() - began


class Dev:
    """A running `modhost mod dev`."""

    def __init__(self, process):
        self.lines = []
        threading.Thread(target=lambda: [self.lines.append(line) for line in process.stdout], daemon=True).start()

    def wait_for(self, pattern):
        """Gives the match in the first such line, and forgets the lines up to it."""

        def take():
            while self.lines:
                if found := re.search(pattern, self.lines.pop(0)):
                    return found

        return wait_until(take, timeout=300)

    def save(self, path, old, new, outcome="live again"):
        """Gives the seconds until the outcome."""
        assert old in (text := path.read_text())
        began = time.monotonic()
        path.write_text(text.replace(old, new))
        self.wait_for(outcome)
        return time.monotonic() - began


@contextmanager
def developing(binary, project, **options):
    command = [binary, "mod", "dev", "--port", "0"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            dev = Dev(process)
            dev.url = dev.wait_for(r"http://\S+")[0]
            yield dev
        finally:
            process.terminate()
