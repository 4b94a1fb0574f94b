"""A report's content, which the terminal and the HTML page both show."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from gateway.statistics.estimate import Estimate


@dataclass(frozen=True)
class Picture:
    data: bytes
    media_type: str
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    pictures: Sequence[Picture] = ()

    @property
    def cells(self) -> list[list[str]]:
        return [[_shown(cell) for cell in row] for row in self.rows]


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return "-" if cell in (None, "") else str(cell)


def plain(content: Any) -> Any:
    """Ready for JSON. A figure `x` is a number, and its interval is `x_interval`."""
    if isinstance(content, dict):
        return {key: plain(value) for key, value in content.items()}
    if isinstance(content, list):
        return [plain(value) for value in content]
    if not is_dataclass(content):
        return content
    flat = {}
    for field in fields(content):
        value = getattr(content, field.name)
        if field.type in (Estimate, Estimate | None):
            flat[field.name] = value and value.value
            flat[f"{field.name}_interval"] = value and [value.low, value.high]
        else:
            flat[field.name] = plain(value)
    return flat
