"""Puts the files of `injected/` where the tests' own programs will load them."""

import json
import os
import shlex
import shutil
from pathlib import Path

from mcp_setpoint.reporters.run import Reporting

INJECTED = Path(__file__).with_name("injected")


def write(reporting: Reporting, relative: str, text: str) -> Path:
    file = reporting.folder / relative
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", errors="surrogateescape")
    return file


def copy(reporting: Reporting, name: str, folder: str) -> None:
    write(reporting, f"{folder}/{name}", (INJECTED / name).read_text(encoding="utf-8"))


def write_settings(reporting: Reporting) -> None:
    settings = {
        "folder": reporting.folder_as_seen,
        "root": reporting.root_as_seen,
        "measuring": reporting.measuring,
        "cache": reporting.cache,
        "files": reporting.only.files if reporting.only else None,
        "families": reporting.only.families if reporting.only else (),
        "first": reporting.first,
        "planted": reporting.planted,
    }
    write(reporting, "settings.json", json.dumps(settings))


def shim(reporting: Reporting, env: dict[str, str], program: str, script: str, **variables: str) -> None:
    """Stand in for a program on PATH. A missing one stays missing, since scripts ask `command -v`."""
    path = env.get("PATH", os.defpath)
    is_on_path = shutil.which(program, path=path) is not None
    if not is_on_path and not (reporting.root / "node_modules/.bin" / program).exists():
        return
    shims = f"{reporting.folder_as_seen}/bin/{program}"
    variables.update(program=program, shims=shims, folder=reporting.folder_as_seen)
    variables["measuring"] = "yes" if reporting.measuring else ""
    variables["selecting"] = "yes" if reporting.only else ""
    lines = ["#!/bin/sh"]
    for name, value in variables.items():
        lines.append(f"setpoint_{name}={shlex.quote(value)}")
    for part in ("shim.sh", script):
        lines.append((INJECTED / part).read_text(encoding="utf-8"))
    write(reporting, f"bin/{program}/{program}", "\n".join(lines)).chmod(0o755)
    if is_on_path:  # if not, the preload puts it there for a package's scripts
        env["PATH"] = f"{shims}:{path}"
