"""Grouping series into studies, and choosing one of them."""

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.archive import filed_apart
from photopeak.imaging.dicom.selection import MODALITY_NAMES, Selection
from photopeak.imaging.dicom.series import Series
from photopeak.imaging.dicom.suitability import space_of
from photopeak.imaging.options import ReadOptions


def group_studies(series: list[Series]) -> dict[str, list[Series]]:
    """By study UID, oldest first."""
    studies: dict[str, list[Series]] = {}
    for one in sorted(series, key=lambda s: (s.text("StudyDate"), s.text("StudyInstanceUID"))):
        studies.setdefault(one.text("StudyInstanceUID"), []).append(one)
    scans_of = {
        uid: [
            (s.modality, s.text("PatientID"), space_of(s))
            for s in members
            if s.modality in MODALITY_NAMES
        ]
        for uid, members in studies.items()
    }
    for ct_uid, pet_uid in filed_apart(scans_of).items():
        studies[pet_uid].extend(studies.pop(ct_uid))
    return studies


def choose_study(series: list[Series], options: ReadOptions) -> Selection:
    studies = group_studies(series)
    scans = {
        uid: f"--study {number} for {describe_study(members)}"
        for number, (uid, members) in enumerate(studies.items(), 1)
        if options.study in (uid, str(number))
        or (options.study is None and any(one.modality in MODALITY_NAMES for one in members))
    }
    if len(scans) > 1:
        raise RefusalError(
            f"There are {len(scans)} studies here.", f"Choose one: {'; '.join(scans.values())}."
        )
    if not scans and options.study is not None:
        raise RefusalError(
            f"There is no study {options.study} here.", "`photopeak inspect` lists the studies."
        )
    return Selection(studies[next(iter(scans))] if scans else series, options)


def describe_study(series: list[Series]) -> str:
    labels = (series[0].text(key) for key in ("StudyDate", "StudyDescription"))
    modalities = "/".join(sorted({one.modality for one in series}))
    return " ".join(filter(None, (*labels, modalities, f"({series[0].text('StudyInstanceUID')})")))
