"""Where each action type stands: in full for an agent, and as a table for the owner."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

from mcp_setpoint.rules.autonomy.policy import EVALS, FORECAST, Action, Policy
from mcp_setpoint.rules.autonomy.standing import BUCKETS, Standing, Tally, assess
from mcp_setpoint.rules.autonomy.status import Status
from mcp_setpoint.text import count, one_line, percent, some_of
from mcp_setpoint.view import fit, fits
from mcp_setpoint.wording import Reader, Wording, worded

_BAR = 20


@dataclass(frozen=True)
class BucketView:
    low: float
    high: float
    graded: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class StandingView:
    action_type: str
    description: str
    arguments: dict[str, Any] | None
    check: dict[str, Any] | None
    subject: list[str] | None
    declared: bool
    advisory: bool
    decided: int
    approval_rate: float | None
    graded: int
    hit_rate: float | None
    brier: float | None
    unconfirmed: int
    overdue: int
    eligible: bool
    missing: list[str]
    evidence: Literal["weak", "strong"]
    promotable: bool
    promoted: bool
    promoted_for: list[str] | None  # None is every agent
    suspended: bool  # the policy has unapplied changes, so nothing acts unattended
    tripped: bool
    tripped_by: str | None
    reset_note: str | None
    unknown: int
    sensor_faults: int
    overtaken: int  # and not yet reviewed
    in_flight: int | None  # None unless the policy bounds it
    in_flight_limit: int | None
    used_today: int
    daily_cap: int | None
    calibration: list[BucketView]

    def text(self) -> str:
        calibration = (
            f"  said {percent(each.predicted)}, came true {percent(each.observed)} ({count(each.graded, 'grade')})"
            for each in self.calibration
        )
        return "\n".join([*self.summary(Reader.AGENT), *calibration])

    def summary(self, reader: Reader) -> list[str]:
        whose = worded(Wording(agent="the owner's", person="your"), reader)
        facts = [
            self.description,
            self.record(),
            *self.concerns(reader),
            f"{whose} note at the last reset: {self.reset_note}" if self.reset_note else "",
            f"arguments: {json.dumps(self.arguments, ensure_ascii=False)}" if self.arguments else "",
            f"check, fixed by the policy: {json.dumps(self.check, ensure_ascii=False)}" if self.check else "",
            f"acts on the arguments {', '.join(self.subject)}" if self.subject else "",
            "advisory: no actuator, command or tool is tied to its clearances" if self.advisory else "",
        ]
        return [f"{self.action_type}: {self.mode()}", *(f"  {fact}" for fact in facts if fact)]

    def concerns(self, reader: Reader) -> list[str]:
        owner = worded(Wording(agent="the owner", person="you"), reader)
        concerns = [
            f"missing {'; '.join(self.missing)}" if self.missing and self.promotable and not self.promoted else "",
            f"{count(self.unknown, 'action')} for {owner} to settle" if self.unknown else "",
            f"{count(self.overdue, 'grade')} overdue" if self.overdue else "",
            f"its sensor is failing, for {count(self.sensor_faults, 'prediction')}" if self.sensor_faults else "",
            f"{count(self.overtaken, 'action')} overtaken, for {owner} to review" if self.overtaken else "",
        ]
        return [concern for concern in concerns if concern]

    def is_held(self) -> bool:
        """Whether its requests wait for the owner even if it is promoted."""
        return bool(self.tripped or self.suspended or self.overdue or self.unknown or self.sensor_faults)

    def mode(self) -> str:
        if self.action_type == FORECAST:
            return "scored, with no action to approve"
        if self.tripped:
            return f"manual{' until reset' if self.promoted else ''}, breaker tripped by {self.tripped_by}"
        if not self.promotable:
            return f"manual, {self.missing[0]}"
        if self.promoted:
            held = ", but manual for now" if self.is_held() else ""
            whom = f" for {some_of(self.promoted_for)}" if self.promoted_for else ""
            flying = f", {self.in_flight} of {self.in_flight_limit} in flight" if self.in_flight_limit else ""
            return f"promoted{whom}{held}, {self.used_today} of {self.daily_cap} used today{flying}"
        if self.eligible:
            return f"manual, eligible on {self.evidence} evidence ({count(self.unconfirmed, 'grade')} unconfirmed)"
        return "manual"

    def record(self) -> str:
        decisions, grades = "no decisions", "no grades"
        if self.approval_rate is not None:
            decisions = f"{percent(self.approval_rate)} of {count(self.decided, 'decision')} approved"
        if self.hit_rate is not None:
            grades = f"hit rate {percent(self.hit_rate)} over {count(self.graded, 'grade')}, Brier {self.brier:.3f}"
        return grades if self.action_type == FORECAST else f"{decisions}; {grades}"


@dataclass(frozen=True)
class SensorView:
    name: str
    description: str
    needs: list[str]

    def line(self) -> str:
        needs = f" (needs the arguments {', '.join(self.needs)})" if self.needs else ""
        return f"sensor {self.name}{needs}" + (f": {self.description}" if self.description else "")


@dataclass(frozen=True)
class StatusView:
    types: list[StandingView]
    sensors: list[SensorView]
    unapplied: str | None
    agent: str | None = None
    left_out: str | None = None

    def preface(self) -> list[str | None]:
        return [self.unapplied, self.agent and f"Records are {self.agent}'s alone; breakers and caps are shared."]

    def text(self) -> str:
        blocks = [
            *self.preface(),
            *([view.text() for view in self.types] or ["No action type is declared or used yet."]),
            "\n".join(sensor.line() for sensor in self.sensors),
            self.left_out,
        ]
        return "\n\n".join(block for block in blocks if block)


def standing_view(policy: Policy, standing: Standing) -> StandingView:
    name, record = standing.action_type, standing.record
    action, promotion = policy.actions.get(name, Action()), policy.promoted.get(name)
    eligibility, subject = assess(policy, standing), policy.subject_of(name, action.check)
    return StandingView(
        action_type=name,
        description=one_line(action.description, 500),
        arguments=action.arguments,
        check=action.check.as_written() if action.check else None,
        subject=None if subject is None else list(subject),
        declared=name in policy.actions,
        advisory=action.advisory and name != FORECAST,
        decided=len(record.decisions),
        approval_rate=record.approval_rate,
        graded=len(record.counted),
        hit_rate=record.hit_rate,
        brier=record.brier,
        unconfirmed=record.unconfirmed,
        overdue=standing.overdue,
        eligible=eligibility.eligible,
        missing=list(eligibility.missing),
        evidence="strong" if eligibility.strong else "weak",
        promotable=not policy.never_promotable(name),
        promoted=promotion is not None,
        promoted_for=list(promotion.agents) if promotion and promotion.agents else None,
        suspended=bool(policy.unapplied),
        tripped=standing.tripped,
        tripped_by=standing.tripped_by,
        reset_note=standing.reset_note and one_line(standing.reset_note, 300),
        unknown=standing.unknown,
        sensor_faults=standing.misread,
        overtaken=standing.overtaken,
        in_flight=standing.in_flight if action.in_flight else None,
        in_flight_limit=action.in_flight,
        used_today=standing.used_today,
        daily_cap=promotion.daily_cap if promotion else None,
        calibration=[_bucket(tally) for tally in record.tallies],
    )


def _bucket(tally: Tally) -> BucketView:
    predicted, observed = (round(total / tally.grades, 4) for total in (tally.probability, tally.worth))
    return BucketView(tally.bucket / BUCKETS, (tally.bucket + 1) / BUCKETS, tally.grades, predicted, observed)


def status_view(status: Status) -> StatusView:
    policy = status.policy
    sensors = [SensorView(EVALS, 'a hit when a whole suite runs green: {"sensor": "evals", "suite": NAME}', [])]
    sensors += [SensorView(name, one_line(it.description), it.needs) for name, it in policy.sensors.items()]
    types = [standing_view(policy, standing) for standing in status.standings]
    return StatusView(types, sensors, policy.unapplied and one_line(policy.unapplied, 400), status.agent)


def fitted_status(status: Status) -> StatusView:
    """Details go first, then sensors and whole types, which are still named as far as there is room."""
    if fits(whole := status_view(status)):
        return whole
    if len(whole.types) == 1 and fits(alone := replace(whole, sensors=[], left_out="Left out: the sensors.")):
        return alone
    brief = [
        replace(view, arguments=None, check=None, calibration=[], description=one_line(view.description, 80))
        for view in whole.types
    ]

    how = "Pass action_type for one type in full." if len(brief) > 1 else "`mcp-setpoint status TYPE` shows them."

    def first(size: int) -> StatusView:
        rest = [view.action_type for view in brief[size:]] + [sensor.name for sensor in whole.sensors[size:]]
        names = f", and {len(rest)} more types or sensors ({one_line(', '.join(rest), 400)})" if rest else ""
        left_out = f"Left out: argument schemas, checks and calibration{names}. {how}"
        return replace(whole, types=brief[:size], sensors=whole.sensors[:size], left_out=left_out)

    return fit(first, max(len(brief), len(whole.sensors)))


def mode_sentence(status: Status) -> str:
    """How the one type in it stands, after an owner's act."""
    [standing] = status.standings
    view = standing_view(status.policy, standing)
    sentence = f"{view.action_type} is now {view.mode()}."
    return f"{sentence} {status.policy.unapplied}" if view.promoted and view.suspended else sentence


