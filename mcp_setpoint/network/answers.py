"""Reading an answer's body within a bound. httpx unpacks without one, so that a kilobyte can fill the memory."""

import gzip
import io
import zlib
from collections.abc import AsyncIterable, AsyncIterator

from mcp_setpoint.errors import SetpointError

MAX_BYTES = 1_000_000
ACCEPT_ENCODING = {"Accept-Encoding": "gzip, deflate"}  # httpx would add whichever others are installed
_MOST_LAYERS = 5
_NOT_ASKED_FOR = ("br", "zstd", "compress")
_REMEDY = "Have the service answer in gzip or deflate, or unpacked."


async def read_body(raw: AsyncIterable[bytes], content_encoding: str) -> bytes:
    """Unpacked. A body that is over MAX_BYTES is cut one byte past that, and the rest is never read."""
    packed = bytearray()
    async for chunk in raw:
        packed += chunk
        if len(packed) > MAX_BYTES:
            break
    body = bytes(packed[: MAX_BYTES + 1])
    layers = content_encoding.lower().replace(",", " ").split()
    if len(layers) > _MOST_LAYERS:
        raise SetpointError(f"The answer is packed more than {_MOST_LAYERS} times.", _REMEDY)
    for coding in reversed(layers):
        body = _unpacked(body, coding)
    return body


async def streamed_body(raw: AsyncIterable[bytes], content_encoding: str) -> AsyncIterator[bytes]:
    """A plain body as it comes, and a packed one whole. One that is over MAX_BYTES is refused."""
    size = 0
    async for chunk in _as_one_chunk(raw, content_encoding) if content_encoding else raw:
        size += len(chunk)
        if size > MAX_BYTES:
            raise SetpointError(f"The answer is over {MAX_BYTES} bytes.", "Ask for less.")
        yield chunk


async def _as_one_chunk(raw: AsyncIterable[bytes], content_encoding: str) -> AsyncIterator[bytes]:
    yield await read_body(raw, content_encoding)


def _unpacked(body: bytes, coding: str) -> bytes:
    """Some servers name a character set here, or `none`. Like any client, this takes their bodies as they are."""
    if body and coding in _NOT_ASKED_FOR:
        raise SetpointError(f"The answer is packed as {coding}, which is not read.", _REMEDY)
    if not body or coding not in ("gzip", "x-gzip", "deflate"):
        return body
    if len(body) > MAX_BYTES:
        raise SetpointError(f"The answer is over {MAX_BYTES} bytes even when packed.", "Ask for less.")
    try:
        if coding == "deflate":
            return _inflated(body)
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    except (zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise SetpointError(f"The answer is not the {coding} that it claims to be.", _REMEDY) from error


def _inflated(body: bytes) -> bytes:
    """Servers send deflate both with zlib's header and without."""
    try:
        return zlib.decompressobj().decompress(body, MAX_BYTES + 1)
    except zlib.error:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(body, MAX_BYTES + 1)
