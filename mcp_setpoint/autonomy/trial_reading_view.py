"""What `policy read` found."""

from dataclasses import dataclass

from mcp_setpoint.autonomy.trial_reading import TrialReading


@dataclass(frozen=True)
class ReadingView:
    sensor: str
    value: bool | int | float | str | None
    shown: str | None  # the value, as a grade's evidence gives it
    fault: str | None
    unapplied: str | None

    def text(self) -> str:
        return self.shown or f"{self.sensor} gave no reading. {self.fault}"


def reading_view(trial: TrialReading) -> ReadingView:
    reading = trial.reading
    if reading.value is None:
        return ReadingView(trial.sensor, None, None, reading.shown, trial.unapplied)
    return ReadingView(trial.sensor, reading.value, reading.shown, None, trial.unapplied)
