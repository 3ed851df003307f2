"""Which study each mask in a user's folder is for."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from photopeak.batch.finding import FoundStudy
from photopeak.batch.given import StudyNames
from photopeak.errors import RefusalError
from photopeak.files import digest_of
from photopeak.imaging import (
    CT_STEMS,
    MASK_WORD,
    PET_STEMS,
    Listed,
    case_and_role,
    find_annotations,
    is_label_map,
    mask_stem,
    walk,
)

_OTHER_OUTPUT = re.compile(r"(organs|review_foci|suv|ct)(-(edited|kept)-[-0-9a-f]+)?\.nii\.gz")
_OUR_DICOM = ("seg.dcm", "rtstruct.dcm")
_HEADERS = (".hdr", ".nhdr", ".mhd")
"""Their voxels are in a second file."""
_AFFIX = "|".join((MASK_WORD, *PET_STEMS, *CT_STEMS))


def find_masks(
    folder: Path, studies: Sequence[FoundStudy], names: StudyNames, archive: Path, outputs: Path
) -> dict[str, Path]:
    """The masks at any depth, by their study's name. One that fits no single study is refused."""
    masks: dict[str, Path] = {}
    for path, fitting in _candidates(folder, studies, names, archive) if folder.is_dir() else ():
        if path.resolve().is_relative_to(outputs.resolve()):
            if folder.resolve() in outputs.resolve().parents[1:]:
                continue  # The output folder merely lies in the folder of masks.
            raise RefusalError(
                f"{path} is among the outputs, which would replace it.",
                "Copy the masks elsewhere, or choose another {field}.",
                "occupied",
                "out",
            )
        if len(fitting) != 1:
            raise RefusalError(
                f"{path} fits {len(fitting) or 'none'} of the archive's studies.",
                "Name it, or its folder, by the study's UID or by the study's folder.",
                "ambiguous" if fitting else "missing",
                "masks",
            )
        if (other := masks.setdefault(fitting[0].name, path)) != path:
            cause = f"{other} and {path} are for the same study."
            raise RefusalError(cause, "Keep one.", "ambiguous", "masks")
    if not masks:
        cause = f"There are no masks in {folder}."
        advice = "Give {field} a folder with NIfTI, NRRD, MHA, DICOM SEG or RTSTRUCT files."
        raise RefusalError(cause, advice, "missing", "masks")
    return masks


def mask_digests(path: Path) -> list[str]:
    """What changes when the mask does."""
    is_header = bool({ending.lower() for ending in path.suffixes[-2:]} & {*_HEADERS})
    beside = sorted(path.parent.iterdir()) if is_header else [path]
    return [
        digest_of(one)
        for one in beside
        if one == path or one.name.startswith(f"{mask_stem(path)}.")
    ]


def _candidates(
    folder: Path, studies: Sequence[FoundStudy], names: StudyNames, archive: Path
) -> Iterator[tuple[Path, list[FoundStudy]]]:
    """Each with the studies that it fits. The folder may be the archive, or a copy of outputs."""
    scans = {path for study in studies for path in _files_of(study)}
    paths = [path for path in walk(folder)[1] if path not in scans]
    for path in paths:
        within = path.relative_to(folder)
        if any(part.startswith(".") for part in within.parts) or _OTHER_OUTPUT.fullmatch(path.name):
            continue
        if is_label_map(path):
            if not (_is_scan(path, within, names, archive) or ".img" in path.suffixes[-2:]):
                yield path, _by_path(within, folder, names)
        elif not (path.name in _OUR_DICOM and path.with_name("lesions.nii.gz").exists()):
            found = find_annotations(path, ()) if path.is_file() else []
            if not found and path.suffix.lower() == ".dcm" and (fitting := _named(within, names)):
                yield path, fitting  # So that its study is refused, and not analysed without it.
            for one in found:
                fitting = names[one.study_uid] or _by_path(within, folder, names)
                yield path, fitting or names[one.patient_id]


def _is_scan(path: Path, within: Path, names: StudyNames, archive: Path) -> bool:
    """Outside the archive, STUDY_pet.nii.gz is a mask that was drawn on that study's PET."""
    stem = mask_stem(within)
    if names[stem] or names[(within.parent / stem).as_posix()]:
        return False
    is_in_archive = path.parent.resolve().is_relative_to(archive.resolve())
    return stem.lower() in (*PET_STEMS, *CT_STEMS) or bool(is_in_archive and case_and_role(within))


def _files_of(study: FoundStudy) -> list[Path]:
    """Without its zips, which may hold a mask too."""
    if isinstance(source := study.source, Listed):
        return [source.root / name for name, zipped in source.entries.items() if not zipped]
    return [path for path in (source.pet, source.ct) if path]


def _named(within: Path, names: StudyNames) -> list[FoundStudy]:
    """As STUDY.nii.gz, STUDY_mask.nii.gz or mask_STUDY_pet.nii.gz."""
    stem = mask_stem(within)
    bare = re.sub(rf"(?i)([-_. ]+({_AFFIX}))+$|^(({_AFFIX})[-_. ]+)+", "", stem)
    return names[(within.parent / stem).as_posix()] or names[stem] or names[bare]


def _by_path(within: Path, folder: Path, names: StudyNames) -> list[FoundStudy]:
    """Where its name and its folder point to two studies, it fits both."""
    by_name = _named(within, names)
    if not within.parent.name:
        return by_name or names[folder.name]
    by_folder = names[within.parent.as_posix()] or names[within.parent.name]
    return [one for one in by_name if one in by_folder] or [*by_name, *by_folder]
