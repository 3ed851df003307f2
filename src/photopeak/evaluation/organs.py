"""`photopeak evaluate organs`: Dice and volume, for each organ that the reference has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photopeak.anatomy import (
    Organ,
    imported_organ_map,
    is_lung,
    organs_on,
    read_organs,
    segment_organs,
    working_ct,
)
from photopeak.cohorts import LabelledCase, any_lung, organ_truth
from photopeak.evaluation.figures import Figure, keyed, summary
from photopeak.evaluation.gallery import GALLERY_SIZE, LEGEND, organ_picture
from photopeak.evaluation.outputs import write_evaluation
from photopeak.evaluation.scoring import Scoring, flattery, once_all_are_checked, outside_mask
from photopeak.imaging import Array, Volume
from photopeak.pages import Picture, Section, Table, new_axes, picture_of
from photopeak.stats import dice

_ORGANS = ("lungs", *(organ.name.lower() for organ in Organ if organ))


@dataclass(frozen=True)
class ScoredOrgan:
    case: str
    patient: str
    organ: str
    dice: float
    volume_ml: float
    found_ml: float
    picture: str
    """Only a case's worst organ has one."""


def score_organs(
    cases: list[LabelledCase], scoring: Scoring, progress: Callable[[str], None] = lambda _: None
) -> list[ScoredOrgan]:
    def check(case: LabelledCase) -> None:
        ct = case.ct().upright()
        organ_truth(case, ct, scoring.choice.reference)
        if scoring.masks:
            _found(case, ct, scoring)

    checked = once_all_are_checked(cases, check, progress)
    return [score for case in checked for score in _scored(case, scoring)]


def _found(case: LabelledCase, ct: Volume, scoring: Scoring) -> Array:
    if scoring.masks:
        mask = outside_mask(scoring.masks, case, "organs", [ct.grid])
        return read_organs(mask, ct, "The mask to score")[0]
    if model := scoring.models.imported("organs"):
        labels = imported_organ_map(model, ct, scoring.models)[0].array
        return np.asarray(labels * (labels < len(Organ)))
    network = scoring.models.load("organs").network
    return organs_on(segment_organs(working_ct(ct), network), ct.grid).array


def _scored(case: LabelledCase, scoring: Scoring) -> Iterator[ScoredOrgan]:
    ct = case.ct().upright()
    truth, found = (
        organ_truth(case, ct, scoring.choice.reference).labels.array,
        _found(case, ct, scoring),
    )

    def masks(name: str) -> tuple[Array, Array]:
        if name == "lungs":
            return any_lung(truth), is_lung(found)
        return truth == Organ[name.upper()].value, found == Organ[name.upper()].value

    overlaps = {name: dice(*pair) for name in _ORGANS if (pair := masks(name))[0].any()}
    for name, overlap in overlaps.items():
        pair, is_worst = masks(name), name == min(overlaps, key=overlaps.__getitem__)
        volume_ml, found_ml = (np.count_nonzero(mask) * ct.grid.voxel_ml for mask in pair)
        picture = organ_picture(ct, *pair) if is_worst else ""
        yield ScoredOrgan(case.name, case.patient, name, overlap, volume_ml, found_ml, picture)


def write_organ_report(
    scores: Sequence[ScoredOrgan], scoring: Scoring, out: Path, trained_on: int = 0
) -> list[Figure]:
    """Each organ's Dice, once the report is written."""
    groups = {name: some for name in _ORGANS if (some := [s for s in scores if s.organ == name])}
    dices, errors = [], []
    for name, some in groups.items():
        title = name.replace("_", " ").capitalize()
        dices.append(summary(name, title, [(s.patient, s.dice) for s in some], ".3f"))
        relative = [(s.patient, s.found_ml / s.volume_ml - 1) for s in some]
        errors.append(summary(name, title, relative, "+.1%"))
    counts = {name: len(some) for name, some in groups.items()}
    lowest = {name: min(score.dice for score in some) for name, some in groups.items()}
    rows = [
        (
            overlap.name,
            counts[overlap.key],
            overlap.shown,
            f"{lowest[overlap.key]:.3f}",
            error.shown,
        )
        for overlap, error in zip(dices, errors, strict=True)
    ]
    undrawn = ", ".join(name.replace("_", " ") for name in _ORGANS if name not in groups)
    unscored = [f"Not scored, since no reference has them: {undrawn}."] if undrawn else []
    cases, patients = len({s.case for s in scores}), len({s.patient for s in scores})
    versions = scoring.models.versions
    version = versions.get("imported organs", versions["organs"])
    subject = f"The masks in {scoring.masks.name}" if scoring.masks else f"Model {version}"
    about = (
        f"{subject}. CTs: {cases}. Patients: {patients}. Brackets hold 95% intervals, where "
        "the patients are enough and not all alike. The lungs include their tumours."
    )
    table = Table("", ("Organ", "CTs", "Mean Dice", "Lowest", "Mean error of volume"), rows)
    worst = sorted((s for s in scores if s.picture), key=lambda s: s.dice)[:GALLERY_SIZE]
    gallery = [Picture(f"{s.case}: {s.organ}, Dice {s.dice:.2f}", s.picture) for s in worst]
    sections = [
        Section("The cohort", [about, *flattery(trained_on)]),
        Section("Overlap", unscored, [table], [_dice_plot(groups)]),
        Section("The worst cases", [LEGEND], pictures=gallery),
    ]
    metrics = {"studies": cases, "patients": patients, "versions": {"organs": version}}
    metrics |= {"studies_trained_on": trained_on, "studies_by_organ": counts}
    metrics |= {"dice": keyed(dices), "lowest_dice": lowest, "volume_error": keyed(errors)}
    columns = ("case", "organ", "dice", "volume_ml", "found_ml")
    csv = columns, ([getattr(score, name) for name in columns] for score in scores)
    write_evaluation(out, "organs", "Evaluation of organs", sections, {"organs.csv": csv}, metrics)
    return dices


def _dice_plot(groups: dict[str, list[ScoredOrgan]]) -> Picture:
    axes = new_axes("Dice", "", (6, 3.2))
    for row, some in enumerate(groups.values()):
        spread = np.linspace(-0.3, 0.3, len(some) + 2)[1:-1]
        axes.plot([one.dice for one in some], row + spread, ".", color="C0", clip_on=False)
    axes.set_yticks(range(len(groups)), [name.replace("_", " ") for name in groups])
    axes.set(xlim=(min(axes.get_xlim()[0], 0.5), 1), ylim=(len(groups) - 0.5, -0.5))
    return picture_of(axes, "Each CT's Dice")
