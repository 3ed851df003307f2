"""What the worker process does. A job writes only to its own folder, and never to the database."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from photopeak import pipeline
from photopeak.errors import RefusalError
from photopeak.findings import Analysis, Result, Review
from photopeak.follow_up import SAME_PATIENT, BodyShape, Timepoint, check_same_patient, register
from photopeak.imaging import (
    MissingSeriesError,
    OtherTracerError,
    ReadOptions,
    Series,
    Study,
    read_chosen_study,
    read_dicom_study,
    resample_labels,
    series_under,
)
from photopeak.models import open_models
from photopeak.reporting import Edition, write_comparison, write_dicom, write_outputs, write_signed
from photopeak.server.fields import explained
from photopeak.server.jobs.choice import Choice, SeriesEntry, check_still_answered
from photopeak.server.logs import log
from photopeak.server.settings import AnalysisSettings
from photopeak.server.storage.alignments import Alignment
from photopeak.server.storage.images import as_received
from photopeak.server.storage.store import flush
from photopeak.server.storage.versions import Input, Version
from photopeak.server.storage.viewer import open_viewer, save_images, save_mips, save_viewer

_WHOSE = (
    *("PatientName", "PatientID", "PatientSex", "PatientBirthDate", "PatientAge"),
    *("PatientWeight", "PatientSize", "AccessionNumber", "StudyInstanceUID"),
)
_in_hand: dict[str, Analysis] = {}
"""The last analysis, by its digest, until its files are written."""


@dataclass(frozen=True)
class Outcome:
    kind: Literal["new", "unchanged", "incomplete", "refused", "not_applicable"]
    series: list[SeriesEntry]
    message: str = ""
    field: str | None = None
    """The correction that would settle `message`."""
    made: tuple[Input, Result] | None = None


def warm_up(models: Path | None) -> None:
    import photopeak.reporting.dicom.export  # noqa: F401 (it loads highdicom)

    opened = open_models(models)
    opened.start_loading([*opened.tasks, SAME_PATIENT])


def analyse(
    images: Path,
    out: Path,
    options: ReadOptions,
    basis: list[SeriesEntry],
    site: AnalysisSettings,
    last: Input | None,
    forced: bool,
) -> Outcome:
    """What came of it. `basis` is what the study held when a reader gave the `options`."""
    _in_hand.clear()
    entries: list[SeriesEntry] = []
    try:
        if not any(images.glob("*")):
            raise MissingSeriesError("The study has no PET or CT series.", "Send the whole study.")
        with series_under(as_received(images)) as series:
            choice = Choice(series)
            try:
                named = choice.make(options, site, last.options if last else None)
            finally:
                entries = choice.entries
            check_still_answered(options, basis, entries)
            (models := open_models(site.models)).start_loading()
            study = _as_the_server_read_it(read_chosen_study(series, named), entries)
        with ThreadPoolExecutor(1) as aside:
            digest = aside.submit(_digest, study)
            if last and not forced and last.digest == digest.result():
                return Outcome("unchanged", entries)
            images_saved = aside.submit(save_images, study, out)
            analysis = pipeline.analyse_study(study, models)
    except MissingSeriesError as refusal:
        remedy = "Send what is missing, and it will be analysed."
        return Outcome("incomplete", entries, f"{refusal.cause} {remedy}")
    except OtherTracerError as refusal:
        return Outcome("not_applicable", entries, refusal.cause, refusal.field)
    except RefusalError as refusal:
        return Outcome("refused", entries, explained(refusal), refusal.field)
    save_viewer(analysis, out, images_saved.result())
    flush(out)
    _in_hand[digest.result()] = analysis
    source = Input(options=named, digest=digest.result())
    return Outcome("new", entries, made=(source, analysis.result))


def write_files(images: Path, version_folder: Path, version: Version, out: Path) -> None:
    """The automatic result's files, which nobody need wait for before they read the study."""
    analysis = _in_hand.pop(version.input.digest, None)
    analysis = analysis or _read_again(images, version_folder, replace(version, review=Review()))
    out.mkdir()
    save_mips(analysis.study, out)
    write_outputs(analysis, out)
    try:
        write_dicom(analysis, out)
    except OSError:
        raise
    except Exception:  # The study can still be read, and exporting it will say what is wrong.
        log.exception("Could not write an automatic result as DICOM.")
    flush(out)


def align(prior_folder: Path, folder: Path, models: Path | None, _out: Path) -> Alignment:
    """The same-patient check and the registration."""
    with _letting_go():
        canvases = [open_viewer(one).canvas for one in (prior_folder, folder)]
        shapes = [BodyShape(one.organs, one.pet, one.labels(Review())) for one in canvases]
        same_patient = check_same_patient(shapes[0], shapes[1], open_models(models))
        try:
            return Alignment(same_patient, register(*shapes))
        except RefusalError as refusal:
            return Alignment(same_patient, problem=refusal.cause)


def export(
    images: Path,
    version_folder: Path,
    version: Version,
    edition: Edition,
    prior: tuple[Path, Version] | None,
    out: Path,
) -> None:
    """`version` is as it was signed. `prior` has its folder, if it is still as it was then."""
    analysis = replace(_read_again(images, version_folder, version), result=version.result)
    out.mkdir()
    write_signed(analysis, version.review, out, edition)
    comparison = version.link and version.link.comparison
    if comparison and prior:
        with _letting_go():
            viewer = open_viewer(prior[0])
            then = viewer.timepoint(prior[1].automatic, prior[1].review)
            now = Timepoint.of(replace(analysis, result=version.reviewed))
            write_comparison(comparison, replace(then, ct=viewer.ct_in_hu), now, out)
    elif comparison:
        (out / "comparison.json").write_text(comparison.model_dump_json(indent=2) + "\n", "utf-8")
    flush(out)


def _read_again(images: Path, version_folder: Path, version: Version) -> Analysis:
    """With the review's outlines."""
    study = read_dicom_study(as_received(images), version.input.options)
    if _digest(study) != version.input.digest:
        raise RefusalError("The images are no longer those that were analysed.", "Run it again.")
    with _letting_go():
        canvas = open_viewer(version_folder).canvas
        labels = resample_labels(canvas.labels(version.review), study.pet.grid)
    return Analysis(version.automatic, study, canvas.organs, labels)


@contextmanager
def _letting_go() -> Iterator[None]:
    """Windows deletes no file that this process keeps mapped."""
    try:
        yield
    finally:
        open_viewer.cache_clear()


def _as_the_server_read_it(study: Study, entries: list[SeriesEntry]) -> Study:
    """It was read as if a command line had named its series, and given any corrections."""
    passed_over = tuple(f"{one.name}: {one.passed_over}" for one in entries if one.passed_over)
    inputs = tuple(
        replace(one, source="a reader's correction") if one.supplied else one
        for one in study.suv.inputs
    )
    return replace(
        study,
        info=replace(study.info, passed_over=passed_over),
        suv=replace(study.suv, inputs=inputs),
    )


def _digest(study: Study) -> str:
    """Of the voxels and of whose they are, and of nothing that a later release may reword."""
    digest = hashlib.sha256()
    for volume, frames in ((study.pet, study.pet_frames), (study.ct, study.ct_frames)):
        texts = [frame.text("SOPInstanceUID") for frame in frames]
        texts += map(Series("", list(frames[:1])).text, _WHOSE)
        digest.update(json.dumps([texts, (volume.grid.affine.round(3) + 0.0).tolist()]).encode())
        digest.update(volume.array.ravel().data)
    return digest.hexdigest()
