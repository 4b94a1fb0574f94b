"""A real `gateway serve`, and the commands as a user runs them."""

import json
import os
import signal
import subprocess
import sys
import weakref
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import tomli_w
from pynetdicom import AE, build_context, evt

from gateway.cli import main
from gateway.config import Config
from gateway.network.endpoint import LOOPBACK, free_port
from gateway.network.tuning import tune
from gateway.store import catalog, locks
from gateway.store.database import Store
from tests.support.peers import eventually

COMMAND = [sys.executable, "-m", "gateway"]


def gateway(*arguments, expect=0):
    """Runs a command in this process, which spares it the imports."""
    out, err = StringIO(), StringIO()
    with (
        patch.object(sys, "argv", ["gateway", *map(str, arguments)]),
        patch("os.nice"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert (ending.value.code or 0) == expect, out.getvalue() + err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def gateway_json(*arguments, expect=0):
    return json.loads(gateway(*arguments, "--json", expect=expect).out)


class Node:
    def __init__(self, folder, **settings):
        self.folder, self.port, self.process = folder, free_port(), None
        self.config, self.data = folder / "gateway.toml", folder / "data"
        self.configure(**settings)

    def configure(self, listener=(), limits=(), **settings):
        defaults = {
            "data_dir": "data",
            "workers": 1,
            "listener": {"port": self.port, **dict(listener)},
            "limits": {"min_free_mb": 1, **dict(limits)},
            "routes": [{"name": "chest", "quiet_seconds": 0}],
        }
        self.config.write_text(tomli_w.dumps(defaults | settings))

    def start(self, prefix=(), **environment):
        with (self.folder / "node.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*prefix, *COMMAND, "serve", "--config", self.config],
                stderr=log,
                env=os.environ | environment,
                start_new_session=True,
            )
        eventually(lambda: self.process.poll() is not None or self._is_ready())
        assert self.process.poll() is None, self.log
        return self

    def _is_ready(self):
        return (locks.running_node(self.data) or {}).get("pid") == self.process.pid

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            return self.process.wait(30)
        return None

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def reload(self, expect="Reloaded"):
        before = self.log.count(expect)
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: self.log.count(expect) > before)

    def pid(self, stage):
        return eventually(
            lambda: (locks.running_node(self.data) or {}).get("stages", {}).get(stage)
        )

    @property
    def log(self):
        return (self.folder / "node.log").read_text()

    def connect(self, contexts, calling="MODALITY", called="AI_GATEWAY"):
        tuned = [(evt.EVT_CONN_OPEN, lambda event: tune(event.assoc, 60))]
        return AE(calling).associate(
            LOOPBACK, self.port, contexts, ae_title=called, evt_handlers=tuned
        )

    def admits(self, calling):
        association = self.connect([build_context("1.2.840.10008.1.1")], calling)
        admitted = association.is_established
        association.release()
        return admitted

    @contextmanager
    def association(self, *datasets, **titles):
        formats = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}
        association = self.connect([build_context(*each) for each in formats], **titles)
        assert association.is_established
        try:
            yield association
        finally:
            association.release()

    def send(self, *datasets, **titles):
        with self.association(*datasets, **titles) as association:
            return [association.send_c_store(each).get("Status") for each in datasets]

    @property
    def settings(self):
        return Config.load(self.config)

    @property
    def store(self):
        store = Store.open(self.settings)
        weakref.finalize(store, store.engine.dispose)  # or polling would pile up open files
        return store

    def history(self, source):
        return catalog.history(self.store, source.StudyInstanceUID)

    def settled(self, source):
        """The study's history, once it is analysed and nothing is pending."""

        def finished():
            history = self.history(source)
            pending = any(each.state in ("pending", "held") for each in history.deliveries)
            return history.study.state == "done" and not pending and history

        return eventually(finished)

    def run(self, *arguments, expect=0):
        return gateway(*arguments, "--config", self.config, expect=expect)

    def json(self, *arguments, expect=0):
        return gateway_json(*arguments, "--config", self.config, expect=expect)
