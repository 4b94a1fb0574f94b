"""From one claimed study to its committed result."""

import hashlib
import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gateway import PRODUCT_NAME, routing
from gateway.analysis.loading import Pipelines
from gateway.analysis.pipeline import Analysis, Pipeline
from gateway.config import Config
from gateway.config.peers import ParcelKind
from gateway.config.routes import Route
from gateway.errors import UnreadableImage
from gateway.imaging.dicom import kind_of, read_dataset, text
from gateway.imaging.header import Header
from gateway.imaging.study import Source, newest_headers
from gateway.reports.bundle import build_objects
from gateway.reports.notices import Notices
from gateway.reports.oru import oru
from gateway.results import Cause, Outcome, Result, Use
from gateway.store import queue
from gateway.store.contents import read_contents
from gateway.store.database import Store
from gateway.store.outbox import Parcel
from gateway.store.parcels import encoded
from gateway.store.spool import uncache
from gateway.store.tasks import Failure

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 4


class Concluder:
    def __init__(self, store: Store, config: Config, claim: queue.Claim) -> None:
        self._store, self._config, self._claim = store, config, claim
        self._contents = read_contents(store, claim.study_id)
        self._written: list[str] = []

    def conclude(self, pipelines: Pipelines) -> bool:
        """Whether it committed."""
        claim, contents = self._claim, self._contents
        route, sources = routing.select(self._config.routes, contents.sources)
        pipeline = pipelines.get(route.pipeline) if route else None
        analysis = self._analyse(route, pipeline, sources)
        if route and analysis.is_incomplete and (seconds := self._seconds_to_wait(route)) > 0:
            queue.postpone(self._store, claim, seconds)
            return False

        sends = not contents.retrieval or contents.retrieval.send
        wanted = self._config.kinds_for(route.destinations) if route and sends else {}
        try:
            revision = self._revision(analysis, sources, wanted)
            announcement = self._announcement(revision)
        except OSError:
            self._store.spool.remove(self._written)
            raise
        if not queue.conclude(self._store, claim, revision, wanted, announcement):
            self._store.spool.remove(self._written)
            return False
        uncache(each.path for each in sources)
        verdict = (
            f"revision {revision.number}, {analysis.result.outcome}" if revision else "unchanged"
        )
        log.info("Study %s: %s (%.2f s)", claim.study_uid, verdict, time.time() - claim.at)
        return True

    def _analyse(
        self, route: Route | None, pipeline: Pipeline | None, sources: list[Source]
    ) -> Analysis:
        contents = self._contents
        if pipeline is None and not contents.obstacle:
            return Analysis(routing.passed_over(self._config.routes, route, contents.sources))
        obstacle = contents.obstacle
        if self._claim.attempt > MAX_ATTEMPTS:
            reason = f"the analysis crashed or hung {MAX_ATTEMPTS} times, so it was set aside"
            obstacle = Failure(Cause.OTHER, reason)
        elif len(contents.sources) >= self._config.limits.max_images_per_study:
            reason = "the study reached limits.max_images_per_study, so images may be missing"
            obstacle = Failure(Cause.IMAGE_COUNT, reason)
        if pipeline and not obstacle:
            return pipeline.analyse(sources)
        assert obstacle is not None
        blank = pipeline.blank if pipeline else Result(outcome=Outcome.NOT_ANALYSED)
        return Analysis(blank.refusing(obstacle.cause, obstacle.reason))

    def _seconds_to_wait(self, route: Route) -> float:
        """A study that was pulled whole has nothing more to come."""
        contents = self._contents
        if contents.retrieval and contents.retrieval.finished_at >= contents.received_at:
            return 0
        return contents.received_at + route.gap_seconds - time.time()

    def _revision(
        self, analysis: Analysis, sources: list[Source], wanted: Mapping[str, Sequence[ParcelKind]]
    ) -> queue.Revision | None:
        """None if the last one still stands."""
        contents, result = self._contents, analysis.result
        if (fingerprint := _fingerprint(result, sources)) == contents.fingerprint:
            return None
        number, parcels = contents.revision + 1, []
        kinds = {kind for each in wanted.values() for kind in each}
        subject = _subject(result, sources) if result.pipeline else None
        # If even the report of a refusal kills workers, the study ends without one.
        if subject and self._claim.attempt <= MAX_ATTEMPTS + 2:
            objects = build_objects(
                analysis, sources, number, contents.reports, with_segmentation="seg" in kinds
            )
            parcels = [
                self._spool(kind_of(each), encoded(each), each.SOPInstanceUID) for each in objects
            ]
            if "hl7" in kinds:
                control_id = secrets.token_hex(10)
                parcels.append(
                    self._spool("hl7", oru(result, subject, number, control_id), control_id, "hl7")
                )
        return queue.Revision(
            number=number,
            fingerprint=fingerprint,
            result=result,
            reports=parcels,
            set_aside=self._claim.attempt > MAX_ATTEMPTS,
            sender=subject.sender if subject else None,
        )

    def _announcement(self, revision: queue.Revision | None) -> queue.Announcement | None:
        """Once for each revision of a study that has a task, however it came."""
        contents = self._contents
        retrieval, result = contents.retrieval, revision.result if revision else contents.result
        number = revision.number if revision else contents.revision
        if (
            not (result and retrieval and (audience := retrieval.audience))
            or retrieval.announced >= number
        ):
            return None
        notices = Notices(
            study_uid=self._claim.study_uid,
            model_id=PRODUCT_NAME if audience.model_id is None else audience.model_id,
            result=result,
            revision=number,
            download=(retrieval.started_at, retrieval.finished_at),
            processing=(self._claim.at, time.time()),
        )
        messages: dict[ParcelKind, bytes] = {}
        if result.outcome is Outcome.NOT_ANALYSED:
            messages["error_notice"] = notices.of_failure()
        else:
            made = (
                [self._store.spool.path(each.file) for each in revision.reports]
                if revision
                else contents.reports
            )
            series = _series_by_kind(made)
            messages["sc_notice"] = notices.of_result(series.get("sc", ""))
            messages["sr_notice"] = notices.of_result(series.get("sr", ""))
        parcels = [
            self._spool(kind, each, f"revision {number}", "json") for kind, each in messages.items()
        ]
        return queue.Announcement(revision=number, notices=parcels, stored_at=audience.stored_at)

    def _spool(
        self, kind: ParcelKind, content: bytes | memoryview, uid: str, suffix: str = "dcm"
    ) -> Parcel:
        self._written.append(file := self._store.spool.write(content, suffix))
        return Parcel(kind=kind, sop_instance_uid=uid, file=file)


