"""Sending a message to a channel. Apprise blocks and logs, so it gets a process of its own, which can be stopped."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import anyio

from mcp_setpoint.autonomy.toolbelt.toolbelt import Secrets
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.notify import apprise_process
from mcp_setpoint.rules.messages import Message

PATIENCE = 30.0
NO_APPRISE = (
    "Apprise is not installed.",
    "In the clone of mcp-setpoint, add the extra: `pipx install --force '.[notify]'`.",
)


def has_apprise() -> bool:
    return find_spec("apprise") is not None


async def send(secrets: Secrets, secret: str, message: Message) -> None:
    """The URL goes by standard input, where no list of processes shows it."""
    parcel = json.dumps({"url": secrets.value(secret).strip(), "title": message.title, "body": message.body}).encode()
    command = [sys.executable, "-P", apprise_process.__file__]  # -P: nothing is imported from beside it
    check = f"Check {secret} in secrets.env and the service, then run `mcp-setpoint notify test`."
    try:
        with anyio.fail_after(PATIENCE):
            ended = await anyio.run_process(command, input=parcel, stderr=subprocess.DEVNULL, check=False, cwd="/")
    except TimeoutError:
        raise SetpointError(f"The service did not answer in {PATIENCE:g} s.", check) from None
    except (OSError, anyio.BrokenResourceError) as error:
        raise SetpointError("Apprise could not be started.", "Check the free memory and the installation.") from error
    if ended.returncode:
        raise _fault(ended.returncode, ended.stdout.decode(errors="replace"), secret, check)


def _fault(status: int, output: str, secret: str, check: str) -> SetpointError:
    if status == apprise_process.NO_APPRISE:
        return SetpointError(*NO_APPRISE)
    if status == apprise_process.BAD_URL:
        return SetpointError(f"{secret} is not a URL that Apprise can use here.", "Mend it in secrets.env.")
    if status != apprise_process.REFUSED:
        return SetpointError(f"Apprise ended with status {status}.", check)
    if answer := re.search(r"^\d{3}$", output, re.MULTILINE):
        return SetpointError(f"The service answered with HTTP status {answer[0]}.", check)
    return SetpointError("The service could not be reached, or did not take the message.", check)
