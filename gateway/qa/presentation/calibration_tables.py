"""A calibration as a table."""

from gateway.qa.calibration import FEWEST_CASES, FOLDS, FlaggingCalibration, RuleOutCalibration
from gateway.qa.presentation.document import Section
from gateway.statistics.rule_out import RESAMPLES


def section(calibration: FlaggingCalibration | RuleOutCalibration) -> Section:
    if isinstance(calibration, RuleOutCalibration):
        return _rule_out(calibration)
    return Section(
        "Flagging thresholds",
        [
            f"Sensitivity and specificity are of cases that did not set the threshold "
            f"({FOLDS} folds, by patient).",
            f"A label needs {FEWEST_CASES} positives and {FEWEST_CASES} negatives, or it keeps the "
            "pack's threshold. No sign is flagged in a study under the abnormal threshold.",
        ],
        (
            "Label",
            "Positives",
            "Negatives",
            "Threshold",
            "Sensitivity",
            "Specificity",
            "Answer key",
        ),
        [
            (
                *(label, each.positives, each.negatives, each.threshold or "too few cases"),
                *(each.sensitivity, each.specificity, each.answer_key),
            )
            for label, each in calibration.labels.items()
        ],
    )


def _rule_out(calibration: RuleOutCalibration) -> Section:
    claim = calibration.claim
    verdict = (
        f"{calibration.best} clears the most normals."
        if calibration.thresholds
        else f"Too few positives to support the claim: it needs {calibration.positives_needed}."
    )
    return Section(
        "Ruling out normals",
        [
            f"Claim: at most {claim.misses_per_1000:g} missed per 1,000 studies, at a "
            f"prevalence of {claim.prevalence:g}. There are {calibration.positives} abnormal and "
            f"{calibration.negatives} normal cases.",
            f"Means and 95% ranges of {RESAMPLES:,} resamples, each judged on cases that did "
            "not set its threshold.",
            verdict,
        ],
        ("Study score", "Threshold", "Normals cleared", "Misses per 1,000", "Answer key"),
        [
            (
                kind,
                each.threshold,
                each.normals_cleared,
                each.misses_per_1000,
                calibration.answer_key,
            )
            for kind, each in calibration.study_scores.items()
        ],
    )
