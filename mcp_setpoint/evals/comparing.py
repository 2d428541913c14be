"""Comparing the tests of an eval that has passed with those at its base, in a copy, as `verify` does."""

import os
import shlex
from collections.abc import Sequence

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases
from mcp_setpoint.evals.observing import masked
from mcp_setpoint.evals.starting import WorkerInput
from mcp_setpoint.home.run_lock import take_lock
from mcp_setpoint.rules.evals import per_test
from mcp_setpoint.rules.evals.run import Result, Review, Verdict
from mcp_setpoint.rules.evals.script import interpreter
from mcp_setpoint.rules.evals.suite import Eval
from mcp_setpoint.rules.evals.wrapping import package_scripts_in, reaches_readable_runner
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.rules.verify.change import Change, Mixture
from mcp_setpoint.rules.verify.verdict import Unknown
from mcp_setpoint.runner.bounded_log import Masks
from mcp_setpoint.runner.supervisors import RunContext
from mcp_setpoint.verify.comparison import compare
from mcp_setpoint.verify.measuring import StoppedError, sandbox_for
from mcp_setpoint.verify.memory import DAY, Memory
from mcp_setpoint.verify.states import Base, look
from mcp_setpoint.verify.terms import Terms, digest
from mcp_setpoint.workspace.files import blocks, read_text
from mcp_setpoint.workspace.git import Tree
from mcp_setpoint.workspace.lock_scope import sourced_files
from mcp_setpoint.workspace.paths import Paths
from mcp_setpoint.workspace.state import EXECUTABLE, PLAIN, State

_SEARCH_PATHS = ("PATH", "PYTHONPATH")
_COLD_START = 120.0  # seconds, for what a copy must build anew
_NO_BASE = (
    "{name} was adopted with no git commit to compare with, so a rewritten or dropped test goes unnoticed. "
    "`lock` in suite.toml would cover its tests."
)
_STOPS_EARLY = Unknown(
    "On the old code, or in a copy, its script stops before it runs them.",
    "Run the tests first in the script, or give its other checks an eval of their own.",
)
_NO_RESULTS = "{name} gives no result for each test, so only its exit status and `lock` in suite.toml judge it."


def compared(
    result: Result, each: Eval, against: Sequence[str | None], context: RunContext, work: WorkerInput
) -> Result | None:
    """None if the run is stopped."""
    comparison = _Comparison(each, context, work)
    try:
        for base in against:
            if result.verdict is not Verdict.PASS:
                break
            if base is None:
                result = result._replace(hint=_NO_BASE.format(name=each.name))
                continue
            result = comparison.against(base, result)
    except StoppedError:
        return None
    except SetpointError as error:
        return per_test.unmeasured(result, Unknown(error.problem, error.remedy))
    except OSError as error:
        return per_test.unmeasured(result, Unknown(f"{error}.", "Check the path, and the free space."))
    return result


