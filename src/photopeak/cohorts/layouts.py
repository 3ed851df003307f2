"""Finding the cases of a cohort: nnU-Net's layout, a folder of NIfTI files a case, or DICOM."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from pydantic import TypeAdapter, ValidationError

from photopeak.cohorts.anatomies import label_names, not_excluded
from photopeak.cohorts.cases import REFERENCE, LabelledCase, LabelMap, Outlines
from photopeak.errors import RefusalError, shown_name
from photopeak.imaging import (
    CT_STEMS,
    PET_STEMS,
    find_annotations,
    find_studies,
    nifti_files,
    nifti_stem,
    walk,
)
from photopeak.tables import read_table

_MASK_STEMS = {
    "lesions": "seg|(?:reference.)?mask|lesions|labels?|tumou?r",
    "organs": "organs|labels",
}
_AUTOPET_PATIENT = re.compile(r"(fdg|psma|petct)_[0-9a-f]{10,}", re.IGNORECASE)
_CASE_TABLE = "cases.csv"


def is_for_simulation(root: Path) -> bool:
    """Whether it holds label maps and CTs to simulate from, and no cohort."""
    folders = _nifti_folders(root).values()
    if _datasets(root) or any({*PET_STEMS, "organs"} & set(files) for files in folders):
        return False
    return any({"labels", "ct"} & set(files) for files in folders)


def find_cases(root: Path, task: str, excluded: Collection[str] = ()) -> list[LabelledCase]:
    cases = (
        [case for dataset in _datasets(root) for case in _nnunet_cases(dataset)]
        or list(_folder_cases(root, task))
        or list(_dicom_cases(root, task))
    )
    if repeated := [name for name, n in Counter(case.name for case in cases).items() if n > 1]:
        raise RefusalError(
            f"{root} has two cases named {repeated[0]}.", "Give one data set.", "ambiguous"
        )
    if (root / _CASE_TABLE).is_file():
        cases = _as_declared(cases, root / _CASE_TABLE)
    kept = set(not_excluded(root, [case.name for case in cases], excluded))
    if any(name.lower().startswith("psma_") for name in kept):
        raise RefusalError(
            f"{root} has PSMA studies, which are not FDG.",
            "Give {field} 'psma_*'.",
            "not_applicable",
            "exclude",
        )
    if not (cases := [case for case in cases if case.name in kept]):
        raise RefusalError(
            f"{root} holds no cases.",
            "Give DICOM with SEG or RTSTRUCT, an nnU-Net data set, or a folder for each study "
            "with SUV.nii.gz, CT.nii.gz and SEG.nii.gz.",
            "missing",
        )
    return cases


def _datasets(root: Path) -> list[Path]:
    return sorted(p.parent for depth in ("", "*/") for p in root.glob(f"{depth}dataset.json"))


def _nnunet_cases(dataset: Path) -> Iterator[LabelledCase]:
    names, ending = _nnunet_description(dataset / "dataset.json")
    channels, masks = defaultdict(list), defaultdict[str, dict[str, list[Outlines]]](dict)
    for path in _nnunet_files(dataset, "imagesTr", ending):
        channels[re.sub(r"_\d{4}$", "", nifti_stem(path))].append(path)
    for path in _nnunet_files(dataset, "labelsTr*", ending):
        reader = path.parent.name.removeprefix("labelsTr").strip("_- ") or REFERENCE
        masks[nifti_stem(path)][reader] = [LabelMap(path, names)]
    for name in sorted({*channels, *masks}):
        patient = _AUTOPET_PATIENT.match(name)
        images = tuple(channels[name][:2])
        yield LabelledCase(shown_name(name), patient[0] if patient else name, images, masks[name])


def _nnunet_files(dataset: Path, folders: str, ending: str) -> Iterator[Path]:
    """Those with the declared ending. A folder that has none may have been converted to NIfTI."""
    for folder in sorted(dataset.glob(folders)):
        files = list(folder.glob("[!.]*"))
        declared = [path for path in files if ending and path.name.lower().endswith(ending)]
        images = nifti_files(declared) or nifti_files(files)
        if declared and not images:
            raise RefusalError(
                f"{folder} holds {ending} files, as its dataset.json says, and only NIfTI is read.",
                'Convert them to .nii.gz, and set "file_ending" to that.',
                "not_applicable",
            )
        yield from images


def _nnunet_description(path: Path) -> tuple[dict[int, str], str]:
    """The labels' names, without regions; and the files' ending, if it is declared."""
    try:
        description = TypeAdapter(dict[str, Any]).validate_json(path.read_text("utf-8-sig"))
        labels, ending = description["labels"], description.get("file_ending", "").lower()
        # Version 2 maps names to numbers, and version 1 numbers to names.
        pairs = (
            (k, v) if isinstance(v, str) and k.isdigit() else (v, k) for k, v in labels.items()
        )
        names = {int(number): name for number, name in pairs if not isinstance(number, list)}
    except (OSError, ValidationError, KeyError, AttributeError, TypeError, ValueError):
        raise RefusalError(
            f"{path} is unreadable, or lacks its labels.",
            'It needs, say, "labels": {"background": 0, "tumour": 1}.',
            "damaged",
        ) from None
    return {number: name for number, name in names.items() if 0 < number < 2**16}, ending


def _nifti_folders(root: Path) -> dict[Path, dict[str, Path]]:
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in nifti_files(walk(root)[1]):
        folders[path.parent][nifti_stem(path).lower()] = path
    return folders


def _folder_cases(root: Path, task: str) -> Iterator[LabelledCase]:
    """The autoPET layout: a folder for each patient, perhaps with one for each study in it."""
    folders = {
        folder: files
        for folder, files in _nifti_folders(root).items()
        if {*PET_STEMS, *CT_STEMS} & set(files)
    }
    common = os.path.commonpath(list(folders)) if folders else ""
    for folder, files in folders.items():
        kinds = (CT_STEMS, PET_STEMS) if task == "lesions" else (CT_STEMS,)
        images = [next((files[s] for s in stems if s in files), None) for stems in kinds]
        name = folder.relative_to(root).as_posix() if folder != root else root.resolve().name
        patient, readers = _patient_of(folder, root, common), _label_maps(files.values(), task)
        yield LabelledCase(shown_name(name), patient, tuple(filter(None, images)), readers)


def _label_maps(paths: Iterable[Path], task: str) -> dict[str, list[Outlines]]:
    """By reader, whose name may follow the file's own, as in SEG_B.nii.gz."""
    readers: dict[str, list[Outlines]] = {}
    for path in paths:
        if mask := re.fullmatch(f"(?:{_MASK_STEMS[task]})(?:[_-](.+))?", nifti_stem(path), re.I):
            names = path.with_name(f"{nifti_stem(path)}.json")
            outlines = LabelMap(path, label_names(names) if names.exists() else {})
            readers.setdefault(shown_name(mask[1] or REFERENCE), []).append(outlines)
    return readers


