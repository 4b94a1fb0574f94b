"""The commands. Each imports what it needs only when it runs, so that start-up stays quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from gateway import __version__
from gateway.cli import admin, fetching, measuring, models, node, scoring, stored, users
from gateway.errors import GatewayError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (node, scoring, admin, fetching, stored, measuring, models, users):
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def gateway(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """A DICOM AI gateway for chest radiographs and CT. For research use, not diagnosis."""


def main() -> None:
    """Exits 0 for success, 1 for a check or gate that did not pass, and 2 for an error."""
    # Imports make many objects and no garbage: collecting them takes a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every package
    try:
        app(prog_name="gateway")
    except GatewayError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"{error.filename}: {error.strerror}" if error.filename else error, file=sys.stderr)
        sys.exit(2)
