"""What every pipeline offers. `serve`, `score`, `replay` and `evaluate` all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gateway.imaging.radiograph import Radiograph
from gateway.imaging.study import Source
from gateway.results import Result


@dataclass(frozen=True)
class Analysis:
    result: Result
    scored: Sequence[tuple[Source, Radiograph]] = ()
    """The images behind the result, for drawing on."""


class Pipeline(Protocol):
    @property
    def blank(self) -> Result:
        """A `not_analysed` result that names the pipeline, pack, thresholds and device."""

    def analyse(self, sources: Sequence[Source]) -> Analysis: ...
