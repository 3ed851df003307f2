"""The one list of what a pseudonymised study keeps.

A study passes through here as soon as it is read, and is built anew from what is listed. So the
analysis and its outputs never see the rest, and a field that is added elsewhere is left out.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, TypeVar

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID

from photopeak.errors import Code, RefusalError
from photopeak.identity import check_headers
from photopeak.imaging import BodyScan, File, Frame, Header, Study, StudyInfo, SuvDerivation, Volume
from photopeak.pseudonyms.key import Key
from photopeak.pseudonyms.words import WITHHELD, is_technical, own_words, terms_in

_Header = TypeVar("_Header", bound=Header)

_KEPT = ("sex", "age_years", "weight_kg", "time")
"""Of `StudyInfo`. Reading has made each a number, or one of a few values."""
_TECHNICAL = ("scanner", "reconstruction", "tracer")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
_OF_THE_PERSON = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)")
_NOTE = "Pseudonymised: dates are shifted, and names, IDs and free text are left out."
_REFUSALS: dict[Code, str] = {
    "missing": "A value, series or file is missing",
    "implausible": "A value is not plausible",
    "conflict": "Its files or headers contradict each other",
    "ambiguous": "Several choices fit equally well",
    "not_applicable": "It is not of a kind that this job takes",
    "damaged": "A file is damaged",
    "too_large": "It is too large",
    "unavailable": "A file could not be read or written",
}


def pseudonymised(study: Study, key: Key) -> Study:
    """The study with its images and measures, and with nothing that tells whose or when it is."""
    info, patient = _info(study.info, key), _patient_of(study.info)
    pet, ct = (frames[0] if frames else None for frames in (study.pet_frames, study.ct_frames))
    of_pet, of_ct = _people(pet, ct, info)
    return Study(
        pet=_volume(study.pet, key),
        ct=study.ct and _volume(study.ct, key),
        info=info,
        suv=_derivation(study.suv, patient, key),
        repairs=_sentences(study.repairs, "A repair", study.info),
        notes=(*_sentences(study.notes, "A note", study.info), _NOTE),
        pet_slices=study.pet_slices,
        ct_slices=study.ct_slices,
        pet_frames=tuple(_image(frame, of_pet, key) for frame in study.pet_frames),
        ct_frames=(_holding(ct, of_ct),) if ct else (),
    )


def pseudonymised_scan(scan: BodyScan, key: Key) -> BodyScan:
    """The same, for what the identity check reads."""
    info = _info(scan.info, key)
    of_pet, of_ct = _people(scan.pet_header, scan.ct_header, info)
    return BodyScan(
        pet=_volume(scan.pet, key),
        ct=scan.ct and _volume(scan.ct, key),
        info=info,
        other_tracer=scan.other_tracer and "The tracer is not FDG, going by the headers.",
        pet_header=_holding(scan.pet_header, of_pet),
        ct_header=scan.ct_header and _holding(scan.ct_header, of_ct),
        suv=scan.suv and _derivation(scan.suv, _patient_of(scan.info), key),
    )


def segment_name(name: str, label: int) -> str:
    """A user's name for a segment, if it is anatomical or clinical, such as "GTV liver 2"."""
    return name if not name or is_technical(name, "segments") else f"Segment {label}"


def own_refusal(refusal: RefusalError) -> RefusalError:
    """The refusal as it may be stored: by its code and field, where its words could name anyone."""
    cause = own_words(refusal.cause) or (
        f"{_REFUSALS.get(refusal.code, 'It cannot be used')}; the details are withheld."
    )
    advice = own_words(refusal.advice) or (
        "See to {field}." if refusal.field else "Analyse it without a key to see them."
    )
    return RefusalError(cause, advice, refusal.code, refusal.field)


def _patient_of(info: StudyInfo) -> str:
    """A study that names nobody is a patient of its own."""
    return info.patient_id or info.study_uid or info.fingerprint


