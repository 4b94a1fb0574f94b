"""Whether reported regions lie where readers drew theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import cv2
import numpy as np

from gateway.imaging.geometry import Floats, Mask, dice
from gateway.labels.regions import DrawnRegion
from gateway.qa.cohort import Cohort
from gateway.qa.scoresheet import Fate, Scoresheet
from gateway.results import ABNORMAL, Sign
from gateway.statistics.estimate import Estimate
from gateway.statistics.proportions import proportion

HIT_OVERLAP = 0.25
"""Two regions meet if they share this much of the smaller one."""

_GRID = 256


@dataclass(frozen=True, kw_only=True)
class Localisation:
    answer_key: str
    drawn_regions: int
    hit_rate: Estimate | None
    dice: float
    """The mean over images with a drawn region."""
    unmatched_per_drawn_image: float
    """An upper bound on false regions, since readers seldom draw everything."""
    false_regions_per_normal_image: float | None


def _filled(points: Floats) -> Mask:
    mask = np.zeros((_GRID, _GRID), np.uint8)
    cv2.fillPoly(mask, [(points * _GRID).astype(np.int32)], (1,))
    return mask.view(bool)


def _meet(one: Mask, other: Mask) -> bool:
    smaller = max(min(int(np.count_nonzero(each)) for each in (one, other)), 1)
    return bool(np.count_nonzero(one & other) >= HIT_OVERLAP * smaller)


def localise(
    cohort: Cohort, sheet: Scoresheet, regions: Mapping[str, Sequence[DrawnRegion]], label: str
) -> Localisation | None:
    """For `abnormal`, any reported region may hit any drawn one. For a sign, both bear its name."""
    signs = [sign for sign in Sign if label in (ABNORMAL, sign)]
    hits: list[bool] = []
    overlaps, unmatched, authors = [], [], set()
    for row, outlines in sheet.outlines.items():
        theirs = [each for each in regions[cohort.cases[row].key] if each.sign in signs]
        if not theirs:
            continue
        drawn = [_filled(each.outline) for each in theirs]
        reported = [_filled(each.points) for each in outlines if each.sign in signs]
        meetings = np.array([[_meet(one, other) for other in reported] for one in drawn], bool)
        hits += [any(row) for row in meetings]
        unmatched.append(int((~meetings.any(axis=0)).sum()))
        overlaps.append(dice(np.any(drawn, axis=0), np.any(reported, axis=0)) if reported else 0.0)
        authors |= {each.drawn_by for each in theirs}
    if not hits:
        return None
    normal = (cohort.truth(ABNORMAL) == 0) & sheet.rows_with(Fate.SCORED)
    false_regions = sum(int(sheet.region_counts[sign][normal].sum()) for sign in signs)
    return Localisation(
        answer_key=f"drawn by {', '.join(sorted(authors))}",
        drawn_regions=len(hits),
        hit_rate=proportion(sum(hits), len(hits)),
        dice=fmean(overlaps),
        unmatched_per_drawn_image=fmean(unmatched),
        false_regions_per_normal_image=false_regions / int(normal.sum()) if normal.any() else None,
    )
