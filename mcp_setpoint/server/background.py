"""What a server does in the background. Each task loads its libraries only once there is work for it."""

import logging
from collections.abc import Awaitable, Callable

import anyio

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.snapshot import may_have_channels
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.upgrades import restart_needed_for
from mcp_setpoint.wording import Reader

_POLL_SECONDS = 1.0


async def keep_reading_sensors(backend: Backend) -> None:
    """A home with no ledger has nothing due, and is not given one."""

    async def read_sensors() -> float:
        if backend.places.home.has_ledger():
            await backend.current()
        return _POLL_SECONDS

    await repeat(read_sensors, "Sensors cannot be read")


async def keep_steering(backend: Backend) -> None:
    async def steer() -> float:
        if not backend.has_fleet():
            return 10 * _POLL_SECONDS
        from mcp_setpoint.fleet.frames import seconds_to_next, step

        ledger = await backend.ledger()
        taken = await step(ledger, backend.places.home)
        return seconds_to_next(taken.fleet, ledger.clock())

    await repeat(steer, "The fleet cannot be steered")


async def keep_notifying(backend: Backend) -> None:
    async def notify() -> float:
        if not _may_notify(backend):
            return 10 * _POLL_SECONDS
        from mcp_setpoint.notify.delivery import deliver_news

        await deliver_news(await backend.ledger(), backend.places.home)
        return 2 * _POLL_SECONDS

    await repeat(notify, "Notifications cannot be sent")


async def repeat(task: Callable[[], Awaitable[float]], warning: str) -> None:
    """For as long as the server runs. The task returns how long to wait."""
    pause = _POLL_SECONDS
    last_fault = ""
    while True:
        await anyio.sleep(pause)
        try:
            pause = await task()
            last_fault = ""
        except Exception as error:  # whatever it is may pass, and the tools say so meanwhile
            pause = _POLL_SECONDS
            if repr(error) != last_fault:
                last_fault = repr(error)
                logging.getLogger(__name__).warning("%s: %s", warning, _explain(error))


def _explain(error: Exception) -> str:
    restart = restart_needed_for(error)
    return restart.text(Reader.PERSON) if restart else repr(error)


def _may_notify(backend: Backend) -> bool:
    try:
        return may_have_channels(backend.places.home)
    except SetpointError:  # the home is misplaced, which every call will say
        return False
