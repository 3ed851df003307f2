"""The studies of an archive, in DICOM or NIfTI."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

from photopeak.batch.pools import Pool
from photopeak.errors import RefusalError, shown_name
from photopeak.files import is_output, stored_value
from photopeak.imaging import (
    ArchivedStudy,
    Listed,
    NiftiPair,
    StudyInfo,
    find_studies,
    fingerprint_of,
    is_nifti,
    iso_date,
    nifti_cases,
    pet_and_ct,
)
from photopeak.pseudonyms import Key, pseudonymised_info
from photopeak.workers import WorkerDiedError

_Answer = TypeVar("_Answer")
_RESULT = "result.json"
_VISITS = (
    re.compile(r"(?:.*/)?(?P<who>[^/]+)[/_](?P<y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)(?!\d)[^/]*"),
    re.compile(r"(?:.*/)?(?P<who>[^/]+)[/_](?P<m>\d\d)-(?P<d>\d\d)-(?P<y>\d{4})-\w+-[^/]*"),
)
"""A patient and then a date: as ISO writes it, or as TCIA and autoPET do."""


@dataclass(frozen=True)
class FoundStudy:
    name: str
    """Unique, and safe as a folder's name."""
    info: StudyInfo
    """Its patient, UID, date and time, as far as they are known before it is read."""
    source: Listed | NiftiPair
    place: str
    """Where it is in the archive."""
    signature: str
    """Changes when a file is added, removed or rewritten."""

    def name_under(self, key: Key | None) -> str:
        return key.uid(self.name) if key else self.name

    def info_under(self, key: Key | None) -> StudyInfo:
        return pseudonymised_info(self.info, key) if key else self.info


def studies_in(archive: Path, pool: Pool, out: Path | None = None) -> list[FoundStudy]:
    """The DICOM studies, oldest first, and then those in NIfTI that are not outputs in `out`."""
    volumes: list[Path] = []

    def others(paths: list[Path]) -> list[Path]:
        volumes.extend(niftis := list(filter(is_nifti, paths)))
        return [path for path in paths if path not in niftis]

    def shared_out(
        work: Callable[[list[Path]], _Answer], tasks: Iterable[list[Path]]
    ) -> Iterator[_Answer]:
        for task, answer in pool.run(work, map(others, tasks)):
            yield work(task) if isinstance(answer, WorkerDiedError) else answer

    archive = archive.absolute()
    scans = find_studies(archive, shared_out)
    root = archive if archive.is_dir() else archive.parent
    studies = [*map(_of_dicom, scans), *_nifti_studies(root, volumes, scans, out)]
    if not studies:
        raise RefusalError(
            f"There is no PET or CT under {archive}.",
            "Give a folder of DICOM, or of NIfTI named as CASE/suv.nii.gz and CASE/ct.nii.gz.",
            "missing",
            "archive",
        )
    return studies


def _of_dicom(study: ArchivedStudy) -> FoundStudy:
    info = StudyInfo(
        fingerprint=study.name,
        patient_id=study.patient_id,
        study_uid=study.uid,
        date=iso_date(study.date),
        time=study.time,
    )
    return FoundStudy(study.name, info, study.files, study.files.place, study.signature)


def _nifti_studies(
    root: Path, paths: Sequence[Path], scans: Sequence[ArchivedStudy], out: Path | None
) -> list[FoundStudy]:
    cases = nifti_cases(root, paths)
    # Volumes that were made from a study, and lie with it, are no second study.
    places = {Path(one.files.place) for one in scans if one.uid}
    with_dicom = {above for place in places for above in (place, *place.parents)}
    studies, outputs = [], []
    for case, files in cases.items():
        folder = next(iter(files.values())).parent
        home = folder.relative_to(root)
        is_spare = home != Path(case) and home.as_posix() in cases
        if is_spare or home in places or Path(case) in with_dicom:
            continue
        if not all(map(is_output, files.values())) or not (folder / _RESULT).exists():
            studies.append(_of_nifti(root, case, files))
        elif not (out and folder.resolve().is_relative_to(out.resolve())):
            outputs.append(_as_recorded(_of_nifti(root, case, files), folder / _RESULT))
    return studies if studies or scans else outputs


def _of_nifti(root: Path, case: str, files: dict[str, Path]) -> FoundStudy:
    pet, ct = pet_and_ct(files)
    whose = normalize("NFC", shown_name(root.name if case == "." else case))
    readable = re.sub(r"[^0-9A-Za-z]+", "-", whose)[:40].strip("-")
    name = f"{readable or 'study'}-{fingerprint_of(whose)[:8]}"
    visit = next(filter(None, (pattern.fullmatch(whose) for pattern in _VISITS)), None)
    info = StudyInfo(
        fingerprint=name,
        study_uid=name,
        patient_id=visit["who"] if visit else whose,
        date="-".join(visit.group("y", "m", "d")) if visit else "",
        tracer="PSMA" if re.search("(?i)(?<![a-z])psma", whose) else "",
    )
    # A CT alone gets a row too, which says that its PET is missing.
    pair = NiftiPair(pet or root / case / "suv.nii.gz", ct)
    return FoundStudy(name, info, pair, case, fingerprint_of(*map(_version, (pet, ct))))


def _as_recorded(study: FoundStudy, result: Path) -> FoundStudy:
    """Volumes that Photopeak wrote are still their patient's, so old tables and new ones join."""
    names = ("patient_id", "study_uid", "date", "time")
    known: dict[str, Any] = {
        name: str(value) for name in names if (value := stored_value(result, "study", name))
    }
    return replace(study, info=replace(study.info, **known))


def _version(path: Path | None) -> str:
    with suppress(OSError):
        if path:
            status = (path.with_suffix(".img") if path.suffix == ".hdr" else path).stat()
            return f"{path.name} {status.st_size} {status.st_mtime_ns}"
    return ""
