"""What a frame costs. Name `time` or `memory` to measure only that; `memory` also takes words that pick its shapes.

Time is at 10,000 and at 100,000 items from 1,000 agents, without the start-up that would flatter it. Memory is the peak
of a whole `fleet step` on a source at the size limit, and above 300 MB this exits 1.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
from fleet_shapes import SHAPES, Shape
from sqlalchemy import insert
from timing import PRODUCT, medians, print_ratios

from mcp_setpoint.fleet.frames import step
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.tables import activity
from mcp_setpoint.owner.init import initialise

MOST_MEGABYTES = 300
END = datetime(2020, 1, 1, tzinfo=UTC)
# A child inherits its parent's peak, so a small process stands between this one and the step.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=sys.stderr)
"""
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


def measure_time() -> None:
    for kind in ("file", "reports"):
        with tempfile.TemporaryDirectory() as scratch:
            homes = {size: Home(Path(scratch, str(size))) for size in (10_000, 100_000)}
            frames = {f"{kind}, {size}": frame_of(home, size, from_file=kind == "file") for size, home in homes.items()}
            print_ratios(medians(frames, rounds=7))


def step_once(shape: Shape, home: Home) -> tuple[float, float, str]:
    """The peak in MB, the seconds of CPU, and what the frame says of the file."""
    home.policies.mkdir(parents=True)
    file = home.root.parent / shape.file
    shape.write(file)
    (home.policies / "fleet.toml").write_text(shape.policy(file))

    async def apply() -> None:
        async with open_ledger(home) as ledger:
            await initialise(ledger, home, "a passphrase")

    anyio.run(apply)
    command = [PRODUCT, "fleet", "step", "--home", str(home.root), "--json", "--at", END.isoformat()]
    stepped = subprocess.run([sys.executable, "-c", PRINT_PEAK, *command], capture_output=True, text=True, check=True)
    signals = {signal["name"]: signal for signal in json.loads(stepped.stdout)["signals"]}
    signal = signals["convergence" if shape.is_goal else "throughput"]
    said = signal["note"].removeprefix(f"{file}: ") if signal["value"] is None else f"{signal['value']:,}"
    peak, seconds = map(float, stepped.stderr.split())
    unit = 1 if sys.platform == "darwin" else 1024
    return peak * unit / 10**6, seconds, said


def measure_memory(words: list[str]) -> bool:
    """Whether every shape stayed within the limit, and was read or refused as it should be."""
    passed = True
    print("| Source | Peak | CPU seconds | Reading |")
    for name, shape in SHAPES.items():
        if all(word in name for word in words):
            with tempfile.TemporaryDirectory() as scratch:
                peak, seconds, said = step_once(shape, Home(Path(scratch, "home")))
            print(f"| {name} | {peak:.0f} MB | {seconds:.0f} | {said} |", flush=True)
            passed &= peak <= MOST_MEGABYTES and said[0].isdigit() != shape.is_refused
    return passed


if __name__ == "__main__":
    what, *words = sys.argv[1:] or ["both"]
    if what != "memory":
        measure_time()
    if what != "time" and not measure_memory(words):
        sys.exit(f"A source took more than {MOST_MEGABYTES} MB, or was not read as it should be.")
