"""Which row of the decision table judges a focus: the tissue whose normal uptake it might be."""

from dataclasses import dataclass
from enum import StrEnum, auto

from photopeak.anatomy import (
    GUT,
    LUNGS,
    OUTSIDE,
    Area,
    Level,
    Spot,
    Structure,
    is_in_adrenal,
    is_in_bone,
)
from photopeak.imaging import Array

_S = Structure
_MISREGISTERED_MM, _RENAL_SINUS_MM = 12.0, 20.0
_SKULL_BASE_MM, _CEREBELLUM_MM, _VEINS_DEPTH_MM = 165.0, 125.0, 22.0
_BRAIN_MM, _VENTRICLE_MM, _SPILLED_FROM, _OTHER_KIDNEY = 50.0, 55.0, 0.35, 0.5
_FAT_HU, _SKIN_HU, _AIR_HU = -35.0, -200.0, -600.0
_MASS_MM, _LOOP_MM, _BREATH_MM, _OVER_VENTRICLES_MM, _STRAY = 23.0, 17.0, 20.0, 20.0, 0.075
_UPPER_ARM_MM = -180.0, 110.0
"""Over the lungs' apex, whether the arm is lowered or raised. Nothing is injected there."""
_WIDEST_URETER_MM, _WIDEST_DROP_MM = 17.5, 15.5
"""As the PET shows it, where it is filled for some way, and where only in one place."""
_NODAL = (
    *(Area.NECK, Area.SUPRACLAVICULAR, Area.AXILLA, Area.HILUM, Area.MEDIASTINUM),
    *(Area.PARA_AORTIC, Area.ILIAC, Area.GROIN),
)


class Compartment(StrEnum):
    LUNG = auto()
    LUNG_EDGE = auto()
    NODAL = auto()
    SOFT = auto()
    FAT = auto()
    BONE = auto()
    LIVER = auto()
    SPLEEN = auto()
    ADRENAL = auto()
    HEART = auto()
    AORTA = auto()
    OESOPHAGUS = auto()
    GUT = auto()
    CAVITY = auto()
    """In the abdomen or the pelvis, away from the gut as labelled."""
    KIDNEY = auto()
    URETER = auto()
    BLADDER = auto()
    BRAIN = auto()
    THROAT = auto()
    UPPER_NECK = auto()
    """Where nodes lie among the salivary glands."""
    THYROID = auto()
    ARM = auto()
    """Under the skin of the injected arm, away from the shoulder."""
    SKIN = auto()
    """On an arm's surface, where air mixes in."""
    NO_CT = auto()
    """Outside the body as the CT shows it."""
    SCAN_END = auto()

    @property
    def is_lung(self) -> bool:
        return self in (Compartment.LUNG, Compartment.LUNG_EDGE)

    @property
    def is_plain(self) -> bool:
        """It is not lung, and has no hot spots of its own."""
        spotted = ("heart", "gut", "kidney", "ureter", "bladder", "brain", "arm", "skin", "no_ct")
        return not self.is_lung and self not in spotted


@dataclass(frozen=True, eq=False)
class Bulk:
    """A focus down to half its height."""

    points_mm: Array
    counts: Array
    """Its voxels, by label."""
    length_mm: float
    width_mm: float
    hu: float
    mirror: float

    @property
    def is_round(self) -> bool:
        return self.length_mm < 2 * self.width_mm

    def share(self, label: int) -> float:
        return float(self.counts[label] / self.counts.sum())


def organ_of(spot: Spot) -> Compartment | None:
    """The organ that it lies in, or so near that misregistration could have moved it out."""
    if spot.apart_mm(_S.BRAIN) <= _MISREGISTERED_MM and spot.share(_S.SKULL) < 0.8:
        return Compartment.BRAIN
    if spot.level == Level.HEAD:  # Whatever else the network may have called it.
        is_in_skull = spot.over_apex_mm > _SKULL_BASE_MM and abs(spot.leftwards_mm) < 70
        if is_in_skull and spot.apart_mm(OUTSIDE) > 20 and spot.ahead_mm < 50:
            return Compartment.BRAIN
        return Compartment.BONE if is_in_bone(spot) else None
    if spot.share(_S.KIDNEYS) >= 0.25:
        return Compartment.KIDNEY
    if spot.share(_S.HEART) >= 0.35:
        return Compartment.HEART
    if is_in_adrenal(spot):
        return Compartment.ADRENAL
    for tissue, labels in ((Compartment.LIVER, [_S.LIVER]), (Compartment.SPLEEN, [_S.SPLEEN])):
        if spot.share(*labels) >= 0.35 and spot.share(*GUT) < 0.2:
            return tissue
    if spot.share(*LUNGS) >= 0.5:
        return Compartment.LUNG
    if is_in_bone(spot):
        return Compartment.BONE
    if spot.apart_mm(_S.BLADDER) <= _MISREGISTERED_MM:
        return Compartment.BLADDER
    if spot.area == Area.ADRENAL_BED and spot.share(*GUT) < 0.35:
        return Compartment.ADRENAL
    if spot.apart_mm(_S.KIDNEYS) <= _MISREGISTERED_MM and spot.ahead_mm > -45:
        return Compartment.KIDNEY
    return None


