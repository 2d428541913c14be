"""What will wake an agent after it stops: its background tasks, and the prompts that it has scheduled."""

import re

from mcp_setpoint.hooks.fields import Payload, objects_at, text_at

# A monitor need never end, and a teammate is listed as running while it is idle.
_TASKS_THAT_END = ("subagent", "workflow", "mcp task", "cloud session")
_CLIPPED = r"… \[\+\d+ chars\]$"

_LAUNCHERS = frozenset(
    {"npm", "npx", "pnpm", "yarn", "bun", "bunx", "deno", "node", "uv", "uvx", "poetry", "pipenv", "pdm", "bundle"}
    | {"python", "python3", "php", "make", "just", "mise", "task", "turbo", "nx", "sh", "bash", "run", "exec"}
    | {"env", "nohup", "sudo", "time"}
)
_SERVERS = frozenset(
    {"http.server", "uvicorn", "gunicorn", "hypercorn", "daphne", "streamlit", "jupyter", "celery", "puma", "air"}
    | {"nodemon", "http-server", "live-server", "webpack-dev-server", "storybook", "ngrok", "ptw", "watchexec", "entr"}
    | {"redis-server", "postgres", "mongod", "start", "preview", "server", "server.js", "server.ts", "server.py"}
)
_SERVING_WORDS = frozenset({"dev", "serve", "runserver", "watch", "port-forward"})  # as a program, script or subcommand
_SERVING_COMMANDS = (
    r"(?:flask|fastapi) .*\brun\b|(?:rails|hugo) s(?:erver)?\b|(?:next|expo|react-scripts) start\b"
    r"|vite(?: preview| -.*)?$|docker[ -]compose .*\bup\b(?!.* (?:-d|--detach|--abort-on|--exit-code-from))"
    r"|(?:tail|journalctl|.* logs)\b.* (?:-[a-z]*[fF]|--follow)\b|sleep infinity"
    r"|tsc .*-w\b|.* --(?:watch|watchAll|reload)(?: |$|=true)"
)
_ENDING_PROGRAMS = ("gh", "timeout", "git", "pytest", "cd", "echo", "grep")  # `gh run watch` ends with the run


def scheduled_at_stop(payload: Payload) -> list[str]:
    """A long one is listed clipped, and never arrives so. The call that scheduled it had it whole."""
    prompts = [text_at(cron, "prompt") for cron in objects_at(payload, "session_crons")]
    return [prompt for prompt in prompts if prompt and not re.search(_CLIPPED, prompt)]


def will_be_woken(payload: Payload) -> bool:
    return any(map(_will_end, objects_at(payload, "background_tasks")))


def _will_end(task: Payload) -> bool:
    if task.get("status", "running") not in ("running", "pending"):
        return False
    kind = (text_at(task, "type") or "").casefold()
    if kind == "shell":
        return not never_ends(text_at(task, "command") or "")
    return kind in _TASKS_THAT_END


def never_ends(line: str) -> bool:
    """Whether it plainly starts a server or a watcher. What it sends to the background with & does not hold it."""
    if re.search(r"\bwhile (?:true|:)", line) and not re.search(r"\b(?:break|exit)\b", line):
        return True
    plain = re.sub(r"""'[^']*'|"[^"]*"|\d?>&\d|&>""", " ", line).replace("&&", ";")
    commands = re.split(r"[;|()\n]", plain)
    return any(_is_server(_from_program(command.strip(" &").rpartition("&")[2])) for command in commands)


def _from_program(command: str) -> list[str]:
    """Its words, less variables, launchers and redirections: `PORT=1 npm run dev > log` is `dev`."""
    words = [word.rpartition("/")[2] for word in command.partition(">")[0].split()]
    while words and (words[0] in _LAUNCHERS or words[0].startswith("-") or "=" in words[0]):
        takes_a_value = words[0] in ("--prefix", "--filter", "--cwd", "--dir", "--directory", "-C")
        del words[: 2 if takes_a_value else 1]
    return words


def _is_server(words: list[str]) -> bool:
    if not words or words[0] in _ENDING_PROGRAMS:
        return False
    script = words[0].removesuffix(".sh").split(":")  # as in start:api or test:watch
    if script[0] in _SERVERS or script[0] in _SERVING_WORDS or script[-1] == "watch":
        return True
    return not _SERVING_WORDS.isdisjoint(words[1:2]) or bool(re.match(_SERVING_COMMANDS, " ".join(words)))
