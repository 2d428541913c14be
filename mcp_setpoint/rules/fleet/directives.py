"""The words of each nudge. They are made of the owner's text and of counts, never of anything that an agent wrote."""

from mcp_setpoint.rules.fleet.fleet import Fleet
from mcp_setpoint.rules.fleet.observation import Observation

NO_GOAL_LEFT = "The last goal has ended. Start nothing new on it."


def drift(fleet: Fleet, frame_number: int, urgency: float) -> str:
    """The mildest makes no claim, so it also serves to hold a reading that is on target."""
    target = "a piece of code, a data set or an event outside the fleet"
    if fleet.towards:
        target = fleet.towards[frame_number % len(fleet.towards)]
    return _graded(
        urgency,
        f"If it fits, tie your next item to {target}.",
        f"Too much of the work only answers other work. Base your next item on {target}.",
        f"Stop answering each other. Your next item must be about {target}.",
    )


def imbalance(seen: Observation, urgency: float) -> str:
    mean = sum(seen.channels.values()) / len(seen.channels)
    by_use = sorted(seen.channels, key=seen.channels.__getitem__)
    quiet = [name for name in by_use if seen.channels[name] < mean]
    if not quiet:
        return "Keep the work spread over the channels."
    quietest = ", ".join(quiet[:3])
    return _graded(
        urgency,
        f"If you have a choice, take a quiet channel: {quietest}.",
        f"Some channels are neglected. Put your next item in one of: {quietest}.",
        f"Leave the busy channels. Your next item must go in one of: {quietest}.",
    )


def convergence(goal: str, reading: float) -> str:
    if reading >= 1:
        return f"The work on {goal} is complete. Add nothing more to it."
    return _graded(
        reading,
        f"Explore: try different approaches to {goal}.",
        f"Converge: compare the approaches to {goal}, and build on the best.",
        f"Ship: finish what is open on {goal}, and start nothing new.",
    )


def new_goal(goal: str) -> str:
    return f"Leave the last goal. The fleet now works on {goal}."


def high_throughput(urgency: float) -> str:
    return _graded(
        urgency,
        "Output is above its target. Prefer fewer, better items.",
        "Ease off: add an item only if it brings something new.",
        "Ease off hard: add nothing in this frame unless it is needed.",
    )


def low_throughput(seen: Observation, has_no_goal_left: bool, urgency: float) -> str:
    causes = []
    if seen.stalled:
        causes.append(f"stalled agents: {seen.stalled}")
    if seen.errors:
        causes.append(f"items with errors: {seen.errors}")
    if has_no_goal_left:
        causes.append("the goal is exhausted")
        step = "Ask for a new goal."
    else:
        step = _graded(urgency, "Take up an open task if you can.", "Take up an open task, or say what is in your way.")
    diagnosis = "; ".join(causes) or "no cause shows"
    return f"Output is below its target ({diagnosis}). {step}"


def _graded(urgency: float, *wordings: str) -> str:
    """The wordings, mildest first, share the range from 0 to 1 equally."""
    index = min(int(urgency * len(wordings)), len(wordings) - 1)
    return wordings[index]
