"""Whether a record beats the required hit rate by more than luck, however often it is looked at.

The likelihood ratio against the required rate, averaged over all better rates, is a supermartingale for any
agent that is no better than required. By Ville's inequality, such an agent ever reaches 20 in at most one
history in 20.
"""

from math import exp, fsum, inf, log

STRONG = 20
_STEPS = 400  # an average over any fixed set of rates keeps the guarantee


def log_evidence(worth: float, grades: int, required: float) -> float:
    """In logarithms, since a long record would overflow. `worth` is the sum of the grades."""
    if not 0 < required < 1:
        return -inf
    shares = ((step + 0.5) / _STEPS for step in range(_STEPS))  # of the way from the required rate to 1
    ratios = [
        worth * (log(required + share * (1 - required)) - log(required)) + (grades - worth) * log(1 - share)
        for share in shares
    ]
    peak = max(ratios)
    return peak + log(fsum(exp(ratio - peak) for ratio in ratios) / _STEPS)


def is_strong(worth: float, grades: int, required: float) -> bool:
    return log_evidence(worth, grades, required) >= log(STRONG)
