"""Result objects as files for people: the DICOM, and a PNG of each overlay."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image
from pydicom import Dataset

from gateway.imaging.dicom import kind_of


def safe_name(text: str) -> str:
    """A file name that cannot leave its folder."""
    return re.sub(r"[^\w.-]+", "_", text).lstrip(".-")[:80] or "study"


def save_objects(objects: Sequence[Dataset], folder: Path, name: str) -> list[Path]:
    """As NAME.sc.dcm, NAME.png and NAME.sr.dcm. A second overlay is NAME.2.png."""
    paths = []
    for dataset in objects:
        folder.mkdir(parents=True, exist_ok=True)
        stem = name if dataset.InstanceNumber == 1 else f"{name}.{dataset.InstanceNumber}"
        paths.append(folder / f"{stem}.{kind_of(dataset)}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
        if kind_of(dataset) == "sc":
            paths.append(folder / f"{stem}.png")
            Image.fromarray(dataset.pixel_array).save(paths[-1], compress_level=1)
    return paths


def unique_names(texts: Iterable[str]) -> list[str]:
    """Safe names, numbered where they would collide, even on a disk that ignores case."""
    names: dict[str, str] = {}
    last_number: Counter[str] = Counter()
    for text in texts:
        name = stem = safe_name(text)
        while name.casefold() in names:
            last_number[stem] += 1
            name = f"{stem}-{last_number[stem] + 1}"
        names[name.casefold()] = name
    return list(names.values())
