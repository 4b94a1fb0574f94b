"""Proves and times the CUDA path. Exits 1 if it decides otherwise than the CPU, or than itself.

    python -m benchmarks.gpu [FOLDER OF RADIOGRAPHS]

Needs a GPU, DCMTK's storescu, and the `cuda`, `dev` and `train` extras.
`--device cpu` rehearses every step without a GPU.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from benchmarks import inputs, plain
from benchmarks.timing import (
    finished_studies,
    gateway_node,
    header,
    row,
    scratch,
    seconds,
    send,
    typical,
)
from gateway.analysis.chest_xray.framing import to_canvas
from gateway.analysis.loading import Setup
from gateway.config import Config
from gateway.imaging.study import gather_studies
from gateway.inference.runtime import usable_cores
from gateway.inference.session import Session
from gateway.inference.tensors import to_tensor
from gateway.offline import Analyser
from tests.support.images import chest_pixels, radiograph, save
from tests.support.packs import PACK
from tests.support.peers import eventually

_AGREEMENT = 0.99


def decisions(device: str, folder: Path) -> bool:
    studies = gather_studies([folder])

    def results(on: str, at_once: int):
        analyser = Analyser(Setup.of(Config(device=on)), Config().routes, at_once)
        return list(analyser.map(lambda study: analyser.analyse(study).result, studies))

    cpu, alone, batched = results("cpu", 16), results(device, 1), results(device, 16)
    calls = [[(r.outcome, r.triage, set(r.flagged)) for r in each] for each in (cpu, alone)]
    agreement = fmean(one == other for one, other in zip(*calls, strict=True))
    outcomes = fmean(one[0] == other[0] for one, other in zip(*calls, strict=True))
    header(f"On {len(studies)} studies", "Share")
    row("The same outcome as the CPU", outcomes)
    row("The same triage and signs too", agreement)
    row(
        "The same result alone and in a batch",
        fmean(a == b for a, b in zip(alone, batched, strict=True)),
    )
    return outcomes >= _AGREEMENT and alone == batched


def networks(device: str, count: int) -> None:
    """Each network of the pack once is one study."""
    canvas, eager = to_canvas(chest_pixels()), plain.eager_pytorch(device)
    sessions = {
        name: Session(each, PACK.read(each), device, 1) for name, each in plain.NETWORKS.items()
    }
    contenders = (
        lambda _=None: [each.predict(canvas) for each in sessions.values()],
        lambda _=None: [
            eager(name, to_tensor(canvas, each.input.size)[None])
            for name, each in plain.NETWORKS.items()
        ],
    )
    header("The networks", "Gateway", "Eager PyTorch")
    row(
        "One study alone, ms",
        *(1000 * typical(each, runs=21) for each in contenders),
    )
    with ThreadPoolExecutor(16) as pool:
        row(
            "Studies a second, 16 at once",
            *(
                count / seconds(lambda w: list(pool.map(w, range(count))), each)
                for each in contenders
            ),
        )


def whole_node(device: str, folder: Path, count: int) -> None:
    files = inputs.radiographs(folder / "in", "7 MB", count)

    def work(node) -> None:
        store = node.store
        send(node.port, files, senders=4)
        eventually(lambda: finished_studies(store) == count, 900, 0.2)

    with gateway_node(folder, device=device, workers=max(usable_cores() - 4, 1)) as node:
        header("The whole node", "Studies a second")
        row(f"{count} of 7 MB, on {usable_cores()} cores", count / seconds(work, node))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "images", nargs="?", type=Path, help="by default, crops of the demo's chest"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--studies", type=int, default=500)
    options = parser.parse_args()
    with scratch() as folder:
        for n in range(0 if options.images else min(options.studies, 100)):
            save(radiograph(chest_pixels(600)[n % 10 * 4 :, n // 10 * 4 :]), folder / "crops")
        passed = decisions(options.device, options.images or folder / "crops")
        networks(options.device, options.studies)
        whole_node(options.device, folder, options.studies)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
