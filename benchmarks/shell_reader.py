"""The shell reader beside bash itself, on generated lines: python -m benchmarks.shell_reader [LINES] [FIRST_SEED].

In half of them, words may be computed. For each ten lines, one more is garbled: bash runs only part of such a line, so
only what is missed counts there. A slip may also make a variable or a command come out empty, which no reader
could know, so read those that are printed. It exits with 1 if a guarded command was missed in a sound line.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.against_bash import Comparison, compare
from tests.shell_lines import Lines

BATCH = 500
MISSES = ("missed_commands", "missed_writes", "falsely_harmless")
FALSE_ALARMS = ("false_commands", "false_writes", "unreadable")


def tally(kind: str, lines: list[str], faults: tuple[str, ...], counts: Counter[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        comparisons: list[Comparison] = list(compare(lines, Path(scratch)))
    for each in comparisons:
        counts.update({"lines": 1, "ran a guarded command": bool(each.ran), "wrote a file": bool(each.wrote)})
        for fault in faults:
            counts[fault] += bool(getattr(each, fault))
            if getattr(each, fault):
                print(f"{kind} {fault} {getattr(each, fault)}: {each.line!r}", flush=True)


def main(count: int = 100_000, first_seed: int = 1_000_000) -> None:
    plain, computed, garbled = Counter[str](), Counter[str](), Counter[str]()
    for start in range(first_seed, first_seed + count, BATCH):
        seeds = range(start, min(start + BATCH, first_seed + count))
        tally("plain", [Lines(seed, computes=False).line() for seed in seeds[::2]], MISSES + FALSE_ALARMS, plain)
        tally("computed", [Lines(seed).line() for seed in seeds[1::2]], MISSES + FALSE_ALARMS, computed)
        tally("garbled", [Lines(f"garbled {seed}").garbled() for seed in seeds[::10]], MISSES, garbled)
    print(f"plain: {dict(plain)}\ncomputed: {dict(computed)}\ngarbled: {dict(garbled)}")
    sys.exit(any(counts["missed_commands"] for counts in (plain, computed)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
