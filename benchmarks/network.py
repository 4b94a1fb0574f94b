"""A running node against Orthanc, storescp and dicom-ai-router."""

import json
import os
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.timing import finished_studies, gateway_node, header, row, scratch, seconds, send
from gateway.network.endpoint import free_port
from gateway.store import locks, overview
from tests.support.peers import eventually, program, serving

_LOADS = {
    "160 of 1 MB": partial(inputs.radiographs, size="1 MB", count=160),
    "48 of 7 MB": partial(inputs.radiographs, size="7 MB", count=48),
    "24 of 18 MB": partial(inputs.radiographs, size="18 MB", count=24),
    "48 of 18 MB, as JPEG lossless": partial(inputs.lossless_radiographs, size="18 MB", count=48),
    "400 CT slices": partial(inputs.ct_slices, count=400),
}
_IDLE_SECONDS = 20
_NEVER_READY = [
    {"name": "all", "modalities": [], "body_parts": [], "min_age": 0, "quiet_seconds": 3600}
]


@contextmanager
def _storescp(folder: Path):
    folder.mkdir()
    port = free_port()
    with serving(
        port, program("storescp"), "--fork", "+B", "+xa", "-pdu", 131072, "-od", folder, port
    ) as peer:
        yield peer


def _receive(ports: list[int], make, senders: int) -> list[float]:
    """The median of five for each port."""
    rounds = []
    with scratch() as source:  # ext4 is slow to make files just after others were deleted
        for number in range(5):
            files = make(source / str(number))
            rounds.append([seconds(send, port, files, senders) for port in ports])
    return [median(each) for each in zip(*rounds, strict=True)]


def receiving() -> None:
    """The gateway and Orthanc both sync each file and index it. storescp does neither."""
    header("Receiving, seconds", "Senders", "Gateway", "Orthanc", "Ratio", "storescp")
    for name, make in _LOADS.items():
        with scratch() as folder:
            settings = {
                "DicomPort": free_port(),
                "HttpServerEnabled": False,
                "StorageDirectory": str(folder / "o"),
            }
            (config := folder / "orthanc.json").write_text(json.dumps(settings))
            with (
                gateway_node(folder, routes=_NEVER_READY) as node,
                serving(settings["DicomPort"], program("Orthanc"), config) as orthanc,
                _storescp(folder / "pacs") as storescp,
            ):
                for senders in (1, 8):
                    ours, theirs, ceiling = _receive(
                        [node.port, orthanc["port"], storescp["port"]], make, senders
                    )
                    row(name, str(senders), ours, theirs, f"{theirs / ours:.1f}x", ceiling)


def _processes(node) -> list[Path]:
    facts = locks.running_node(node.data)
    return [Path(f"/proc/{pid}") for pid in (facts["pid"], *facts["stages"].values())]


def _megabytes(node) -> int:
    """Proportional set size, which counts a shared library once."""
    rollups = ((each / "smaps_rollup").read_text() for each in _processes(node))
    return sum(int(text.split("\nPss:")[1].split()[0]) for text in rollups) >> 10


def _core_seconds(node) -> float:
    fields = ((each / "stat").read_text().rpartition(")")[2].split() for each in _processes(node))
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def load() -> None:
    header("Load", "Idle", "Busy")
    routes = [_NEVER_READY[0] | {"modalities": ["CT"]}, {"name": "chest", "quiet_seconds": 0}]
    with (
        scratch() as folder,
        _storescp(folder / "pacs") as pacs,
        gateway_node(folder, routes=routes, destinations={"pacs": pacs}) as node,
    ):
        time.sleep(2)
        before, memory = _core_seconds(node), _megabytes(node)
        time.sleep(_IDLE_SECONDS)
        row("Share of a core", f"{(_core_seconds(node) - before) / _IDLE_SECONDS:.1%}", "")
        (idle,) = _receive([node.port], _LOADS["400 CT slices"], 1)
        send(node.port, inputs.radiographs(folder / "in", "7 MB", 200))
        (busy,) = _receive([node.port], _LOADS["400 CT slices"], 1)
        assert overview.backlog(node.store, []).waiting > 6 + 2, "the workers ran out of work"
        row("Receiving 400 CT slices, seconds", idle, busy)
        row("Memory of the whole node, MB", str(memory), str(_megabytes(node)))


def peak_memory() -> None:
    """Each worker has both packs loaded, and a CT in hand."""
    header("Two CTs of 300 slices at once", "MB")
    routes = [
        {"name": "ct", "pipeline": "chest_ct", "quiet_seconds": 2},
        {"name": "chest", "quiet_seconds": 0},
    ]
    with scratch() as folder, gateway_node(folder, routes=routes) as node:
        films = inputs.radiographs(folder / "films", "18 MB", 20)
        pairs = zip(*(inputs.chest_ct(folder / each, 300) for each in "ab"), strict=True)
        send(node.port, [*films, *chain.from_iterable(pairs)])
        store, samples = node.store, []

        def is_done() -> bool:
            samples.append(_megabytes(node))
            return finished_studies(store) == len(films) + 2

        eventually(is_done, 120, 0.03)
        row("The whole node's peak", str(max(samples)))


def round_trips() -> None:
    """From storescu's start until storescp holds each SC and SR. No quiet time for either."""
    header("Round trip, seconds", "Gateway", "dicom-ai-router", "Ratio")
    with scratch() as folder, _storescp(received := folder / "pacs") as pacs:

        def trip(port: int, files: list[Path]) -> None:
            send(port, files)
            pause = 0.003 if len(files) == 1 else 0.1
            eventually(lambda: len(os.listdir(received)) == 2 * len(files), 900, pause)  # noqa: PTH208

        def timed(port: int, size: str, count: int) -> float:
            with scratch() as source:
                taken = seconds(trip, port, inputs.radiographs(source, size, count))
            for file in received.iterdir():
                file.unlink()
            return taken

        router = (
            sys.executable,
            "-m",
            "benchmarks.router",
            folder / "router",
            port := free_port(),
            pacs["port"],
        )
        with gateway_node(folder, destinations={"pacs": pacs}) as node, serving(port, *router):
            for size, count in (*((size, 1) for size in inputs.WIDTHS), ("7 MB", 200)):
                ours, theirs = (
                    median(timed(each, size, count) for _ in range(5 if count == 1 else 1))
                    for each in (node.port, port)
                )
                row(f"{count} of {size}", ours, theirs, f"{theirs / ours:.1f}x")
