"""A result, with the images behind it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from scipy import ndimage

from photopeak.findings.finding import Finding
from photopeak.findings.result import Result
from photopeak.imaging import Box, PetStudy, Volume


@dataclass(frozen=True, eq=False)
class Analysis:
    result: Result
    study: PetStudy
    organs: Volume
    """`Structure` labels. Without a CT, none."""
    labels: Volume
    """Each finding's id, on the PET's own grid."""

    def labels_of(self, findings: Iterable[Finding]) -> Volume:
        """The label map with only these findings."""
        every = self.labels.array
        kept = self.labels.grid.blank(every.dtype)
        for finding in findings:
            if box := self._boxes.get(finding.id):
                kept[box][every[box] == finding.id] = finding.id
        return self.labels.with_array(kept)

    def outline_of(self, finding: Finding) -> Volume:
        """Its mask, in a small box. A threshold that no voxel reaches leaves it empty."""
        box = self._boxes.get(finding.id) or (slice(0, 1),) * 3
        sides = zip(box, self.labels.grid.shape, strict=True)
        cut = self.labels.crop(
            tuple(slice(max(s.start - 1, 0), min(s.stop + 1, n)) for s, n in sides)
        )
        return cut.with_array(cut.array == finding.id)

    @cached_property
    def _boxes(self) -> dict[int, Box | None]:
        return dict(enumerate(ndimage.find_objects(self.labels.array), 1))
