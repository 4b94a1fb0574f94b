"""QA commands on labelled cases: evaluate and calibrate."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gateway.cli import options
from gateway.cli.options import AsJson, ConfigFile, load_config
from gateway.cli.output import print_json, print_sections, say, with_progress
from gateway.errors import GatewayError
from gateway.results import CHEST_XRAY

commands = typer.Typer()


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter("give a share between 0 and 1, such as 0.05 for 5%.")
    return value


Table = Annotated[
    Path, typer.Argument(metavar="LABELS.csv", help="Rows name a path, study_uid or accession.")
]
Where = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Only these rows. May be repeated.")
]
ReadersFile = Annotated[
    Path | None, Option(metavar="FILE", help="A row for each reader and image.")
]
Majority = Annotated[bool, Option("--majority", help="The readers' majority is the answer key.")]
Arbiter = Annotated[
    str | None, Option(metavar="READER", help="Settles where the other readers differ.")
]
Sensitivity = Annotated[float, Option(callback=_share, help="The target.")]
Prevalence = Annotated[float, Option(callback=_share, help="Among the patients in real use.")]


class Method(StrEnum):
    YOUDEN = "youden"
    SENSITIVITY = "sensitivity"
    NPV = "npv"
    RULE_OUT = "rule-out"


@commands.command()
def evaluate(
    table: Table,
    where: Where = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN[:CUT,...]", help="Subgroups. May be repeated.")
    ] = None,
    confounder: Annotated[
        list[str] | None, Option(metavar="COLUMN[=VALUE]", help="A factor, such as position=AP.")
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="DIR", help="A candidate pack, for a paired test.")
    ] = None,
    regions: Annotated[
        Path | None, Option(metavar="FILE", help="By default, any regions.csv beside the table.")
    ] = None,
    readers: ReadersFile = None,
    majority: Majority = False,
    arbiter: Arbiter = None,
    sensitivity: Sensitivity = 0.93,
    specificity: Annotated[float, Option(callback=_share, help="The target.")] = 0.70,
    prevalence: Prevalence = 0.05,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="With plots and the worst misses.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Each case's labels and scores.")
    ] = None,
    config_file: ConfigFile = None,
    pack: options.PackDir = None,
    thresholds: options.ThresholdsFile = None,
    device: options.Device = None,
) -> None:
    """Measure a pack against labelled images or stored studies."""
    from gateway.analysis.loading import Setup
    from gateway.labels import columns
    from gateway.labels.regions import read_regions, regions_beside
    from gateway.labels.slices import holds_slices
    from gateway.labels.table import read_cases
    from gateway.qa.accuracy import Hypothesis
    from gateway.qa.cohort import cohort_of
    from gateway.qa.evaluation import Evaluator, Questions
    from gateway.qa.presentation import evaluation_tables
    from gateway.qa.presentation.document import plain
    from gateway.qa.scoresheet import score_cases

    _spare_inputs([report, scores], [table, regions, readers, config_file])
    config = load_config(config_file, device, pack, thresholds)
    if holds_slices(rows := read_cases(table)):
        from gateway.cli.slices import evaluate_slices

        if any((by, confounder, compare, regions, readers, scores)):
            raise GatewayError(
                "A table of CT slices takes only --where, --pack, --json and --report."
            )
        evaluate_slices(columns.where(rows, where or ()), Setup.of(config, pack), as_json, report)
        return
    cohort = cohort_of(rows, table, where or (), readers, majority=majority, arbiter=arbiter)
    questions = Questions(
        hypothesis=Hypothesis(
            sensitivity=sensitivity, specificity=specificity, prevalence=prevalence
        ),
        groups={column: columns.groups(cohort.cases, column) for column in by or ()},
        factors={name: columns.factor(cohort.cases, name) for name in confounder or ()},
        regions=read_regions(regions or regions_beside(table), cohort.cases),
    )
    setups = [Setup.of(config, pack)]
    if compare:
        setups.append(Setup.of(load_config(config_file, device, compare), compare))
    sheets = [
        score_cases(cohort.cases, config, each, with_progress, questions.regions) for each in setups
    ]
    evaluation = Evaluator(cohort, sheets[0], questions).evaluate(*sheets[1:])
    tables = list(evaluation_tables.sections(evaluation))
    if as_json:
        print_json(plain(evaluation))
    else:
        print_sections(tables)
    if scores:
        evaluation_tables.save_scores(scores, cohort, sheets[0])
    if report:
        from gateway.qa.presentation import figures, page

        tables.insert(3, figures.plots(evaluation, cohort, sheets))
        tables += figures.worst_cases(cohort, sheets[0], config, questions.regions)
        page.save_page(report, f"Evaluation on {table.name}", tables)
    raise typer.Exit(0 if evaluation.counts["scored"] else 1)


@commands.command()
def calibrate(
    table: Table,
    method: Annotated[Method, Option(case_sensitive=False)] = Method.YOUDEN,
    out: Annotated[Path, Option(metavar="FILE")] = Path("thresholds.toml"),
    sensitivity: Sensitivity = 0.93,
    misses_per_1000: Annotated[float, Option(min=0.001, help="What ruling out may cost.")] = 1,
    prevalence: Prevalence = 0.05,
    where: Where = None,
    readers: ReadersFile = None,
    majority: Majority = False,
    arbiter: Arbiter = None,
    as_json: AsJson = False,
    config_file: ConfigFile = None,
    pack: options.PackDir = None,
    thresholds: options.ThresholdsFile = None,
    device: options.Device = None,
) -> None:
    """Write this site's thresholds. Exits 1, writing nothing, if the cases are too few."""
    import numpy as np

    from gateway.analysis.loading import Setup
    from gateway.labels.table import read_cases
    from gateway.qa import calibration, evaluation
    from gateway.qa.cohort import cohort_of
    from gateway.qa.presentation import calibration_tables, evaluation_tables
    from gateway.qa.presentation.document import plain
    from gateway.qa.scoresheet import score_cases
    from gateway.statistics import cutoffs
    from gateway.statistics.rule_out import Claim

    _spare_inputs([out], [table, readers, config_file])
    config = load_config(config_file, device, pack, thresholds)
    if method is not Method.RULE_OUT:  # these start afresh from the pack's own scale
        config = config.model_copy(update={"thresholds": None})
    cohort = cohort_of(
        read_cases(table), table, where or (), readers, majority=majority, arbiter=arbiter
    )
    sheet = score_cases(cohort.cases, config, Setup.of(config, pack), with_progress)
    if sheet.pipeline != CHEST_XRAY:
        raise GatewayError(
            f"{table} lists CT studies, and only radiographs have thresholds to set."
        )
    choosers: dict[Method, calibration.Chooser] = {
        Method.YOUDEN: cutoffs.youden,
        Method.SENSITIVITY: partial(cutoffs.for_sensitivity, target=sensitivity),
        Method.NPV: cutoffs.highest_npv,
    }
    claim = Claim(misses_per_1000=misses_per_1000, prevalence=prevalence)
    result = (
        calibration.calibrate_flagging(cohort, sheet, method, choosers[method])
        if method in choosers
        else calibration.calibrate_rule_out(cohort, sheet, claim)
    )
    if result.thresholds:
        result.thresholds.save(out)
    counts, notes = (
        evaluation.count_fates(sheet, np.arange(sheet.size)),
        evaluation.caveats(cohort, sheet),
    )
    if as_json:
        print_json({"counts": counts, "notes": notes} | plain(result))
    else:
        say(str(sheet.setup), evaluation_tables.counts_sentence(counts), *notes, "")
        print_sections([calibration_tables.section(result)])
        advice = (
            f'Wrote {out}. To use it, set thresholds = "{out.absolute()}" and restart the node.'
        )
        say(advice if result.thresholds else "Wrote no thresholds.")
    raise typer.Exit(0 if result.thresholds else 1)


def _spare_inputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Checked before the scoring, which may take an hour."""
    for output in filter(None, outputs):
        if output.resolve() in [each.resolve() for each in inputs if each]:
            raise GatewayError(
                f"{output} is an input, and would be overwritten. Name another file."
            )
        output.parent.mkdir(parents=True, exist_ok=True)
