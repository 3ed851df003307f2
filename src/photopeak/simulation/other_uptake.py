"""Uptake outside the lungs, which must not be taken for a lung lesion."""

import numpy as np
from numpy.random import Generator

from photopeak.imaging.geometry import Array
from photopeak.simulation.anatomy import between_lungs
from photopeak.simulation.fields import blurred, log_uniform, random_point, smooth_noise
from photopeak.simulation.scene import Mass, Scene
from photopeak.simulation.tissues import Tissue, is_any

# A tissue's chance of being active all over, and its SUV then.
_DIFFUSE = {
    Tissue.MYOCARDIUM: (0.6, 2.5, 16.0),
    Tissue.OESOPHAGUS: (0.2, 2.5, 8.0),
    Tissue.STOMACH: (0.25, 3.0, 8.0),
    Tissue.VERTEBRA: (0.15, 2.5, 7.0),
    Tissue.SPLEEN: (0.1, 3.0, 7.0),
    Tissue.LIVER: (0.15, 3.0, 4.5),
    Tissue.THYROID: (0.15, 3.0, 10.0),
}
# A tissue's chance of holding hot spots, and their largest diameter in mm.
_FOCAL = {
    Tissue.VERTEBRA: (0.4, 55.0),
    Tissue.BONE: (0.35, 40.0),
    Tissue.LIVER: (0.3, 60.0),
    Tissue.HEART: (0.25, 45.0),
    Tissue.AORTA: (0.1, 20.0),
    Tissue.OESOPHAGUS: (0.15, 50.0),
    Tissue.MUSCLE: (0.3, 50.0),
    Tissue.SPLEEN: (0.1, 35.0),
}


def add_other_uptake(scene: Scene, rng: Generator) -> None:
    for tissue, (chance, low, high) in _DIFFUSE.items():
        if rng.random() < chance:
            activate(scene, tissue, log_uniform(rng, low, high), rng)
    for tissue, (chance, largest_mm) in _FOCAL.items():
        if rng.random() < chance:
            region = scene.tissues == tissue
            _add_hot_spots(scene, region, region, largest_mm, 0.0, rng)
    if not scene.lungs.any():
        return
    if rng.random() < 0.3:
        add_brown_fat(scene, log_uniform(rng, 3, 14), rng)
    if rng.random() < 0.5:
        soft = is_any(scene.tissues, Tissue.FAT, Tissue.MUSCLE, Tissue.VESSEL, Tissue.GLAND)
        clear_of_lung = soft & (blurred(scene.lungs, scene.grid, 5) < 0.08)
        central = between_lungs(scene.tissues) if rng.random() < 0.7 else clear_of_lung
        _add_hot_spots(scene, clear_of_lung & central, soft, 28.0, 1.0, rng)


def activate(scene: Scene, tissue: Tissue, suv: float, rng: Generator) -> None:
    """Raise a whole tissue's uptake, unevenly."""
    region = scene.tissues == tissue
    unevenness = rng.uniform(0.05, 0.1 if tissue in (Tissue.LIVER, Tissue.SPLEEN) else 0.35)
    scene.suv[region] = suv * np.exp(unevenness * smooth_noise(rng, scene.grid, 35)[region])


def add_brown_fat(scene: Scene, suv: float, rng: Generator) -> None:
    """Patches in the deep fat of the neck, the armpits and the mediastinum, and along the spine."""
    grid = scene.grid
    low, high = grid.bounds_of(scene.lungs)
    x, _, z = grid.coordinates_mm()
    deep = blurred(scene.tissues == Tissue.AIR, grid, 8) < 0.03
    shoulders = (z > high[2] - 45) & (np.abs(x - (low[0] + high[0]) / 2) < 130)
    fat = (scene.tissues == Tissue.FAT) & deep & (shoulders | between_lungs(scene.tissues))
    by_spine = blurred(scene.tissues == Tissue.VERTEBRA, grid, 6) > 0.12
    by_lung = blurred(scene.lungs, grid, 6) > 0.1
    gutters = by_spine & by_lung & is_any(scene.tissues, Tissue.FAT, Tissue.MUSCLE)
    patches = smooth_noise(rng, grid, 14)
    active = (fat & (patches > np.where(shoulders, -0.3, 1.0))) | (gutters & (patches > 0.6))
    scene.suv[active] = suv * np.exp(0.2 * patches[active])
    if not scene.has_real_ct:
        scene.hu[active] = rng.uniform(-90, -50)


def _add_hot_spots(
    scene: Scene, sites: Array, within: Array, largest_mm: float, visibility: float, rng: Generator
) -> None:
    near_chest = sites & (blurred(scene.lungs, scene.grid, 20) > 0.03)
    for _ in range(rng.integers(1, 4)):
        centre = random_point(rng, near_chest, scene.grid)
        if centre is not None:
            size, suv = log_uniform(rng, 10, largest_mm), log_uniform(rng, 3.5, 20)
            spot = Mass(tuple(centre), size, suv, visibility=visibility, irregularity=0.15)
            scene.add_decoy(spot, rng, within)
