"""Frames grouped into series by their headers, never by folder or name."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.elements import HeaderParser
from photopeak.imaging.dicom.files import File
from photopeak.imaging.dicom.frames import Frame, Reject, frames_or_reject
from photopeak.imaging.dicom.header import Header, Key
from photopeak.imaging.dicom.stack import FEWEST_SLICES, Stack, main_stack


@dataclass(eq=False)
class Series:
    uid: str
    frames: list[Frame]
    damaged: list[Reject] = field(default_factory=list)
    """Damaged files that are of this series, or that do not say which they are of."""

    @cached_property
    def modality(self) -> str:
        scans = (frame.scan_modality for frame in self.frames if frame.scan_modality)
        return next(scans, "") or self.text("Modality")

    @property
    def stack(self) -> Stack | None:
        """The largest set of parallel images, if there is one."""
        return self._sorted_out[0]

    @property
    def rejects(self) -> list[Reject]:
        """The files that may have held one of its slices."""
        return [*self._sorted_out[1], *self.damaged]

    @cached_property
    def _sorted_out(self) -> tuple[Stack | None, list[Reject]]:
        return main_stack(self.frames)

    @property
    def header(self) -> Header:
        return self.stack.frames[0] if self.stack else self.frames[0]

    @property
    def name(self) -> str:
        description = self.text("SeriesDescription")
        return f"series {self.number or self.uid}" + (f' "{description}"' if description else "")

    @property
    def number(self) -> str:
        return self.text("SeriesNumber")

    def text(self, key: Key) -> str:
        """For labels and choices, where a garbled value is as good as none."""
        frames = self.stack.frames if self.stack else self.frames
        return frames[0].label(key) or frames[-1].label(key)

    def check_is_whole(self, covers_its_pet: bool = False) -> None:
        """Raises the refusal of a rejected file, unless the series evidently lacks nothing."""
        stack = self.stack
        assert stack is not None
        suspects = [one for one in self.rejects if not _is_spare(one, stack)]
        if not suspects:
            return
        folders = {PurePosixPath(frame.file.name).parent for frame in self.frames}
        near = [
            one
            for one in suspects
            if one.header.label("SeriesInstanceUID") == self.uid
            or PurePosixPath(one.file.name).parent in folders
        ]
        stated = self.header.hint("NumberOfSlices") or 0
        if not stack.holes and stated <= len(stack.places):
            # Only an end can be missing now.
            are_strays = len(near) < FEWEST_SLICES and all(map(_has_no_place, near))
            if stated == len(stack.places) or covers_its_pet or are_strays:
                return
        refusal = (near or suspects)[0].refusal
        raise RefusalError(
            refusal.cause,
            f"{refusal.advice} If that file is no slice of {self.name}, take it out.",
            refusal.code,
        )


def _is_spare(reject: Reject, stack: Stack) -> bool:
    """Whether what can be read of it shows a second copy of a slice that is there."""
    with suppress(RefusalError):
        return stack.holds(np.array(reject.header.numbers("ImagePositionPatient", 3)))
    location = reject.header.hint("SliceLocation")
    locations = {frame.hint("SliceLocation") for frame in stack.frames}
    return location is not None and len(locations) > 1 and location in locations


def _has_no_place(reject: Reject) -> bool:
    label = reject.header.label
    # A header that reads as far as its slope was not cut before its position.
    is_read = reject.is_intact or bool(label("RescaleSlope") and not label("NumberOfFrames"))
    return is_read and not any(map(label, ("ImagePositionPatient", "SliceLocation")))


def group_series(files: list[File]) -> list[Series]:
    """By series number. Damage is refused here only if it leaves no PET or CT at all."""
    frames: dict[str, list[Frame]] = defaultdict(list)
    rejects, parser = [], HeaderParser()
    for file in files:
        found = frames_or_reject(file, parser)
        if isinstance(found, Reject):
            rejects.append(found)
        elif found and (uid := found[0].label("SeriesInstanceUID")):
            frames[uid] += found
        elif found and found[0].scan_modality:
            rejects.append(
                Reject(file, found[0].invalid("SeriesInstanceUID", "is missing"), found[0])
            )
    series = {uid: Series(uid, members) for uid, members in frames.items()}
    scans = [one for one in series.values() if one.modality in ("PT", "CT")]
    if rejects and not scans:
        raise rejects[0].refusal
    for reject in rejects:
        owner = series.get(reject.header.label("SeriesInstanceUID"))
        for one in [owner] if owner else scans:
            one.damaged.append(reject)
    return sorted(series.values(), key=lambda one: (one.number.zfill(12), one.uid))
