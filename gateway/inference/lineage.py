"""Hashes of the patients and images that taught a pack, so that it is never measured on them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_FILE = "trained_on.json"


def patient_digest(patient: str) -> str:
    return hashlib.sha256(patient.casefold().encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Lineage:
    patients: set[str]
    images: set[str]

    @classmethod
    def of(cls, pack_folder: Path) -> Self | None:
        """None if the pack does not say what it was trained on."""
        if not (pack_folder / _FILE).exists():
            return None
        content = json.loads((pack_folder / _FILE).read_bytes())
        return cls(set(content["patients"]), set(content["images"]))

    def save(self, pack_folder: Path) -> None:
        content = {"patients": sorted(self.patients), "images": sorted(self.images)}
        (pack_folder / _FILE).write_text(json.dumps(content) + "\n")
