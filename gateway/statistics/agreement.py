"""How well readers agree."""

import numpy as np
from numpy.typing import NDArray


def fleiss_kappa(counts: NDArray[np.int64]) -> float | None:
    """`counts` has a row for each image and a column for each answer, holding its readers.

    Images may have different numbers of readers. None if no two readers share an image, or if
    nobody ever gave another answer.
    """
    counts = counts[counts.sum(axis=1) > 1]
    if not len(counts):
        return None
    readers = counts.sum(axis=1)
    observed = np.mean((counts * (counts - 1)).sum(axis=1) / (readers * (readers - 1)))
    by_chance = np.sum((counts.sum(axis=0) / readers.sum()) ** 2)
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None
