"""A team's service as a real process, and an agent's ways to it."""

import contextlib
import ssl
import subprocess
from dataclasses import dataclass

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.doors import PROGRAM

PASSPHRASE = "correct horse battery"
TRUSTING_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # else each client would load every root certificate
FORECAST = {"outcome": "bounces fall", "due": "1h", "probability": 0.9}


def as_owner(cli, *arguments):
    outcome = cli(*arguments, "--passphrase-stdin", "--json", stdin=f"{PASSPHRASE}\n")
    assert outcome.status == 0, outcome.err
    return outcome.json


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@dataclass
class Service:
    url: str
    process: subprocess.Popen = None

    def get(self, path, headers=None):
        return httpx.get(self.url + path, headers=headers, trust_env=False, verify=TRUSTING_NOBODY)

    @contextlib.asynccontextmanager
    async def agent(self, headers, mode="auto", verify=TRUSTING_NOBODY, **options):
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60, verify=verify, **options) as http,
            Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode) as client,
        ):
            yield client

    async def call(self, headers, tool, mode="auto", /, **arguments):
        async with self.agent(headers, mode) as client:
            return await client.call_tool(tool, arguments)


@contextlib.contextmanager
def running_service(cwd, *flags, prefix=()):
    command = [*prefix, *PROGRAM, "serve", "--http", "--port", "0", "--loops", "autonomy,fleet", *flags]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.PIPE, text=True) as process:
        try:
            serving = next(line for line in process.stderr if line.startswith("Serving MCP"))
            yield Service(serving.split()[-1].removesuffix("/mcp"), process)
        finally:
            process.terminate()