def glance(status: StatusView) -> str:
    if not status.types:
        return status.text()
    blocks = [
        *status.preface(),
        _table(("TYPE", "APPROVED", "HIT RATE", "BRIER", "MODE"), map(_row, status.types)),
        "\n".join(
            f"{view.action_type}: {concern}" for view in status.types for concern in view.concerns(Reader.PERSON)
        ),
        _calibration(bucket for view in status.types for bucket in view.calibration),
        "`mcp-setpoint status TYPE` shows one type in full.",
    ]
    return "\n\n".join(block for block in blocks if block)


def in_full(status: StatusView) -> str:
    [view] = status.types
    blocks = [*status.preface(), "\n".join(view.summary(Reader.PERSON)), _calibration(view.calibration)]
    return "\n\n".join(block for block in blocks if block)


def _row(view: StandingView) -> Sequence[str]:
    return (
        view.action_type,
        "-" if view.approval_rate is None else f"{percent(view.approval_rate)} of {view.decided}",
        "-" if view.hit_rate is None else f"{percent(view.hit_rate)} of {view.graded}",
        "-" if view.brier is None else f"{view.brier:.3f}",
        view.mode(),
    )


def _calibration(buckets: Iterable[BucketView]) -> str:
    rows = list(_calibration_rows(buckets))
    return f"Calibration, over all grades:\n{_table(('SAID', 'CAME TRUE', 'GRADES', ''), rows)}" if rows else ""


def _calibration_rows(buckets: Iterable[BucketView]) -> Iterator[Sequence[str]]:
    for _, group in groupby(sorted(buckets, key=lambda bucket: bucket.low), key=lambda bucket: bucket.low):
        alike = list(group)
        graded = sum(bucket.graded for bucket in alike)
        said = sum(bucket.predicted * bucket.graded for bucket in alike) / graded
        came_true = sum(bucket.observed * bucket.graded for bucket in alike) / graded
        yield percent(said), percent(came_true), str(graded), ("#" * round(came_true * _BAR)).ljust(_BAR, ".")


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
