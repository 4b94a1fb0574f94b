"""From files to a result, against the same networks in eager PyTorch."""

import subprocess
import sys

from pydicom import dcmread

from benchmarks import inputs, plain
from benchmarks.timing import header, row, scratch, seconds, typical
from gateway.analysis.loading import Setup
from gateway.config import Config
from gateway.imaging.radiograph import read_radiograph
from gateway.imaging.study import gather_studies, read_source
from gateway.offline import Analyser
from gateway.reports.bundle import build_objects
from gateway.reports.pictures import draw_pictures
from gateway.store.parcels import encoded
from tests.support.node import COMMAND

_PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def _analyser() -> Analyser:
    return Analyser(Setup.of(Config(device="cpu")), Config().routes, 1)


def scoring() -> None:
    header("Scoring, file to result, seconds", "Gateway", "Eager PyTorch", "Ratio")
    analyser, eager = _analyser(), plain.eager_pytorch()
    contenders = (
        lambda path: analyser.analyse([read_source(path)]),
        lambda path: plain.score(dcmread(path), eager),
    )
    for size in inputs.WIDTHS:
        with scratch() as folder:
            (raw,) = inputs.radiographs(folder, size, 1)
            for encoding in ("raw", "JPEG lossless", "JPEG-LS", "JPEG 2000"):
                path = inputs.compressed(raw, encoding)
                ours, theirs = (typical(each, path, runs=3) for each in contenders)
                row(f"{size}, {encoding}", ours, theirs, f"{theirs / ours:.1f}x")


def stages() -> None:
    header(
        "Stage, milliseconds",
        "Decoding",
        "Networks and regions",
        "Drawing",
        "Building the SC and SR",
        "Encoding",
    )
    analyser = _analyser()
    for size in inputs.WIDTHS:
        with scratch() as folder:
            study = [read_source(*inputs.radiographs(folder, size, 1))]
            analysis = analyser.analyse(study)
            decoding, drawing = (
                typical(read_radiograph, study[0].path),
                typical(lambda a: list(draw_pictures(a)), analysis),
            )
            times = (
                decoding,
                typical(analyser.analyse, study) - decoding,
                drawing,
                typical(build_objects, analysis, study) - drawing,
                typical(
                    lambda objects: list(map(encoded, objects)), build_objects(analysis, study)
                ),
            )
            row(size, *(f"{1000 * each:.0f}" for each in times))


def ct() -> None:
    header(
        "CT, 512 px, seconds",
        "Gateway",
        "Eager PyTorch",
        "Ratio",
        "`gateway score --out`",
        "Its peak MB",
    )
    analyser, eager = _analyser(), plain.eager_ct_lungs()
    for count in (300, 3000):
        with scratch() as folder:
            files, runs = inputs.chest_ct(folder / "in", count), 3 if count < 1000 else 1
            ours = typical(lambda paths: analyser.analyse(*gather_studies(paths)), files, runs=runs)
            theirs = typical(plain.burden, files, eager, runs=1)
            command = [
                sys.executable,
                "-c",
                _PEAK_MEMORY,
                *COMMAND,
                "score",
                folder / "in",
                "--out",
                folder / "out",
            ]
            with (folder / "printed").open("w") as printed:
                whole = seconds(
                    lambda line, out: subprocess.run(line, stdout=out, check=True), command, printed
                )
            lines = (folder / "printed").read_text()
            assert "Flagged: lung opacity" in lines, lines
            row(f"{count} slices", ours, theirs, f"{theirs / ours:.1f}x", whole, lines.split()[-1])
