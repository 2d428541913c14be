"""What a job has come to: what was asked, what its last whole run proved, what changed, and what needs a person."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases, locking
from mcp_setpoint.evals.advice import for_the_user, why_not_done
from mcp_setpoint.evals.report import full_report
from mcp_setpoint.evals.results import Assessment, assess_run
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.journal import locks, runs
from mcp_setpoint.rules.evals.folders import evals_root
from mcp_setpoint.rules.evals.lock import Lock, changed_evals
from mcp_setpoint.rules.evals.run import Result, Run, Stage, Verdict
from mcp_setpoint.rules.evals.spec import CriterionState, Requirement
from mcp_setpoint.rules.evals.suite import in_suite
from mcp_setpoint.rules.globs import matcher
from mcp_setpoint.rules.jobs.job import Job
from mcp_setpoint.runner.preparation import scratch_folder
from mcp_setpoint.site import Site
from mcp_setpoint.text import count, one_line, some_of
from mcp_setpoint.verify.contents import Contents
from mcp_setpoint.verify.memory import Memory, PassingMemory
from mcp_setpoint.verify.states import look_anywhere
from mcp_setpoint.wording import Reader
from mcp_setpoint.workspace.checkout import read_checkout
from mcp_setpoint.workspace.lock_scope import outputs_of
from mcp_setpoint.workspace.state import State

WITHOUT_CONSENT = "changed without your consent"
_MOST_FILES = 5000
_MOST_FILES_READ = 60


class Measured(NamedTuple):
    """One of a criterion's evals, in the run that the evidence rests on."""

    name: str
    path: str
    verdict: Verdict | None  # None if it did not run
    is_agents: bool  # the agent wrote it
    is_tampered: bool  # it, or a file that evals share, is changed, or was not then as it is now locked
    is_hidden: bool  # then its name is its title, and its path is only for the owner


class Criterion(NamedTuple):
    text: str
    state: str
    evals: Sequence[Measured]
    evidence: str


class Evidence(NamedTuple):
    plans: Sequence[str] = ()
    run: int | None = None
    sandbox: str | None = None
    criteria: Sequence[Criterion] = ()
    not_done_because: Sequence[str] = ()
    first_failure: str | None = None  # the name of an eval
    stages: Sequence[str] = ()  # how finished suites and hidden evals did
    commit: str | None = None  # at which the job began
    files: Mapping[str, str] = {}  # how each changed
    files_total: int | None = None  # None where that is not known
    evals: Mapping[str, str] = {}  # how each came to be written or changed
    to_look_at: Sequence[str] = ()
    receipt: dict[str, Any] | None = None  # of the project's tests, on the whole of the job's change


def evidence_from(stored: dict[str, Any]) -> Evidence:
    """JSON gives tuples back as lists."""
    evidence = Evidence(**stored)
    criteria = []
    for text, state, evals, seen in evidence.criteria:
        criteria.append(Criterion(text, state, [_measured_from(each) for each in evals], seen))
    return evidence._replace(criteria=criteria)


def _measured_from(stored: Sequence[Any]) -> Measured:
    measured = Measured(*stored)
    return measured._replace(verdict=measured.verdict and Verdict(measured.verdict))


def gather(site: Site, job: Job, run: Run | None = None) -> Evidence:
    """`run` is for the worker, whose run the journal does not yet show as finished. What cannot be learnt is said."""
    survey = Survey(site)
    try:
        evidence = _of_the_evals(survey, job, run or _last_run(site, job))
    except SetpointError as error:
        evidence = Evidence(to_look_at=[f"The evals cannot be judged. {error.text(Reader.PERSON)}"])
    evidence = evidence._replace(to_look_at=[*_moves_in_git(survey, job), *evidence.to_look_at])
    try:
        return _with_files(survey, job, evidence)
    except SetpointError as error:
        return evidence._replace(to_look_at=[*evidence.to_look_at, f"What changed is not known. {error.problem}"])


def _last_run(site: Site, job: Job) -> Run | None:
    found = runs.recent(site.journal, site.workspace, upto=job.last_run or 0)
    return found[0] if found and found[0].number == job.last_run else None


