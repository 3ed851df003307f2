"""The job of comparing a study with its patient's one before, from the outputs of both."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from photopeak.batch.jobs import ENTRY, Entry, Job, Writer
from photopeak.batch.studies import StudyJob
from photopeak.errors import RefusalError
from photopeak.files import Destination
from photopeak.imaging import names_fdg


@dataclass(frozen=True, eq=False)
class PairJob(Job):
    KIND, RESULT = "batch comparison", "comparison.json"

    prior: StudyJob
    current: StudyJob
    between: int
    """How many of the patient's studies lie between them, and were passed over."""

    @property
    def folder(self) -> Path:
        return _folder_of(self.current)

    def inputs(self) -> tuple[str, ...]:
        return self.prior.stamp, self.current.stamp

    def work(self) -> Writer:
        # Anonymisers may give every study the same date, so the time of day is no guide.
        if _day(self.prior) in (date.min, _day(self.current)):
            raise RefusalError(
                "The dates do not tell which study is the earlier.",
                "`photopeak compare` takes two studies in the order given.",
                "ambiguous",
            )
        from photopeak.follow_up import Timepoint, compare_analyses
        from photopeak.reporting import write_comparison

        prior, current = self.prior.stored_analysis(), self.current.stored_analysis()
        comparison = compare_analyses(prior, current, self.plan.models)

        def write(stage: Path) -> Entry:
            write_comparison(comparison, Timepoint.of(prior), Timepoint.of(current), stage)
            return Entry()

        return write


def pairs_of(entries: Mapping[StudyJob, Entry]) -> Iterator[PairJob]:
    """Each analysed study with its patient's last of the same tracer, on an earlier day.

    Where there is none, it is with the one before it, so that a row says why it has no comparison.
    """
    patients = defaultdict(list)
    # Patients stay in the entries' order: under a key, that of their true dates would tell of them.
    for job in entries:
        if job.study.info.patient_id:
            patients[job.study.info.patient_id].append(job)
    for jobs in patients.values():
        jobs.sort(key=lambda job: (_day(job), job.study.info.time, job.folder))
        analysed = [job for job in jobs if entries[job].files]
        for place, current in enumerate(analysed[1:], 1):
            earlier = analysed[:place]
            prior = ([one for one in earlier if _may_precede(one, current)] or earlier)[-1]
            yield PairJob(current.plan, prior, current, jobs.index(current) - jobs.index(prior) - 1)


def withdraw_others(studies: Iterable[StudyJob], pairs: Iterable[PairJob]) -> None:
    """Removes the comparison of each study that no longer has one, as when it is now refused."""
    for job in set(studies) - {pair.current for pair in pairs}:
        if ((folder := _folder_of(job)) / ENTRY).exists():
            with Destination(folder, PairJob.KIND, folder.name, key_id=job.plan.key_id).staged():
                pass


def _folder_of(current: StudyJob) -> Path:
    """A study has one prior, so the later study's name will do."""
    return current.plan.out / "comparisons" / current.folder.name


def _may_precede(prior: StudyJob, current: StudyJob) -> bool:
    return date.min < _day(prior) < _day(current) and _tracer(prior) == _tracer(current)


def _tracer(job: StudyJob) -> str:
    """One that is not recorded is taken to be FDG, as in the analysis."""
    name = job.options.tracer or job.study.info.tracer
    return "".join(name.casefold().split()) if name and not names_fdg(name) else "fdg"


def _day(job: StudyJob) -> date:
    with suppress(ValueError):
        return date.fromisoformat(job.study.info.date)
    return date.min
