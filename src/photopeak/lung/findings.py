"""From a study and its organs to numbered, measured findings."""

from dataclasses import dataclass

import numpy as np

from photopeak.imaging.geometry import Array, Volume
from photopeak.imaging.organs import Organ
from photopeak.imaging.resampling import resample, resample_labels
from photopeak.imaging.study import Study
from photopeak.lung import measurement
from photopeak.lung.candidates import Candidate, network_candidates
from photopeak.lung.chest import Chest, Region
from photopeak.lung.clear_foci import clear_foci
from photopeak.lung.inputs import chest_grid, lesion_input
from photopeak.lung.records import Lesion, ReviewFocus, Side
from photopeak.lung.settings import Delineation, LesionSettings
from photopeak.models.runtime import Network


@dataclass(frozen=True, eq=False)
class Findings:
    lesions: list[Lesion]
    review_foci: list[ReviewFocus]
    labels: Volume
    """Each finding's id, on the PET's own grid."""


def find_lesions(
    study: Study, ct: Volume, organs: Volume, network: Network, settings: LesionSettings
) -> Findings:
    """`ct` and `organs` are on the working grid."""
    chest, grid = Chest.of(study.pet, ct, organs), chest_grid(organs)
    _, *probabilities = network(lesion_input(study.pet, ct, organs, grid))
    avid, necrotic = (resample(Volume(p, grid), chest.grid).array for p in probabilities)
    candidates = network_candidates(chest, avid, necrotic, settings.min_volume_ml)
    candidates += clear_foci(chest, _covered(chest, candidates))
    candidates.sort(key=lambda c: (bool(c.reason), -float(c.avid.of(chest.suv).sum())))

    taken, labels = _covered(chest, candidates), np.zeros(chest.grid.shape, np.uint16)
    kernel = measurement.peak_kernel(chest.grid)
    lesions, foci = [], []
    for number, candidate in enumerate(candidates, 1):
        outlines = {Delineation.NETWORK: candidate.avid}
        outlines |= measurement.threshold_outlines(chest, candidate.avid, taken)
        for outline in outlines.values():
            outline.paint(taken, True)
        outlines[settings.delineation].paint(labels, number)
        lesion = _measured(number, candidate, outlines, study, chest, kernel, settings)
        if candidate.reason:
            foci.append(ReviewFocus(**dict(lesion), reason=candidate.reason))
        else:
            lesions.append(lesion)
    return Findings(lesions, foci, resample_labels(Volume(labels, chest.grid), study.pet.grid))


def _covered(chest: Chest, candidates: list[Candidate]) -> Array:
    mask = np.zeros(chest.grid.shape, bool)
    for candidate in candidates:
        candidate.whole.paint(mask, True)
    return mask


def _measured(
    number: int,
    candidate: Candidate,
    outlines: dict[Delineation, Region],
    study: Study,
    chest: Chest,
    kernel: Array,
    settings: LesionSettings,
) -> Lesion:
    burdens = {method: measurement.burden(chest, outline) for method, outline in outlines.items()}
    hottest = chest.hottest(candidate.avid)
    peak_mm = chest.grid.to_patient(hottest)
    suv_peak = measurement.suv_peak(chest, candidate.avid, kernel)
    return Lesion(
        **dict(burdens[settings.delineation]),
        id=number,
        side=_side(chest, candidate.whole),
        peak_lps_mm=tuple(peak_mm.round(2)),
        suv_max=chest.suv[hottest],
        suv_peak=suv_peak,
        size_mm=measurement.size_mm(chest, candidate.whole),
        by_method=burdens,
        sul_peak=study.suv.sul_per_suv and suv_peak * study.suv.sul_per_suv,
        pet_image=study.pet_slices.number_at(peak_mm) if study.pet_slices else None,
        ct_image=study.ct_slices.number_at(peak_mm) if study.ct_slices else None,
    )


def _side(chest: Chest, region: Region) -> Side:
    """The lung that holds most of it; if neither does, its side of the chest's midline."""
    counts = np.bincount(region.of(chest.organs), minlength=len(Organ))
    right, left = counts[Organ.RIGHT_LUNG], counts[Organ.LEFT_LUNG]
    if right != left:
        return "right" if right > left else "left"
    midline_mm = np.mean(chest.grid.bounds_mm, axis=0)[0]
    return "right" if chest.grid.to_patient(region.voxels.mean(axis=0))[0] < midline_mm else "left"
