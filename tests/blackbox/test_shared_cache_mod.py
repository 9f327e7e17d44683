"""The shared cache's limits, access rules, use of blobs and durability."""

import base64
import hashlib
from http import HTTPStatus

import pytest

from network import wait_until
from requester import Requester, blob_count

MOD = "openagents.mods.core.shared_cache"
LARGE = "é" * 100_000


@pytest.fixture(scope="module")
def network(start_network):
    return start_network([MOD], agent_groups={"crew": {"password_hash": hashlib.sha256(b"crew").hexdigest()}})


def agent(network, **registration):
    return Requester(network, "shared_cache", **registration)


def upload(sender, data, **fields):
    return sender.ask("file.upload", filename="a.bin", file_data=base64.b64encode(data).decode(), **fields)["cache_id"]


@pytest.mark.parametrize(
    ("action", "payload", "status"),
    [
        ("create", {"value": None}, HTTPStatus.BAD_REQUEST),
        ("create", {"value": "x", "mime_type": "t" * 257}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
        ("create", {"value": "x", "allowed_agent_groups": [7]}, HTTPStatus.BAD_REQUEST),
        ("create", {"value": "x", "allowed_agent_groups": [f"g{n}" for n in range(65)]}, HTTPStatus.BAD_REQUEST),
        ("get", {"cache_id": "x" * 100_000}, HTTPStatus.NOT_FOUND),
        ("file.upload", {"filename": "a"}, HTTPStatus.BAD_REQUEST),
        ("file.upload", {"filename": "a", "file_data": ""}, HTTPStatus.BAD_REQUEST),
        ("file.upload", {"filename": "a", "file_data": "YQ==\n"}, HTTPStatus.BAD_REQUEST),
        ("file.upload", {"filename": "folder/", "file_data": "YQ=="}, HTTPStatus.BAD_REQUEST),
        ("file.upload", {"filename": "a" * 1025, "file_data": "YQ=="}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
    ],
)
def test_a_request_out_of_bounds_is_refused(network, action, payload, status):
    assert agent(network).status(action, **payload) == status


def test_the_creator_gets_no_exception_and_outsiders_hear_nothing(network):
    creator, mate, outsider = agent(network), agent(network, password="crew"), agent(network)
    cache_id = upload(creator, b"ours", allowed_agent_groups=["crew"])
    for action in "get", "file.download", "delete":
        assert creator.status(action, cache_id=cache_id) == HTTPStatus.FORBIDDEN
    assert base64.b64decode(mate.ask("file.download", cache_id=cache_id)["file_data"]) == b"ours"
    assert cache_id in str(mate.heard())
    assert cache_id not in str(outsider.heard())


def test_files_and_strings_are_not_mistaken_for_each_other(network):
    ann = agent(network)
    file_id, string_id = upload(ann, b"mine"), ann.ask("create", value="text")["cache_id"]
    assert ann.status("update", cache_id=file_id, value="other") == HTTPStatus.CONFLICT
    assert ann.status("file.download", cache_id=string_id) == HTTPStatus.FORBIDDEN
    assert {"is_file": True, "filename": "a.bin", "file_size": 4}.items() <= ann.ask("get", cache_id=file_id).items()
    assert "file_data" not in ann.ask("file.download", cache_id=file_id, stream=True)


def test_replaced_and_deleted_content_is_freed(own_network):
    network = own_network([MOD])
    ann = agent(network)
    ann.ask("create", value="small")
    shrunk, deleted = (ann.ask("create", value=LARGE)["cache_id"] for _ in range(2))
    file_id = upload(ann, b"bytes")
    assert blob_count(network) == 3
    ann.ask("update", cache_id=shrunk, value="small")
    for cache_id in deleted, file_id:
        ann.ask("delete", cache_id=cache_id)
    wait_until(lambda: blob_count(network) == 0)


def test_entries_survive_a_crash(own_network):
    network = own_network([MOD])
    ann = agent(network)
    string_id, file_id = ann.ask("create", value="small")["cache_id"], upload(ann, bytes(range(256)))
    ann.ask("update", cache_id=string_id, value=LARGE)
    network.crash()
    bob = agent(network)
    assert bob.ask("get", cache_id=string_id)["value"] == LARGE
    assert base64.b64decode(bob.ask("file.download", cache_id=file_id)["file_data"]) == bytes(range(256))
