"""The job of one study: its analysis, or only its identity check."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from photopeak.batch.finding import FoundStudy
from photopeak.batch.jobs import Entry, Job, Writer
from photopeak.batch.masks import mask_digests
from photopeak.errors import RefusalError
from photopeak.files import digest_of
from photopeak.imaging import NiftiPair, PetStudy, ReadOptions, StudyInfo, fingerprint_of
from photopeak.pseudonyms import pseudonymised, pseudonymised_identity, pseudonymised_info

if TYPE_CHECKING:
    from photopeak.pipeline import Request

STUDIES = "studies"
LABEL_MAPS = ("lesions.nii.gz", "review_foci.nii.gz", "organs.nii.gz")


def labels_digest(folder: Path) -> str:
    return fingerprint_of(*(digest_of(folder / name) for name in LABEL_MAPS))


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
            return Entry(labels_digest=labels_digest(stage))

        return write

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
