"""What a frame costs at 10,000 and at 100,000 items from 1,000 agents, without the start-up that would flatter it."""

import json
import random
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
from sqlalchemy import insert
from timing import medians, print_ratios

from mcp_setpoint.fleet.frames import step
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.tables import activity
from mcp_setpoint.owner.init import initialise

END = datetime(2020, 1, 1, tzinfo=UTC)
CHANNELS = [f"channel-{number}" for number in range(40)]
TEXTS = ("I agree with #{}, as the previous thread showed.", "Fixed src/vote.py, see #{}.", "A thought on {} bees.")


def frame_of(home: Home, size: int, *, from_file: bool) -> Callable[[], None]:
    chance, log = random.Random(0), home.root / "log.jsonl"
    items = [
        {
            "at": END - timedelta(seconds=chance.uniform(0, 3599)),
            "agent": f"agent-{n % 1000}",
            "channel": chance.choice(CHANNELS),
        }
        for n in range(size)
    ]
    home.policies.mkdir(parents=True)
    source = f'sources = [{{ file = "{log}", time = "at" }}]' if from_file else ""
    (home.policies / "fleet.toml").write_text(f"channels = {CHANNELS}\n{source}")
    lines = (
        json.dumps(item | {"text": chance.choice(TEXTS).format(n) * 3}, default=str) for n, item in enumerate(items)
    )
    log.write_text("\n".join(lines))

    async def fill() -> None:
        async with open_ledger(home) as ledger:
            await initialise(ledger, home, "a passphrase")
            if not from_file:
                async with ledger.writing() as writing:
                    same = {"reporter": "local", "self_referential": True, "error": False}
                    await writing.connection.execute(insert(activity), [item | same for item in items])

    async def one_frame() -> None:
        async with open_ledger(home) as ledger:
            assert (await step(ledger, home, END, dry_run=True)).frame.signals[-1].value == size

    anyio.run(fill)
    return lambda: anyio.run(one_frame)


if __name__ == "__main__":
    for kind in ("file", "reports"):
        with tempfile.TemporaryDirectory() as scratch:
            homes = {size: Home(Path(scratch, str(size))) for size in (10_000, 100_000)}
            frames = {f"{kind}, {size}": frame_of(home, size, from_file=kind == "file") for size, home in homes.items()}
            print_ratios(medians(frames, rounds=7))