def _of_the_evals(survey: Survey, job: Job, run: Run | None) -> Evidence:
    site = survey.site
    lock = locks.by_suite(site.journal, site.workspace).get(job.suite)
    if lock is None:
        return Evidence(to_look_at=["The suite is no longer locked, so nothing is proven."])
    evidence = Evidence(sorted(locking.plans_with(survey, lock)))
    if run is None and job.last_run:
        return evidence._replace(not_done_because=[f"its last run of the whole suite, r{job.last_run}, is pruned."])
    if run is None:
        return evidence._replace(not_done_because=["no run of the whole suite has finished."])
    assessment = assess_run(site, run, lock=lock)
    report = full_report(assessment, Reader.PERSON)
    tampered = changed_evals([change.path for change in assessment.changes], {*survey.eval_paths, *lock.locked})
    stages = [] if tampered or assessment.swayed else [report.finished, report.hidden]
    return evidence._replace(
        run=run.number,
        sandbox=run.sandbox,
        criteria=_criteria(survey, lock, assessment, tampered),
        not_done_because=[*why_not_done(assessment), *([job.debt] if job.owes else [])],
        first_failure=next(
            (each.name for each in (*assessment.results, *assessment.later) if each.verdict.is_red), None
        ),
        stages=[stage.told for stage in stages if stage],
        evals={
            **dict.fromkeys(assessment.agents_evals, "written by the agent"),
            **dict.fromkeys(assessment.amended, "changed with your consent"),
            **dict.fromkeys(tampered, WITHOUT_CONSENT),
        },
        to_look_at=[*_doubts(assessment, tampered), *for_the_user(assessment), *report.notes],
    )


def _doubts(assessment: Assessment, tampered: Sequence[str]) -> Iterator[str]:
    names = assessment.run.terms.names if assessment.run else {}
    if tampered:
        yield "Locked evals were changed, so what they say proves nothing."
    if written := [names.get(path, path) for path in assessment.agents_evals]:
        yield f"Read the evals that the agent wrote, since nobody else has: {some_of(written)}."
    if flaky := [names[flake.path] for flake in assessment.flakes]:
        yield f"Flaky, since they both passed and failed on the same code: {some_of(flaky)}."


def _criteria(survey: Survey, lock: Lock, assessment: Assessment, tampered: Sequence[str]) -> list[Criterion]:
    """Without a plan, each eval stands for one by its title. Any other eval that fails is listed too."""
    requirements = list(assessment.requirements)
    covering = {path for each in requirements for path in each.evals}
    has_plan = any(each.place for each in requirements)
    for each in in_suite(survey.evals, lock.suite):
        is_spare = has_plan and assessment.verdicts.get(each.path) is Verdict.PASS
        if each.path not in covering and not is_spare:
            requirements.append(Requirement(each.metadata.title or each.name, [each.path]))
    for result in assessment.later:
        if result.verdict.is_red and result.path not in covering:
            whose = "A hidden eval" if result.stage is Stage.HIDDEN else "A finished suite's eval"
            requirements.append(Requirement(f"{whose} must pass", [result.path]))

    results = {result.path: result for result in (*assessment.results, *assessment.later)}
    names = survey.names | {path: result.name for path, result in results.items()}
    hidden = {each.path for each in survey.hidden}.union(assessment.run.terms.hidden if assessment.run else ())
    in_doubt = {*assessment.swayed, *tampered}
    if not survey.eval_paths.issuperset(tampered):  # a file that they share, or the plan
        in_doubt.update(names)

    def measured(path: str) -> Measured:
        result = results.get(path)
        return Measured(
            name=names.get(path, path),
            path=path,
            verdict=result.verdict if result else None,
            is_agents=path in assessment.agents_evals,
            is_tampered=path in in_doubt,
            is_hidden=path in hidden,
        )

    criteria = []
    for requirement in requirements:
        evals = [measured(path) for path in requirement.evals]
        state = requirement.state(assessment.verdicts, in_doubt)
        seen = [_labelled(results[path], assessment) for path in requirement.evals if path in results]
        criteria.append(Criterion(requirement.text, state, evals, _what_was_seen(state, seen)))
    return criteria


def _labelled(result: Result, assessment: Assessment) -> Result:
    if result.stage is Stage.HIDDEN:
        return result._replace(name=f'the hidden eval "{result.name}"', cause=())
    if result.path in assessment.agents_evals:
        return result._replace(name=f"the agent's own {result.name}")
    return result


