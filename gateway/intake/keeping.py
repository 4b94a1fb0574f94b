"""Keeps one object as it arrives, whether it was pushed or pulled."""

import logging
import struct
from enum import IntEnum

from pydicom.uid import UID
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID

from gateway import routing
from gateway.config import Config
from gateway.config.routes import Route
from gateway.errors import UnreadableImage
from gateway.imaging.header import Header
from gateway.intake.inspection import inspect
from gateway.network.streaming import StoreRequest
from gateway.store import arrivals
from gateway.store.database import StorageError, log_storage_error
from gateway.store.spool import Draft

log = logging.getLogger(__name__)

MEGABYTE = 1 << 20

_UNROUTED = Route(name="unrouted")


class Status(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH_SOP_CLASS = 0xA900
    CANNOT_UNDERSTAND = 0xC000
    FAILED = 0xC211


class TooLarge(ConnectionError):
    """There is no telling where such an object ends, so its connection does."""


_SHORT_OF_SPACE = Status.OUT_OF_RESOURCES, "free disk space is under limits.min_free_mb"


class Keeper:
    """After a failure it lets the rest of the object pass, and then says what went wrong."""

    def __init__(
        self,
        reception: arrivals.Reception,
        config: Config,
        request: StoreRequest,
        titles: tuple[str, str],
        feed: arrivals.Feed | None = None,
    ) -> None:
        self._reception, self._config, self._request = reception, config, request
        self._spool = reception.store.spool
        self._titles, self._feed = titles, feed
        self._draft: Draft | None = None
        self._failure: tuple[Status, str] = _SHORT_OF_SPACE
        self._meta, self._received = _file_meta(request), 0
        try:
            if self._has_room():
                self._draft = self._spool.draft()
                self._draft.write(self._meta)
        except OSError as error:
            self._fail_on(error)

    def _has_room(self) -> bool:
        """What stays free lets the workers and senders clear the backlog."""
        return self._spool.free_bytes >= self._config.limits.min_free_mb * MEGABYTE

    def _fail_on(self, error: Exception) -> None:
        log_storage_error(error)
        self._failure = Status.OUT_OF_RESOURCES, "the disk is full or failing"
        self.abandon()

    def write(self, chunk: bytes | memoryview) -> None:
        self._received += len(chunk)
        if self._received > (limit := self._config.limits.max_object_mb) * MEGABYTE:
            self.abandon()
            log.warning(
                "Hung up on %s: the object is over limits.max_object_mb (%d)",
                self._titles[0],
                limit,
            )
            raise TooLarge("an object is over limits.max_object_mb")
        try:
            if self._draft:
                self._draft.write(chunk)
        except OSError as error:
            self._fail_on(error)

    def abandon(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            draft.discard()

    def finish(self) -> tuple[Status, str]:
        try:
            status, comment = (
                self._keep(self._draft) if self._draft and self._has_room() else self._failure
            )
        except UnreadableImage as error:
            status, comment = Status.CANNOT_UNDERSTAND, str(error)
        except arrivals.StudyFull as error:
            status, comment = Status.OUT_OF_RESOURCES, str(error)
        except StorageError as error:
            self._fail_on(error)
            status, comment = self._failure
        except Exception:
            log.exception("Failed to store an object")
            status, comment = Status.FAILED, "the gateway failed"
        self.abandon()
        if comment:
            uid = self._request.sop_instance_uid.rstrip(b"\0").decode("latin-1")
            log.warning("Refused %s from %s: %s", uid, self._titles[0], comment)
        return status, comment

    def _keep(self, draft: Draft) -> tuple[Status, str]:
        limits, syntax = self._config.limits, UID(self._request.transfer_syntax)
        dataset, is_whole = inspect(
            draft.stream, len(self._meta), syntax, limits.max_object_mb * MEGABYTE
        )
        header = Header.of(dataset, *self._titles)
        if not (header.study_uid and header.sop_instance_uid):
            return Status.DOES_NOT_MATCH_SOP_CLASS, "it has no Study or SOP Instance UID"
        arrival = arrivals.Arrival(
            header=header,
            draft=draft,
            data_set_at=len(self._meta),
            feed=self._feed,
            max_objects=limits.max_images_per_study,
            quiet_seconds=(
                routing.route_for(self._config.routes, [header]) or _UNROUTED
            ).quiet_seconds,
        )
        self._draft = None  # the store keeps or discards it from here
        self._reception.receive(arrival)
        if not is_whole:  # kept all the same, so that its study cannot pass for complete
            return Status.CANNOT_UNDERSTAND, "the data set is cut short"
        return Status.SUCCESS, ""


def _file_meta(request: StoreRequest) -> bytes:
    """With the preamble. pydicom's encoder takes as long as all else that a small object needs."""
    uids = {
        0x02: request.sop_class_uid,
        0x03: request.sop_instance_uid,
        0x10: request.transfer_syntax.encode(),
        0x12: PYNETDICOM_IMPLEMENTATION_UID.encode(),
    }
    body = struct.pack("<HH2s2xL2s", 2, 1, b"OB", 2, b"\0\1")
    for element, uid in uids.items():
        even = uid + bytes(len(uid) % 2)
        body += struct.pack("<HH2sH", 2, element, b"UI", len(even)) + even
    return struct.pack("<128x4sHH2sHL", b"DICM", 2, 0, b"UL", 4, len(body)) + body
