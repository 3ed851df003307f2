"""One piece of a batch's work: whether it is due, running it in a worker, and what is kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import ValidationError

from photopeak.batch.given import column_for
from photopeak.errors import RefusalError, check_format, shown_name
from photopeak.files import Destination, SetAsideWarning, digest_of, stored_value
from photopeak.findings import LesionSettings
from photopeak.identity import Identity
from photopeak.imaging import StudyInfo, fingerprint_of
from photopeak.models import Models
from photopeak.pseudonyms import Key, own_refusal
from photopeak.records import Record

ENTRY = "batch.json"
_MASK = "lesions.nii.gz"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What all of a batch's jobs share. Its `repr` is what could change their outputs."""

    archive: Path = field(repr=False)
    out: Path = field(repr=False)
    models: Models = field(repr=False)
    versions: dict[str, str]
    """Of the program and the models, which each worker must have too."""
    identity_only: bool = False
    dicom: bool = False
    volumes: bool = False
    settings: LesionSettings = LesionSettings()
    key: Key | None = None

    @property
    def key_id(self) -> str:
        return self.key.id if self.key else ""


class Entry(Record):
    """A job's `batch.json`, which is written together with its outputs."""

    format_version: Literal[1] = 1
    key: str = ""
    """The job's stamp."""
    key_id: str = ""
    """Of the key that pseudonymised it, if one did."""
    status: Literal["done", "refused", "failed"] = "done"
    reason: str = ""
    files: tuple[str, ...] = ()
    result_digest: str = ""
    mask_digest: str = ""
    """With these two, a changed result or mask is known even in a folder that has no ledger."""
    study: StudyInfo | None = None
    """These two stand here when only identity was checked, and there is no result.json."""
    identity: Identity | None = None


Writer = Callable[[Path], Entry]
"""Writes a job's outputs to an empty folder, and gives what else is to be kept."""


@dataclass(frozen=True)
class Finished:
    """What a worker hands back."""

    entry: Entry
    set_aside: list[SetAsideWarning] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Job(ABC):
    """It holds paths, never images, so it is cheap to send to another machine."""

    KIND: ClassVar[str]
    RESULT: ClassVar[str]
    """The output that the tables are made from."""

    plan: Plan

    @property
    @abstractmethod
    def folder(self) -> Path: ...

    @abstractmethod
    def inputs(self) -> tuple[str, ...]:
        """What could change its outputs, beside the plan."""

    @abstractmethod
    def work(self) -> Writer:
        """How to write what it has worked out."""

    @cached_property
    def stamp(self) -> str:
        stamp = fingerprint_of(repr(self.plan), *self.inputs())
        # Without the key, a guess at the files' names could be checked against it.
        return self.plan.key.code("job", stamp, len(stamp)) if self.plan.key else stamp

    def stored_entry(self) -> Entry | None:
        path = self.folder / ENTRY
        try:
            return Entry.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            check_format(path, stored_value(path, "format_version"), 1)
            return None

    def current_entry(self) -> Entry | None:
        """The stored entry, unless the job must be redone. A failure may not repeat, so it is."""
        entry = self.stored_entry()
        if entry is None or entry.key != self.stamp or entry.status == "failed":
            return None
        if entry.files and digest_of(self.folder / self.RESULT) != entry.result_digest:
            return None
        return entry if all((self.folder / name).is_file() for name in entry.files) else None

    def unmeasured(self, status: Literal["refused", "failed"], reason: str) -> Finished:
        """An entry with this reason, which takes the place of the job's earlier outputs."""
        entry = Entry(status=status, reason=shown_name(reason))
        # If they cannot be replaced, as when one is open, they stay due and are in no table.
        with suppress(RefusalError):
            return self.store(lambda: lambda _stage: entry)
        return Finished(entry)

    def store(self, work: Callable[[], Writer]) -> Finished:
        stamp = self.stamp  # Before the work, during which an input may change.
        write = work()
        set_aside: list[SetAsideWarning] = []
        with replace(self.destination(), notify=set_aside.append).staged() as stage:
            entry = write(stage).model_copy(
                update={
                    "key": stamp,
                    "key_id": self.plan.key_id,
                    "files": tuple(sorted(path.name for path in stage.iterdir())),
                    "result_digest": digest_of(stage / self.RESULT),
                    "mask_digest": digest_of(stage / _MASK),
                }
            )
            (stage / ENTRY).write_text(entry.model_dump_json(indent=2) + "\n", "utf-8")
        return Finished(entry, set_aside)

    def destination(self) -> Destination:
        """The folder bears the study's name, so it is the job's own."""
        earlier, folder = {}, self.folder
        if entry := self.stored_entry():
            digests = {self.RESULT: entry.result_digest, _MASK: entry.mask_digest}
            earlier = {name: digests.get(name, "") for name in entry.files}
        key_id = self.plan.key_id
        return Destination(folder, self.KIND, folder.name, lambda: True, earlier, key_id=key_id)


def run_job(job: Job) -> Finished:
    """The job's entry, with whatever is wrong with its study. Only the batch's own faults raise."""
    plan = job.plan
    if plan.models.versions != plan.versions or not plan.archive.exists():
        raise RefusalError(
            "A worker has other versions of Photopeak or its models, or cannot see the archive.",
            "Give every machine the same installation, and the same paths.",
            "conflict",
        )
    job.destination().check()
    try:
        return job.store(job.work)
    except RefusalError as refusal:
        # A full disk or a denied file is the machine's fault, and is worth another try.
        can_pass = refusal.code in ("unavailable", "occupied")
        can_pass |= bool(getattr(refusal.__context__, "errno", None))
        told = own_refusal(refusal) if plan.key else refusal
        reason = f"{told.cause} {told.remedy_naming(column_for)}"
        return job.unmeasured("failed" if can_pass else "refused", reason)
    except Exception as error:
        details = "the details are withheld." if plan.key else error
        return job.unmeasured("failed", f"{type(error).__name__}: {details}")
