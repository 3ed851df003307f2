"""The one list of what a pseudonymised analysis keeps.

It is built anew from what is listed here before anything is written. So no output can hold the
rest, and a field that is added elsewhere is left out until it is listed.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from io import BytesIO
from typing import Any

from pydicom import Dataset, config
from pydicom.uid import UID

from photopeak.errors import Code, RefusalError
from photopeak.findings import Analysis, GivenMask, Result, alerts_of
from photopeak.identity import Identity
from photopeak.imaging import Acquisition, File, Frame, PetStudy, StudyInfo, SuvDerivation, Volume
from photopeak.pseudonyms.key import Key
from photopeak.pseudonyms.words import WITHHELD, is_technical, own_words, terms_in

_OF_THE_RESULT = (
    *("dismissed", "scan_range", "references", "is_searched"),
    *("settings", "versions", "lesion_model"),
)
"""What the analysis made from the images alone, and how it was made."""
_OF_THE_RECORD = ("sex", "age_years", "weight_kg", "time")
"""Reading has made each a number, or one of a few values."""
_TECHNICAL = ("scanner", "reconstruction", "tracer")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)")
_NUMBER = re.compile(r"[\W_]*\d[\W\d_]*")
_NOTE = "Pseudonymised: dates are shifted, and names, IDs and free text are left out."
_TWO_PEOPLE = (
    "The PET's and the CT's headers differ in the patient's ID, name, birth date or sex. "
    "They may be scans of two people."
)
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


def pseudonymised(analysis: Analysis, key: Key) -> Analysis:
    """The analysis with its images and figures, and nothing that tells whose or when it is."""
    return Analysis(
        result=_result(analysis.result, analysis.study.notes, key),
        study=pseudonymised_study(analysis.study, key),
        organs=_volume(analysis.organs, key),
        labels=_volume(analysis.labels, key),
    )


def pseudonymised_study(study: PetStudy, key: Key) -> PetStudy:
    """The same for a study, which keeps its class. Its repairs and notes are the result's."""
    info = pseudonymised_info(study.info, key)
    return type(study)(
        pet=_volume(study.pet, key),
        ct=study.ct and _volume(study.ct, key),
        info=info,
        suv=_derivation(study.suv, study.info, key),
        is_fdg=study.is_fdg,
        smooth_mm=study.smooth_mm,
        pet_slices=study.pet_slices,
        ct_slices=study.ct_slices,
        pet_frames=tuple(_image(frame, info, key) for frame in study.pet_frames),
    )


def pseudonymised_info(info: StudyInfo, key: Key) -> StudyInfo:
    values: dict[str, Any] = {name: getattr(info, name) for name in _OF_THE_RECORD}
    values |= {name: _technical(getattr(info, name), key) for name in _TECHNICAL}
    return StudyInfo(
        **values,
        key_id=key.id,
        fingerprint=key.code("study", info.fingerprint, 24),
        patient_id=key.pseudonym(patient_of(info)),
        study_uid=key.uid(info.study_uid),
        date=key.shifted(patient_of(info), info.date),
        pet_series=_series(info.pet_series),
        ct_series=_series(info.ct_series),
        passed_over=tuple(filter(None, map(own_words, info.passed_over))),
    )


def pseudonymised_identity(identity: Identity) -> Identity:
    """The same verdicts. A reason's only text from the headers is what it quotes."""
    checks = {
        name: check.model_copy(update={"reason": re.sub('(?s)".*"', '"…"', check.reason)})
        for name, check in identity
    }
    if identity.headers.verdict == "mismatch":
        checks["headers"] = identity.headers.mismatch(_TWO_PEOPLE)
    return Identity(**checks)


def own_refusal(refusal: RefusalError) -> RefusalError:
    """The refusal as it may be stored: by its code and field, where its words could name anyone."""
    cause = own_words(refusal.cause) or (
        f"{_REFUSALS.get(refusal.code, 'It cannot be used')}; the details are withheld."
    )
    advice = own_words(refusal.advice) or (
        "See to {field}." if refusal.field else "Analyse it without a key to see them."
    )
    return RefusalError(cause, advice, refusal.code, refusal.field)


def patient_of(info: StudyInfo) -> str:
    """A study that names nobody is a patient of its own."""
    return info.patient_id or info.study_uid or info.fingerprint


def _result(result: Result, read_notes: tuple[str, ...], key: Key) -> Result:
    """Beyond those of reading, its notes are about the models."""
    info, scan = result.study, result.acquisition
    identity = result.identity and pseudonymised_identity(result.identity)
    return Result(
        **{name: getattr(result, name) for name in _OF_THE_RESULT},
        study=pseudonymised_info(info, key),
        findings=tuple(
            one.model_copy(update={"name": _segment(one.name) or None}) for one in result.findings
        ),
        identity=identity,
        alerts=(*alerts_of(identity, ()), *(a for a in result.alerts if a.kind == "caution")),
        suv=_derivation(result.suv, info, key),
        acquisition=scan
        and Acquisition(
            voxel_mm=scan.voxel_mm, filter=_technical(scan.filter, key), dose_mbq=scan.dose_mbq
        ),
        mask=result.mask and _mask(result.mask),
        repairs=_sentences(result.repairs, "A repair", info),
        notes=(
            *_sentences(read_notes, "A note", info),
            *(one for one in result.notes if one not in read_notes),
            _NOTE,
        ),
    )


def _mask(mask: GivenMask) -> GivenMask:
    def allowed(structures: Iterable[str]) -> tuple[str, ...]:
        parts = (one.partition(" ") for one in structures)
        return tuple(f"{label} {_segment(name)}".strip() for label, _, name in parts)

    return GivenMask(file=WITHHELD, left_out=allowed(mask.left_out), empty=allowed(mask.empty))


def _segment(name: str | None) -> str:
    """A user's name for a segment, if it is anatomical or clinical. Any number may be an ID."""
    name = _NUMBER.sub(" ", name or "").strip()
    return name if is_technical(name, "segments") else ""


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


def _derivation(suv: SuvDerivation, info: StudyInfo, key: Key) -> SuvDerivation:
    def allowed(text: str) -> str:
        if moment := _MOMENT.fullmatch(text):
            return f"{key.shifted(patient_of(info), moment[1])} {moment[2]}".strip()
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


def _image(frame: Frame, info: StudyInfo, key: Key) -> Frame:
    """With no file behind it, and with only the tags that DICOM results need to refer to it."""
    kind, tags = UID(frame.label("SOPClassUID"), config.IGNORE), Dataset()
    values: dict[Any, Any] = {
        "SOPClassUID": kind if kind.type else "",
        **{keyword: key.uid(frame.label(keyword)) for keyword in _UIDS},
        "ImagePositionPatient": frame.numbers("ImagePositionPatient", 3),
        "NumberOfFrames": frame.count,
        "PatientID": info.patient_id,
        "PatientName": info.patient_id,
        "PatientSex": info.sex,
        "StudyDate": info.date.replace("-", ""),
        "StudyTime": info.time.replace(":", ""),
        "PatientIdentityRemoved": "YES",
        "DeidentificationMethod": "Photopeak: keyed pseudonyms, shifted dates",
        "LongitudinalTemporalInformationModified": "MODIFIED",
    }
    tags.update(values)
    return replace(frame, file=File("An image", BytesIO), scopes=(tags,))
