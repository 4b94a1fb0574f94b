"""A pydicom decoder plugin on imagecodecs, which is several times faster than pydicom's own."""

import math
import os
from typing import Any

import imagecodecs
import openjpeg
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

NAME = "gateway"
SYNTAXES = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
)

_END_OF_IMAGE = b"\xff\xd9"
_THREADS = min(os.cpu_count() or 1, 4)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """Decoders trust a codestream: they fill in what is missing, and allocate what it claims."""
    if _END_OF_IMAGE not in frame.rstrip(b"\0")[-64:]:
        raise ValueError("the codestream is cut short")
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    room: Any = bytearray(2 * math.prod(shape))  # the stubs want an array, but any buffer will do
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        coded = openjpeg.get_parameters(frame)
        if (coded["rows"], coded["columns"], coded["samples_per_pixel"]) != shape:
            raise ValueError("the codestream has another size than the header states")
        pixels = imagecodecs.jpeg2k_decode(frame, numthreads=_THREADS)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(frame, out=room)
    else:
        as_stored = "RGB" if runner.samples_per_pixel == 3 else None  # pydicom converts colour
        pixels = imagecodecs.jpeg8_decode(
            frame, colorspace=as_stored, outcolorspace=as_stored, out=room
        )
    if pixels.shape[:2] != shape[:2]:
        raise ValueError("the codestream has another size than the header states")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytes(pixels.tobytes())


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
