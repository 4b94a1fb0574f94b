"""models list, models verify and train."""

from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigFile, Device, PackDir, load_config
from gateway.cli.output import print_json, print_table, say
from gateway.errors import GatewayError
from gateway.logs import start_logging

commands = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="Inspect model packs.")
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
                    each.role,
                    f"{each.input.size} px",
                    f"{(pack.folder / each.file).stat().st_size / 1e6:.1f}",
                    each.sha256[:12],
                )
                for name, each in pack.manifest.networks.items()
            ),
        )


@models.command()
def verify(config_file: ConfigFile = None, pack: PackDir = None, device: Device = None) -> None:
    """Confirm each network's checksum, and that it runs as pack.toml describes it."""
    from gateway.analysis.loading import Setup

    setup = Setup.of(load_config(config_file, device, pack), pack)
    setup.load(threads=1)
    say(f"{setup}. All {len(setup.pack.manifest.networks)} networks match their checksums and run.")


@commands.command()
def train(
    table: Annotated[Path, typer.Argument(metavar="LABELS.csv", help="With a `split` column.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the pack.")] = Path(
        "models_onnx/chest_xray"
    ),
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
    """Train a chest X-ray pack, on a GPU if there is one."""
    if not all(find_spec(name) for name in ("torch", "timm")):
        raise GatewayError(
            "Training needs PyTorch. In the project's folder: pip install '.[train]'"
        )

    from gateway.inference.pack import Pack
    from gateway.training.builder import PackBuilder
    from gateway.training.corpus import Corpus

    start_logging("train")
    builder = PackBuilder(
        corpus=Corpus(table),
        checkpoints=checkpoints,
        version=version or f"{date.today():%Y.%m.%d}",
        epochs=epochs,
        base=Pack.open(base) if base else None,
        only=only or (),
    )
    pack = builder.build(out)
    say(f"Wrote {pack.title} to {out}. It assesses: {', '.join(pack.manifest.signs) or 'no sign'}.")
