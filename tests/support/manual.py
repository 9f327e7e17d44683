"""The examples in the manual's pages, and a way to run them."""

import re
import subprocess
from contextlib import contextmanager


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@contextmanager
def serving(command, folder, **options):
    """Yields the HTTP address that the command prints."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            server.kill()
