"""Patients as the measures of their chests' CTs, with labels, from a table or from an archive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from photopeak.anatomy import segment_organs, working_ct
from photopeak.cohorts.mips import RECORD_COLUMNS, Progress, path_in, recorded_in
from photopeak.errors import RefusalError, shown_name
from photopeak.identity import Chest, Recorded, measure_chest
from photopeak.imaging import (
    ArchivedStudy,
    ReadOptions,
    Volume,
    find_studies,
    is_dicom_source,
    is_nifti,
    read_body_scan,
    read_dicom_ct,
    read_nifti_ct,
    volume_fingerprint,
)
from photopeak.models import Models
from photopeak.tables import read_table

_TABLE, _CT = "cohort.csv", "ct.nii.gz"

_Scan = tuple[str, str, Callable[[], tuple[Volume, Recorded]]]
"""Its name, its patient, and how to read it."""


@dataclass(frozen=True, eq=False)
class ChestCase:
    id: str
    fingerprint: str
    recorded: Recorded
    chest: Chest


@dataclass(frozen=True)
class ChestCohort:
    cases: list[ChestCase]
    """One for each adult."""
    left_out: list[tuple[str, str]]
    """Each scan that gave no case, and why."""


def read_chest_cohort(
    data: Path, models: Models, progress: Progress = lambda _stage: None
) -> ChestCohort:
    """The chests of a table, of a folder that has one as `cohort.csv`, or of a DICOM archive."""
    scans = ct_scans(data)
    network, left_out = models.load("organs").network, []
    cases: dict[str, ChestCase] = {}
    for number, (name, patient, read) in enumerate(scans, 1):
        progress(f"Measuring chest {number} of {len(scans)}")
        try:
            if patient in cases and cases[patient].chest.parts:
                raise RefusalError("An earlier scan of this patient is used.", "", "not_applicable")
            scanned, recorded = read()
            fingerprint = volume_fingerprint(scanned)[:12]
            if recorded.is_child:
                raise RefusalError("It is a child's.", "", "not_applicable")
            if any(case.fingerprint == fingerprint for case in cases.values()):
                raise RefusalError("Its CT is another case's too.", "", "conflict")
        except RefusalError as refusal:
            left_out.append((shown_name(name), refusal.cause))
            continue
        if earlier := cases.get(patient):
            left_out.append((earlier.id, "It shows too little, and a later scan is used."))
        ct = working_ct(scanned)
        chest = measure_chest(ct, segment_organs(ct, network), scanned.grid)
        cases[patient] = ChestCase(name, fingerprint, recorded, chest)
    if not cases:
        raise RefusalError(
            f"{data} holds no usable CT. {left_out[0][1] if left_out else ''}".strip(),
            "Give a folder of PET/CT studies in DICOM, or a table of CTs.",
            "missing",
        )
    return ChestCohort(list(cases.values()), left_out)


def ct_scans(data: Path) -> list[_Scan]:
    table = data / _TABLE if (data / _TABLE).is_file() else data
    is_table = table.is_file() and not is_dicom_source(table)
    return list(_in_table(table) if is_table else _in_archive(data))


def _in_table(path: Path) -> Iterator[_Scan]:
    columns, names = RECORD_COLUMNS | {"ct": ["image", "file"]}, set()
    for row in read_table(path, columns, ("id", "sex", "weight"), units=["years", "kg", "lb"]):
        if not row["id"] or row["id"] in names:
            raise row.refusal("its id is blank, or is another row's too")
        names.add(row["id"])
        ct = path_in(row, "ct") if row["ct"] else path_in(row, "id") / _CT
        if not ct.exists():
            raise row.refusal(f"its CT, {ct}, is missing")
        yield row["id"], row["patient"] or row["id"], partial(_read_file, ct, recorded_in(row))


def _read_file(path: Path, recorded: Recorded) -> tuple[Volume, Recorded]:
    return read_nifti_ct(path)[0] if is_nifti(path) else read_dicom_ct(path).volume, recorded


def _in_archive(folder: Path) -> Iterator[_Scan]:
    for study in find_studies(folder):
        name = study.uid or str(study.files)
        yield name, study.patient_id or name, partial(_read_study, study)


def _read_study(study: ArchivedStudy) -> tuple[Volume, Recorded]:
    scan = read_body_scan(study.files, ReadOptions())
    if scan.ct is None:
        raise RefusalError("It has no usable CT.", "", "missing")
    return scan.ct, Recorded.of(scan.info)
