"""Times the gateway and each peer in turn on the same files, and prints Markdown tables.

    python -m benchmarks.speed [PART...]

Needs DCMTK, Orthanc, and the `dev`, `train` and `benchmark` extras. Run nothing beside it.
"""

import sys

from benchmarks.commands import commands, million
from benchmarks.network import load, peak_memory, receiving, round_trips
from benchmarks.scoring import ct, scoring, stages

PARTS = {
    each.__name__: each
    for each in (receiving, load, peak_memory, scoring, stages, ct, round_trips, commands, million)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"There is no part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
