"""Printing. Text from files and peers is never read as markup or as terminal codes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from gateway.logs import printable

if TYPE_CHECKING:
    from gateway.qa.presentation.document import Section

Item = TypeVar("Item")


def say(*lines: str, indent: int = 0) -> None:
    for line in lines:
        print(" " * indent + printable(line), flush=True)


def files_title(files: Sequence[str]) -> str:
    return files[0] + (f" and {len(files) - 1} more" if files[1:] else "")


def print_json(content: object) -> None:
    from pydantic_core import to_json

    print(to_json(content, ensure_ascii=True).decode(), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never cuts or wraps a cell, since UIDs get copied from it."""
    cells = [header, *(["-" if cell in (None, "") else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def print_sections(sections: Iterable["Section"]) -> None:
    for section in sections:
        say(section.title, "=" * len(section.title), *section.text)
        if section.rows:
            print_table(section.header, section.cells)
        say("")


def with_progress(
    items: Iterable[Item], total: int, description: str = "Scoring"
) -> Iterator[Item]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        yield from progress.track(items, total, description=description)
