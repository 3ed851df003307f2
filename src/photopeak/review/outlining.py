"""Outlines that a reader asks for, drawn and measured by the analysis's own rules."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.masks import components
from photopeak.imaging.organs import Organ, is_lung
from photopeak.imaging.resampling import resample_labels
from photopeak.imaging.study import Slices
from photopeak.lung import measurement
from photopeak.lung.chest import Chest, Region
from photopeak.lung.records import Lesion, Side
from photopeak.lung.settings import Delineation
from photopeak.lung.watershed import summits_of
from photopeak.review.records import Drawing, Outline, Review, Site, Threshold

_ROOM_MM = 80.0
_AIM_MM = 5.0
"""How far a click may miss."""
_FURTHEST_PEAK_MM = 30.0
_WIDEST_MM, _LARGEST_ML = 60.0, 500.0
"""An outline that reaches further from its peak, or holds more, has leaked."""
_SADDLE = 0.8
"""Two summits with so high a pass between them are one focus."""
_PERCENTAGES = (41, 50, 60, 70, 80, 90)


def automatic_outlines(labels: Volume, ids: list[int]) -> dict[int, Outline]:
    upright = labels.upright().array
    voxels = np.argwhere(upright)
    owners = upright[tuple(voxels.T)]
    return {number: Outline.of(voxels[owners == number]) for number in ids}


@dataclass(frozen=True, eq=False)
class Canvas:
    """What outlines are drawn on."""

    pet: Volume
    """Upright."""
    organs: Volume
    automatic: dict[int, Outline]
    pet_slices: Slices | None = None
    ct_slices: Slices | None = None
    sul_per_suv: float | None = None

    def labels(self, review: Review) -> Volume:
        """Each finding's id as now outlined, in the smallest box that holds them all."""
        drawn = {n: one.drawing.outline for n, one in review.decisions.items() if one.drawing}
        voxels = {number: one.voxels for number, one in (self.automatic | drawn).items()}
        every = np.concatenate([np.zeros((0, 3), int), *voxels.values()])
        low, high = (every.min(axis=0), every.max(axis=0) + 1) if len(every) else ([0] * 3, [1] * 3)
        grid = self.pet.grid.crop(tuple(map(slice, low, high)))
        array = np.zeros(grid.shape, np.uint16)
        for number, own in voxels.items():
            array[tuple((own - low).T)] = number
        return Volume(array, grid)

    def redraw(self, review: Review, lesion: Lesion, threshold: Threshold) -> Drawing:
        """Always from the finding's first outline, so the order of changes does not matter."""
        level = threshold.level(lesion.suv_max)
        if level > lesion.suv_max:
            raise RefusalError(
                f"No voxel of finding {lesion.id} reaches SUV {level:g}.",
                f"Give a threshold under its SUVmax of {lesion.suv_max:.2f}.",
            )
        added = review.decisions[lesion.id].added if lesion.id in review.decisions else None
        voxels = (added.outline if added else self.automatic[lesion.id]).voxels
        near = _Surroundings.of(self, review, self.pet.grid.to_patient(voxels), lesion.id)
        chest, first = near.seen_from(lesion.peak_lps_mm), near.region(voxels - near.corner)
        # Scaled so that the wanted level is 4, the analysis's own SUV 4 outline is the answer.
        scaled = replace(chest, suv=chest.suv.astype(float) * (4 / level))
        region = measurement.threshold_outlines(scaled, first, near.taken)[Delineation.SUV_4]
        changes = dict(measurement.burden(chest, region))
        changes["size_mm"] = tuple(map(float, measurement.size_mm(chest, region)))
        measured = Lesion(**dict(lesion) | changes)
        return Drawing(threshold=threshold, outline=near.outline(region), measured=measured)

    def draw(self, review: Review, number: int, point_mm: Array) -> tuple[Drawing, Site]:
        """The focus at a point, at the lowest of a few thresholds that does not leak."""
        index = self.pet.grid.to_index(point_mm)
        if (index < -0.5).any() or (index > np.array(self.pet.grid.shape) - 0.5).any():
            raise RefusalError("That point is outside the PET.", "Choose a point on the lesion.")
        near = _Surroundings.of(self, review, point_mm[None], number)
        peak = near.peak_near(point_mm)
        peak_mm = near.chest.grid.to_patient(peak)
        chest = near.seen_from(peak_mm)
        percent, region = near.contained_outline(chest, peak)
        outlines = {Delineation.NETWORK: region}
        outlines |= measurement.threshold_outlines(chest, region, near.taken)
        burdens = {method: measurement.burden(chest, one) for method, one in outlines.items()}
        suv_peak = measurement.suv_peak(chest, region, measurement.peak_kernel(chest.grid))
        organs = region.of(chest.organs)
        measured = Lesion(
            **dict(burdens[Delineation.NETWORK]),
            id=number,
            side=self._side(organs, peak_mm),
            peak_lps_mm=tuple(peak_mm.round(2)),
            suv_max=chest.suv[peak],
            suv_peak=suv_peak,
            size_mm=measurement.size_mm(chest, region),
            by_method=burdens,
            sul_peak=self.sul_per_suv and suv_peak * self.sul_per_suv,
            pet_image=self.pet_slices.number_at(peak_mm) if self.pet_slices else None,
            ct_image=self.ct_slices.number_at(peak_mm) if self.ct_slices else None,
        )
        threshold = Threshold(value=percent, unit="percent")
        drawing = Drawing(threshold=threshold, outline=near.outline(region), measured=measured)
        return drawing, "lung" if is_lung(organs).mean() >= 0.5 else "other"

    def _side(self, organs: Array, peak_mm: Array) -> Side:
        right, left = (np.sum(organs == lung) for lung in (Organ.RIGHT_LUNG, Organ.LEFT_LUNG))
        if right != left:
            return "right" if right > left else "left"
        midline_mm = np.mean(self.organs.grid.bounds_of(is_lung(self.organs.array)), axis=0)[0]
        return "right" if peak_mm[0] < midline_mm else "left"


