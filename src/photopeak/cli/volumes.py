"""`photopeak suv` and `photopeak organs`: one volume out."""

from pathlib import Path
from typing import Annotated

import typer

from photopeak.cli.options import (
    CHOICE_OPTIONS,
    SUV_OPTIONS,
    ModelsFolder,
    StudyPath,
    with_read_options,
)
from photopeak.cli.terminal import print_derivation, printable, stage_progress, warn
from photopeak.imaging import ReadOptions

Out = Annotated[Path, typer.Option(help="The NIfTI file to write.")]


@with_read_options(SUV_OPTIONS | CHOICE_OPTIONS)
def suv(path: StudyPath, out: Out, *, options: ReadOptions) -> None:
    """Write a study's PET in body-weight SUV. It needs no CT, and takes any tracer."""
    with stage_progress() as progress:
        progress("Reading the PET")
        from photopeak.imaging import read_dicom_pet, save_volume

        pet = read_dicom_pet(path, options)
        save_volume(pet.volume, out, f"Photopeak SUVbw {pet.fingerprint}")
    print_derivation(pet.derivation)
    for line in (*pet.repairs, *pet.notes):
        warn(line)
    typer.echo(printable(f"Wrote {out}"))


@with_read_options(CHOICE_OPTIONS)
def organs(
    path: Annotated[Path, typer.Argument(help="A DICOM study, or a NIfTI CT in HU.")],
    out: Out,
    models: ModelsFolder = None,
    *,
    options: ReadOptions,
) -> None:
    """Label a CT: 1 right lung, 2 left lung, 3 heart, 4 aorta, 5 liver, 6 vertebrae."""
    with stage_progress() as progress:
        progress("Outlining the organs")
        from photopeak.api import write_organs

        repairs = write_organs(path, out, models, options, progress.count)
    for line in repairs:
        warn(line)
    typer.echo(printable(f"Wrote {out}"))
