"""The package is replaced under a running server."""

import sys

import pytest

from mcp_setpoint import upgrades
from tests.suites import put

pytestmark = pytest.mark.anyio


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A file of what stands for the installed package."""
    file = put(tmp_path, "installed/part/__init__.py", "old = 1\n")
    monkeypatch.setattr(upgrades, "PACKAGE", tmp_path / "installed")
    upgrades.installation.cache_clear()
    upgrades.installation()
    yield file
    upgrades.installation.cache_clear()


async def said(agent, tool):
    return (await agent.call_tool(tool, {})).content[0].text


async def test_another_release_asks_for_a_restart_and_the_same_one_does_not(module, agent):
    for content, is_upgrade in [("old = 1\n", False), ("new = 2\n", True)]:
        module.unlink()
        module.write_text(content)
        assert ("Restart the server" in await said(agent, "check_gate")) is is_upgrade


async def test_a_module_that_can_no_longer_be_loaded_asks_for_a_restart(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp_setpoint.ledger.ledger", None)
    assert "Restart the server" in await said(agent, "list_predictions")
