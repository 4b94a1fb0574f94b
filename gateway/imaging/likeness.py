"""A hash of an image's look, which survives resizing, compression and another window."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from gateway.imaging.geometry import Grey, resized

_NEAR = 36  # of 256 bits


def likeness(image: Grey) -> str:
    """The signs of middle frequencies. The lowest are the same in every chest."""
    small = resized(image, 128, 128).astype(np.float32)
    return np.packbits(cv2.dct(small)[4:20, 4:20] > 0).tobytes().hex()


def resembles_any(hashes: Sequence[str], known: Collection[str]) -> NDArray[np.bool_]:
    found = np.zeros(len(hashes), bool)
    theirs = np.ascontiguousarray(_words(known).T)
    for index, own in enumerate(_words(hashes)):
        distances = np.bitwise_count(theirs ^ own[:, None]).sum(axis=0, dtype=np.uint16)
        found[index] = (distances <= _NEAR).any()
    return found


def _words(hashes: Collection[str]) -> NDArray[np.uint64]:
    return np.frombuffer(bytes.fromhex("".join(hashes)), np.uint64).reshape(-1, 4)
