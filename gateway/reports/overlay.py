"""A radiograph with numbered contours, above a legend that covers none of it."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gateway.imaging.radiograph import Radiograph
from gateway.reports import wording
from gateway.reports.legend import SIGN_COLOURS, Line, Rgb, badge, draw_legend
from gateway.results import Result

# Small images are enlarged so that text stays crisp; large ones would only burden the PACS.
_NARROWEST, _LONGEST = 1024, 1536
_BARELY_SHRUNK = 0.75  # averaging is slow, and above this scale it smooths no more


def draw_overlay(image: Radiograph, result: Result, revision: int = 1) -> Rgb:
    scale = min(max(_NARROWEST / image.size[0], 1), _LONGEST / max(image.size))
    width, height = (round(side * scale) for side in image.size)
    method = cv2.INTER_LINEAR if scale > _BARELY_SHRUNK else cv2.INTER_AREA
    film = cv2.resize(image.pixels, (width, height), interpolation=method)
    if width < _NARROWEST:  # a tall, narrow image still needs room for its legend
        film = np.pad(film, ((0, 0), (0, _NARROWEST - width)))
    unit = round(max(film.shape) / 56)

    numbered = enumerate(result.findings, start=1)
    own = {n: each for n, each in numbered if each.sop_instance_uid == image.sop_instance_uid}
    colours = {number: SIGN_COLOURS[finding.sign] for number, finding in own.items()}
    lines = [
        Line(wording.describe(each, result), colour=colours[n], number=n) for n, each in own.items()
    ]
    if len(own) < len(result.findings):
        lines.append(Line("Regions are outlined on another image of this study.", 0.9))
    legend = draw_legend(result, revision, lines, film.shape[1], unit)

    picture = np.empty((height + len(legend), film.shape[1], 3), np.uint8)
    picture[height:] = legend
    cv2.cvtColor(film, cv2.COLOR_GRAY2RGB, picture[:height])
    outlines = {n: np.array(finding.outline) * scale for n, finding in own.items()}
    for number, outline in outlines.items():
        for colour, thickness in (((0, 0, 0), unit / 5), (colours[number], unit / 9)):
            points = [outline.astype(np.int32)]
            cv2.polylines(picture[:height], points, True, colour, round(thickness), cv2.LINE_AA)
    taken: list[NDArray[np.float64]] = []
    for number, outline in outlines.items():
        taken.append(_place_for_badge(outline, taken, unit, film.shape))
        _stamp(picture, badge(number, colours[number], unit), taken[-1])
    return picture


def _place_for_badge(
    outline: NDArray[np.float64],
    taken: list[NDArray[np.float64]],
    unit: float,
    shape: tuple[int, ...],
) -> NDArray[np.float64]:
    """Just outside the contour, as high as is free of other badges."""
    outwards = outline - outline.mean(axis=0)
    outwards /= np.maximum(np.linalg.norm(outwards, axis=1, keepdims=True), 1)
    spots = np.clip(outline + outwards * 0.75 * unit, unit, np.array(shape[::-1]) - unit)
    spots = spots[np.argsort(spots[:, 1])]
    free = (s for s in spots if all(np.linalg.norm(s - other) > 1.5 * unit for other in taken))
    return np.asarray(next(free, spots[0]))


def _stamp(picture: Rgb, stamp: Image.Image, centre: NDArray[np.float64]) -> None:
    x, y = (centre - stamp.width / 2).astype(int)
    window = picture[y : y + stamp.height, x : x + stamp.width]
    patch = Image.fromarray(window)
    patch.paste(stamp, mask=stamp)
    window[:] = np.asarray(patch)
