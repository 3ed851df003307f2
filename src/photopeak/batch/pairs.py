"""The job of comparing a study with its patient's one before, from the outputs of both."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np

from photopeak.batch.jobs import Entry, Job, Writer
from photopeak.batch.studies import LABEL_MAPS, StudyJob, labels_digest
from photopeak.errors import RefusalError
from photopeak.findings import Analysis, Result
from photopeak.imaging import Volume, read_nifti


@dataclass(frozen=True, eq=False)
class PairJob(Job):
    KIND, RESULT = "batch comparison", "comparison.json"

    prior: StudyJob
    current: StudyJob
    digests: tuple[str, ...]
    """Of the two studies' results and label maps."""
    between: int
    """How many of the patient's studies that lie between them could not be analysed."""

    @property
    def folder(self) -> Path:
        """A study has one prior, so the later study's name will do."""
        return self.plan.out / "comparisons" / self.current.folder.name

    def inputs(self) -> tuple[str, ...]:
        return self.prior.stamp, self.current.stamp, *self.digests

    def work(self) -> Writer:
        from photopeak.follow_up import Timepoint, compare_analyses
        from photopeak.reporting import write_comparison

        # Anonymisers may give every study the same date, so the time of day is no guide.
        if _day(self.prior) in (date.min, _day(self.current)):
            raise RefusalError(
                "The dates do not tell which study is the earlier.",
                "`photopeak compare` takes two studies in the order given.",
                "ambiguous",
            )
        prior, current = _stored_analysis(self.prior), _stored_analysis(self.current)
        comparison = compare_analyses(prior, current, self.plan.models)

        def write(stage: Path) -> Entry:
            write_comparison(comparison, Timepoint.of(prior), Timepoint.of(current), stage)
            return Entry()

        return write


def pairs_of(entries: Mapping[StudyJob, Entry]) -> Iterator[PairJob]:
    """Each patient's analysed studies, two by two in order of time."""
    patients = defaultdict(list)
    for job in sorted(entries, key=lambda job: (_day(job), job.study.info.time, job.folder)):
        if job.study.info.patient_id:
            patients[job.study.info.patient_id].append(job)
    for jobs in patients.values():
        analysed = [(place, job) for place, job in enumerate(jobs) if entries[job].files]
        for (first, prior), (second, current) in pairwise(analysed):
            both = (entries[prior], entries[current])
            digests = tuple(d for one in both for d in (one.result_digest, one.labels_digest))
            yield PairJob(current.plan, prior, current, digests, second - first - 1)


def _day(job: StudyJob) -> date:
    with suppress(ValueError):
        return date.fromisoformat(job.study.info.date)
    return date.min


def _stored_analysis(job: StudyJob) -> Analysis:
    """Its images are read again, and no network runs."""
    from photopeak.pipeline import read_study

    entry = job.stored_entry()
    if entry is None or entry.labels_digest != labels_digest(job.folder):
        raise RefusalError(
            "A mask among the outputs was changed, and is not the one that was measured.",
            "Move it to a folder of masks, and give that as {field}.",
            "occupied",
            "masks",
        )
    study = read_study(job.request)
    lesions, foci, organs = (read_nifti(job.folder / name).array for name in LABEL_MAPS)
    labels = np.where(lesions > 0, lesions, foci)
    result, grid = Result.load(job.folder / job.RESULT), study.pet.grid
    return Analysis(result, study, Volume(organs, grid), Volume(labels, grid))
