"""`photopeak analyze`, `photopeak measure` and `photopeak demo`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import photopeak
from photopeak.cli.options import (
    ALL_OPTIONS,
    DelineationOption,
    Dicom,
    Labels,
    MinVolume,
    ModelsFolder,
    Smooth,
    Volumes,
    models_in,
    with_read_options,
)
from photopeak.cli.pseudonyms import Pseudonymise
from photopeak.cli.terminal import printable, stage_progress
from photopeak.files import Destination
from photopeak.findings import LesionSettings
from photopeak.imaging import ReadOptions
from photopeak.quantify import Delineation

if TYPE_CHECKING:
    from photopeak.findings import Result

Out = Annotated[Path, typer.Option(help="The folder for the report and the other outputs.")]
AnyStudy = Annotated[
    Path | None,
    typer.Argument(
        help="A DICOM folder, zip or DICOMDIR, or a folder with suv.nii.gz and ct.nii.gz."
    ),
]
Pet = Annotated[Path | None, typer.Option(help="A NIfTI PET in SUV, in place of the study.")]
Ct = Annotated[Path | None, typer.Option(help="A NIfTI CT in HU, with --pet.")]
Organs = Annotated[
    Path | None, typer.Option(help="Organ labels to use: ours, or TotalSegmentator's.")
]


@with_read_options(ALL_OPTIONS)
def analyze(
    path: AnyStudy = None,
    out: Out = Path("photopeak-results"),
    dicom: Dicom = False,
    volumes: Volumes = False,
    smooth: Smooth = 0.0,
    pseudonymise: Pseudonymise = None,
    pet: Pet = None,
    ct: Ct = None,
    organs: Organs = None,
    delineation: DelineationOption = Delineation.NETWORK,
    min_volume: MinVolume = LesionSettings.min_volume_ml,
    models: ModelsFolder = None,
    *,
    options: ReadOptions,
) -> None:
    """Find and measure a study's lung lesions and the uptake elsewhere, and write its report."""
    with stage_progress() as progress:
        # They compile on another core while the rest of the program is imported.
        models_in(models).start_loading(["organs", "anatomy", "triage"])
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
            pseudonymise=pseudonymise,
            progress=progress,
            on_patch=progress.count,
        )
    _print_summary(result, out)


@with_read_options(ALL_OPTIONS)
def measure(
    mask: Annotated[Path, typer.Option(help="NIfTI, NRRD, MHA, DICOM SEG or RTSTRUCT.")],
    path: AnyStudy = None,
    out: Out = Path("photopeak-results"),
    label: Labels = None,
    dicom: Dicom = False,
    volumes: Volumes = False,
    smooth: Smooth = 0.0,
    pseudonymise: Pseudonymise = None,
    pet: Pet = None,
    ct: Ct = None,
    organs: Organs = None,
    models: ModelsFolder = None,
    *,
    options: ReadOptions,
) -> None:
    """Measure a mask's lesions, and write the report. It needs no CT, and takes any tracer."""
    with stage_progress() as progress:
        result = photopeak.measure(
            path,
            mask,
            out,
            label=label or (),
            pet=pet,
            ct=ct,
            organs=organs,
            models=models,
            smooth_mm=smooth,
            options=options,
            dicom=dicom,
            volumes=volumes,
            pseudonymise=pseudonymise,
            progress=progress,
            on_patch=progress.count,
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
