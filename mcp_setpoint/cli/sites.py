"""Opening the workspace's journal for a command, and printing its report."""

import os
import tempfile
from pathlib import Path

from mcp_setpoint.cli.output import say, show
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.report import full_report, short_report
from mcp_setpoint.evals.results import Assessment
from mcp_setpoint.gate.lineage import agents_conversation
from mcp_setpoint.home.home import Home
from mcp_setpoint.places import Places
from mcp_setpoint.rules.gate.setpoint import WORKSPACE
from mcp_setpoint.site import Site
from mcp_setpoint.wording import Reader


def site_or_scratch(places: Places) -> Site:
    """A client's sandbox may forbid the home, and a CI job may have none. The work then goes on, unrecorded."""
    home, workspace = places.home, places.workspace
    try:
        return Site(home, workspace, agents_conversation(home) or WORKSPACE)
    except (OSError, SetpointError) as error:
        if os.path.isdir(home.root) and os.access(home.root, os.W_OK) and os.access(home.journal, os.W_OK):
            raise
        if isinstance(error, SetpointError):
            say(f"note: {error.problem} Nothing is recorded.", err=True)
    return Site(home, workspace, store=Home(Path(tempfile.mkdtemp(prefix="setpoint-unrecorded-"))))


def reader_of_command(places: Places) -> Reader:
    """An agent can run a command too, and is not to be told what only a person may do, such as to accept."""
    return Reader.AGENT if agents_conversation(places.home) else Reader.PERSON


def show_report(assessment: Assessment, reader: Reader, as_json: bool) -> None:
    report = full_report(assessment, reader) if as_json else short_report(assessment, reader)
    show(report, as_json, good=report.green and not assessment.changes)
