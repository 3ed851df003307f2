"""Reasons why finding nothing would not mean that nothing is there."""

from itertools import count

import numpy as np
from scipy import fft, ndimage

from photopeak.anatomy import Organ, chest_grid, is_among, is_lung
from photopeak.findings import Caution, Statement
from photopeak.imaging import Array, Grid, Study, Volume, body_mask, resample, widened
from photopeak.quantify import References

LIVER_SUV = (1.2, 4.0)
BLOOD_POOL_SUV = (0.8, 3.2)
GROSS_SHIFT_MM = 15.0
_POOREST_MATCH = 0.65
_LEAST_IN_VIEW_ML, _SMALLEST_LUNG_ML = 100.0, 300.0
_AIRLESS_HU, _LEAST_OF_OTHER = -250, 0.35
_ADULT_YEARS = 18
_TISSUE_SUV, _LIMB_MM2, _LEAST_BEYOND_CT_MM = 0.3, 3000.0, 25.0
_CLEARANCE_SLICES = 2
_BLANK_RANGE_HU = 200
_UNLABELLED_LUNG_ML = 25.0
_SHIFT_STEP_MM = 6.0
_SEARCH_STEPS = 8
_OUT_TO_SKIN_MM = np.array([40, 30, 0])
_LIKELY_SUV = np.interp(range(-1000, 31), [-1000, -850, -100, 30], [0, 0.35, 0.45, 0.9]).astype("f")
"""By HU, from -1000."""


def find_cautions(
    study: Study, ct: Volume, organs: Volume, references: References
) -> list[Statement]:
    """The cautions that hold. `ct` and `organs` are on the working grid."""
    lungs = organs.with_array(is_lung(organs.array))
    seen_ml = lung_ml = lungs.array.sum() * organs.grid.voxel_ml
    if lung_ml:
        lungs = lungs.crop(lungs.grid.box_of(lungs.array, 12))
        seen_ml = _seen_by_pet(study.pet, lungs).sum() * organs.grid.voxel_ml
    of_lungs: list[Statement | None] = [Caution.NO_LUNGS.stated()]
    if seen_ml >= _LEAST_IN_VIEW_ML:
        of_lungs = [
            _lungs_found(ct, organs),
            _ct_coverage(ct, organs),
            _unlabelled_lung(ct, organs),
            Caution.PET_COVERAGE.stated(percent=int(100 * seen_ml / lung_ml))
            if seen_ml < lung_ml
            else None,
            _registration(study.pet, ct, organs),
        ]
    of_scan = _missing_slices(study, lungs), _beyond_ct(study.pet, ct), _calibration(references)
    checks = (*of_lungs, *of_scan, _child(study))
    return [caution for caution in checks if caution]


def _child(study: Study) -> Statement | None:
    age = study.info.age_years
    return Caution.CHILD.stated(age_years=age) if age is not None and age < _ADULT_YEARS else None


def _seen_by_pet(pet: Volume, lungs: Volume) -> Array:
    """A mask of the lung that has counts. A PET is zero where it was padded, or partly lost."""
    pet = pet.upright()
    has_counts = pet.array.any(axis=(1, 2), keepdims=True)
    slices = resample(pet.with_array(np.broadcast_to(has_counts, pet.grid.shape)), lungs.grid)
    nearby = widened(resample(pet, lungs.grid).array > 0, (0, 3, 3))
    return np.asarray(lungs.array & (slices.array > 0.99) & nearby)


def _beyond_ct(pet: Volume, ct: Volume) -> Statement | None:
    """Without a CT, nothing tells an organ's uptake from a tumour's."""
    pet, ((_, _, low), (_, _, high)) = pet.upright(), ct.grid.bounds_mm
    middles = [(k, *np.divide(pet.grid.shape[1:], 2)) for k in range(len(pet.array))]
    z_mm, (step_mm, *pixel_mm) = pet.grid.to_patient(middles)[:, 2], pet.grid.spacing_mm
    areas = (pet.array[(z_mm < low) | (z_mm > high)] > _TISSUE_SUV).sum(axis=(1, 2))
    length_mm = (areas * np.prod(pixel_mm) > _LIMB_MM2).sum() * step_mm
    if length_mm < _LEAST_BEYOND_CT_MM:
        return None
    return Caution.BEYOND_CT.stated(length_cm=round(float(length_mm) / 10, 1))


def _lungs_found(ct: Volume, organs: Volume) -> Statement | None:
    lungs = {"right": organs.array == Organ.RIGHT_LUNG, "left": organs.array == Organ.LEFT_LUNG}
    voxel_ml, has_air = organs.grid.voxel_ml, ct.array < _AIRLESS_HU
    with_air_ml = {side: (lung & has_air).sum() * voxel_ml for side, lung in lungs.items()}
    for side, lung in lungs.items():
        if (volume_ml := lung.sum() * voxel_ml) < _SMALLEST_LUNG_ML:
            return Caution.LUNG_MISSING.stated(volume_ml=round(volume_ml), side=side)
        # The label may hold a solid lung, or leave it out.
        if with_air_ml[side] < max(0.5 * volume_ml, _LEAST_OF_OTHER * max(with_air_ml.values())):
            return Caution.AIRLESS_LUNG.stated(volume_ml=round(with_air_ml[side]), side=side)
    return None


