"""Looks into a received data set without decoding its pixels."""

import zlib
from io import BytesIO

from pydicom import Dataset
from pydicom.filereader import read_dataset
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ImplicitVRLittleEndian,
)

from gateway.errors import UnreadableImage

_PIXEL_DATA = 0x7FE00010
_SEQUENCE_END = b"\xfe\xff\xdd\xe0\0\0\0\0"
_UNDEFINED_LENGTH = 0xFFFFFFFF


def inspect(data_set: bytes, syntax: UID, max_bytes: int) -> tuple[Dataset, bool]:
    """The attributes before the pixels, and whether the pixels came whole."""
    declared: list[int] = []

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        if found := int(tag) == _PIXEL_DATA:
            declared.append(length)
        return found

    try:
        if syntax == DeflatedExplicitVRLittleEndian:
            data_set = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data_set, max_bytes + 1)
        if len(data_set) > max_bytes:
            raise UnreadableImage("the object is over limits.max_object_mb")
        stream, implicit = BytesIO(data_set), syntax == ImplicitVRLittleEndian
        dataset = read_dataset(stream, implicit, syntax != ExplicitVRBigEndian, stop_when=at_pixels)
    except UnreadableImage:
        raise
    except Exception as error:  # a damaged data set can fail anywhere in the parser
        raise UnreadableImage("the data set cannot be parsed") from error
    if not declared:
        return dataset, "BitsStored" not in dataset or "PixelDataProviderURL" in dataset
    if declared[-1] == _UNDEFINED_LENGTH:
        return dataset, data_set.rfind(_SEQUENCE_END, stream.tell()) >= 0
    present = len(data_set) - stream.tell() - (8 if dataset.original_encoding[0] else 12)
    return dataset, present >= declared[-1] >= _expected_length(dataset)


def _expected_length(dataset: Dataset) -> int:
    try:
        return get_expected_length(dataset)
    except (AttributeError, TypeError, ValueError):
        return 0  # the analysis says what is wrong with such an image