def compartment_of(spot: Spot, organ: Compartment | None, bulk: Bulk) -> Compartment:
    """From where its core lies, `organ_of` that, and its bulk, which can show it to be spill."""
    if organ == Compartment.LUNG:
        return _under_lung(spot, bulk) or organ
    is_high = spot.over_apex_mm > _SKULL_BASE_MM or bulk.share(_S.BRAIN)
    if spot.level in (Level.HEAD, Level.NECK) and bulk.width_mm > _BRAIN_MM and is_high:
        return Compartment.BRAIN
    # The kidney's label spreads over a mass that sits on it.
    is_on_kidney = bulk.is_round and bulk.width_mm > _MASS_MM and bulk.share(_S.KIDNEYS) < 0.5
    if is_on_kidney and organ == Compartment.KIDNEY and spot.area == Area.ADRENAL_BED:
        return Compartment.ADRENAL
    if bulk.share(_S.KIDNEYS) >= _SPILLED_FROM:
        return Compartment.KIDNEY
    # The bladder fills between the CT and the PET.
    if bulk.share(_S.BLADDER) >= _SPILLED_FROM / 2 or _is_unlabelled_bladder(spot, bulk):
        return Compartment.BLADDER
    is_ventricle = bulk.share(_S.HEART) >= _SPILLED_FROM and bulk.length_mm > _VENTRICLE_MM
    if organ == Compartment.HEART or (is_ventricle and not organ):
        # The heart's label takes in a mass that lies on it, but no ventricle nears the carina.
        is_over = bulk.points_mm[:, 2] > spot.bearings.carina_mm[2] - _OVER_VENTRICLES_MM
        return Compartment.HEART if is_over.mean() < _SPILLED_FROM else Compartment.NODAL
    is_apart = bulk.width_mm > _MASS_MM and bulk.share(_S.KIDNEYS) + bulk.share(_S.BLADDER) < _STRAY
    if is_apart and organ in (Compartment.KIDNEY, Compartment.BLADDER):
        return _outside_organs(spot, bulk)
    is_tube = bulk.length_mm > 3 * bulk.width_mm and bulk.width_mm < _WIDEST_URETER_MM
    if is_tube and _is_by_ureter(spot, leeway_mm=12) and spot.share(*GUT) < 0.5:
        return Compartment.URETER
    return organ or _outside_organs(spot, bulk)


def _under_lung(spot: Spot, bulk: Bulk) -> Compartment | None:
    """The organ under the diaphragm whose uptake a breath has put into the lung's label."""
    organs = {_S.LIVER: Compartment.LIVER, _S.SPLEEN: Compartment.SPLEEN}
    nearest = min((*organs, *GUT), key=spot.apart_mm)
    is_in_air = bulk.hu < _AIR_HU and spot.apart_mm(nearest) < _BREATH_MM
    is_spill = bulk.width_mm > _MASS_MM and (is_in_air or bulk.share(nearest) >= _SPILLED_FROM)
    return organs.get(nearest, Compartment.GUT) if is_spill else None


