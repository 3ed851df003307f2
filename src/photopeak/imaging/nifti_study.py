"""NIfTI files as a study."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from photopeak.errors import RefusalError, shown_name
from photopeak.imaging.geometry import AIR_HU, LOWEST_HU, Volume
from photopeak.imaging.nifti import description_of, read_nifti, write_nifti
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.plausibility import check_activity, check_is_hu, check_is_suv
from photopeak.imaging.study import (
    PetStudy,
    Study,
    StudyInfo,
    SuvDerivation,
    SuvInput,
    fingerprint_of,
)
from photopeak.imaging.suv.conversion import impossible_size, lean_share
from photopeak.imaging.suv.inputs import SUPPLIED
from photopeak.imaging.suv.tracer import names_fdg

_OF_THE_PATIENT = ("weight_kg", "height_cm", "sex", "age_years", "tracer")
_CHECK_THE_PAIR = "Check that the PET and the CT are not swapped."
_GIVE_HU = "Give a CT in Hounsfield units, with no window applied."
_HIGHEST_12_BIT_HU = 3071
_BODY_HU = (-500, 600)
"""What counts as the body, and the most that its upper quartile, which is soft tissue, can be."""
_OWN_SUV = re.compile(r"Photopeak SUVbw fdg=([01]) smooth_mm=(\d\d?(?:\.\d+)?)")
"""The header's `descrip`, which keeps what the voxels cannot tell."""


def write_nifti_pet(study: PetStudy, path: Path) -> None:
    write_nifti(
        study.pet, path, f"Photopeak SUVbw fdg={study.is_fdg:d} smooth_mm={study.smooth_mm:f}"
    )


def read_nifti_study(pet_path: Path, ct_path: Path, options: ReadOptions = ReadOptions()) -> Study:
    """The pair as a study. The options are the patient's record, and never change a voxel."""
    alone = read_nifti_pet(pet_path, options)
    ct, repairs = read_nifti_ct(ct_path)
    info = replace(alone.info, ct_series=shown_name(ct_path.name))
    return Study(**vars(replace(alone, ct=ct, info=info, repairs=(*alone.repairs, *repairs))))


def read_nifti_pet(path: Path, options: ReadOptions = ReadOptions()) -> PetStudy:
    """The same for a PET alone."""
    if others := [name for name in options.given if name not in _OF_THE_PATIENT]:
        raise RefusalError(
            "A NIfTI PET is in SUV already.", "Leave {field} out.", "not_applicable", others[0]
        )
    pet, repairs = _read_finite(path, 0.0)
    own = _OWN_SUV.fullmatch(description_of(path))
    was_fdg, smooth_mm = (own[1] == "1", float(own[2])) if own else (True, 0.0)
    if is_fdg := names_fdg(options.tracer) if options.tracer else was_fdg:
        check_is_suv(pet, str(path), f"{_CHECK_THE_PAIR} `photopeak suv` converts DICOM to SUV.")
    else:
        check_activity(pet, None, None)
    suv, notes = _derivation(options, is_fdg)
    if smooth_mm:
        notes += (f"The NIfTI PET was smoothed by {smooth_mm:g} mm already. That is not repeated.",)
    return PetStudy(
        pet=pet.with_array(pet.array.astype(np.float32, copy=False)),
        ct=None,
        info=StudyInfo(
            fingerprint=volume_fingerprint(pet),
            sex=(options.sex or "").upper(),
            age_years=options.age_years,
            weight_kg=options.weight_kg,
            tracer=options.tracer or "",
            pet_series=shown_name(path.name),
        ),
        suv=suv,
        is_fdg=is_fdg,
        smooth_mm=smooth_mm,
        repairs=tuple(repairs),
        notes=notes,
    )


def _derivation(options: ReadOptions, is_fdg: bool) -> tuple[SuvDerivation, tuple[str, ...]]:
    """With SUL where the record allows it, and otherwise with any note on why not."""
    rule = "The NIfTI file's values were taken to be body-weight SUV"
    suv = SuvDerivation(rule=f"{rule} of FDG" if is_fdg and not options.tracer else rule)
    weight_kg, height_cm, sex = options.weight_kg, options.height_cm, (options.sex or "").upper()
    if not (weight_kg and height_cm and sex):
        return suv, ("SUL is not given: it takes weight, height and sex.",) if height_cm else ()
    if doubt := impossible_size(weight_kg, height_cm):
        return suv, (doubt,)
    record: list[tuple[str, float | str, str]]
    record = [("Weight", weight_kg, "kg"), ("Height", height_cm, "cm"), ("Sex", sex, "")]
    source = f"{SUPPLIED}; it changes SUL, not SUV"
    inputs = tuple(SuvInput(name, value, unit, source, True) for name, value, unit in record)
    return replace(suv, inputs=inputs, sul_per_suv=lean_share(weight_kg, height_cm, sex)), ()


def read_nifti_ct(path: Path) -> tuple[Volume, list[str]]:
    """The CT in HU, with any padding outside the scanner's circle as air, and the repairs made."""
    ct, repairs = _read_finite(path, AIR_HU)
    hu = ct.array
    if hu.dtype.kind != "u":
        corners = hu[:: len(hu) - 1, :: hu.shape[1] - 1, :: hu.shape[2] - 1]
        if corners.min() == corners.max() > _HIGHEST_12_BIT_HU:
            hu[hu == hu[0, 0, 0]] = LOWEST_HU
        if hu.min() < LOWEST_HU:
            np.maximum(hu, LOWEST_HU, out=hu)
    check_is_hu(ct, str(path), _GIVE_HU)
    # Padding passes for air, so the body must show that the values are not shifted or scaled.
    sample, (body_from, highest) = hu[::2, ::4, ::4], _BODY_HU
    body = sample[sample > body_from]
    if body.size and (typical := np.quantile(body, 0.75)) > highest:
        raise RefusalError(
            f"{path} is not in HU: the body is typically {typical:.4g}, where 40 is expected.",
            _GIVE_HU,
            "implausible",
        )
    return ct, repairs


def volume_fingerprint(volume: Volume) -> str:
    return fingerprint_of(hashlib.sha256(np.ascontiguousarray(volume.array).data).hexdigest())


def _read_finite(path: Path, fill: float) -> tuple[Volume, list[str]]:
    """Some tools write NaN outside the field of view."""
    repairs: list[str] = []
    volume = read_nifti(path, repairs)
    repairs = list(map(shown_name, repairs))
    if volume.array.dtype.kind != "f" or (finite := np.isfinite(volume.array)).all():
        return volume, repairs
    count = finite.size - finite.sum()
    note = f"{shown_name(path.name)}: {count:,} voxels are not numbers; read as {fill:g}."
    return volume.with_array(np.where(finite, volume.array, fill)), [*repairs, note]
