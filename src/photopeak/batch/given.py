"""What the user gives study by study in a table of overrides, and the names that studies go by."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from photopeak.batch.finding import FoundStudy
from photopeak.errors import RefusalError
from photopeak.imaging import NiftiPair, ReadOptions
from photopeak.pseudonyms import Key, own_words
from photopeak.tables import YEARS, Row, is_missing, key_of, read_table

_UNITS: dict[str, Mapping[str, float]] = {
    "weight_kg": {"kg": 1.0, "lb": 0.45359237, "lbs": 0.45359237},
    "height_cm": {"cm": 1.0, "m": 100.0},
    "age_years": YEARS,
    "dose_mbq": {"MBq": 1.0, "mCi": 37.0, "kBq": 1e-3, "Bq": 1e-6},
    "uptake_minutes": {"min": 1.0, "mins": 1.0, "minutes": 1.0, "h": 60.0, "s": 1 / 60},
    "half_life_s": {"s": 1.0, "min": 60.0},
}
"""The first is meant where neither the heading nor the cell names one."""
_TEXTS = ("sex", "tracer", "pet_series", "ct_series")
_OVERRIDES = {
    "weight_kg": ["weight", "patient weight", "body weight"],
    "height_cm": ["height"],
    "age_years": ["age"],
    "dose_mbq": ["dose", "activity", "injected dose", "injected activity"],
    "injection_time": ["injection time", "time", "injected"],
    "uptake_minutes": ["uptake minutes", "uptake", "uptake time"],
    "half_life_s": ["half life"],
    **{name: [name.replace("_", " ")] for name in _TEXTS},
}
"""Each field of `ReadOptions` with its headings. Messages use the first."""
_COLUMNS = {
    "study": ["study", "study uid", "study instance uid", "uid"],
    "patient": ["patient", "patient id"],
    "date": ["date", "study date"],
    **_OVERRIDES,
}
_IGNORED = ("", "comment", "comments", "note", "notes", "remarks", "reason", "status")
_OTHER_FIELDS = {"out": "output folder", "mask": "its mask", "label": "the option 'label'"}


class StudyNames:
    """A study goes by its UID, its folder in the archive or in the outputs, or its patient's ID.

    With a key it goes by their pseudonyms too, which are what the tables show.
    """

    def __init__(self, studies: Sequence[FoundStudy], key: Key | None = None) -> None:
        self.key = key
        self._named: dict[str, list[FoundStudy]] = defaultdict(list)
        self._loosely_named: dict[str, list[FoundStudy]] = defaultdict(list)
        for study in studies:
            names = {study.name, study.name_under(key), study.place}
            for info in (study.info, study.info_under(key)):
                names |= {info.study_uid, info.patient_id}
            if isinstance(study.source, NiftiPair):
                names.add(study.place.rpartition("/")[2])
            for name in set(map(_plain, names)) - {""}:
                self._named[name].append(study)
            for name in set(map(_loose, names)) - {""}:
                self._loosely_named[name].append(study)

    def __getitem__(self, name: str) -> list[FoundStudy]:
        return self._named.get(_plain(name)) or self._loosely_named.get(_loose(name), [])


def _plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).split()).replace("\\", "/").rstrip("/")


def _loose(name: str) -> str:
    """In any case, and as a spreadsheet leaves a number: 0042 as 42 or 42.0."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", _plain(name).casefold())


@dataclass(frozen=True)
class Override:
    study: FoundStudy
    """With any patient and date that the table gives it: NIfTI records neither."""
    options: ReadOptions = ReadOptions()


def column_for(field: str) -> str:
    """The batch's name for a refusal's field, which is mostly a column of the overrides."""
    if field in _OVERRIDES:
        return f"'{_OVERRIDES[field][0]}' in the overrides table"
    return _OTHER_FIELDS.get(field, field)


def overrides_text(options: ReadOptions, key: Key | None) -> str:
    """The values that were given for a study, as "weight 82 kg; pet series 4"."""
    parts = []
    for name, (heading, *_) in _OVERRIDES.items():
        if (value := getattr(options, name)) is not None:
            shown = f"{value:g} {next(iter(_UNITS[name]))}" if name in _UNITS else value
            if key and name not in _UNITS:
                shown = own_words(str(shown)) or "given"
            parts.append(f"{heading.removesuffix(' minutes')} {shown}")
    return "; ".join(parts)


def read_overrides(path: Path, names: StudyNames) -> dict[str, Override]:
    """The overrides by folder name. A wrong or unused row is refused, to spare a wrong SUV."""
    table = read_table(path, _COLUMNS, units=[unit for known in _UNITS.values() for unit in known])
    for position, heading in enumerate(table.header):
        if position not in table.positions.values() and key_of(heading) not in _IGNORED:
            known = ", ".join(headings[0] for headings in _COLUMNS.values())
            raise RefusalError(
                f"{path} has a column {heading!r:.60}, which would go unused.",
                f"Remove it, or name it one of: {known}, comment.",
                field="overrides",
            )
    overrides = {}
    for row in table:
        study = _study_of(row, names)
        if study.name in overrides:
            raise row.refusal("an earlier row is for the same study", "Join the two.", "conflict")
        overrides[study.name] = Override(study, _options_of(row))
    return overrides


def _options_of(row: Row) -> ReadOptions:
    values: dict[str, Any] = {name: row.quantity(name, units) for name, units in _UNITS.items()}
    values |= {name: _text(row[name]) for name in _TEXTS if not is_missing(row[name])}
    if values["age_years"] is not None:
        values["age_years"] = int(values["age_years"])
    if (injected := row.parsed("injection_time", row.table.parse_time)) is not None:
        values["injection_time"] = injected.isoformat(timespec="seconds")
    try:
        return ReadOptions(**values)
    except RefusalError as refusal:
        remedy = refusal.remedy_naming(lambda field: repr(row.table.heading(field)))
        raise row.refusal(refusal.cause.rstrip("."), remedy, refusal.code) from None


def _study_of(row: Row, names: StudyNames) -> FoundStudy:
    day, patient = row.parsed("date", row.table.parse_date), _plain(row["patient"])
    if not (row["study"] or patient):
        advice = "Fill in its 'study' or its 'patient', or delete the row."
        raise row.refusal("it names no study or patient", advice, "missing")
    candidates = names[row["study"] or patient]
    fitting = [
        study
        for study in candidates
        if (not patient or study in names[patient])
        and (not day or str(day) in (study.info.date, study.info_under(names.key).date))
    ]
    if row["study"] and not fitting and [type(one.source) for one in candidates] == [NiftiPair]:
        info = candidates[0].info
        info = replace(info, patient_id=patient or info.patient_id, date=str(day or info.date))
        return replace(candidates[0], info=info)
    if len(fitting) != 1:
        named = ", ".join(filter(None, (row["study"], row["patient"], str(day or ""))))
        raise row.refusal(
            f"it fits {len(fitting) or 'none'} of the archive's studies, with {named!r:.200}",
            "Give one study's UID under 'study', or its 'patient' and 'date'.",
            "ambiguous" if fitting else "missing",
        )
    return fitting[0]


def _text(cell: str) -> str:
    """A column with blanks often comes back with its whole numbers as 4.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)