@dataclass(frozen=True, eq=False)
class _Surroundings:
    """The PET around one finding, which need not be in the chest."""

    chest: Chest
    corner: Array
    """Of its box, in the whole PET."""
    owners: Array
    """The id of any other finding that has, or could again have, the voxel."""

    @classmethod
    def of(cls, canvas: Canvas, review: Review, points_mm: Array, own_id: int) -> Self:
        box = canvas.pet.grid.box(points_mm.min(0) - _ROOM_MM, points_mm.max(0) + _ROOM_MM)
        pet, corner = canvas.pet.crop(box), np.array([side.start for side in box])
        claims = list(canvas.automatic.items())
        for number, decision in review.decisions.items():
            claims += [(number, one.outline) for one in (decision.added, decision.redrawn) if one]
        owners = np.zeros(pet.grid.shape, np.uint16)
        for number, outline in claims:
            voxels = outline.voxels - corner
            inside = ((voxels >= 0) & (voxels < owners.shape)).all(axis=1)
            owners[tuple(voxels[inside].T)] = 0 if number == own_id else number
        unused = np.zeros(pet.grid.shape, np.float32)
        chest = Chest(
            grid=pet.grid,
            suv=np.array(pet.array, np.float32),
            organs=resample_labels(canvas.organs, pet.grid).array,
            hu=unused,
            lung_distance_mm=unused,
        )
        return cls(chest, corner, owners)

    @property
    def taken(self) -> Array:
        return np.asarray(self.owners > 0)

    def region(self, voxels: Array) -> Region:
        mask = np.zeros(self.owners.shape, bool)
        mask[tuple(voxels.T)] = True
        return Region(tuple(slice(0, size) for size in self.chest.grid.shape), mask)

    def outline(self, region: Region) -> Outline:
        return Outline.of(region.voxels + self.corner)

    def seen_from(self, peak_mm: Array | tuple[float, ...]) -> Chest:
        """An outline keeps out of other organs, but not out of the one that it is in."""
        organs = self.chest.organs
        home = organs[self.chest.grid.nearest_voxel(peak_mm)]
        if is_lung(home):
            return self.chest
        return replace(self.chest, organs=np.where(organs == home, Organ.NONE, organs))

    def peak_near(self, point_mm: Array) -> tuple[int, ...]:
        grid, suv = self.chest.grid, self.chest.suv
        distances = grid.distances_mm(point_mm)
        aimed = self.region(np.argwhere(distances <= max(_AIM_MM, distances.min())))
        start = self.chest.hottest(aimed)
        peak = tuple(int(axis[0]) for axis in summits_of(np.array([start]), suv, grid))
        if owner := self.owners[grid.nearest_voxel(point_mm)] or self.owners[peak]:
            raise RefusalError(
                f"That uptake belongs to finding {owner}.", "Accept or re-threshold it instead."
            )
        while True:
            plateau = _piece((suv >= _SADDLE * suv[peak]) & ~self.taken, peak)
            higher = _top(suv, plateau)
            if suv[higher] <= suv[peak] or _reach_mm(plateau, grid, peak) > _WIDEST_MM:
                break
            peak = higher
        if distances[peak] > _FURTHEST_PEAK_MM or suv[peak] <= 0:
            raise RefusalError("No focus peaks near there.", "Choose the lesion's hottest part.")
        return peak

    def contained_outline(self, chest: Chest, peak: tuple[int, ...]) -> tuple[int, Region]:
        suv, free = chest.suv, ~self.taken & ~chest.other_organs
        for percent in _PERCENTAGES:
            piece = _piece(free & (suv >= suv[peak] * percent / 100), peak)
            if piece.sum() * chest.grid.voxel_ml > _LARGEST_ML:
                continue
            # Without the spill from an organ or another finding.
            piece[piece] = free[summits_of(np.argwhere(piece), suv, chest.grid)]
            piece = _piece(piece, peak)
            is_own_peak = suv[piece].max() <= suv[peak]
            if is_own_peak and _reach_mm(piece, chest.grid, peak) <= _WIDEST_MM:
                return percent, self.region(np.argwhere(piece))
        raise RefusalError(
            "The uptake there does not stand out from its surroundings, so it has no outline.",
            "Describe it in the note when you sign off.",
        )


def _piece(mask: Array, voxel: tuple[int, ...]) -> Array:
    mask[voxel] = True
    pieces, _ = components(mask)
    return np.asarray(pieces == pieces[voxel])


def _top(suv: Array, mask: Array) -> tuple[int, ...]:
    return tuple(map(int, ndimage.maximum_position(suv, mask)))


def _reach_mm(mask: Array, grid: Grid, voxel: tuple[int, ...]) -> float:
    return float(grid.distances_mm(grid.to_patient(voxel))[mask].max())
