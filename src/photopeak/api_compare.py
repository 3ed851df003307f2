"""The Python function for two studies of a patient, which the command calls too."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from photopeak.errors import RefusalError
from photopeak.files import Destination
from photopeak.findings import Analysis, LesionSettings
from photopeak.follow_up import (
    Comparison,
    Timepoint,
    are_two_patients,
    check_studies,
    compare_analyses,
)
from photopeak.imaging import OtherTracerError, PetStudy, ReadOptions
from photopeak.models import Models, open_models
from photopeak.pipeline import Request, analyse
from photopeak.quantify import Delineation
from photopeak.reporting import COMPARISON_OUTPUTS, OUTPUTS, write_comparison, write_outputs
from photopeak.workers import one_blas_thread

_ROLES = ("prior", "current")
_NAMES = (*COMPARISON_OUTPUTS, *(f"{role}/{name}" for role in _ROLES for name in OUTPUTS))


def compare(
    prior: str | Path,
    current: str | Path,
    out: str | Path | None = None,
    *,
    prior_mask: str | Path | None = None,
    current_mask: str | Path | None = None,
    prior_label: str | Sequence[str] = (),
    current_label: str | Sequence[str] = (),
    models: str | Path | None = None,
    delineation: str = Delineation.NETWORK,
    min_volume_ml: float = LesionSettings.min_volume_ml,
    smooth_mm: float = 0.0,
    options: ReadOptions = ReadOptions(),
    prior_options: ReadOptions = ReadOptions(),
    current_options: ReadOptions = ReadOptions(),
    volumes: bool = False,
    pseudonymise: str | Path | None = None,
    progress: Callable[[str], None] = lambda _stage: None,
) -> Comparison:
    """What changed between two PET/CTs of a patient, and the response by PERCIST.

    Each study is a DICOM folder, zip or DICOMDIR, or a folder of NIfTI files. A mask gives that
    study's lesions, and `label` chooses among its structures.
    `options` are for both studies, and a study's own take their place.
    The comparison and each study's outputs are written to the folder `out`, if it is given.
    Input that cannot be used raises `RefusalError`.
    """
    settings = LesionSettings(delineation, min_volume_ml, smooth_mm=smooth_mm)  # type: ignore[arg-type]
    first, second = (
        Request(
            source=_existing(path, f"{role} study", role),
            options=replace(options, **{name: getattr(own, name) for name in own.given}),
            settings=settings,
            mask=None if mask is None else _existing(mask, f"{role} study's mask", f"{role}_mask"),
            labels=(label,) if isinstance(label, str) else tuple(map(str, label)),
        )
        for role, path, mask, label, own in (
            ("prior", prior, prior_mask, prior_label, prior_options),
            ("current", current, current_mask, current_label, current_options),
        )
    )
    key = None
    if pseudonymise is not None:
        from photopeak.pseudonyms import patient_of, pseudonymised, pseudonymised_study, read_key

        key = read_key(pseudonymise, out)
    networks = open_models(models)

    def destination(folder: str | Path, *studies: PetStudy) -> Destination:
        subject = " ".join(one.info.fingerprint for one in studies)
        inputs = [one.mask for one in (first, second) if one.mask]
        key_id = key.id if key else ""
        return Destination(Path(folder), "comparison", subject, inputs=inputs, key_id=key_id)

    def once_read(before: PetStudy, study: PetStudy) -> PetStudy:
        known = before.info
        try:
            check_studies(before, study)
            if key and not are_two_patients(known, study.info):
                # Studies that name nobody would get two pseudonyms, and two shifts of date.
                study = replace(study, info=replace(study.info, patient_id=patient_of(known)))
            if out is not None:
                both = [pseudonymised_study(s, key) if key else s for s in (before, study)]
                destination(out, *both).check(*_NAMES)
        except RefusalError as refusal:
            raise _OfThePairError(*refusal.args) from None
        return study

    earlier, later = _analysed(first, second, networks, once_read, progress)
    if key:
        earlier, later = pseudonymised(earlier, key), pseudonymised(later, key)
    progress("Comparing the studies")
    if out is None:
        return compare_analyses(earlier, later, networks)
    with (
        destination(out, earlier.study, later.study).staged() as stage,
        ThreadPoolExecutor(1) as aside,
    ):
        own = aside.submit(_write_studies, (earlier, later), stage, volumes)
        comparison = compare_analyses(earlier, later, networks)
        progress("Writing the reports")
        write_comparison(
            comparison, Timepoint.of(earlier), Timepoint.of(later), stage, with_links=True
        )
        own.result()
    return comparison


@one_blas_thread()
def _analysed(
    first: Request,
    second: Request,
    models: Models,
    once_read: Callable[[PetStudy, PetStudy], PetStudy],
    progress: Callable[[str], None],
) -> tuple[Analysis, Analysis]:
    """The current study is read while the prior is analysed, unless an imported model runs."""
    read: Future[PetStudy] = Future()

    def keep(study: PetStudy) -> PetStudy:
        read.set_result(study)
        return study

    def prior() -> Analysis:
        with _blaming("prior"):
            return analyse(first, models, keep, lambda stage: progress(f"Prior: {stage}"))

    def current() -> Analysis:
        with _blaming("current"):
            check = partial(once_read, read.result())
            return analyse(second, models, check, lambda stage: progress(f"Current: {stage}"))

    if models.extra_bytes:
        return prior(), current()
    with ThreadPoolExecutor(1) as aside:
        earlier = aside.submit(prior)
        wait(list[Future[Any]]((read, earlier)), return_when=FIRST_COMPLETED)
        if earlier.done():
            return earlier.result(), current()
        later = current()
        return earlier.result(), later


def _write_studies(analyses: Sequence[Analysis], folder: Path, volumes: bool) -> None:
    for role, analysis in zip(_ROLES, analyses, strict=True):
        (folder / role).mkdir()
        write_outputs(analysis, folder / role, volumes=volumes)


class _OfThePairError(RefusalError):
    """A refusal that is neither study's own."""


@contextmanager
def _blaming(role: str) -> Iterator[None]:
    """A refusal says which study it is about, and names that study's own argument."""
    try:
        yield
    except _OfThePairError:
        raise
    except RefusalError as refusal:
        cause, field = f"The {role} study: {refusal.cause}", refusal.field
        if isinstance(refusal, OtherTracerError):
            cause += " Studies of different tracers cannot be compared, and PERCIST is for FDG."
        if field in {one.name for one in fields(ReadOptions)}:
            field = f"{role}_options.{field}"
        elif field in ("mask", "label"):
            field = f"{role}_{field}"
        raise RefusalError(cause, refusal.advice, refusal.code, field) from None


def _existing(path: str | Path, what: str, field: str) -> Path:
    """A slip in the second path must not wait for the first study's analysis."""
    if not Path(path).exists():
        raise RefusalError(
            f"The {what}, {path}, does not exist.", "Check the path.", "missing", field
        )
    return Path(path)
