"""The web console, in a real browser."""

import json
import re
import uuid

import pytest
import requests
from playwright.sync_api import expect

from admin import COUNTERS, Operator, counter
from assistant import GROUPS, assistant
from console import Window, chromium, everything, submit
from model import KEY, Gate, Model, call
from v1 import Client, event

MARKUP = "<img src=x onerror=alert(1)><b id=injected>\"'</textarea></title>"
OPERATORS_PAGES = ["pipeline", "ticks", "events", "events/stream", "event?seq=1", "catalogue", "agents", "mod?name=assistant", "upload"]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def model():
    with Model() as server:
        yield server


@pytest.fixture(scope="module")
def network(start_network, model):
    return everything(start_network, model)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def window(browser, network):
    opened = []

    def open_window(on=network):
        opened.append(Window(browser, on))
        return opened[-1]

    yield open_window
    for each in opened:
        each.context.close()
    assert [problem for each in opened for problem in each.problems] == []


def signed_in(network, **fields):
    session = requests.Session()
    reply = session.post(
        f"{network.url}/console/sign-in", files={name: (None, value) for name, value in fields.items()}, allow_redirects=False
    )
    return session, reply


def test_a_todo_posted_in_one_window_becomes_a_task_in_another(window):
    writer, reader = window().as_agent("ada"), window().as_agent("grace", "developer")
    reader.get_by_role("link", name="Tasks").click()
    expect(reader.get_by_text("No open tasks")).to_be_visible()
    writer.get_by_label("Message", exact=True).fill("TODO: water the **plants**")
    writer.keyboard.press("Enter")
    expect(writer.locator(".message strong", has_text="plants")).to_be_visible()
    expect(reader.get_by_text("water the **plants**")).to_be_visible()
    submit(reader, "Take")
    submit(reader, "Close")
    expect(reader.get_by_text("No open tasks")).to_be_visible()


def test_replies_reactions_files_and_the_newest_direct_messages_show(window, network, tmp_path):
    other, page = Client(network, "pen-pal"), window().as_agent("lin")
    (tmp_path / "notes é.txt").write_text("the notes")
    page.goto("/console/messages?channel=files")
    page.set_input_files("[type=file]", tmp_path / "notes é.txt")
    submit(page, "Send", text="see this")
    with page.expect_download() as download:
        page.get_by_role("link", name="notes é.txt").click()
    assert download.value.path().read_text() == "the notes"
    page.hover(".message")
    page.get_by_title("heart").click()
    expect(page.get_by_title("heart")).to_have_text("❤️ 1")
    page.get_by_role("link", name="Reply").click()
    submit(page, "Send", text="in a thread")
    expect(page.locator(".replies")).to_contain_text("in a thread")

    other.send_all([event("thread.direct_message.send", {"content": {"text": f"number {n}."}}, "lin") for n in range(60)])
    page.get_by_role("link", name="pen-pal").click()
    expect(page.locator(".message .prose")).to_have_text([f"number {n}." for n in range(10, 60)])
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".message .prose")).to_have_text([f"number {n}." for n in range(10)])
    page.hover(".message")
    page.get_by_role("link", name="Reply").first.click()
    submit(page, "Send", text="to an old one")
    expect(page.locator(".message").last).to_contain_text("in reply to an earlier message")


def test_a_dropped_mod_is_compared_loaded_configured_and_rolled_back(window, own_network):
    network = own_network([counter(name="counter_v2"), "task_tracker"])
    client, page = Client(network), window(network).as_operator()
    client.send_all([event("counter.add")] * 10)
    page.set_input_files("[name=component]", COUNTERS[2])
    submit(page, "Compare on recorded traffic")
    expect(page.locator("#comparison")).to_contain_text("differ for 10 events")
    assert client.send("counter.add")["data"]["version"] == 1
    submit(page, "Load it")
    page.get_by_role("link", name="Config").click()
    page.get_by_label("label").fill("from a form")
    submit(page, "Apply")
    assert [client.send("counter.add")["data"][key] for key in ("version", "label")] == [2, "from a form"]
    for _ in range(2):
        submit(page, "Roll back")
    assert client.send("counter.add")["data"]["version"] == 1
    page.get_by_role("link", name="State").click()
    expect(page.locator("tbody")).to_contain_text("14")
    page.get_by_role("link", name="Pipeline").click()
    submit(page, "Move later")
    assert list(Operator(network).mods()) == ["task_tracker", "counter_v2"]


