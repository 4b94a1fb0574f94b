"""One decoded radiograph."""

from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from gateway.errors import UnreadableImage
from gateway.imaging.dicom import numbers, read_dataset, text, values
from gateway.imaging.display import display_pixels
from gateway.imaging.geometry import Grey
from gateway.imaging.picture import is_picture, read_picture
from gateway.results import Side

_SMALLEST_SIDE = 128


@dataclass(frozen=True, kw_only=True)
class Radiograph:
    pixels: Grey
    """As displayed, on the source's own grid."""
    sop_instance_uid: str | None = None
    spacing_mm: tuple[float, float] | None = None
    """Of one pixel: its width, then its height."""
    right_edge: Side | None = None
    """The side of the patient that the image's right edge shows, by its tags."""

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def read_radiograph(path: Path) -> Radiograph:
    image = Radiograph(pixels=read_picture(path)) if is_picture(path) else _from_dicom(path)
    if min(image.size) < _SMALLEST_SIDE:
        raise UnreadableImage("at {} x {} pixels it is too small".format(*image.size))
    if image.pixels[::8, ::8].std() < 2:
        raise UnreadableImage("the image is blank")
    return image


def _from_dicom(path: Path) -> Radiograph:
    dataset = read_dataset(path)
    along_rows = str(next(iter(values(dataset, "PatientOrientation")), "")).upper()
    return Radiograph(
        pixels=display_pixels(dataset),
        sop_instance_uid=text(dataset, "SOPInstanceUID"),
        spacing_mm=_spacing(dataset),
        right_edge={"L": Side.LEFT, "R": Side.RIGHT}.get(along_rows[:1]),
    )


def _spacing(dataset: Dataset) -> tuple[float, float] | None:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing"):
        match numbers(dataset, keyword):
            case [height, width] if height > 0 and width > 0:
                return width, height
    return None
