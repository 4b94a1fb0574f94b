"""Takes received objects in."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from gateway.errors import GatewayError
from gateway.imaging.header import Header
from gateway.store.audit import Event, record_all
from gateway.store.database import Store, upsert
from gateway.store.group_commit import GroupCommit
from gateway.store.spool import Draft, sync_folder
from gateway.store.tables import StudyState, feeds, instances, studies, study_words
from gateway.store.words import words_of


class StudyFull(GatewayError):
    pass


@dataclass
class Feed:
    """An open association. The study that it is sending is not ready."""

    association: str
    holder: str
    study_id: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Arrival:
    header: Header
    draft: Draft
    """The file meta information, then the data set exactly as sent."""
    data_set_at: int
    feed: Feed | None
    quiet_seconds: float
    max_objects: int


class _Fate(Enum):
    KEPT = auto()
    DUPLICATE = auto()
    NO_ROOM = auto()


_STUDY = select(studies).where(studies.c.uid == bindparam("uid")).with_for_update()
_COPIES = (
    select(*instances.c["study_id", "sop_instance_uid", "file", "header"])
    .where(instances.c.sop_instance_uid.in_(bindparam("sops", expanding=True)))
    .order_by(instances.c.id)
)
_UPDATE_STUDY = update(studies).where(studies.c.id == bindparam("study"))
_END_FEED = delete(feeds).where(feeds.c.association == bindparam("association"))
_ADD_INSTANCE, _ADD_FEED, _ADD_WORDS = insert(instances), insert(feeds), insert(study_words)


class Reception:
    """One for all the threads of a process, so that what arrives together commits together."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._commit = GroupCommit(self._enter)

    def receive(self, arrival: Arrival) -> None:
        """When it returns, the bytes and their row are on disk."""
        try:
            arrival.draft.sync()  # before the queue, so that senders sync side by side
        except OSError:
            arrival.draft.discard()
            raise
        if self._commit(arrival) is _Fate.NO_ROOM:
            raise StudyFull(f"the study already holds {arrival.max_objects} objects")

    def _enter(self, group: Sequence[Arrival]) -> list[_Fate]:
        kept: list[Arrival] = []
        try:
            for folder in {each.draft.path.parent for each in group}:
                sync_folder(folder)
            with self.store.write() as connection:
                ledger = _Ledger(self.store, connection, group)
                fates = [ledger.enter(each) for each in group]
                ledger.write()
                # Even if the commit fails: it may have reached the disk all the same.
                kept = [each for each, fate in zip(group, fates, strict=True) if fate is _Fate.KEPT]
        finally:
            for arrival in group:
                if arrival not in kept:
                    arrival.draft.discard()
        for arrival in kept:
            if arrival.feed:
                arrival.feed.study_id = ledger.studies[arrival.header.study_uid]["id"]
        return fates


