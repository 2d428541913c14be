"""How often luck gets an agent recommended: by the plain thresholds, and with strong evidence as well."""

import random
from math import inf
from statistics import median_low

from mcp_setpoint.rules.autonomy.policy import Action, Policy
from mcp_setpoint.rules.autonomy.standing import Grade, Mark, Record, Standing, Tally, assess, bucket_of

HISTORIES, OUTCOMES = 5_000, 100
POLICY = Policy(actions={"pause": Action()})
WINDOW = POLICY.eligibility.window
APPROVALS = (True,) * WINDOW  # so that only the conditions on grades decide


def first_recommended(rate: float, dice: random.Random) -> tuple[float, float]:
    """After how many outcomes one history is first eligible, and first strong; infinity for never."""
    marks: tuple[Mark, ...] = ()
    hits, eligible_at = 0, inf
    for outcomes in range(1, OUTCOMES + 1):
        hit = dice.random() < rate
        hits, marks = hits + hit, (Mark(rate, Grade.HIT if hit else Grade.MISS), *marks)[:WINDOW]
        tally = Tally(bucket_of(rate), outcomes, hits, rate * outcomes)
        eligibility = assess(POLICY, Standing("pause", Record(APPROVALS, marks, (tally,))))
        if eligibility.eligible:
            eligible_at = min(eligible_at, outcomes)
        if eligibility.strong:
            return eligible_at, outcomes
    return eligible_at, inf


def summary(firsts: tuple[float, ...]) -> str:
    share, middle = sum(first < inf for first in firsts) / len(firsts), median_low(firsts)
    return f"{share:>12.2%}{'-' if middle == inf else middle:>8}"


def main() -> None:
    dice = random.Random(1)
    print(f"{'right':<6}{'eligible':>12}{'median':>8}{'strong':>12}{'median':>8}")
    for rate in (0.7, 0.8, 0.95):
        eligible, strong = zip(*(first_recommended(rate, dice) for _ in range(HISTORIES)), strict=True)
        print(f"{rate:<6.0%}{summary(eligible)}{summary(strong)}", flush=True)


if __name__ == "__main__":
    main()
