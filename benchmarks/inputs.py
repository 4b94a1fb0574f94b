"""Files to time. Noise makes them compress as detector images do."""

from functools import cache
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid

from gateway.imaging.samples import sample
from tests.support.ct import ct_series, phantom
from tests.support.images import chest_pixels, radiograph, save
from tests.support.peers import run

WIDTHS = {"1 MB": 700, "7 MB": 1820, "18 MB": 2920}


@cache
def _stored(size: str) -> np.ndarray:
    pixels = chest_pixels(WIDTHS[size]) * 16.0
    return (
        (pixels + np.random.default_rng(0).normal(0, 12, pixels.shape))
        .clip(0, 4095)
        .astype(np.uint16)
    )


def radiographs(folder: Path, size: str, count: int) -> list[Path]:
    """Each is a study of its own."""
    paths = []
    for _ in range(count):
        dataset = radiograph()
        dataset.set_pixel_data(_stored(size), "MONOCHROME2", 12)
        paths.append(save(dataset, folder))
    return paths


def compressed(path: Path, encoding: str) -> Path:
    target = path.with_name(encoding)
    if encoding == "JPEG 2000":
        dataset = dcmread(path)
        dataset.compress(uid.JPEG2000Lossless)
        dataset.save_as(target)
    else:
        run(
            {"raw": "dcmconv", "JPEG lossless": "dcmcjpeg", "JPEG-LS": "dcmcjpls"}[encoding],
            path,
            target,
        )
    return target


def lossless_radiographs(folder: Path, size: str, count: int) -> list[Path]:
    (raw,) = radiographs(folder, size, 1)
    dataset, paths = dcmread(compressed(raw, "JPEG lossless")), []
    for _ in range(count):
        dataset.StudyInstanceUID, dataset.SOPInstanceUID = uid.generate_uid(), uid.generate_uid()
        paths.append(save(dataset, folder))
    return paths


def ct_slices(folder: Path, count: int) -> list[Path]:
    dataset, paths = dcmread(sample("693_UNCR.dcm")), []
    dataset.StudyInstanceUID = uid.generate_uid()
    for _ in range(count):
        dataset.SOPInstanceUID = uid.generate_uid()
        paths.append(save(dataset, folder))
    return paths


def chest_ct(folder: Path, count: int) -> list[Path]:
    """A drawn chest with an opacity. Beyond 300 slices each is repeated."""
    voxels = phantom(300, 512)[0]
    return [save(each, folder) for each in ct_series(np.repeat(voxels, count // 300, axis=0))]