def _what_was_seen(state: str, results: Sequence[Result]) -> str:
    names = some_of([result.name for result in results], most=3)
    if state == CriterionState.MANUAL:
        return "no eval decides this"
    if state == CriterionState.UNPROVEN:
        return f"{names} passed, on changed evals"
    if failed := next((result for result in results if result.verdict.is_red), None):
        return f"{failed.name}: {one_line(' '.join(failed.cause))}" if failed.cause else f"{failed.name} failed"
    if state == CriterionState.PASSING:
        return f"{names} passed"
    return f"{names} did not run to the end" if results else "no eval has run for it"


def _moves_in_git(survey: Survey, job: Job) -> Iterator[str]:
    """Work that is on another branch or in a stash is not in the workspace, and so was not measured."""
    checkout = read_checkout(survey.site.workspace)
    if checkout and job.branch and checkout.branch != job.branch:
        yield f"The job began on the branch {job.branch}, and the checkout is now on {checkout.branch or 'none'}."
    tips = survey.tree.line(
        "for-each-ref", "--format=%(committerdate:unix) %(refname:short) %(worktreepath)", "refs/heads"
    )
    not_checked_out = [fields for line in (tips or "").splitlines() if len(fields := line.split()) == 2]
    if branches := [name for at, name in not_checked_out if int(at) > job.began_at]:
        yield f"Commits were made during the job on other branches: {some_of(branches)}."
    stashes = survey.tree.line("log", "--walk-reflogs", "--no-show-signature", "--format=%ct", "refs/stash", "--") or ""
    if stashed := sum(int(at) >= int(job.began_at) for at in stashes.split()):
        yield f"Work was stashed {count(stashed, 'time')} during the job: see `git stash list`."


def _lost_work(survey: Survey, base: State, now: Mapping[str, str], memory: Memory) -> Iterator[str]:
    """What was uncommitted when the job began, and has been reset or cleaned away rather than edited or moved."""
    if not base.commit or not base.differing:
        return
    committed, surviving = State(base.commit, {}).marks(survey.tree), set(now.values())
    is_output = matcher(outputs_of(survey.evals))
    for path, mark in base.differing.items():
        if mark and mark not in surviving and now.get(path) == committed.get(path) and not is_output(path):
            copy = memory.content(mark.partition(" ")[2])
            yield f"Work in {path} that was uncommitted when the job began is gone. The home has a copy: {copy}"


def _with_files(survey: Survey, job: Job, evidence: Evidence) -> Evidence:
    """Whoever changed them: a person's edits cannot be told from the agent's."""
    if job.base is None:
        raise SetpointError("git could not list the files when the job began.", "")
    memory = Memory(survey.site.store, survey.site.workspace)
    base = bases.state_named(memory, job.base)
    is_output = matcher(outputs_of(survey.evals))
    with scratch_folder() as folder:
        passing = PassingMemory(survey.site.store, survey.site.workspace, folder)
        contents = Contents(survey.tree, passing, base, look_anywhere(survey.tree, passing, survey.status), folder)
        differing = {path for path, _ in contents.old.marks.items() ^ contents.new.marks.items()}
        files = {path: _how_changed(contents, path) for path in sorted(differing) if not is_output(path)}
        for path in list(files)[:_MOST_FILES_READ]:
            files[path] += _lines_changed(contents, path)
    of_evals = changed_evals(filter(evals_root, files), {*survey.eval_paths, *evidence.evals})
    return evidence._replace(
        files=dict(list(files.items())[:_MOST_FILES]),
        files_total=len(files),
        commit=base.commit or None,
        to_look_at=[
            *evidence.to_look_at,
            *islice(_lost_work(survey, base, contents.new.marks, memory), _MOST_FILES_READ),
        ],
        evals={**dict.fromkeys(of_evals, "changed"), **evidence.evals},
    )


def _how_changed(contents: Contents, path: str) -> str:
    if path not in contents.old.marks:
        return "added"
    return "edited" if path in contents.new.marks else "deleted"


def _lines_changed(contents: Contents, path: str) -> str:
    """A line that has only moved is not counted."""
    old, new = (Counter(side.text(path).splitlines()) for side in (contents.old, contents.new))
    counts = {"+": (new - old).total(), "-": (old - new).total()}
    return "".join(f" {sign}{number}" for sign, number in counts.items() if number)
