"""Random changes that hide which machine, hospital or file format an image came from."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gateway.analysis.chest_xray.framing import CANVAS
from gateway.imaging.geometry import Box, Floats, Grey, Mask, resized

Affine = NDArray[np.float64]
"""A 2 x 3 matrix from fractions of the image to fractions of the view."""


def random_view(
    box: Box, rng: Generator, *, shift: float, degrees: float, mirror: bool = False
) -> Affine:
    """A view of roughly `box`: each edge moves by up to `shift` of its size."""
    x0, y0, x1, y1 = np.array(box) + rng.uniform(-shift, shift, 4) * ([box.width, box.height] * 2)
    angle = np.radians(rng.uniform(-degrees, degrees))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = np.diag([(-1 if mirror else 1) / (x1 - x0), 1 / (y1 - y0)]) @ turn
    return np.column_stack([linear, 0.5 - linear @ [(x0 + x1) / 2, (y0 + y1) / 2]])


def warp(image: Grey, view: Affine, size: int, fill: int = 0) -> Grey:
    linear = view[:, :2] * size / image.shape[0]
    offset = view[:, 2] * size - 0.5 + linear @ [0.5, 0.5]  # OpenCV counts from pixel centres
    matrix = np.column_stack([linear, offset])
    return np.asarray(cv2.warpAffine(image, matrix, (size, size), borderValue=(fill,)))


def shrink_and_restore(image: Grey, rng: Generator) -> Grey:
    side = int(rng.integers(200, 280))
    small = _compress(resized(image, side, side), rng)
    return resized(small, *image.shape[::-1])


def vary_look(image: Grey, rng: Generator) -> Grey:
    """Sharpness, local contrast, tone curve, noise and compression."""
    values = image.astype(np.float32)
    if rng.random() < 0.5:
        soft = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.6, 2.0))
        values += rng.uniform(-0.6, 1.2) * (values - soft)
    if rng.random() < 0.4:
        coarse = cv2.resize(
            resized(image, 12, 12), image.shape[::-1], interpolation=cv2.INTER_CUBIC
        )
        values += rng.uniform(0.0, 0.5) * (values.mean() - coarse)
    if rng.random() < 0.3:
        values += rng.standard_normal(values.shape, dtype=np.float32) * rng.uniform(0.5, 4.0)
    knots = np.concatenate([[0], np.cumsum(rng.uniform(0.55, 1.45, 5))])
    levels = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.35))
    curve = np.interp(levels, np.linspace(0, 1, 6), knots / knots[-1] * 255).astype(np.uint8)
    toned = np.asarray(cv2.LUT(values.clip(0, 255).astype(np.uint8), curve), np.uint8)
    return _compress(toned, rng) if rng.random() < 0.25 else toned


def _compress(image: Grey, rng: Generator) -> Grey:
    _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))


def add_nodule(canvas: Grey, lungs: Mask, rng: Generator) -> tuple[Grey, Floats]:
    """The shadow of a lumpy ball somewhere in the lungs, and its outline."""
    inner = cv2.erode(lungs.astype(np.uint8), np.ones((3, 3), np.uint8))
    row, column = rng.choice(np.argwhere(inner if inner.any() else lungs))
    centre = (np.array([column, row]) + rng.random(2)) / lungs.shape[::-1]
    radius = np.exp(rng.uniform(np.log(0.011), np.log(0.06)))
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    lumps = sum(
        rng.uniform(0, 0.25 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 5)
    )
    spokes = np.column_stack([np.cos(angles), np.sin(angles)]) * (radius * (1 + lumps))[:, None]
    outline = (centre + spokes).astype(np.float32)

    inside = np.zeros((CANVAS, CANVAS), np.uint8)
    cv2.fillPoly(inside, [np.round(outline * CANVAS).astype(np.int32)], (1,))
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    thickness = np.sqrt(1 - (1 - depth / max(float(depth.max()), 1.0)) ** 2)
    shadow = cv2.GaussianBlur(thickness, (0, 0), rng.uniform(0.7, 1.2 + 35 * radius))
    density = rng.uniform(0.11, 0.22) + radius * rng.uniform(1.0, 5.0)
    headroom = np.maximum(np.percentile(canvas[::4, ::4], 98) - canvas, 0)
    return (canvas + shadow * density * headroom).clip(0, 255).astype(np.uint8), outline


def add_haze(canvas: Grey, rng: Generator) -> Grey:
    """A broad opacity, so that the segmenter keeps lung that disease has whitened."""
    blot = np.zeros((32, 32), np.float32)
    centre, axes = rng.integers(6, 26, 2).tolist(), rng.integers(2, 8, 2).tolist()
    cv2.ellipse(blot, centre, axes, rng.uniform(0, 180), 0, 360, (rng.uniform(0.3, 0.85),), -1)
    haze = cv2.resize(cv2.GaussianBlur(blot, (0, 0), 1.5), canvas.shape[::-1])
    dense = np.percentile(canvas[::4, ::4], 85)
    return np.asarray(canvas + haze * np.maximum(dense - canvas, 0), dtype=np.uint8)
