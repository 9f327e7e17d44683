"""The assistant against llama.cpp and Chromium. The model is tiny, so this tests the wire format and not judgement."""

import base64
import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from assistant import User, assistant
from model import Model, call
from network import ROOT, free_port, wait_until
from web import WebServer


@contextmanager
def service(command, health):
    port = free_port()
    address = SimpleNamespace(host=f"127.0.0.1:{port}", url=f"http://127.0.0.1:{port}")

    def is_ready():
        with suppress(requests.ConnectionError):
            return requests.get(address.url + health, timeout=5).ok

    with subprocess.Popen([str(part).format(port=port) for part in command]) as process:
        try:
            wait_until(is_ready, timeout=60)
            yield address
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def llama():
    folder, template = ROOT / "target/model", Path(__file__).with_name("template.jinja")
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        "{port}",
        "--ctx-size",
        "2048",
        "--parallel",
        "1",
        "--jinja",
        "--chat-template-file",
        template,
    ]
    with service([folder / "llama/bin/llama-server", "--model", folder / "model.gguf", *options], "/health") as address:
        yield address


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_real_model_streams_a_reply_and_calls_a_tool(own_network, llama, api):
    personas = [{"id": name, "name": name, "tools": {"allow": tools}} for name, tools in (("plain", []), ("keeper", ["memory_get"]))]
    model = {"api": api, "context_tokens": 2048, "max_tokens": 80, "parameters": {"temperature": 0}}
    user = User(own_network([assistant(llama, model, personas=personas)]))
    news = list(user.stream_chat("What is the capital of France?"))
    deltas = [each["delta"] for each in news if each["type"] == "text.delta"]
    assert (
        len(deltas) > 1 and "".join(deltas) == news[-1]["text"] and "Paris" in news[-1]["text"] and news[-1]["usage"]["input_tokens"] > 10
    )

    user.rest("PUT", "memory/colour", {"value": "green"})
    news = list(user.stream_chat("Look up my colour.", persona="keeper", conversation="tools"))
    assert [json.loads(each["result"]) for each in news if each["type"] == "tool_result.done"] == [{"key": "colour", "value": "green"}]
    assert "green" in news[-1]["text"]


def test_the_browser_tools_drive_chromium(own_network):
    page = """<title>Form</title><input id=name value=old><input id=upload type=file><p id=out></p><a href="{away}">away</a>
    <button onclick="out.textContent = 'Hello ' + document.querySelector('#name').value">go</button>
    <script>out.textContent = 'made by a script'</script>"""
    arguments = ["--headless", "--disable-background-networking", "--disable-component-update", *["--no-sandbox"] * (os.geteuid() == 0)]
    with (
        service(["chromedriver", "--port={port}"], "/status") as driver,
        Model() as model,
        WebServer(lambda exchange: exchange.reply("not granted")) as ungranted,
        WebServer(lambda exchange: exchange.reply(page.format(away=ungranted.url), content_type="text/html")) as site,
    ):
        browser = {"webdriver_url": driver.url, "capabilities": {"goog:chromeOptions": {"args": arguments}}}
        network = own_network([assistant(model, grants={"hosts": [driver.host, site.host]}, browser=browser)])
        user = User(network)
        text, _ = user.results(model, call("web_browse", url=site.url), call("web_screenshot", url=site.url))
        assert text.startswith("Form") and "made by a script" in text
        assert base64.b64decode(model.said()[-1][1]["image_url"]["url"].partition(",")[2]).startswith(b"\x89PNG")

        (session,) = user.results(model, call("web_session_start"))
        steps = [
            *(call("web_session_goto", session_id=session, url=url) for url in (f"file://{__file__}", ungranted.url, driver.url, site.url)),
            call("web_session_type", session_id=session, selector="#name", text="world"),
            call("web_session_click", session_id=session, selector="button"),
            call("web_session_type", session_id=session, selector="#upload", text=__file__),
            call("web_session_click", session_id=session, selector="a"),
        ]
        results = user.results(model, *steps)
        assert [result.startswith("Error:") for result in results] == [True, True, True, False, False, False, True, True], results
        assert "Hello world" in results[5] and "not granted" not in results[7]
        assert "no such browser session" in User(network).results(model, steps[3])[0]
        assert user.results(model, call("web_session_end", session_id=session)) == ["closed"]
        wait_until(lambda: requests.get(f"{driver.url}/sessions", timeout=5).json()["value"] == [])
