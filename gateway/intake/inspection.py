"""Looks into a received data set without decoding its pixels."""

import mmap
import zlib
from functools import lru_cache
from io import BytesIO
from typing import Any, BinaryIO

from pydicom import Dataset
from pydicom.filereader import read_dataset
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import BaseTag, Tag
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ImplicitVRLittleEndian,
)

from gateway.errors import UnreadableImage
from gateway.imaging.dicom import item, text
from gateway.imaging.header import HEADER_KEYWORDS

_PIXEL_DATA = 0x7FE00010
_SEQUENCE_END = b"\xfe\xff\xdd\xe0\0\0\0\0"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_SHAPE = (
    "Rows",
    "Columns",
    "SamplesPerPixel",
    "BitsAllocated",
    "NumberOfFrames",
    "PhotometricInterpretation",
)
_WANTED: list[Any] = [
    int(Tag(each)) for each in (*HEADER_KEYWORDS, *_SHAPE, "BitsStored", "PixelDataProviderURL")
]
_LONGEST_TRAILER = 4 << 20  # of padding and private attributes after the pixels


def inspect(file: BinaryIO, start: int, syntax: UID, max_bytes: int) -> tuple[Dataset, bool]:
    """Of the data set from `start` on: what a Header needs, and whether it came whole."""
    # The parser asks its position at each attribute, and a file would give up the GIL to answer.
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as stream:
        stream.seek(start)
        if syntax != DeflatedExplicitVRLittleEndian:
            return _inspect(stream, len(stream), syntax)
        try:
            inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), max_bytes + 1)
        except zlib.error as error:
            raise UnreadableImage("the data set cannot be parsed") from error
    if len(inflated) > max_bytes:
        raise UnreadableImage("the object is over limits.max_object_mb")
    return _inspect(BytesIO(inflated), len(inflated), syntax)


def _inspect(stream: Any, end: int, syntax: UID) -> tuple[Dataset, bool]:
    declared: list[int] = []
    is_cut = False

    def at_pixels_or_a_cut(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal is_cut
        if int(tag) == _PIXEL_DATA:
            declared.append(length)
            return True
        is_cut = length != _UNDEFINED_LENGTH and length > end - stream.tell()
        return is_cut

    try:
        implicit = syntax == ImplicitVRLittleEndian
        dataset = read_dataset(
            stream,
            implicit,
            syntax != ExplicitVRBigEndian,
            stop_when=at_pixels_or_a_cut,
            specific_tags=_WANTED,
        )
    except Exception as error:  # a damaged data set can fail anywhere in the parser
        raise UnreadableImage("the data set cannot be parsed") from error
    if is_cut:
        return dataset, False
    if not declared:
        return dataset, "BitsStored" not in dataset or "PixelDataProviderURL" in dataset
    pixels_at = stream.tell()
    if declared[-1] == _UNDEFINED_LENGTH:
        starts = (max(pixels_at, end - each) for each in (len(_SEQUENCE_END), _LONGEST_TRAILER))
        return dataset, any(_SEQUENCE_END in _rest(stream, start) for start in starts)
    present = end - pixels_at - (8 if dataset.original_encoding[0] else 12)
    return dataset, present >= declared[-1] >= _expected_length(dataset)


def _rest(stream: Any, start: int) -> bytes:
    stream.seek(start)
    return bytes(stream.read())


def _expected_length(dataset: Dataset) -> int:
    return _length_of(*(text(dataset, keyword) for keyword in _SHAPE))


@lru_cache(maxsize=64)
def _length_of(*shape: str) -> int:
    attributes = {
        k: int(v) if v.isdecimal() else v for k, v in zip(_SHAPE, shape, strict=True) if v
    }
    try:
        return get_expected_length(item(**attributes))
    except (AttributeError, TypeError, ValueError):
        return 0  # the analysis says what is wrong with such an image
