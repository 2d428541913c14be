"""The policy files as they are now: read once, so that what is checked and shown is what gets applied."""

import difflib
import json
import posixpath
import tomllib
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from mcp_setpoint.errors import unknown
from mcp_setpoint.home.owner_files import Files, OwnerFile
from mcp_setpoint.home.resolved import autonomy_policy, declared_fleet
from mcp_setpoint.home.tables.actions import ActionsFile
from mcp_setpoint.home.tables.autonomy import AutonomyFile
from mcp_setpoint.home.tables.code import CodeFile
from mcp_setpoint.home.tables.fleet import FleetFile
from mcp_setpoint.home.tables.interlocks import InterlocksFile
from mcp_setpoint.home.tables.notify import NotifyFile
from mcp_setpoint.home.tables.table import Table, faults
from mcp_setpoint.rules.autonomy.policy import EVALS, Policy
from mcp_setpoint.rules.evals.script import start_fault
from mcp_setpoint.rules.evals.settings import quoted_line

FILES: dict[str, type[Table]] = {
    "actions": ActionsFile,
    "interlocks": InterlocksFile,
    "autonomy": AutonomyFile,
    "code": CodeFile,
    "fleet": FleetFile,
    "notify": NotifyFile,
}
NO_PROMPTS = "The fleet's nudges reach no prompt. To have the hook add them, name the folders in `outputs.prompts`."


@dataclass(frozen=True)
class CheckedFiles:
    files: Files
    resolved: dict[str, Any]  # whole only when there is no problem
    problems: list[str]


def policy_file(spelling: str) -> str:
    """The file's name, from `autonomy`, `Autonomy.toml` or `policies/autonomy.toml`."""
    stem = spelling.strip().casefold().removeprefix("policies/").removesuffix(".toml")
    if stem not in FILES:
        raise unknown("policy file", spelling, FILES)
    return f"{stem}.toml"


def check_files(files: Files) -> CheckedFiles:
    resolved, problems = {}, list(_misnamed_files(files))
    for stem, shape in FILES.items():
        try:
            text = files.get(f"policies/{stem}.toml", OwnerFile(b"")).content.decode("utf-8-sig")
            resolved[stem] = shape.model_validate(tomllib.loads(text)).resolved()
        except ValidationError as error:
            problems += [f"{stem}.toml: {fault}" for fault in faults(error)]
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            problems.append(f"{stem}.toml: Line {line} is not UTF-8 text. Save the file as UTF-8.")
        except (ValueError, RecursionError) as error:
            problems.append(f"{stem}.toml: This is not valid TOML: {error}.{quoted_line(text, error)}")
    if not problems:
        policy = autonomy_policy(resolved)
        problems += [*_promotions(policy), *_checks(policy), *_programs(policy, files)]
    return CheckedFiles(files, resolved, problems)


def gaps_in(resolved: dict[str, Any]) -> list[str]:
    """What is valid, and does less than its owner may think."""
    policy, fleet = autonomy_policy(resolved), declared_fleet(resolved)
    gaps = [
        f"actions.toml: {name} is never promotable, but guards nothing: an agent can do it without asking. "
        "Give it `commands`, `tools` or an actuator."
        for name, action in policy.actions.items()
        if action.advisory and policy.never_promotable(name)
    ]
    for name, action in policy.actions.items():
        if action.subject is None and policy.subject_of(name, action.check) == () and len(policy.actions) > 1:
            gaps.append(
                f"actions.toml: The sensor of {name} names no argument, so an action of another type can undo it "
                "unnoticed. Give it a `subject`. With `subject = []`, give each type that can undo it the same sensor."
            )
    if fleet and not fleet.prompts:
        gaps.append(f"fleet.toml: {NO_PROMPTS}")
    return gaps


def _misnamed_files(files: Files) -> Iterator[str]:
    """A misnamed file would be ignored, and its interlocks with it."""
    known = [f"{stem}.toml" for stem in FILES]
    for folder, _, name in (path.partition("/") for path in files):
        if folder == "policies" and name not in known:
            yield str(unknown("policy file", name, known))
        elif not name:
            yield f"{folder} is not in the folder policies, so it would be ignored. Move it there."


def _promotions(policy: Policy) -> Iterator[str]:
    for name in policy.promoted:
        if name not in policy.actions:
            yield f"autonomy.toml: promoted.{name}: {unknown('action type', name, policy.actions)}"
        elif why := policy.never_promotable(name):
            yield f"autonomy.toml: promoted.{name}: This type is never promotable: {why}. Remove the table."


def _checks(policy: Policy) -> Iterator[str]:
    sensors = [EVALS, *policy.sensors]
    if EVALS in policy.sensors:
        yield f"actions.toml: sensors.{EVALS}: That sensor is built in. Rename yours."
    for name, action in policy.actions.items():
        if action.check and action.check.sensor not in sensors:
            yield f"actions.toml: actions.{name}.check: {unknown('sensor', action.check.sensor, sensors)}"


def _programs(policy: Policy, files: Files) -> Iterator[str]:
    toolbelt = [name for name in files if name.startswith("tools/")]
    runs = {f"actions.{name}": action.run for name, action in policy.actions.items()}
    runs |= {f"sensors.{name}": sensor.run for name, sensor in policy.sensors.items()}
    for place, run in runs.items():
        for word in map(posixpath.normpath, run):
            if word.startswith("tools/") and word not in toolbelt:
                yield f"actions.toml: {place}.run: {unknown('toolbelt file', word, toolbelt)}"
        if run and (program := posixpath.normpath(run[0])) in toolbelt and (fault := _program_fault(files[program])):
            yield f"actions.toml: {place}.run: {program} {fault}"


def _program_fault(program: OwnerFile) -> str | None:
    """Found now, it costs no approval. Only the first line is judged: the rest is for its own interpreter."""
    first_line = program.content.partition(b"\n")[0]
    if first_line.startswith((b"#!", BOM_UTF8)) and (fault := start_fault(first_line)):
        return fault
    return None if program.executable else "has no execute bit. Run `chmod +x` on it."


def difference_in(name: str, applied: dict[str, Any], kept: Files, checked: CheckedFiles) -> list[str]:
    """`kept` is what this home has of the applied files. The ledger has only their hashes and their settings."""
    old, new = kept.get(name), checked.files.get(name)
    change = "added" if name not in applied.get("files", {}) else "removed" if new is None else "changed"
    if old and new and old.executable != new.executable:
        change += ", now executable" if new.executable else ", no longer executable"
    if any(file and b"\0" in file.content for file in (old, new)):
        return [f"{name}: {change} (not text)"]
    before, after = _lines(old), _lines(new)
    if old is None and change != "added":
        change += " (this home has no copy of the version in force)"
        stem = name.removeprefix("policies/").removesuffix(".toml")
        if stem in checked.resolved:
            before, after = (sorted(_settings(it.get(stem))) for it in (applied.get("policy", {}), checked.resolved))
    return [f"{name}: {change}", *list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]]


def _lines(file: OwnerFile | None) -> list[str]:
    return file.content.decode("utf-8-sig", "backslashreplace").splitlines() if file else []


def _settings(value: Any, *keys: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _settings(part, *keys, key)
    elif value is not None:
        yield f"{'.'.join(keys)} = {json.dumps(value, ensure_ascii=False)}"
