"""A folder, zip or DICOMDIR to a study."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import time
from pathlib import Path

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.assembly import Assembly, assemble, rescaling
from photopeak.imaging.dicom.files import Source, files_under
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.dicom.header import Header, agreed_text, without_pydicom_warnings
from photopeak.imaging.dicom.selection import MissingSeriesError, Selection
from photopeak.imaging.dicom.series import Series, group_series
from photopeak.imaging.dicom.studies import choose_study
from photopeak.imaging.geometry import Volume
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.plausibility import check_activity, check_is_hu, check_is_suv
from photopeak.imaging.study import (
    PetStudy,
    Slices,
    Study,
    StudyInfo,
    SuvDerivation,
    fingerprint_of,
    iso_date,
)
from photopeak.imaging.suv.clock import UNDATED, parse_date, parse_time
from photopeak.imaging.suv.conversion import Conversion, convert_to_suv, rescaling_to_units
from photopeak.imaging.suv.inputs import Inputs
from photopeak.imaging.suv.tracer import check_is_fdg, tracer_names

_LAST_PLACEHOLDER_YEAR = 1901
"""Anonymisers write such births."""
_REASONS = (
    "ReasonForStudy",
    "ReasonForTheRequestedProcedure",
    "ReasonForTheImagingServiceRequest",
    "AdmittingDiagnosesDescription",
)
_CODED_REASONS = ("ReasonForRequestedProcedureCodeSequence", "AdmittingDiagnosesCodeSequence")


@contextmanager
def series_under(path: Source) -> Iterator[list[Series]]:
    """The series under a path, as headers only. Pixels can be read until the block ends."""
    with files_under(path) as files, without_pydicom_warnings():
        series = group_series(files)
        if not series:
            raise RefusalError(
                f"There are no DICOM images in {path}.",
                "Give a study's folder, zip or DICOMDIR, and unpack any zip inside a zip. "
                "NIfTI is given as a pair of files, the PET and the CT.",
                "missing",
            )
        yield series


@dataclass(frozen=True, eq=False)
class PetReading:
    volume: Volume
    fingerprint: str
    derivation: SuvDerivation
    repairs: tuple[str, ...]
    notes: tuple[str, ...]
    slices: Slices


def read_dicom_study(path: Source, options: ReadOptions = ReadOptions()) -> Study:
    """An FDG PET and its CT."""
    with series_under(path) as series:
        return read_chosen_study(series, options)


def read_chosen_study(series: list[Series], options: ReadOptions) -> Study:
    """The same from headers that are already read, inside `series_under`."""
    selection = choose_study(series, options)
    pet = selection.choose_pet()
    study = _study(selection, pet, selection.choose_ct(pet), tracer_notes(pet, options))
    assert isinstance(study, Study)
    return study


def read_pet_study(path: Source, options: ReadOptions = ReadOptions()) -> PetStudy:
    """A PET of any tracer. With a CT that can be used, it is a `Study`."""
    with series_under(path) as series:
        selection = choose_study(series, options)
        pet, ct, notes, is_fdg = selection.choose_pet(), None, [], True
        try:
            ct = selection.choose_ct(pet)
        except MissingSeriesError as refusal:
            if options.ct_series:
                raise
            notes += [refusal.cause] * any(one.modality == "CT" for one in selection.series)
        try:
            notes += tracer_notes(pet, options)
        except RefusalError as refusal:
            notes, is_fdg = [*notes, refusal.cause], False
        return _study(selection, pet, ct, notes, is_fdg)


def _study(
    selection: Selection,
    pet_series: Series,
    ct_series: Series | None,
    notes: list[str],
    is_fdg: bool = True,
) -> PetStudy:
    pet, ct = _read_pet(pet_series, selection.options), _read_ct(ct_series) if ct_series else None
    if is_fdg:
        check_is_suv(pet.volume, "The PET", "Check its units, weight, dose and injection time.")
    age_repairs = _age_repairs(pet_series, selection.options)
    study = PetStudy(
        pet=pet.volume,
        ct=ct.volume if ct else None,
        info=_info(selection, pet_series, ct_series),
        suv=pet.derivation,
        is_fdg=is_fdg,
        repairs=(*pet.repairs, *(ct.repairs if ct else ()), *age_repairs),
        notes=(*notes, *pet.notes),
        pet_slices=pet.slices,
        ct_slices=ct.slices if ct else None,
        pet_frames=tuple(_frames(pet_series)),
        ct_frames=tuple(_frames(ct_series)) if ct_series else (),
    )
    return Study(**vars(study)) if ct else study


def read_dicom_pet(path: Path, options: ReadOptions = ReadOptions()) -> PetReading:
    """The PET alone, in SUV, for any tracer."""
    with series_under(path) as series:
        return _read_pet(choose_study(series, options).choose_pet(), options)


@dataclass(frozen=True, eq=False)
class BodyScan:
    """What can be read of a patient without a weight, a dose or a CT."""

    pet: Volume
    """In any unit."""
    ct: Volume | None
    info: StudyInfo
    other_tracer: str
    """Why the tracer is not taken for FDG, if it is not."""
    pet_header: Header
    ct_header: Header | None
    suv: SuvDerivation | None
    """How the PET's unit becomes SUV, if the headers say."""


