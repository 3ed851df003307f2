"""Patients as MIPs from a DICOM archive, labelled by their headers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from photopeak.cohorts.mips.cases import MipCase, MipCohort
from photopeak.cohorts.mips.table import read_mip_table
from photopeak.errors import RefusalError, refusing_unwritable, shown_name
from photopeak.identity.landmarks import find_trunk
from photopeak.identity.verdicts import Recorded, obstacle
from photopeak.identity.weight import physical_weight_kg
from photopeak.imaging.dicom.archive import ArchivedStudy, find_studies
from photopeak.imaging.dicom.reading import read_body_scan
from photopeak.imaging.mips import PIXEL_MM, Mip, flat, frontal_mip, turned_mips
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.study import fingerprint_of
from photopeak.models.store import Model, load_model
from photopeak.version import VERSION

Progress = Callable[[str], None]


def read_mip_cohort(
    data: Path,
    angles_degrees: Sequence[float],
    cache: Path,
    models: Path | None = None,
    progress: Progress = lambda _stage: None,
) -> MipCohort:
    """A table, whose MIPs are frontal; or an archive, whose MIPs are made once and cached."""
    if data.is_file() and data.suffix.lower() != ".zip" and data.name.upper() != "DICOMDIR":
        return read_mip_table(data)
    progress("Finding the studies")
    studies, left_out = find_studies(data), []
    cases: dict[str, MipCase] = {}
    landmarks = load_model("landmarks", models)
    for number, study in enumerate(studies, 1):
        progress(f"Projecting study {number} of {len(studies)}")
        patient = study.patient_id or study.uid
        try:
            # Only a scan of the whole trunk has a weight. Until one comes, any scan stands in.
            if patient in cases and cases[patient].physical_weight_kg:
                raise RefusalError("An earlier scan of this patient is used.", "")
            case = _case(study, patient, angles_degrees, cache, landmarks)
            if earlier := cases.get(patient):
                left_out.append((earlier.id, "It shows too little, and a later scan is used."))
            cases[patient] = case
        except RefusalError as refusal:
            left_out.append((shown_name(study.uid or str(study.files)), refusal.cause))
    if not cases:
        raise RefusalError(
            f"{data} holds no usable FDG PET. {left_out[0][1] if left_out else ''}".strip(),
            "Give a folder of DICOM studies, or the file of a table of MIPs.",
        )
    return MipCohort(list(cases.values()), tuple(angles_degrees), left_out)


def _case(
    study: ArchivedStudy, patient: str, angles: Sequence[float], cache: Path, landmarks: Model
) -> MipCase:
    key = fingerprint_of(study.uid, study.signature, str(angles), landmarks.card.version, VERSION)
    path = cache / f"{key}.npz"
    if not path.exists():
        _project(study, angles, landmarks, path)
    with np.load(path) as stored:
        labels = json.loads(stored["labels"].item())
    labels["recorded"] = Recorded(**labels["recorded"])
    return MipCase(id=study.uid, patient=patient, views=partial(_cached_views, path), **labels)


def _project(study: ArchivedStudy, angles: Sequence[float], landmarks: Model, path: Path) -> None:
    scan = read_body_scan(study.files, ReadOptions(), with_ct=False)
    if scan.other_tracer:
        raise RefusalError(scan.other_tracer, "")
    frontal, info = frontal_mip(scan.pet), scan.info
    trunk, weight_kg = find_trunk(frontal, landmarks.network), None
    if trunk and not obstacle("weight", frontal, trunk):
        weight_kg = physical_weight_kg(scan.pet, None, frontal, trunk)
    labels = {
        "fingerprint": info.fingerprint[:12],
        "recorded": asdict(Recorded.of(info)),
        "scanner": info.scanner,
        "physical_weight_kg": weight_kg,
    }
    views = [mip.pixels for mip in (frontal, *turned_mips(scan.pet, angles[1:]))]
    with refusing_unwritable(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial.npz")
        np.savez(unfinished, views=np.array(views, np.float16), labels=json.dumps(labels))
        unfinished.replace(path)


def _cached_views(path: Path) -> list[Mip]:
    with np.load(path) as stored:
        views = stored["views"].astype(np.float32)
    return [Mip(view, flat(view, PIXEL_MM, PIXEL_MM).grid) for view in views]
