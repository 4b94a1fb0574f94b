"""Cuts regions out of the localizers' maps, and names them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from skimage.measure import label as number_pieces

from gateway.analysis.chest_xray.framing import MAP_SIZE, is_too_narrow
from gateway.analysis.chest_xray.networks import Networks, Votes
from gateway.imaging.geometry import Box, Floats, Grey, Mask, dice
from gateway.results import ABNORMAL, FLAGGING_POINT, Score, Sign

_FAINTEST_PEAK = 0.15  # below it, a map points nowhere in particular
_BORDERLINE_SCORE, _FAINTEST_PEAK_IF_BORDERLINE = 0.65, 0.5
# Readers drew few of the other signs, so their maps are faint even where they are right.
_BOLD_MAPS = (ABNORMAL, Sign.INFILTRATION, Sign.PLEURAL_EFFUSION, Sign.FOCUS)
_WEAKEST_SIBLING = 0.35  # of the map's peak, for a further region of the same sign
_EDGE, _EDGE_OF_A_SPOT = 0.25, 0.45  # of the map's peak
_SPOTS = (Sign.FOCUS, Sign.CAVITY, Sign.CALCIFICATION)
_SMALLEST_AREA = 12  # cells: about 5 mm across
_MOST_PER_SIGN = 6
_SAME_REGION = 0.5  # Dice
_EXPLAINED, _SPOT_EXPLAINED = 0.27, 0.6  # the share of a region that foreign bodies cover


@dataclass(frozen=True, kw_only=True)
class Region:
    mask: Mask
    sign: Sign
    score: float


@dataclass(frozen=True)
class _Candidate:
    mask: Mask
    strength: dict[str, float]
    """For each label whose map marks it: its peak as a share of that map's highest."""


def find_regions(
    votes: Votes, flagged: Mapping[str, Score], canvas: Grey, lungs: Mask, networks: Networks
) -> tuple[list[Region], bool]:
    """Only flagged labels get regions, so the overlay never contradicts the scores.

    Also says whether any region was dropped because a foreign body explains it.
    """
    if not flagged:
        return [], False
    chest = _chest(lungs)
    candidates: list[_Candidate] = []
    for label in sorted(flagged, key=lambda label: label == ABNORMAL):
        _add_candidates(candidates, label, flagged[label].score, votes.map(label) * chest)
    if not candidates:
        return [], False
    covered = networks.foreign_bodies(canvas, lungs)
    kept = [each for each in candidates if not _is_explained(each, covered)]
    names = networks.names(canvas, [Box.around(each.mask) for each in kept])
    regions = [_named(each, flagged, own) for each, own in zip(kept, names, strict=True)]
    return _joined(regions), len(kept) < len(candidates)


def _joined(regions: list[Region]) -> list[Region]:
    """The strongest first. Two maps may mark one lesion, which then gets one name twice."""
    joined: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.score):
        for index, other in enumerate(joined):
            if other.sign is region.sign and (other.mask & region.mask).any():
                joined[index] = replace(other, mask=other.mask | region.mask)
                break
        else:
            joined.append(region)
    return joined


def _is_explained(candidate: _Candidate, covered: Mask) -> bool:
    """A lead that merely crosses a small lesion covers much of it. A pneumothorax always stays."""
    if Sign.PNEUMOTHORAX in candidate.strength:
        return False
    is_spot = any(label in _SPOTS for label in candidate.strength)
    return bool(covered[candidate.mask].mean() >= (_SPOT_EXPLAINED if is_spot else _EXPLAINED))


def _chest(lungs: Mask) -> Mask:
    """Wider and deeper than the lungs: effusions and consolidation lie outside aerated lung."""
    grid = lungs.astype(np.uint8)
    box = Box.around(lungs)
    chest = np.zeros_like(grid)
    outlines, _ = cv2.findContours(grid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.fillConvexPoly(chest, cv2.convexHull(np.concatenate(outlines)), (1,))
    reach, depth = MAP_SIZE // 20, MAP_SIZE // 8
    kernel = np.ones((reach + depth, 2 * reach + 1), np.uint8)
    chest = np.asarray(cv2.dilate(chest, kernel, anchor=(reach, depth)))
    if is_too_narrow(box):
        chest[chest.any(axis=1)] = 1
    return chest.astype(bool)


def _add_candidates(candidates: list[_Candidate], label: str, score: float, heat: Floats) -> None:
    """The map of `abnormal` adds only what no sign's map has marked."""
    highest = float(heat.max())
    is_borderline = score < _BORDERLINE_SCORE and label in _BOLD_MAPS
    if highest < (_FAINTEST_PEAK_IF_BORDERLINE if is_borderline else _FAINTEST_PEAK):
        return
    edge = _EDGE_OF_A_SPOT if label in _SPOTS else _EDGE
    pieces, count = number_pieces(heat >= edge * highest, return_num=True)
    masks = [mask for n in range(count) if (mask := pieces == n + 1).sum() >= _SMALLEST_AREA]
    for mask in sorted(masks, key=lambda mask: -heat[mask].max())[:_MOST_PER_SIGN]:
        if (strength := float(heat[mask].max()) / highest) < _WEAKEST_SIBLING:
            break
        if label == ABNORMAL and any((each.mask & mask).any() for each in candidates):
            continue
        twin = next((each for each in candidates if dice(each.mask, mask) > _SAME_REGION), None)
        if twin:
            twin.strength.setdefault(label, strength)
        else:
            candidates.append(_Candidate(mask, {label: strength}))


def _named(
    candidate: _Candidate, flagged: Mapping[str, Score], names: Mapping[str, float]
) -> Region:
    """The classifier chooses among the flagged signs, favouring those whose maps marked it."""

    def fit(label: str) -> float:
        marked_by = ABNORMAL if label == Sign.OTHER else label
        return names.get(label, 0.5) * candidate.strength.get(marked_by, 0.1)

    choices = [Sign.OTHER.value if label == ABNORMAL else label for label in flagged]
    sign = Sign(max(choices, key=fit))
    ceiling = flagged[ABNORMAL if sign is Sign.OTHER else sign].score
    strength = candidate.strength.get(sign, max(candidate.strength.values()))
    score = FLAGGING_POINT + (ceiling - FLAGGING_POINT) * strength
    return Region(mask=candidate.mask, sign=sign, score=score)
