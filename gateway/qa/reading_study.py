"""How the readers do against the answer key, and against each other."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gateway.labels.readers import Readers
from gateway.qa.cohort import Cohort
from gateway.statistics.agreement import fleiss_kappa
from gateway.statistics.estimate import Estimate
from gateway.statistics.proportions import proportion


@dataclass(frozen=True, kw_only=True)
class ReaderPoint:
    cases: int
    sensitivity: Estimate | None
    specificity: Estimate | None


@dataclass(frozen=True, kw_only=True)
class ReadingStudy:
    answer_key: str
    fleiss_kappa: float | None
    unsettled: int
    """Cases that were read, but have no answer in the key."""
    points: dict[str, ReaderPoint]


def study_readers(
    cohort: Cohort, readers: Readers, rows: Iterable[int], label: str
) -> ReadingStudy | None:
    tallies, keyed = [], []
    right: dict[str, dict[bool, list[bool]]] = defaultdict(lambda: {True: [], False: []})
    for row in rows:
        case = cohort.cases[row]
        readings = readers.labels.get(case.key, {}).items()
        if answers := {reader: labels[label] for reader, labels in readings if label in labels}:
            tallies.append((sum(answers.values()), len(answers) - sum(answers.values())))
            if (truth := case.labels.get(label)) is not None:
                keyed.append(row)
                for reader, answer in answers.items():
                    right[reader][truth].append(answer == truth)
    if not tallies:
        return None
    return ReadingStudy(
        answer_key=cohort.key_of(keyed),
        fleiss_kappa=fleiss_kappa(np.array(tallies)),
        unsettled=len(tallies) - len(keyed),
        points={
            reader: ReaderPoint(
                cases=len(marks[True]) + len(marks[False]),
                sensitivity=proportion(sum(marks[True]), len(marks[True])),
                specificity=proportion(sum(marks[False]), len(marks[False])),
            )
            for reader, marks in sorted(right.items())
        },
    )
