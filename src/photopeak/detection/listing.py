"""From decided candidates to outlines on the PET's own voxels, each piece of uptake once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import ndimage

from photopeak.detection.body import BodyMap
from photopeak.detection.candidates import Candidates
from photopeak.detection.decision import Decider
from photopeak.detection.features import Focus
from photopeak.findings import Dismissed, Statement
from photopeak.imaging import Array, Slices
from photopeak.quantify import Region, Uptake

_EDGE, _FOOT, _JOINED = 0.41, 0.3, 0.55
"""Of the way from a focus's surroundings to its peak."""
_SPILL_MM, _LEAST_REST_ML = 4.5, 5.0


@dataclass(frozen=True, eq=False)
class Outlined:
    """A finding before it is numbered and measured, on the upright PET."""

    avid: Region
    whole: Region
    """With any necrotic core."""
    doubt: Statement | None = None
    """Why it is for review. A lesion has none."""
    label: int | None = None
    """Its number in a user's mask."""
    is_lung_lesion: bool = False
    """The decision has placed it in the lung."""
    probability: float = 0.0
    """The Detection CNN's."""
    name: str | None = None
    """Its name in a user's mask."""


@dataclass(frozen=True, eq=False)
class Given:
    """The outlines of a user's mask or an imported model, beside which nothing else is a lesion."""

    outlines: Sequence[Outlined]
    left_out: Statement
    """The doubt about what would otherwise have been one."""


