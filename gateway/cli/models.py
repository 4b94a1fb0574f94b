"""models list, verify and import, and train."""

from dataclasses import replace
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigFile, Device, PackDir, load_config
from gateway.cli.output import print_json, print_table, say
from gateway.errors import need_extra
from gateway.logs import start_logging
from gateway.results import CHEST_CT, CHEST_XRAY

commands = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="Inspect and extend model packs.")
commands.add_typer(models, name="models")


@models.command("list")
def list_packs(config_file: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the packs in use and their networks."""
    from gateway.inference.pack import installed_packs

    packs = installed_packs(load_config(config_file).models_dir).values()
    if as_json:
        print_json(
            [{"folder": pack.folder} | pack.manifest.model_dump(mode="json") for pack in packs]
        )
        return
    for pack in packs:
        say(f"{pack.title} in {pack.folder}", f"Assesses: {', '.join(pack.manifest.signs)}", "")
        print_table(
            ("Network", "Role", "Input", "MB", "SHA-256"),
            (
                (
                    name,
                    each.role + ", experimental" * each.experimental,
                    f"{each.input.size} px",
                    f"{(pack.folder / each.file).stat().st_size / 1e6:.1f}",
                    each.sha256[:12],
                )
                for name, each in pack.manifest.networks.items()
            ),
        )
        say("")


@models.command()
def verify(config_file: ConfigFile = None, pack: PackDir = None, device: Device = None) -> None:
    """Confirm each network's checksum, and that it runs as pack.toml describes it."""
    from gateway.analysis.loading import Pipelines, Setup

    setup = replace(Setup.of(load_config(config_file, device, pack), pack), experimental=True)
    for name in setup.packs:
        Pipelines(setup, threads=1).get(name)
    count = sum(len(each.manifest.networks) for each in setup.packs.values())
    say(f"{setup}. All {count} networks match their checksums and run.")


class Library(StrEnum):
    TORCHXRAYVISION = "torchxrayvision"


class TrainingSet(StrEnum):
    NIH = "nih"
    PADCHEST = "pc"
    CHEXPERT = "chex"


@models.command("import")
def import_members(
    library: Annotated[Library, typer.Argument(case_sensitive=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the new pack.")] = Path(
        "models/chest_xray"
    ),
    networks: Annotated[
        list[TrainingSet] | None, typer.Option("--network", help="By default, all three.")
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds the library's files, or receives them."),
    ] = None,
    base: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="By default, the configured pack.")
    ] = None,
    config_file: ConfigFile = None,
) -> None:
    """Write a copy of the chest X-ray pack with published classifiers as further members."""
    need_extra("import", "torch", library.value)

    from gateway.inference.pack import Pack, installed_packs
    from gateway.training.published import import_torchxrayvision
    from gateway.training.workshop import Order

    start = (
        Pack.open(base)
        if base
        else installed_packs(load_config(config_file).models_dir)[CHEST_XRAY]
    )
    order = Order(version=f"{start.manifest.version}+{library}", base=start)
    pack = import_torchxrayvision(order, list(dict.fromkeys(networks or TrainingSet)), weights, out)
    say(
        f"Wrote {pack.title} to {out}. It assesses: {', '.join(pack.manifest.signs)}.",
        f"Measure it before you use it: gateway evaluate LABELS.csv --compare {out}",
    )


@commands.command()
def train(
    table: Annotated[Path, typer.Argument(metavar="LABELS.csv", help="With a `split` column.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, models_onnx/PIPELINE.")
    ] = None,
    checkpoints: Annotated[
        Path, typer.Option(metavar="DIR", help="A run resumes from here.")
    ] = Path("checkpoints"),
    version: Annotated[
        str, typer.Option(help="The pack's version. By default, today's date.")
    ] = "",
    epochs: Annotated[
        int | None, typer.Option(min=1, help="For every network, in place of its own.")
    ] = None,
    base: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Go on from this pack's weights.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NETWORK", help="Train this one, and copy the rest.")
    ] = None,
) -> None:
    """Train a pack, on a GPU if there is one. A table with a `slice` column trains chest CT."""
    need_extra("train", "torch", "timm")

    from gateway.inference.pack import Pack
    from gateway.labels.slices import holds_slices
    from gateway.labels.table import read_cases
    from gateway.training.chest_ct.builder import CtBuilder
    from gateway.training.chest_xray.builder import XrayBuilder
    from gateway.training.workshop import Order

    start_logging("train")
    order = Order(
        table=table,
        checkpoints=checkpoints,
        version=version or f"{date.today():%Y.%m.%d}",
        epochs=epochs,
        base=Pack.open(base) if base else None,
        only=only or (),
    )
    is_ct = holds_slices(read_cases(table))
    out = out or Path("models_onnx", CHEST_CT if is_ct else CHEST_XRAY)
    pack = (CtBuilder if is_ct else XrayBuilder)(order).build(out)
    say(f"Wrote {pack.title} to {out}. It assesses: {', '.join(pack.manifest.signs) or 'no sign'}.")
    former = order.base.manifest.signs if order.base else ()
    if lost := [sign for sign in former if sign not in pack.manifest.signs]:
        say(f"It no longer assesses {', '.join(lost)}: the table has too little evidence.")
