from pathlib import Path
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, write_report
from mcp_setpoint.cli.progress import follow
from mcp_setpoint.cli.sites import reader_of_command, show_report, site_or_scratch
from mcp_setpoint.evals.starting import RunRequest, worst_of
from mcp_setpoint.places import Places
from mcp_setpoint.rules.evals.run import Run


def command(
    places: Places,
    suite: Annotated[str | None, typer.Argument(help="Default: the adopted suite, or else all evals.")] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run just this eval. Repeatable.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Run just those that failed when they last ran.")] = False,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="How many parallel evals at once.")] = None,
    repeat: Annotated[int, typer.Option(min=1, max=1000, help="Run so many times. One red run fails.")] = 1,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Skips fail.")] = False,
    against: Annotated[str | None, typer.Option(metavar="REF", help="Evals changed since this revision fail.")] = None,
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="Run unconfined, for CI. Never done for an agent.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run evals to the end, and print the report. Exits 0 when green and no locked eval has changed."""
    reader = reader_of_command(places)
    with site_or_scratch(places) as site:
        request = RunRequest(suite, only or (), failed, jobs, strict, against, no_sandbox)

        def follow_to_end(run: Run, number: int) -> Run:
            if repeat > 1 and not as_json:
                say(f"Run {number} of {repeat}", err=True)
            return follow(site, run, quiet=as_json)

        assessment = worst_of(site, request, repeat, follow_to_end)
    if junit:
        from mcp_setpoint.evals.junit import junit_xml

        write_report(junit, junit_xml(assessment))
    show_report(assessment, reader, as_json)
