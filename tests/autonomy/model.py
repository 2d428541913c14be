"""The autonomy loop at its plainest: lists, scanned afresh for every answer. It shares no code with the engine."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import mean
from zoneinfo import ZoneInfo

WORTH = {"hit": 1, "partial": 0.5, "miss": 0}
DECLARED = ("pause", "pay")  # pay spends money
WINDOW, MIN_DECISIONS, MIN_GRADES, STREAK = 4, 2, 2, 2  # small, so that short histories fill them
UNGRADED = ("unknown", "taken", "disputed")


class RefusalError(Exception):
    pass


def require(condition):
    if not condition:
        raise RefusalError


@dataclass(eq=False)
class Entry:
    kind: str
    arguments: dict
    workspace: str
    probability: float
    wait: timedelta | None  # from taking; or else `due` is given
    due: datetime | None
    checked: bool
    id: str = ""
    state: str = ""
    reasons: list = field(default_factory=list)
    lapses: datetime | None = None
    by: str | None = None
    cleared_at: datetime | None = None
    owed: datetime | None = None
    grade: str | None = None
    confirmed: bool = False
    misread: bool = False
    approved: bool = False  # the owner's last word on it
    seen: bool = False  # its miss or dispute stood when the owner reset the breaker

    @property
    def ran_and_failed(self):
        return self.state == "failed" and self.arguments["campaign"] == "fail"

    @property
    def fault(self):
        return self.state == "disputed" or (self.state, self.grade) == ("graded", "miss")


class Model:
    def __init__(self, now):
        self.now, self.zone, self.interlock, self.unapplied = now, "UTC", None, False
        self.entries, self.decided, self.graded, self.acts = [], [], [], []
        self.story = []  # each filing and each of the owner's decisions
        self.caps, self.tripped = {}, set()

    def of(self, kind, *states):
        return [e for e in self.entries if e.kind == kind and e.state in states]

    def twins(self, entry, *states):
        return [e for e in self.of(entry.kind, *states) if e.arguments == entry.arguments and e is not entry]

    def grades(self, kind, *states):
        return [e for e in self.graded if e.kind == kind and e.state in states]

    def forbidden(self, kind):
        return (kind, self.interlock) == ("pause", "forbid")

    def promotable(self, kind):
        return kind not in ("pay", "forecast") and not (kind == "pause" and self.interlock)

    def overdue(self, kind):
        return sum(self.now - e.owed > timedelta(days=3) for e in self.of(kind, "taken", "open", "disputed"))

    def used_today(self, kind):
        zone = ZoneInfo(self.zone)
        days = [e.cleared_at.astimezone(zone).date() for e in self.entries if (e.kind, e.by) == (kind, "autonomy")]
        return sum(day == self.now.astimezone(zone).date() for day in days)

    def standing(self, kind):
        voided = [e for e in self.decided if e.state == "void" and not e.owed]
        approvals = [e.approved for e in self.decided if e.kind == kind and e not in voided][-WINDOW:]
        counted = self.grades(kind, "graded")[-WINDOW:]
        hit_rate = mean(WORTH[e.grade] for e in counted) if counted else None
        trusted = len(approvals) >= MIN_DECISIONS and mean(approvals) >= 0.9 and all(approvals[-STREAK:])
        right = len(counted) >= MIN_GRADES and hit_rate >= 0.8
        clean = not any(e.fault for e in self.grades(kind, "graded", "disputed")[-STREAK:]) and not self.overdue(kind)
        return {
            "decided": len(approvals),
            "approval_rate": mean(approvals) if approvals else None,
            "graded": len(counted),
            "hit_rate": hit_rate,
            "brier": mean((e.probability - WORTH[e.grade]) ** 2 for e in counted) if counted else None,
            "unconfirmed": sum(not e.confirmed for e in counted),
            "eligible": kind in DECLARED and self.promotable(kind) and trusted and right and clean,
            "promotable": self.promotable(kind),
            "tripped": kind in self.tripped,
            "overdue": self.overdue(kind),
            "used_today": self.used_today(kind),
            "daily_cap": self.caps.get(kind),
        }

    def approved_after(self, failed):
        since = self.story[self.story.index(failed) :]
        return any(e.approved and e in since for e in self.twins(failed, *{e.state for e in self.entries}))

    def holds(self, entry, repeated):
        def alike(other):
            return (other.kind, other.arguments) == (entry.kind, entry.arguments)

        kind = entry.kind
        rules = {
            "policy_unapplied": self.unapplied,
            "undeclared": kind not in DECLARED,
            "never_promotable": not self.promotable(kind),
            "not_promoted": kind not in self.caps,
            "tripped": kind in self.tripped,
            "overdue_grades": self.overdue(kind),
            "unknown_action": self.of(kind, "unknown"),
            "no_reading": any(e.misread for e in self.of(kind, "taken")),
            "repeat": self.twins(entry, *repeated),
            "rejected_before": [e.approved for e in self.decided if alike(e)][-1:] == [False],
            "retry": any(
                not self.approved_after(failed) for failed in self.entries if alike(failed) and failed.ran_and_failed
            ),
            "out_of_bounds": kind == "pause" and entry.arguments.get("hours", 0) > 48,
            "daily_cap": kind in self.caps and self.used_today(kind) >= self.caps[kind],
        }
        return [rule for rule, applies in rules.items() if applies]

    def file(self, entry):
        waiting = [e for e in self.twins(entry, "pending", "cleared") if e.workspace == entry.workspace]
        if self.forbidden(entry.kind):
            entry.state, entry.reasons = "refused", ["forbidden"]
        elif waiting:
            return waiting[0]
        elif entry.kind == "forecast":
            entry.reasons = ["forecast"]
            self.begin(entry, "open")
        elif holds := self.holds(entry, repeated=("cleared", *UNGRADED)):
            entry.state, entry.reasons, entry.lapses = "pending", holds, self.now + timedelta(days=7)
        else:
            entry.reasons = ["promoted"]
            self.clear(entry, "autonomy", timedelta(minutes=10))
        self.entries.append(entry)
        self.story.append(entry)
        return entry

    def clear(self, entry, by, span):
        entry.state, entry.by, entry.cleared_at, entry.lapses = "cleared", by, self.now, self.now + span

    def begin(self, entry, state):
        entry.state = state
        entry.owed = entry.due = entry.due or self.now + entry.wait

    def wait(self, span):
        self.now += span
        for entry in self.entries:
            if entry.state in ("pending", "cleared") and self.now >= min(entry.lapses, entry.due or entry.lapses):
                entry.state = "expired"

    def approve(self, entry):
        require(entry.state == "pending" and not self.forbidden(entry.kind))
        self.clear(entry, "owner", timedelta(days=3))
        self.decide(entry, approved=True)

    def reject(self, entry):
        require(entry.state in ("pending", "cleared"))
        entry.state = "rejected"
        self.decide(entry, approved=False)

    def decide(self, entry, approved):
        entry.approved = approved
        if not approved and entry.by == "owner":
            entry.by = None
        self.decided = [e for e in self.decided if e is not entry] + [entry]
        self.story.append(entry)

    def take(self, entry, workspace):
        require(entry.state == "cleared" and entry.workspace == workspace)
        holds = set(self.holds(entry, repeated=UNGRADED)) - {"daily_cap"}
        from_the_future = entry.cleared_at - self.now > timedelta(minutes=10)
        if self.forbidden(entry.kind) or (entry.by == "autonomy" and (holds or from_the_future)):
            entry.state = "expired"
            raise RefusalError
        if entry.kind != "pause":
            return self.begin(entry, "taken")
        self.acts.append(entry.arguments)
        return self.begin(entry, {"fail": "failed", "crash": "unknown"}.get(entry.arguments["campaign"], "taken"))

    def settle(self, entry, taken):
        require(entry.state == "unknown")
        entry.state = "taken" if taken else "failed"

    def grade(self, entry, grade):
        if grade == "miss":
            require(entry.state in ("taken", "open", "disputed") or (entry.state == "graded" and not entry.fault))
        else:
            require(entry.state in ("taken", "open", "disputed") and self.now >= entry.due)
            require(not entry.checked or (entry.state == "disputed" and WORTH[grade] <= WORTH[entry.grade]))
        self.count(entry, grade)

    def count(self, entry, grade):
        entry.state, entry.grade, entry.confirmed = "graded", grade, False
        self.graded = [e for e in self.graded if e is not entry] + [entry]
        sinks = grade == "partial" and self.standing(entry.kind)["hit_rate"] < 0.8
        if (grade == "miss" or sinks) and entry.kind in self.caps and not entry.seen:
            self.tripped.add(entry.kind)

    def confirm(self, entry):
        require(entry.state == "graded" and not entry.confirmed)
        entry.confirmed = True

    def dispute(self, entry):
        require(entry.state == "graded")
        entry.state, entry.owed, entry.confirmed, entry.seen = "disputed", max(self.now, entry.due), False, False
        self.tripped |= {entry.kind} & self.caps.keys()

    def void(self, entry):
        require(entry.state in ("cleared", "taken", "open", "graded", "disputed"))
        if entry.state == "cleared":
            self.decide(entry, approved=False)
        entry.state = "void"

    def promote(self, kind, cap, force):
        require(self.promotable(kind) and kind in DECLARED)
        is_earned = self.standing(kind)["eligible"] and all(e.confirmed for e in self.of(kind, "graded"))
        require(force or is_earned or cap <= self.caps.get(kind, -1))
        if kind not in self.caps and any(e.fault and not e.seen for e in self.grades(kind, "graded", "disputed")[-3:]):
            self.tripped.add(kind)
        self.caps[kind] = cap

    def demote(self, kind):
        require(kind in self.caps)
        del self.caps[kind]

    def reset(self, kind):
        require(kind in self.tripped)
        self.tripped.remove(kind)
        for entry in self.of(kind, "graded", "disputed"):
            entry.seen = entry.fault
