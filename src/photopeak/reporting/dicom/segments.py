"""What SEG, SR and RTSTRUCT say alike of each lesion."""

import re
from dataclasses import dataclass

from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from scipy import ndimage

from photopeak.anatomy import Site
from photopeak.findings import EDITED, Finding, Location, Result, location_of
from photopeak.imaging import Volume
from photopeak.reporting import wording

_SITES: dict[Site | None, Code] = {
    Site.LUNG: codes.SCT.Lung,
    Site.PLEURA: codes.SCT.Pleura,
    Site.NODE: codes.SCT.LymphNode,
    Site.LIVER: codes.SCT.Liver,
    Site.ADRENAL: codes.SCT.AdrenalGland,
    Site.BONE: codes.SCT.Bone,
}
_ANATOMY = ("AnatomicRegion", "PrimaryAnatomicStructure")
_SIDES: dict[str, Code] = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_COLOURS = {
    Site.LUNG: (255, 80, 70),
    Site.PLEURA: (255, 170, 190),
    Site.NODE: (90, 220, 120),
    Site.LIVER: (255, 170, 60),
    Site.ADRENAL: (90, 190, 255),
    Site.BONE: (250, 240, 130),
    Site.OTHER: (200, 130, 255),
}


@dataclass(frozen=True, eq=False)
class Segment:
    finding: Finding
    method: str
    """How it was outlined."""
    number: int | None
    """From 1 without gaps, as SEG demands. None where the outline holds no voxel."""
    tracking_uid: str
    slices: list[int]

    @property
    def label(self) -> str:
        """A user's name for it, as far as a DICOM label can hold that."""
        name = " ".join(re.sub(r"[\\\x00-\x1f]", " ", self.finding.name or "").split())
        return name[:64] or wording.title(self.finding)

    @property
    def description(self) -> str:
        return f"{wording.stated_place(self.finding)}. Outline: {self.method}".replace("≥", ">=")

    @property
    def regions(self) -> list[Code]:
        """Its site, then any lobe, station, zone, bone or organ that has a code of its own."""
        known = self._location
        within = getattr(codes.SCT, known.concept) if known and known.concept else None
        return list(dict.fromkeys(filter(None, (_SITES.get(self.finding.site), within))))

    @property
    def side(self) -> Code | None:
        """What is unpaired, or in the midline, has no laterality."""
        known = self._location
        has_sides = known.has_sides if known else self.finding.site != Site.LIVER
        return _SIDES.get(self.finding.side) if has_sides else None

    @property
    def anatomy(self) -> Dataset:
        """The General Anatomy macro."""
        macro = Dataset()
        for code, part in zip(self.regions, _ANATOMY, strict=False):
            item = CodedConcept.from_code(code)
            if self.side:
                setattr(item, f"{part}ModifierSequence", [CodedConcept.from_code(self.side)])
            setattr(macro, f"{part}Sequence", [item])
        return macro

    @property
    def colour(self) -> tuple[int, int, int]:
        return _COLOURS[self.finding.site or Site.OTHER]

    @property
    def algorithm_type(self) -> str:
        is_guided = self.finding.drawn_as or self.method == EDITED
        return "SEMIAUTOMATIC" if is_guided else "AUTOMATIC"

    @property
    def _location(self) -> Location | None:
        return location_of(self.finding.location, self.finding.lobe, self.finding.station)


def segments_of(result: Result, labels: Volume) -> list[Segment]:
    boxes, count, segments = dict(enumerate(ndimage.find_objects(labels.array), 1)), 0, []
    for finding in result.lesions:
        slices = []
        if box := boxes.get(finding.id):
            is_filled = (labels.array[box] == finding.id).any(axis=(1, 2))
            count, slices = count + 1, (box[0].start + is_filled.nonzero()[0]).tolist()
        method, number = result.method_of(finding), count if box else None
        segments.append(Segment(finding, method, number, result.tracking_uid(finding), slices))
    return segments
