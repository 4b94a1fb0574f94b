"""Whether a radiograph shows both lungs whole."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gateway.imaging.geometry import Mask

_WORTH_SAYING = 0.3
_TOO_MUCH = {"top": 0.7, "bottom": 0.5, "side": 0.5}  # many sound films graze the apices
_ROWS_WITH_BOTH = 0.35  # of the lungs' height


@dataclass(frozen=True)
class Coverage:
    has_both_lungs: bool
    contact: dict[str, float]
    """How much of the lungs' extent lies on each edge of the image."""

    @classmethod
    def of(cls, lungs: Mask) -> Self:
        # By rows, not by pieces: the segmenter sometimes joins the lungs through the abdomen.
        crossings = np.diff(lungs, axis=1, prepend=False, append=False).sum(axis=1) // 2
        width, height = int(lungs.any(axis=0).sum()), int(lungs.any(axis=1).sum())
        return cls(
            has_both_lungs=bool((crossings > 1).sum() >= _ROWS_WITH_BOTH * height),
            contact={
                "top": int(lungs[0].sum()) / width,
                "bottom": int(lungs[-1].sum()) / width,
                "side": int(lungs[:, [0, -1]].sum(axis=0).max()) / height,
            },
        )

    @property
    def is_partial(self) -> bool:
        """Too much is missing for the image to be called clear."""
        cut = any(share > _TOO_MUCH[edge] for edge, share in self.contact.items())
        return cut or not self.has_both_lungs

    @property
    def notes(self) -> list[str]:
        edges = (edge for edge, share in self.contact.items() if share > _WORTH_SAYING)
        notes = [f"The lungs may be cut off at the {edge}." for edge in edges]
        return (
            notes if self.has_both_lungs else [*notes, "Two separate lungs could not be made out."]
        )
