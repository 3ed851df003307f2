"""The job of one study: its analysis, or only its identity check."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from photopeak.batch.finding import FoundStudy
from photopeak.batch.jobs import Entry, Job, Writer
from photopeak.batch.masks import mask_digests
from photopeak.errors import RefusalError
from photopeak.findings import Analysis, Result
from photopeak.imaging import NiftiPair, PetStudy, ReadOptions, StudyInfo, read_nifti, write_nifti
from photopeak.pseudonyms import pseudonymised, pseudonymised_identity, pseudonymised_info

if TYPE_CHECKING:
    from photopeak.pipeline import Request

STUDIES = "studies"
_LABEL_MAPS = {"organs": ".photopeak-anatomy.nii.gz", "labels": ".photopeak-findings.nii.gz"}
"""An analysis's own, for a later comparison. The visible ones hold less, and may be edited."""


@dataclass(frozen=True, eq=False)
class StudyJob(Job):
    KIND, RESULT = "batch study", "result.json"

    study: FoundStudy
    options: ReadOptions = ReadOptions()
    mask: Path | None = None
    labels: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return self.plan.out / STUDIES / self.study.name_under(self.plan.key)

    @cached_property
    def info(self) -> StudyInfo:
        """As the tables may show it."""
        return self.study.info_under(self.plan.key)

    @property
    def request(self) -> "Request":
        from photopeak.pipeline import Request

        tracer = self.options.tracer or self.study.info.tracer or None
        return Request(
            source=self.study.source,
            options=replace(self.options, tracer=tracer),
            settings=self.plan.settings,
            mask=self.mask,
            labels=self.labels,
        )

    def inputs(self) -> tuple[str, ...]:
        mask = (self.mask.name, *mask_digests(self.mask), *self.labels) if self.mask else ()
        return self.study.signature, repr((self.study.info, self.options)), *mask

    def work(self) -> Writer:
        from photopeak.pipeline import analyse
        from photopeak.reporting import write_outputs

        plan, is_nifti = self.plan, isinstance(self.study.source, NiftiPair)
        if plan.identity_only:
            entry = self._checked()
            return lambda _stage: entry
        analysis = analyse(self.request, plan.models, self._named)
        kept = pseudonymised(analysis, plan.key) if plan.key else analysis

        def write(stage: Path) -> Entry:
            write_outputs(kept, stage, dicom=plan.dicom and not is_nifti, volumes=plan.volumes)
            for part, name in _LABEL_MAPS.items():
                write_nifti(getattr(kept, part), stage / name)
            return Entry()

        return write

    def stored_analysis(self) -> Analysis:
        """The analysis that it made before. Its images are read again, and no network runs."""
        from photopeak.pipeline import read_study

        study = read_study(self.request)
        organs, labels = (read_nifti(self.folder / name) for name in _LABEL_MAPS.values())
        result = Result.load(self.folder / self.RESULT)
        return Analysis(result, study, organs, study.pet.with_array(labels.array))

    def _named(self, study: PetStudy) -> PetStudy:
        """NIfTI records no patient or date, so they are those that the batch has for it."""
        if not isinstance(self.study.source, NiftiPair):
            return study
        known = self.study.info
        info = replace(study.info, patient_id=known.patient_id, study_uid=known.study_uid)
        return replace(study, info=replace(info, date=known.date))

    def _checked(self) -> Entry:
        from photopeak.pipeline import check_scan

        if isinstance(self.study.source, NiftiPair):
            cause = "NIfTI has no header to check."
            raise RefusalError(cause, "A full batch checks the values supplied.", "not_applicable")
        info, identity = check_scan(self.study.source, self.options, self.plan.models)
        if key := self.plan.key:
            info, identity = pseudonymised_info(info, key), pseudonymised_identity(identity)
        return Entry(study=info, identity=identity)
