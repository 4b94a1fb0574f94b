"""What is owed to each destination."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Connection, delete, exists, insert, select, update

from gateway.config import ObjectKind
from gateway.results import Triage
from gateway.store.audit import Event, record
from gateway.store.database import Store
from gateway.store.tables import (
    DeliveryState,
    deliveries,
    destination_health,
    events,
    instances,
    studies,
)


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """A file in the spool that can be sent."""

    kind: ObjectKind
    sop_instance_uid: str
    file: str


@dataclass(frozen=True, kw_only=True)
class Delivery:
    id: int
    study_uid: str
    destination: str
    kind: ObjectKind
    sop_instance_uid: str
    path: Path
    attempts: int


@dataclass(frozen=True, kw_only=True)
class Decision:
    state: DeliveryState
    delay_seconds: float = 0
    problem: str | None = None


def add(connection: Connection, study_id: int, destination: str, parcels: Sequence[Parcel]) -> None:
    if parcels:
        triage = connection.scalar(select(studies.c.triage).filter_by(id=study_id))
        common = {
            "study_id": study_id,
            "destination": destination,
            "urgent": triage == Triage.URGENT,
        }
        common |= {"state": DeliveryState.PENDING, "due_at": time.time(), "attempts": 0}
        connection.execute(insert(deliveries), [asdict(parcel) | common for parcel in parcels])


def originals(connection: Connection, study_id: int) -> list[Parcel]:
    """The newest copy of each received object, less the gateway's own."""
    rows = connection.execute(
        select(instances).filter_by(study_id=study_id).order_by(instances.c.id)
    )
    newest = {row.sop_instance_uid: row.file for row in rows if not row.header["is_own_result"]}
    return [
        Parcel(kind="original", sop_instance_uid=uid, file=file) for uid, file in newest.items()
    ]


def unsent_originals(
    connection: Connection, study_id: int, destination: str, revised: bool
) -> list[Parcel]:
    """A new copy of a sent image goes only with a new revision, or an echoing PACS would loop."""
    column = "file" if revised else "sop_instance_uid"
    query = select(deliveries.c[column]).filter_by(study_id=study_id, destination=destination)
    sent = set(connection.scalars(query))
    return [each for each in originals(connection, study_id) if getattr(each, column) not in sent]


def due(store: Store, destination: str, limit: int) -> list[Delivery]:
    """Urgent ones first, then the longest due."""
    query = (
        select(deliveries)
        .filter_by(state=DeliveryState.PENDING, destination=destination)
        .where(deliveries.c.due_at <= time.time())
        .join(studies)
        .add_columns(studies.c.uid)
        .order_by(deliveries.c.due_at, deliveries.c.id)
        .limit(limit)
    )
    with store.read() as connection:
        batches = [
            connection.execute(query.where(deliveries.c.urgent == each)) for each in (True, False)
        ]
        rows = [row for batch in batches for row in batch][:limit]
    return [
        Delivery(
            id=row.id,
            study_uid=row.uid,
            destination=destination,
            kind=row.kind,
            sop_instance_uid=row.sop_instance_uid,
            path=store.spool.path(row.file),
            attempts=row.attempts,
        )
        for row in rows
    ]


def settle(store: Store, delivery: Delivery, decision: Decision) -> None:
    """Records one attempt. A failure does not revive what was discarded meanwhile."""
    row = update(deliveries).filter_by(id=delivery.id)
    if decision.state is not DeliveryState.DELIVERED:
        row = row.filter_by(state=DeliveryState.PENDING)
    row = row.values(
        state=decision.state,
        due_at=time.time() + decision.delay_seconds,
        attempts=delivery.attempts + 1,
        problem=decision.problem,
    )
    with store.write() as connection:
        if connection.execute(row).rowcount and decision.state is not DeliveryState.PENDING:
            what = f"{delivery.kind} {delivery.sop_instance_uid} to {delivery.destination}"
            detail = f"{what}: {decision.problem}" if decision.problem else what
            record(connection, Event(decision.state), delivery.study_uid, detail)


def asked_to_retry_since(store: Store, moment: float) -> bool:
    asked = exists().where(events.c.kind.in_((Event.RETRIED, Event.RESENT)), events.c.at > moment)
    with store.read() as connection:
        return bool(connection.scalar(select(asked)))


def note_health(store: Store, destination: str, problem: str | None) -> None:
    with store.write() as connection:
        connection.execute(delete(destination_health).filter_by(destination=destination))
        row = {"destination": destination, "checked_at": time.time(), "problem": problem}
        connection.execute(insert(destination_health), row)
