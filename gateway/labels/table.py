"""A label table: one row for each image or stored study."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from gateway.errors import GatewayError
from gateway.labels.sheet import Row, read_rows
from gateway.results import ABNORMAL, NAMED_SIGNS

KEY_COLUMNS = ("path", "study_uid", "accession")
LABELS = (ABNORMAL, *(sign.value for sign in NAMED_SIGNS))

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "positive", "present"), "1"),
    **dict.fromkeys(("no", "n", "false", "negative", "absent"), "0"),
    **dict.fromkeys(("?", "na", "n/a", "#n/a", "nan", "null", "unknown"), ""),
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Case:
    row: Row
    labels: dict[str, bool]
    """Only those that are known."""

    @property
    def key(self) -> str:
        return key_of(self.row)

    @property
    def path(self) -> Path:
        return self.file("path")

    @property
    def patient(self) -> str:
        return self.row["patient"] or self.row["patient_id"]

    def file(self, column: str) -> Path:
        return self.row.file.parent / self.row[column].replace("\\", "/")


def key_of(row: Row) -> str:
    """What names the row's image, here and in the tables of regions and readers."""
    for column in KEY_COLUMNS:
        if row[column]:
            return row[column].replace("\\", "/")
    raise row.problem(f"it names no image. Fill in {' or '.join(KEY_COLUMNS)}, or delete the row.")


@lru_cache(maxsize=4096)
def canonical(cell: str) -> str:
    """One spelling for cells that mean the same: `Yes` and `1`, `AP` and `ap`, `2,5` and `2.50`."""
    typed = unicodedata.normalize("NFKC", cell).strip().casefold()
    if re.fullmatch(r"-?\d{1,9}[.,]\d{1,15}(e[-+]?\d\d?)?", typed):
        return f"{float(typed.replace(',', '.')):.15g}"
    return _ANSWERS.get(typed, typed)


def answer(row: Row, column: str) -> bool | None:
    if (value := canonical(row[column])) not in ("1", "0", ""):
        raise row.problem(
            f"{column} is {row[column]!r}. Write 1 or yes, 0 or no, or leave it empty."
        )
    return value == "1" if value else None


def labels_of(row: Row) -> dict[str, bool]:
    return {label: known for label in LABELS if (known := answer(row, label)) is not None}


def read_cases(table: Path) -> list[Case]:
    rows = read_rows(table, KEY_COLUMNS)
    columns = set(rows[0].cells if rows else ())
    for column in columns - set(LABELS):  # a misspelt label would quietly go unmeasured
        for label in get_close_matches(column, set(LABELS) - columns, n=1, cutoff=0.9):
            raise GatewayError(f"{table}: there is no label {column}. Did you mean {label}?")
    return [Case(row=row, labels=labels_of(row)) for row in rows]
