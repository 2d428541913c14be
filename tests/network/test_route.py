import pytest

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.network.route import Proxy, proxy_for

pytestmark = pytest.mark.usefixtures("peer")


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("fd00::/8", "http://[fd00::1]:8080/", True),
        ("fd00::/8", "http://api.example/", False),
        ("10.0.0.0/8, ::1", "http://10.1.2.3/", True),
        ("10.0.0.0/8", "http://11.1.2.3/", False),
        ("[fd00::1]", "http://[fd00::1]/", True),
        ("a.example b.example", "http://b.example/", True),
        ("Corp.example", "http://api.corp.example/", True),
        (".corp.example", "http://corp.example/", True),
        ("*.corp.example", "http://api.corp.example/", True),
        ("corp.example", "http://acorp.example/", False),
        ("corp.example:443", "https://corp.example/", True),
        ("corp.example:443", "http://corp.example/", False),
        ("https://corp.example", "http://corp.example/", False),
        ("a.example,*", "http://b.example/", True),
        ("[,:::,a:b,<local>,.,http://,b.example", "http://b.example/", True),
        ("[,:::,a:b,<local>,.,http://", "http://b.example/", False),
        *[("", f"http://{host}:1/", True) for host in ("127.9.9.9", "LOCALHOST", "[::1]", "[::ffff:127.0.0.1]")],
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if is_direct else Proxy("ALL_PROXY", "http://proxy.example:3128"))


@pytest.mark.parametrize("rest", ["[::1", "proxy:port", "proxy:80811", "", "a proxy"])
@pytest.mark.parametrize("scheme", ["http", "socks4"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password_and_only_where_it_applies(monkeypatch, scheme, rest):
    monkeypatch.setenv("https_proxy", f"{scheme}://ada:hunter2@{rest}")
    assert proxy_for("http://api.example/") is None
    with pytest.raises(SetpointError, match=r"^https_proxy is not the address of a proxy") as refusal:
        proxy_for("https://api.example/")
    assert "hunter2" not in str(refusal.value)
