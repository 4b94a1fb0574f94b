"""Regions that readers drew: boxes and polygons in a table, and masks in picture files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gateway.errors import UnreadableImage
from gateway.imaging.geometry import Floats
from gateway.imaging.picture import read_picture
from gateway.labels.sheet import Row, column_name, read_rows
from gateway.labels.table import KEY_COLUMNS, Case, key_of
from gateway.results import Sign


@dataclass(frozen=True, kw_only=True)
class DrawnRegion:
    sign: Sign
    outline: Floats
    """x and y, as fractions of the image's width and height."""
    is_box: bool
    drawn_by: str = ""


def regions_beside(table: Path) -> Path | None:
    beside = table.with_name("regions.csv")
    return beside if beside.exists() else None


def read_regions(table: Path | None, cases: Iterable[Case]) -> dict[str, list[DrawnRegion]]:
    """By case key: the rows of `table`, and the masks that the cases name as `<sign>_mask`."""
    regions = defaultdict(list)
    for row in read_rows(table, KEY_COLUMNS) if table else ():
        regions[key_of(row)].append(_from_row(row))
    for case in cases:
        for sign in Sign:
            if case.row[f"{sign}_mask"]:
                regions[case.key].extend(_from_mask(case, sign))
    return dict(regions)


def _from_row(row: Row) -> DrawnRegion:
    sign, shape = column_name(row["sign"]), row["shape"].casefold()
    if sign not in list(Sign):
        raise row.problem(f"sign is {row['sign']!r}. Choose from {', '.join(Sign)}.")
    try:
        points = np.array(row["points"].replace(",", ".").split(), np.float32).reshape(-1, 2)
    except ValueError:
        points = np.empty((0, 2), np.float32)
    is_box = shape == "box" and len(points) == 2
    if (
        not (is_box or (shape == "polygon" and len(points) > 2))
        or not (abs(points - 0.5) < 0.6).all()
    ):
        raise row.problem(
            "give a `box` as x0 y0 x1 y1 or a `polygon` as x y x y ..., in fractions from 0 to 1."
        )
    if is_box:
        (x0, y0), (x1, y1) = points
        points = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    return DrawnRegion(
        sign=Sign(sign), outline=points, is_box=is_box, drawn_by=row["drawn_by"] or row.file.name
    )


def _from_mask(case: Case, sign: Sign) -> Iterator[DrawnRegion]:
    try:
        picture = read_picture(case.file(f"{sign}_mask"))
    except UnreadableImage as error:
        raise case.row.problem(f"{sign}_mask: {error}") from error
    mask = (picture > picture.max() // 2).astype(np.uint8)
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if len(contour) > 2:
            outline = (contour[:, 0] + 0.5) / mask.shape[::-1]
            author = case.row["answer_key"] or case.row.file.name
            yield DrawnRegion(
                sign=sign, outline=outline.astype(np.float32), is_box=False, drawn_by=author
            )
