from tests.network.peers import peer  # noqa: F401 - a fixture
