"""evaluate, on a table of CT slices. Imported only when it is needed."""

from dataclasses import replace
from pathlib import Path

from gateway.analysis.loading import Setup
from gateway.cli.output import print_json, print_sections
from gateway.errors import GatewayError
from gateway.inference.lineage import Lineage
from gateway.inference.pack import Role
from gateway.inference.runtime import usable_cores
from gateway.labels.slices import has_masks, pneumonia_patients
from gateway.labels.table import Case
from gateway.qa import slices
from gateway.qa.presentation import page, slice_tables
from gateway.qa.presentation.document import plain
from gateway.results import CHEST_CT


def evaluate_slices(cases: list[Case], setup: Setup, as_json: bool, report: Path | None) -> None:
    sessions = replace(setup, experimental=True).sessions(CHEST_CT, usable_cores())
    segmenter, title = sessions.required(Role.SEGMENTER, "lungs"), sessions.pack.title
    lineage = Lineage.of(sessions.pack.folder) or Lineage(set(), set())
    if has_masks(cases):
        overlaps = slices.lung_overlaps(segmenter, cases, lineage)
        figures, section = {"lungs": plain(overlaps)}, slice_tables.lungs_section(title, overlaps)
    elif classifier := sessions.optional(Role.STACK_CLASSIFIER):
        measured = slices.measure_differential(
            segmenter, classifier, pneumonia_patients(cases), lineage
        )
        figures, section = plain(measured), slice_tables.differential_section(title, measured)
    else:
        raise GatewayError(f"{title} has no differential, and the table has no `mask` column.")
    if as_json:
        print_json({"pack": title} | figures)
    else:
        print_sections([section])
    if report:
        page.save_page(report, f"Evaluation on {cases[0].row.file.name}", [section])
