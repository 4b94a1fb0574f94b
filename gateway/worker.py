"""Takes ready studies from the queue, and commits their results and reports."""

import faulthandler
import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from gateway import routing
from gateway.analysis.loading import Setup
from gateway.analysis.pipeline import Analysis
from gateway.config import Limits
from gateway.imaging.study import Source, newest_headers
from gateway.inference.runtime import usable_cores
from gateway.reports.bundle import build_objects
from gateway.results import Result, Use
from gateway.stage import Stage
from gateway.store import queue
from gateway.store.contents import Contents, read_contents
from gateway.store.database import StorageError, Store, log_storage_error
from gateway.store.parcels import spool_objects

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
_SECONDS_AFTER_DISK_TROUBLE = 3


class Worker:
    """Any unexpected failure ends the process: the node starts another, with fresh sessions."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._store = Store(stage.config.data_dir)
        self._setup = Setup.of(stage.config)
        self._pipelines = self._setup.load(threads=min(usable_cores(), 4))

    def run(self) -> None:
        faulthandler.enable()
        self._stage.ready(device=self._setup.device, packs=self._setup.pack.title)
        unfinished = None
        while not self._stage.stopping.is_set():
            try:
                if unfinished:
                    queue.give_back(self._store, unfinished)
                unfinished = None
                if claim := self._claim_or_wait():
                    unfinished = claim
                    self._conclude_in_time(claim)
                    unfinished = None
            except StorageError as error:
                log_storage_error(error)
                self._stage.stopping.wait(_SECONDS_AFTER_DISK_TROUBLE)

    def _claim_or_wait(self) -> queue.Claim | None:
        if (seconds := queue.seconds_until_next(self._store)) != 0:
            self._stage.analysis_bell.wait(seconds)
            return None
        return queue.claim(
            self._store, self._stage.name, self._stage.config.limits.analysis_seconds + 5
        )

    def _conclude_in_time(self, claim: queue.Claim) -> None:
        # This timer needs no GIL, so it also ends a decoder that hangs in C.
        faulthandler.dump_traceback_later(self._stage.config.limits.analysis_seconds, exit=True)
        try:
            self._conclude(claim)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def _conclude(self, claim: queue.Claim) -> None:
        config, started = self._stage.config, time.monotonic()
        contents = read_contents(self._store, claim.study_id)
        route, sources = routing.select(config.routes, contents.sources)
        pipeline = self._pipelines.get(route.pipeline) if route else None
        if pipeline is None:
            analysis = Analysis(routing.passed_over(config.routes, route, contents.sources))
        elif obstacle := _obstacle(claim, contents, config.limits):
            analysis = Analysis(replace(pipeline.blank, reason=obstacle))
        else:
            analysis = pipeline.analyse(sources)

        revision, number = None, contents.revision + 1
        if (fingerprint := _fingerprint(analysis.result, sources)) != contents.fingerprint:
            # If even the report of a refusal kills workers, the study ends without one.
            reported = pipeline and claim.attempt <= MAX_ATTEMPTS + 2
            objects = build_objects(analysis, sources, number, contents.reports) if reported else []
            revision = queue.Revision(
                number=number,
                fingerprint=fingerprint,
                result=analysis.result,
                reports=spool_objects(self._store.spool, objects),
                set_aside=claim.attempt > MAX_ATTEMPTS,
            )
        wanted = config.kinds_for(route.destinations) if route else {}
        if queue.conclude(self._store, claim, revision, wanted):
            self._stage.delivery_bell.ring()
            verdict = f"revision {number}, {analysis.result.outcome}" if revision else "unchanged"
            log.info("Study %s: %s (%.2f s)", claim.study_uid, verdict, time.monotonic() - started)
        elif revision:
            self._store.spool.remove(parcel.file for parcel in revision.reports)


def _obstacle(claim: queue.Claim, contents: Contents, limits: Limits) -> str | None:
    if claim.attempt > MAX_ATTEMPTS:
        return f"the analysis crashed or hung {MAX_ATTEMPTS} times, so it was set aside"
    if len(contents.sources) >= limits.max_images_per_study:
        return "the study reached limits.max_images_per_study, so images may be missing"
    return None


def _fingerprint(result: Result, sources: Sequence[Source]) -> str:
    """Covers what was looked at and whom it belongs to, so a late lateral changes nothing."""
    newest = newest_headers(sources)
    images = [(i.sop_instance_uid, i.likeness) for i in result.images if i.use is not Use.SKIPPED]
    headers = [newest[uid or ""] for uid, _ in images] or newest.values()
    owners = sorted({(*header.identity, header.accession) for header in headers})
    reason = result.reason if result.pipeline else None
    return hashlib.sha256(repr((result.pipeline, reason, owners, images)).encode()).hexdigest()
