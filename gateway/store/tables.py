"""The schema. A change here needs a migration."""

from enum import StrEnum

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

SCHEMA_REVISION = "0001"


class StudyState(StrEnum):
    WAITING = "waiting"
    """For its quiet time to pass, its associations to end, or a worker."""
    ANALYSING = "analysing"
    """Claimed by a worker. A new image, or the worker's death, sends it back to waiting."""
    DONE = "done"
    """Its newest result covers every image."""


class DeliveryState(StrEnum):
    PENDING = "pending"
    """Tried for as long as it takes."""
    DELIVERED = "delivered"
    REJECTED = "rejected"
    """Refused for good. Kept until it is resent or discarded."""
    DISCARDED = "discarded"
    """Given up by an administrator."""


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.REJECTED)

REPLAYED = 0
"""The revision of reports that a replay sent. They supersede nothing."""

metadata = MetaData()


def _study_id() -> Column[int]:
    return Column(
        "study_id", ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True
    )


studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uid", String, nullable=False, unique=True),
    Column("patient_id", String, nullable=False),
    Column("patient_name", String, nullable=False),
    Column("accession", String, nullable=False, index=True),
    Column("caller", String, nullable=False),
    Column("received_at", Float, nullable=False, index=True),  # of its newest object
    Column("objects", Integer, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("pinned", Boolean, nullable=False, default=False),
    Column("stat", Boolean, nullable=False),
    Column("state", String, nullable=False),
    Column("due_at", Float, nullable=False),  # when it may be claimed or, once claimed, reclaimed
    Column("claimed_by", String),
    Column("attempts", Integer, nullable=False),
    Column("revision", Integer, nullable=False, default=0),
    Column("outcome", String),
    Column("triage", String),
    Column("score", Float),
    Index("ix_studies_queue", "state", "stat", "due_at"),
    Index("ix_studies_outcome", "outcome", "received_at"),
    sqlite_autoincrement=True,
)

instances = Table(
    "instances",
    metadata,
    Column("id", Integer, primary_key=True),
    _study_id(),
    Column("sop_instance_uid", String, nullable=False, index=True),
    Column("file", String, nullable=False, unique=True),
    Column("header", JSON, nullable=False),
)

feeds = Table(  # the study that each open association is sending
    "feeds",
    metadata,
    Column("association", String, primary_key=True),
    _study_id(),
)

results = Table(
    "results",
    metadata,
    Column("id", Integer, primary_key=True),
    _study_id(),
    Column("revision", Integer, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("result", JSON, nullable=False),
    UniqueConstraint("study_id", "revision", name="uq_results_revision"),
)

reports = Table(
    "reports",
    metadata,
    Column("id", Integer, primary_key=True),
    _study_id(),
    Column("revision", Integer, nullable=False),
    Column("kind", String, nullable=False),
    Column("sop_instance_uid", String, nullable=False),
    Column("file", String, nullable=False, unique=True),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    _study_id(),
    Column("destination", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("sop_instance_uid", String, nullable=False),
    Column("file", String, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("state", String, nullable=False),
    Column("due_at", Float, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("problem", String),
    Index("ix_deliveries_queue", "state", "destination", "urgent", "due_at"),
    sqlite_autoincrement=True,
)

destination_health = Table(
    "destination_health",
    metadata,
    Column("destination", String, primary_key=True),
    Column("checked_at", Float, nullable=False),
    Column("problem", String),
)

events = Table(  # triggers refuse UPDATE and DELETE, and rows outlive their study
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Float, nullable=False),
    Column("kind", String, nullable=False),
    Column("study_uid", String, index=True),
    Column("detail", String, nullable=False),
    Index("ix_events_kind", "kind", "at"),
)