def _ct_coverage(ct: Volume, organs: Volume) -> Statement | None:
    lungs = is_lung(organs.array)
    slices = np.flatnonzero(lungs.any(axis=(1, 2)))
    has_image = np.pad(np.ptp(ct.array, axis=(1, 2)) > _BLANK_RANGE_HU, _CLEARANCE_SLICES)
    needed = has_image[slices[0] : slices[-1] + 1 + 2 * _CLEARANCE_SLICES]
    at_the_side = lungs[:, [0, -1]].any() or lungs[:, :, [0, -1]].any()
    return Caution.CT_COVERAGE.stated() if at_the_side or not needed.all() else None


def _unlabelled_lung(ct: Volume, organs: Volume) -> Statement | None:
    """Air that is open to the lungs, and wider than the trachea, was not searched."""
    box = ct.grid.box_of(is_lung(organs.array), 60)
    hu, lungs = ct.array[box], is_lung(organs.array[box])
    spaces, last = ndimage.label((hu < -650) & body_mask(ct.array)[box])
    is_lungs = np.bincount(spaces[lungs], minlength=last + 1) * ct.grid.voxel_ml > 100
    unlabelled = is_lungs[spaces] & (spaces > 0) & ~lungs
    wide = widened(widened(unlabelled, (0, 3, 3), np.logical_and), (0, 3, 3))
    volume_ml = wide.sum() * ct.grid.voxel_ml
    if volume_ml < _UNLABELLED_LUNG_ML:
        return None
    return Caution.UNLABELLED_AIR.stated(volume_ml=round(volume_ml))


def _missing_slices(study: Study, lungs: Volume) -> Statement | None:
    """Anywhere in the PET. Outside the lungs, the CT only says what tissue a focus lies in."""
    series = (("PET", study.pet_slices, study.pet.grid), ("CT", study.ct_slices, lungs.grid))
    names = [
        name for name, slices, grid in series if slices and slices.has_gap_within(*grid.bounds_mm)
    ]
    return Caution.MISSING_SLICES.stated(series=" and ".join(names)) if names else None


def _calibration(references: References) -> Statement | None:
    for name, reference, (low, high) in (
        ("liver", references.liver, LIVER_SUV),
        ("blood pool", references.blood_pool, BLOOD_POOL_SUV),
    ):
        if reference is None:
            continue
        if low <= reference.suv_mean <= high:
            return None
        suv = _rounded_outside(reference.suv_mean, low, high)
        return Caution.IMPLAUSIBLE_SUV.stated(reference=name, suv=suv, low=low, high=high)
    return Caution.UNCHECKED_SUV.stated()


def _rounded_outside(value: float, low: float, high: float) -> float:
    """To two digits, or to as many more as keep it outside its limits."""
    roundings = (float(f"{value:.{digits}g}") for digits in count(2))
    return next(rounded for rounded in roundings if not low <= rounded <= high)


def _registration(pet: Volume, ct: Volume, organs: Volume) -> Statement | None:
    shift_mm, correlation = _estimate_shift(pet, ct, organs)
    if correlation < _POOREST_MATCH:
        return Caution.UNRELATED_CT.stated()
    if (distance := np.linalg.norm(shift_mm)) > GROSS_SHIFT_MM:
        return Caution.MISREGISTERED.stated(distance_mm=round(float(distance)))
    return None


def _estimate_shift(pet: Volume, ct: Volume, organs: Volume) -> tuple[Array, float]:
    """The LPS shift that best lays the CT's likely uptake over the PET, and their correlation."""
    low, high = chest_grid(organs).bounds_mm
    low, high = low - _OUT_TO_SKIN_MM, high + _OUT_TO_SKIN_MM
    for volume in (pet, ct):
        low, high = (
            np.maximum(low, volume.grid.bounds_mm[0]),
            np.minimum(high, volume.grid.bounds_mm[1]),
        )
    grid = Grid.axial(low, high, _SHIFT_STEP_MM)
    box = ct.grid.box(low - _SHIFT_STEP_MM, high + _SHIFT_STEP_MM)
    ct = ct.crop(box)
    likely = _LIKELY_SUV.take((ct.array + 1000).astype(np.intp), mode="clip")
    likely += is_among(organs.array[box], (Organ.HEART, Organ.AORTA, Organ.LIVER))
    expected = np.sqrt(resample(ct.with_array(likely), grid).array)
    seen = resample(pet, grid).array.clip(0)
    # The cap keeps a hot tumour or heart from pulling the match towards itself.
    seen = np.sqrt(np.minimum(seen, np.quantile(seen, 0.93)))

    size = [fft.next_fast_len(n + _SEARCH_STEPS, real=True) for n in grid.shape]
    steps = np.arange(-_SEARCH_STEPS, _SEARCH_STEPS + 1)
    ones, a, b, aa, bb = (
        fft.rfftn(array.astype(np.float32), size)
        for array in (np.ones(grid.shape), seen, expected, seen**2, expected**2)
    )

    def summed(moving: Array, fixed: Array) -> Array:
        """Over the voxels that the two share, at every shift."""
        sums = fft.irfftn(moving * fixed.conj(), size)
        return np.asarray(sums[np.ix_(*(steps % n for n in size))])

    shared = np.maximum(summed(ones, ones), 1)
    sum_a, sum_b = summed(a, ones), summed(ones, b)
    spread = (summed(aa, ones) - sum_a**2 / shared) * (summed(ones, bb) - sum_b**2 / shared)
    correlation = (summed(a, b) - sum_a * sum_b / shared) / np.sqrt(np.maximum(spread, 1e-6))
    correlation[shared < shared.max() / 3] = 0
    best = np.unravel_index(correlation.argmax(), correlation.shape)
    return steps[list(best)][::-1] * _SHIFT_STEP_MM, float(correlation[best])
