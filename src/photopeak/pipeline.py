"""The one pipeline, for the command line, Python, the batch and the server."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from photopeak.anatomy import (
    Atlas,
    StudyAnatomy,
    is_lung,
    segment_organs,
    working_ct,
)
from photopeak.detection import (
    BodyMap,
    DecisionTable,
    Search,
    find_cautions,
    find_tumour,
    given_by_mask,
    given_by_model,
    is_liver_diseased,
    mark_mip,
    measured_result,
    search_body,
)
from photopeak.errors import RefusalError
from photopeak.findings import (
    Analysis,
    LesionSettings,
    Mask,
    Result,
    alerts_of,
    mask_of,
    read_mask,
)
from photopeak.identity import (
    Chest,
    Evidence,
    Identity,
    Recorded,
    ReferenceUptake,
    check_headers,
    evidence_in_scan,
    judge,
    measure_chest,
)
from photopeak.imaging import (
    BodyScan,
    NiftiPair,
    PetStudy,
    ReadOptions,
    Source,
    Study,
    StudyInfo,
    SuvDerivation,
    Volume,
    read_any_study,
    read_body_scan,
    read_fdg_study,
    read_nifti,
    smoothed,
    source_at,
)
from photopeak.models import Models
from photopeak.quantify import NO_REFERENCES, References, measure_references
from photopeak.workers import one_blas_thread

if TYPE_CHECKING:
    from photopeak.models import OnPatch

_AnyStudy = TypeVar("_AnyStudy", bound=PetStudy)
_ALWAYS_RUN = ("organs", "anatomy", "triage", "lesions", "landmarks", "chest")
"""In the order of their use. The identity network is loaded if the scan shows enough for it."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to analyse, and how."""

    source: Source | NiftiPair
    options: ReadOptions = ReadOptions()
    settings: LesionSettings = LesionSettings()
    organs: Path | None = None
    """Labels in place of the Organ CNN's and the Anatomy CNN's."""
    mask: Path | None = None
    """A user's outlines, which are then the lesions."""
    labels: tuple[str, ...] = ()
    """The mask's structures to measure, by number or name. By default, their names decide."""


@dataclass(frozen=True, eq=False)
class FullAnalysis(Analysis):
    search: Search
    """What the findings were chosen from, which an evaluation scores too."""


def analyse(
    request: Request,
    models: Models,
    once_read: Callable[[PetStudy], PetStudy] = lambda study: study,
    progress: Callable[[str], None] = lambda _stage: None,
    on_patch: "OnPatch" = lambda _done, _total: None,
) -> Analysis:
    """The analysis of a request. `once_read` may refuse or annotate the study before the work.

    `on_patch` follows an imported model's run.
    """
    if request.mask is None:
        models.start_loading(_ALWAYS_RUN)
    elif not request.mask.exists():
        cause = f"There is no file at {request.mask}."
        raise RefusalError(cause, "Check {field}.", "missing", "mask")
    progress("Reading the study")
    organs = read_nifti(request.organs) if request.organs else None
    study, mask = once_read(_read(request)), None
    if request.mask:
        mask = read_mask(request.mask, study, request.labels)
        if not (isinstance(study, Study) and study.is_fdg):
            return _measured_only(study, mask, models, request.settings, organs, on_patch)
        models.start_loading(_ALWAYS_RUN)
    assert isinstance(study, Study)
    full = analyse_study(
        study,
        models,
        request.settings,
        organ_labels=organs,
        drawn_lesions=mask,
        progress=progress,
        on_patch=on_patch,
    )
    return Analysis(full.result, full.study, full.organs, full.labels)  # The search is large.


def read_study(request: Request) -> PetStudy:
    """The request's study, as it is measured."""
    return _smoothed(_read(request), request.settings)


def _read(request: Request) -> PetStudy:
    source = source_at(request.source) if isinstance(request.source, Path) else request.source
    return (read_any_study if request.mask else read_fdg_study)(source, request.options)


def _smoothed(study: _AnyStudy, settings: LesionSettings) -> _AnyStudy:
    """A PET that was written smoothed gets only the rest. Gaussians' widths add in squares."""
    wanted_mm, done_mm = settings.smooth_mm, study.smooth_mm
    if round(wanted_mm, 6) in (0, done_mm):
        return study
    if wanted_mm < done_mm:
        raise RefusalError(
            f"The PET was smoothed by {done_mm:g} mm already, which is more than {wanted_mm:g} mm.",
            "Give the original study, or leave {field} out.",
            "conflict",
            "smooth_mm",
        )
    pet = smoothed(study.pet, (wanted_mm**2 - done_mm**2) ** 0.5)
    return replace(study, pet=pet, smooth_mm=wanted_mm)


def check_scan(source: Source, options: ReadOptions, models: Models) -> tuple[StudyInfo, Identity]:
    """Whose a study is said to be, and whether its images fit. It needs no CT, weight or dose."""
    models.start_loading(["landmarks", "identity", "chest"])
    scan = read_body_scan(source, options)
    if scan.other_tracer:
        reason = f"{scan.other_tracer} The check is for FDG."
        evidence, uptake = Evidence.blocked(reason), ReferenceUptake(obstacle=reason)
    else:
        chest, uptake = _chest_and_uptake(scan, models)
        evidence = evidence_in_scan(scan.pet, scan.ct, models, chest)
    headers = check_headers(scan.pet_header, scan.ct_header)
    return scan.info, judge(evidence, Recorded.of(scan.info), headers, uptake)