def _subject(result: Result, sources: Sequence[Source]) -> Header:
    """The image that speaks for the study."""
    newest = newest_headers(sources)
    scored = (
        newest[each.sop_instance_uid or ""] for each in result.images if each.use is Use.SCORED
    )
    return next(scored, sources[-1].header)


def _series_by_kind(files: Sequence[Path]) -> dict[str, str]:
    series: dict[str, str] = {}
    for file in files:
        with suppress(UnreadableImage):  # an HL7 message lies among them
            report = read_dataset(file, pixels=False)
            series[kind_of(report)] = text(report, "SeriesInstanceUID")
    return series


def _fingerprint(result: Result, sources: Sequence[Source]) -> str:
    """Covers what was looked at and whom it belongs to, so a late lateral changes nothing."""
    newest = newest_headers(sources)
    images = [
        (i.sop_instance_uid, i.likeness or i.digest)
        for i in result.images
        if i.use is not Use.SKIPPED
    ]
    headers = [newest[uid or ""] for uid, _ in images] or newest.values()
    owners = sorted({(*header.identity, header.accession) for header in headers})
    is_told = result.pipeline or result.cause in (Cause.SOURCE, Cause.IMAGE_COUNT)
    reason = result.reason if is_told else None
    return hashlib.sha256(repr((result.pipeline, reason, owners, images)).encode()).hexdigest()
