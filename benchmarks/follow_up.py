"""Pairing and response on simulated patients before and after treatment.

python benchmarks/follow_up.py DATA [--part development] [--pairs N] [--other-heart]

The two sets share no anatomy, tumour shape or seed. Only the development set was tuned on.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from photopeak.cohorts.anatomies import anatomy_of, read_cases, read_shapes
from photopeak.findings import Decision, Review
from photopeak.follow_up import (
    BodyShape,
    Timepoint,
    check_same_patient,
    compare_timepoints,
    register,
)
from photopeak.imaging import Grid, Study, StudyInfo, SuvDerivation, Volume
from photopeak.models import open_models
from photopeak.pipeline import analyse_study
from photopeak.simulation.treatment import SUL_PER_SUV, treated_patient

if __package__:
    from benchmarks.staging_sets import MAPS
else:
    from staging_sets import MAPS

SEEDS = {"test": 1802, "development": 1801}
RESPONSES = ("CMR", "PMR", "SMD", "PMD", "undetermined")


def patients(data, part, indices, other_heart=False):
    anatomies = [anatomy_of(*read_cases(data / "anatomy" / name)) for name in MAPS[part]]
    shapes = read_shapes(data, part)
    return (
        treated_patient(index, anatomies, shapes, SEEDS[part], other_heart) for index in indices
    )


def analysed(known, date, couch_mm, models):
    """The scan's `Timepoint`, in coordinates of its own."""

    def moved(volume):
        affine = volume.grid.affine.copy()
        affine[:3, 3] += couch_mm
        return Volume(volume.array, Grid(volume.grid.shape, affine))

    info = StudyInfo(fingerprint=date, date=date, scanner="simulated", reconstruction="simulated")
    suv = SuvDerivation(rule="simulated", sul_per_suv=SUL_PER_SUV, uptake_minutes=60)
    study = Study(pet=moved(known.pet), ct=moved(known.ct), info=info, suv=suv)
    return Timepoint.of(analyse_study(study, models))


def timepoints(patient, models):
    return (
        analysed(patient.prior, "2026-01-05", (0, 0, 0), models),
        analysed(patient.current, "2026-04-10", (14, -22, -310), models),
    )


def lesions_under(timepoint, known):
    """The true lesions of each finding that lies on one."""
    labels, truth = timepoint.labels.array, known.mask.array
    owners = {}
    for finding in timepoint.result.listed:
        under = Counter(truth[labels == finding.id].tolist())
        least = 0.2 * under.total()
        own = {n for n, k in under.items() if n and k >= min(least, 0.2 * np.sum(truth == n))}
        owners[finding.id] = own & known.suv_peaks.keys()
    return owners


def read_rightly(timepoint, owners):
    """As a reader would leave it who knew the truth, and added nothing that was missed."""
    decisions = {
        n: Decision(verdict="accepted" if own else "rejected") for n, own in owners.items()
    }
    return replace(timepoint, result=timepoint.result.after(Review(decisions=decisions)))


def is_followed_rightly(lesion, patient, comparison, then, now):
    """Whether each of its findings has its true fate. None if neither study lists it."""
    olds, news = ({n for n, own in owners.items() if lesion in own} for owners in (then, now))
    if not (olds or news):
        return None
    if lesion not in patient.prior.suv_peaks:
        return news <= {one.id for one in comparison.new}
    if lesion not in patient.current.suv_peaks:
        gone = [
            *comparison.resolved,
            *(f for p in comparison.pairs if p.is_at_background for f in p.prior),
        ]
        return olds <= {one.id for one in gone}
    for pair in comparison.pairs:
        ids = [{one.id for one in some} for some in (pair.prior, pair.current)]
        if ids[0] & olds or ids[1] & news:
            sides = [
                set().union(*(owners[n] for n in some))
                for owners, some in zip((then, now), ids, strict=True)
            ]
            is_alone = not all(ids) and not (olds and news)
            if not (sides[0] == sides[1] or is_alone):
                return False
    paired = [
        {one.id for p in comparison.pairs for one in getattr(p, role)}
        for role in ("prior", "current")
    ]
    return olds <= paired[0] and news <= paired[1]


class Score:
    """Of the automatic comparison, and of the one after a reader has judged every finding."""

    def __init__(self):
        self.lesions, self.reasons = Counter(), Counter()
        self.automatic, self.reviewed = Counter(), Counter()

    def add(self, patient, prior, current, models):
        shapes = [BodyShape(one.organs, one.pet, one.labels) for one in (prior, current)]
        shared = register(*shapes), check_same_patient(*shapes, models)
        comparison = compare_timepoints(prior, current, *shared)
        then, now = lesions_under(prior, patient.prior), lesions_under(current, patient.current)
        every = patient.prior.suv_peaks | patient.current.suv_peaks
        fates = {n: is_followed_rightly(n, patient, comparison, then, now) for n in every}
        self.lesions.update(fates.values())
        self.automatic[patient.response, comparison.response] += 1
        if comparison.response == "undetermined":
            self.reasons.update({one.code for one in comparison.reasons})
        read = compare_timepoints(read_rightly(prior, then), read_rightly(current, now), *shared)
        self.reviewed[patient.response, read.response] += 1
        return comparison, read, fates

    def __str__(self):
        right, listed = self.lesions[True], self.lesions[True] + self.lesions[False]
        lines = [
            f"Lesions followed rightly: {right} of {listed} ({right / listed:.1%}); "
            f"{self.lesions[None]} more are listed in neither study.",
            f"Why undetermined: {dict(self.reasons.most_common())}",
        ]
        for name, table in (("Automatic", self.automatic), ("After review", self.reviewed)):
            given = sum(n for (_, said), n in table.items() if said != "undetermined")
            lines += [
                f"\n{name}: {sum(table[r, r] for r in RESPONSES)} of {given} given are right; "
                f"{table.total() - given} of {table.total()} undetermined; "
                f"{table['PMD', 'CMR'] + table['PMD', 'PMR']} progressions called a response.",
                "truth " + " ".join(RESPONSES),
                *(
                    f"{truth}   " + " ".join(f"{table[truth, said]:3}" for said in RESPONSES)
                    for truth in RESPONSES[:-1]
                ),
            ]
        return "\n".join(lines)


def score(data, part, indices, other_heart=False):
    models, tally = open_models(), Score()
    for patient in patients(data, part, indices, other_heart):
        tally.add(patient, *timepoints(patient, models), models)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=SEEDS, default="test")
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--other-heart", action="store_true", help="Vary the myocardium too.")
    given = parser.parse_args()
    print(score(given.data, given.part, range(given.pairs), given.other_heart))
