"""`photopeak batch`."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from photopeak.batch.finding import studies_in
from photopeak.batch.given import Override, StudyNames, read_overrides
from photopeak.batch.jobs import ENTRY, Entry, Job, Plan, run_job
from photopeak.batch.masks import find_masks
from photopeak.batch.pairs import pairs_of, withdraw_others
from photopeak.batch.pools import Pool, open_pool
from photopeak.batch.studies import STUDIES, StudyJob
from photopeak.batch.summary import SUMMARY_FILES, write_summary
from photopeak.errors import RefusalError
from photopeak.files import Destination, alone_in, check_same_key, stored_value
from photopeak.findings import LesionSettings
from photopeak.models import open_models
from photopeak.pseudonyms import read_key
from photopeak.quantify import Delineation
from photopeak.workers import WorkerDiedError

_Job = TypeVar("_Job", bound=Job)
Progress = Callable[[int, int], None]
_DIED = "The process that worked on it ended abruptly, perhaps for want of memory."


@dataclass(frozen=True)
class BatchCounts:
    done: int
    refused: int
    failed: int
    unchanged: int
    """Of those studies, how many an earlier run had finished."""
    pairs: int
    """Of a patient's consecutive studies."""
    compared: int


def analyze_archive(
    archive: str | Path,
    out: str | Path,
    *,
    identity_only: bool = False,
    overrides: str | Path | None = None,
    masks: str | Path | None = None,
    label: str | int | Iterable[str | int] = (),
    models: str | Path | None = None,
    delineation: str = Delineation.NETWORK,
    min_volume_ml: float = LesionSettings.min_volume_ml,
    smooth_mm: float = 0.0,
    dicom: bool = False,
    volumes: bool = False,
    pseudonymise: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = lambda _finished, _total: None,
    pair_progress: Progress = lambda _finished, _total: None,
) -> BatchCounts:
    """The counts of the studies under `archive`, whose tables and outputs it writes to `out`.

    It resumes, and redoes only what changed.
    """
    settings = LesionSettings(delineation, min_volume_ml, smooth_mm=smooth_mm)  # type: ignore[arg-type]
    of_lesions = {"masks": masks, "dicom": dicom, "volumes": volumes, "smooth_mm": smooth_mm}
    if identity_only and (unused := [name for name, value in of_lesions.items() if value]):
        cause = "The identity check measures no lesion, and writes no images."
        raise RefusalError(cause, "Leave {field} out.", "conflict", unused[0])
    if label and not masks:
        cause = "There are no masks to take structures from."
        raise RefusalError(cause, "Give {field} too.", "missing", "masks")
    site_models = open_models(models or None)
    plan = Plan(
        archive=Path(archive).absolute(),
        out=Path(out).absolute(),
        models=site_models,
        versions=site_models.versions,
        identity_only=identity_only,
        dicom=dicom,
        volumes=volumes,
        settings=settings,
        key=None if pseudonymise is None else read_key(pseudonymise, out),
    )
    summary = Destination(
        plan.out,
        "batch",
        is_own=(plan.out / STUDIES).is_dir,
        inputs=[Path(overrides)] if overrides else [],
        key_id=plan.key_id,
    )
    summary.check(*SUMMARY_FILES)
    extra_bytes = 0 if identity_only else site_models.extra_bytes
    # A second batch waits here, and then finds the work done.
    with alone_in(plan.out / STUDIES), open_pool(scheduler, workers, extra_bytes) as pool:
        _check_earlier_studies(plan)
        labels = tuple(map(str, [label] if isinstance(label, str | int) else label))
        studies, unchanged = _finish(_jobs(plan, pool, overrides, masks, labels), pool, progress)
        pairs, _ = _finish(list(pairs_of(studies)), pool, pair_progress)
        withdraw_others(studies, pairs)
        with summary.staged() as stage:
            write_summary(studies.items(), pairs.items(), stage)
    counts = Counter(entry.status for entry in studies.values())
    compared = sum(entry.status == "done" for entry in pairs.values())
    return BatchCounts(
        counts["done"], counts["refused"], counts["failed"], unchanged, len(pairs), compared
    )


def _check_earlier_studies(plan: Plan) -> None:
    """Their own entries tell, since a batch that was stopped has written no tables."""
    entries = plan.out.glob(f"{STUDIES}/*/{ENTRY}")
    keys = {str(stored_value(one, "key_id") or "") for one in entries if stored_value(one, "key")}
    check_same_key(plan.out, keys, plan.key_id)
    if plan.identity_only and any(plan.out.glob(f"{STUDIES}/*/{StudyJob.RESULT}")):
        cause = f"{plan.out} holds a full batch, which has the identity check too."
        raise RefusalError(cause, "Choose another {field}.", "occupied", "out")


def _jobs(
    plan: Plan,
    pool: Pool,
    overrides: str | Path | None,
    masks: str | Path | None,
    labels: tuple[str, ...],
) -> list[StudyJob]:
    found = studies_in(plan.archive, pool, plan.out)
    given = {study.name: Override(study) for study in found}
    if overrides:
        given |= read_overrides(Path(overrides), StudyNames(found, plan.key))
    mask_of = {}
    if masks:
        names = StudyNames([one.study for one in given.values()], plan.key)
        mask_of = find_masks(Path(masks).absolute(), found, names, plan.archive, plan.out / STUDIES)
    jobs = [
        StudyJob(plan, one.study, one.options, mask_of.get(name), labels * (name in mask_of))
        for name, one in given.items()
    ]
    # The order of the true dates or folders would tell of them.
    if plan.key:
        jobs.sort(key=lambda job: (job.info.date, job.info.time, job.folder))
    return jobs


def _finish(jobs: list[_Job], pool: Pool, progress: Progress) -> tuple[dict[_Job, Entry], int]:
    """Each job's entry, in their order, and how many of them an earlier run had left."""
    entries = {job: entry for job in jobs if (entry := job.current_entry())}
    unchanged = len(entries)
    if jobs:
        progress(unchanged, len(jobs))
    for job, answer in pool.run(run_job, [job for job in jobs if job not in entries]):
        if isinstance(answer, WorkerDiedError):
            answer = job.unmeasured("failed", _DIED)
        for warning in answer.set_aside:
            warnings.warn(warning, stacklevel=3)
        entries[job] = answer.entry
        progress(len(entries), len(jobs))
    return {job: entries[job] for job in jobs}, unchanged
