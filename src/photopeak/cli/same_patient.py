"""`photopeak train same-patient` and `photopeak evaluate same-patient`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from photopeak.cli import evaluate, train
from photopeak.cli.mip_models import ReportOut, cross_validate
from photopeak.cli.options import ModelsFolder, models_in, require_train_extra
from photopeak.cli.terminal import stage_progress, warn

if TYPE_CHECKING:
    from photopeak.cohorts import RepeatCohort

_Repeats = Annotated[
    Path, typer.Argument(help="Pairs of label maps, a DICOM archive, or a table of CTs.")
]


@train.app.command("same-patient")
def train_same_patient(
    data: _Repeats,
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    models: ModelsFolder = None,
) -> None:
    """Fit the same-patient check to patients who were scanned twice, and set its limits."""
    require_train_extra()
    from photopeak.evaluation import evaluate_same_patient
    from photopeak.training import prepare_folder
    from photopeak.training import train_same_patient as run

    prepare_folder(out)
    cohort = _cohort(data, models, copies=False)
    with stage_progress() as progress:
        run(cohort, out, progress)
    cross_validate("same-patient", evaluate_same_patient, cohort, out)


@evaluate.app.command("same-patient")
def evaluate_same_patient(data: _Repeats, out: ReportOut, models: ModelsFolder = None) -> None:
    """Score the same-patient check and the registration. A lone CT is set against a warped copy."""
    from photopeak.evaluation import check_destination
    from photopeak.evaluation import evaluate_same_patient as run

    check_destination(out, "same-patient")
    models_in(models).card("same-patient")
    cohort = _cohort(data, models, copies=True)
    with stage_progress() as progress:
        figures = run(cohort, out, models_in(models), progress)
    evaluate.print_figures(figures, out)


def _cohort(data: Path, models: Path | None, copies: bool) -> "RepeatCohort":
    from photopeak.cohorts import read_repeat_cohort

    with stage_progress() as progress:
        cohort = read_repeat_cohort(data, models_in(models), progress, copies)
    for scan, cause in cohort.left_out:
        warn(f"Left out {scan}: {cause}")
    return cohort
