"""Choosing and grouping a table's rows by any column."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from gateway.errors import GatewayError
from gateway.labels.sheet import column_name
from gateway.labels.table import Case, answer, canonical

MAX_GROUPS = 200
UNKNOWN = "(empty)"


def _column(cases: Sequence[Case], typed: str) -> str:
    row, name = cases[0].row, column_name(typed)
    if name not in row.cells:
        raise GatewayError(f"{row.file} has no column {typed!r}. It has: {', '.join(row.cells)}.")
    return name


def where(cases: Sequence[Case], conditions: Sequence[str]) -> list[Case]:
    """Conditions read COLUMN=VALUE. A row must match one value of every column named."""
    allowed = defaultdict(set)
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not equals:
            raise GatewayError(f"--where {condition}: write it as COLUMN=VALUE.")
        name = _column(cases, column)
        if all(canonical(case.row[name]) != canonical(value) for case in cases):
            raise GatewayError(
                f"--where {condition}: no row of {cases[0].row.file} has that value."
            )
        allowed[name].add(canonical(value))
    kept = [c for c in cases if all(canonical(c.row[name]) in allowed[name] for name in allowed)]
    if not kept:
        raise GatewayError(f"No row of {cases[0].row.file} has {' and '.join(conditions)}.")
    return kept


def groups(cases: Sequence[Case], by: str) -> dict[str, list[int]]:
    """Row numbers by value. `by` is COLUMN, or COLUMN:40,65 to cut numbers into bands."""
    typed, _, cuts = by.partition(":")
    column = _column(cases, typed)
    if cuts:
        return _bands(cases, column, cuts)
    members, titles = defaultdict(list), {"": UNKNOWN, "0": "0", "1": "1"}
    for index, case in enumerate(cases):
        value = canonical(case.row[column])
        titles.setdefault(value, case.row[column] if value[:1].isalpha() else value)
        members[value].append(index)
    if len(members) > MAX_GROUPS:
        raise GatewayError(
            f"--by {by}: {len(members)} values, and the limit is {MAX_GROUPS}. "
            f"Cut numbers into bands, as in --by {typed}:40,65."
        )
    return {titles[value]: members[value] for value in sorted(members)}


def _bands(cases: Sequence[Case], column: str, cuts: str) -> dict[str, list[int]]:
    try:
        edges = sorted({float(cut) for cut in cuts.split(",")})
    except ValueError as error:
        raise GatewayError(f"--by {column}:{cuts}: give numbers, as in {column}:40,65.") from error
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(edges))
    titles = [f"under {edges[0]:g}", *between, f"{edges[-1]:g} and over", UNKNOWN]
    members: dict[str, list[int]] = {title: [] for title in titles}
    for index, case in enumerate(cases):
        value = canonical(case.row[column])
        try:
            members[titles[bisect_right(edges, float(value)) if value else -1]].append(index)
        except ValueError as error:
            raise case.row.problem(f"{column} is {value!r}, which is no number.") from error
    return {title: rows for title, rows in members.items() if rows}


def factor(cases: Sequence[Case], spec: str) -> list[bool | None]:
    """Whether each row has a factor: a yes/no COLUMN, or COLUMN=VALUE. Empty is unknown."""
    typed, equals, value = spec.partition("=")
    column = _column(cases, typed)
    if not equals:
        return [answer(case.row, column) for case in cases]
    cells = (canonical(case.row[column]) for case in cases)
    return [cell == canonical(value) if cell else None for cell in cells]
