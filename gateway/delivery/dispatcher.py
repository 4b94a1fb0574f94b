"""Keeps a sender thread running for each configured destination."""

import logging
import threading
import time
from collections.abc import Iterator

from gateway.config.kafka import Kafka
from gateway.config.peers import Destination, DicomDestination, Hl7Destination, StowDestination
from gateway.delivery import dimse, hl7
from gateway.delivery.retry import Answer, Verdict, backoff_seconds, decide
from gateway.errors import Unreachable
from gateway.stage import Stage
from gateway.store import leases, outbox
from gateway.store.database import StorageError, Store, log_storage_error
from gateway.store.outbox import Delivery
from gateway.store.spool import uncache
from gateway.store.tables import DeliveryState

log = logging.getLogger(__name__)

_BATCH = 60  # each object may need two of an association's 128 presentation contexts
_SECONDS_TO_FINISH = 5
_FAILURES_OF_AN_OUTAGE = 10


Outlet = Destination | Kafka


def _send(ae_title: str, outlet: Outlet, batch: list[Delivery]) -> Iterator[tuple[int, Answer]]:
    """Yields each delivery's index and answer. If the connection breaks, the rest get none."""
    match outlet:
        case DicomDestination():
            return dimse.send(ae_title, outlet, [each.path for each in batch])
        case Hl7Destination():
            return hl7.send(outlet, batch)
        case StowDestination():
            from gateway.delivery import stow  # this and the next need an extra

            return stow.send(outlet, batch)
        case Kafka():
            from gateway.delivery import kafka

            return kafka.send(outlet, batch)


class Sender(threading.Thread):
    def __init__(self, stage: Stage, store: Store, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self._stage, self._store = stage, store
        self.nudge = threading.Event()
        self._problem: str | None = None
        self._holder = leases.holder(store)
        self._holds_claims = True  # a sender that died before this one may have left some
        self._failures = 0
        self._failed_at = 0.0
        self._failed_with: Outlet | None = None

    def run(self) -> None:
        while not self._stage.stopping.is_set():
            self.nudge.clear()
            if (destination := self._stage.config.outlets.get(self.name)) is None:
                return
            try:
                self._release()
                busy = self._may_try(destination) and self._send_batch(destination)
            except StorageError as error:
                log_storage_error(error)
                busy = False
            if not busy:
                self.nudge.wait()

    def _release(self) -> None:
        if self._holds_claims:
            outbox.release(self._store, self._holder, self.name)
            self._holds_claims = False

    def _may_try(self, destination: Outlet) -> bool:
        """Backs off from an outage, unless its settings changed or someone asked for a retry."""
        waited = time.time() - self._failed_at
        return (
            destination != self._failed_with
            or not 0 <= waited < backoff_seconds(self._failures, destination.max_backoff_seconds)
            or outbox.asked_to_retry_since(self._store, self._failed_at)
        )

    def _send_batch(self, destination: Outlet) -> bool:
        batch = outbox.claim(self._store, self._holder, self.name, _BATCH)
        if not batch:
            return False
        self._holds_claims = True
        verdicts, problem, unreachable = [], None, False
        try:
            ae_title = self._stage.config.listener.ae_title
            for index, answer in _send(ae_title, destination, batch):
                self._settle(batch[index], answer, destination)
                verdicts.append(answer.verdict)
                problem = answer.problem if answer.verdict is Verdict.LATER else problem
                if self._stage.stopping.is_set():
                    break
        except Unreachable as error:
            problem, unreachable = str(error), True
        uncache(each.path for each in batch)
        self._holds_claims = len(verdicts) < len(batch)
        self._release()
        if Verdict.STORED in verdicts and not unreachable:
            problem = None
        # A few objects that fail wait by themselves, and must not hold up the rest.
        is_out = problem and (
            unreachable or verdicts.count(Verdict.LATER) >= _FAILURES_OF_AN_OUTAGE
        )
        self._failures = self._failures + 1 if is_out else 0
        self._failed_at, self._failed_with = time.time(), destination if is_out else None
        self._note_health(problem)
        return True

    def _settle(self, delivery: Delivery, answer: Answer, destination: Outlet) -> None:
        decision = decide(answer, delivery.attempts + 1, destination.max_backoff_seconds)
        if outbox.settle(self._store, delivery, decision):
            self._stage.delivery_bell.ring()
        if decision.state is DeliveryState.REJECTED:
            what = f"the {delivery.kind} of study {delivery.study_uid}"
            log.error("%s rejected %s: %s", self.name, what, answer.problem)

    def _note_health(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            log.warning("%s: %s. Its results are kept and will be sent again", self.name, problem)
        elif self._problem and not problem:
            log.info("%s answers again", self.name)
        self._problem = problem
        outbox.note_health(self._store, self.name, problem)


def dispatch(stage: Stage) -> None:
    store = Store(stage.config)
    senders: dict[str, Sender] = {}
    stage.ready()
    while not stage.stopping.is_set():
        for name in stage.config.outlets:
            if name not in senders or not senders[name].is_alive():
                senders[name] = Sender(stage, store, name)
                senders[name].start()
        stage.delivery_bell.wait()
        for sender in senders.values():
            sender.nudge.set()
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    for sender in senders.values():
        sender.nudge.set()
        sender.join(max(deadline - time.monotonic(), 0))
