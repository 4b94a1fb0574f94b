"""The lung segmenter."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gateway.imaging.geometry import Box, resized
from gateway.inference.tensors import to_tensor
from gateway.labels.table import Case
from gateway.training import augment
from gateway.training.corpus import Corpus, load_canvas, split_of, view_of
from gateway.training.tasks import Sample, soft_dice_loss

_STRIDE = 4


def _may_teach_lungs(case: Case) -> bool:
    """Shenzhen's masks are licensed for measuring only, so Montgomery's stand in for them."""
    source = case.row["source"]
    allowed = source == "montgomery" or (split_of(case) == "train" and source != "shenzhen")
    return allowed and bool(case.row["lung_mask"])


class LungTask:
    def __init__(self, corpus: Corpus) -> None:
        self.cases = [case for case in corpus.cases if _may_teach_lungs(case)]
        # Children's masks include the lung behind the heart, so they teach a map of their own.
        self.labels = ["lungs", "lungs_with_heart"]

    def epoch(self, rng: Generator) -> list[Case]:
        return self.cases + [case for case in self.cases if view_of(case) != "child"] * 3

    def sample(self, case: Case, size: int, rng: Generator) -> Sample:
        canvas = load_canvas(case.path)
        for _ in range(rng.integers(3)):
            canvas = augment.add_haze(canvas, rng)
        border = rng.uniform(-0.05, 0.25 if rng.random() < 0.4 else 0.05)
        frame = Box(-border, -border, 1 + border, 1 + border)
        view = augment.random_view(frame, rng, shift=0.12, degrees=14, mirror=rng.random() < 0.3)
        fill = 0 if rng.random() < 0.7 else int(rng.integers(256))
        image = augment.vary_look(augment.warp(canvas, view, 2 * size, fill), rng)
        mask = augment.warp(load_canvas(case.file("lung_mask")), view, size)
        target = resized(mask, size // _STRIDE, size // _STRIDE).astype(np.float32) / 255
        return to_tensor(image, size), target, np.array(int(view_of(case) == "child"))

    def loss(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        mask, channel = targets
        logits = outputs[0][range(len(channel)), channel]
        pixels = functional.binary_cross_entropy_with_logits(logits, mask)
        return pixels + soft_dice_loss(logits, mask).mean()
