"""The words of each nudge. They are made of the owner's text and of counts, never of anything an agent wrote."""

from mcp_setpoint.rules.fleet.fleet import Fleet
from mcp_setpoint.rules.fleet.observation import Observation


def _graded(intensity: float, *wordings: str) -> str:
    return wordings[min(int(intensity * len(wordings)), len(wordings) - 1)]


def for_drift(fleet: Fleet, intensity: float, frame_number: int) -> str:
    outside = "a piece of code, a data set or an event outside the fleet"
    target = fleet.towards[frame_number % len(fleet.towards)] if fleet.towards else outside
    return _graded(
        intensity,
        f"If it fits, tie your next item to {target}.",
        f"Much of the work only answers other work. Base your next item on {target}.",
        f"Stop answering each other. Your next item must be about {target}.",
    )


def for_imbalance(seen: Observation, intensity: float) -> str:
    mean = sum(seen.channels.values()) / len(seen.channels)
    by_use = sorted(seen.channels, key=seen.channels.__getitem__)
    coldest = ", ".join([name for name in by_use if seen.channels[name] < mean][:3] or by_use[:3])
    return _graded(
        intensity,
        f"If you have a choice, take a quiet channel: {coldest}.",
        f"Some channels are neglected. Put your next item in one of: {coldest}.",
        f"Leave the busy channels. Your next item must go in one of: {coldest}.",
    )


def for_convergence(goal: str, convergence: float) -> str:
    if convergence >= 1:
        return f"The work on {goal} is complete. Add nothing more to it."
    return _graded(
        convergence,
        f"Explore: try different approaches to {goal}.",
        f"Converge: compare the approaches to {goal}, and build on the best.",
        f"Ship: finish what is open on {goal}, and start nothing new.",
    )


def for_haste(intensity: float) -> str:
    return _graded(
        intensity,
        "Output is above its target. Prefer fewer, better items.",
        "Ease off: add an item only if it brings something new.",
        "Ease off hard: add nothing in this frame unless it is needed.",
    )


def for_lull(seen: Observation, goal_is_met: bool, intensity: float) -> str:
    findings = {
        f"stalled agents: {seen.stalled}": seen.stalled,
        f"items with errors: {seen.errors}": seen.errors,
        "the goal is exhausted": goal_is_met,
    }
    diagnosis = "; ".join(text for text, found in findings.items() if found) or "no cause shows"
    step = _graded(intensity, "Take up an open task if you can.", "Take up an open task, or say what is in your way.")
    return f"Output is below its target ({diagnosis}). {'Ask for a new goal.' if goal_is_met else step}"