def _chest_and_uptake(scan: BodyScan, models: Models) -> tuple[Chest, ReferenceUptake]:
    if scan.ct is None:
        obstacle = "It takes a CT to find the liver and the blood pool."
        return Chest(), ReferenceUptake(obstacle=obstacle)
    ct = working_ct(scan.ct)
    organs = segment_organs(ct, models.load("organs").network)
    chest = measure_chest(ct, organs, scan.ct.grid)
    if not (scan.suv and scan.suv.factor and is_lung(organs.array).any()):
        return chest, ReferenceUptake()
    pet = scan.pet.with_array(scan.pet.array * scan.suv.factor).upright()
    return chest, _uptake(measure_references(pet, organs), scan.suv)


def _uptake(references: References, suv: SuvDerivation) -> ReferenceUptake:
    regions = (references.liver, references.blood_pool)
    liver, blood = (one.suv_mean if one else None for one in regions)
    return ReferenceUptake(liver, blood, suv.uptake_minutes)


@one_blas_thread()
def analyse_study(
    study: Study,
    models: Models,
    settings: LesionSettings = LesionSettings(),
    *,
    organ_labels: Volume | None = None,
    drawn_lesions: Mask | Volume | None = None,
    progress: Callable[[str], None] = lambda _stage: None,
    on_patch: "OnPatch" = lambda _done, _total: None,
) -> FullAnalysis:
    """The analysis of an FDG PET/CT in memory. Any `drawn_lesions` are its lesions."""
    _check_overlap(study)
    mask = mask_of(drawn_lesions, study) if isinstance(drawn_lesions, Volume) else drawn_lesions
    as_read, study = study, _smoothed(study, settings)
    given = given_by_mask(mask) if mask else None
    model = None if mask else models.imported("lesions")
    if model:  # Before the other networks, so that their memory does not add to its own.
        progress(f"Running {model.name}")
        marks = model.marks(study.pet, study.ct, on_patch)
        given = given_by_model(marks, study.pet.upright().grid, settings.min_volume_ml)
    table = models.table(DecisionTable)
    progress("Outlining the organs")
    with ThreadPoolExecutor(1) as aside:  # Most of the search uses only one core.
        mip_marks = aside.submit(mark_mip, study.pet, models)
        anatomy = StudyAnatomy.of(study, organ_labels, models, aside, on_patch)
        ct, organs = anatomy.ct, anatomy.organs
        measured = aside.submit(measure_references, study.pet.upright(), organs)

        progress("Finding and measuring lesions")
        tumour = find_tumour(study, ct, organs, models)
        structures, references = anatomy.structures.result(), measured.result()
        body = BodyMap.of(study.pet, ct, structures)
        if is_liver_diseased(body, table):
            references = References(liver=None, blood_pool=references.blood_pool)
        cautions = aside.submit(find_cautions, study, ct, organs, references)
        identity = aside.submit(_identity, as_read, ct, organs, references, models)
        search = search_body(
            study, body, tumour, mip_marks.result(), table, settings.min_volume_ml, given
        )
        result, labels = measured_result(
            study, search.listed, settings, references, body.atlas, mask
        )
    alerts = alerts_of(identity.result(), [*search.cautions, *cautions.result()])
    searched = {
        "dismissed": tuple(search.dismissed),
        "alerts": (*alerts, *result.alerts),
        "identity": identity.result(),
        "is_searched": True,
        "lesion_model": model.name if model else None,
    }
    result = _with_source(result, anatomy).model_copy(update=searched)
    return FullAnalysis(result, study, structures, labels, search)


@one_blas_thread()
def _measured_only(
    study: PetStudy,
    mask: Mask,
    models: Models,
    settings: LesionSettings,
    organ_labels: Volume | None,
    on_patch: "OnPatch",
) -> Analysis:
    """The analysis of a mask on a PET that cannot be searched. A CT still gives sites."""
    study, listed = _smoothed(study, settings), given_by_mask(mask).outlines
    if not isinstance(study, Study):
        if organ_labels:
            cause = "Organ labels are checked against the CT, and this study has none."
            raise RefusalError(cause, "Leave {field} out.", "not_applicable", "organs")
        result, labels = measured_result(study, listed, settings, NO_REFERENCES, None, mask)
        blank = labels.with_array(np.zeros(labels.grid.shape, np.uint8)).upright()
        return Analysis(result, study, blank, labels)
    _check_overlap(study)
    with ThreadPoolExecutor(1) as aside:
        anatomy = StudyAnatomy.of(study, organ_labels, models, aside, on_patch)
        references = measure_references(study.pet.upright(), anatomy.organs)
    atlas = Atlas(anatomy.structures.result(), anatomy.ct)
    result, labels = measured_result(study, listed, settings, references, atlas, mask)
    return Analysis(_with_source(result, anatomy), study, atlas.structures, labels)


def _with_source(result: Result, anatomy: StudyAnatomy) -> Result:
    notes = (*result.notes, *anatomy.notes)
    return result.model_copy(update={"versions": anatomy.versions, "notes": notes})


def _identity(
    study: Study, ct: Volume, organs: Volume, references: References, models: Models
) -> Identity:
    headers = (frames[0] if frames else None for frames in (study.pet_frames, study.ct_frames))
    evidence = evidence_in_scan(study.pet, ct, models, measure_chest(ct, organs, study.ct.grid))
    uptake = _uptake(references, study.suv)
    return judge(evidence, Recorded.of(study.info), check_headers(*headers), uptake)


def _check_overlap(study: Study) -> None:
    lows, highs = zip(study.pet.grid.bounds_mm, study.ct.grid.bounds_mm, strict=True)
    if (np.minimum(*highs) <= np.maximum(*lows)).any():
        raise RefusalError(
            "The PET does not reach any part of the CT.",
            "Give a PET and a CT of one scan, which share their coordinates.",
            "conflict",
        )
