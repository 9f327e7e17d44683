import pytest

from cluster import Follower, NatsServers
from network import SERVER, Network


def pytest_addoption(parser):
    parser.addoption("--through-follower", action="store_true", help="make each network a node of a cluster that another leads")


@pytest.fixture(scope="session")
def new_network(request, tmp_path_factory):
    if not request.config.getoption("--through-follower"):
        yield lambda mods, settings: Network(tmp_path_factory.mktemp("network"), mods, settings)
        return
    with NatsServers(tmp_path_factory.mktemp("nats")) as nats:
        yield lambda mods, settings: Follower(tmp_path_factory.mktemp("network"), mods, settings, nats)


def networks(new_network):
    started = []

    def start(mods=(), **settings):
        started.append(new_network(mods, settings))
        return started[-1]

    yield start
    for network in started:
        network.close()


@pytest.fixture(scope="module")
def start_network(new_network):
    """start_network(mods, grpc=False, http={}, **keys_under_network) -> Network, kept for the whole module"""
    yield from networks(new_network)


@pytest.fixture
def own_network(new_network):
    """As start_network, for one test."""
    yield from networks(new_network)


def pytest_collection_modifyitems(items):
    if SERVER == "openagents":
        for item in items:
            if mark := item.get_closest_marker("reference_fails"):
                item.add_marker(pytest.mark.xfail(reason=mark.args[0], strict=True))
