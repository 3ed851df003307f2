"""Disease in the lungs: avid tumours, and what looks like them on CT."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from photopeak.imaging.geometry import Array
from photopeak.simulation.anatomy import between_lungs
from photopeak.simulation.fields import blurred, log_uniform, random_point, smooth_noise
from photopeak.simulation.scene import Mass, Scene
from photopeak.simulation.tissues import Tissue, is_any


def add_lung_disease(scene: Scene, rng: Generator, tumours: int) -> None:
    if rng.random() < 0.15:
        _add_effusion(scene, rng)
    if not scene.lungs.any():
        return
    if rng.random() < 0.3:
        _add_diffuse_disease(scene, rng)
    sites = _sites(scene)
    for _ in range(rng.integers(0, 4)):
        cold = replace(
            _random_mass(scene, sites, rng), heterogeneity=0.1, rim_share=1.0, necrosis=0.0
        )
        scene.add_decoy(replace(cold, suv=rng.uniform(0.5, 1.7), invasion_mm=0.0), rng)
    for mass in sorted(
        (_random_mass(scene, sites, rng) for _ in range(tumours)), key=lambda m: -m.diameter_mm
    ):
        # Room between tumours keeps each one's truth its own.
        if all(_gap_mm(mass, other) > 12 for other in scene.tumours):
            scene.add_tumour(mass, rng)
            if mass.diameter_mm > 22 and rng.random() < 0.35:
                scene.add_tumour(_lobe_of(mass, rng), rng)


def _lobe_of(mass: Mass, rng: Generator) -> Mass:
    """A second lump, or a node, that has merged with the first and is hotter or cooler."""
    direction = rng.standard_normal(3)
    offset = direction / np.linalg.norm(direction) * mass.diameter_mm * rng.uniform(0.4, 0.65)
    return replace(
        mass,
        centre_lps_mm=tuple(mass.centre_lps_mm + offset),
        diameter_mm=min(mass.diameter_mm * rng.uniform(0.45, 0.9), 50),
        suv=max(mass.suv * log_uniform(rng, 0.4, 2), 3),
        necrosis=0.0,
        invasion_mm=15.0,
    )


def _gap_mm(first: Mass, second: Mass) -> float:
    apart = np.linalg.norm(np.subtract(first.centre_lps_mm, second.centre_lps_mm))
    return float(apart - (first.diameter_mm + second.diameter_mm) / 2)


def _sites(scene: Scene) -> list[Array]:
    """Anywhere in the lungs (twice as likely), and beside the mediastinum, heart and diaphragm."""
    neighbours = (
        between_lungs(scene.tissues),
        is_any(scene.tissues, Tissue.HEART, Tissue.MYOCARDIUM, Tissue.PERICARDIUM),
        is_any(scene.tissues, Tissue.LIVER, Tissue.SPLEEN),
    )
    beside = [scene.lungs & (blurred(mask, scene.grid, 8) > 0.08) for mask in neighbours]
    return [scene.lungs, scene.lungs, *(site for site in beside if site.any())]


def _random_mass(scene: Scene, sites: list[Array], rng: Generator) -> Mass:
    centre = random_point(rng, sites[rng.integers(len(sites))], scene.grid)
    assert centre is not None
    diameter = log_uniform(rng, 8, 32) if rng.random() < 0.55 else log_uniform(rng, 25, 105)
    large = diameter > 28
    return Mass(
        centre_lps_mm=tuple(centre),
        diameter_mm=diameter,
        suv=log_uniform(rng, 3 if diameter < 14 else 2.5, 32 if large else 22),
        hu=rng.uniform(15, 65),
        visibility=1.0 if rng.random() < (0.93 if large else 0.7) else rng.uniform(0, 0.7),
        irregularity=rng.uniform(0.03, 0.3),
        heterogeneity=rng.uniform(0.05, 0.6 if large else 0.2),
        rim_share=log_uniform(rng, 0.2, 1) if diameter > 20 and rng.random() < 0.6 else 1.0,
        necrosis=rng.uniform(0.3, 0.8) if large and rng.random() < 0.3 else 0.0,
        is_cavitating=rng.random() < 0.25,
        invasion_mm=rng.uniform(4, 0.5 * diameter + 4) if rng.random() < 0.5 else 0.0,
    )


def _add_effusion(scene: Scene, rng: Generator) -> None:
    """Fluid that settles behind one lung and takes its place."""
    lung = scene.tissues == rng.choice([Tissue.RIGHT_LUNG, Tissue.LEFT_LUNG])
    if not lung.any():
        return
    lifted = lung.copy()
    rows = int(rng.uniform(8, 45) / scene.grid.spacing_mm[1])
    lifted[:, :-rows] &= lung[:, rows:]
    _, y, z = scene.grid.coordinates_mm()
    low, high = scene.grid.bounds_of(lung)
    level = high[1] - rng.uniform(25, 70) + 0.15 * (z - low[2])
    fluid = ndimage.binary_opening(lung & ~lifted & (y > level))
    fluid_and_rim = ndimage.binary_dilation(fluid) & (scene.hu < -100)
    scene.tissues[fluid] = Tissue.FLUID
    scene.hu[fluid_and_rim] = rng.uniform(0, 25)
    scene.suv[fluid] = rng.uniform(0.4, 1.3)


def _add_diffuse_disease(scene: Scene, rng: Generator) -> None:
    """Patches of emphysema, ground glass or consolidation, with little uptake."""
    patches = smooth_noise(rng, scene.grid, rng.uniform(25, 80))
    patches += 0.35 * smooth_noise(rng, scene.grid, 8)
    share = scene.lungs * np.clip(2 * (patches - rng.uniform(0.7, 1.7)), 0, 1)
    hu, suv = ((-980, 0.15), (-450, 1.0), (10, 1.4))[rng.integers(3)]
    scene.hu += share * (hu - scene.hu)
    scene.suv += share * (suv * rng.uniform(0.7, 1.2) - scene.suv)
