"""From stored pixel values to the 8-bit image that a radiologist sees, with white bones."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi

from gateway.errors import UnreadableImage
from gateway.imaging.decoding import stored_pixels
from gateway.imaging.dicom import numbers, text, values
from gateway.imaging.geometry import Grey

Levels = NDArray[np.float64]

_FEWEST_GREYS = 48  # a window that leaves the image fewer was not meant for it


def display_pixels(dataset: Dataset) -> Grey:
    stored = stored_pixels(dataset)
    if stored.ndim == 3:
        stored = _grey_of(stored)
    if stored.itemsize > 2 or text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        raise UnreadableImage("it is not a greyscale image of up to 16 bits")
    # Every step is a function of the stored value, so one table does them all in one pass.
    codes = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    unsigned = np.dtype(f"u{codes.itemsize}")
    levels = np.arange(np.iinfo(unsigned).max + 1, dtype=unsigned).view(codes.dtype)
    padding = _is_padding(dataset, levels)
    sample = codes.view(unsigned)[::8, ::8].ravel()
    sample = sample[~padding[sample]] if not padding[sample].all() else sample
    try:
        shades = _shades(dataset, _modality_values(dataset, levels), sample)
    except Exception as error:  # pydicom trusts a table's descriptor
        raise UnreadableImage("its lookup tables are damaged") from error
    if text(dataset, "PhotometricInterpretation") == "MONOCHROME1":
        shades = 1 - shades
    table = np.where(padding, 0, np.round(shades * 255)).astype(np.uint8)
    return np.asarray(cv2.LUT(codes.view(unsigned), table))


def _grey_of(colour: NDArray[Any]) -> NDArray[Any]:
    sample = colour[::4, ::4]
    if (np.ptp(sample, axis=2) > 0.15 * sample.max()).mean() > 0.002:
        raise UnreadableImage("it is a colour image")
    return np.ascontiguousarray(colour[..., 1])


def _is_padding(dataset: Dataset, levels: NDArray[Any]) -> NDArray[np.bool_]:
    value = numbers(dataset, "PixelPaddingValue")
    if not value:
        return np.zeros(len(levels), bool)
    limits = value + numbers(dataset, "PixelPaddingRangeLimit")
    return (levels >= min(limits)) & (levels <= max(limits))


def _modality_values(dataset: Dataset, levels: NDArray[Any]) -> Levels:
    if dataset.get("ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(levels.astype(np.int32), dataset), np.float64)
    slope = next(iter(numbers(dataset, "RescaleSlope")), 1) or 1
    return levels.astype(np.float64) * slope + next(iter(numbers(dataset, "RescaleIntercept")), 0)


def _shades(dataset: Dataset, levels: Levels, sample: NDArray[Any]) -> Levels:
    """0 to 1 for each level: by the VOI table, else the first sound window, else the range."""
    low, high = np.percentile(levels[sample], [0.05, 99.95])
    own_range: Levels = np.clip((levels - low) / ((high - low) or 1), 0, 1)
    for shades in _stated_shades(dataset, levels):
        shown = shades[sample]
        clipped = np.mean((shown == 0) | (shown == 1))
        at_the_ends = np.mean((own_range[sample] < 0.02) | (own_range[sample] > 0.98))
        if np.ptp(shown) * 255 >= _FEWEST_GREYS and clipped - at_the_ends < 0.5:
            return shades
    return own_range


def _stated_shades(dataset: Dataset, levels: Levels) -> list[Levels]:
    stated = []
    if dataset.get("VOILUTSequence"):
        bits = values(dataset.VOILUTSequence[0], "LUTDescriptor")[2]
        stated.append(apply_voi(np.round(levels).astype(np.int64), dataset) / (2**bits - 1))
    windows = zip(numbers(dataset, "WindowCenter"), numbers(dataset, "WindowWidth"), strict=False)
    for centre, width in windows:
        if width > 1 and text(dataset, "VOILUTFunction") == "SIGMOID":
            stated.append(0.5 + np.tanh(2 * (levels - centre) / width) / 2)
        elif width > 1:
            stated.append((levels - centre + 0.5) / (width - 1) + 0.5)
    if np.array_equal(levels, np.arange(256)):  # plain 8-bit values are ready to be shown
        stated.append(levels / 255)
    return [np.clip(shades, 0, 1) for shades in stated]