def test_a_reply_streams_shows_its_tools_and_can_be_stopped(window, model):
    page, gates = window().as_agent("mary"), [Gate(), Gate()]
    model.script = [call("remember", fact="likes tea"), ["The first half, ", gates[0], "and the **rest**."], ["Never ", gates[1], "ending"]]
    page.get_by_role("link", name="Chat").click()
    submit(page, "Send", message="hello")
    expect(page.locator("#draft")).to_have_text("The first half,")
    expect(page.locator("#history .call")).to_contain_text("remember")
    gates[0].opened.set()
    expect(page.locator("#history .bubble strong")).to_have_text("rest")
    submit(page, "Send", message="again")
    gates[1].wait()
    page.click("#stop")
    expect(page.get_by_text("That reply was cut short.")).to_be_visible()
    gates[1].opened.set()
    page.get_by_role("link", name="Memory").click()
    expect(page.get_by_text("likes tea")).to_be_visible()


def test_the_tail_filters_pauses_and_leads_to_what_an_event_caused(window, network):
    client, page = Client(network), window().as_operator()
    page.goto("/console/events?pattern=thread.channel_message.post,order.*")
    expect(page.locator("#rate")).to_contain_text("a second")
    client.send("other.thing")
    client.send("thread.channel_message.post", {"channel": "general", "content": {"text": "TODO: trace me"}})
    expect(page.locator("#tail li")).to_have_count(1)
    page.get_by_role("button", name="Pause").click()
    client.send("order.placed")
    page.wait_for_timeout(600)
    page.locator("#tail a").click()
    expect(page.locator(".caused")).to_contain_text("task.created")
    page.goto("/console/catalogue?event=task_tracker.list")
    submit(page, "Send")
    expect(page.locator("#result")).to_contain_text("trace me")


def test_markup_in_every_field_stays_text(window, network):
    page, link = window().as_operator(), "[a link](javascript:alert(1)) ![a picture](http://127.0.0.1:1/spy.png) "
    Client(network, "<b>'\"", metadata={"name": MARKUP})

    def check(*links):
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("#injected, main img, [href^=javascript]").count() == 0
        for name in links:
            page.get_by_role("link", name=name).first.click()
            check()

    for path, button, fields, links in [
        ("messages", "Send", {"text": f"TODO: {link}{MARKUP}"}, ["Tasks"]),
        (f"messages?channel={MARKUP}", "Send", {"text": MARKUP}, []),
        ("forum", "Post", {"title": MARKUP, "content": link + MARKUP}, [MARKUP]),
        (None, "Comment", {"content": MARKUP}, []),
        ("wiki", "Create", {"title": MARKUP, "page_path": "markup", "wiki_content": link + MARKUP}, [MARKUP, "History", "Edit"]),
        ("feed", "Publish", {"title": MARKUP, "tags": "<b id=injected>", "content": link + MARKUP}, []),
        (f"chat?conversation={MARKUP}", "Send", {"message": link + MARKUP}, []),
        ("memory", "Remember", {"fact": MARKUP}, []),
        ("schedule", "Schedule", {"schedule": "0 0 1 1 *", "task": MARKUP}, []),
    ]:
        if path:
            page.goto(f"/console/{path}")
        submit(page, button, **fields)
        check(*links)
    for path in (
        "forum?q=",
        "wiki?q=",
        "feed?tag=",
        "catalogue?event=",
        "events?text=",
        "agents?q=",
        "mod?name=",
        "mod?name=wiki&tab=state&prefix=",
    ):
        assert "<b id=injected>" not in page.goto(f"/console/{path}{MARKUP}").text()
    for path in "agents", "mod?name=workspace.wiki&tab=state":
        assert not re.search("<b[ >]", page.goto(f"/console/{path}").text())


