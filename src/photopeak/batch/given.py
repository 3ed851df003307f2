"""What the user gives study by study: a table of overrides, and a folder of edited masks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.archive import ArchivedStudy
from photopeak.imaging.nifti import is_nifti_name
from photopeak.imaging.options import ReadOptions
from photopeak.tables import Row, is_missing, key_of, read_table

_UNITS = {
    "weight_kg": {"kg": 1.0, "lb": 0.45359237, "lbs": 0.45359237},
    "height_cm": {"cm": 1.0, "m": 100.0},
    "dose_mbq": {"mbq": 1.0, "mci": 37.0, "bq": 1e-6},
    "half_life_s": {"s": 1.0, "min": 60.0},
}
"""The first is that of a heading with none."""
_TEXTS = ("injection_time", "sex", "tracer", "pet_series", "ct_series")
_COLUMNS = {
    "study": ["study uid", "study instance uid", "uid"],
    "patient": ["patient id"],
    "date": ["study date"],
    "weight_kg": ["weight", "patient weight", "body weight"],
    "height_cm": ["height"],
    "dose_mbq": ["dose", "activity", "injected dose", "injected activity"],
    "half_life_s": ["half life"],
    **{name: [] for name in _TEXTS},
    "injection_time": ["time", "injected"],
}
_IGNORED = ("", "comment", "comments", "note", "notes", "remarks", "reason", "status")
_OTHER_OUTPUTS = ("organs.nii.gz", "review_foci.nii.gz")


class StudyNames:
    """A study goes by its UID, its folder in the archive or in the outputs, or its patient's ID."""

    def __init__(self, studies: Sequence[ArchivedStudy]) -> None:
        self._named: dict[str, list[ArchivedStudy]] = defaultdict(list)
        for study in studies:
            for name in {study.uid, study.patient_id, study.name, study.files.place} - {""}:
                self._named[name].append(study)

    def __getitem__(self, name: str) -> list[ArchivedStudy]:
        return self._named.get(name.replace("\\", "/").rstrip("/"), [])


def read_overrides(path: Path, names: StudyNames) -> dict[str, ReadOptions]:
    """By folder name. A row that is wrong or unused would leave a wrong SUV, so it is refused."""
    table = read_table(path, _COLUMNS, units=[unit for known in _UNITS.values() for unit in known])
    for position, heading in enumerate(table.header):
        if position not in table.positions.values() and key_of(heading) not in _IGNORED:
            raise RefusalError(
                f"{path} has a column {heading!r:.60}, which would go unused.",
                f"Remove it, or name it one of: {', '.join(_COLUMNS)}, comment.",
            )
    overrides = {}
    for row in table:
        name = _study_of(row, names).name
        if name in overrides:
            raise row.refusal("an earlier row is for the same study", "Join the two.")
        values: dict[str, Any] = {name: _quantity(row, name) for name in _UNITS}
        values |= {name: _text(row[name]) for name in _TEXTS if not is_missing(row[name])}
        try:
            overrides[name] = ReadOptions(**values)
        except RefusalError as refusal:
            raise row.refusal(refusal.cause.lstrip("-").rstrip("."), refusal.remedy) from None
    return overrides


def _study_of(row: Row, names: StudyNames) -> ArchivedStudy:
    day = row.parsed("date", row.table.parse_date)
    fitting = [
        study
        for study in names[row["study"] or row["patient"]]
        if row["patient"] in ("", study.patient_id) and (not day or study.date == f"{day:%Y%m%d}")
    ]
    if len(fitting) != 1:
        raise row.refusal(
            f"it fits {len(fitting) or 'none'} of the archive's studies",
            "Give one study's UID under 'study', or its 'patient' and 'date'.",
        )
    return fitting[0]


def _text(cell: str) -> str:
    """A column with blanks often comes back with its whole numbers as 4.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def _quantity(row: Row, name: str) -> float | None:
    factors = _UNITS[name]
    unit = key_of(row.table.units.get(name, "")) or next(iter(factors))
    if unit not in factors:
        raise RefusalError(
            f"{row.table.path} has {row.table.heading(name)!r} in a unit that is not known.",
            f"Use one of {', '.join(factors)}.",
        )
    value = row.number(name)
    return None if value is None else value * factors[unit]


def find_masks(folder: Path, names: StudyNames, out: Path) -> dict[str, Path]:
    """By folder name, from STUDY.nii.gz or STUDY/lesions.nii.gz, at any depth."""
    masks: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in (".nrrd", ".nhdr", ".mha", ".mhd"):
            raise RefusalError(f"{path} is not NIfTI, and would go unused.", "Save it as .nii.gz.")
        if not is_nifti_name(path) or path.name in _OTHER_OUTPUTS or path.name.startswith("."):
            continue
        if path.resolve().is_relative_to((out / "studies").resolve()):
            raise RefusalError(
                f"{path} is among the outputs, which would replace it.",
                "Copy the masks elsewhere, or choose another --out.",
            )
        stem = path.name[: path.name.lower().rindex(".nii")]
        fitting = names[stem] or names[path.parent.name]
        if len(fitting) != 1:
            raise RefusalError(
                f"{path} fits {len(fitting) or 'none'} of the archive's studies.",
                "Name it STUDY_UID.nii.gz, or STUDY_UID/lesions.nii.gz.",
            )
        if (other := masks.setdefault(fitting[0].name, path)) != path:
            raise RefusalError(f"{other} and {path} are for the same study.", "Keep one.")
    if not masks:
        raise RefusalError(f"There are no NIfTI masks in {folder}.", "Check --masks.")
    return masks
