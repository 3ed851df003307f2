"""The whole-body test and development sets. Tune on the second, and only report the first.

python benchmarks/staging_sets.py DATA OUT [test|development] writes both kinds as autoPET folders.

The two share no anatomy, tumour shape or seed. The Anatomy CNN has learned from the four
whole-trunk maps, in other builds, since there are no more. It has not seen lidc-0001 or the test
set's real chests. The Detection CNN may have seen those chests' tumours, as outlines alone.
"""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from photopeak.anatomy.labels import is_lung
from photopeak.anatomy.structures import Structure
from photopeak.cohorts.anatomies import anatomy_of, model_labelled, read_cases, read_shapes
from photopeak.imaging.masks import largest_component
from photopeak.imaging.nifti import write_nifti
from photopeak.imaging.resampling import resample_labels
from photopeak.models.store import open_models
from photopeak.simulation.staging import StagedStudy, real_chest_study, staged_study

Part = Literal["test", "development"]
SEEDS = {"test": 163, "development": 161}
PATIENTS = 90
DRAWS_A_CHEST = 4
MAPS = {
    "test": ("mpum-b", "totalseg-s0327", "lidc-0001"),
    "development": ("mpum-a", "totalseg-s0004"),
}
_TUMOUR, _LEAST_IN_LUNG = 2, 0.5


def whole_bodies(
    data: Path, part: Part, indices: Iterable[int] = range(PATIENTS)
) -> Iterator[tuple[str, StagedStudy]]:
    """Simulated patients, with their names. Those whose index divides by 3 have no disease."""
    anatomies = [anatomy_of(*read_cases(data / "anatomy" / name)) for name in MAPS[part]]
    shapes = read_shapes(data, part)
    for index in indices:
        yield f"body-{index:03}", staged_study(index, anatomies, shapes, SEEDS[part])


def chest_lobes(data: Path, part: Part) -> dict[str, Structure | None]:
    """Each real chest's name, and its tumour's lobe if known. Every fifth is for testing."""
    with (data / "chests/cohort.csv").open(encoding="utf-8") as file:
        lobes = {row["id"]: row["tumour_lobe"] for row in csv.DictReader(file)}
    return {
        name: Structure[f"{lobe}_lobe".upper().replace("-", "_")] if lobe else None
        for place, (name, lobe) in enumerate(sorted(lobes.items()))
        if (place % 5 == 0) == (part == "test")
    }


def real_chests(data: Path, part: Part) -> Iterator[tuple[str, StagedStudy]]:
    """Real CTs, each under several draws of uptake in which the largest tumour of the mask is avid.

    Some masks lie on a vertebra or the aorta, so a chest whose lobe is unknown is left out unless
    most of that tumour is in the lung. `structures` holds only the Organ CNN's labels.
    """
    for place, (name, lobe) in enumerate(chest_lobes(data, part).items()):
        (case,) = read_cases(data / "chests" / name)
        case = model_labelled(case, open_models().load("organs").network)
        mask = resample_labels(case.chest_mask, case.labels.grid)
        tumour = largest_component(mask.array == _TUMOUR)
        if tumour.any() and (lobe or is_lung(case.labels.array)[tumour].mean() > _LEAST_IN_LUNG):
            anatomy = anatomy_of(replace(case, tumour=mask.with_array(tumour.astype("uint8"))))
            for draw in range(DRAWS_A_CHEST):
                seed = 100 * (SEEDS[part] + 1000 * draw) + place
                yield f"{name}-{draw}", real_chest_study(anatomy, lobe, seed)


def write(studies: Iterable[tuple[str, StagedStudy]], out: Path) -> None:
    for name, study in studies:
        (folder := out / name).mkdir(parents=True, exist_ok=True)
        files = {"SUV": study.pet, "CT": study.ct, "SEG": study.mask, "truth": study.structures}
        for stem, volume in files.items():
            write_nifti(volume, folder / f"{stem}.nii.gz")
        lesions = [asdict(one) | {"structure": one.structure.name} for one in study.lesions]
        (folder / "lesions.json").write_text(json.dumps(lesions, indent=1))


if __name__ == "__main__":
    data, out, part = Path(sys.argv[1]), Path(sys.argv[2]), (*sys.argv, "development")[3]
    write(whole_bodies(data, part), out / "bodies")
    write(real_chests(data, part), out / "chests")