def _outside_organs(spot: Spot, bulk: Bulk) -> Compartment:
    area = spot.area
    if area == Area.ARM and bulk.hu < _SKIN_HU:
        return Compartment.SKIN
    if spot.distances_mm[:OUTSIDE].min() > _MISREGISTERED_MM:
        return Compartment.NO_CT
    is_by_kidney = spot.apart_mm(_S.KIDNEYS) < _RENAL_SINUS_MM and bulk.width_mm <= _MASS_MM
    if (is_by_kidney or bulk.mirror >= _OTHER_KIDNEY) and _is_in_renal_bed(spot):
        return Compartment.KIDNEY
    if bulk.is_round and spot.share(_S.PANCREAS) >= 0.5:
        return Compartment.CAVITY
    may_be_node = bulk.is_round and spot.apart_mm(_S.AORTA) < 12
    if spot.share(*GUT) >= 0.25:
        # The gut's label spreads over nodes and adrenals that have grown to its size.
        is_behind_gut = may_be_node or (bulk.is_round and area == Area.ADRENAL_BED)
        return Compartment.CAVITY if is_behind_gut else Compartment.GUT
    if _is_by_ureter(spot) and bulk.width_mm < _WIDEST_DROP_MM and not may_be_node:
        return Compartment.URETER
    if area in (Area.ABDOMEN, Area.PELVIS, Area.ABDOMINAL_WALL):
        # A tumour so thick would show on the CT, where a loop has moved on between the scans.
        has_moved = bulk.hu < _FAT_HU and bulk.width_mm > _LOOP_MM and spot.apart_mm(OUTSIDE) > 15
        if spot.apart_mm(*GUT) <= _MISREGISTERED_MM * (3 if has_moved else 1):
            return Compartment.GUT
        return Compartment.SOFT if area == Area.ABDOMINAL_WALL else Compartment.CAVITY
    if area in (Area.HEAD, Area.THROAT) or spot.share(_S.SALIVARY_GLANDS) >= 0.25:
        return Compartment.THROAT
    is_high = area == Area.NECK and spot.over_apex_mm > 45 and spot.ahead_mm > -20
    is_high &= abs(spot.leftwards_mm) > 15
    if is_high or spot.apart_mm(_S.SALIVARY_GLANDS) < 9:
        return Compartment.UPPER_NECK
    if spot.share(_S.THYROID) >= 0.2:
        return Compartment.THYROID
    is_superficial = spot.apart_mm(OUTSIDE) < min(_VEINS_DEPTH_MM, 2 * spot.apart_mm(_S.HUMERUS))
    is_far_down = not _UPPER_ARM_MM[0] < spot.over_apex_mm < _UPPER_ARM_MM[1]
    if area == Area.ARM and is_superficial and is_far_down:
        return Compartment.ARM
    if spot.share(_S.AORTA) >= 0.4 and area != Area.HILUM:
        return Compartment.AORTA
    if spot.apart_mm(_S.OESOPHAGUS) <= 8:
        return Compartment.OESOPHAGUS
    is_by_lung = spot.apart_mm(*LUNGS) < 6  # Air and tissue together are as dense as fat.
    if bulk.hu < _FAT_HU and not is_by_lung and spot.level in (Level.HEAD, Level.NECK, Level.CHEST):
        return Compartment.FAT
    return Compartment.NODAL if area in _NODAL else Compartment.SOFT


def at_scans_end(compartment: Compartment, spot: Spot) -> Compartment:
    """For the last slices, which are noisy, and often cut the brain too low for a label."""
    if spot.over_apex_mm > _CEREBELLUM_MM and abs(spot.leftwards_mm) < 75:
        return Compartment.BRAIN
    return Compartment.SCAN_END if compartment.is_plain else compartment


def _is_unlabelled_bladder(spot: Spot, bulk: Bulk) -> bool:
    is_low = spot.area == Area.PELVIS and spot.centre_mm[2] < spot.bearings.iliac_crest_mm - 80
    is_like = abs(spot.leftwards_mm) < 30 and bulk.width_mm > 22 and bulk.hu < 25
    return bool(is_low and is_like and not spot.bearings.span_mm([_S.BLADDER]))


def _is_in_renal_bed(spot: Spot) -> bool:
    """For the part of a kidney that its label leaves out."""
    below_mm = spot.bearings.diaphragm_mm - spot.centre_mm[2]
    return bool(
        45 < below_mm < 185 and 40 < abs(spot.leftwards_mm) < 105 and -55 < spot.ahead_mm < 10
    )


def _is_by_ureter(spot: Spot, leeway_mm: float = 0) -> bool:
    """From the kidney's pelvis, down the front of the psoas, to the back of the bladder."""
    aside = abs(spot.leftwards_mm)
    if spot.level == Level.PELVIS:
        return 15 < aside < 62 + leeway_mm and spot.area in (Area.ILIAC, Area.PELVIS)
    is_low = spot.centre_mm[2] < spot.bearings.kidneys_top_mm - 40 and spot.level != Level.THIGHS
    return bool(is_low and 22 - leeway_mm < aside < 70 and -25 < spot.ahead_mm < 35)
