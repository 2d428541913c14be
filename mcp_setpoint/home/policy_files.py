"""The policy files as they are now: read once, so that what is checked and shown is what gets applied."""

import difflib
import json
import posixpath
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from mcp_setpoint.errors import SetpointError, unknown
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
from mcp_setpoint.rules.decoding import decoded
from mcp_setpoint.rules.evals.script import start_fault
from mcp_setpoint.rules.spelling import spelt_in_diff
from mcp_setpoint.rules.toml import parse_toml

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
    resolved = {}
    problems = list(_misnamed_files(files))
    for stem, shape in FILES.items():
        name = f"{stem}.toml"
        content = files.get(f"policies/{name}", OwnerFile(b"")).content
        try:
            resolved[stem] = shape.model_validate(parse_toml(decoded(content, name), name)).resolved()
        except ValidationError as error:
            problems += [f"{name}: {fault}" for fault in faults(error)]
        except SetpointError as error:
            problems.append(str(error))
    if not problems:
        policy = autonomy_policy(resolved)
        problems += [*_promotion_problems(policy), *_sensor_problems(policy), *_program_problems(policy, files)]
    return CheckedFiles(files, resolved, problems)


def gaps_in(resolved: dict[str, Any]) -> list[str]:
    """What is valid, and does less than its owner may think."""
    policy = autonomy_policy(resolved)
    gaps = []
    for name, action in policy.actions.items():
        if action.advisory and policy.never_promotable(name):
            gaps.append(
                f"actions.toml: {name} is never promotable, but guards nothing: an agent can do it without asking. "
                "Give it `commands`, `tools` or an actuator."
            )
        if action.subject is None and policy.subject_of(name, action.check) == () and len(policy.actions) > 1:
            gaps.append(
                f"actions.toml: The sensor of {name} names no argument, so an action of another type can undo it "
                "unnoticed. Give it a `subject`. With `subject = []`, give each type that can undo it the same sensor."
            )
    fleet = declared_fleet(resolved)
    if fleet and not fleet.prompts:
        gaps.append(f"fleet.toml: {NO_PROMPTS}")
    return gaps


def difference_in(name: str, applied: dict[str, Any], kept: Files, checked: CheckedFiles) -> list[str]:
    """`kept` is what this home has of the applied files. The ledger has only their hashes and their settings."""
    old = kept.get(name)
    new = checked.files.get(name)
    was_applied = name in applied.get("files", {})
    change = _kind_of_change(was_applied, old, new)
    if _is_binary(old) or _is_binary(new):
        return [f"{name}: {change} (not text)"]

    before, after = _lines(old), _lines(new)
    if was_applied and old is None:
        change += " (this home has no copy of the version in force)"
        stem = name.removeprefix("policies/").removesuffix(".toml")
        if stem in checked.resolved:
            before = settings_in(applied.get("policy", {}).get(stem))
            after = settings_in(checked.resolved[stem])
    return [f"{name}: {change}", *changed_lines(before, after)]


def changed_lines(before: list[str], after: list[str]) -> list[str]:
    diff = list(difflib.unified_diff(before, after, n=2, lineterm=""))
    return [spelt_in_diff(line) for line in diff[2:]]  # the first two lines would name the files


def settings_in(resolved: dict[str, Any] | None) -> list[str]:
    """Of one file, each as `key.key = value`."""
    return sorted(_settings(resolved))


def _misnamed_files(files: Files) -> Iterator[str]:
    """A misnamed file would be ignored, and its interlocks with it."""
    known = [f"{stem}.toml" for stem in FILES]
    for path in files:
        folder, _, name = path.partition("/")
        if folder == "policies" and name not in known:
            yield str(unknown("policy file", name, known))
        elif not name:
            yield f"{folder} is not in the folder policies, so it would be ignored. Move it there."


def _promotion_problems(policy: Policy) -> Iterator[str]:
    for name in policy.promoted:
        if name not in policy.actions:
            yield f"autonomy.toml: promoted.{name}: {unknown('action type', name, policy.actions)}"
        elif why := policy.never_promotable(name):
            yield f"autonomy.toml: promoted.{name}: This type is never promotable: {why}. Remove the table."


def _sensor_problems(policy: Policy) -> Iterator[str]:
    sensors = [EVALS, *policy.sensors]
    if EVALS in policy.sensors:
        yield f"actions.toml: sensors.{EVALS}: That sensor is built in. Rename yours."
    for name, action in policy.actions.items():
        if action.check and action.check.sensor not in sensors:
            yield f"actions.toml: actions.{name}.check: {unknown('sensor', action.check.sensor, sensors)}"


def _program_problems(policy: Policy, files: Files) -> Iterator[str]:
    toolbelt = [name for name in files if name.startswith("tools/")]
    runs = {f"actions.{name}": action.run for name, action in policy.actions.items()}
    runs |= {f"sensors.{name}": sensor.run for name, sensor in policy.sensors.items()}
    for place, run in runs.items():
        for word in map(posixpath.normpath, run):
            if word.startswith("tools/") and word not in toolbelt:
                yield f"actions.toml: {place}.run: {unknown('toolbelt file', word, toolbelt)}"
        if not run:
            continue
        program = posixpath.normpath(run[0])
        if program not in toolbelt:
            continue
        if fault := _program_fault(files[program]):
            yield f"actions.toml: {place}.run: {program} {fault}"


def _program_fault(program: OwnerFile) -> str | None:
    """Found now, it costs no approval. Only the first line is judged: the rest is for its own interpreter."""
    first_line = program.content.partition(b"\n")[0]
    fault = start_fault(first_line) if first_line.startswith((b"#!", BOM_UTF8)) else None
    if fault:
        return fault
    if not program.executable:
        return "has no execute bit. Run `chmod +x` on it."
    return None


def _kind_of_change(was_applied: bool, old: OwnerFile | None, new: OwnerFile | None) -> str:
    if not was_applied:
        return "added"
    if new is None:
        return "removed"
    if old is None or old.executable == new.executable:
        return "changed"
    return "changed, now executable" if new.executable else "changed, no longer executable"


def _is_binary(file: OwnerFile | None) -> bool:
    return file is not None and b"\0" in file.content


def _lines(file: OwnerFile | None) -> list[str]:
    """Only a line break ends one. After U+2028, the rest of a comment would pass for a setting."""
    text = file.content.decode("utf-8-sig", "backslashreplace") if file else ""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _settings(value: Any, *keys: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _settings(part, *keys, key)
    elif value is not None:
        yield f"{'.'.join(keys)} = {json.dumps(value, ensure_ascii=False)}"
