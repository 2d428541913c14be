"""The switch: a test that uses `store`, itself or through a fixture, runs on SQLite and again on PostgreSQL."""

import contextlib

import anyio
import pytest

from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.database import read_url, remember
from mcp_setpoint.ledger.ledger import open_ledger
from tests.suites import installed


def only_on(name):
    return pytest.mark.parametrize("store", [name], indirect=True)


def first_on_both(names, cases):
    """As `parametrize`, for cases that differ in nothing that a store sees: only the first also runs on PostgreSQL."""
    if isinstance(names, str):
        names, cases = [names], [[case] for case in cases]
    rows = [("sqlite", *case) for case in cases]
    return pytest.mark.parametrize(("store", *names), [*rows, ("postgresql", *rows[0][1:])], indirect=["store"])


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Its database `migrated` is a template. Its tests crash servers but never the machine, so need no fsync."""
    from benchmarks.cluster import INITDB, running_cluster

    async def migrate():
        async with open_ledger(Home(tmp_path_factory.mktemp("home")), database=read_url(cluster.url("migrated"))):
            pass

    with running_cluster(installed(*INITDB), fsync="off", wal_level="minimal", max_wal_senders="0") as cluster:
        cluster.sql("CREATE DATABASE migrated")
        with anyio.from_thread.start_blocking_portal() as portal:
            portal.call(migrate)
        yield cluster


@pytest.fixture
def new_database(cluster):
    """Makes one, and gives its name."""
    with contextlib.ExitStack() as made:

        def make(template="template0"):
            made.callback(cluster.sql, f"DROP DATABASE {(name := cluster.new_database(template))} WITH (FORCE)")
            return name

        yield make


class Store:
    def __init__(self, name, cluster=None, new_database=None):
        self.name, self.cluster, self._new_database = name, cluster, new_database
        self.databases = {}  # by the home's folder

    def hold(self, home):
        """Keep that home's ledger here."""
        if self.cluster and home.root not in self.databases:
            self.databases[home.root] = self._new_database("migrated")
            home.create()
            remember(home, read_url(self.cluster.url(self.databases[home.root])))
        return home


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, places):
    needs = ("cluster", "new_database") if request.param == "postgresql" else ()
    store = Store(request.param, *map(request.getfixturevalue, needs))
    store.hold(places.home)
    return store
