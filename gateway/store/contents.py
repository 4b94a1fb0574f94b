"""Reads back what a stored study holds."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from gateway.imaging.header import Header
from gateway.imaging.study import Source
from gateway.results import Result
from gateway.store.database import Store
from gateway.store.tables import REPLAYED, instances, reports, results


@dataclass(frozen=True, kw_only=True)
class Contents:
    sources: list[Source]
    """Every received object, oldest first."""
    revision: int
    """0 before the first result."""
    result: Result | None
    fingerprint: str | None
    reports: list[Path]
    """The objects of the newest revision that made any."""


def read_contents(store: Store, study_id: int) -> Contents:
    with store.read() as connection:
        received, made, concluded = (
            connection.execute(
                select(table).filter_by(study_id=study_id).order_by(table.c.id)
            ).all()
            for table in (instances, reports, results)
        )
    made = [row for row in made if row.revision != REPLAYED]
    newest = concluded[-1] if concluded else None
    return Contents(
        sources=[Source(store.spool.path(row.file), Header(**row.header)) for row in received],
        revision=newest.revision if newest else 0,
        result=Result.from_json(newest.result) if newest else None,
        fingerprint=newest.fingerprint if newest else None,
        reports=[store.spool.path(row.file) for row in made if row.revision == made[-1].revision],
    )