@pytest.mark.parametrize(
    "content",
    [
        '{"text": "odd", "n": 1e400, "half": "\\ud800"}',
        json.dumps({"text": "many", "files": [0] * 2_000_000}),
        json.dumps({"text": ("|a" * 512 + "\n" + "|-" * 512 + "\n" + "a\n" * 512 + "\n") * 50}),
        json.dumps({"text": ">" * 150_000}),
    ],
    ids=["number", "files", "tables", "quotes"],
)
def test_no_message_breaks_or_bloats_a_page_for_the_others(network, content):
    client, channel = Client(network), uuid.uuid4().hex
    for each in '{"text": "an ordinary one"}', content:
        body = f'{{"event_name": "thread.channel_message.post", "payload": {{"channel": "{channel}", "content": {each}}}}}'
        seq = client.http.post(f"{network.url}/v1/events", data=body).json()["seq"]
    session, _ = signed_in(network, token=Operator(network).token)
    pages = [session.get(f"{network.url}/console/{path}") for path in (f"messages?channel={channel}", f"event?seq={seq}")]
    assert "an ordinary one" in pages[0].text and all(page.ok and len(page.text) < 1_000_000 for page in pages)


def test_a_config_form_removes_an_emptied_section_and_refuses_to_undo_a_later_change(window, own_network, model):
    network = own_network([assistant(model, heartbeat={"interval_seconds": 9_000})])
    operator, page = Operator(network), window(network).as_operator()
    page.goto("/console/mod?name=assistant&tab=config")
    page.get_by_label("heartbeat.interval_seconds").fill("")
    submit(page, "Apply")
    assert list(operator.mods()["assistant"]["config"]) == ["model"] and KEY not in page.content()
    operator.post("mods", name="assistant", config=json.dumps(assistant(model, timezone="Asia/Tokyo")["config"]))
    submit(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    assert operator.mods()["assistant"]["config"]["timezone"] == "Asia/Tokyo"


def test_the_link_works_once_and_cookies_and_pages_are_guarded(network):
    link = re.search(r"console +(\S+)", network.log)[1]
    requests.head(link)
    first = requests.get(link)
    assert {"HttpOnly", "SameSite=Strict"} <= set(first.headers["set-cookie"].split("; "))
    assert requests.get(link).status_code == 403
    page = requests.get(f"{network.url}/console/pipeline", cookies=first.cookies)
    policy = page.headers["content-security-policy"]
    assert "Pipeline" in page.text and "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert signed_in(network, token="wrong")[1].status_code == signed_in(network, agent_id="eve", password="wrong")[1].status_code == 401


def test_another_site_cannot_post_a_form_even_if_it_may_call_the_api(own_network):
    network = own_network(["task_tracker"], http={"allowed_origins": ["*"]})
    session, _ = signed_in(network, token=Operator(network).token)
    form = {"name": (None, "task_tracker"), "do": (None, "unload")}
    for headers in {"Origin": "https://other.example"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}:
        assert session.post(f"{network.url}/console/mod", files=form, headers=headers).status_code == 403
    assert "task_tracker" in Operator(network).mods()
    assert session.post(f"{network.url}/console/mod", files=form, headers={"Origin": network.url}).ok and not Operator(network).mods()


@pytest.mark.parametrize("password", [None, "", "admin"])
def test_nobody_but_the_operator_sees_or_uses_the_operators_pages(network, password):
    session = requests.Session() if password is None else signed_in(network, agent_id=f"in-{password}", password=password)[0]
    expected = 303 if password is None else 403
    for path in OPERATORS_PAGES:
        assert session.get(f"{network.url}/console/{path}", allow_redirects=False).status_code == expected, path
    for path in "mod", "upload", "upload/decide", "catalogue":
        assert session.post(f"{network.url}/console/{path}", files={"do": (None, "unload")}, allow_redirects=False).status_code == expected
    assert "Pipeline" not in session.get(network.url).text


def test_a_mods_pages_come_and_go_with_it_and_a_session_ends_with_its_agent(window, own_network):
    network = own_network(["workspace.messaging"], agent_groups=GROUPS)
    page = window(network).as_agent("kim")
    expect(page.get_by_role("link", name="Forum")).to_have_count(0)
    Operator(network).text("mod", "load", "workspace.forum")
    page.reload()
    expect(page.get_by_role("link", name="Forum")).to_have_count(1)
    Client(network, password="admin").send("system.kick_agent", {"target_agent_id": "kim"})
    expect(page.get_by_role("button", name="Sign in", exact=True)).to_be_visible()
