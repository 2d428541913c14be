"""The other end of a call, on loopback: a service, and the proxies on the way to it."""

import contextlib
import functools
import gzip
import os
import socketserver
import threading
import tracemalloc
import zlib
from http.server import BaseHTTPRequestHandler

import pytest

ELSEWHERE = "service.invalid"  # only ever named to a proxy of ours, which answers in its place


class Peer(BaseHTTPRequestHandler):
    """Answers as `server.answer` says. It takes a SOCKS5 greeting first, if one comes."""

    def handle(self):
        if self.rfile.peek(1).startswith(b"\x05"):
            self.rfile.read(3)
            self.wfile.write(b"\x05\x00")
            host = self.rfile.read(self.rfile.read(5)[-1] + 2)[:-2]
            self.server.seen.append(f"SOCKS {host.decode()}")
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        super().handle()

    def do_GET(self):
        self.server.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        status, headers, body = self.server.answer
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class HangsUp(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(4096)


class Silent(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read()


@contextlib.contextmanager
def listening(handler, host="127.0.0.1"):
    with socketserver.ThreadingTCPServer((host, 0), handler) as server:
        server.seen, server.answer = [], (200, {}, b"1")
        server.host = f"{host}:{server.server_address[1]}"
        server.daemon_threads, server.block_on_close, server.handle_error = True, False, lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def peer(monkeypatch):
    """With none of this machine's own proxy settings."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with listening(Peer) as server:
        yield server


def deflate(content, wbits=zlib.MAX_WBITS):
    return zlib.compress(content, wbits=wbits)


@functools.cache
def bomb(content_encoding):
    """A gigabyte as gzip, and 64 MB as deflate."""
    first, *later = content_encoding.split(", ")
    packed = gzip.compress(bytes(1 << 24)) * 60 if first == "gzip" else deflate(bytes(1 << 26))
    for coding in later:
        packed = gzip.compress(packed) if coding == "gzip" else deflate(packed)
    return packed


@contextlib.contextmanager
def within_megabytes(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most << 20
    finally:
        tracemalloc.stop()
