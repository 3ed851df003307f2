"""Random patients for training, in whom everything difficult is more common than in life."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from photopeak.simulation.anatomy import Anatomy
from photopeak.simulation.incidental import add_incidental_findings
from photopeak.simulation.other_uptake import add_normal_uptake, add_spread
from photopeak.simulation.pathology import (
    add_benign_disease,
    add_cold_masses,
    add_obstruction,
    add_scars,
    cold,
)
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scene import Scene
from photopeak.simulation.shapes import Shape
from photopeak.simulation.tumours import Sites, plant, random_mass, random_tumour
from photopeak.simulation.warping import warped

_ENRICHMENT = 2.3


def reshaped_scene(anatomy: Anatomy, rng: Generator, centred_on_lungs: bool = True) -> Scene:
    """Another build, with or without contrast, and with implants and other incidental findings."""
    contrast = rng.uniform(0.2, 1.1) if rng.random() < 0.4 else 0.0
    scene = healthy_scene(warped(anatomy, rng, centred_on_lungs), rng, contrast)
    add_incidental_findings(scene, rng)
    return scene


def random_patient(
    anatomy: Anatomy,
    rng: Generator,
    tumours: int,
    centred_on_lungs: bool = True,
    shapes: Sequence[Shape] = (),
) -> Scene:
    """About `tumours` lung tumours, amid other disease and uptake, in a reshaped anatomy."""
    scene = reshaped_scene(anatomy, rng, centred_on_lungs)
    scene.suv *= np.exp(np.clip(rng.normal(0, 0.14), -0.4, 0.3))
    add_normal_uptake(scene, rng, _ENRICHMENT)
    if rng.random() < 0.7:
        add_spread(scene, rng)
    add_benign_disease(scene, rng, _ENRICHMENT)
    if not scene.lungs.any():
        return scene
    sites = Sites(scene)
    add_scars(scene, sites, int(rng.integers(0, 4)), rng)
    add_cold_masses(scene, sites, int(rng.integers(0, 5)), rng)
    own, is_avid = random_mass(np.zeros(3), 40, rng), bool(tumours and rng.random() < 0.6)
    scene.give_real_tumour(own if is_avid else cold(own, rng), rng, is_avid=is_avid)
    plant(scene, [random_tumour(sites, shapes, rng) for _ in range(tumours)], rng, lobe_chance=0.3)
    if scene.tumours and scene.tumours[0].diameter_mm > 22 and rng.random() < 0.2:
        add_obstruction(scene, scene.tumours[0], rng)
    return scene
