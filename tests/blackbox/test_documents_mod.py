"""Documents' merging, limits, access, presence and durability."""

import random
from http import HTTPStatus

import pycrdt
import pytest

from network import wait_until
from requester import Requester, blob_count
from v1 import event

MOD = "openagents.mods.workspace.documents"
MIB = 1 << 20


@pytest.fixture(scope="module")
def network(start_network):
    return start_network([MOD])


def agent(network, agent_id=None):
    return Requester(network, "document", agent_id)


def create(author, content="", **fields):
    return author.ask("create", document_name="Notes", initial_content=content, **fields)["document_id"]


def content(reader, document):
    return reader.ask("get", document_id=document)["content"]


class Editor:
    """A Yjs client's copy of a document."""

    def __init__(self, owner, document):
        self.doc, self.made = pycrdt.Doc(), []
        self.text = self.doc.get("monaco", type=pycrdt.Text)
        self.apply(owner.ask("yjs_sync", document_id=document)["yjs_state"])
        self.doc.observe(lambda change: self.made.append(list(change.update)))

    def apply(self, update):
        self.doc.apply_update(bytes(update))

    def type_at_random(self, chance):
        at = chance.randrange(len(self.text) + 1)
        if at < len(self.text) and chance.random() < 0.3:
            del self.text[at : at + 1]
        else:
            self.text.insert(at, chance.choice(["a", "bc", "\n"]))


@pytest.mark.parametrize("seed", range(3))
def test_concurrent_updates_converge_in_any_order_and_across_crashes(own_network, seed):
    network, chance = own_network([MOD]), random.Random(seed)
    ann = agent(network)
    document = create(ann, "shared start")
    editors = [Editor(ann, document) for _ in range(3)]
    for editor in editors * 80:
        editor.type_at_random(chance)
    updates = [update for editor in editors for update in editor.made]
    for update in updates:
        editors[0].apply(update)
    repeated = updates + updates[::10]
    chance.shuffle(repeated)
    for half in repeated[::2], repeated[1::2]:
        for update in half:
            ann.ask("yjs_update", document_id=document, update=update)
        before = content(ann, document)
        network.crash()
        ann = agent(network)
        assert content(ann, document) == before
    assert content(ann, document) == str(Editor(ann, document).text) == str(editors[0].text)


def test_saves_and_edits_merge_with_a_yjs_editor_and_reach_it(network):
    typist, writer = agent(network), agent(network)
    document = create(writer, "😀 one\ntwo")
    content(typist, document)
    editor = Editor(typist, document)
    editor.text += " three"
    writer.ask("edit", document_id=document, operation={"type": "replace", "column": 2, "length": 3, "text": "ünë"})
    writer.ask("save", document_id=document, content="😁 ünë\ntwo")
    typist.ask("yjs_update", document_id=document, update=editor.made[0])
    for live in typist.heard("yjs_update"):
        editor.apply(live["payload"]["update"])
    stored = writer.ask("get", document_id=document)
    assert (stored["content"], stored["version"]) == ("😁 ünë\ntwo three", 4)
    assert str(editor.text) == stored["content"]


def test_other_shared_types_are_kept_beside_the_text(network):
    ann = agent(network)
    document = create(ann, "text")
    editor = Editor(ann, document)
    values = {"n": -70_000, "x": 0.1, "half": 0.5, "list": [True, None, {"k": "v"}], "raw": b"\0"}
    editor.doc["meta"] = pycrdt.Map({**values, "inner": pycrdt.Array([1])})
    editor.text.format(0, 2, {"bold": True})
    for update in editor.made:
        ann.ask("yjs_update", document_id=document, update=update)
    assert Editor(ann, document).doc.get("meta", type=pycrdt.Map).to_py() == {**values, "inner": [1]}


HUGE = [255, 255, 255, 255, 15]
INTO_TEXT = [1, 6, *b"monaco"]
MALFORMED = {
    "empty": [],
    "cut short": [1, 1, 1, 0, 4, *INTO_TEXT, 5, *b"ab"],
    "bytes left over": [0, 0, 0],
    "not UTF-8": [1, 1, 1, 0, 4, *INTO_TEXT, 1, 255, 0],
    "not bytes": [0, 256],
    "a false count": HUGE,
    "a clock that overflows": [1, 1, 1, *HUGE, 4, *INTO_TEXT, 2, *b"ab", 0],
    "endless nesting": [1, 1, 1, 0, 8, *INTO_TEXT, 1, *[117, 1] * 100_000, 126, 0],
    "good text, then a parent that is no type": [1, 2, 1, 0, 4, *INTO_TEXT, 1, *b"a", 4, 0, 1, 0, 1, *b"b", 0],
}


@pytest.mark.parametrize("update", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_update_changes_nothing(network, update):
    ann, bob = agent(network), agent(network)
    document = create(ann, "kept")
    before = [bob.ask(action, document_id=document) for action in ("get", "yjs_sync")]
    assert ann.status("yjs_update", document_id=document, update=update) == HTTPStatus.BAD_REQUEST
    assert [bob.ask(action, document_id=document) for action in ("get", "yjs_sync")] == before
    assert bob.heard("yjs_update") == []


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ({"type": "insert", "line": 9, "column": 1, "text": "!", "length": 2}, "a😀c\nd!"),
        ({"type": "delete", "column": 1, "length": 1, "text": "unused"}, "ac\nd"),
        ({"type": "replace", "column": 2.0, "length": 2**40, "text": "é"}, "a😀é"),
    ],
)
def test_an_edit_counts_characters_and_stops_at_the_end(network, operation, expected):
    ann = agent(network)
    document = create(ann, "a😀c\nd")
    assert ann.ask("edit", document_id=document, operation=operation)["version"] == 2
    assert content(ann, document) == expected


