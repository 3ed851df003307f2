"""`photopeak compare`."""

from pathlib import Path
from typing import Annotated

import typer

import photopeak
from photopeak.cli.options import (
    ALL_OPTIONS,
    DelineationOption,
    Labels,
    MinVolume,
    ModelsFolder,
    Smooth,
    Volumes,
    with_read_options,
)
from photopeak.cli.pseudonyms import Pseudonymise
from photopeak.cli.terminal import printable, stage_progress
from photopeak.errors import RefusalError
from photopeak.findings import LesionSettings
from photopeak.imaging import ReadOptions
from photopeak.quantify import Delineation

_OF_BOTH = ("weight_kg", "height_cm", "sex", "age_years", "tracer")
_STUDY = "a DICOM folder, zip or DICOMDIR, or a folder of NIfTI files."


@with_read_options(ALL_OPTIONS, "current_", "Reading the current study")
@with_read_options(ALL_OPTIONS, "prior_", "Reading the prior study")
@with_read_options({name: ALL_OPTIONS[name] for name in _OF_BOTH}, panel="Reading both studies")
def compare(
    prior: Annotated[Path, typer.Argument(help=f"The earlier study: {_STUDY}")],
    current: Annotated[Path, typer.Argument(help="The later study.")],
    out: Annotated[
        Path, typer.Option(help="The folder for the comparison and each study's outputs.")
    ] = Path("photopeak-comparison"),
    prior_mask: Annotated[Path | None, typer.Option(help="The prior's lesions.")] = None,
    current_mask: Annotated[Path | None, typer.Option(help="The current study's lesions.")] = None,
    prior_label: Labels = None,
    current_label: Labels = None,
    volumes: Volumes = False,
    smooth: Smooth = 0.0,
    pseudonymise: Pseudonymise = None,
    delineation: DelineationOption = Delineation.NETWORK,
    min_volume: MinVolume = LesionSettings.min_volume_ml,
    models: ModelsFolder = None,
    *,
    options: ReadOptions,
    prior_options: ReadOptions,
    current_options: ReadOptions,
) -> None:
    """Pair the lesions of a patient's two studies, and give the response by PERCIST."""
    from photopeak.reporting import alert_lines, comparison_lines

    try:
        with stage_progress() as progress:
            comparison = photopeak.compare(
                prior,
                current,
                out,
                prior_mask=prior_mask,
                current_mask=current_mask,
                prior_label=prior_label or (),
                current_label=current_label or (),
                models=models,
                delineation=delineation,
                min_volume_ml=min_volume,
                smooth_mm=smooth,
                options=options,
                prior_options=prior_options,
                current_options=current_options,
                volumes=volumes,
                pseudonymise=pseudonymise,
                progress=progress,
            )
    except RefusalError as refusal:
        refusal.field = refusal.field and refusal.field.replace("_options.", "_")
        raise
    lines = [*comparison_lines(comparison), *alert_lines(comparison)]
    typer.echo("\n".join(map(printable, [*lines, f"Comparison: {out / 'comparison.html'}"])))
