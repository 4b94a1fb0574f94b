"""Commands and pages, from start to end, on small and large stores."""

import os
import subprocess
import time
from collections import defaultdict

from pydicom import dcmread
from sqlalchemy import text

from benchmarks import inputs
from benchmarks.timing import gateway_node, header, row, scratch, seconds, send, typical
from gateway.network.endpoint import free_port
from gateway.store import queue
from tests.support.console import Visitor, add_user
from tests.support.node import COMMAND


def _command(node, line: str) -> None:
    environment = os.environ | {
        "GATEWAY_CONFIG": str(node.config),
        "XDG_CACHE_HOME": str(node.folder),
    }
    subprocess.run(
        [*COMMAND, *line.split()], cwd=node.folder, env=environment, check=True, capture_output=True
    )


def _print(table: dict[str, list[float]]) -> None:
    for name, times in table.items():
        row(name, *times)


def commands() -> None:
    header("Command, seconds", "1 study", "1,000 studies")
    table = defaultdict(list)
    for count in (1, 1000):
        with scratch() as folder, gateway_node(folder) as node:
            files = inputs.radiographs(folder / "in", "1 MB", count)
            (folder / "labels.csv").write_text(
                "\n".join(["path,abnormal", *(f"{f},1" for f in files)])
            )
            send(node.port, files)
            for file in files[9::10] or files:
                node.settled(dcmread(file))
            for line in ("--help", "score in", "replay", "evaluate labels.csv"):
                table[f"`{line}`"].append(seconds(_command, node, line))
            table["the same, cached"].append(seconds(_command, node, "evaluate labels.csv"))
    _print(table)


# A month of studies from 200 callers, each with its words, two deliveries and four events.
_STUDIES = """
WITH RECURSIVE counted(n) AS (SELECT 10 UNION ALL SELECT n + 1 FROM counted WHERE n < :count)
INSERT INTO studies (
    id, uid, patient_id, patient_name, accession, caller, sender, received_at, analysed_at,
    objects, bytes, pinned, stat, state, due_at, attempts, revision, outcome, triage, score)
SELECT n, '2.25.' || n, 'p' || n, 'name' || (n % 5000) || '^given' || (n % 300), 'a' || n,
    'ROOM_' || (n % 200), 'ROOM_' || (n % 200), :start + n * :step, :start + n * :step + 3,
    1, 1, 0, 0, 'done', 0, 1, 1, iif(n % 3, 'no_findings', 'findings'),
    iif(n % 3, 'routine', iif(n % 30, 'abnormal', 'urgent')), iif(n % 3, 0.2, 0.8) FROM counted"""
_WORD = "study_words SELECT id, {}"
_DELIVERY = """deliveries
    (study_id, destination, kind, sop_instance_uid, file, urgent, state, due_at, attempts)
    SELECT id, 'pacs', '{}', '', '', 0, 'delivered', received_at, 1"""
_EVENT = "events (at, kind, study_uid, detail) SELECT received_at, '{}', uid, ''"
_PARTS = (
    *map(
        _WORD.format, ("patient_id", "accession", "'name' || (id % 5000)", "'given' || (id % 300)")
    ),
    *map(_DELIVERY.format, ("sc", "sr")),
    *map(_EVENT.format, ("received", "analysed", "delivered", "delivered")),
)
_FILL = (_STUDIES, *(f"INSERT INTO {each} FROM studies WHERE id >= 10" for each in _PARTS))
_PAGES = (
    *("/", "/studies", "/studies?q=name12", "/studies?q=a", "/studies?q=name+given"),
    *("/studies?caller=ROOM_7&outcome=not_analysed", "/studies?outcome=no_findings&triage=urgent"),
    *("/studies?undelivered=true", "/studies/UID", "/review/next", "/metrics"),
)


def million() -> None:
    header("With so many studies stored, seconds", "1,000", "1,000,000")
    table, month = defaultdict(list), 29 * 86_400
    for count in (1000, 1_000_000):
        with scratch() as folder, gateway_node(folder, console={"port": free_port()}) as node:
            send(node.port, files := inputs.radiographs(folder / "in", "7 MB", 1))
            uid = node.settled(dcmread(files[0])).study.uid
            add_user(node, "ada", "admin")
            node.stop()
            with (store := node.store).write() as connection:
                connection.execute(text("PRAGMA cache_size = -2000000"))
                for statement in _FILL:
                    connection.execute(
                        text(statement),
                        {"count": count, "start": time.time() - month, "step": month / count},
                    )
            visitor = Visitor(node.start(), follow_redirects=False).signed_in("ada")
            time.sleep(5)  # for the node's first round of housekeeping
            work = {
                "claiming work": (queue.claim, store, "benchmark"),
                **{f"`{line}`": (_command, node, line) for line in ("status", "studies")},
                **{f"`{path}`": (visitor.get, path.replace("UID", uid)) for path in _PAGES},
            }
            for name, call in work.items():
                table[name].append(typical(*call))
    _print(table)
