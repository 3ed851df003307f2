"""Write the simulated test set, or the development set, in the autoPET layout.

python benchmarks/simulated_cohort.py DATA OUT [--development]

The test set's anatomy and tumour shapes are in neither training nor the development set. Once its
failures have guided a change, give it a new seed.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from photopeak.cohorts.anatomies import anatomy_of, model_labelled, read_cases, read_shapes
from photopeak.files import Destination
from photopeak.imaging.nifti import write_nifti
from photopeak.models.store import open_models
from photopeak.simulation.body import procedural_body
from photopeak.simulation.trial import trial_study

STUDIES = 200
SEEDS = {"test": 63, "development": 61}


def anatomies(data, part):
    if part == "test":
        (case,) = read_cases(data / "anatomy/lidc-0001")
        return [anatomy_of(case), anatomy_of(replace(case, ct=None))]
    (case,) = read_cases(data / "ct/radiogenomics-r01-001")
    unseen = anatomy_of(model_labelled(case, open_models().load("organs").network))
    maps = [anatomy_of(*read_cases(data / "anatomy" / n)) for n in ("mpum-b", "totalseg-s0004")]
    return [unseen, maps[0], unseen, maps[1], procedural_body(np.random.default_rng(SEEDS[part]))]


def studies_of(data, part):
    """A function from a study's number to the study, with its CT in whole numbers, as stored."""
    bodies, shapes = anatomies(data, part), read_shapes(data, part)

    def simulate(index):
        study = trial_study(index, bodies, shapes, SEEDS[part])
        return replace(study, ct=study.ct.with_array(study.ct.array.round().astype(np.int16)))

    return simulate


def write_cohort(data, out, part="test"):
    """Studies that are there already are kept."""
    missing = [index for index in range(STUDIES) if not (out / f"{index:03}/planted.json").exists()]
    if not missing:
        return
    simulate = studies_of(data, part)
    for index in missing:
        study = simulate(index)
        with Destination(out / f"{index:03}", "simulated case").staged() as folder:
            for name, volume in (("SUV", study.pet), ("CT", study.ct), ("SEG", study.mask)):
                write_nifti(volume, folder / f"{name}.nii.gz")
            (folder / "planted.json").write_text(json.dumps(list(map(asdict, study.lesions))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    write_cohort(arguments.data, arguments.out, "development" if arguments.development else "test")
