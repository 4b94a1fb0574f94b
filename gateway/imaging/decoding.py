"""From a data set's Pixel Data to its stored values."""

from typing import Any

import libjpeg
import openjpeg
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import pixel_array

from gateway.errors import UnreadableImage
from gateway.imaging.dicom import numbers

DECODABLE = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)

MAX_PIXELS = 64_000_000
"""The largest detectors have about 20 million."""

_SEQUENTIAL_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_JPEG_FAMILY = {
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
}
_QUICKEST_PLUGIN = {uid.JPEGBaseline8Bit: "pillow"} | dict.fromkeys(
    uid.JPEGLSTransferSyntaxes, "pyjpegls"
)
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def check_size(columns: int, rows: int) -> None:
    if columns * rows > MAX_PIXELS:
        raise UnreadableImage(f"{columns} x {rows} is over the limit of {MAX_PIXELS:,} pixels")


def stored_pixels(dataset: Dataset) -> NDArray[Any]:
    size = numbers(dataset, "Columns") + numbers(dataset, "Rows")
    if "PixelData" not in dataset or len(size) != 2:
        raise UnreadableImage("the pixel data is missing or cut short")
    if max(numbers(dataset, "NumberOfFrames"), default=1) > 1:
        raise UnreadableImage("it has several frames, and a radiograph has one")
    check_size(*map(int, size))
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in DECODABLE:
        raise UnreadableImage("its transfer syntax is not one that the gateway decodes")
    try:
        if syntax in _JPEG_FAMILY:
            dataset.PixelData = encapsulate([_sound_frame(dataset)])
        plugin = _QUICKEST_PLUGIN.get(syntax, "")
        return pixel_array(dataset, decoding_plugin=plugin, allow_excess_frames=False)
    except UnreadableImage:
        raise
    except Exception as error:  # each decoder has exceptions of its own
        raise UnreadableImage(f"the pixel data ({syntax.name}) is damaged or cut short") from error


def _sound_frame(dataset: Dataset) -> bytes:
    """Decoders trust a codestream: they fill in what is missing, and allocate what it claims."""
    syntax = dataset.file_meta.TransferSyntaxUID
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if _END_OF_IMAGE not in frame.rstrip(b"\0")[-64:]:
        raise UnreadableImage("the pixel data is cut short")
    if syntax in _SEQUENTIAL_JPEG:
        frame = _with_whole_spectrum(frame)
    coded = (openjpeg if syntax in uid.JPEG2000TransferSyntaxes else libjpeg).get_parameters(frame)
    if (coded["rows"], coded["columns"]) != (dataset.Rows, dataset.Columns):
        raise UnreadableImage("the compressed image has another size than its header states")
    return frame


def _with_whole_spectrum(frame: bytes) -> bytes:
    """Some encoders leave a scan's last coefficient at 0, where a sequential JPEG must say 63."""
    start = 2
    while start < len(frame):
        end = start + 2 + int.from_bytes(frame[start + 2 : start + 4])
        if frame[start : start + 2] == _START_OF_SCAN and frame[end - 3 : end] == b"\0\0\0":
            return frame[: end - 2] + b"\x3f" + frame[end - 1 :]
        if frame[start : start + 2] == _START_OF_SCAN or frame[start] != 0xFF:
            break
        start = end
    return frame
