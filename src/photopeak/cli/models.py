"""`photopeak models`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from photopeak.cli.options import ModelsFolder, models_in
from photopeak.cli.terminal import printable, stage_progress, warn
from photopeak.errors import require_extra

if TYPE_CHECKING:
    from photopeak.models import ImportedCard

app = typer.Typer(no_args_is_help=True, help="Import nnU-Net models, and see which are in use.")

Out = Annotated[Path, typer.Option(help="The folder of models, which --models then takes.")]
_SAID = "What the folder may not say"
_RUN = "How the model runs"


class Task(StrEnum):
    LESIONS = "lesions"
    ORGANS = "organs"


class Precision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"


class Use(StrEnum):
    OMIT = "omit"
    USE = "use"


def _option(panel: str, text: str, *flags: str) -> object:
    return typer.Option(*flags, help=text, rich_help_panel=panel)


@app.command("import")
def import_(
    folders: Annotated[
        list[Path],
        typer.Argument(help="An nnU-Net v2 model's folder or zip, or TotalSegmentator's five."),
    ],
    task: Annotated[Task, typer.Option(case_sensitive=False, help="What the model outlines.")],
    out: Out,
    channels: Annotated[str | None, _option(_SAID, "Its inputs in order, as ct,pet.")] = None,
    label: Annotated[
        list[str] | None, _option(_SAID, "The tumour's label, by name or number.")
    ] = None,
    organ: Annotated[list[str] | None, _option(_SAID, "A label's organ, as 5=liver.")] = None,
    orientation: Annotated[
        str | None, _option(_SAID, "The axes of its training files, such as LPS or RAS.")
    ] = None,
    name: Annotated[str | None, _option(_SAID, "What reports call it.")] = None,
    licence: Annotated[str | None, _option(_SAID, "The weights' licence.")] = None,
    trust_trainer: Annotated[
        bool, _option(_SAID, "Its own trainer changes only the training.", "--trust-trainer")
    ] = False,
    fold: Annotated[list[str] | None, _option(_RUN, "A fold to use. By default, all.")] = None,
    checkpoint: Annotated[str, _option(_RUN, "Each fold's file.")] = "checkpoint_final.pth",
    mirror: Annotated[
        bool, _option(_RUN, "Average over mirror images: up to 8 times as slow.", "--mirror")
    ] = False,
    step: Annotated[float, _option(_RUN, "Between patches, as a share of one.")] = 0.5,
    precision: Annotated[
        Precision, _option(_RUN, "bfloat16 is faster on CPUs that have it, and less exact.")
    ] = Precision.FLOAT32,
) -> None:
    """Turn an nnU-Net v2 model into ONNX and a card. No code from its folder is run."""
    require_extra("train", ("torch", "onnx"), "Importing a model needs the `train` extra.")
    with stage_progress() as progress:
        progress("Reading the model")
        from photopeak.training import ImportOptions, import_model

        options = ImportOptions(
            channels=channels,
            label=label or (),
            organ=organ or (),
            orientation=orientation,
            fold=[word for given in fold or () for word in given.replace(",", " ").split()],
            checkpoint=checkpoint,
            trust_trainer=trust_trainer,
            mirror=mirror,
            step=step,
            precision=precision.value,
            name=name,
            licence=licence,
        )
        card, notes = import_model(folders, task.value, out, options, progress)
    for note in notes:
        warn(note)
    _show([f"Imported {card.name}, version {card.version}", *_described(card)])
    _show([f"Use it with --models {out}"])


@app.command("list")
def list_(
    folder: Annotated[Path | None, typer.Argument(hidden=True)] = None, models: ModelsFolder = None
) -> None:
    """Show the models in use, with their licences."""
    from photopeak.models import IMPORTED_TASKS, NON_COMMERCIAL, TASKS

    in_use = models_in(models or folder)
    imported = list(filter(None, map(in_use.imported, IMPORTED_TASKS)))
    for model in imported:
        card = model.card
        _show([f"{card.task}: {card.name}, imported, version {card.version}", *_described(card)])
        _show([f"  Runs here in {model.precision}, with up to {model.bytes / 1e6:,.0f} MB."])
    if imported:
        typer.echo("Beside what is imported, Photopeak's own networks run too:")
    for task in dict.fromkeys([*TASKS, *NON_COMMERCIAL]):
        if not in_use.has(task):
            _show([f"{task}: omitted, as non-commercial", f"  Lost: {NON_COMMERCIAL[task]}."])
            continue
        own = in_use.card(task)
        origin = "the site's own" if in_use.is_own(task) else "bundled"
        _show([f"{task}: {origin}, version {own.version}", f"  Licence: {own.licence}"])
    if any(in_use.has(task) and not in_use.is_own(task) for task in NON_COMMERCIAL):
        typer.echo("To omit the non-commercial: photopeak models non-commercial omit --out MODELS")


@app.command("non-commercial")
def non_commercial(choice: Annotated[Use, typer.Argument(case_sensitive=False)], out: Out) -> None:
    """Choose whether the bundled weights that are for non-commercial use are run."""
    from photopeak.models import choose_non_commercial

    choose_non_commercial(out, choice == Use.USE)
    if losses := models_in(out).losses:
        _show([f"With --models {out}, no bundled non-commercial weights run. You lose:"])
        _show([f"  {loss}" for loss in losses])
    else:
        _show([f"With --models {out}, every network runs."])


def _described(card: "ImportedCard") -> list[str]:
    from photopeak.anatomy import named_structures

    lines = []
    for part in card.parts:
        images = " and ".join(channel.image.upper() for channel in part.channels)
        patch, spacing = (
            " × ".join(f"{n:.3g}" for n in one) for one in (part.patch, part.spacing_mm)
        )
        folds = f"{len(part.folds)} fold{'s' * (len(part.folds) > 1)}"
        mirroring = ", mirrored" if part.mirrored_axes else ""
        lines.append(
            f"{part.name}: {images} in {part.axes[::-1]}, {patch} voxels of {spacing} mm, "
            f"{folds}{mirroring}."
        )
    if card.tumour_labels:
        tumour = ", ".join(f"{label} ({card.labels[label]})" for label in card.tumour_labels)
        lines.append(f"Tumour: label {tumour}.")
    else:
        used = named_structures(card.labels)
        unused = ", ".join(name for label, name in card.labels.items() if label not in used)
        lines.append(f"{len(used)} labels are used" + (f", and not: {unused}." if unused else "."))
    return [f"  {line}" for line in (*lines, f"Licence: {card.licence}")]


def _show(lines: list[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))
