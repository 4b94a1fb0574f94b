"""The node's own process: signals, restarts and housekeeping."""

import logging
import os
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.connection import wait
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler

from gateway import __version__
from gateway.config import Config
from gateway.errors import GatewayError
from gateway.network.tls import tls_context
from gateway.node import systemd
from gateway.node.child import Child, analyse, deliver, listen
from gateway.node.reloading import merge
from gateway.stage import Doorbell
from gateway.store import locks, queue, retention
from gateway.store.database import StorageError, Store

log = logging.getLogger(__name__)

_SECONDS_TO_STOP = 8
_TICK = 0.25


def serve(config: Config, config_file: Path | None) -> None:
    """Returns after SIGTERM or SIGINT."""
    _load_certificates(config)
    os.umask(0o077)
    config.data_dir.mkdir(parents=True, exist_ok=True)
    with locks.only_node(config.data_dir):
        Supervisor(config, config_file, Store.create(config.data_dir)).run()


def _load_certificates(config: Config) -> None:
    """So that a wrong path fails now, and not when the first result is due."""
    for destination in config.destinations.values():
        if destination.tls:
            tls_context(destination.tls, server=False)


class Supervisor:
    def __init__(self, config: Config, config_file: Path | None, store: Store) -> None:
        self._config, self._config_file, self._store = config, config_file, store
        self._stop_asked = self._reload_asked = False
        bells = Doorbell(), Doorbell()
        self._workers = [Child(f"worker-{n + 1}", analyse, bells) for n in range(config.workers)]
        self._listener = Child("listener", listen, bells)
        self._sender = Child("delivery", deliver, bells)
        self._children: list[Child] = []
        self._facts: dict[str, str] = {}

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        scheduler = self._housekeeping()
        try:
            self._start_stages()
            scheduler.start()
            while not self._stop_asked:
                wait(
                    [each.process.sentinel for each in self._children if not each.restart_at], _TICK
                )
                self._tend()
                systemd.notify("WATCHDOG=1")
        finally:
            systemd.notify("STOPPING=1")
            if scheduler.running:
                scheduler.shutdown(wait=False)
            self._stop_stages()
        log.info("Stopped")

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reload_asked = True
        else:
            self._stop_asked = True

    def _start_stages(self) -> None:
        """The listener comes last: a node that cannot analyse must not take studies."""
        queue.release_all(self._store)
        for group in ([*self._workers, self._sender], [self._listener]):
            for child in group:
                child.start(self._config)
                self._children.append(child)
            for child in group:
                self._facts |= child.await_ready()
        self._describe()
        systemd.notify("READY=1")
        listener = self._config.listener
        log.info(
            "Listening as %s on %s:%d, with %s on %s",
            *(listener.ae_title, listener.host, listener.port),
            *(self._facts["packs"], self._facts["device"]),
        )
        if not self._config.destinations:
            log.warning("No destination is configured, so results are only stored")

    def _describe(self) -> None:
        stages = {child.name: child.process.pid for child in self._children if not child.restart_at}
        facts = {"version": __version__, "pid": os.getpid(), "stages": stages}
        locks.describe_node(self._config.data_dir, facts | self._facts)

    def _tend(self) -> None:
        if self._reload_asked:
            self._reload_asked = False
            self._reload()
        for child in self._children:
            if self._stop_asked:
                return
            if child.restart_at is None and not child.process.is_alive():
                log.error("The %s died and will be restarted: %s", child.name, child.bury())
                with suppress(*StorageError):  # its claim then ends when the lease does
                    queue.release_worker(self._store, child.name)
                self._describe()
            elif child.restart_at is not None and child.restart_at <= time.monotonic():
                child.start(self._config)
                self._describe()

    def _reload(self) -> None:
        try:
            new = Config.load(self._config_file) if self._config_file else self._config
            _load_certificates(new)
        except GatewayError as error:
            log.error("Keeping the old configuration: %s", error)
            return
        self._config, stale = merge(self._config, new)
        for child in self._children:
            child.hand_over(self._config)
        log.info("Reloaded callers, routes, destinations and retention")
        if stale:
            log.warning("Changes to %s need a restart", ", ".join(stale))

    def _housekeeping(self) -> BackgroundScheduler:
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)
        for job, seconds in (
            (lambda: queue.release_expired(self._store), 10),
            (lambda: retention.apply_retention(self._store, self._config.retention), 60),
            (lambda: retention.remove_strays(self._store, self._config.retention), 86_400),
        ):
            scheduler.add_job(job, "interval", seconds=seconds, next_run_time=datetime.now(UTC))
        return scheduler

    def _stop_stages(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for child in self._children:
            child.process.terminate()
        for child in self._children:
            child.process.join(max(deadline - time.monotonic(), 0))
            child.process.kill()
