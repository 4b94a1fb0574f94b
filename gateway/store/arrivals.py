"""Takes received objects in."""

import time
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from gateway.errors import GatewayError
from gateway.imaging.header import Header
from gateway.store.audit import Event, record
from gateway.store.database import Store
from gateway.store.tables import StudyState, feeds, instances, studies


class StudyFull(GatewayError):
    pass


@dataclass(frozen=True, kw_only=True)
class Arrival:
    header: Header
    file_meta: bytes
    data_set: bytes
    """Exactly as sent."""
    association: str
    quiet_seconds: float


_STUDY = select(studies).where(studies.c.uid == bindparam("uid"))
_COPIES = (
    select(instances.c.file, instances.c.header)
    .join(studies)
    .where(instances.c.sop_instance_uid == bindparam("sop"), studies.c.uid == bindparam("uid"))
    .order_by(instances.c.id)
)
_UPDATE_STUDY = update(studies).where(studies.c.id == bindparam("study"))
_END_FEED = delete(feeds).where(feeds.c.association == bindparam("association"))


def receive(store: Store, arrival: Arrival, max_objects: int) -> None:
    """When it returns, the bytes and their row are on disk."""
    header = arrival.header
    origin = f"{header.sop_instance_uid} from {header.calling_ae_title}"
    # Written before the lock is taken, so that senders sync their files side by side.
    file = store.spool.write(arrival.file_meta, arrival.data_set)
    kept = False
    try:
        with store.write() as connection:
            keys = {"sop": header.sop_instance_uid, "uid": header.study_uid}
            newest = next(reversed(connection.execute(_COPIES, keys).all()), None)
            if newest and _holds(store, newest.file, arrival.data_set):
                record(connection, Event.DUPLICATE, header.study_uid, origin)
                return
            study_id = _count_in(connection, arrival, max_objects)
            row = {
                "sop_instance_uid": header.sop_instance_uid,
                "file": file,
                "header": asdict(header),
            }
            connection.execute(insert(instances), row | {"study_id": study_id})
            connection.execute(_END_FEED, {"association": arrival.association})
            connection.execute(
                insert(feeds), {"association": arrival.association, "study_id": study_id}
            )
            record(connection, Event.RECEIVED, header.study_uid, origin)
            if newest and Header(**newest.header).identity != header.identity:
                detail = f"{origin} came again under another patient"
                record(connection, Event.PATIENT_CORRECTED, header.study_uid, detail)
            kept = True  # even if the commit fails: it may have reached the disk all the same
    finally:
        if not kept:
            store.spool.remove([file])


def _holds(store: Store, file: str, data_set: bytes) -> bool:
    path = store.spool.path(file)
    return path.exists() and path.read_bytes().endswith(data_set)


def _count_in(connection: Connection, arrival: Arrival, max_objects: int) -> int:
    header, now = arrival.header, time.time()
    study = connection.execute(_STUDY, {"uid": header.study_uid}).first()
    if study and study.objects >= max_objects:
        raise StudyFull(f"the study already holds {max_objects} objects")
    values: dict[str, object] = {
        "objects": (study.objects if study else 0) + 1,
        "bytes": (study.bytes if study else 0) + len(arrival.file_meta) + len(arrival.data_set),
    }
    if not (study and header.is_own_result):
        still_due = study.due_at if study and study.state == StudyState.WAITING else now
        values |= {
            "patient_id": header.patient_id,
            "patient_name": header.patient_name,
            "accession": header.accession,
            "received_at": now,
            "stat": header.is_stat or bool(study and study.stat),
            "state": StudyState.WAITING,
            "due_at": max(still_due, now + arrival.quiet_seconds),
            "claimed_by": None,  # a worker that holds the study can no longer commit
            "attempts": 0,
        }
    if study:
        connection.execute(_UPDATE_STUDY, values | {"study": study.id})
        return int(study.id)
    values |= {"uid": header.study_uid, "caller": header.calling_ae_title}
    return int(connection.execute(insert(studies).returning(studies.c.id), values).scalar_one())


def end_feed(store: Store, association: str) -> None:
    with store.write() as connection:
        connection.execute(_END_FEED, {"association": association})


def end_all_feeds(store: Store) -> None:
    """For a listener that starts: the associations of the last one died with it."""
    with store.write() as connection:
        connection.execute(delete(feeds))
