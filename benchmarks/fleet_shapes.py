"""Sources at the size limit, each of a shape that is hard on memory in its own way. fleet_scale.py steps them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mcp_setpoint.fleet.sources import MAX_BYTES

LAST_HOUR = 1577833201  # of 2019


@dataclass(frozen=True)
class Shape:
    file: str
    start: str
    part: Callable[[int], str]  # repeated up to the limit
    end: str
    path: str = "posts"
    window: int | None = None
    is_goal: bool = False
    is_refused: bool = False

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            room = MAX_BYTES - file.write(self.start.encode()) - len(self.end)
            for number in count():
                part = self.part(number).encode()
                if (room := room - len(part)) < 0:
                    break
                file.write(part)
            file.write(self.end.encode())

    def policy(self, path: Path) -> str:
        window = f"window = {self.window}" if self.window else ""
        table = f'[[sources]]\nfile = "{path}"\nitems = "{self.path}"\ntime = "t"\nagent = "a"\nchannel = "c"'
        if self.is_goal:
            table = f'[convergence]\nfile = "{path}"\npath = "{self.path}"'
        return f'channels = ["a", "b"]\n{window}\n{table}'


def post(number: int, length: int = 8) -> str:
    text = f"I agree with #{number} 🐝, as the previous thread showed. " * length
    item = {"t": LAST_HOUR + number % 3599, "a": f"agent-{number % 1000}", "c": "ab"[number % 2], "text": text}
    return json.dumps(item, ensure_ascii=False)


def tiny(number: int) -> str:
    """Each with an agent and a channel of its own."""
    return f'{{"t":{LAST_HOUR + number % 3599},"a":{number},"c":{number},"text":"x"}}'


def heavy(number: int) -> str:
    """A million tiny items, which fill the largest window, and then items that are just within what may be held."""
    if number < 10**6:
        return tiny(number)
    return json.dumps({"t": LAST_HOUR, "c": "a", "text": ["🐝" + "x" * 39_000] * 400}, ensure_ascii=False)


POSTS, LAST_POST = '{"posts": [', post(0).replace("🐝", "") + "]}"
OPEN_ITEM = f'{{"t": {LAST_HOUR}, "c": "a", "text": '
SHAPES = {
    "JSON, posts": Shape("a.json", POSTS, lambda n: post(n) + ",", LAST_POST, window=200),
    "JSON Lines, posts": Shape("a.jsonl", "", lambda n: post(n) + "\n", ""),
    "JSON, tiny items, a window of a million": Shape("a.json", POSTS, lambda n: tiny(n) + ",", LAST_POST, window=10**6),
    "JSON Lines, tiny items": Shape("a.jsonl", "", lambda n: tiny(n) + "\n", ""),
    "JSON, items of 20 MB, filtered": Shape("a.json", POSTS, lambda n: post(n, 400_000) + ",", LAST_POST, "posts[?c]"),
    "JSON, a full window and then heavy items, filtered": Shape(
        "a.json", POSTS, lambda n: heavy(n) + ",", LAST_POST, "posts[?t]", window=10**6
    ),
    "JSON Lines, one line": Shape("a.jsonl", OPEN_ITEM + '"', lambda n: "🐝 and \\u00e9\\n" * 9999, '"}'),
    "JSON, one item with a long list of text": Shape(
        "a.json", POSTS + OPEN_ITEM + "[", lambda n: '{"":{"":{"":{}}}},' * 9999, "0]}]}", is_refused=True
    ),
    "JSON, sorted by JMESPath": Shape(
        "a.json", POSTS, lambda n: post(n) + ",", LAST_POST, "sort_by(posts, &t)", is_refused=True
    ),
    "JSON, nested without end": Shape("a.json", POSTS, lambda n: "[" * 9999, "", is_refused=True),
    "convergence, after a long history": Shape(
        "a.json", POSTS, lambda n: post(n) + ",", '0], "score": 0.5}', "score", is_goal=True
    ),
}
