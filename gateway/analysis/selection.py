"""Which of a study's files stand for it, and whether they agree with one another."""

from collections.abc import Sequence

import numpy as np

from gateway.errors import GatewayError, UnreadableImage
from gateway.imaging.decoding import stored_pixels
from gateway.imaging.dicom import read_dataset
from gateway.imaging.header import several_patients
from gateway.imaging.study import Source


class UnsoundStudy(GatewayError):
    """The files contradict each other, so no score could be trusted."""


def current_images(sources: Sequence[Source]) -> list[Source]:
    """The newest readable copy of each image, in an order that does not depend on arrival."""
    copies: dict[str, list[Source]] = {}
    for source in sources:
        copies.setdefault(source.header.sop_instance_uid or str(source.path), []).append(source)
    images = [_newest_sound(copies[uid]) for uid in sorted(copies)]
    if several_patients(image.header for image in images):
        raise UnsoundStudy("the study's images name more than one patient")
    return images


def _newest_sound(copies: list[Source]) -> Source:
    if len(copies) == 1:
        return copies[0]
    newest, first_pixels = copies[-1], None
    for copy in copies:
        try:
            pixels = stored_pixels(read_dataset(copy.path))
        except UnreadableImage:
            continue
        if first_pixels is None:
            first_pixels = pixels
        elif not np.array_equal(pixels, first_pixels):
            raise UnsoundStudy("two images have the same SOP Instance UID but different pixels")
        newest = copy
    return newest
