"""Loads the pipelines that a configuration asks for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gateway.analysis.chest_xray.pipeline import ChestXray
from gateway.analysis.pipeline import Pipeline
from gateway.analysis.thresholds import Thresholds
from gateway.config import Config
from gateway.inference.pack import Pack, installed_packs
from gateway.inference.runtime import Device, choose_device


@dataclass(frozen=True)
class Setup:
    """All that a result depends on besides its input. Cheap, since it loads no network."""

    pack: Pack
    thresholds: Thresholds
    device: Device

    @classmethod
    def of(cls, config: Config, pack_dir: Path | None = None) -> Self:
        """`pack_dir` holds a candidate to use in place of the configured pack."""
        pack = (
            Pack.open(pack_dir) if pack_dir else installed_packs(config.models_dir)[ChestXray.name]
        )
        return cls(pack, Thresholds.for_pack(pack, config.thresholds), choose_device(config.device))

    def __str__(self) -> str:
        return f"{self.pack.title} on {self.device}, thresholds: {self.thresholds.title}"

    def load(self, threads: int) -> dict[str, Pipeline]:
        return {ChestXray.name: ChestXray(self.pack, self.thresholds, self.device, threads)}
