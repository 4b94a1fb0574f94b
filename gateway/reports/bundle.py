"""Every DICOM object that one result makes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset

from gateway.analysis.pipeline import Analysis
from gateway.config import ObjectKind
from gateway.errors import UnreadableImage
from gateway.imaging.dicom import kind_of, read_dataset
from gateway.imaging.picture import is_picture
from gateway.imaging.study import Source
from gateway.imaging.wrapping import picture_as_dicom
from gateway.reports.equipment import new_series
from gateway.reports.overlay import draw_overlay
from gateway.reports.secondary_capture import secondary_capture
from gateway.reports.structured_report import structured_report


def build_objects(
    analysis: Analysis, sources: Sequence[Source], revision: int = 1, earlier: Sequence[Path] = ()
) -> list[Dataset]:
    """An SC for each scored image, then the SR. `earlier` holds the objects that they supersede."""
    result = analysis.result
    headers = {image.sop_instance_uid: _header(source.path) for source, image in analysis.scored}
    superseded: dict[ObjectKind, list[Dataset]] = {"sc": [], "sr": []}
    for path in earlier:
        with suppress(UnreadableImage):  # a lost old report must not hold up its correction
            old = read_dataset(path, pixels=False)
            superseded[kind_of(old)].append(old)
    series = new_series("AI overlay (research use)", 9000 + revision)
    captures = [
        secondary_capture(
            draw_overlay(image, result, revision),
            result,
            headers[image.sop_instance_uid],
            series=series,
            number=number,
            revision=revision,
            supersedes=[old.SOPInstanceUID for old in superseded["sc"]],
        )
        for number, (_, image) in enumerate(analysis.scored, start=1)
    ]
    evidence = headers or {None: _header(sources[-1].path)}
    return [
        *captures,
        structured_report(result, evidence, revision=revision, supersedes=superseded["sr"]),
    ]


def _header(path: Path) -> Dataset:
    return picture_as_dicom(path) if is_picture(path) else read_dataset(path, pixels=False)
