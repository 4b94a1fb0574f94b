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
    false,
    text,
)

SCHEMA_REVISION = "0002"

Id = BigInteger().with_variant(Integer(), "sqlite")
Text = String().with_variant(String(collation="C"), "postgresql")
"""Sorts by code point on both databases, so that a range finds a prefix."""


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
    HELD = "held"
    """A notice, until the objects that it announces are delivered."""
    DELIVERED = "delivered"
    REJECTED = "rejected"
    """Refused for good. Kept until it is resent or discarded."""
    DISCARDED = "discarded"
    """Given up by an administrator."""


class TaskState(StrEnum):
    WAITING = "waiting"
    """To be pulled, or being pulled. From its first attempt on, its study is not ready."""
    DONE = "done"
    FAILED = "failed"


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.REJECTED)

REPLAYED = 0
"""The revision of reports that a replay sent. They supersede nothing."""

metadata = MetaData()


def _study_id() -> Column[int]:
    return Column(
        "study_id", Id, ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True
    )


def _study_key() -> Column[int]:
    return Column("study_id", Id, ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True)


def _claims_index(table: str) -> Index:
    """Partial on PostgreSQL too. Saying so here would load that dialect for every command."""
    return Index(f"ix_{table}_claimed", "claimed_by", sqlite_where=text("claimed_by IS NOT NULL"))


studies = Table(
    "studies",
    metadata,
    Column("id", Id, primary_key=True),
    Column("uid", Text, nullable=False, unique=True),
    Column("patient_id", Text, nullable=False),
    Column("patient_name", Text, nullable=False),
    Column("accession", Text, nullable=False, index=True),
    Column("caller", Text, nullable=False),
    Column("received_at", Float, nullable=False, index=True),  # of its newest object
    Column("objects", Integer, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("pinned", Boolean, nullable=False, default=False),
    Column("stat", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("due_at", Float, nullable=False),  # when it may be claimed, or else when it was
    Column("claimed_by", Text),
    Column("attempts", Integer, nullable=False),
    Column("revision", Integer, nullable=False, default=0),
    Column("outcome", Text),
    Column("triage", Text),
    Column("score", Float),
    Column("obstacle", JSON(none_as_null=True)),  # why it could not be pulled whole
    Column("backfill", Boolean, nullable=False, server_default=false()),  # it goes last
    Column("analysed_at", Float),
    Column("sender", Text),  # this and the next two are what drift is watched by
    Column("scored_by", Text),
    Column("contrast", Float),
    Index("ix_studies_triage", "triage", "received_at", "outcome", "caller"),
    Index("ix_studies_caller", "caller", "received_at", "outcome", "triage"),
    Index("ix_studies_sender", "sender", "analysed_at"),
    Index("ix_studies_queue", "state", "stat", "backfill", "due_at"),
    Index("ix_studies_outcome", "outcome", "received_at"),
    sqlite_autoincrement=True,
)

instances = Table(
    "instances",
    metadata,
    Column("id", Id, primary_key=True),
    _study_id(),
    Column("sop_instance_uid", Text, nullable=False, index=True),
    Column("file", Text, nullable=False, unique=True),
    Column("header", JSON, nullable=False),
)

feeds = Table(  # the study that each open association is sending
    "feeds",
    metadata,
    Column("association", Text, primary_key=True),
    Column("holder", Text),
    _study_id(),
)

results = Table(
    "results",
    metadata,
    Column("id", Id, primary_key=True),
    _study_id(),
    Column("revision", Integer, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("result", JSON, nullable=False),
    UniqueConstraint("study_id", "revision", name="uq_results_revision"),
)

reports = Table(
    "reports",
    metadata,
    Column("id", Id, primary_key=True),
    _study_id(),
    Column("revision", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("sop_instance_uid", Text, nullable=False),
    Column("file", Text, nullable=False, unique=True),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Id, primary_key=True),
    _study_id(),
    Column("destination", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("sop_instance_uid", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("due_at", Float, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("problem", Text),
    Column("claimed_by", Text),
    Column("awaits", Text),  # of a held notice: the kind of object, a space, and the destination
    _claims_index("deliveries"),
    Index("ix_deliveries_queue", "state", "destination", "urgent", "due_at"),
    sqlite_autoincrement=True,
)

destination_health = Table(
    "destination_health",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("checked_at", Float, nullable=False),
    Column("problem", Text),
)

events = Table(  # triggers refuse UPDATE and DELETE, and rows outlive their study
    "events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", Float, nullable=False),
    Column("kind", Text, nullable=False),
    Column("study_uid", Text, index=True),
    Column("detail", Text, nullable=False),
    Index("ix_events_kind", "kind", "at"),
)

tasks = Table(
    "tasks",
    metadata,
    Column("id", Id, primary_key=True),
    Column("study_uid", Text, nullable=False, unique=True),
    Column("source", Text, nullable=False),
    Column("announce", Boolean, nullable=False),  # it came from Kafka, and so wants notices
    Column("audience", JSON(none_as_null=True)),  # what they say, which only its consumer knew
    Column("announced", Integer, nullable=False, default=0),  # the last revision that had them
    Column("send", Boolean, nullable=False),
    Column("received_at", Float, nullable=False),
    Column("state", Text, nullable=False),
    Column("due_at", Float, nullable=False),
    Column("claimed_by", Text),
    Column("attempts", Integer, nullable=False),
    Column("started_at", Float),
    Column("finished_at", Float),
    Column("problem", Text),
    Index("ix_tasks_queue", "state", "announce", "due_at"),
    _claims_index("tasks"),
)

leases = Table(
    "leases",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("node", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("expires_at", Float, nullable=False),
)

settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

study_words = Table(
    "study_words",
    metadata,
    _study_key(),
    Column("word", Text, primary_key=True),
    Index("ix_study_words_word", "word", "study_id"),
)

readings = Table(
    "readings",
    metadata,
    _study_key(),
    Column("reader", Text, primary_key=True),
    Column("settles", Boolean, primary_key=True),  # it is an arbiter's
    Column("labels", JSON, nullable=False),
    Column("at", Float, nullable=False),
)

refusals = Table(
    "refusals",
    metadata,
    Column("ae_title", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("why", Text, nullable=False),
    Column("remedy", Text),
    Column("at", Float, nullable=False),
)

drift = Table(
    "drift",
    metadata,
    Column("sender", Text, primary_key=True),
    Column("at", Float, nullable=False),
    Column("comparison", JSON, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password", Text, nullable=False),  # its scrypt hash
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),  # of the cookie
    Column("user_name", Text, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    Column("expires_at", Float, nullable=False),
)

sign_in_attempts = Table(  # those that failed, or are being checked
    "sign_in_attempts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("address", Text, nullable=False),
    Column("at", Float, nullable=False),
)
