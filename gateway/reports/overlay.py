"""The picture: the radiograph with numbered contours, above a legend that covers none of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from gateway import PRODUCT_NAME
from gateway.imaging.geometry import resized
from gateway.imaging.radiograph import Radiograph
from gateway.reports import wording
from gateway.results import Finding, Result, Sign, Triage

Colour = tuple[int, int, int]
Rgb = NDArray[np.uint8]

# Small images are enlarged so that text stays crisp; large ones would only burden the PACS.
_NARROWEST, _LONGEST = 1024, 2048
_WHITE, _GREY, _RED, _PANEL = (255, 255, 255), (185, 192, 200), (255, 125, 110), (16, 20, 26)
_SIGN_COLOURS = {
    Sign.PLEURAL_EFFUSION: (86, 180, 233),
    Sign.PNEUMOTHORAX: (255, 110, 90),
    Sign.ATELECTASIS: (40, 205, 155),
    Sign.FOCUS: (250, 228, 66),
    Sign.INFILTRATION: (255, 165, 30),
    Sign.OTHER: (190, 170, 255),
}
_RARE_SIGN_COLOUR = (235, 140, 195)


@dataclass(frozen=True)
class _Line:
    text: str
    size: float = 1.0
    colour: Colour = _WHITE
    number: int | None = None


def draw_overlay(image: Radiograph, result: Result, revision: int = 1) -> Rgb:
    scale = min(max(_NARROWEST / image.size[0], 1), _LONGEST / max(image.size))
    width, height = (round(side * scale) for side in image.size)
    film = resized(image.pixels, width, height)
    if width < _NARROWEST:  # a tall, narrow image still needs room for its legend
        film = np.pad(film, ((0, 0), (0, _NARROWEST - width)))
    unit = max(film.shape) / 56  # the height of ordinary text
    picture = np.asarray(cv2.cvtColor(film, cv2.COLOR_GRAY2RGB), np.uint8)

    numbered = enumerate(result.findings, start=1)
    own = {n: each for n, each in numbered if each.sop_instance_uid == image.sop_instance_uid}
    outlines = {n: np.array(finding.outline) * scale for n, finding in own.items()}
    for number, outline in outlines.items():
        for colour, thickness in (((0, 0, 0), unit / 5), (_colour(own[number]), unit / 9)):
            points = [outline.astype(np.int32)]
            cv2.polylines(picture, points, True, colour, round(thickness), cv2.LINE_AA)
    taken: list[NDArray[np.float64]] = []
    for number, outline in outlines.items():
        taken.append(_place_for_badge(outline, taken, unit, film.shape))
        _stamp(picture, _badge(number, _colour(own[number]), unit), taken[-1])
    lines = list(_legend_lines(result, own, revision))
    return np.vstack([picture, _legend(lines, film.shape[1], unit)])


def _colour(finding: Finding) -> Colour:
    return _SIGN_COLOURS.get(finding.sign, _RARE_SIGN_COLOUR)


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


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


def _badge(number: int, colour: Colour, unit: float) -> Image.Image:
    side = round(1.3 * unit)
    badge = Image.new("RGBA", (3 * side, 3 * side))  # drawn large, since ellipses are not smoothed
    draw = ImageDraw.Draw(badge)
    draw.ellipse((0, 0, 3 * side - 1, 3 * side - 1), colour, "black", side // 6)
    middle = (1.5 * side, 1.5 * side)
    draw.text(middle, str(number), "black", _font(2 * side), "mm", stroke_width=side / 30)
    return badge.reduce(3)


def _stamp(picture: Rgb, badge: Image.Image, centre: NDArray[np.float64]) -> None:
    x, y = (centre - badge.width / 2).astype(int)
    window = picture[y : y + badge.height, x : x + badge.width]
    patch = Image.fromarray(window)
    patch.paste(badge, mask=badge)
    window[:] = np.asarray(patch)


def _legend_lines(result: Result, own: dict[int, Finding], revision: int) -> Iterator[_Line]:
    yield _Line(wording.headline(result), 1.25, _RED if result.triage is Triage.URGENT else _WHITE)
    for number, finding in own.items():
        yield _Line(wording.describe(finding), colour=_colour(finding), number=number)
    if len(own) < len(result.findings):
        yield _Line("Regions are outlined on another image of this study.", 0.9)
    yield from (_Line(text, 0.9) for text in wording.caveats(result, revision))
    yield from (_Line(text, 0.85, _GREY) for text in wording.scope(result))
    yield _Line(f"{wording.DISCLAIMER} {wording.SCALE}", 0.85, _GREY)
    yield _Line(f"{PRODUCT_NAME}, {result.pack}", 0.7, _GREY)


def _legend(lines: list[_Line], width: int, unit: float) -> Rgb:
    rows, y = [], 0.6 * unit
    for line in lines:
        size, x = round(line.size * unit), (2.7 if line.number else 1) * unit
        for text in _wrapped(line.text, size, width - x - unit):
            rows.append((line, text, size, (x, y + 0.75 * size)))
            y += 1.5 * size
    panel = Image.new("RGB", (width, round(y + 0.6 * unit)), _PANEL)
    draw = ImageDraw.Draw(panel)
    for line, text, size, position in rows:
        draw.text(position, text, line.colour, _font(size), "lm")
        if line.number:
            badge = _badge(line.number, line.colour, unit)
            panel.paste(badge, (round(unit), round(position[1] - badge.height / 2)), badge)
    return np.asarray(panel)


def _wrapped(text: str, size: int, width: float) -> list[str]:
    rows, used = [""], 0.0
    for word in text.split():
        length = _font(size).getlength(f"{word} ")
        if used + length > width and rows[-1]:
            rows.append("")
            used = 0
        rows[-1] += f"{word} "
        used += length
    return rows
