"""An evaluation as tables. Each row names its answer key."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gateway.labels.sheet import write_rows
from gateway.labels.table import LABELS
from gateway.qa.accuracy import Accuracy
from gateway.qa.cohort import Cohort
from gateway.qa.evaluation import Candidate, Evaluation, GridCell, Group
from gateway.qa.localisation import HIT_OVERLAP
from gateway.qa.presentation.document import Section
from gateway.qa.scoresheet import Scoresheet

_ACCURACY = ("Label", "Positives", "Negatives", "AUROC", "Sensitivity", "Specificity", "Answer key")


def sections(evaluation: Evaluation) -> Iterator[Section]:
    yield _images(evaluation)
    yield Section(
        "Accuracy",
        ["On the scored images, with 95% intervals."],
        _ACCURACY,
        _accuracy_rows(evaluation.labels),
    )
    yield _verdicts(evaluation)
    for column, groups in evaluation.subgroups.items():
        yield from _subgroups(column, groups)
    for factor, grids in evaluation.confounders.items():
        yield _confounder(factor, grids)
    if evaluation.candidate:
        yield _candidate(evaluation.candidate)
    if evaluation.localisation:
        yield _localisation(evaluation)
    if evaluation.readers:
        yield from _readers(evaluation)


def counts_sentence(counts: Mapping[str, int]) -> str:
    return (
        "{images} images: {scored} scored, {refused} refused, {failed} failed, "
        "{trained_on} left out as training data."
    ).format_map(counts)


def _images(evaluation: Evaluation) -> Section:
    reasons = Counter((each.fate, each.reason) for each in evaluation.not_scored)
    first_rows = {(each.fate, each.reason): each.row for each in reversed(evaluation.not_scored)}
    return Section(
        f"{evaluation.pack} on {evaluation.device}, thresholds: {evaluation.thresholds}",
        [counts_sentence(evaluation.counts), *evaluation.notes],
        ("Images", "Fate", "First row", "Reason"),
        [(count, cause[0], first_rows[cause], cause[1]) for cause, count in reasons.most_common()],
    )


def _accuracy_rows(labels: Mapping[str, Accuracy]) -> list[tuple[object, ...]]:
    return [
        (label, a.positives, a.negatives, a.auroc, a.sensitivity, a.specificity, a.answer_key)
        for label, a in labels.items()
        if a.positives or a.negatives
    ]


def _verdicts(evaluation: Evaluation) -> Section:
    def verdict(accuracy: Accuracy) -> str:
        needs = {"positives": accuracy.positives_needed, "negatives": accuracy.negatives_needed}
        missing = " and ".join(f"{count} {kind}" for kind, count in needs.items() if count)
        return f"{accuracy.verdict}: needs {missing}" if missing else accuracy.verdict

    claim = evaluation.hypothesis
    return Section(
        "Verdicts",
        [
            f"Hypothesis: sensitivity above {claim.sensitivity:g} and specificity above "
            f"{claim.specificity:g}. PPV and NPV are at a prevalence of {claim.prevalence:g}."
        ],
        ("Label", "Verdict", "PPV", "NPV", "Positives not scored", "Answer key"),
        [
            (label, verdict(each), each.ppv, each.npv, each.positives_not_scored, each.answer_key)
            for label, each in evaluation.labels.items()
        ],
    )


def _subgroups(column: str, groups: Mapping[str, Group]) -> Iterator[Section]:
    header = (column, "Images", "Scored", "Refused", "Failed", "Training data")
    counts = [(value, *group.counts.values()) for value, group in groups.items()]
    yield Section(f"Images by {column}", header=header, rows=counts)
    rows = [
        (value, *row) for value, group in groups.items() for row in _accuracy_rows(group.labels)
    ]
    yield Section(f"Accuracy by {column}", header=(column, *_ACCURACY), rows=rows)


def _confounder(factor: str, grids: Mapping[str, list[GridCell]]) -> Section:
    word = {True: "with", False: "without"}
    return Section(
        f"Confounder: {factor}",
        ["A pack that reads the factor, not the disease, does worst where only negatives have it."],
        ("Label", "Positives", "Negatives", "AUROC", "Answer key"),
        [
            (
                label,
                f"{cell.positives} {word[cell.positives_have_it]}",
                f"{cell.negatives} {word[cell.negatives_have_it]}",
                cell.auroc,
                cell.answer_key,
            )
            for label, cells in grids.items()
            for cell in cells
        ],
    )


def _candidate(candidate: Candidate) -> Section:
    return Section(
        f"Candidate: {candidate.pack}",
        [
            counts_sentence(candidate.counts),
            "On images that both packs scored. Lost: right before, wrong now. Gained: the reverse.",
        ],
        (
            *("Label", "Images", "AUROC change", "DeLong p", "Positives lost, gained", "McNemar p"),
            *("Negatives lost, gained", "McNemar p", "Answer key"),
        ),
        [
            (
                *(label, each.cases, each.auroc_change, each.delong_p),
                *(f"{each.positives_lost}, {each.positives_gained}", each.sensitivity_mcnemar_p),
                *(f"{each.negatives_lost}, {each.negatives_gained}", each.specificity_mcnemar_p),
                each.answer_key,
            )
            for label, each in candidate.labels.items()
        ],
    )


def _localisation(evaluation: Evaluation) -> Section:
    return Section(
        "Localisation",
        [
            f"A hit shares {HIT_OVERLAP:.0%} of the smaller region. "
            "For a sign it must also bear that sign's name; for abnormal, any."
        ],
        (
            *("Label", "Drawn", "Hit rate", "Dice", "Unmatched per drawn image"),
            *("False per normal image", "Answer key"),
        ),
        [
            (
                *(
                    label,
                    each.drawn_regions,
                    each.hit_rate,
                    each.dice,
                    each.unmatched_per_drawn_image,
                ),
                *(each.false_regions_per_normal_image, each.answer_key),
            )
            for label, each in evaluation.localisation.items()
        ],
    )


def _readers(evaluation: Evaluation) -> Iterator[Section]:
    studies = evaluation.readers.items()
    yield Section(
        "Readers' agreement",
        header=("Label", "Fleiss' kappa", "Images with no answer", "Answer key"),
        rows=[(label, s.fleiss_kappa, s.unsettled, s.answer_key) for label, s in studies],
    )
    yield Section(
        "Readers",
        ["A reader who helped to write the answer key is flattered by it."],
        ("Label", "Reader", "Images", "Sensitivity", "Specificity", "Answer key"),
        [
            (label, reader, point.cases, point.sensitivity, point.specificity, study.answer_key)
            for label, study in studies
            for reader, point in study.points.items()
        ],
    )


def save_scores(path: Path, cohort: Cohort, sheet: Scoresheet) -> None:
    labels = [label for label in LABELS if not np.isnan(sheet.scores[label]).all()]

    def cells(row: int) -> Iterator[object]:
        case = cohort.cases[row]
        yield from (
            case.row.line,
            case.key,
            sheet.fates[row],
            sheet.reasons[row],
            cohort.key_of([row]),
        )
        for label in labels:
            yield int(case.labels[label]) if label in case.labels else None
            yield None if np.isnan(score := sheet.scores[label][row]) else round(float(score), 6)

    names = (name for label in labels for name in (label, f"{label}_score"))
    header = ("row", "case", "fate", "reason", "answer_key", *names)
    write_rows(path, header, (list(cells(row)) for row in range(sheet.size)))
