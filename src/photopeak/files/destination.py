"""Where a job's files go, and what becomes of the files that are already there."""

import hashlib
import os
import stat
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from photopeak.errors import RefusalError, refusing_unwritable
from photopeak.files.ledger import (
    LEDGER,
    Written,
    digest_of,
    encoded,
    is_inside,
    key_ids_in,
    read_ledger,
)
from photopeak.files.workspace import alone_in, patiently


class SetAsideWarning(UserWarning):
    """The file at `path` was in an output's way, and is now at `kept_as`."""

    def __init__(self, path: Path, kept_as: Path, was_edited: bool) -> None:
        super().__init__(path, kept_as, was_edited)
        self.path, self.kept_as, self.was_edited = path, kept_as, was_edited

    def __str__(self) -> str:
        why = "was changed since it was written" if self.was_edited else "may hold your work"
        return f"{self.path.name} {why}, and is kept as {self.kept_as}"


def check_same_key(folder: Path, found: Collection[str], key_id: str, field: str = "out") -> None:
    """Refuses to mix pseudonymised outputs with identified ones, or with those of another key."""
    if others := set(found) - {key_id}:
        kind = "pseudonymised" if not key_id else "another key's" if any(others) else "identified"
        also = "Give the key that they were made with, or choose" if any(others) else "Choose"
        cause = f"{folder} holds {kind} outputs, which must not mix with these."
        raise RefusalError(cause, f"{also} another {{field}}.", "occupied", field)


