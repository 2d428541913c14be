"""The default controller beside on/off steering, on the reference model and on others where it does worse."""

from mcp_setpoint.rules.fleet.controller import Gains
from mcp_setpoint.rules.fleet.simulation import Plant, compare, score

PLANTS = {
    **{f"reference, delay {delay}": Plant(delay=delay) for delay in (1, 2, 3)},
    "10 agents": Plant(agents=10),
    "delay 12": Plant(delay=12),
    "slow and obedient (pull 0.02 to 0.03, delay 6)": Plant(pull=(0.02, 0.03), delay=6),
    "deaf (response 0.3), so that the target is out of reach": Plant(response=0.3),
    "slow and deaf (pull 0.01 to 0.016, response 0.06)": Plant(pull=(0.01, 0.016), response=0.06),
}

if __name__ == "__main__":
    print("| Plant | RMS error | on/off's | Ratio | Movement | on/off's | Ratio | Offset |")
    for name, plant in PLANTS.items():
        traces = compare(plant, Gains(), range(20))
        ours, theirs = (score(traces[key], plant.target) for key in ("pid", "on/off"))
        pairs = ((ours.rms_error, theirs.rms_error), (ours.movement, theirs.movement))
        cells = (f"{a:.3f} | {b:.3f} | {a / b:.2f}" for a, b in pairs)
        print(f"| {name} | {' | '.join(cells)} | {ours.offset:+.3f} |")
