"""A site's own thresholds, as `gateway calibrate` writes them, and the decision that they steer."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import Field

from gateway.errors import GatewayError
from gateway.inference.ensemble import rescale
from gateway.inference.pack import OperatingPoint, Pack
from gateway.results import ABNORMAL, FLAGGING_POINT, Score
from gateway.toml_files import Table


class StudyScore(StrEnum):
    """Ways to sum a study up in one number, for ruling out normals."""

    MAX_REGION = "max_region"
    MEAN_REGION = "mean_region"
    MAX_SIGN = "max_sign"
    MEAN_SIGN = "mean_sign"
    ABNORMAL_HEAD = "abnormal_head"

    def of(self, heads: Mapping[str, Score]) -> float:
        signs = [score for label, score in heads.items() if label != ABNORMAL]
        if self is StudyScore.ABNORMAL_HEAD:
            values = [heads[ABNORMAL].pack_score] if ABNORMAL in heads else []
        elif self in (StudyScore.MAX_REGION, StudyScore.MEAN_REGION):
            values = [score.strongest_region for score in signs]
        else:
            values = [score.pack_score for score in signs]
        combine = fmean if self in (StudyScore.MEAN_REGION, StudyScore.MEAN_SIGN) else max
        return combine(values) if values else 1.0  # a score that the pack lacks clears nobody


class RuleOut(Table):
    score: StudyScore
    below: float


class Thresholds(Table):
    pack: str
    pack_digest: str
    method: str
    flag_at: dict[str, OperatingPoint] = Field(default_factory=dict)
    """By label, on the pack's own scale. Scores are rescaled so that these become 0.5."""
    rule_out: RuleOut | None = None

    @classmethod
    def for_pack(cls, pack: Pack, path: Path | None) -> Self:
        if path is None:
            return cls(pack=pack.title, pack_digest=pack.digest, method="pack")
        thresholds = cls.load(path)
        if thresholds.pack_digest != pack.digest:
            raise GatewayError(
                f"{path}: calibrated for {thresholds.pack} ({thresholds.pack_digest}), not for "
                f"{pack.title} ({pack.digest}). Run `gateway calibrate` with this pack."
            )
        if unknown := sorted(thresholds.flag_at.keys() - {ABNORMAL, *pack.manifest.signs}):
            raise GatewayError(f"{path}: flag_at: the pack does not assess {unknown}. Remove them.")
        return thresholds

    @property
    def title(self) -> str:
        if not self.flag_at and not self.rule_out:
            return "pack"
        return f"{self.method} {self.checksum[:8]}"

    def judge(self, heads: Mapping[str, Score]) -> dict[str, Score]:
        """`abnormal` becomes the study's score: the highest of all, which no sign then exceeds."""
        highest = max(head.pack_score for head in heads.values())
        study = self._rescaled(ABNORMAL, highest)
        judged = {}
        for label, head in heads.items():
            own = study if label == ABNORMAL else min(self._rescaled(label, head.pack_score), study)
            judged[label] = replace(head, score=own, flagged=own >= FLAGGING_POINT)
        return judged

    def _rescaled(self, label: str, score: float) -> float:
        return rescale(score, self.flag_at[label]) if label in self.flag_at else score

    def rules_out(self, heads: Mapping[str, Score]) -> bool:
        return self.rule_out is not None and self.rule_out.score.of(heads) < self.rule_out.below
