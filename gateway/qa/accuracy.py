"""How well one label's scores match the answer key."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gateway.results import FLAGGING_POINT
from gateway.statistics.estimate import Estimate, Scores, Truth
from gateway.statistics.proportions import cases_needed, mcnemar, predictive_value, proportion
from gateway.statistics.roc import auroc, compare_aurocs


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    sensitivity: float = 0.93
    specificity: float = 0.70
    prevalence: float = 0.05


class Verdict(StrEnum):
    MET = "met"
    """Both intervals lie wholly above their targets."""
    NOT_MET = "not met"
    """An interval lies wholly below its target."""
    TOO_FEW = "too few cases"
    NOT_ASSESSED = "not assessed"


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    answer_key: str
    positives: int
    negatives: int
    positives_not_scored: int
    auroc: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None
    verdict: Verdict
    positives_needed: int | None
    negatives_needed: int | None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Of two packs, on the cases that both scored."""

    answer_key: str
    cases: int
    auroc: Estimate | None
    candidate_auroc: Estimate | None
    auroc_change: Estimate
    delong_p: float
    positives_lost: int
    positives_gained: int
    sensitivity_mcnemar_p: float
    negatives_lost: int
    negatives_gained: int
    specificity_mcnemar_p: float


def usable(truth: Scores, scores: Scores) -> tuple[Truth, Scores]:
    """The cases that have both a label and a score."""
    known = ~np.isnan(truth + scores)
    return truth[known] == 1, scores[known]


def measure(
    labels: Scores, all_scores: Scores, hypothesis: Hypothesis, answer_key: str, *, assessed: bool
) -> Accuracy:
    truth, scores = usable(labels, all_scores)
    flagged = scores >= FLAGGING_POINT
    positives, negatives = int(truth.sum()), int((~truth).sum())
    found, cleared = int((flagged & truth).sum()), int((~flagged & ~truth).sum())
    sensitivity, specificity = proportion(found, positives), proportion(cleared, negatives)
    claims = ((sensitivity, hypothesis.sensitivity), (specificity, hypothesis.specificity))
    if not assessed:
        verdict = Verdict.NOT_ASSESSED
    elif any(seen and seen.high < target for seen, target in claims):
        verdict = Verdict.NOT_MET
    elif all(seen and seen.low > target for seen, target in claims):
        verdict = Verdict.MET
    else:
        verdict = Verdict.TOO_FEW
    needed = [_needed(*claim) if verdict is Verdict.TOO_FEW else None for claim in claims]
    prevalence = hypothesis.prevalence
    return Accuracy(
        answer_key=answer_key,
        positives=positives,
        negatives=negatives,
        positives_not_scored=int((labels == 1).sum()) - positives,
        auroc=auroc(truth, scores),
        sensitivity=sensitivity,
        specificity=specificity,
        ppv=predictive_value(found, positives, negatives - cleared, negatives, prevalence),
        npv=predictive_value(cleared, negatives, positives - found, positives, 1 - prevalence),
        verdict=verdict,
        positives_needed=needed[0],
        negatives_needed=needed[1],
    )


def _needed(seen: Estimate | None, target: float) -> int | None:
    """With no case yet, as many as a faultless pack would need."""
    return None if seen and seen.low > target else cases_needed(seen.value if seen else 1, target)


def compare(labels: Scores, old: Scores, new: Scores, answer_key: str) -> Comparison | None:
    both = ~np.isnan(labels + old + new)
    truth, old, new = labels[both] == 1, old[both], new[both]
    if truth.all() or not truth.any():
        return None
    was_right, is_right = ((scores >= FLAGGING_POINT) == truth for scores in (old, new))
    positives, negatives = (
        (int((group & was_right & ~is_right).sum()), int((group & is_right & ~was_right).sum()))
        for group in (truth, ~truth)
    )
    change, p_value = compare_aurocs(truth, old, new)
    return Comparison(
        answer_key=answer_key,
        cases=len(truth),
        auroc=auroc(truth, old),
        candidate_auroc=auroc(truth, new),
        auroc_change=change,
        delong_p=p_value,
        positives_lost=positives[0],
        positives_gained=positives[1],
        sensitivity_mcnemar_p=mcnemar(*positives),
        negatives_lost=negatives[0],
        negatives_gained=negatives[1],
        specificity_mcnemar_p=mcnemar(*negatives),
    )
