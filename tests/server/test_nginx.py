"""deploy/nginx.conf in a real nginx, whose own logs are as full as they can be."""

import contextlib
import socket
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.server.service import PASSPHRASE, as_owner, running_service
from tests.suites import eventually, installed, put

SHIPPED = Path(__file__).parents[2] / "deploy/nginx.conf"
NAME = "setpoint.example.com"
MAIN = """
daemon off;
master_process off;
pid nginx.pid;
error_log logs/error.log info;
events {}
http {
    access_log logs/access.log combined;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    limit_req_zone $http_flood zone=flood:1m rate=1r/m;
    limit_req zone=flood;
    include setpoint.conf;
}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def proxy_to(upstream, folder, read_timeout="1h"):
    """Yields a client of it. Only addresses, paths and the time-out differ from the file that is shipped."""
    nginx = installed("nginx", "/usr/sbin/nginx")
    (folder / "logs").mkdir(parents=True)
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    subject = ["-subj", f"/CN={NAME}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", "fullchain.pem"]
    subprocess.run([installed("openssl"), "req", "-x509", *key, *subject], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    text = SHIPPED.read_text()
    for shipped, here in {
        "server 127.0.0.1:8765": f"server 127.0.0.1:{upstream}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/setpoint": str(folder),
        "/var/log/nginx": str(folder / "logs"),
        "proxy_read_timeout 1h": f"proxy_read_timeout {read_timeout}",
    }.items():
        assert shipped in text
        text = text.replace(shipped, here)
    put(folder, "setpoint.conf", text)
    put(folder, "nginx.conf", MAIN)
    trusted = ssl.create_default_context(cafile=folder / "fullchain.pem")
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "logs/error.log"]) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port))
            address = f"https://127.0.0.1:{port}"
            with httpx.Client(base_url=address, verify=trusted, trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.terminate()


def logs_in(folder):
    return "".join(file.read_text() for file in (folder / "logs").iterdir())


def test_no_failure_puts_the_consoles_secret_address_in_a_log(cli, tmp_path):
    as_owner(cli, "init")
    with running_service("/") as service, proxy_to(httpx.URL(service.url).port, tmp_path / "nginx") as browser:
        page = browser.post("/sign-in", data={"passphrase": PASSPHRASE}).headers["location"]
        secret = page.split("/")[2]
        shown = browser.get(page)
        assert (shown.status_code, shown.headers["referrer-policy"]) == (200, "strict-origin")
        browser.headers["Referer"] = f"https://{NAME}{page}"
        for path in (f"{page}do/approve", "/sign-in", "/mcp"):
            assert browser.post(path, content=b"x" * 3_000_000).status_code == 413
        assert browser.post(f"{page}do/approve", content=b"x" * 50_000).status_code == 403  # nginx spools it to a file
        assert [browser.get(page, headers={"Flood": "1"}).status_code for _ in range(2)] == [200, 503]
        assert browser.get(page, headers={"Large": "x" * 20_000}).status_code == 400
        assert browser.get(f"{page}?{'x' * 20_000}").status_code == 414
        assert browser.get(browser.base_url.copy_with(scheme="http", path=page)).status_code == 400
        service.process.terminate()
        service.process.wait()
        for path in (page, f"/{page}", "/static/console.css", "/health"):
            assert browser.get(f"{browser.base_url}{path}").status_code == 502
    logs = logs_in(tmp_path / "nginx")
    assert secret not in logs
    assert all(failure in logs for failure in ("console status=413", "mcp status=413", "health status=502"))


@pytest.mark.parametrize("path", ["/s/a-secret/", "/hooks/policy"])
def test_nor_does_a_replica_that_hangs(tmp_path, path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        proxy_to(silent.getsockname()[1], tmp_path / "nginx", "100ms") as browser,
    ):
        assert browser.get(path, headers={"Referer": f"https://{NAME}/s/a-secret/"}).status_code == 504
    logs = logs_in(tmp_path / "nginx")
    assert ("status=504" in logs, "a-secret" in logs) == (True, False)
