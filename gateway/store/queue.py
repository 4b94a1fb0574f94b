"""The queue of studies: claim one, then conclude it or give it back."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    bindparam,
    exists,
    insert,
    select,
    true,
    update,
)

from gateway.config import ObjectKind
from gateway.results import Result
from gateway.store import outbox
from gateway.store.audit import Event, record
from gateway.store.database import Store
from gateway.store.outbox import Parcel
from gateway.store.tables import StudyState, feeds, reports, results, studies


@dataclass(frozen=True, kw_only=True)
class Claim:
    study_id: int
    study_uid: str
    worker: str
    attempt: int
    """How many workers have taken the study, this one included, since its last image came."""

    @property
    def holds(self) -> ColumnElement[bool]:
        return and_(studies.c.id == self.study_id, studies.c.claimed_by == self.worker)


@dataclass(frozen=True, kw_only=True)
class Revision:
    number: int
    fingerprint: str
    """Of the input, so that the same input never makes a second revision."""
    result: Result
    reports: Sequence[Parcel]
    set_aside: bool = False


_FIRST_IN_LINE = (
    select(studies.c.id, studies.c.uid, studies.c.due_at, studies.c.attempts)
    .filter_by(state=StudyState.WAITING, stat=bindparam("stat"))
    .where(~exists().where(feeds.c.study_id == studies.c.id))
    .order_by(studies.c.due_at)
    .limit(1)
)


def _next(connection: Connection, now: float) -> Row[int, str, float, int] | None:
    """A STAT study passes all others once it is ready."""
    firsts = (connection.execute(_FIRST_IN_LINE, {"stat": each}).first() for each in (True, False))
    return min(filter(None, firsts), key=lambda study: max(study.due_at, now), default=None)


def seconds_until_next(store: Store) -> float | None:
    """None if no study waits but those that an association still feeds."""
    with store.read() as connection:
        study = _next(connection, now := time.time())
    return max(float(study.due_at) - now, 0) if study else None


def claim(store: Store, worker: str, lease_seconds: float) -> Claim | None:
    with store.write() as connection:
        study = _next(connection, now := time.time())
        if not study or study.due_at > now:
            return None
        attempt = study.attempts + 1
        connection.execute(
            update(studies).filter_by(id=study.id),
            {
                "state": StudyState.ANALYSING,
                "claimed_by": worker,
                "attempts": attempt,
                "due_at": now + lease_seconds,
            },
        )
    return Claim(study_id=study.id, study_uid=study.uid, worker=worker, attempt=attempt)


def conclude(
    store: Store,
    claim: Claim,
    revision: Revision | None,
    wanted: Mapping[str, Sequence[ObjectKind]],
) -> bool:
    """Commits the result with its outbox rows. False, changing nothing, if the claim was lost.

    `revision` is None if the last one still stands. `wanted` lists the kinds by destination.
    """
    with store.write() as connection:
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
    summary = {"outcome": result.outcome, "triage": result.triage, "score": result.score}
    connection.execute(
        update(studies).filter_by(id=claim.study_id), summary | {"revision": revision.number}
    )
    facts = filter(None, (result.outcome, result.reason, result.pack, result.device))
    kind = Event.SET_ASIDE if revision.set_aside else Event.ANALYSED
    record(connection, kind, claim.study_uid, f"revision {revision.number}: {', '.join(facts)}")


def give_back(store: Store, claim: Claim) -> None:
    """For a failure that is not the study's doing, so the attempt does not count."""
    _requeue(store, claim.holds, due_at=time.time(), attempts=claim.attempt - 1)


def release_worker(store: Store, worker: str) -> int:
    return _requeue(store, studies.c.claimed_by == worker, due_at=time.time())


def release_expired(store: Store) -> int:
    return _requeue(store, studies.c.due_at < time.time(), due_at=time.time())


def release_all(store: Store) -> int:
    return _requeue(store, true(), due_at=time.time())


def _requeue(store: Store, which: ColumnElement[bool], **values: float) -> int:
    claimed = update(studies).where(studies.c.state == StudyState.ANALYSING, which)
    with store.write() as connection:
        waiting = claimed.values(state=StudyState.WAITING, claimed_by=None, **values)
        return connection.execute(waiting).rowcount
