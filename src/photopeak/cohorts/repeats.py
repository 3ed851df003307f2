"""Patients who were scanned twice, as their organs' labels: from label maps, or from CTs."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from photopeak.anatomy import Structure, label_anatomy, working_ct
from photopeak.cohorts.chests import ct_scans
from photopeak.cohorts.mips import Progress
from photopeak.errors import RefusalError, shown_name
from photopeak.follow_up import BodyShape, Differences, differences_between
from photopeak.identity import Recorded
from photopeak.imaging import (
    Array,
    Volume,
    components,
    is_nifti,
    nifti_stem,
    read_nifti,
    volume_fingerprint,
)
from photopeak.models import Models
from photopeak.simulation import rescanned

_S = Structure
_AUTOPET = {1: _S.SPLEEN, 2: _S.KIDNEYS, 3: _S.LIVER, 5: _S.RIGHT_LUNG, 7: _S.HEART}
_AUTOPET_LABELS, _STRAY = 11, 0.1
_KNOWN_POINTS, _STRANGERS = 500, 4
_ADVICE = (
    "Give a folder of label maps named as NAME-a.nii.gz and NAME-b.nii.gz, a DICOM archive, or a "
    "table of CTs."
)


@dataclass(frozen=True, eq=False)
class Repeat:
    """One patient's two scans."""

    id: str
    fingerprint: str
    organs: tuple[Volume, Volume]
    shapes: tuple[BodyShape, BodyShape]
    group: str = ""
    """Only patients of one group are swapped, since groups may be easy to tell apart."""
    true_places_mm: tuple[Array, Array] | None = None
    """Where the second is a warped copy of the first: points in the first, and in the second."""

    @property
    def is_copy(self) -> bool:
        return self.true_places_mm is not None

    def against(self, other: "Repeat") -> Differences:
        """Its first scan against its own second, or against a real scan of another patient."""
        second = other.shapes[0 if other.is_copy and other is not self else 1]
        return differences_between(self.shapes[0].on_ct, second.on_ct)


@dataclass(frozen=True)
class RepeatCohort:
    pairs: list[Repeat]
    left_out: list[tuple[str, str]]
    """Each scan that gave no pair, and why."""


def read_repeat_cohort(
    data: Path, models: Models, progress: Progress = lambda _stage: None, copies: bool = False
) -> RepeatCohort:
    """Each patient's first two scans. With `copies`, a lone CT is paired with a warped copy."""
    maps = [
        path
        for path in (sorted(data.iterdir()) if data.is_dir() else ())
        if is_nifti(path) and nifti_stem(path)[-2:] in ("-a", "-b") and path.name[0] != "."
    ]
    cohort = RepeatCohort([], [])
    for pair in (
        _of_maps(maps, cohort, progress)
        if maps
        else _of_cts(data, cohort, models, progress, copies)
    ):
        if any(pair.fingerprint == other.fingerprint for other in cohort.pairs):
            cohort.left_out.append((pair.id, "Its scan is another patient's too."))
        else:
            cohort.pairs.append(pair)
    if not cohort.pairs:
        why = cohort.left_out[0][1] if cohort.left_out else ""
        raise RefusalError(
            f"{data} holds no usable pair of scans. {why}".strip(), _ADVICE, "missing"
        )
    return cohort


