"""ROC curves, and DeLong's variance of the area under them."""

import math
from statistics import NormalDist

import numpy as np

from gateway.statistics.estimate import Estimate, Scores, Truth, Z


def _share_below(values: Scores, others: Scores) -> Scores:
    """For each value, the share of `others` under it. A tie counts half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(others))


def _placements(truth: Truth, scores: Scores) -> tuple[Scores, Scores]:
    cases, controls = scores[truth], scores[~truth]
    return _share_below(cases, controls), 1 - _share_below(controls, cases)


def _standard_error(cases: Scores, controls: Scores) -> float:
    """Infinite with a single case or control, whose spread is unknown."""
    if min(len(cases), len(controls)) < 2:
        return math.inf
    return math.sqrt(cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls))


def auroc(truth: Truth, scores: Scores) -> Estimate | None:
    """None without both a case and a control."""
    if truth.all() or not truth.any():
        return None
    cases, controls = _placements(truth, scores)
    area, margin = float(cases.mean()), Z * _standard_error(cases, controls)
    return Estimate(area, max(area - margin, 0.0), min(area + margin, 1.0))


def compare_aurocs(truth: Truth, old: Scores, new: Scores) -> tuple[Estimate, float]:
    """New less old on the same images, and the two-sided p-value of that difference."""
    pairs = zip(_placements(truth, new), _placements(truth, old), strict=True)
    cases, controls = (after - before for after, before in pairs)
    change, error = float(cases.mean()), _standard_error(cases, controls)
    p_value = 2 * NormalDist().cdf(-abs(change) / error) if error else float(change == 0)
    return Estimate(change, max(change - Z * error, -1.0), min(change + Z * error, 1.0)), p_value


def curve(truth: Truth, scores: Scores) -> tuple[Scores, Scores, Scores]:
    """Each distinct score, rising, and the sensitivity and specificity of flagging from it up."""
    thresholds = np.unique(scores)
    cases, controls = np.sort(scores[truth]), np.sort(scores[~truth])
    sensitivity = (len(cases) - np.searchsorted(cases, thresholds)) / len(cases)
    return thresholds, sensitivity, np.searchsorted(controls, thresholds) / len(controls)