class _Comparison:
    def __init__(self, each: Eval, context: RunContext, work: WorkerInput) -> None:
        self._eval, self._context, self._work = each, context, work
        self._tree = Tree(work.workspace, work.home.root)
        self._memory = Memory(work.store, work.workspace)
        self._script = read_text(work.workspace, each.script)
        self._mask = Masks(list(context.secrets)).in_text

    def against(self, base: str, result: Result) -> Result:
        state = bases.state_named(self._memory, base)
        now = look(self._tree, self._memory, state.commit)
        new_marks = now.state.marks(self._tree)
        state = self._with_eval_as_it_is(state, new_marks)
        if result.tests and state.marks(self._tree) == new_marks:
            return result
        work = self._work
        env, exports = self._variables()
        terms = Terms(
            home=work.home,
            store=work.store,
            workspace=work.workspace,
            base=Base(state, "the adopted suite"),
            now=now,
            commands=(self._command(exports, now.state),),
            sandbox=work.run.sandbox,
            policy=work.policy,
            timeout=3 * (result.seconds or 0) + _COLD_START,
            env=env,
            secrets=self._context.secrets,
            purpose="evals",
        )
        if not result.tests and (settled := self._if_base_is_silent(terms, result)):
            return settled
        outcomes = compare(terms, self._watch)
        unknown = outcomes.judgement.unknown
        if result.tests and unknown and terms.commands[0] in unknown.reason:
            return per_test.unmeasured(result, _STOPS_EARLY)
        in_copy = masked(outcomes.after, self._mask)
        review = Review(base, bases.name_of(now.state))
        result = per_test.with_judgement(result, outcomes.judgement, in_copy, review)
        if result.tests and result.tests.review:
            bases.keep(self._memory, now.state)
        self._prune()
        return result

    def _with_eval_as_it_is(self, base: State, new_marks: dict[str, str]) -> State:
        """The base may be older than the eval. Its own files are the lock's concern, and are not compared."""
        each, workspace = self._eval, self._work.workspace
        old_marks = base.marks(self._tree)
        sourced = sourced_files(workspace, [each], Paths(self._work.watched))
        differing = dict(base.differing)
        for path in {path for path, _ in old_marks.items() ^ new_marks.items()}:
            if not (is_under(path, each.path) or path in sourced or path in each.config.files):
                continue
            mark = new_marks.get(path)
            if mark is None:
                differing[path] = None
            elif mark.startswith((PLAIN, EXECUTABLE)):
                differing[path] = mark
                name = mark.partition(" ")[2]
                if not self._memory.content(name).exists():
                    self._memory.keep_content(name, b"".join(blocks(workspace, path)))
        return State(base.commit, differing)

    def _variables(self) -> tuple[dict[str, str], list[str]]:
        """The suite's. Those that depend on where the copy is are left to the shell, as assignments."""
        config, workspace = self._eval.config, str(self._work.workspace)
        names = ["SUITE_DIR", *(service.port_env for service in config.services), *dict(config.env)]
        values = {name: self._context.env[name] for name in names if name}
        values["EVAL_DIR"] = f"{workspace}/{self._eval.path}"
        env, exports = {}, []
        for name, value in values.items():
            if name in _SEARCH_PATHS:
                usual = os.environ.get(name, "").split(":")
                own = ":".join(folder for folder in value.split(":") if folder not in usual)
                if own:
                    exports.append(f'{name}={_in_copy(own, workspace)}:"${name}"')
            elif workspace in value:
                exports.append(f"{name}={_in_copy(value, workspace)}")
            else:
                env[name] = value
        return env, exports

    def _command(self, exports: list[str], now: State) -> str:
        """The words after `:` do nothing. They show which of a package's scripts belong to the tests.

        A service runs the workspace's own code in every run, so its tests' results are remembered for that code only.
        """
        words = package_scripts_in(self._script)
        if self._eval.config.services:
            words.append(now.id)
        program, *flags = interpreter(self._script.partition("\n")[0])
        if not os.path.exists(program):
            program = os.path.basename(program)
        start = f'{shlex.join([program, *flags])} "$REPO_ROOT"/{shlex.quote(self._eval.script)}'
        return f": {shlex.join([*words, self._eval.script])}; export {' '.join(exports)}; {start}"

    def _if_base_is_silent(self, terms: Terms, result: Result) -> Result | None:
        """No runner reported in the workspace. That is as it should be only if none does on the base either."""
        remembered = f"outcomes/silent-{digest([terms.base.state, terms.commands, terms.sandbox, terms.policy])}"
        with sandbox_for(terms, self._watch) as sandbox:
            old, new = sandbox.contents.old, sandbox.contents.new
            reached_runner = reaches_readable_runner(self._script, old.project)
            is_silent = self._memory.load(remembered, newer_than=DAY)
            if is_silent is None:
                results = sandbox.run("the base", Mixture(old.marks), Change(old, new))
                is_silent = not per_test.of_the_workspace(results).runners
                self._memory.save(remembered, is_silent)
            if not is_silent:
                return None
            if reached_runner and not reaches_readable_runner(self._script, new.project):
                return per_test.without_runner(result)  # on the base, a step before the runner may have failed
        return result._replace(hint=_NO_RESULTS.format(name=result.name))

    def _watch(self, _stage: str, _ended: int) -> None:
        if self._context.stop.is_set:
            raise StoppedError

    def _prune(self) -> None:
        if file_lock := take_lock(self._memory.lock):  # else a verification is at work, and prunes when it ends
            with file_lock:
                self._memory.prune()


def _in_copy(value: str, workspace: str) -> str:
    """As a word for the shell, with the copy's root in place of the workspace's."""
    return '"$REPO_ROOT"'.join(map(shlex.quote, value.split(workspace)))
