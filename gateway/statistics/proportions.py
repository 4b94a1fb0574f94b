"""Sensitivity, specificity, predictive values, and tests on counts."""

import math
from statistics import NormalDist

from scipy.special import bdtr

from gateway.statistics.estimate import Estimate, Z


def proportion(hits: int, total: int) -> Estimate | None:
    """With Wilson's interval. None without a total."""
    if not total:
        return None
    share = hits / total
    centre = (hits + Z**2 / 2) / (total + Z**2)
    margin = Z * math.sqrt(total * share * (1 - share) + Z**2 / 4) / (total + Z**2)
    return Estimate(share, max(min(centre - margin, share), 0), min(max(centre + margin, share), 1))


def predictive_value(
    right: int, own_total: int, wrong: int, other_total: int, prior: float
) -> Estimate | None:
    """The chance that a call is right, given the `prior` of its class, with a logit interval.

    For PPV: true positives of all cases, false positives of all controls, and the prevalence.
    For NPV the classes swap. An empty cell gets half a count for the interval's sake.
    """
    if not (own_total and other_total and right + wrong):
        return None
    weights = prior * right / own_total, (1 - prior) * wrong / other_total
    value = weights[0] / sum(weights)
    pad = 0.5 if 0 in (right, wrong, own_total - right, other_total - wrong) else 0.0
    a, n, b, m = right + pad, own_total + 2 * pad, wrong + pad, other_total + 2 * pad
    odds = prior / (1 - prior) * (a / n) / (b / m)
    spread = math.exp(Z * math.sqrt(1 / a - 1 / n + 1 / b - 1 / m))
    low, high = (each / (1 + each) for each in (odds / spread, odds * spread))
    return Estimate(value, min(low, value), max(high, value))


def cases_needed(observed: float, target: float) -> int | None:
    """How many cases would tell `observed` from `target`, with 80% power. None if equal."""
    if observed == target:
        return None
    spread = Z * math.sqrt(target * (1 - target))
    spread += NormalDist().inv_cdf(0.8) * math.sqrt(observed * (1 - observed))
    return math.ceil((spread / (observed - target)) ** 2)


def mcnemar(only_old: int, only_new: int) -> float:
    """The exact two-sided p-value, from the cases that just one of two packs got right."""
    changed = only_old + only_new
    return min(2 * float(bdtr(min(only_old, only_new), changed, 0.5)), 1.0) if changed else 1.0
