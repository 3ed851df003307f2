"""`photopeak train` and `photopeak evaluate`, for the networks that see MIPs."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from photopeak.cli import evaluate, train
from photopeak.cli.options import ModelsFolder, models_in, require_train_extra
from photopeak.cli.terminal import stage_progress, warn

if TYPE_CHECKING:
    from photopeak.cohorts import MipCohort
    from photopeak.evaluation import Figure
    from photopeak.models import Models
    from photopeak.training import MipRecipe, MipRequest

_Recipe = TypeVar("_Recipe", bound="MipRecipe")
_Cohort = TypeVar("_Cohort")


class RecipeName(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    RESNET50 = "resnet50"


class Experiment(StrEnum):
    REPEATED_SPLITS = "repeated-splits"
    SCANNERS = "scanners"
    MASKS = "masks"
    GRAD_CAM = "grad-cam"
    LOSS_CURVES = "loss-curves"


TableOrArchive = Annotated[Path, typer.Argument(help="A table of MIPs, or a DICOM archive.")]
MaskTable = Annotated[Path, typer.Argument(help="A table of MIPs, with their masks.")]
ModelsOut = Annotated[Path, typer.Option(help="The folder for the model and its checkpoints.")]
ReportOut = Annotated[Path, typer.Option(help="The folder for the report and the predictions.")]
Epochs = Annotated[int | None, typer.Option(min=1, max=10_000, help="In place of the recipe's.")]
Folds = Annotated[int | None, typer.Option(min=2, max=20, help="In place of the recipe's.")]
Seed = Annotated[int, typer.Option(min=0)]
Angles = Annotated[int, typer.Option(min=1, max=36, help="Views over half a turn, from DICOM.")]


@train.app.command("identity")
def train_identity(
    data: TableOrArchive,
    out: ModelsOut,
    recipe: RecipeName = RecipeName.DEFAULT,
    epochs: Epochs = None,
    folds: Folds = None,
    angles: Angles = 6,
    seed: Seed = 0,
    models: ModelsFolder = None,
) -> None:
    """Train sex, age and weight, and calibrate the alert. Run it again to resume."""
    require_train_extra()
    from photopeak.evaluation import evaluate_identity
    from photopeak.training import IDENTITY_RECIPES
    from photopeak.training import train_identity as run

    chosen = _changed(IDENTITY_RECIPES[recipe], epochs, folds)
    cohort = _cohort(data, [180 * view / angles for view in range(angles)], out, models)
    options = f"--recipe {recipe} --angles {len(cohort.angles_degrees)}"
    run(cohort, chosen, _request("identity", out, chosen, seed, models, options))
    cross_validate("identity", evaluate_identity, cohort, out)


@train.app.command("triage")
def train_mip_network(
    data: MaskTable, out: ModelsOut, epochs: Epochs = None, folds: Folds = None, seed: Seed = 0
) -> None:
    """Train the MIP network, and set its threshold. Run it again to resume."""
    require_train_extra()
    from photopeak.cohorts import read_mip_table
    from photopeak.evaluation import evaluate_mip_network
    from photopeak.training import TRIAGE_RECIPE
    from photopeak.training import train_triage as run

    chosen, cohort = _changed(TRIAGE_RECIPE, epochs, folds), read_mip_table(data)
    run(cohort, chosen, _request("triage", out, chosen, seed))
    cross_validate("triage", evaluate_mip_network, cohort, out)


@train.app.command("landmarks")
def train_landmarks(data: MaskTable, out: ModelsOut, epochs: Epochs = None, seed: Seed = 0) -> None:
    """Train the network that finds the trunk on a MIP. Run it again to resume."""
    require_train_extra()
    from photopeak.cohorts import read_mip_table
    from photopeak.training import LANDMARKS_RECIPE
    from photopeak.training import train_landmarks as run

    chosen = _changed(LANDMARKS_RECIPE, epochs, None)
    card = run(read_mip_table(data), chosen, _request("landmarks", out, chosen, seed))
    typer.echo(f"{card.results[0]}\nUse the model with --models {out}")


@evaluate.app.command("identity")
def evaluate_identity(
    data: TableOrArchive,
    out: ReportOut,
    models: ModelsFolder = None,
    experiment: Annotated[
        list[Experiment] | None, typer.Option(help="One of the paper's; it trains new networks.")
    ] = None,
    recipe: Annotated[RecipeName, typer.Option(help="For experiments.")] = RecipeName.PAPER,
    epochs: Epochs = None,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Of the random split.")] = 5,
    seed: Seed = 0,
) -> None:
    """Score the estimates and the alert against recorded sex, age and weight."""
    if experiment:
        require_train_extra()
    from photopeak.evaluation import angles_of, check_destination
    from photopeak.evaluation import evaluate_identity as run

    check_destination(out, "identity")
    cohort, results = _cohort(data, angles_of(models_in(models)), out, models), {}
    if experiment:
        from photopeak.training import IDENTITY_RECIPES, run_experiments

        chosen = _changed(IDENTITY_RECIPES[recipe], epochs, None)
        request = _request(str(recipe), out, chosen, seed, models)
        results = run_experiments(list(map(str, experiment)), cohort, chosen, repeats, request)
    evaluate.print_figures(run(cohort, out, models_in(models), results), out)


@evaluate.app.command("triage")
def evaluate_mip_network(data: TableOrArchive, out: ReportOut, models: ModelsFolder = None) -> None:
    """Score the MIP network against the diagnoses."""
    from photopeak.evaluation import check_destination
    from photopeak.evaluation import evaluate_mip_network as run

    check_destination(out, "triage")
    evaluate.print_figures(run(_cohort(data, [0.0], out, models), out, models_in(models)), out)


def _cohort(data: Path, angles: Sequence[float], out: Path, models: Path | None) -> "MipCohort":
    from photopeak.cohorts import read_mip_cohort

    with stage_progress() as progress:
        cohort = read_mip_cohort(data, angles, out / "mip-cache", models_in(models), progress)
    for study, cause in cohort.left_out:
        warn(f"Left out {study}: {cause}")
    return cohort


def _changed(recipe: _Recipe, epochs: int | None, folds: int | None) -> _Recipe:
    changes = {"epochs": epochs or recipe.epochs, "folds": folds or recipe.folds}
    return recipe.model_copy(update=changes)


def _request(
    task: str,
    out: Path,
    recipe: "MipRecipe",
    seed: int,
    models: Path | None = None,
    options: str = "",
) -> "MipRequest":
    from photopeak.training import MipRequest

    def report(name: str, epoch: int, loss: float) -> None:
        if epoch % max(recipe.epochs // 10, 1) == 0:
            warn(f"{name}: epoch {epoch} of {recipe.epochs}, loss {loss:.3f}")

    folds = "" if task == "landmarks" else f" --folds {recipe.folds}"
    options = f"--epochs {recipe.epochs}{folds} --seed {seed} {options}"
    return MipRequest(task, out, seed, options, models_in(models), report)


def cross_validate(
    task: str,
    run: "Callable[[_Cohort, Path, Models], list[Figure]]",
    cohort: _Cohort,
    out: Path,
) -> None:
    """Through the saved model, so that the card's figures are those of the file."""
    from photopeak.training import record_results

    report = out / f"{task}-cross-validation"
    figures = run(cohort, report, models_in(out))
    record_results(task, out, [f"Cross-validated. {figure}" for figure in figures])
    evaluate.print_figures(figures, report)
    typer.echo(f"Use the model with --models {out}")
