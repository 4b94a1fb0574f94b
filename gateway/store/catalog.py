"""Finds studies, and tells how they and the node stand."""

import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, Select, bindparam, func, select

from gateway.errors import GatewayError
from gateway.results import Outcome, Result
from gateway.store.audit import ALERTS
from gateway.store.database import Store
from gateway.store.tables import (
    UNDELIVERED,
    DeliveryState,
    StudyState,
    deliveries,
    destination_health,
    events,
    results,
    studies,
)

_ALERT_DAYS = 7


@dataclass(frozen=True, kw_only=True)
class Study:
    id: int
    uid: str
    patient_id: str
    patient_name: str
    accession: str
    caller: str
    received_at: datetime
    objects: int
    pinned: bool
    state: StudyState
    revision: int
    outcome: Outcome | None
    triage: str | None
    score: float | None


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Every condition that is given must hold."""

    uids: tuple[str, ...] = ()
    accessions: tuple[str, ...] = ()
    since: datetime | None = None
    before: datetime | None = None
    caller: str | None = None
    outcome: Outcome | None = None
    done: bool = False
    undelivered: bool = False
    sample: int | None = None
    seed: int = 0
    limit: int | None = None


@dataclass(frozen=True, kw_only=True)
class Happening:
    at: datetime
    kind: str
    study_uid: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Sending:
    destination: str
    kind: str
    sop_instance_uid: str
    state: DeliveryState
    attempts: int
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class History:
    study: Study
    results: list[Result]
    """Oldest first."""
    deliveries: list[Sending]
    timeline: list[Happening]


@dataclass(frozen=True, kw_only=True)
class DestinationStatus:
    pending: int
    rejected: int
    checked_at: datetime | None
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class Backlog:
    waiting: int
    analysing: int
    last_day: dict[str, int]
    """Outcomes of the studies received in the last 24 hours."""
    destinations: dict[str, DestinationStatus]
    alerts: list[Happening]


Record = TypeVar("Record", Study, Happening, Sending)


def _local(moment: float) -> datetime:
    return datetime.fromtimestamp(moment).astimezone()


def _as(record: type[Record], row: Row[Any]) -> Record:
    values = {field.name: getattr(row, field.name) for field in fields(record)}
    values |= {name: _local(values[name]) for name in ("at", "received_at") if name in values}
    return record(**values)


def find(store: Store, selection: Selection) -> list[Study]:
    """Newest first."""
    query = select(studies).order_by(studies.c.received_at.desc())
    if selection.uids:
        query = query.where(studies.c.uid.in_(selection.uids))
    if selection.accessions:
        query = query.where(studies.c.accession.in_(selection.accessions))
    if selection.since:
        query = query.where(studies.c.received_at >= selection.since.timestamp())
    if selection.before:
        query = query.where(studies.c.received_at < selection.before.timestamp())
    if selection.caller:
        query = query.filter_by(caller=selection.caller)
    if selection.outcome:
        query = query.filter_by(outcome=selection.outcome)
    if selection.done:
        query = query.filter_by(state=StudyState.DONE)
    if selection.undelivered:
        owing = select(deliveries.c.study_id).where(deliveries.c.state.in_(UNDELIVERED))
        query = query.where(studies.c.id.in_(owing))
    with store.read() as connection:
        if selection.sample:
            ids = connection.scalars(query.with_only_columns(studies.c.id)).all()
            drawn = random.Random(selection.seed).sample(ids, min(selection.sample, len(ids)))
            query = query.where(studies.c.id.in_(bindparam("ids", drawn, literal_execute=True)))
        return [_as(Study, row) for row in connection.execute(query.limit(selection.limit))]


def study_id(connection: Connection, uid: str) -> int:
    found: int | None = connection.scalar(select(studies.c.id).filter_by(uid=uid))
    if found is None:
        raise GatewayError(f"No study {uid} is stored. `gateway studies` lists those that are.")
    return found


def require(store: Store, selection: Selection) -> None:
    """A mistyped UID or accession must not quietly shrink a selection."""
    with store.read() as connection:
        for uid in selection.uids:
            study_id(connection, uid)
        for accession in selection.accessions:
            if not connection.scalar(select(studies.c.id).filter_by(accession=accession)):
                raise GatewayError(f"No stored study has accession {accession}.")


def history(store: Store, uid: str) -> History:
    with store.read() as connection:
        study = study_id(connection, uid)
        made = select(results.c.result).filter_by(study_id=study).order_by(results.c.revision)
        sent = select(deliveries).filter_by(study_id=study).order_by(deliveries.c.id)
        return History(
            study=_as(Study, connection.execute(select(studies).filter_by(id=study)).one()),
            results=[Result.from_json(result) for result in connection.scalars(made)],
            deliveries=[_as(Sending, row) for row in connection.execute(sent)],
            timeline=list(trail(store, uid=uid)),
        )


def trail(
    store: Store, uid: str | None = None, since: datetime | None = None
) -> Iterator[Happening]:
    """Oldest first, deleted studies included."""
    query = select(events).order_by(events.c.id)
    if uid:
        query = query.filter_by(study_uid=uid)
    if since:
        query = query.where(events.c.at >= since.timestamp())
    with store.read() as connection:
        yield from (_as(Happening, row) for row in connection.execute(query))


def backlog(store: Store, destinations: Iterable[str]) -> Backlog:
    """Also lists any destination that is owed something but is no longer configured."""
    now, count = time.time(), select(func.count()).select_from(studies)
    owed = (
        select(deliveries.c.state, deliveries.c.destination, func.count())
        .where(deliveries.c.state.in_(UNDELIVERED))
        .group_by(deliveries.c.state, deliveries.c.destination)
    )
    alerts = select(events).where(
        events.c.kind.in_(ALERTS), events.c.at > now - _ALERT_DAYS * 86_400
    )
    with store.read() as connection:
        counts = {(name, state): number for state, name, number in connection.execute(owed)}
        health = {row.destination: row for row in connection.execute(select(destination_health))}
        recent = count.where(studies.c.received_at > now - 86_400)

        def number(query: Select[int]) -> int:
            return connection.execute(query).scalar_one()

        return Backlog(
            waiting=number(count.filter_by(state=StudyState.WAITING)),
            analysing=number(count.filter_by(state=StudyState.ANALYSING)),
            last_day={each.value: number(recent.filter_by(outcome=each)) for each in Outcome},
            destinations={
                name: DestinationStatus(
                    pending=counts.get((name, DeliveryState.PENDING), 0),
                    rejected=counts.get((name, DeliveryState.REJECTED), 0),
                    checked_at=_local(health[name].checked_at) if name in health else None,
                    problem=health[name].problem if name in health else None,
                )
                for name in dict.fromkeys([*destinations, *(name for name, _ in counts)])
            },
            alerts=[
                _as(Happening, row)
                for row in connection.execute(alerts.order_by(events.c.at.desc()).limit(20))
            ],
        )
