"""Scoring a cohort's lesions, one study at a time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from math import inf
from pathlib import Path

import numpy as np
from scipy import ndimage

from photopeak.anatomy import Atlas, Place, Site, is_lung, label_anatomy, working_ct
from photopeak.cohorts import (
    REFERENCE,
    LabelledCase,
    in_the_lungs,
    lies_on_uptake,
    reader_masks,
    structures_of,
)
from photopeak.detection import BARE_SUV, bare_threshold, papers_post_processing
from photopeak.errors import RefusalError
from photopeak.evaluation.gallery import lesion_picture
from photopeak.evaluation.matching import Marks, Match, ScoredLesion, match, pieces_of, who_marked
from photopeak.evaluation.scoring import OURS, THEIRS, Scoring, once_all_are_checked, outside_mask
from photopeak.imaging import Array, Study, Volume, resample, resample_labels
from photopeak.pipeline import FullAnalysis, analyse_study
from photopeak.stats import dice

PAPERS, BARE = "The paper's post-processing", f"SUV ≥ {BARE_SUV:g} in the lungs"


@dataclass(frozen=True)
class SitedLesion:
    place: Place
    scored: ScoredLesion
    listed_at: Site | None
    """The site of the mark that covers most of it."""


@dataclass(frozen=True)
class ScoredStudy:
    name: str
    patient: str
    triage: str
    matches: dict[str, Match]
    """By method, starting with the one under test."""
    picture: str
    lesions_left_out: int
    note: str
    marked_by: list[tuple[frozenset[str], bool]]
    pair_dice: dict[tuple[str, str], float]
    readers: tuple[str, ...]
    structures: dict[str, bool]
    """By name: whether it was taken for a lesion."""
    sited: list[SitedLesion]
    """Every reference lesion, whether or not the other figures count it."""
    false_marks: Counter[Site]
    """The lesions and the foci for review that touch none."""

    @property
    def match(self) -> Match:
        return next(iter(self.matches.values()))


@dataclass(frozen=True, eq=False)
class _Called:
    marks: dict[str, Marks]
    atlas: Atlas
    triage: str = ""
    sites: dict[int, Site | None] = field(default_factory=dict)
    """By mark, where the method tells them."""
    note: str = ""


def score_lesions(
    cases: list[LabelledCase], scoring: Scoring, progress: Callable[[str], None] = lambda _: None
) -> list[ScoredStudy]:
    def check(case: LabelledCase) -> None:
        study = case.study()
        reader_masks(case, study, scoring.choice)
        if scoring.masks:
            _read_theirs(scoring.masks, case, study)

    # A damaged model must not pass for a thousand refused studies.
    for task in () if scoring.masks else scoring.models.tasks:
        scoring.models.load(task)
    return [_scored(case, scoring) for case in once_all_are_checked(cases, check, progress)]


def _scored(case: LabelledCase, scoring: Scoring) -> ScoredStudy:
    study = case.study()
    pet = study.pet
    drawn = {name: m.array >= 0.5 for name, m in reader_masks(case, study, scoring.choice).items()}
    called = _theirs(case, study, scoring) if scoring.masks else _ours(study, scoring)
    counted, organs = drawn, called.atlas.structures
    if not scoring.counts_all and is_lung(organs.array).any():
        counted = {name: in_the_lungs(pet.with_array(m), organs) for name, m in drawn.items()}
    truth = counted[REFERENCE]
    ignored = drawn[REFERENCE] & ~truth
    marks = {name: one.without_those_only_on(ignored, truth) for name, one in called.marks.items()}
    matches = {name: match(truth, one, pet) for name, one in marks.items()}
    found, notes = marks[scoring.subject].lesion_mask, [called.note]
    if truth.any() and not lies_on_uptake(truth, pet):
        notes.append("Its mask lies on little uptake: check that it is aligned.")
    sited, false_marks = _by_site(drawn[REFERENCE], called, scoring.subject, pet)
    everyone = counted | {scoring.subject: found}
    return ScoredStudy(
        name=case.name,
        patient=case.patient,
        triage=called.triage,
        matches=matches,
        picture=lesion_picture(study, truth, found),
        lesions_left_out=Marks.of_mask(ignored, pet.array).lesions if ignored.any() else 0,
        note=" ".join(filter(None, notes)),
        marked_by=who_marked(counted, found) if len(counted) > 1 else [],
        pair_dice={(a, b): dice(everyone[a], everyone[b]) for a, b in combinations(everyone, 2)},
        readers=tuple(counted),
        structures=structures_of(case, scoring.choice),
        sited=sited,
        false_marks=false_marks,
    )


def _by_site(
    truth: Array, called: _Called, subject: str, pet: Volume
) -> tuple[list[SitedLesion], Counter[Site]]:
    marks = called.marks[subject]

    def place_of(voxels: tuple[Array, ...]) -> Place:
        return called.atlas.place_of(pet.grid.to_patient(np.transpose(voxels)))

    sites = {
        number: called.sites.get(int(number)) or place_of(voxels).site
        for number, voxels in ndimage.value_indices(marks.labels, ignore_value=0).items()
    }
    sited = []
    for voxels, scored in zip(pieces_of(truth), match(truth, marks, pet).lesions, strict=True):
        on_it = marks.labels[voxels]
        listed_at = sites[np.bincount(on_it[on_it > 0]).argmax()] if on_it.any() else None
        sited.append(SitedLesion(place_of(voxels), scored, listed_at))
    touching = set(np.unique(marks.labels[truth]))
    return sited, Counter(site for number, site in sites.items() if number not in touching)


def _ours(study: Study, scoring: Scoring) -> _Called:
    try:
        analysis = analyse_study(study, scoring.models)
    except RefusalError as refusal:
        note = f"Refused, so its lesions count as missed: {refusal.cause}"
        nothing = dict.fromkeys((OURS, PAPERS, BARE), _nothing(study.pet))
        return _Called(nothing, _atlas(study, scoring), "refused", note=note)
    sites = {one.id: one.site for one in analysis.result.findings}
    return _Called(_marks_of(analysis), analysis.search.body.atlas, analysis.result.triage, sites)


def _atlas(study: Study, scoring: Scoring) -> Atlas:
    ct = working_ct(study.ct)
    return Atlas(label_anatomy(ct, scoring.models), ct)


def _marks_of(analysis: FullAnalysis) -> dict[str, Marks]:
    tumour, pet, result = analysis.search.tumour, analysis.study.pet, analysis.result
    # Every lesion outranks every focus, so the curve passes through the default's result.
    scores = [one.probability + (not one.doubt) for one in analysis.search.listed]
    ours = Marks(
        analysis.labels.array.astype(np.int32), np.array([-inf, *scores]), len(result.lesions)
    )
    if tumour is None:
        return {OURS: ours} | dict.fromkeys((PAPERS, BARE), _nothing(pet))

    def on_pet(array: Array) -> Array:
        return resample_labels(Volume(array, tumour.grid), pet.grid).array

    return {
        OURS: ours,
        PAPERS: Marks.of_mask(on_pet(papers_post_processing(tumour)), on_pet(tumour.avid)),
        BARE: Marks.of_mask(on_pet(bare_threshold(tumour)), pet.array),
    }


def _nothing(pet: Volume) -> Marks:
    return Marks.of_mask(np.zeros(pet.grid.shape, bool), pet.array)


def _theirs(case: LabelledCase, study: Study, scoring: Scoring) -> _Called:
    assert scoring.masks is not None
    return _Called({THEIRS: _read_theirs(scoring.masks, case, study)}, _atlas(study, scoring))


def _read_theirs(folder: Path, case: LabelledCase, study: Study) -> Marks:
    """Their marks. Probabilities rank their own lesions, and plain labels are ranked by SUVmax."""
    mask = outside_mask(folder, case, "lesions", [study.pet.grid, study.ct.grid])
    shares = resample(mask.with_array(np.minimum(mask.array, 1)), study.pet.grid).array
    is_probability = mask.array.dtype.kind == "f" and bool((mask.array % 1).any())
    return Marks.of_mask(shares >= 0.5, shares if is_probability else study.pet.array)
