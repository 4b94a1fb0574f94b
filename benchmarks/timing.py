"""What the benchmarks share."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from pydicom.filereader import read_file_meta_info

from gateway.config import Config
from gateway.network.endpoint import LOOPBACK
from gateway.store import overview
from gateway.store.database import Store
from tests.support.node import Node
from tests.support.peers import run


def seconds(work, *arguments) -> float:
    os.sync()  # so that nobody pays for the writes of the one before
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def typical(work, *arguments, runs: int = 5) -> float:
    return median(seconds(work, *arguments) for _ in range(runs))


def row(*cells) -> None:
    print(
        "|", " | ".join(f"{c:.3g}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def header(*cells) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@contextmanager
def gateway_node(folder: Path, **settings):
    node = Node(folder, **{"workers": Config().workers} | settings).start()
    try:
        yield node
    finally:
        node.stop()


def finished_studies(store: Store) -> int:
    return sum(overview.backlog(store, []).last_day.values())


def send(port: int, files: list[Path], senders: int = 1) -> None:
    is_compressed = read_file_meta_info(files[0]).TransferSyntaxUID.is_compressed
    proposal = "--propose-lossless" if is_compressed else "--propose-uncompr"
    storescu = partial(run, "storescu", proposal, "-aec", "AI_GATEWAY", LOOPBACK, port)
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(lambda first: storescu(*files[first::senders]), range(senders)))