def _info(info: StudyInfo, key: Key) -> StudyInfo:
    patient = _patient_of(info)
    values: dict[str, Any] = {name: getattr(info, name) for name in _KEPT}
    values |= {name: _technical(getattr(info, name), key) for name in _TECHNICAL}
    return StudyInfo(
        **values,
        key_id=key.id,
        fingerprint=key.code("study", info.fingerprint, len(info.fingerprint)),
        patient_id=key.pseudonym(patient),
        study_uid=key.uid(info.study_uid),
        date=key.shifted(patient, info.date),
        pet_series=_series(info.pet_series),
        ct_series=_series(info.ct_series),
        passed_over=tuple(filter(None, map(own_words, info.passed_over))),
    )


def _technical(text: str, key: Key) -> str:
    """With a code for any other words, so that like scanners and protocols still look alike."""
    if not text or is_technical(text, "technical"):
        return text
    return " ".join([*terms_in(text, "technical"), f"[{key.code('text', text, 6)}]"])


def _series(name: str) -> str:
    return name and (own_words(name) or WITHHELD)


def _sentences(texts: Iterable[str], noun: str, info: StudyInfo) -> tuple[str, ...]:
    def allowed(text: str) -> str:
        for name in filter(None, (info.pet_series, info.ct_series)):
            text = text.replace(name, _series(name))
        return own_words(text) or f"{noun} is withheld: it names a file, or quotes a header."

    return tuple(map(allowed, texts))


def _derivation(suv: SuvDerivation, patient: str, key: Key) -> SuvDerivation:
    def allowed(text: str) -> str:
        if moment := _MOMENT.fullmatch(text):
            return f"{key.shifted(patient, moment[1])} {moment[2]}".strip()
        return own_words(text) or WITHHELD

    inputs = (
        replace(
            one,
            value=allowed(one.value) if isinstance(one.value, str) else one.value,
            source=allowed(one.source),
        )
        for one in suv.inputs
    )
    return SuvDerivation(
        rule=allowed(suv.rule),
        inputs=tuple(inputs),
        factor=suv.factor,
        sul_per_suv=suv.sul_per_suv,
        uptake_minutes=suv.uptake_minutes,
    )


def _volume(volume: Volume, key: Key) -> Volume:
    space = key.uid(volume.grid.frame_of_reference)
    return Volume(volume.array, replace(volume.grid, frame_of_reference=space))


def _people(
    pet: Header | None, ct: Header | None, info: StudyInfo
) -> tuple[dict[str, str], dict[str, str]]:
    """The PET's and the CT's new values, which agree and differ just where the true ones do."""
    of_pet = {
        "PatientID": info.patient_id,
        "PatientName": info.patient_id,
        "PatientSex": info.sex,
        "StudyDate": info.date.replace("-", ""),
        "StudyTime": info.time.replace(":", ""),
        "PatientIdentityRemoved": "YES",
        "DeidentificationMethod": "Photopeak: keyed pseudonyms, shifted dates",
        "LongitudinalTemporalInformationModified": "MODIFIED",
    }
    of_ct = {}
    for keyword in _OF_THE_PERSON if pet and ct else ():
        both = (one and _holding(one, {keyword: one.label(keyword)}) for one in (pet, ct))
        verdict = check_headers(*both).verdict
        if verdict == "consistent" and keyword in of_pet:
            of_ct[keyword] = of_pet[keyword]
        elif verdict == "mismatch" and keyword == "PatientSex":
            of_ct[keyword] = "F" if info.sex == "M" else "M"
        elif verdict == "mismatch":
            of_pet.setdefault(keyword, WITHHELD)
            of_ct[keyword] = "another"
    return of_pet, of_ct


def _image(frame: Frame, shared: Mapping[str, str], key: Key) -> Frame:
    """What DICOM results need to refer to an image."""
    kind = UID(frame.label("SOPClassUID"), config.IGNORE)
    own = {
        "SOPClassUID": kind if kind.type else "",
        "ImagePositionPatient": frame.numbers("ImagePositionPatient", 3),
        "NumberOfFrames": frame.count,
        **{keyword: key.uid(frame.label(keyword)) for keyword in _UIDS},
    }
    return _holding(frame, {**shared, **own})


def _holding(header: _Header, values: Mapping[str, Any]) -> _Header:
    """The header with these values alone, and with no file behind it."""
    dataset, element = Dataset(), partial(DataElement, validation_mode=config.IGNORE)
    for keyword, value in values.items():
        dataset.add(element(keyword, dictionary_VR(keyword), value))
    return replace(header, file=File("An image", BytesIO), scopes=(dataset,))
