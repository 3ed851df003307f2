"""The `photopeak` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from photopeak.cli import (
    chest,
    evaluate,
    mip_models,
    models,
    parathyroid,
    pseudonyms,
    same_patient,
    serve,
    train,
)
from photopeak.cli.analyze import analyze, demo, measure
from photopeak.cli.batch import batch
from photopeak.cli.compare import compare
from photopeak.cli.identity import identity
from photopeak.cli.inspect import inspect
from photopeak.cli.options import flag_of
from photopeak.cli.terminal import plain_messages, warn
from photopeak.cli.volumes import organs, suv
from photopeak.errors import RefusalError
from photopeak.version import VERSION
from photopeak.workers import spare_blas_threads

__all__ = [
    "app",
    "chest",
    "main",
    "mip_models",
    "same_patient",
]  # The modules add their own commands.

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (analyze, measure, compare, demo, batch, identity, inspect, suv, organs):
    app.command()(command)
app.add_typer(parathyroid.app, name="parathyroid")
app.add_typer(pseudonyms.app, name="key")
app.add_typer(serve.app)
app.add_typer(models.app, name="models")
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"photopeak {VERSION}")
        raise typer.Exit


@app.callback()
def _top(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Lung lesions and patient identity in FDG PET/CT, and parathyroid probabilities, offline."""


def main() -> None:
    # Imports and headers make many objects and little garbage: collecting took a tenth of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.setswitchinterval(0.001)  # Threads that are mostly in NumPy wait less for their turn.
    spare_blas_threads()
    try:
        with plain_messages():
            app(prog_name="photopeak")
    except RefusalError as refusal:
        warn(f"photopeak: {refusal.cause} {refusal.remedy_naming(flag_of)}")
        sys.exit(2)
    except OSError as error:  # The machine's fault, such as a full temporary folder.
        warn(f"photopeak: {error}")
        sys.exit(2)
