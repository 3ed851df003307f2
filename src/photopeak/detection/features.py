"""One record of features for each candidate, whichever source it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from photopeak.anatomy import GUT, SPINE, Spot, Structure, is_among
from photopeak.detection.body import TYPICAL_BLOOD_SUV, BodyMap
from photopeak.detection.compartments import (
    Bulk,
    Compartment,
    at_scans_end,
    compartment_of,
    organ_of,
)
from photopeak.imaging import Array
from photopeak.quantify import Region, Voxel

_CORE, _SHELL_MM, _LOWER_HALF = 0.7, (15.0, 7.0), 0.4
_THICK_BONES = (*SPINE, Structure.PELVIS, Structure.FEMUR, Structure.HUMERUS)
_THIN_BONE = (0.3, 0.7), (0.65, 1.0)
_SHAPE_MM, _FAR_HOTTER, _SHOULDER_MM, _DENSITY_MM = 28.0, 1.5, (17.0, 13.0), 6.0
_MOST_AROUND, _MOST_IN_GUT = 1.15, 3.0
"""Times the blood pool. Surroundings that are hotter are diseased, or another organ."""
_SOLID_SHARE, _MIRROR_MM, _ALIKE_MM, _END_MM = 0.75, 14.0, 70.0, 9.0
_RECOVERY = (16.0, 30.0), (0.72, 1.0)
"""By its length in mm, the share of a focus's contrast that is left after smoothing."""
_RECOVERY_ON_BAND = (0.4, 0.7), (0.76, 1.0)
"""The same by its shoulder, for a small focus that takes its length from what it lies on."""
_ON_ARMS = (Compartment.ARM, Compartment.SKIN)
"""The hottest uptake there tells which arm was injected. In the other, nothing is explained so."""
_AVID_ORGANS: dict[Compartment, tuple[Structure, ...]] = {
    Compartment.HEART: (Structure.HEART,),
    Compartment.BRAIN: (Structure.BRAIN,),
    Compartment.KIDNEY: (Structure.KIDNEYS,),
    Compartment.BLADDER: (Structure.BLADDER,),
    Compartment.GUT: GUT,
}


@dataclass(frozen=True)
class Marked:
    """The features of a mark of the Detection CNN, on the PET's own voxels."""

    probability: float
    suv_max: float
    volume_ml: float
    lung_share: float
    is_in_lung: bool
    """By its place, it can be a lung lesion."""
    over_liver: float
    """Its upper quartile over the liver's median. Infinite unless it lies against the liver."""
    is_blacklisted: bool = False


@dataclass(frozen=True)
class Features:
    """SUVs are smoothed to a 1 mL sphere."""

    compartment: Compartment
    suv: float
    own_suv: float
    """Without what blur mixes in: air in the lung, and elsewhere a small focus's surroundings."""
    blood_suv: float
    """Within the usual range."""
    own_blood_suv: float
    """Also where it is lower, as in a late scan."""
    background_suv: float
    """Its surroundings, or the rest of its organ."""
    clutter_suv: float
    """The spread of its background."""
    volume_ml: float
    length_mm: float
    width_mm: float
    organ_share: float
    """Of its bulk, in the label of the avid organ that it is taken for. 1 in any other tissue."""
    hu: float
    mirror: float
    """The uptake at its mirror image, over its own."""
    alike: int
    """How many others in such tissue, at least half as hot, lie near it or its mirror image."""
    probability: float
    """The Detection CNN's highest."""
    mip_share: float
    """Of its picture on the frontal MIP, what the MIP network marks. 0 if it does not show."""
    mark: Marked | None = None

    @property
    def scale(self) -> float:
        """What the decision table's SUVs are multiplied by in this patient."""
        return self.blood_suv / TYPICAL_BLOOD_SUV


@dataclass(frozen=True, eq=False)
class Focus:
    """A candidate on the body's grid."""

    peak: Voxel
    ground: Region
    """Every voxel that may be its own."""
    surroundings_suv: float
    features: Features


