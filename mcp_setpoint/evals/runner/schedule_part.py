"""Running evals: suite by suite, the parallel-safe ones together and then the others one at a time."""

import contextlib
from collections.abc import Callable, Sequence

from mcp_setpoint.evals.runner import log_files, services
from mcp_setpoint.evals.runner.environment import suite_environment
from mcp_setpoint.evals.runner.schedule import confinement_hint, job_for, result_of
from mcp_setpoint.evals.runner.supervisors import Bench, Crew, Ending, Job
from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.rules.evals.suite import Eval
from mcp_setpoint.rules.secrets import to_mask

# An eval as it starts, and its result as it ends. The runner formats nothing.
Event = Eval | Result


def run_all(evals: Sequence[Eval], bench: Bench, jobs: int | None, emit: Callable[[Event], None]) -> None:
    for config in dict.fromkeys(each.config for each in evals):
        if bench.stop.pulled:
            return
        group = [each for each in evals if each.config == config]
        env = suite_environment(bench.env, bench.workspace, config)
        its_secrets = to_mask({name: env[name] for name, _ in config.env}, written_down=True)
        own = bench._replace(env=env, secrets=bench.secrets | its_secrets)
        try:
            with contextlib.ExitStack() as stack:
                for service in config.services:
                    stack.enter_context(services.running(service, own))
                _run_together([each for each in group if each.parallel], own, jobs or config.jobs, emit)
                _run_together([each for each in group if not each.parallel], own, 1, emit)
        except services.ServiceError as error:
            found, line = log_files.cause_in(error.log)
            for each in group:
                result = Result(
                    each.path, each.name, Verdict.ERROR, 0.0, str(error.log), (str(error)[:240], *found[:2]), line
                )
                emit(result._replace(hint=error.hint or confinement_hint(result, each, own)))


def _run_together(evals: list[Eval], bench: Bench, jobs: int, emit: Callable[[Event], None]) -> None:
    if not evals or bench.stop.pulled:
        return
    with Crew(bench, min(jobs, len(evals))) as crew:
        startable = []
        for each in evals:
            if isinstance(job := job_for(each, bench), Job):
                startable.append((each, job))
            else:
                emit(result_of(each, Ending(fault=job), bench))
        crew.begin([job for _, job in startable])
        for index, ending in crew.news():
            each = startable[index][0]
            if not (ending and ending.stopped):
                emit(result_of(each, ending, bench) if ending else each)
