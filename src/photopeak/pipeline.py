"""The one pipeline, for the command line, Python, the batch and the server."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from photopeak.anatomy import (
    given_organs,
    given_structures,
    is_lung,
    segment_anatomy,
    segment_organs,
    working_ct,
)
from photopeak.detection import (
    BodyMap,
    DecisionTable,
    Given,
    Search,
    checked_drawing,
    find_cautions,
    find_tumour,
    is_liver_diseased,
    mark_mip,
    measure_findings,
    search_body,
)
from photopeak.detection import drawn_lesions as outlines_in
from photopeak.errors import RefusalError
from photopeak.findings import (
    Analysis,
    Doubt,
    LesionSettings,
    Result,
    ScanRange,
    Statement,
    alerts_of,
)
from photopeak.identity import (
    Chest,
    Evidence,
    Identity,
    Recorded,
    Uptake,
    check_headers,
    evidence_in_scan,
    judge,
    measure_chest,
)
from photopeak.imaging import (
    Acquisition,
    BodyScan,
    NiftiPair,
    ReadOptions,
    Source,
    Study,
    StudyInfo,
    SuvDerivation,
    Volume,
    nifti_pair_in,
    read_body_scan,
    read_dicom_study,
    read_nifti,
    read_nifti_study,
    series_under,
    smoothed,
)
from photopeak.models import Models
from photopeak.quantify import Delineation, References, measure_references
from photopeak.workers import one_blas_thread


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
    once_read: Callable[[Study], Study] = lambda study: study,
    progress: Callable[[str], None] = lambda _stage: None,
) -> FullAnalysis:
    """The analysis of a request. `once_read` may refuse or annotate the study before the work."""
    models.start_loading()
    progress("Reading the study")
    organs, mask = (read_nifti(path) if path else None for path in (request.organs, request.mask))
    return analyse_study(
        once_read(_read(request.source, request.options)),
        models,
        request.settings,
        organ_labels=organs,
        drawn_lesions=mask,
        progress=progress,
    )


def check_scan(source: Source, options: ReadOptions, models: Models) -> tuple[StudyInfo, Identity]:
    """Whose a study is said to be, and whether its images fit. It needs no CT, weight or dose."""
    models.start_loading(["landmarks", "identity", "chest"])
    scan = read_body_scan(source, options)
    if scan.other_tracer:
        reason = f"{scan.other_tracer} The check is for FDG."
        evidence, uptake = Evidence.blocked(reason), Uptake(obstacle=reason)
    else:
        chest, uptake = _chest_and_uptake(scan, models)
        evidence = evidence_in_scan(scan.pet, scan.ct, models, chest)
    headers = check_headers(scan.pet_header, scan.ct_header)
    return scan.info, judge(evidence, Recorded.of(scan.info), headers, uptake)


def _chest_and_uptake(scan: BodyScan, models: Models) -> tuple[Chest, Uptake]:
    if scan.ct is None:
        return Chest(), Uptake(obstacle="It takes a CT to find the liver and the blood pool.")
    ct = working_ct(scan.ct)
    organs = segment_organs(ct, models.load("organs").network)
    chest = measure_chest(ct, organs, scan.ct.grid)
    if not (scan.suv and scan.suv.factor and is_lung(organs.array).any()):
        return chest, Uptake()
    pet = scan.pet.with_array(scan.pet.array * scan.suv.factor).upright()
    return chest, _uptake(measure_references(pet, organs), scan.suv)


def _uptake(references: References, suv: SuvDerivation) -> Uptake:
    regions = (references.liver, references.blood_pool)
    liver, blood = (one.suv_mean if one else None for one in regions)
    return Uptake(liver, blood, suv.uptake_minutes)


def _read(source: Source | NiftiPair, options: ReadOptions) -> Study:
    if isinstance(source, Path) and (pair := nifti_pair_in(source)) and not _has_dicom_pet(source):
        source = pair
    if not isinstance(source, NiftiPair):
        return read_dicom_study(source, options)
    if source.ct is None:
        raise RefusalError(f"{source.pet} has no CT beside it.", "Add it, as ct.nii.gz.", "missing")
    return read_nifti_study(source.pet, source.ct, options)


def _has_dicom_pet(folder: Path) -> bool:
    """Such a PET outranks volumes that were written beside it, since it has its headers."""
    with suppress(RefusalError), series_under(folder) as series:
        return any(one.modality == "PT" for one in series)
    return False


@one_blas_thread()
def analyse_study(
    study: Study,
    models: Models,
    settings: LesionSettings = LesionSettings(),
    *,
    organ_labels: Volume | None = None,
    drawn_lesions: Volume | None = None,
    progress: Callable[[str], None] = lambda _stage: None,
) -> FullAnalysis:
    """The analysis of a study in memory. `drawn_lesions`, on the PET's grid, are its lesions."""
    given = None
    if drawn_lesions is not None:
        drawing = checked_drawing(drawn_lesions, study.pet.grid)
        outlines = outlines_in(drawing, study.pet.upright().grid)
        given = Given(outlines, Doubt.LEFT_OUT_OF_MASK.stated())
        settings = replace(settings, delineation=Delineation.NETWORK, is_edited=True)
    _check_overlap(study)
    if settings.smooth_mm:
        study = replace(study, pet=smoothed(study.pet, settings.smooth_mm))
    table = models.table(DecisionTable)
    progress("Outlining the organs")
    ct, versions = working_ct(study.ct), models.versions
    with ThreadPoolExecutor(1) as aside:  # Most of the search uses only one core.
        mip_marks = aside.submit(mark_mip, study.pet, models)
        if organ_labels is None:
            organs = segment_organs(ct, models.load("organs").network)
            anatomy = aside.submit(segment_anatomy, ct, models.load("anatomy").network, organs)
        else:
            organs, numbering = given_organs(organ_labels, ct)
            anatomy = aside.submit(given_structures, organ_labels, numbering, ct, models)
            versions["organs"] = f"supplied ({numbering} labels)"
        measured = aside.submit(measure_references, study.pet.upright(), organs)

        progress("Finding and measuring lesions")
        tumour = find_tumour(study, ct, organs, models)
        body, references = BodyMap.of(study.pet, ct, anatomy.result()), measured.result()
        if is_liver_diseased(body):
            references = References(liver=None, blood_pool=references.blood_pool)
        cautions = aside.submit(find_cautions, study, ct, organs, references)
        identity = aside.submit(_identity, study, ct, organs, references, models)
        search = search_body(
            study, body, tumour, mip_marks.result(), table, settings.min_volume_ml, given
        )
        findings, labels = measure_findings(search, study, references, settings.delineation)
    result = Result(
        study=study.info,
        findings=tuple(findings),
        dismissed=tuple(search.dismissed),
        alerts=alerts_of(identity.result(), [*search.cautions, *cautions.result()]),
        scan_range=_scan_range(body),
        references=references,
        identity=identity.result(),
        suv=study.suv,
        acquisition=Acquisition.of(study),
        repairs=study.repairs,
        notes=study.notes,
        settings=settings,
        versions=versions,
    )
    return FullAnalysis(result, study, anatomy.result(), labels, search)


def _identity(
    study: Study, ct: Volume, organs: Volume, references: References, models: Models
) -> Identity:
    headers = (frames[0] if frames else None for frames in (study.pet_frames, study.ct_frames))
    evidence = evidence_in_scan(study.pet, ct, models, measure_chest(ct, organs, study.ct.grid))
    uptake = _uptake(references, study.suv)
    return judge(evidence, Recorded.of(study.info), check_headers(*headers), uptake)


def _scan_range(body: BodyMap) -> Statement:
    low, high = body.pet_span_mm
    bottom, top = (body.atlas.bearings.level_at(z).value for z in (low, high))
    wording = ScanRange.WITHIN if top == bottom else ScanRange.BETWEEN
    return wording.stated(length_cm=round(float(high - low) / 10, 1), top=top, bottom=bottom)


def _check_overlap(study: Study) -> None:
    lows, highs = zip(study.pet.grid.bounds_mm, study.ct.grid.bounds_mm, strict=True)
    if (np.minimum(*highs) <= np.maximum(*lows)).any():
        raise RefusalError(
            "The PET does not reach any part of the CT.",
            "Give a PET and a CT of one scan, which share their coordinates.",
            "conflict",
        )
