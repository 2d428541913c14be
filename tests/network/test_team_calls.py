"""A member's calls to a team server, under odd settings and with odd answers."""

import gzip

import pytest

from mcp_setpoint.clients.team_client import client_for
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team
from mcp_setpoint.server.team import Member
from tests.network.peers import ELSEWHERE, bomb, within_megabytes

pytestmark = pytest.mark.anyio


def joined(places, url):
    team = Team(places.home, url)
    team.join("a-token", "a test")
    return client_for(team, places.workspace), Member(places, url)


async def test_no_setting_breaks_a_call_to_loopback_and_a_packed_answer_is_read(places, peer, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://[")
    monkeypatch.setenv("SSL_CERT_FILE", "/absent")
    peer.answer = (200, {"Content-Encoding": "gzip"}, gzip.compress(b'{"lacking": ["pay"]}'))
    client, _ = joined(places, f"http://{peer.host}/mcp")
    assert await client.spend({"pay": {}}, None) == ["pay"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("HTTPS_PROXY=http://[", "HTTPS_PROXY is not the address"),
        ("SSL_CERT_FILE=/absent", "SSL_CERT_FILE=/absent"),
        ("A=", "by way of the proxy in ALL_PROXY"),  # which takes no CONNECT
    ],
)
async def test_an_action_that_was_never_sent_is_not_said_to_have_perhaps_run(places, peer, monkeypatch, setting, cause):
    monkeypatch.setenv("ALL_PROXY", peer.host)
    monkeypatch.setenv(*setting.split("="))
    _, member = joined(places, f"https://{ELSEWHERE}/mcp")
    with pytest.raises(SetpointError, match=f"^Nothing was sent.*{cause}") as failure:
        await member.forward("take_action", {"id": "p-1"})
    assert "may have run" not in str(failure.value)


@pytest.mark.parametrize(
    ("status", "kind", "coding"),
    [
        (200, "application/json", "gzip, gzip"),
        (200, "text/event-stream", "deflate"),
        (500, "text/plain", "deflate"),
        (200, "application/json", ""),
    ],
)
async def test_an_answer_is_never_read_past_the_limit(places, peer, status, kind, coding):
    client, member = joined(places, f"http://{peer.host}/mcp")
    with pytest.raises(SetpointError):  # loads the libraries
        await member.forward("list_predictions", {})
    peer.answer = (
        status,
        {"Content-Type": kind, "Content-Encoding": coding},
        bomb(coding) if coding else bytes(1 << 25),
    )
    with within_megabytes(24):
        for asking in (client.policy(), member.forward("list_predictions", {})):
            with pytest.raises(SetpointError, match="over 1000000 bytes"):
                await asking
