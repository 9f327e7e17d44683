"""Shared artifacts' limits, pages, use of blobs and durability."""

import base64
import hashlib
from http import HTTPStatus

import pytest

from network import wait_until
from requester import Requester, blob_count
from v1 import event

MOD = "openagents.mods.workspace.shared_artifact"
GROUPS = {"crew": {"password_hash": hashlib.sha256(b"crew").hexdigest()}}
LARGE = base64.b64encode(bytes(range(256)) * 1024).decode()


@pytest.fixture(scope="module")
def network(start_network):
    return start_network([MOD], agent_groups=GROUPS)


def agent(network, **registration):
    return Requester(network, "shared_artifact", **registration)


def create(sender, content="x", **fields):
    return sender.ask("create", content=content, **fields)["artifact_id"]


def listed(reader, **query):
    page = reader.ask("list", **query)
    rest = listed(reader, **query | {"after": page["next"]}) if page["has_more"] else []
    return [artifact["artifact_id"] for artifact in page["artifacts"]] + rest


@pytest.mark.parametrize(
    ("action", "payload", "status"),
    [
        ("create", {"content": None}, HTTPStatus.BAD_REQUEST),
        ("create", {"content": "x", "name": "n" * 1025}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
        ("create", {"content": "x", "allowed_agent_groups": "crew"}, HTTPStatus.BAD_REQUEST),
        ("create", {"content": "x", "allowed_agent_groups": ["g" * 2049]}, HTTPStatus.BAD_REQUEST),
        ("list", {"mime_type": "t" * 5000}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
        ("list", {"limit": 0}, HTTPStatus.BAD_REQUEST),
        ("list", {"limit": 1001}, HTTPStatus.BAD_REQUEST),
    ],
)
def test_a_request_out_of_bounds_is_refused(network, action, payload, status):
    assert agent(network).status(action, **payload) == status


def test_base64_may_have_line_breaks_and_json_is_kept_as_text(network):
    ann = agent(network)
    binary = ann.ask("get", artifact_id=create(ann, "AAEC\r\nAw==\n", mime_type="image/png"))
    assert (binary["content"], binary["file_size"]) == ("AAECAw==", 4)
    assert ann.ask("get", artifact_id=create(ann, [True, None]))["content"] == "[true, null]"


def test_pages_merge_open_and_group_artifacts_in_creation_order(own_network):
    network = own_network([MOD], agent_groups=GROUPS)
    mate, outsider = agent(network, password="crew"), agent(network)
    groups = [[], ["crew", "crew"], ["other"], ["other", "crew"]]
    ids = [create(mate, allowed_agent_groups=groups[n % 4], mime_type=f"text/{n % 3}") for n in range(24)]
    mate.ask("delete", artifact_id=ids[3])
    visible = [n for n in range(24) if n % 4 != 2 and n != 3]
    assert listed(mate, limit=4) == [ids[n] for n in visible]
    assert listed(mate, limit=2, mime_type="text/0") == [ids[n] for n in visible if n % 3 == 0]
    assert listed(outsider, limit=3) == ids[::4]


def test_a_list_without_a_limit_says_where_it_stopped(network):
    ann = agent(network)
    ann.send_all([event("shared_artifact.create", {"content": "x", "mime_type": "text/many"})] * 1001)
    page = ann.ask("list", mime_type="text/many")
    assert (len(page["artifacts"]), page["has_more"]) == (1000, True)
    assert len(listed(ann, mime_type="text/many", after=page["next"])) == 1


def test_large_content_survives_a_crash_and_is_then_freed(own_network):
    network = own_network([MOD])
    ann = agent(network)
    shrunk, deleted = (create(ann, LARGE, mime_type="image/png") for _ in range(2))
    assert ann.status("update", artifact_id=shrunk, content="abcde") == HTTPStatus.BAD_REQUEST
    network.crash()
    bob = agent(network)
    later = create(bob)
    assert (listed(bob), blob_count(network)) == ([shrunk, deleted, later], 2)
    assert bob.ask("get", artifact_id=shrunk)["content"] == LARGE
    bob.ask("update", artifact_id=shrunk, content="AAEC")
    bob.ask("delete", artifact_id=deleted)
    wait_until(lambda: blob_count(network) == 0)
