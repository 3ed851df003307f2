"""Normal uptake that is known by its many patches: brown fat, working muscle and marrow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from photopeak.imaging.geometry import Array
from photopeak.imaging.organs import Organ
from photopeak.lung.chest import Chest, Region

BONE_HU = 150
_PATCH_SUV, _PATCH_OVER_BLOOD = 2.5, 1.4
_OVER_THE_REST = 1.4
_RIB_OVER_SPINE, _HOTTEST_RIB_SUV = 1.2, 6.0
_CONTACT_MM, _GUTTER_MM, _WALL_MM = 6.0, 15.0, 20.0
_MEDIASTINUM_ASIDE_MM, _STERNUM_MM, _SPINE_MM = 60.0, 20.0, 50.0


@dataclass(frozen=True)
class _Tissue:
    hu: tuple[float, float]
    patches: int
    """It is active with this many, on both sides. A few may be nodes or metastases."""
    hottest_suv: float

    def holds(self, hu: Array) -> Array:
        return np.asarray((self.hu[0] < hu) & (hu < self.hu[1]))


_FAT = _Tissue((-200, -40), 4, 20.0)
_MUSCLE = _Tissue((-10, 110), 10, 8.0)


@dataclass(frozen=True, eq=False)
class Widespread:
    chest: Chest
    """Smoothed."""

    def explains(self, outline: Region) -> bool:
        """Whether it may lie in a tissue that is active all over, and is no hotter than that."""
        chest = self.chest
        summit = chest.hottest(outline)
        if chest.inner_lungs[summit]:
            return False
        peak, hu = chest.suv[summit], np.median(outline.of(chest.hu))
        touched_hu = chest.ball(summit, _CONTACT_MM).where(~chest.lungs).of(chest.hu)
        # Brown fat also lines the gutters beside the spine, too thinly to show on CT.
        in_gutter = (chest.ball(summit, _GUTTER_MM).of(chest.organs) == Organ.VERTEBRAE).any()
        in_gutter &= np.mean(outline.of(chest.organs) == Organ.VERTEBRAE) < 0.7
        may_be_fat = in_gutter or (hu < _MUSCLE.hu[0] and _FAT.holds(touched_hu).any())
        may_be_muscle = hu < BONE_HU and self._in_wall(np.array([summit]))[0]
        return bool(
            (may_be_fat and peak < self._fat_limit_suv)
            or (may_be_muscle and peak < self._muscle_limit_suv)
            or ((touched_hu > BONE_HU).any() and peak < self._rib_limit_suv)
        )

    @cached_property
    def _patches(self) -> Array:
        """Maxima, hottest first: what spills from a hot neighbour has none."""
        chest = self.chest
        is_warm = chest.suv >= max(_PATCH_SUV, _PATCH_OVER_BLOOD * chest.blood_suv)
        summits = chest.summits(is_warm & (chest.organs == Organ.NONE) & ~chest.abdomen)
        return np.array(summits, int).reshape(-1, 3)

    @cached_property
    def _fat_limit_suv(self) -> float:
        # On the lung's edge, air and tissue together have the density of fat.
        clear_of_lung = self.chest.lung_distance_mm[*self._patches.T] > 3
        return self._limit_suv(_FAT, self._patches[clear_of_lung])

    @cached_property
    def _muscle_limit_suv(self) -> float:
        return self._limit_suv(_MUSCLE, self._patches[self._in_wall(self._patches)])

    @cached_property
    def _rib_limit_suv(self) -> float:
        marrow = self.chest.level_suv(Organ.VERTEBRAE)
        return min(_RIB_OVER_SPINE * marrow, _HOTTEST_RIB_SUV) if marrow >= _PATCH_SUV else 0.0

    def _in_wall(self, voxels: Array) -> Array:
        chest = self.chest
        x_mm, y_mm, _ = chest.grid.to_patient(voxels).T
        low, high = chest.lung_bounds_mm
        is_central = np.abs(x_mm - chest.midline_mm) < _MEDIASTINUM_ASIDE_MM
        is_central &= (low[1] + _STERNUM_MM < y_mm) & (y_mm < high[1] - _SPINE_MM)
        return np.asarray(~is_central & (chest.lung_distance_mm[*voxels.T] < _WALL_MM))

    def _limit_suv(self, tissue: _Tissue, patches: Array) -> float:
        chest = self.chest
        patches = patches[tissue.holds(chest.hu[*patches.T])]
        is_left = chest.grid.to_patient(patches)[:, 0] > chest.midline_mm
        if len(patches) < tissue.patches or is_left.all() or not is_left.any():
            return 0.0
        second_hottest = float(chest.suv[*patches[1]])  # The hottest may be disease.
        return min(_OVER_THE_REST * second_hottest, tissue.hottest_suv)
