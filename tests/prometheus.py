"""A real Prometheus on loopback. It takes about five seconds to begin scraping, so share one in a module."""

import json
import socket
import subprocess
from contextlib import contextmanager

import httpx

from tests.suites import eventually, installed, put


@contextmanager
def running_prometheus(folder, targets):
    """Its address, once it has tried to scrape every target. A target is `host:port`, and serves `/metrics`."""
    program = installed("prometheus")
    settings = {
        "global": {"scrape_interval": "200ms", "scrape_timeout": "200ms"},
        "scrape_configs": [{"job_name": "shop", "static_configs": [{"targets": targets}]}],
    }
    config = put(folder, "prometheus.yml", json.dumps(settings))  # JSON is YAML too
    address = f"127.0.0.1:{_free_port()}"
    command = [
        program,
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'prometheus-data'}",
        f"--web.listen-address={address}",
    ]
    log = folder / "prometheus.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    url = f"http://{address}"

    def has_scraped():
        assert process.poll() is None, log.read_text()
        return _count_scraped(client) == len(targets)

    try:
        with httpx.Client(base_url=url, trust_env=False) as client:
            eventually(has_scraped)
        yield url
    finally:
        process.kill()
        process.wait()


def _free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _count_scraped(client):
    """How many targets it has tried, or None while it is not ready."""
    try:
        answer = client.get("/api/v1/query", params={"query": "up"})
    except httpx.TransportError:
        return None
    if not answer.is_success:
        return None
    return len(answer.json()["data"]["result"])
