"""Making new evals."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import scaffolding
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.rules.evals.suite import in_suite, resolve_suite, suites_holding
from mcp_setpoint.rules.gate.setpoint import evals_root


class Made(NamedTuple):
    suite: str
    files: list[str]
    locked: list[str]


def new_evals(survey: Survey, name: str, evals: Sequence[str], command: str | None) -> Made:
    if command is not None and (len(evals) != 1 or not command.strip()):
        raise SetpointError("A command makes one eval.", "Give one NAME, and the command in quotes.")
    workspace, suite = survey.site.workspace, _folder(survey, posixpath.normpath(name))
    globs = scaffolding.tests_behind(command, survey.listed) if command else []
    files = scaffolding.write_evals(workspace, suite, evals, command)
    if globs:  # into the suite.toml that governs it: a nearer one would hide that one's services
        made = in_suite(Survey(survey.site).evals, suite)
        scaffolding.add_to_lock(
            workspace, next((e.config.folder for e in made if e.suite == suite), "") or suite, globs
        )
    return Made(suite, files, globs)


def _folder(survey: Survey, name: str) -> str:
    suites = suites_holding(survey.eval_paths)
    if any(f"/{suite}".endswith(f"/{name}") for suite in suites):
        return resolve_suite(name, suites)
    return name if evals_root(name) else f"setpoint-evals/{name}"
