"""`photopeak batch`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

import photopeak
from photopeak.cli.options import (
    DelineationOption,
    Dicom,
    Labels,
    MinVolume,
    ModelsFolder,
    Smooth,
    Volumes,
)
from photopeak.cli.pseudonyms import Pseudonymise
from photopeak.cli.terminal import count_progress, printable
from photopeak.findings import LesionSettings
from photopeak.quantify import Delineation


def batch(
    archive: Annotated[Path, typer.Argument(help="A folder with studies in it, at any depth.")],
    out: Annotated[Path, typer.Option(help="The folder for the tables and the reports.")],
    identity_only: Annotated[
        bool, typer.Option("--identity-only", help="Only check identity, to audit an archive.")
    ] = False,
    overrides: Annotated[
        Path | None, typer.Option(help="A table of weight, dose, time or series, by study.")
    ] = None,
    masks: Annotated[Path | None, typer.Option(help="A folder of masks to measure.")] = None,
    label: Labels = None,
    delineation: DelineationOption = Delineation.NETWORK,
    min_volume: MinVolume = LesionSettings.min_volume_ml,
    smooth: Smooth = 0.0,
    dicom: Dicom = False,
    volumes: Volumes = False,
    pseudonymise: Pseudonymise = None,
    models: ModelsFolder = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Studies at once. By default, one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, or its JSON file.")
    ] = None,
) -> None:
    """Analyse every study under a folder, into tables. Run it again to resume."""
    with ExitStack() as bar:

        @cache
        def progress_of(title: str) -> Callable[[int, int], None]:
            bar.close()  # One at a time.
            return bar.enter_context(count_progress(title))

        counts = photopeak.analyze_archive(
            archive,
            out,
            identity_only=identity_only,
            overrides=overrides,
            masks=masks,
            label=label or (),
            models=models,
            delineation=delineation,
            min_volume_ml=min_volume,
            smooth_mm=smooth,
            dicom=dicom,
            volumes=volumes,
            pseudonymise=pseudonymise,
            scheduler=scheduler,
            workers=workers,
            progress=progress_of("Studies"),
            pair_progress=lambda *counts: progress_of("Comparisons")(*counts),
        )
    typer.echo(
        f"{counts.done} done, {counts.refused} refused, {counts.failed} failed; "
        f"{counts.unchanged} unchanged since the last run."
    )
    if counts.pairs:
        typer.echo(f"{counts.compared} of {counts.pairs} pairs of consecutive studies compared.")
    typer.echo(printable(f"Index: {out / 'index.html'}"))