@dataclass(frozen=True)
class Destination:
    """A folder, and the job that writes to it.

    A run replaces or deletes the unchanged files of the same job and subject. Any other file in
    its way is set aside if the folder is the job's own, and otherwise the run is refused.
    """

    folder: Path
    job: str
    """Its kind, such as "analysis". A folder holds each job's files for one subject only."""
    subject: str = ""
    """What it worked on, such as a study's fingerprint."""
    is_own: Callable[[], bool] = lambda: False
    """Whether the folder is this job's and subject's, whatever its ledger says or lacks."""
    unrecorded: Mapping[str, str] = field(default_factory=dict)
    """Earlier outputs that the ledger may lack, each with its SHA-256, or "" if that is unknown."""
    inputs: Collection[Path] = ()
    """Files that must stay where they are."""
    argument: str = "out"
    """The field that chose the folder, for refusals."""
    notify: Callable[[SetAsideWarning], object] = warnings.warn
    key_id: str = ""
    """Of the key that pseudonymises the outputs. A folder holds those of one key, or of none."""

    def check(self, *names: str) -> None:
        """Refuses, before the work is done, what writing files of these names would refuse."""
        with alone_in(self.folder, self.argument), refusing_unwritable(self.folder, self.argument):
            self._in_the_way(names, read_ledger(self.folder) or {})

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """An empty folder, whose files become the job's outputs once the block has ended well."""
        with (
            alone_in(self.folder, self.argument) as scratch,
            refusing_unwritable(self.folder, self.argument),
        ):
            (stage := scratch / "new").mkdir()
            yield stage
            set_aside = self._commit(stage, scratch)
        for warning in set_aside:
            self.notify(warning)

    @property
    def _owner(self) -> tuple[str, str]:
        return self.job, hashlib.sha256(self.subject.encode(errors="replace")).hexdigest()[:16]

    def _in_the_way(self, names: Collection[str], ledger: Mapping[str, Written]) -> list[str]:
        """The files that must make way: those of these names, and the job's earlier ones."""
        check_same_key(self.folder, key_ids_in(self.folder), self.key_id, self.argument)
        for above in self.folder.resolve().parents[:2]:  # It would be shared with those.
            with suppress(OSError):
                check_same_key(above, key_ids_in(above) - {""}, self.key_id, self.argument)
        earlier = [name for name, written in ledger.items() if written.job == self.job]
        wanted = dict.fromkeys([*names, *earlier, *filter(is_inside, self.unrecorded)])
        present = [name for name in wanted if os.path.lexists(self.folder / name)]
        inputs = {path.resolve() for path in self.inputs}
        for path in (self.folder / name for name in present):
            if path.is_dir():
                raise self._occupied(f"{path} is a folder, where a file must go.")
            if path.resolve() in inputs:
                raise self._occupied(f"{path} is an input, and an output would replace it.")
        others = [name for name in present if name in ledger and ledger[name][:2] != self._owner]
        if not any(written[:2] == self._owner for written in ledger.values()):
            others = present
        if others and not self.is_own():
            raise self._occupied(
                f"{self.folder / others[0]} exists, and is not an earlier output of the same work."
            )
        return present

    def _occupied(self, cause: str) -> RefusalError:
        advice = "Choose another {field}, or move that away."
        return RefusalError(cause, advice, "occupied", self.argument)

    def _commit(self, stage: Path, scratch: Path) -> list[SetAsideWarning]:
        """After a kill at any step, the ledger knows every output, and old and new never mix."""
        folder, stored = self.folder, read_ledger(self.folder)
        ledger = stored or {}
        # Records come last and leave first, so that one says that its job's files are all there.
        staged = sorted(stage.rglob("*"), key=lambda path: (path.suffix == ".json", path))
        new = {p.relative_to(stage).as_posix(): digest_of(p) for p in staged if p.is_file()}
        outdated, set_aside = self._sorted_out(new, ledger)
        if stored is None:
            set_aside.insert(0, self._set_aside(LEDGER, digest_of(folder / LEDGER), True))

        after = {name: written for name, written in ledger.items() if written.job != self.job}
        after |= {
            name: Written(*self._owner, [digest], self.key_id) for name, digest in new.items()
        }
        during = ledger | after
        for name, digest in outdated.items():
            during[name] = Written(*self._owner, [digest, new.get(name, digest)], self.key_id)
        for name, entries in (("before", ledger), ("during", during), ("after", after)):
            (scratch / name).write_bytes(encoded(entries))

        with ExitStack() as undo:

            def move(source: Path, target: Path, output: Path) -> None:
                with refusing_unwritable(output, self.argument):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    patiently(lambda: source.replace(target))
                undo.callback(target.replace, source)

            if stored is None:
                move(set_aside[0].path, set_aside[0].kept_as, folder)
            patiently(lambda: (scratch / "during").replace(folder / LEDGER))
            if stored:
                undo.callback((scratch / "before").replace, folder / LEDGER)
            else:
                undo.callback((folder / LEDGER).unlink)
            # A lone file, such as a checkpoint, is replaced in one step and is never absent.
            leaving = [name for name in outdated if list(new) != [name]]
            for number, name in enumerate(sorted(leaving, key=lambda n: not n.endswith(".json"))):
                move(folder / name, scratch / f"old-{number}", folder / name)
            for kept in set_aside[stored is None :]:
                move(kept.path, kept.kept_as, kept.path)
            for name in new:
                move(stage / name, folder / name, folder / name)
            undo.pop_all()
        patiently(lambda: (scratch / "after").replace(folder / LEDGER))
        return set_aside

    def _sorted_out(
        self, new: Mapping[str, str], ledger: Mapping[str, Written]
    ) -> tuple[dict[str, str], list[SetAsideWarning]]:
        """The files that may go, with their digests; and those that must be kept."""
        outdated, set_aside = {}, []
        for name in self._in_the_way(new, ledger):
            path, written = self.folder / name, ledger.get(name)
            with refusing_unwritable(path, self.argument):
                digest = digest_of(path)
            own = written.sha256 if written and written[:2] == self._owner else []
            known = list(filter(None, [*own, self.unrecorded.get(name)]))
            # Making a link, or protecting a file from writing, is a change too.
            mode = path.lstat().st_mode
            if digest in (*known, new.get(name)) and stat.S_ISREG(mode) and mode & stat.S_IWUSR:
                outdated[name] = digest
            else:
                set_aside.append(self._set_aside(name, digest, bool(known)))
        return outdated, set_aside

    def _set_aside(self, name: str, digest: str, was_edited: bool) -> SetAsideWarning:
        """As lesions-edited-1a2b3c4d.nii.gz, so that the same programs still open it."""
        path = PurePosixPath(name)
        ending = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
        stem = f"{path.name.removesuffix(ending)}-{'edited' if was_edited else 'kept'}-{digest[:8]}"
        # Out of a subfolder, where a second copy of an image would spoil its series.
        top, *below = path.parent.parts or [""]
        home = self.folder.joinpath(top and f"{top}-kept", *below)
        choices = (home / f"{stem}{f'-{n}' if n > 1 else ''}{ending}" for n in count(1))
        kept_as = next(choice for choice in choices if not os.path.lexists(choice))
        return SetAsideWarning(self.folder / name, kept_as, was_edited)
