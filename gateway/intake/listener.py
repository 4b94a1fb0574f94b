"""The storage SCP. It answers Success only for what is on disk."""

import logging
import sys
import threading
import time
import uuid
from enum import IntEnum
from typing import cast

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode_file_meta

from gateway import routing
from gateway.config import Route
from gateway.errors import UnreadableImage
from gateway.imaging.decoding import DECODABLE
from gateway.imaging.header import Header
from gateway.intake.admission import refusal
from gateway.intake.inspection import inspect
from gateway.network import tuning
from gateway.network.endpoint import application_entity, start_server
from gateway.stage import Stage
from gateway.store import arrivals
from gateway.store.database import StorageError, Store, log_storage_error

log = logging.getLogger(__name__)

_MEGABYTE = 1 << 20
_SECONDS_TO_REQUEST = 10
_SECONDS_TO_FINISH = 5
_THREADS_FOR_NEWCOMERS = 200
_UNROUTED = Route(name="unrouted")


class Status(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH_SOP_CLASS = 0xA900
    CANNOT_UNDERSTAND = 0xC000


class Listener:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._store = Store(stage.config.data_dir)
        self._open: dict[Association, str] = {}
        self._admitting = threading.Lock()

    def run(self) -> None:
        settings, limits = self._stage.config.listener, self._stage.config.limits
        arrivals.end_all_feeds(self._store)
        entity = application_entity(settings.ae_title, limits.idle_seconds)
        entity.acse_timeout = min(_SECONDS_TO_REQUEST, limits.idle_seconds)
        # pynetdicom would count strangers and silent connections too, so admission does the count.
        entity.maximum_associations = sys.maxsize
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, lambda event: tuning.tune(event.assoc, limits.idle_seconds)),
            (evt.EVT_CONN_CLOSE, lambda event: tuning.stop_waiting_for_request(event.assoc)),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_PDU_RECV, self._on_pdu),
            (evt.EVT_C_STORE, self._on_store),
        ]
        server = start_server(entity, settings.host, settings.port, handlers, settings.tls)
        server.max_threads = 3 * limits.max_associations + _THREADS_FOR_NEWCOMERS
        self._stage.ready()
        self._stage.stopping.wait()
        server.shutdown()
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for association in list(self._open):
            association.join(max(deadline - time.monotonic(), 0))

    def _on_request(self, event: evt.Event) -> None:
        association = event.assoc
        calling, called = _titles(association)
        host = association.requestor.address
        with self._admitting:
            others = sum(not (each.is_released or each.is_aborted) for each in list(self._open))
            if not (refused := refusal(self._stage.config, calling, called, host, others)):
                self._open[association] = uuid.uuid4().hex
        if refused:
            log.warning("Refused %s at %s: %s", calling, host, refused.why)
            association.acse.send_reject(*refused.codes)
            association.kill()
            return
        threading.Thread(target=self._see_out, args=(association,), daemon=True).start()
        for context in association.requestor.requested_contexts:
            # The first one is accepted: the sender's own choice, unless it cannot be decoded.
            context.transfer_syntax = sorted(
                context.transfer_syntax, key=lambda s: s not in DECODABLE
            )

    def _see_out(self, association: Association) -> None:
        """Its thread's end is the one sign that covers release, abort and time-out alike."""
        association.join()
        token = self._open.pop(association)
        while True:
            try:
                arrivals.end_feed(self._store, token)
                break
            except StorageError:
                time.sleep(1)
        self._stage.analysis_bell.ring()

    def _on_pdu(self, event: evt.Event) -> None:
        limit = self._stage.config.limits.max_object_mb
        if tuning.bytes_in_flight(event.assoc) > limit * _MEGABYTE:
            host = event.assoc.requestor.address
            log.warning("Hung up on %s: the object is over limits.max_object_mb (%d)", host, limit)
            tuning.hang_up(event.assoc)

    def _on_store(self, event: evt.Event) -> Dataset:
        request = cast(C_STORE, event.request)
        try:
            status, comment = self._keep(event.assoc, request, event.context.transfer_syntax)
        except UnreadableImage as error:
            status, comment = Status.CANNOT_UNDERSTAND, str(error)
        except arrivals.StudyFull as error:
            status, comment = Status.OUT_OF_RESOURCES, str(error)
        except StorageError as error:
            log_storage_error(error)
            status, comment = Status.OUT_OF_RESOURCES, "the disk is full or failing"
        except Exception:
            log.exception("Failed to store an object")  # pynetdicom answers a failure, unlogged
            raise
        response = Dataset()
        response.Status = int(status)
        if comment:
            response.ErrorComment = comment[:64]
            uid, (calling, _) = request.AffectedSOPInstanceUID, _titles(event.assoc)
            log.warning("Refused %s from %s: %s", uid, calling, comment)
        return response

    def _keep(self, association: Association, request: C_STORE, syntax: UID) -> tuple[Status, str]:
        config = self._stage.config
        data_set = request.DataSet.getvalue() if request.DataSet else b""
        # What stays free lets the workers and senders clear the backlog.
        if self._store.spool.free_bytes - len(data_set) < config.limits.min_free_mb * _MEGABYTE:
            return Status.OUT_OF_RESOURCES, "free disk space is under limits.min_free_mb"
        dataset, is_whole = inspect(data_set, syntax, config.limits.max_object_mb * _MEGABYTE)
        header = Header.of(dataset, *_titles(association))
        if not (header.study_uid and header.sop_instance_uid):
            return Status.DOES_NOT_MATCH_SOP_CLASS, "it has no Study or SOP Instance UID"
        meta = create_file_meta(
            sop_class_uid=UID(request.AffectedSOPClassUID or header.sop_class_uid),
            sop_instance_uid=UID(request.AffectedSOPInstanceUID or header.sop_instance_uid),
            transfer_syntax=syntax,
        )
        arrival = arrivals.Arrival(
            header=header,
            file_meta=bytes(128) + b"DICM" + encode_file_meta(meta),
            data_set=data_set,
            association=self._open[association],
            quiet_seconds=(routing.route_for(config.routes, [header]) or _UNROUTED).quiet_seconds,
        )
        arrivals.receive(self._store, arrival, config.limits.max_images_per_study)
        if not is_whole:  # kept all the same, so that its study cannot pass for complete
            return Status.CANNOT_UNDERSTAND, "the pixel data is cut short"
        return Status.SUCCESS, ""


def _titles(association: Association) -> tuple[str, str]:
    request = association.requestor.primitive
    assert request is not None
    return request.calling_ae_title.strip(), request.called_ae_title.strip()
