"""`photopeak evaluate lesions|organs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from photopeak.cli.cohort_options import Exclude, Labels, ReferenceReader
from photopeak.cli.evaluate import app, print_figures
from photopeak.cli.options import Models
from photopeak.cli.terminal import stage_progress, warn
from photopeak.errors import RefusalError

if TYPE_CHECKING:
    from photopeak.cohorts.lung.cases import LabelledCase
    from photopeak.evaluation.lung.scoring import Scoring

_Cohort = Annotated[
    Path, typer.Argument(help="DICOM with SEG or RTSTRUCT, or the autoPET or nnU-Net layout.")
]
_Out = Annotated[Path, typer.Option(help="The folder for the report and its tables.")]
_Masks = Annotated[
    Path | None, typer.Option(help="Score another tool's masks: CASE.nii.gz for each case.")
]
_HeldOut = Annotated[
    bool, typer.Option("--held-out", help="Leave out the cases that the model was trained on.")
]


@app.command()
def lesions(
    data: _Cohort,
    out: _Out,
    models: Models = None,
    masks: _Masks = None,
    label: Labels = None,
    reference: ReferenceReader = None,
    exclude: Exclude = None,
    held_out: _HeldOut = False,
    all_lesions: Annotated[
        bool, typer.Option("--all-lesions", help="Count reference lesions outside the lungs too.")
    ] = False,
) -> None:
    """Score the detection, outlines and TLG of lung lesions."""
    from photopeak.cohorts.lung.lesion_masks import MaskChoice
    from photopeak.evaluation.lung.lesion_report import write_lesion_report
    from photopeak.evaluation.lung.lesion_scores import score_lesions
    from photopeak.evaluation.lung.scoring import Scoring

    scoring = Scoring(models, masks, MaskChoice(tuple(label or ()), reference), all_lesions)
    cases, warnings = _cases("lesions", data, out, scoring, exclude or [], held_out)
    with stage_progress() as progress:
        studies = score_lesions(cases, scoring, progress)
    for study in studies:
        if study.note:
            warn(f"{study.name}: {study.note}")
    if left_out := sum(study.lesions_left_out for study in studies):
        warn(f"{left_out} reference lesions outside the lungs were left out; see --all-lesions.")
    print_figures(write_lesion_report(studies, scoring, out, warnings), out)


@app.command()
def organs(
    data: _Cohort,
    out: _Out,
    models: Models = None,
    masks: _Masks = None,
    reference: ReferenceReader = None,
    exclude: Exclude = None,
    held_out: _HeldOut = False,
) -> None:
    """Score the outlines of the lungs, heart, aorta, liver and vertebrae."""
    from photopeak.cohorts.lung.lesion_masks import MaskChoice
    from photopeak.evaluation.lung.organs import score_organs, write_organ_report
    from photopeak.evaluation.lung.scoring import Scoring

    scoring = Scoring(models, masks, MaskChoice(reference=reference))
    cases, warnings = _cases("organs", data, out, scoring, exclude or [], held_out)
    with stage_progress() as progress:
        scores = score_organs(cases, scoring, progress)
    print_figures(write_organ_report(scores, scoring, out, warnings), out)


def _cases(
    task: str, data: Path, out: Path, scoring: "Scoring", excluded: list[str], held_out: bool
) -> "tuple[list[LabelledCase], list[str]]":
    from photopeak.cohorts.lung.layouts import find_cases
    from photopeak.evaluation.files import check_destination
    from photopeak.evaluation.lung.outputs import trained_on

    check_destination(out, task)
    cases = find_cases(data, task, excluded)
    seen = [] if scoring.masks and not held_out else trained_on(cases, task, scoring.models)
    if held_out:
        if len(seen) == len(cases):
            raise RefusalError("The model was trained on every case.", "Give other cases.")
        return [case for case in cases if case.name not in seen], []
    if not seen:
        return cases, []
    warning = (
        f"The model was trained on {len(seen)} of these cases, so these figures flatter it. "
        "--held-out scores only the others."
    )
    warn(warning)
    return cases, [warning]
