"""Trains each network of the recipe, and assembles the pack."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

from gateway.analysis.chest_xray.networks import find_lungs
from gateway.errors import GatewayError
from gateway.imaging.geometry import Mask
from gateway.imaging.likeness import likeness
from gateway.inference.lineage import Lineage, patient_digest
from gateway.inference.pack import MANIFEST, Input, Manifest, Network, Output, Pack, Role
from gateway.inference.runtime import usable_cores
from gateway.inference.session import Session
from gateway.training.corpus import Corpus, load_canvas
from gateway.training.export import export, restore
from gateway.training.loop import example_inputs, fit
from gateway.training.operating_points import Validation
from gateway.training.recipe import RECIPES, Recipe
from gateway.training.tasks import Task
from gateway.training.tasks.localizing import LocalizingTask
from gateway.training.tasks.lungs import LungTask
from gateway.training.tasks.naming import NamingTask
from gateway.training.tasks.views import ViewTask

log = logging.getLogger(__name__)

_CALIBRATION_BATCHES = 16
_FURTHER_TRAINING_PACE = 0.1  # restored networks have no batch norm to steady them


@dataclass(kw_only=True)
class PackBuilder:
    corpus: Corpus
    checkpoints: Path
    version: str
    epochs: int | None = None
    base: Pack | None = None
    """Training goes on from this pack's weights instead of ImageNet's."""
    only: Collection[str] = ()
    """The networks to train. The rest are copied from `base`."""
    _built: dict[str, tuple[Network, bytes]] = field(default_factory=dict)

    def build(self, out: Path) -> Pack:
        if unknown := sorted(set(self.only) - RECIPES.keys()):
            raise GatewayError(f"--only: there is no {unknown}. Choose from {list(RECIPES)}.")
        if self.only and not self.base:
            raise GatewayError("--only needs --from, the pack that supplies the other networks.")
        if not self.corpus.frontals("val"):
            raise GatewayError(
                f"{self.corpus.table}: thresholds need labelled rows with split `val`."
            )
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        if self.base:
            networks = self.base.manifest.networks
            self._built = {name: (each, self.base.read(each)) for name, each in networks.items()}
        for name, recipe in RECIPES.items():
            if name in self.only or not self.only:
                self._built[name] = self._train(name, recipe)

        manifest = self._calibrated_manifest()
        lineage = self._lineage()
        out.mkdir(parents=True, exist_ok=True)
        for network, stored in self._built.values():
            (out / network.file).write_bytes(stored)
        lineage.save(out)
        manifest.save(out / MANIFEST)
        return Pack(out, manifest)

    def _train(self, name: str, recipe: Recipe) -> tuple[Network, bytes]:
        task = self._task(recipe.role)
        if not task.cases:
            raise GatewayError(
                f"{self.corpus.table} has nothing to teach the {recipe.role}. "
                "Keep a pack's own with --from and --only."
            )
        schedule = replace(recipe.schedule, epochs=self.epochs or recipe.schedule.epochs)
        if self.base:
            schedule = replace(
                schedule, learning_rate=schedule.learning_rate * _FURTHER_TRAINING_PACE
            )
        # Named after all that shapes it, so that a run never resumes from another's work.
        run = (
            recipe.encoder,
            schedule,
            task.labels,
            self.corpus.digest,
            self.base and self.base.digest,
        )
        checkpoint = self.checkpoints / f"{name}-{_sha256(repr(run).encode())[:8]}.pt"
        torch.manual_seed(schedule.seed)
        module = self._starting_point(name, recipe, task.labels, resuming=checkpoint.exists())
        fit(module, task, schedule, checkpoint)

        log.info("%s: exporting to int8", name)
        examples = example_inputs(task, schedule, _CALIBRATION_BATCHES)
        stored = export(module, schedule.size, recipe.outputs, examples)
        exclusive = recipe.role in (Role.VALIDATOR, Role.REGION_CLASSIFIER)
        outputs = {
            output: Output(
                name=output,
                labels=tuple(task.labels),
                activation="softmax" if exclusive else "sigmoid",
            )
            for output in recipe.outputs
        }
        shown = Input(size=schedule.size, cropped=recipe.role is Role.LOCALIZER)
        network = Network(
            role=recipe.role, file=f"{name}.onnx", sha256=_sha256(stored), input=shown, **outputs
        )
        return network, stored

    def _starting_point(
        self, name: str, recipe: Recipe, labels: list[str], *, resuming: bool
    ) -> nn.Module:
        module = recipe.build(len(labels), pretrained=not (self.base or resuming))
        if not self.base:
            return module
        if name not in self._built:
            raise GatewayError(f"{self.base.folder} has no network named {name} to train further.")
        network, stored = self._built[name]
        output = network.scores or network.maps
        assert output is not None
        return restore(
            module,
            stored,
            [(output.labels.index(each) if each in output.labels else None) for each in labels],
        )

    def _task(self, role: Role) -> Task:
        match role:
            case Role.VALIDATOR:
                return ViewTask(self.corpus)
            case Role.SEGMENTER:
                return LungTask(self.corpus)
            case Role.LOCALIZER:
                return LocalizingTask(self.corpus, self._lungs)
        return NamingTask(self.corpus)

    def _session(self, name: str) -> Session:
        return Session(*self._built[name], "cpu", usable_cores())

    @cached_property
    def _lungs(self) -> dict[Path, Mask]:
        log.info("Finding the lungs of each image")
        segmenter = self._session("lungs")
        cases = self.corpus.frontals("train") + self.corpus.frontals("val")
        return {case.path: find_lungs(segmenter, load_canvas(case.path)) for case in cases}

    def _calibrated_manifest(self) -> Manifest:
        networks = {name: network for name, (network, _) in self._built.items()}
        members = {name: self._session(name) for name, each in networks.items() if each.is_member}
        validation = Validation(members, self.corpus.frontals("val"), self._lungs)
        points = {name: validation.operating_points(name) for name in members}
        if not any(points.values()):
            raise GatewayError(
                f"{self.corpus.table}: `val` has too few cases to set any threshold."
            )
        for name in members:
            if scores := networks[name].scores:
                scores = scores.model_copy(update={"operating_points": points[name]})
                networks[name] = networks[name].model_copy(update={"scores": scores})
        signs = validation.assessed_signs(points)
        return Manifest(name="chest_xray", version=self.version, signs=signs, networks=networks)

    def _lineage(self) -> Lineage:
        cases = self.corpus.split("train")
        patients = {patient_digest(case.patient) for case in cases if case.patient}
        images = {likeness(load_canvas(case.path)) for case in cases}
        inherited = (self.base and Lineage.of(self.base.folder)) or Lineage(set(), set())
        return Lineage(patients | inherited.patients, images | inherited.images)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
