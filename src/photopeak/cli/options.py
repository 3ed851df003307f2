"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photopeak.errors import RefusalError, require_extra
from photopeak.imaging import ReadOptions
from photopeak.quantify import Delineation

if TYPE_CHECKING:
    from photopeak.models import Models

ModelsFolder = Annotated[Path | None, typer.Option(help="A folder with a site's own weights.")]
DelineationOption = Annotated[
    Delineation, typer.Option(help="The outline for volume, SUVmean and TLG.")
]
MinVolume = Annotated[float, typer.Option(help="In mL. Smaller avid findings go to review.")]
Dicom = Annotated[
    bool, typer.Option("--dicom", help="Also write SEG, SR, RTSTRUCT and key images, for PACS.")
]
Volumes = Annotated[
    bool, typer.Option("--volumes", help="Also write suv.nii.gz and ct.nii.gz, as measured.")
]
Smooth = Annotated[
    float, typer.Option(metavar="MM", help="First smooth the PET with a Gaussian of this FWHM.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option(help="A structure of the mask to measure, by number or name, or `all`."),
]
StudyPath = Annotated[Path, typer.Argument(help="A DICOM folder, zip or DICOMDIR.")]

SUV_OPTIONS = {
    "weight_kg": (float, "The patient's weight, in kg."),
    "height_cm": (float, "The patient's height, in cm."),
    "sex": (str, "M, F or O."),
    "dose_mbq": (float, "The dose at injection, in MBq."),
    "injection_time": (str, "As 09:30 or 2026-03-14T09:30, by the scanner's clock."),
    "uptake_minutes": (float, "From the injection to the scan's start, if clocks are wrong."),
    "half_life_s": (float, "The radionuclide's half-life, in seconds."),
}
CHOICE_OPTIONS = {
    "study": (str, "A study's UID, or its number in `photopeak inspect`."),
    "pet_series": (str, "The PET's series number or UID."),
    "ct_series": (str, "The CT's series number or UID."),
}
ALL_OPTIONS = {
    **SUV_OPTIONS,
    "age_years": (int, "The patient's age, in years, for the identity check."),
    "tracer": (str, "The tracer's name."),
    **CHOICE_OPTIONS,
}

_Command = Callable[..., None]


def flag_of(field: str) -> str:
    """The command line's name for a Python argument: --weight for `weight_kg`."""
    return "--" + re.sub("_(kg|cm|mm|mbq|s|ml|years)$", "", field).replace("_", "-")


def models_in(folder: Path | None) -> "Models":
    from photopeak.models import open_models

    return open_models(folder)


def require_train_extra() -> None:
    require_extra(
        "train", ("torch", "onnxscript", "safetensors"), "Training needs the `train` extra."
    )


def with_read_options(
    offered: Mapping[str, tuple[type, str]], prefix: str = "", panel: str = "Reading the study"
) -> Callable[[_Command], _Command]:
    """Show these fields of `ReadOptions` as options, and pass them on as `options`.

    A prefix, such as `prior_`, goes before each of those names.
    """
    passed_as = f"{prefix}options"

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            try:
                options = ReadOptions(**{name: arguments.pop(prefix + name) for name in offered})
            except RefusalError as refusal:
                refusal.field = f"{prefix}{refusal.field}"
                raise
            command(**arguments, **{passed_as: options})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != passed_as]
        added = [
            inspect.Parameter(
                prefix + name,
                inspect.Parameter.KEYWORD_ONLY,
                default=typer.Option(
                    None, flag_of(prefix + name), help=text, rich_help_panel=panel
                ),
                annotation=kind | None,
            )
            for name, (kind, text) in offered.items()
        ]
        with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        return with_options

    return decorate
