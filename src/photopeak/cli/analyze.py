"""`photopeak analyze` and `photopeak demo`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import photopeak
from photopeak.cli.options import (
    ALL_OPTIONS,
    DelineationOption,
    Dicom,
    MinVolume,
    ModelsFolder,
    Smooth,
    Volumes,
    with_read_options,
)
from photopeak.cli.terminal import printable, stage_progress
from photopeak.files import Destination
from photopeak.findings import LesionSettings
from photopeak.imaging import ReadOptions
from photopeak.quantify import Delineation

if TYPE_CHECKING:
    from photopeak.findings import Result

Out = Annotated[Path, typer.Option(help="The folder for the report and the other outputs.")]


@with_read_options(ALL_OPTIONS)
def analyze(
    path: Annotated[Path | None, typer.Argument(help="A DICOM folder, zip or DICOMDIR.")] = None,
    out: Out = Path("photopeak-results"),
    dicom: Dicom = False,
    volumes: Volumes = False,
    smooth: Smooth = 0.0,
    pet: Annotated[Path | None, typer.Option(help="A NIfTI PET in SUV, with --ct.")] = None,
    ct: Annotated[Path | None, typer.Option(help="A NIfTI CT in HU, with --pet.")] = None,
    organs: Annotated[
        Path | None, typer.Option(help="Organ labels to use: ours, or TotalSegmentator's.")
    ] = None,
    delineation: DelineationOption = Delineation.NETWORK,
    min_volume: MinVolume = LesionSettings.min_volume_ml,
    models: ModelsFolder = None,
    *,
    options: ReadOptions,
) -> None:
    """Find and measure a study's lung lesions and the uptake elsewhere, and write its report."""
    with stage_progress() as progress:
        result = photopeak.analyze(
            path,
            out,
            pet=pet,
            ct=ct,
            organs=organs,
            models=models,
            delineation=delineation,
            min_volume_ml=min_volume,
            options=options,
            dicom=dicom,
            volumes=volumes,
            smooth_mm=smooth,
            progress=progress,
        )
    _print_summary(result, out)


def demo(out: Out = Path("photopeak-demo"), models: ModelsFolder = None) -> None:
    """Simulate a patient with two lung tumours, write the DICOM files, and analyse them."""
    with stage_progress() as progress, tempfile.TemporaryDirectory() as study:
        progress("Simulating a patient")
        from photopeak.simulation import PLANTED, demo_scan, write_dicom

        scan = demo_scan()
        write_dicom(scan.pet, scan.ct, Path(study))
        result = photopeak.analyze(study, out, models=models, progress=progress)
        with Destination(out, "simulated study", is_own=lambda: True).staged() as stage:
            write_dicom(scan.pet, scan.ct, stage / "simulated-study")
    for tumour in PLANTED:
        side = "right" if tumour.centre_lps_mm[0] < 0 else "left"
        typer.echo(f"Planted in the {side} lung: {tumour.diameter_mm} mm, SUV {tumour.suv}.")
    typer.echo("Also planted, and not to be found: a mass with no uptake, and hot myocardium.\n")
    _print_summary(result, out)


def _print_summary(result: "Result", out: Path) -> None:
    from photopeak.reporting import report_lines

    lines = [*report_lines(result), *result.notes]
    typer.echo("\n".join(map(printable, [*lines, f"Report: {out / 'report.html'}"])))