def read_body_scan(path: Source, options: ReadOptions, with_ct: bool = True) -> BodyScan:
    with series_under(path) as series:
        selection = choose_study(series, options)
        pet, ct, other_tracer = selection.choose_pet(), None, ""
        try:
            tracer_notes(pet, options)
        except RefusalError as refusal:
            other_tracer = refusal.cause
        # A CT of no use for measuring, or of another patient, still has a name to compare.
        named_ct = next((one for one in selection.series if one.modality == "CT"), None)
        with nullcontext() if options.ct_series else suppress(RefusalError):
            named_ct = selection.choose_ct(pet)
            ct = _read_ct(named_ct).volume if with_ct else None
        suv = None
        with suppress(RefusalError):
            suv = pet_conversion(pet, options).derivation if ct else None
        return BodyScan(
            suv=suv,
            pet=assemble(pet, list(map(rescaling_to_units, _frames(pet)))).volume,
            ct=ct,
            info=_info(selection, pet, named_ct),
            other_tracer=other_tracer,
            pet_header=pet.header,
            ct_header=named_ct.header if named_ct else None,
        )


def read_dicom_ct(path: Source, options: ReadOptions = ReadOptions()) -> Assembly:
    """The CT that `analyze` would use, or the best one where there is no PET to go with."""
    with series_under(path) as series:
        selection, pet = choose_study(series, options), None
        if options.ct_series is None:
            with suppress(RefusalError):
                pet = selection.choose_pet()
        return _read_ct(selection.choose_ct(pet))


def pet_conversion(pet: Series, options: ReadOptions) -> Conversion:
    return convert_to_suv(_frames(pet), options)


def tracer_notes(pet: Series, options: ReadOptions) -> list[str]:
    """A note if the tracer is not recorded. Refuses any tracer but FDG."""
    return check_is_fdg(Inputs(_frames(pet), options))


def _read_pet(series: Series, options: ReadOptions) -> PetReading:
    conversion = pet_conversion(series, options)
    pet = assemble(series, conversion.scales)
    check_activity(pet.volume, conversion.dose, conversion.derivation.uptake_minutes)
    return PetReading(
        volume=pet.volume,
        fingerprint=_fingerprint(series),
        derivation=conversion.derivation,
        repairs=(*conversion.repairs, *pet.repairs),
        notes=tuple(conversion.notes),
        slices=pet.slices,
    )


def _fingerprint(series: Series) -> str:
    return fingerprint_of(series.text("PatientID"), series.text("StudyInstanceUID"), series.uid)


def _frames(series: Series) -> list[Frame]:
    assert series.stack is not None
    for key in ("PatientID", "FrameOfReferenceUID"):
        agreed_text(series.stack.frames, key)
    return series.stack.frames


def _read_ct(series: Series) -> Assembly:
    ct = assemble(series, [rescaling(frame) for frame in _frames(series)])
    remedy = "Export the original CT, or choose another with {field}."
    check_is_hu(ct.volume, f"CT {series.name}", remedy, "ct_series")
    return ct


def _info(selection: Selection, pet: Series, ct: Series | None) -> StudyInfo:
    inputs, given_age = Inputs(_frames(pet), selection.options), selection.options.age_years
    return StudyInfo(
        fingerprint=_fingerprint(pet),
        patient_name=re.sub(r"\^+", ", ", pet.text("PatientName").strip("^"), count=1).replace(
            "^", " "
        ),
        patient_id=pet.text("PatientID"),
        sex=inputs.sex,
        age_years=_age_years(pet) if given_age is None else given_age,
        weight_kg=inputs.known("weight_kg"),
        study_uid=pet.text("StudyInstanceUID"),
        date=iso_date(pet.text("StudyDate")),
        time=_time_of_day(pet),
        description=pet.text("StudyDescription"),
        indication=_indication(pet, ct),
        accession_number=pet.text("AccessionNumber"),
        scanner=f"{pet.text('Manufacturer')} {pet.text('ManufacturerModelName')}".strip(),
        reconstruction=pet.text("ReconstructionMethod"),
        tracer=next(iter(tracer_names(inputs)), ""),
        pet_series=pet.name,
        ct_series=ct.name if ct else "",
        passed_over=tuple(f"{one.name}: {why}" for one, why in selection.passed_over.items()),
    )


def _time_of_day(series: Series) -> str:
    for key in ("StudyTime", "SeriesTime"):
        with suppress(ValueError):
            if (clock := parse_time(series.text(key))) != time():
                return f"{clock:%H:%M}"
    return ""


def _indication(*series: Series | None) -> str:
    """The reasons that the order gives. Worklists often fill them in for only one of the series."""
    texts = []
    for one in filter(None, series):
        with suppress(RefusalError):
            for order in (one.header, *one.header.items("RequestAttributesSequence")):
                texts += [order.text(key) for key in _REASONS]
                texts += [
                    code.text("CodeMeaning") for key in _CODED_REASONS for code in order.items(key)
                ]
    return "; ".join({text.casefold(): text for text in texts if text}.values())


def _age_repairs(series: Series, options: ReadOptions) -> list[str]:
    """A supplied age is on record, since it can clear an alert."""
    if options.age_years is None:
        return []
    recorded = _age_years(series)
    was = "no usable value" if recorded is None else recorded
    return [f"Age set to {options.age_years}; the header has {was}."]


def _age_years(series: Series) -> int | None:
    if age := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", series.text("PatientAge").upper()):
        return int(age[1]) // {"D": 365, "W": 52, "M": 12}.get(age[2], 1)
    try:
        born, seen = (parse_date(series.text(key)) for key in ("PatientBirthDate", "StudyDate"))
    except ValueError:
        return None
    years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    is_placeholder = born.year <= _LAST_PLACEHOLDER_YEAR or UNDATED in (born, seen)
    return None if years < 0 or is_placeholder else years
