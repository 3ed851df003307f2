"""Which study and which image a NIfTI file is, by its name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from photopeak.imaging.nifti import nifti_files, nifti_stem

PET_STEMS, CT_STEMS = ("suv", "pet", "pt"), ("ct", "ctres")
"""In order of preference: autoPET's PET.nii.gz is in Bq/mL, and its CTres is the coarser CT."""
_PET_CHANNEL, _CT_CHANNEL = "0001", "0000"
"""autoPET's, in nnU-Net's layout."""
_WORD = "|".join((*PET_STEMS, *CT_STEMS))
_ROLE_IN = (
    rf"(?P<a>.*/|)(?P<role>{_WORD})(?:/|[-_. ]+)(?P<b>\d+)",
    rf"(?P<a>.*?)(?:^|/|[-_. ]+)(?P<role>{_WORD}|{_PET_CHANNEL}|{_CT_CHANNEL})(?P<b>)",
    rf"(?P<a>.*/|)(?P<role>{_WORD})(?:/|[-_. ]+)(?P<b>[^/]+)",
)
"""As suv_0001, whose number is no channel; as CASE/suv or CASE_suv; as suv_CASE or suv/CASE."""
MASK_WORD = r"(seg|segmentation|mask|label|lesion|organ|gtv|tumou?r|roi|voi)s?(tr|ts)?"
_MASK_CASE = rf"(.*[^a-z])?{MASK_WORD}|(.*/)?{MASK_WORD}/[^/]*"
"""As in CASE_mask_pet, or labelsTr/CASE_0001."""


@dataclass(frozen=True)
class NiftiPair:
    pet: Path
    ct: Path | None


def case_and_role(path: Path) -> tuple[str, str] | None:
    """The study that a NIfTI file's relative path names, and the word for its image."""
    text = (path.parent / nifti_stem(path)).as_posix()
    if not (named := next(filter(None, (re.fullmatch(one, text, re.I) for one in _ROLE_IN)), None)):
        return None
    case = named["a"] + named["b"] or "."
    is_mask = Path(case) != path.parent and re.fullmatch(_MASK_CASE, case, re.I)
    return None if is_mask else (case, named["role"].lower())


def nifti_cases(root: Path, paths: Iterable[Path]) -> dict[str, dict[str, Path]]:
    """The images among these files, by their study's path from `root` and then by their word."""
    cases: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in nifti_files(paths):
        if named := case_and_role(path.relative_to(root)):
            cases[named[0]][named[1]] = path
    return dict(cases)


def pet_and_ct(files: Mapping[str, Path]) -> tuple[Path | None, Path | None]:
    """The best of each among one case's images."""
    kinds = (*PET_STEMS, _PET_CHANNEL), (*CT_STEMS, _CT_CHANNEL)
    pet, ct = (next((files[word] for word in words if word in files), None) for words in kinds)
    return pet, ct


def nifti_pair_in(folder: Path) -> NiftiPair | None:
    """A folder's own PET and any CT, or else those of the one case that it holds."""
    cases = nifti_cases(folder, folder.iterdir()) if folder.is_dir() else {}
    found = {case: pet_and_ct(files) for case, files in cases.items()}
    pairs = {case: NiftiPair(pet, ct) for case, (pet, ct) in found.items() if pet}
    return next(iter(pairs.values())) if len(pairs) == 1 else pairs.get(".")
