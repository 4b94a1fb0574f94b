"""The append-only trail. It holds UIDs and AE titles, and never a patient's name or id."""

import getpass
import os
import time
from enum import StrEnum

from sqlalchemy import Connection, insert

from gateway.store.tables import events


class Event(StrEnum):
    RECEIVED = "received"
    DUPLICATE = "duplicate"
    PATIENT_CORRECTED = "patient_corrected"
    ANALYSED = "analysed"
    SET_ASIDE = "set_aside"
    DELIVERED = "delivered"
    REJECTED = "rejected"
    RETRIED = "retried"
    RESENT = "resent"
    DISCARDED = "discarded"
    REPLAYED = "replayed"
    EXPORTED = "exported"
    PINNED = "pinned"
    UNPINNED = "unpinned"
    DELETED = "deleted"


ALERTS = (Event.PATIENT_CORRECTED, Event.SET_ASIDE, Event.REJECTED)


def record(connection: Connection, kind: Event, study_uid: str, detail: str) -> None:
    row = {"at": time.time(), "kind": kind, "study_uid": study_uid, "detail": detail}
    connection.execute(insert(events), row)


def record_command(connection: Connection, kind: Event, study_uid: str, detail: str = "") -> None:
    """For what a person asked for. Under sudo it names the person, not the service's user."""
    user = os.environ.get("SUDO_USER") or getpass.getuser()
    record(connection, kind, study_uid, f"{detail} (by {user})".lstrip())
