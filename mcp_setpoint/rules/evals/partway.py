"""How far an eval got within the check that it failed, where that is a whole program or compares many lines."""

import re
from collections.abc import Iterable, Sequence

from mcp_setpoint.rules.evals.run import WHOLE_CHECK

_PYTHON_FRAME = re.compile(r' +File "(?P<file>[^"]+)", line (?P<line>\d{1,9}), in (?P<function>\S+)')
_NODE_FRAME = re.compile(
    r" +at (?:async )?(?:(?P<function>[^(]+) \()?(?P<file>[^()]+):(?P<line>\d{1,9}):\d+\)?(?: \{)?$"
)
_INLINE_FILE = re.compile(r"<(?:stdin|string)>|\[(?:stdin|eval)\]|.*/\[(?:stdin|eval\d)\]")
_INLINE_PROGRAM = re.compile(r"""\b(?i:python[\d.]*|node)\b[^\n|;]*(?:<<| -[ce] +(?:'|"(?!\$)))""")


def partway(lines: Sequence[str], differing: int, folder: str, script: str) -> int:
    """More is further, and 0 is unknown. `differing` is the size of the diffs among the lines."""
    if line := _failed_line(lines, folder, script):
        return min(line, WHOLE_CHECK - 1)
    return max(WHOLE_CHECK - differing, 0) if differing else 0


def _failed_line(lines: Iterable[str], folder: str, script: str) -> int | None:
    """Of the eval's own program. Its lines stay put, while those of the code under test move with any edit."""
    has_inline_program = _INLINE_PROGRAM.search(script)
    for stack in reversed(_stacks(lines)):
        files = [frame["file"] for frame in stack]
        is_inline = has_inline_program and _INLINE_FILE.fullmatch(files[0])
        if is_inline or f"/{folder}/" in f"/{files[0]}":
            own = [frame for frame in stack if frame["file"] == files[0]]
            in_main = (frame for frame in own if frame["function"] == "main")
            return int(next(in_main, own[0])["line"])
    return None


def _stacks(lines: Iterable[str]) -> list[list[re.Match[str]]]:
    """Each from its outermost frame in, without those of Node itself."""
    stacks: list[list[re.Match[str]]] = [[]]
    for line in lines:
        if frame := _PYTHON_FRAME.match(line):
            stacks[-1].append(frame)
        elif (frame := _NODE_FRAME.match(line)) and not _is_nodes_own(frame["file"]):
            stacks[-1].insert(0, frame)
        elif stacks[-1] and not line.startswith(" "):
            stacks.append([])
    return [stack for stack in stacks if stack]


def _is_nodes_own(file: str) -> bool:
    return file.startswith("node:") or file.endswith("]-wrapper")
