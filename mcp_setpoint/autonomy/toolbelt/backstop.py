"""Holding a program to its time-out after the process that started it has been killed."""

import os
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio

# The second `read` returns only when our end of the pipe closes, which is when this process has died.
_SCRIPT = """
read -r group deadline || exit
read -r _
while kill -s 0 -- "-$group"; do
  [ "$(date +%s)" -le "$deadline" ] || { kill -s KILL -- "-$group"; exit; }
  sleep 1
done
"""


@asynccontextmanager
async def backstop(timeout: float) -> AsyncIterator[Callable[[int], object]]:
    """Yields the function to call with the program's process group, as soon as it has started."""
    theirs, ours = os.pipe()
    try:
        process = await anyio.open_process(
            ["/bin/sh", "-c", _SCRIPT],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        async with process:
            try:
                yield lambda group: os.write(ours, f"{group} {time.time() + timeout:.0f}\n".encode())
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
    finally:
        os.close(theirs)
        os.close(ours)
