"""The queue of studies: claim one, then conclude it or give it back."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    bindparam,
    exists,
    insert,
    select,
    update,
)

from gateway.config.peers import ParcelKind
from gateway.results import Result
from gateway.store import outbox
from gateway.store.audit import Event, record
from gateway.store.database import Store
from gateway.store.outbox import Parcel
from gateway.store.tables import StudyState, TaskState, feeds, reports, results, studies, tasks


@dataclass(frozen=True, kw_only=True)
class Claim:
    study_id: int
    study_uid: str
    holder: str
    at: float
    """Tells it from a later claim by the same holder."""
    attempt: int
    """How many workers have taken the study, this one included, since its last image came."""

    @property
    def holds(self) -> ColumnElement[bool]:
        study = studies.c
        return and_(
            study.id == self.study_id, study.claimed_by == self.holder, study.due_at == self.at
        )


@dataclass(frozen=True, kw_only=True)
class Revision:
    number: int
    fingerprint: str
    """Of the input, so that the same input never makes a second revision."""
    result: Result
    reports: Sequence[Parcel]
    set_aside: bool = False
    sender: str | None = None
    """The machine that made the images."""


@dataclass(frozen=True, kw_only=True)
class Announcement:
    revision: int
    notices: Sequence[Parcel]
    stored_at: str | None


_LINES = (
    {"stat": True, "backfill": False},
    {"stat": False, "backfill": False},
    {"stat": False, "backfill": True},
)
"""A ready study passes all those in the lines after its own."""

_IS_BEING_PULLED = exists().where(
    tasks.c.study_uid == studies.c.uid, tasks.c.state == TaskState.WAITING, tasks.c.attempts > 0
)
_FIRST_IN_LINE = (
    select(studies.c.id, studies.c.uid, studies.c.due_at, studies.c.attempts)
    .filter_by(state=StudyState.WAITING, stat=bindparam("stat"), backfill=bindparam("backfill"))
    .where(~exists().where(feeds.c.study_id == studies.c.id), ~_IS_BEING_PULLED)
    .order_by(studies.c.due_at)
    .limit(1)
)
_FIRST_READY = _FIRST_IN_LINE.where(studies.c.due_at <= bindparam("now")).with_for_update(
    skip_locked=True, of=studies
)
_CHANGE = update(studies).where(studies.c.id == bindparam("study"))


def seconds_until_next(store: Store) -> float | None:
    """None if no study waits but those that are still arriving."""
    with store.read() as connection:
        firsts = [connection.execute(_FIRST_IN_LINE, line).first() for line in _LINES]
    return min((max(float(each.due_at) - time.time(), 0) for each in firsts if each), default=None)


def claim(store: Store, holder: str) -> Claim | None:
    with store.write(durable=False) as connection:
        now = time.time()
        ready = (connection.execute(_FIRST_READY, line | {"now": now}).first() for line in _LINES)
        study: Row[*tuple[Any, ...]] | None = next(filter(None, ready), None)
        if not study:
            return None
        taken = {"state": StudyState.ANALYSING, "claimed_by": holder, "due_at": now}
        connection.execute(_CHANGE, taken | {"study": study.id, "attempts": study.attempts + 1})
    return Claim(
        study_id=study.id, study_uid=study.uid, holder=holder, at=now, attempt=study.attempts + 1
    )


def conclude(
    store: Store,
    claim: Claim,
    revision: Revision | None,
    wanted: Mapping[str, Sequence[ParcelKind]],
    announcement: Announcement | None = None,
) -> bool:
    """Commits the result with its outbox rows. False, changing nothing, if the claim was lost.

    `revision` is None if the last one still stands. `wanted` lists the kinds by destination.
    """
    with store.write() as connection:
        if announcement:  # tasks are always locked before studies
            connection.execute(
                select(tasks.c.id).filter_by(study_uid=claim.study_uid).with_for_update()
            )
        done = update(studies).where(claim.holds).values(state=StudyState.DONE, claimed_by=None)
        if not connection.execute(done).rowcount:
            return False
        if revision:
            _add_revision(store, connection, claim, revision)
        for destination, kinds in wanted.items():
            parcels = [each for each in revision.reports if each.kind in kinds] if revision else []
            if "original" in kinds:
                unsent = outbox.unsent_originals(
                    connection, claim.study_id, destination, bool(revision)
                )
                parcels = unsent + parcels
            outbox.add(connection, claim.study_id, destination, parcels)
        if announcement:
            add_reports(
                store, connection, claim.study_id, announcement.revision, announcement.notices
            )
            outbox.add_notices(
                connection, claim.study_id, announcement.notices, announcement.stored_at
            )
            task = update(tasks).filter_by(study_uid=claim.study_uid)
            connection.execute(task.values(announced=announcement.revision))
    return True


def add_reports(
    store: Store, connection: Connection, study_id: int, revision: int, parcels: Sequence[Parcel]
) -> None:
    for parcel in parcels:
        connection.execute(
            insert(reports), {"study_id": study_id, "revision": revision} | asdict(parcel)
        )
    size = sum(store.spool.path(parcel.file).stat().st_size for parcel in parcels)
    connection.execute(update(studies).filter_by(id=study_id).values(bytes=studies.c.bytes + size))


def _add_revision(store: Store, connection: Connection, claim: Claim, revision: Revision) -> None:
    result = revision.result
    row = {
        "study_id": claim.study_id,
        "fingerprint": revision.fingerprint,
        "result": result.to_json(),
    }
    connection.execute(insert(results), row | {"revision": revision.number})
    add_reports(store, connection, claim.study_id, revision.number, revision.reports)
    summary = {
        "study": claim.study_id,
        "revision": revision.number,
        "outcome": result.outcome,
        "triage": result.triage,
        "score": result.score,
        "analysed_at": time.time(),
        "sender": revision.sender,
        "scored_by": result.pack and f"{result.pack}, thresholds: {result.thresholds}",
        "contrast": next((image.contrast for image in result.images if image.contrast), None),
    }
    connection.execute(_CHANGE, summary)
    facts = filter(None, (result.outcome, result.reason, result.pack, result.device))
    kind = Event.SET_ASIDE if revision.set_aside else Event.ANALYSED
    record(connection, kind, claim.study_uid, f"revision {revision.number}: {', '.join(facts)}")


def give_back(store: Store, claim: Claim) -> None:
    """For a failure that is not the study's doing, so the attempt does not count."""
    _requeue(store, claim, due_at=time.time(), attempts=claim.attempt - 1)


def postpone(store: Store, claim: Claim, seconds: float) -> None:
    """Until then, or until the quiet time after another image."""
    _requeue(store, claim, due_at=time.time() + seconds)


def _requeue(store: Store, claim: Claim, **values: float) -> None:
    waiting = update(studies).where(claim.holds).values(state=StudyState.WAITING, claimed_by=None)
    with store.write(durable=False) as connection:
        connection.execute(waiting.values(**values))