class _Ledger:
    """Gathers a group's changes, so that each table is written once."""

    def __init__(self, store: Store, connection: Connection, group: Sequence[Arrival]) -> None:
        self._store, self._connection = store, connection
        callers = {each.header.study_uid: each.header.calling_ae_title for each in group[::-1]}
        self.studies = {  # in order, so that two nodes cannot each hold what the other needs
            uid: locked_study(connection, uid, callers[uid])._asdict() for uid in sorted(callers)
        }
        copies = connection.execute(
            _COPIES, {"sops": [each.header.sop_instance_uid for each in group]}
        )
        self._newest = {(each.study_id, each.sop_instance_uid): each._asdict() for each in copies}
        self._changes: dict[int, dict[str, Any]] = {}
        self._instances: list[dict[str, Any]] = []
        self._events: list[tuple[Event, str, str]] = []

    def enter(self, arrival: Arrival) -> _Fate:
        header, feed = arrival.header, arrival.feed
        study = self.studies[header.study_uid]
        origin = f"{header.sop_instance_uid} from {header.calling_ae_title}"
        earlier = self._newest.get(key := (study["id"], header.sop_instance_uid))
        if earlier and _holds(self._store, earlier["file"], arrival):
            self._events.append((Event.DUPLICATE, header.study_uid, origin))
            return _Fate.DUPLICATE
        if study["objects"] >= arrival.max_objects:
            return _Fate.NO_ROOM
        changes = _count_in(self._connection, study, arrival)
        study |= changes
        self._changes.setdefault(study["id"], {"study": study["id"]}).update(changes)
        self._newest[key] = {
            "study_id": study["id"],
            "sop_instance_uid": header.sop_instance_uid,
            "file": arrival.draft.file,
            "header": vars(header),
        }
        self._instances.append(self._newest[key])
        if feed and feed.study_id != study["id"]:
            self._connection.execute(_END_FEED, {"association": feed.association})
            self._connection.execute(_ADD_FEED, vars(feed) | {"study_id": study["id"]})
        self._events.append((Event.RECEIVED, header.study_uid, origin))
        if earlier and Header(**earlier["header"]).identity != header.identity:
            detail = f"{origin} came again under another patient"
            self._events.append((Event.PATIENT_CORRECTED, header.study_uid, detail))
        return _Fate.KEPT

    def write(self) -> None:
        for changes in self._changes.values():
            self._connection.execute(_UPDATE_STUDY, changes)
        if self._instances:
            self._connection.execute(_ADD_INSTANCE, self._instances)
        record_all(self._connection, self._events)


def locked_study(connection: Connection, uid: str, caller: str) -> Row[Any]:
    """Makes an empty one if there is none."""
    if study := connection.execute(_STUDY, {"uid": uid}).first():
        return study
    empty = {"uid": uid, "caller": caller, "patient_id": "", "patient_name": "", "accession": ""}
    numbers = {"received_at": time.time(), "due_at": 0, "objects": 0, "bytes": 0, "attempts": 0}
    connection.execute(
        upsert(connection, studies).on_conflict_do_nothing(),
        {**empty, **numbers, "stat": False, "state": StudyState.WAITING},
    )
    return connection.execute(_STUDY, {"uid": uid}).one()


def _holds(store: Store, file: str, arrival: Arrival) -> bool:
    path, data_set = store.spool.path(file), arrival.draft.path.read_bytes()[arrival.data_set_at :]
    return path.exists() and path.read_bytes().endswith(data_set)


def _count_in(connection: Connection, study: Mapping[str, Any], arrival: Arrival) -> dict[str, Any]:
    """What the object changes in its study's row."""
    header, now = arrival.header, time.time()
    values = {
        "objects": study["objects"] + 1,
        "bytes": study["bytes"] + arrival.draft.size,
    }
    if not (study["objects"] and header.is_own_result):
        in_quiet_time = study["state"] == StudyState.WAITING and not study["attempts"]
        still_due = study["due_at"] if in_quiet_time else now
        names = {
            name: getattr(header, name) for name in ("patient_id", "accession", "patient_name")
        }
        if any(study[name] != value for name, value in names.items()):
            values |= names
            if study["objects"]:
                connection.execute(delete(study_words).filter_by(study_id=study["id"]))
            if words := words_of(*names.values()):
                connection.execute(
                    _ADD_WORDS, [{"word": w, "study_id": study["id"]} for w in words]
                )
        values |= {
            "received_at": now,
            "stat": header.is_stat or study["stat"],
            "state": StudyState.WAITING,
            "due_at": max(still_due, now + arrival.quiet_seconds),
            "claimed_by": None,  # a worker that holds the study can no longer commit
            "attempts": 0,
            "obstacle": None,
            "backfill": False,
        }
    return values


def end_feed(store: Store, feed: Feed) -> None:
    if feed.study_id is not None:
        with store.write(durable=False) as connection:
            connection.execute(_END_FEED, {"association": feed.association})
        feed.study_id = None
