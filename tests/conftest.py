import pytest

from network import SERVER, Network


def networks(tmp_path_factory):
    started = []

    def start(mods=(), **settings):
        started.append(Network(tmp_path_factory.mktemp("network"), mods, settings))
        return started[-1]

    yield start
    for network in started:
        network.kill()


@pytest.fixture(scope="module")
def start_network(tmp_path_factory):
    """start_network(mods, grpc=False, http={}, **keys_under_network) -> Network, kept for the whole module"""
    yield from networks(tmp_path_factory)


@pytest.fixture
def own_network(tmp_path_factory):
    """As start_network, for one test."""
    yield from networks(tmp_path_factory)


def pytest_collection_modifyitems(items):
    if SERVER == "openagents":
        for item in items:
            if mark := item.get_closest_marker("reference_fails"):
                item.add_marker(pytest.mark.xfail(reason=mark.args[0], strict=True))