@dataclass(frozen=True, eq=False)
class Examiner:
    body: BodyMap
    probability: Array
    """Of avid tumour, on the body's grid."""
    on_mip: Array
    """A mask of the voxels that show on the frontal MIP where the MIP network marks it."""
    mip_marks: Array
    """A mask of its marks, by slice and column."""
    hills: Array
    """The number of the local maximum that each voxel belongs to, or 0."""
    summits: Array
    """Their SUVs, by that number."""

    def focus(self, ground: Region, mark: Marked | None = None) -> Focus:
        body, peak = self.body, self.body.hottest(ground)
        suv = float(body.suv[peak])
        core = ground if mark else body.outline(Region.at(peak), min(_CORE * suv, suv), ground)
        spot = body.atlas.spot_of(body.grid.to_patient(core.voxels))
        organ = organ_of(spot)
        around = min(self._surroundings(core, organ, spot), suv)
        half = self._half_height(peak, ground, around)
        volume_ml, points_mm = body.volume_ml(half), body.grid.to_patient(half.voxels)
        length_mm, width_mm = _diameters_mm(points_mm, volume_ml)
        hu = _centile(body.hu[body.near(peak, _DENSITY_MM)], 0.5)
        opposite = body.suv[body.near(self._mirrored(peak), _MIRROR_MM)]
        mirror = float(opposite.max()) / max(suv, 1e-3)
        counts = np.bincount(half.of(body.structures), minlength=256)
        bulk = Bulk(points_mm, counts, length_mm, width_mm, hu, mirror)
        compartment = compartment_of(spot, organ, bulk)
        if organ == Compartment.LUNG:  # It may have turned out to be the liver's or the spleen's.
            around = min(max(around, self.levels.get(compartment, 0.0)), suv)
        if compartment == Compartment.LUNG and not body.inner_lungs[peak]:
            compartment = Compartment.LUNG_EDGE
        is_lung = compartment.is_lung
        from_end_mm = np.abs(np.subtract(body.pet_span_mm, body.grid.to_patient(peak)[2])).min()
        if from_end_mm < _END_MM:
            compartment = at_scans_end(compartment, spot)
        shoulder = self._shoulder(peak, around)
        left = min(np.interp(length_mm, *_RECOVERY), np.interp(shoulder, *_RECOVERY_ON_BAND))
        own_suv = around + (suv - around) / left
        if is_lung:
            solid_share = 1 + body.hu[body.near(peak, 7)].mean() / 1000
            own_suv = suv / np.clip(solid_share / _SOLID_SHARE, 0.1, 1)
        shadow = Region(half.box[::2], np.asarray(half.mask.any(axis=1)))
        avid = _AVID_ORGANS.get(compartment)
        features = Features(
            compartment=compartment,
            suv=suv,
            own_suv=float(own_suv),
            blood_suv=body.blood_suv,
            own_blood_suv=min(body.aorta_suv, body.blood_suv),
            background_suv=self._rest_of_organ(compartment, half) or around,
            clutter_suv=self._clutter(compartment, around),
            volume_ml=volume_ml,
            length_mm=length_mm,
            width_mm=width_mm,
            organ_share=sum(map(bulk.share, avid)) if avid else 1.0,
            hu=hu,
            mirror=mirror,
            alike=0,
            probability=mark.probability if mark else float(core.of(self.probability).max()),
            mip_share=float(shadow.of(self.mip_marks).mean() * core.of(self.on_mip).any()),
            mark=mark,
        )
        return Focus(peak, ground, around, features)

    def compared(self, foci: Sequence[Focus]) -> list[Focus]:
        """The same foci, from the hottest down, each with what the others say of it."""
        grid, counted = self.body.grid, []
        points, mirrored = (
            grid.to_patient(np.reshape(voxels, (-1, 3)))
            for voxels in ([one.peak for one in foci], [self._mirrored(one.peak) for one in foci])
        )
        compartments = np.array([one.features.compartment.value for one in foci], str)
        suvs, is_left = np.array([one.features.suv for one in foci]), (points > mirrored)[:, 0]
        injected_side = is_left[np.isin(compartments, _ON_ARMS)][:1]
        for n, focus in enumerate(foci):
            compartment = focus.features.compartment
            like = points[(compartments == compartment.value) & (suvs >= suvs[n] / 2)]
            apart_mm = np.linalg.norm(like[:, None] - (points[n], mirrored[n]), axis=2).min(axis=1)
            if compartment == Compartment.ARM and is_left[n] not in injected_side:
                compartment = Compartment.SOFT
            alike = int((apart_mm < _ALIKE_MM).sum()) - 1
            features = replace(focus.features, compartment=compartment, alike=alike)
            counted.append(replace(focus, features=features))
        return counted

    @cached_property
    def levels(self) -> dict[Compartment, float]:
        """Of the organs that are evenly warm."""
        body = self.body
        quantiles = {
            Compartment.LIVER: (body.liver_values, 0.5),
            Compartment.SPLEEN: (body.spleen_values, 0.5),
            Compartment.BONE: (body.marrow_values, 0.55),
        }
        return {
            compartment: min(float(np.quantile(own, at)), body.highest_normal_suv)
            if own.size
            else 0.0
            for compartment, (own, at) in quantiles.items()
        }

    def _half_height(self, peak: Voxel, ground: Region, around: float) -> Region:
        """Noise breaks a band into several maxima, so a shape takes in all but the far hotter."""
        body, suv = self.body, self.body.suv[peak]
        own = body.around(body.outline(Region.at(peak), (suv + around) / 2, ground), _SHAPE_MM)
        is_peer = self.summits.take(self.hills[own.box]) <= _FAR_HOTTER * suv
        return body.outline(own, (suv + around) / 2, Region(own.box, is_peer))

    def _shoulder(self, peak: Voxel, around: float) -> float:
        """The share of its height that is left 15 mm from its peak, on its highest side."""
        body, suv = self.body, float(self.body.suv[peak])
        shell = body.near(peak, *_SHOULDER_MM)
        is_peer = self.summits[self.hills[shell]] <= _FAR_HOTTER * suv
        highest = float(body.suv[shell][is_peer].max(initial=around))
        return (highest - around) / max(suv - around, 1e-3)

    def _clutter(self, compartment: Compartment, around: float) -> float:
        if compartment.is_lung:
            return self.body.lung_clutter_suv
        return max(self.body.clutter_at(around), self._mottle.get(compartment, 0.0))

    @cached_property
    def _mottle(self) -> dict[Compartment, float]:
        """The fall from an organ's median to its 16th centile, which hot disease leaves alone."""
        body = self.body
        organs = {Compartment.LIVER: body.liver_values, Compartment.SPLEEN: body.spleen_values}
        return {
            organ: float(np.ptp(np.quantile(values, [0.16, 0.5])))
            for organ, values in organs.items()
            if values.size
        }

    def _surroundings(self, core: Region, compartment: Compartment | None, spot: Spot) -> float:
        body = self.body
        shell = body.rim(core, *_SHELL_MM)
        if compartment == Compartment.LUNG and shell.of(body.lungs).sum() > 0.6 * shell.mask.sum():
            shell = shell.where(body.lungs)
        nearby = _centile(shell.of(body.suv), _LOWER_HALF) if shell.mask.any() else 0.0
        own_level = self.levels.get(compartment or Compartment.SOFT, 0.0)
        if compartment == Compartment.BONE:  # A thin bone's marrow blurs into what is around it.
            own_level *= float(np.interp(spot.share(*_THICK_BONES), *_THIN_BONE))
        return max(min(nearby, _MOST_AROUND * body.blood_suv), own_level, 0.0)

    def _rest_of_organ(self, compartment: Compartment, own: Region) -> float:
        """The hot end of an organ that is avid in patches, leaving out this focus. Else 0."""
        if compartment not in _AVID_ORGANS:
            return 0.0
        ordered = self._organ_values[compartment]
        hot_end = len(ordered) - 3 * int(own.mask.sum()) - int(5 / self.body.grid.voxel_ml)
        if hot_end <= len(ordered) // 2:
            return self.body.blood_suv
        highest = _MOST_IN_GUT * self.body.blood_suv if compartment == Compartment.GUT else np.inf
        return min(float(ordered[hot_end]), highest)

    @cached_property
    def _organ_values(self) -> dict[Compartment, Array]:
        return {
            compartment: np.sort(self.body.suv[is_among(self.body.structures, labels)])
            for compartment, labels in _AVID_ORGANS.items()
        }

    def _mirrored(self, voxel: Voxel) -> Voxel:
        x, y, z = self.body.grid.to_patient(voxel)
        return self.body.grid.nearest_voxel((2 * self.body.atlas.bearings.midline_mm(z) - x, y, z))


def _centile(values: Array, share: float) -> float:
    """The nearest value, which for so few takes a tenth of `np.quantile`'s time."""
    return float(np.sort(values)[round(share * (len(values) - 1))])


def _diameters_mm(points_mm: Array, volume_ml: float) -> tuple[float, float]:
    """Its length by its moments, and the width that gives it its volume, even if it is curved."""
    offsets = points_mm - points_mm.mean(axis=0)
    length_mm = np.sqrt(20 * (np.linalg.eigvalsh(offsets.T @ offsets / len(offsets))[-1] + 1))
    return float(length_mm), float(np.sqrt(6000 * volume_ml / (np.pi * length_mm)))
