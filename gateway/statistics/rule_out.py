"""How many normals can be cleared while almost no disease is missed."""

import math
from dataclasses import dataclass

import numpy as np

from gateway.statistics.estimate import Estimate, Scores, Truth

RESAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class Claim:
    """At most this many missed among 1,000 studies, at this prevalence."""

    misses_per_1000: float
    prevalence: float

    @property
    def miss_rate(self) -> float:
        """The share of diseased patients who may be cleared."""
        return min(self.misses_per_1000 / (1000 * self.prevalence), 1.0)

    @property
    def positives_needed(self) -> int:
        """With fewer, even missing none does not bound the miss rate with 95% confidence."""
        return math.ceil(math.log(0.05) / math.log(1 - self.miss_rate)) if self.miss_rate < 1 else 1


@dataclass(frozen=True, kw_only=True)
class RuleOutEstimate:
    threshold: float
    """Studies under it are cleared. Set on all the cases."""
    normals_cleared: Estimate
    misses_per_1000: Estimate


def _threshold(ordered_cases: Scores, miss_rate: float) -> float:
    """A new case falls under the k-th lowest of n with chance k / (n + 1)."""
    rank = int(miss_rate * (len(ordered_cases) + 1))
    return float(ordered_cases[min(max(rank, 1), len(ordered_cases)) - 1])


def estimate_rule_out(truth: Truth, scores: Scores, claim: Claim) -> RuleOutEstimate:
    """Each resample sets its threshold on two thirds of the cases, and is judged on the rest.

    Normals never set a threshold, so all of them judge it. Needs two cases and a normal.
    """
    rng = np.random.default_rng(0)
    cases, normals = np.sort(scores[truth]), np.sort(scores[~truth])
    sets_it = np.arange(len(cases)) < len(cases) * 2 // 3
    cleared, misses = [], []
    for _ in range(RESAMPLES):
        rng.shuffle(sets_it)
        threshold = _threshold(cases[sets_it], claim.miss_rate)
        cleared.append(np.searchsorted(normals, threshold) / len(normals))
        misses.append(np.mean(cases[~sets_it] < threshold) * claim.prevalence * 1000)
    return RuleOutEstimate(
        threshold=_threshold(cases, claim.miss_rate),
        normals_cleared=_summary(np.array(cleared)),
        misses_per_1000=_summary(np.array(misses)),
    )


def _summary(draws: Scores) -> Estimate:
    return Estimate(float(draws.mean()), *np.percentile(draws, [2.5, 97.5]).tolist())
