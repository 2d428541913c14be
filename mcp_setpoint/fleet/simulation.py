"""Controllers side by side on a model, drawn in text."""

from dataclasses import dataclass

from mcp_setpoint.rules.fleet.simulation import FRAMES, ROOM_TARGET, SETTLED_FROM, STEP_AT, Plant, Trace, score

_WIDTH, _HEIGHT = 66, 4  # in characters, each of two dots by four
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # Braille, by column and from the bottom


@dataclass(frozen=True)
class RunView:
    controller: str
    rms_error: float
    movement: float
    offset: float
    values: list[float]  # of the first seed
    outputs: list[float]


@dataclass(frozen=True)
class SimulationView:
    plant: Plant
    seeds: int
    fleet: list[RunView]
    heater: list[RunView]

    def text(self) -> str:
        plant = self.plant
        pull_before, pull_after = plant.pull
        lines = [
            f"A model, not a live fleet: {plant.agents} agents, {FRAMES} frames, a delay of {plant.delay}.",
            f"The pull inwards steps from {pull_before:g} to {pull_after:g} at frame {STEP_AT}.",
            f"Drawn: the self-referential share (target {plant.target:g}), and below it the intensity.",
            f"Figures: over {self.seeds} seeds, from frame {SETTLED_FROM}.",
            "Movement is the mean change of intensity in a frame, and offset the error that lasts.",
            "pid is the controller that steers your fleet; the others are for comparison.",
        ]
        top = min(2 * plant.target, 1) or 1
        for run in self.fleet:
            fits = max(run.values[SETTLED_FROM:]) <= top
            lines += _drawn(run, low=0, high=top if fits else 1)
        lines.append(f"\nThe textbook case: a heater, and a room that should be at {ROOM_TARGET:g} °C.")
        for run in self.heater:
            lines += _drawn(run, low=16, high=24)
        return "\n".join(lines)


def simulation_view(plant: Plant, fleet: dict[str, list[Trace]], heater: dict[str, list[Trace]]) -> SimulationView:
    return SimulationView(plant, len(fleet["pid"]), _runs(fleet, plant.target), _runs(heater, ROOM_TARGET))


def _runs(by_controller: dict[str, list[Trace]], target: float) -> list[RunView]:
    runs = []
    for controller, traces in by_controller.items():
        scored = score(traces, target)
        values = [round(value, 4) for value in traces[0].values]
        outputs = [round(output, 4) for output in traces[0].outputs]
        runs.append(RunView(controller, scored.rms_error, scored.movement, scored.offset, values, outputs))
    return runs


def _drawn(run: RunView, low: float, high: float) -> list[str]:
    heading = (
        f"\n{run.controller:<14}RMS error {run.rms_error:.3f}   movement {run.movement:.3f}   offset {run.offset:+.3f}"
    )
    labels = [f"{high:g}", *[""] * (_HEIGHT - 2), f"{low:g}"]
    rows = [f"{label:>5} ┤{row}" for label, row in zip(labels, _plot(run.values, low, high, _HEIGHT), strict=True)]
    return [heading, *rows, f"{'u':>5} ┤{_plot(run.outputs, 0, 1, 1)[0]}"]


def _plot(values: list[float], low: float, high: float, height: int) -> list[str]:
    """Each column of dots spans the lowest to the highest value that it covers, so no swing is averaged away."""
    cells = [[0] * _WIDTH for _ in range(height)]
    top = 4 * height - 1
    for x in range(2 * _WIDTH):
        first = x * len(values) // (2 * _WIDTH)
        last = (x + 1) * len(values) // (2 * _WIDTH)
        covered = values[first : last + 1]
        levels = [min(max(round((value - low) / (high - low) * top), 0), top) for value in covered]
        for y in range(min(levels), max(levels) + 1):
            cells[height - 1 - y // 4][x // 2] |= _DOTS[x % 2][y % 4]
    return ["".join(chr(0x2800 + cell) for cell in row) for row in cells]
