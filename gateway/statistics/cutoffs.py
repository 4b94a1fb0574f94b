"""Ways to choose the score from which a study is flagged."""

import numpy as np

from gateway.statistics.estimate import Scores, Truth
from gateway.statistics.roc import curve


def _just_under(thresholds: Scores, index: int | np.intp) -> float:
    """Halfway to the next score down: the same decisions, with room on both sides."""
    return float(thresholds[index] + (thresholds[index - 1] if index else 0.0)) / 2


def youden(truth: Truth, scores: Scores) -> float:
    """The highest sum of sensitivity and specificity."""
    thresholds, sensitivity, specificity = curve(truth, scores)
    return _just_under(thresholds, np.argmax(sensitivity + specificity))


def for_sensitivity(truth: Truth, scores: Scores, target: float) -> float:
    """The highest threshold that reaches `target`."""
    thresholds, sensitivity, _ = curve(truth, scores)
    return _just_under(thresholds, np.flatnonzero(sensitivity >= target)[-1])


def highest_npv(truth: Truth, scores: Scores) -> float:
    """The fewest misses for each normal cleared, which is the same point at any prevalence."""
    thresholds, sensitivity, specificity = curve(truth, scores)
    missed = np.full(len(thresholds), np.inf)
    np.divide(1 - sensitivity, specificity, out=missed, where=specificity > 0)
    return _just_under(thresholds, np.flatnonzero(missed == missed.min())[-1])