class Listing:
    """A user's outlines come first, then the Detection CNN's, and then the local maxima."""

    def __init__(self, pet: Uptake, body: BodyMap, given: Given | None = None) -> None:
        self._pet, self._body, self._left_out = pet, body, given.left_out if given else None
        self._taken, self._explained = pet.grid.blank(bool), np.zeros_like(body.lungs)
        self._normal: list[tuple[Focus, Statement]] = []
        self.listed: list[Outlined] = []
        for one in given.outlines if given else ():
            self._add(one)

    def decide(self, candidates: Candidates, decider: Decider) -> None:
        for mark, focus in candidates.marks:
            ruling, features = decider.decide(focus.features), focus.features
            if ruling.status == "dismissed":
                self._normal += [(focus, ruling.reason)] if ruling.reason else []
            elif not mark.whole.of(self._taken).any():
                is_lung = bool(features.mark and features.mark.is_in_lung)
                self._add(
                    Outlined(
                        mark.avid,
                        mark.whole,
                        ruling.reason or self._left_out,
                        is_lung_lesion=is_lung and not (ruling.reason or decider.marks.anywhere),
                        probability=features.probability,
                    )
                )
        for_review = []
        for focus in candidates.hills:
            ruling = decider.decide(focus.features)
            if ruling.reason and ruling.status == "review":
                for_review += [(rest, ruling.reason) for rest in self._unexplained(focus)]
            elif ruling.reason and ruling.is_notable:
                self._normal.append((focus, ruling.reason))
        plain = [focus for focus, _ in self._normal if focus.features.compartment.is_plain]
        for foci, doubt in self._joined(for_review, _JOINED, plain):
            voxels = np.concatenate([self._outline(focus) for focus in foci])
            if len(voxels):
                outline, probability = Region.at(voxels), foci[0].features.probability
                self._add(Outlined(outline, outline, doubt, probability=probability))

    def dismissed(self, slices: Slices | None) -> list[Dismissed]:
        """The hottest first. What touches, and has the same reason, is one."""
        pet, body, records = self._pet, self._body, []
        normal = [(focus, why) for focus, why in self._normal if not self._explained[focus.peak]]
        for code in dict.fromkeys(why.code for _, why in normal):
            for foci, why in self._joined([one for one in normal if one[1].code == code], _FOOT):
                tops = np.concatenate([self._above(focus, _EDGE).voxels for focus in foci])
                hottest = pet.hottest(self._near_peak(foci[0]))
                peak_mm, top = pet.grid.to_patient(hottest), self._above(foci[0], _JOINED)
                records.append(
                    Dismissed(
                        **dict(body.atlas.place_of(body.grid.to_patient(top.voxels))),
                        peak_lps_mm=tuple(peak_mm.round(2)),
                        suv_max=pet.suv[hottest],
                        volume_ml=len(tops) * body.grid.voxel_ml,
                        pet_image=slices.number_at(peak_mm) if slices else None,
                        explanation=why,
                    )
                )
        return sorted(records, key=lambda one: -one.suv_max)

    def _add(self, one: Outlined) -> None:
        self.listed.append(one)
        one.whole.paint(self._taken, True)
        own = self._body.region_under(one.whole, self._pet)
        self._body.rim(own, _SPILL_MM, -1).paint(self._explained, True)

    def _unexplained(self, focus: Focus) -> list[Focus]:
        """The focus, or if a finding holds its peak, any bulk of it that the finding leaves out."""
        if not self._explained[focus.peak]:
            return [focus]
        body, top = self._body, self._above(focus, _EDGE)
        rest = Region(top.box, top.mask & ~self._explained[top.box])
        solid = Region(rest.box, ndimage.binary_opening(rest.mask))
        return [
            replace(focus, peak=body.hottest(piece), ground=piece)
            for piece in solid.pieces()
            if body.volume_ml(piece) >= _LEAST_REST_ML
        ]

    def _joined(
        self, foci: Sequence[tuple[Focus, Statement]], height: float, milder: Sequence[Focus] = ()
    ) -> list[tuple[list[Focus], Statement]]:
        """Each joins a hotter one that it touches at this height, and takes its reason.

        One of `milder` may only join, as an uneven tumour's cooler part.
        """
        body, groups = self._body, dict[int, tuple[list[Focus], Statement]]()
        owners = np.zeros(body.grid.shape, np.uint16)
        every = sorted(
            [*foci, *((one, None) for one in milder)], key=lambda one: -one[0].features.suv
        )
        for number, (focus, why) in enumerate(every, 1):
            rim = body.rim(self._above(focus, height), 1.5 * body.grid.spacing_mm.max())
            touched = rim.of(owners)[rim.of(body.suv) >= self._level(focus, height)]
            first, *others = np.unique(touched[touched > 0]).tolist() or [number]
            if why:
                groups.setdefault(first, ([], why))
            elif first == number or not _is_part_of(focus, groups[first][0][0]):
                continue
            bridged = [groups.pop(n)[0] for n in others if _is_part_of(focus, groups[n][0][0])]
            for part in (focus, *chain(*bridged)):
                groups[first][0].append(part)
                part.ground.paint(owners, first)
        return list(groups.values())

    def _level(self, focus: Focus, height: float) -> float:
        suv = float(self._body.suv[focus.peak])
        return min(focus.surroundings_suv + height * (suv - focus.surroundings_suv), suv)

    def _above(self, focus: Focus, height: float) -> Region:
        return self._body.outline(Region.at(focus.peak), self._level(focus, height), focus.ground)

    def _near_peak(self, focus: Focus) -> Region:
        pet, point = self._pet, self._body.grid.to_patient(focus.peak)
        return pet.ball(pet.grid.nearest_voxel(point), 1.5 * max(pet.grid.spacing_mm.max(), 4))

    def _outline(self, focus: Focus) -> Array:
        """The smoothed image bounds it and finds its peak, so that noise cannot lead it away."""
        pet = self._pet
        foot = pet.region_under(self._above(focus, _FOOT), self._body)
        within = Region(foot.box, foot.mask & ~self._taken[foot.box])
        if not within.mask.any():
            return within.voxels
        apart_mm = pet.grid.crop(within.box).distances_mm(self._body.grid.to_patient(focus.peak))
        top = apart_mm <= apart_mm[within.mask].min() + _SPILL_MM
        hottest = pet.hottest(Region(within.box, within.mask & top))
        level = focus.surroundings_suv + _EDGE * (pet.suv[hottest] - focus.surroundings_suv)
        return pet.outline(Region.at(hottest), min(level, pet.suv[hottest]), within).voxels


def _is_part_of(focus: Focus, hottest: Focus) -> bool:
    part, whole = focus.features, hottest.features
    is_alike = part.compartment == whole.compartment and part.suv >= _JOINED * whole.suv
    return is_alike and whole.volume_ml >= _LEAST_REST_ML
