"""Actuators and sensors, under odd settings and with odd answers."""

import gzip
import ssl
from pathlib import Path

import pytest

from mcp_setpoint.autonomy.toolbelt.actuators import act
from mcp_setpoint.autonomy.toolbelt.sensors import read
from mcp_setpoint.autonomy.toolbelt.toolbelt import Secrets, Toolbelt
from mcp_setpoint.network.route import certificates_for
from mcp_setpoint.rules.autonomy.contact import Sensor
from mcp_setpoint.rules.autonomy.policy import Action
from tests.network.peers import ELSEWHERE, HangsUp, Silent, bomb, deflate, listening, within_megabytes

pytestmark = pytest.mark.anyio
TOOLBELT = Toolbelt(Path(), {}, Secrets({}))


async def call(url, timeout=30):
    return await act(TOOLBELT, Action(url=url, timeout=timeout), {}, "p-1")


async def reading(peer, body, path="v", **headers):
    peer.answer = (200, {name.replace("_", "-"): value for name, value in headers.items()}, body)
    return await read(TOOLBELT, Sensor(url=f"http://{peer.host}/", path=path), {})


@pytest.mark.parametrize(
    "setting",
    ["NO_PROXY=fd00::/8", "HTTP_PROXY=http://[", "ALL_PROXY=socks4://a", "HTTPS_PROXY=a:b", "SSL_CERT_FILE=/absent"],
)
async def test_no_setting_breaks_a_plain_call_to_loopback(peer, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    assert ((await call(f"http://{peer.host}/a")).acted, peer.seen) == (True, ["POST /a"])


@pytest.mark.parametrize(
    ("scheme", "seen"),
    [("http", [f"POST http://{ELSEWHERE}/a"]), ("socks5", [f"SOCKS {ELSEWHERE}", "POST /a"])],
)
async def test_an_action_goes_by_way_of_the_proxy(peer, monkeypatch, scheme, seen):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{peer.host}")
    monkeypatch.setenv("NO_PROXY", "fd00::/8")
    assert ((await call(f"http://{ELSEWHERE}/a")).acted, peer.seen) == (True, seen)


@pytest.mark.parametrize(("proxy", "timeout"), [(HangsUp, 30), (Silent, 0.2)])
@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_an_action_whose_proxy_never_opened_the_way_has_failed(peer, monkeypatch, scheme, proxy, timeout):
    with listening(proxy) as broken:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{broken.host}")
        outcome = await call(f"https://{ELSEWHERE}/", timeout)
    assert (outcome.acted, "the proxy in HTTPS_PROXY" in outcome.output) == (False, True)


async def test_an_action_that_was_sent_and_not_answered_is_unknown():
    with listening(HangsUp) as broken:
        assert (await call(f"http://{broken.host}/")).acted is None


@pytest.mark.parametrize(
    ("url", "setting", "cause"),
    [
        ("http://127.0.0.1:80811/", "A=", "1 to 65535"),
        ("http://127.0.0.1:-1/", "A=", "1 to 65535"),
        ("https://{}/", "SSL_CERT_FILE=/absent", "(SSL_CERT_FILE=/absent): No such file"),
        ("https://{}/", f"SSL_CERT_FILE={__file__}", "certificates cannot be loaded"),
        ("https://{}/", "SSL_CERT_DIR=/absent", "(SSL_CERT_DIR=/absent): No such file"),
        ("https://{}/", f"SSL_CERT_DIR={Path(__file__).parent}", "openssl rehash"),
        ("https://{}/", "SSLKEYLOGFILE=/absent/k", "keys cannot be written (SSLKEYLOGFILE=/absent/k): No such file"),
        (f"http://{ELSEWHERE}/", "HTTP_PROXY=http://127.0.0.1:80811", "HTTP_PROXY is not the address of a proxy"),
    ],
    ids=range(8),
)
async def test_an_action_that_could_not_be_sent_has_failed_with_the_cause(peer, monkeypatch, url, setting, cause):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv(*setting.split("="))
    outcome = await call(url.format(peer.host))
    assert (outcome.acted, cause in outcome.output, peer.seen) == (False, True, [])


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("GZIP", gzip.compress(b'{"v"') + gzip.compress(b": 7}")),
        ("deflate", deflate(b'{"v": 7}')),
        ("deflate", deflate(b'{"v": 7}', wbits=-15)),
        ("deflate, gzip", gzip.compress(deflate(b'{"v": 7}'))),
        ("utf-8", b'{"v": 7}'),
    ],
    ids=range(5),
)
async def test_a_packed_answer_is_read(peer, coding, body):
    assert (await reading(peer, body, content_encoding=coding)).value == 7


@pytest.mark.parametrize("coding", ["gzip", "gzip, gzip", "gzip, gzip, deflate", "deflate", "deflate, gzip"])
async def test_an_answer_is_never_unpacked_past_the_limit(peer, coding):
    packed = bomb(coding)
    await reading(peer, b"1")  # loads the libraries
    with within_megabytes(24):
        of_sensor = await reading(peer, packed, content_encoding=coding)
        of_query = await read(TOOLBELT, Sensor(prometheus=f"http://{peer.host}", query="up"), {})
        outcome = await call(f"http://{peer.host}/")
    assert ["over 1000000 bytes" in each.shown for each in (of_sensor, of_query)] == [True, True]
    assert outcome.acted is True


@pytest.mark.parametrize(
    ("coding", "cause"),
    [("br", "packed as br"), ("zstd", "packed as zstd"), ("gzip", "not the gzip"), ("gzip," * 6, "more than 5 times")],
)
async def test_an_answer_that_cannot_be_unpacked_is_no_reading_but_its_action_was_taken(peer, coding, cause):
    assert cause in (await reading(peer, b'{"v": 7}', content_encoding=coding)).shown
    outcome = await call(f"http://{peer.host}/")
    assert (outcome.acted, cause in outcome.output) == (True, True)


@pytest.mark.parametrize(
    ("body", "path", "value", "shown"),
    [
        ("[" * 200_000 + "]" * 200_000, "v", None, "nested too deeply"),
        ('{"v": 1' + "0" * 5000 + "}", "v", None, "too large"),
        ('{"v": -1' + "0" * 400 + "}", "v", None, "too large"),
        ('{"v": 1e999}', "ceil(v)", None, "does not suit"),
        ('{"v": 7, "id": 1' + "0" * 5000 + "}", "v", 7, "7"),
    ],
    ids=range(5),
)
async def test_extreme_json_gives_a_reading_or_its_cause(peer, body, path, value, shown):
    found = await reading(peer, body.encode(), path)
    assert (found.value, shown in found.shown) == (value, True)


async def test_a_fault_is_text_that_can_be_stored(peer):
    peer.answer = (400, {}, rb'{"status": "error", "error": "a\ud800\u0000"}')
    found = await read(TOOLBELT, Sensor(prometheus=f"http://{peer.host}", query="up"), {})
    assert found.shown.endswith(r"a\ud800\x00")


def test_one_folder_of_certificates_in_the_list_is_enough(tmp_path, monkeypatch):
    (tmp_path / "0123abcd.0").touch()
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", f"/absent:{tmp_path}")
    assert certificates_for("https://127.0.0.1/", ssl.create_default_context)