def test_requests_out_of_bounds_are_refused(own_network):
    ann = agent(own_network([MOD]))
    document = create(ann, "x" * MIB)
    editor = Editor(ann, document)
    editor.text += "y"
    too_large = [
        ("create", {"document_name": "n" * 1025}),
        ("create", {"document_name": "n", "initial_content": "x" * (MIB + 1)}),
        ("create", {"document_name": "n", "access_permissions": {f"a{n}": "admin" for n in range(1001)}}),
        ("rename", {"new_name": "n" * 1025}),
        ("edit", {"operation": {"type": "insert", "text": "y"}}),
        ("yjs_update", {"update": editor.made[0]}),
        ("yjs_update", {"update": [0] * (2 * MIB + 1)}),
    ]
    invalid = [
        ("edit", {"operation": {"type": "move"}}),
        ("edit", {"operation": {"type": "delete", "length": -1}}),
        ("get_history", {"limit": 1001}),
    ]
    for requests, status in (too_large, HTTPStatus.REQUEST_ENTITY_TOO_LARGE), (invalid, HTTPStatus.BAD_REQUEST):
        assert [ann.status(action, document_id=document, **fields) for action, fields in requests] == [status] * len(requests)
    assert [summary["version"] for summary in ann.ask("list")["documents"]] == [1]
    assert content(ann, document) == "x" * MIB


def test_yjs_state_and_updates_that_wait_are_bounded(network):
    ann = agent(network)
    heavy, gapped = create(ann), create(ann)
    editor = Editor(ann, heavy)
    for name in "first", "second":
        editor.doc[name] = pycrdt.Text("x" * MIB)
    statuses = [ann.status("yjs_update", document_id=heavy, update=update) for update in editor.made]
    assert statuses == [HTTPStatus.OK, HTTPStatus.REQUEST_ENTITY_TOO_LARGE]

    editor = Editor(ann, gapped)
    for _ in range(1002):
        editor.text += "x"
    first, *overtakers, last = editor.made
    ann.send_all([event("document.yjs_update", {"document_id": gapped, "update": update}) for update in overtakers])
    assert ann.status("yjs_update", document_id=gapped, update=last) == HTTPStatus.CONFLICT
    assert content(ann, gapped) == ""
    ann.ask("yjs_update", document_id=gapped, update=first)
    assert content(ann, gapped) == "x" * 1001


def test_a_private_document_is_closed_by_every_request(network):
    author, viewer, outsider = agent(network), agent(network), agent(network)
    document = create(author, "secret", access_permissions={f"agent:{viewer.id}": "read_only", author.id: "read_only"})
    fields = {"content": "x", "new_name": "x", "operation": {"type": "insert"}, "update": [0, 0], "position": {}}
    writes = ["save", "rename", "edit", "yjs_update"]
    reads = ["get", "get_history", "yjs_sync", "update_cursor", "cursor_update", "leave"]

    def statuses(sender, actions):
        return {sender.status(action, document_id=document, **fields) for action in actions}

    assert statuses(outsider, writes + reads) == {HTTPStatus.NOT_FOUND}
    assert statuses(viewer, writes) == {HTTPStatus.FORBIDDEN}
    assert statuses(viewer, reads) == statuses(author, writes + reads) == {HTTPStatus.OK}
    assert str(viewer.heard("created")).count(document) == str(viewer.ask("list")).count(document) == 1
    assert document not in str(outsider.heard()) + str(outsider.ask("list"))


def test_an_agent_that_unregisters_leaves_however_many_documents(own_network):
    network = own_network([MOD])
    author, visitor = agent(network), agent(network)
    documents = [create(author) for _ in range(20)]
    visitor.send_all([event("document.get", {"document_id": document}) for document in documents])
    visitor.http.delete(f"{network.url}/v1/agents/me").raise_for_status()
    assert len(author.heard("user_left")) == 16
    agent(network, visitor.id).ask("get", document_id=documents[1])
    active = [author.ask("leave", document_id=document)["active_users"] for document in documents]
    assert active == [[], [visitor.id], *[[]] * 18]


def test_a_crash_keeps_all_but_presence(own_network):
    network = own_network([MOD])
    author = agent(network)
    document = create(author, access_permissions={"bob": "admin"})
    content(author, document)
    author.ask("edit", document_id=document, operation={"type": "insert", "text": "kept"}, cursor={"column": 4})
    author.ask("rename", document_id=document, new_name="Final")
    history = author.ask("get_history", document_id=document)
    network.crash()
    bob = agent(network, "bob")
    assert bob.ask("get_history", document_id=document) == history
    assert agent(network).status("get", document_id=document) == HTTPStatus.NOT_FOUND
    content(bob, document)
    state = Requester(network, "document", author.id, secret=author.secret).heard("user_entered")[-1]["payload"]["document"]
    assert {"name": "Final", "content": "kept", "active_users": ["bob"], "cursor_positions": {}}.items() <= state.items()


def test_a_large_text_leaves_no_old_blobs_behind(own_network):
    network = own_network([MOD])
    ann = agent(network)
    document = create(ann, "a" * 100_000)
    ann.ask("save", document_id=document, content="b" * 100_000)
    ann.ask("yjs_sync", document_id=document)
    for letter in "cde":
        ann.ask("save", document_id=document, content=letter * 100_000)
    wait_until(lambda: blob_count(network) == 1)
    assert str(Editor(ann, document).text) == "e" * 100_000
