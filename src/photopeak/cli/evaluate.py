"""`photopeak evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from photopeak.cli.terminal import printable

if TYPE_CHECKING:
    from photopeak.evaluation.figures import Figure

app = typer.Typer(no_args_is_help=True, help="Score a model against labelled data.")


def print_figures(figures: "Sequence[Figure]", out: Path) -> None:
    from photopeak.evaluation.files import REPORT

    for line in (*map(str, figures), f"Report: {out / REPORT}"):
        typer.echo(printable(line))
