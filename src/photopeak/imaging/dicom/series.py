"""Frames grouped into series by their headers, never by folder or name."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File
from photopeak.imaging.dicom.frames import Frame, read_frames
from photopeak.imaging.dicom.header import Header, Key
from photopeak.imaging.dicom.stack import Stack, main_stack


@dataclass(eq=False)
class Series:
    uid: str
    frames: list[Frame]
    damage: list[RefusalError] = field(default_factory=list)
    """Damaged files matter only if this series is used."""

    @cached_property
    def modality(self) -> str:
        scans = (frame.scan_modality for frame in self.frames if frame.scan_modality)
        return next(scans, "") or self.text("Modality")

    @cached_property
    def stack(self) -> Stack | None:
        """The largest set of parallel images, if there is one."""
        return main_stack(self.frames, self.damage)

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
        try:
            return self.header.text(key)
        except RefusalError:
            return ""


def group_series(files: list[File]) -> list[Series]:
    frames: dict[str, list[Frame]] = defaultdict(list)
    cut_short = []
    for file in files:
        for frame in read_frames(file):
            uid = frame.text("SeriesInstanceUID")
            if frame.is_cut_short:
                cut_short.append((uid, file.damaged("it ends before its pixels")))
            elif uid:
                frames[uid].append(frame)
            elif frame.scan_modality:
                raise frame.invalid("SeriesInstanceUID", "is missing")
    series = {uid: Series(uid, members) for uid, members in frames.items()}
    for uid, refusal in cut_short:
        if uid not in series:
            raise refusal
        series[uid].damage.append(refusal)
    return sorted(series.values(), key=lambda one: (one.number.zfill(12), one.uid))
