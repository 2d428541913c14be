"""`status` for the owner: a row for each action type, what each lacks, and how well the probabilities hold."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from mcp_setpoint.autonomy.views.status import BucketView, StandingView, StatusView

_BAR = 20


def glance(status: StatusView) -> str:
    if not status.types:
        return status.text()
    blocks = [
        *status.preface(),
        _table(("TYPE", "APPROVED", "HIT RATE", "BRIER", "MODE"), map(_row, status.types)),
        "\n".join(f"{view.action_type}: {concern}" for view in status.types for concern in view.concerns()),
        _calibration(bucket for view in status.types for bucket in view.calibration),
        "`mcp-setpoint status TYPE` shows one type in full.",
    ]
    return "\n\n".join(block for block in blocks if block)


def in_full(status: StatusView) -> str:
    [view] = status.types
    blocks = [*status.preface(), "\n".join(view.summary()), _calibration(view.calibration)]
    return "\n\n".join(block for block in blocks if block)


def _row(view: StandingView) -> Sequence[str]:
    return (
        view.action_type,
        "-" if view.approval_rate is None else f"{view.approval_rate:.0%} of {view.decided}",
        "-" if view.hit_rate is None else f"{view.hit_rate:.0%} of {view.graded}",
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
        yield f"{said:.0%}", f"{came_true:.0%}", str(graded), ("#" * round(came_true * _BAR)).ljust(_BAR, ".")


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