def strangers(pairs: Sequence[Repeat], folds: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The index of each patient, with those of the next few in the same group and fold."""
    kin = defaultdict(list)
    for index, (pair, fold) in enumerate(zip(pairs, folds, strict=True)):
        kin[pair.group, fold].append(index)
    return [
        (own, some[(place + step) % len(some)])
        for some in kin.values()
        for place, own in enumerate(some)
        for step in range(1, min(_STRANGERS, len(some) // 2) + 1)
    ]


def _pair(
    name: str,
    first: Volume,
    second: Volume,
    group: str = "",
    true_places_mm: tuple[Array, Array] | None = None,
) -> Repeat:
    fingerprints = [volume_fingerprint(one)[:12] for one in (first, second)]
    if fingerprints[0] == fingerprints[1]:
        raise RefusalError("Its two scans are the same one.", "", "conflict")
    shapes = BodyShape(first), BodyShape(second)
    return Repeat(name, min(fingerprints), (first, second), shapes, group, true_places_mm)


def _of_maps(paths: list[Path], cohort: RepeatCohort, progress: Progress) -> Iterator[Repeat]:
    patients = defaultdict(list)
    for path in paths:
        patients[shown_name(nifti_stem(path)[:-2])].append(path)
    for number, (name, files) in enumerate(patients.items(), 1):
        progress(f"Reading patient {number} of {len(patients)}")
        try:
            if len(files) != 2:
                raise RefusalError("It takes one map -a and one map -b.", "", "missing")
            yield _pair(name, _read_map(files[0]), _read_map(files[1]), name.rpartition("-")[0])
        except RefusalError as refusal:
            cohort.left_out.append((name, refusal.cause))


def _of_cts(
    data: Path, cohort: RepeatCohort, models: Models, progress: Progress, copies: bool
) -> Iterator[Repeat]:
    patients: dict[str, list[tuple[str, Callable[[], tuple[Volume, Recorded]]]]] = defaultdict(list)
    for name, patient, read in ct_scans(data):
        patients[patient].append((shown_name(name), read))
    for number, scans in enumerate(patients.values(), 1):
        progress(f"Labelling patient {number} of {len(patients)}")
        cts: dict[str, Volume] = {}
        for name, read in scans:
            try:
                if len(cts) < 2:
                    cts[name] = working_ct(read()[0])
            except RefusalError as refusal:
                cohort.left_out.append((name, refusal.cause))
        for name, ct in list(cts.items())[:1]:
            try:
                if len(cts) == 2:
                    first, second = (label_anatomy(one, models) for one in cts.values())
                    yield _pair(name, first, second)
                elif copies:
                    yield _with_copy(name, ct, models)
                else:
                    raise RefusalError("The patient has no other scan.", "", "missing")
            except RefusalError as refusal:
                cohort.left_out.append((name, refusal.cause))


def _with_copy(name: str, ct: Volume, models: Models) -> Repeat:
    rng, first = np.random.default_rng(list(name.encode())), label_anatomy(ct, models)
    copy, places = rescanned(ct, first, rng)
    second = label_anatomy(working_ct(copy), models)
    named = np.argwhere((second.array > 0) & ~np.isin(second.array, (_S.SOFT_TISSUE, _S.FAT)))
    if not len(named):
        raise RefusalError("It shows no organs.", "", "not_applicable")
    points = second.grid.to_patient(rng.choice(named, _KNOWN_POINTS))
    indices = copy.grid.to_index(points).T
    truth = [
        ndimage.map_coordinates(places[..., n], indices, order=1, mode="nearest") for n in range(3)
    ]
    return _pair(name, first, second, true_places_mm=(np.stack(truth, axis=1), points))


def _read_map(path: Path) -> Volume:
    """The `Structure` labels of a map that is numbered as autoPET III's organs, without islands."""
    numbers = read_nifti(path).upright()
    table = np.zeros(_AUTOPET_LABELS, np.uint8)
    table[list(_AUTOPET)] = list(_AUTOPET.values())
    organs = numbers.with_array(table.take(numbers.array.astype(np.uint8), mode="clip"))
    if numbers.array.max() >= _AUTOPET_LABELS or numbers.array.min() < 0 or not organs.array.any():
        raise RefusalError(f"{path.name} is not numbered as autoPET's organs are.", "", "invalid")
    organs = organs.crop(organs.grid.box_of(organs.array > 0, 24))
    labels = organs.array.copy()
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            pieces, sizes = components(labels[box] == label)
            labels[box][(pieces > 0) & (sizes < _STRAY * sizes.max())[pieces]] = _S.NONE
    _part_lungs(labels)
    return organs.with_array(labels)


def _part_lungs(labels: Array) -> None:
    """Each coronal plane is cut where it has least lung, near the middle."""
    lungs = labels == _S.RIGHT_LUNG
    heights, columns = lungs.sum(axis=0), np.arange(labels.shape[2])
    filled = np.flatnonzero(heights.any(axis=0))
    if len(filled):
        cuts = (heights + 0.1 * (columns - filled[[0, -1]].mean()) ** 2).argmin(axis=1)
        labels[lungs & (columns > cuts[:, None])] = _S.LEFT_LUNG
