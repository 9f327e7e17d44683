"""Headless Chromium, signed in to a test network's console."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from admin import Operator
from assistant import GROUPS, assistant

MODS = ["workspace.messaging", "workspace.forum", "workspace.wiki", "workspace.feed", "task_tracker"]


def everything(start_network, model):
    return start_network([*MODS, assistant(model)], agent_groups=GROUPS)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Window:
    """A browser of its own. `problems` has each uncaught error, dialog and breach of the security policy."""

    def __init__(self, browser, network, **options):
        self.network, self.problems = network, []
        self.context = browser.new_context(base_url=network.url, **options)
        self.page = self.context.new_page()
        self.page.on("pageerror", self.problems.append)
        self.page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        self.page.on("console", lambda line: "Content Security Policy" in line.text and self.problems.append(line.text))

    def as_operator(self):
        self.page.goto(Operator(self.network).text("console").strip())
        self.page.wait_for_selector("nav.sidebar")
        return self.page

    def as_agent(self, name, password=""):
        self.page.goto("/")
        self.page.fill("[name=agent_id]", name)
        self.page.fill("[name=password]", password)
        self.page.keyboard.press("Enter")
        self.page.wait_for_selector("nav.sidebar")
        return self.page


def submit(page, button, **fields):
    """Fills in the fields of the form that has this button, and waits for the page to have taken the answer."""
    form = page.locator("form", has=page.get_by_role("button", name=button, exact=True, include_hidden=True)).first
    form.evaluate("form => form.closest('details')?.setAttribute('open', '')")
    for name, value in fields.items():
        form.locator(f"[name='{name}'], [name$='.{name}'], [name$='.{name}[]']").fill(value)
    with page.expect_response(lambda response: response.request.method == "POST"):
        form.get_by_role("button", name=button, exact=True).click()
    page.wait_for_selector("form[aria-busy]", state="detached")
    page.wait_for_load_state()
