"""What part of a radiograph each network is shown."""

import cv2
import numpy as np

from gateway.imaging.geometry import WHOLE_IMAGE, Box, Floats, Grey, Mask, resized

CANVAS = 512
"""Every radiograph is first stretched to a square of this many pixels."""

_SMALLEST_LUNG = 0.01  # of the image's area
_NARROWEST_PAIR = 0.85  # width over height; below it one lung is opaque or missing


def to_canvas(image: Grey) -> Grey:
    return resized(image, CANVAS, CANVAS)


def clean_lungs(likelihood: Floats) -> Mask:
    """The two largest pieces of the segmenter's map."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats((likelihood > 0.5).astype(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA] / likelihood.size
    largest = [index + 1 for index in np.argsort(areas)[-2:] if areas[index] >= _SMALLEST_LUNG]
    return np.isin(pieces, largest)


def is_too_narrow(around_lungs: Box) -> bool:
    return around_lungs.width < _NARROWEST_PAIR * around_lungs.height


def chest_box(lungs: Mask) -> Box:
    """The lungs with a margin, which is deepest below, where effusions hide the bases."""
    if not lungs.any():
        return WHOLE_IMAGE
    box = Box.around(lungs)
    span = max(box.width, box.height)
    top = box.y0 - 0.07 * span
    bottom = max(box.y1 + 0.1 * span, top + 0.9 * span)
    if is_too_narrow(box):
        return Box(0.0, top, 1.0, bottom).clipped()
    return Box(box.x0 - 0.07 * span, top, box.x1 + 0.07 * span, bottom).clipped()


def context_box(region: Box) -> Box:
    """A square around a region, with enough surroundings to tell where in the chest it lies."""
    half = max(0.7 * max(region.width, region.height), 0.09)
    x, y = region.centre
    return Box(x - half, y - half, x + half, y + half).clipped()


def crop(image: Grey, box: Box) -> Grey:
    return image[box.slices(image.shape)]
