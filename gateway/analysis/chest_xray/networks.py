"""A pack's networks, by the question that each answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import cv2
import numpy as np

from gateway.analysis.chest_xray.framing import chest_box, clean_lungs, context_box, crop
from gateway.analysis.chest_xray.views import View, likeliest_view
from gateway.errors import GatewayError
from gateway.imaging.geometry import WHOLE_IMAGE, Box, Floats, Grey, Mask
from gateway.inference.ensemble import member_scores
from gateway.inference.pack import MANIFEST, Pack, Role
from gateway.inference.runtime import Device
from gateway.inference.session import Prediction, Session
from gateway.results import FLAGGING_POINT, Score

MAP_SIZE = 256
"""Members' maps are laid on a grid of this size over the whole image."""


def find_lungs(segmenter: Session, canvas: Grey) -> Mask:
    return clean_lungs(segmenter.predict(canvas).maps["lungs"])


def member_frame(member: Session, lungs: Mask) -> Box:
    return chest_box(lungs) if member.network.input.cropped else WHOLE_IMAGE


@dataclass(frozen=True)
class Votes:
    """What every member said of one image."""

    predictions: Mapping[str, Prediction]
    frames: Mapping[str, Box]
    operating_points: Mapping[str, Mapping[str, float]]

    def score(self, label: str) -> Score | None:
        outputs = {member: each.scores for member, each in self.predictions.items()}
        if not (members := member_scores(label, outputs, self.operating_points)):
            return None
        mean = fmean(members.values())
        peaks = [float(own.max()) for own in self._maps(label).values()]
        return Score(
            score=mean,
            flagged=mean >= FLAGGING_POINT,
            members=members,
            strongest_region=fmean(peaks or [0.0]),
        )

    def map(self, label: str) -> Floats:
        maps = self._maps(label)
        total = np.zeros((MAP_SIZE, MAP_SIZE), np.float32)
        for member, own in maps.items():
            window = total[self.frames[member].slices(total.shape)]
            window += cv2.resize(own, window.shape[::-1], interpolation=cv2.INTER_CUBIC) / len(maps)
        return total

    def _maps(self, label: str) -> dict[str, Floats]:
        return {
            name: each.maps[label] for name, each in self.predictions.items() if label in each.maps
        }


class Networks:
    def __init__(self, pack: Pack, device: Device, threads: int) -> None:
        sessions = {
            name: Session(network, pack.read(network), device, threads)
            for name, network in pack.manifest.networks.items()
        }
        by_role = {session.network.role: session for session in sessions.values()}
        for role, label in ((Role.VALIDATOR, View.FRONTAL), (Role.SEGMENTER, "lungs")):
            if role not in by_role or label not in by_role[role].labels:
                raise GatewayError(
                    f"{pack.folder / MANIFEST}: add a {role} that outputs `{label}`."
                )
        self._validator, self._segmenter = by_role[Role.VALIDATOR], by_role[Role.SEGMENTER]
        self._namer = by_role.get(Role.REGION_CLASSIFIER)
        self._members = {name: each for name, each in sessions.items() if each.network.is_member}

    def view(self, canvas: Grey) -> View:
        return likeliest_view(self._validator.predict(canvas).scores)

    def lungs(self, canvas: Grey) -> Mask:
        return find_lungs(self._segmenter, canvas)

    def votes(self, canvas: Grey, lungs: Mask) -> Votes:
        members = self._members.items()
        frames = {name: member_frame(member, lungs) for name, member in members}
        return Votes(
            {name: member.predict(crop(canvas, frames[name])) for name, member in members},
            frames,
            {name: member.network.operating_points for name, member in members},
        )

    def names(self, canvas: Grey, region: Box) -> dict[str, float]:
        """How well each sign fits a region. Empty if the pack has no region classifier."""
        return self._namer.predict(crop(canvas, context_box(region))).scores if self._namer else {}