def _patient_of(folder: Path, root: Path, common: str) -> str:
    """The folder above a study's is its patient's, unless all the cases share it."""
    if known := _AUTOPET_PATIENT.search(str(folder)):
        return known[0]
    owner = folder.parent if len(folder.relative_to(common).parts) > 1 else folder
    return shown_name(os.path.relpath(owner, root))


def _dicom_cases(root: Path, task: str) -> Iterator[LabelledCase]:
    studies = find_studies(root)
    scans = {name for s in studies for name, zipped in s.files.entries.items() if not zipped}
    uids, only_study = {s.uid for s in studies}, defaultdict(list)
    for study in studies:
        only_study[study.patient_id].append(study.uid)
    readers = defaultdict[str, dict[str, list[Outlines]]](dict)
    for one in find_annotations(root, scans):
        # Some programs file their outlines as a study of their own.
        owners = [one.study_uid] if one.study_uid in uids else only_study[one.patient_id]
        if len(owners) == 1:
            readers[owners[0]].setdefault(one.author, []).append(one)
    folders = [Path(os.path.commonpath(list(s.files.entries))).as_posix() for s in studies]
    for study, folder in zip(studies, folders, strict=True):
        name = root.resolve().name if folder == "." else folder
        name += f"/{study.uid}" if folders.count(folder) > 1 else ""
        own = readers[study.uid] or _label_maps(_volumes_beside(root, folder, folders), task)
        yield LabelledCase(shown_name(name), study.patient_id or name, study.files, own)


def _volumes_beside(root: Path, folder: str, all_folders: list[str]) -> list[Path]:
    """The NIfTI files in a study's folder and the one above, if no other study shares those."""
    places = {Path(folder), Path(folder).parent}
    alone = [p for p in places if sum(Path(other).is_relative_to(p) for other in all_folders) == 1]
    return nifti_files(path for p in alone for path in (root / p).glob("*"))


def _as_declared(cases: list[LabelledCase], path: Path) -> list[LabelledCase]:
    columns = {"case": ["id", "name"], "patient": ["patient id"], "negative": []}
    # macOS stores an accent in a folder's name apart from its letter.
    by_name = {normalize("NFC", case.name): case for case in cases}
    for row in read_table(path, columns, required=["case"]):
        if (case := by_name.get(name := normalize("NFC", row["case"]))) is None:
            raise row.refusal(f"there is no case named {row['case']!r}")
        patient, is_negative = row["patient"] or case.patient, bool(row.yes_no("negative"))
        by_name[name] = replace(case, patient=patient, is_negative=is_negative)
    return list(by_name.values())
