"""How a test message fared on each channel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrialView:
    channel: str
    delivered: bool
    fault: str | None


@dataclass(frozen=True)
class TrialsView:
    channels: list[TrialView]

    def text(self) -> str:
        return "\n".join(f"{it.channel}: {'sent.' if it.delivered else f'failed. {it.fault}'}" for it in self.channels)


def trials_view(faults: dict[str, str | None]) -> TrialsView:
    return TrialsView([TrialView(name, fault is None, fault) for name, fault in faults.items()])
