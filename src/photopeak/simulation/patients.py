"""Random patients, for training and for measuring."""

from numpy.random import Generator

from photopeak.simulation.anatomy import Anatomy
from photopeak.simulation.incidental import add_incidental_findings
from photopeak.simulation.other_uptake import add_other_uptake
from photopeak.simulation.pathology import add_lung_disease
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scene import Scene
from photopeak.simulation.warping import warped


def random_patient(
    anatomy: Anatomy, rng: Generator, tumours: int, centred_on_lungs: bool = True
) -> Scene:
    """Up to `tumours` lung tumours, amid other disease and uptake, in a reshaped anatomy."""
    contrast = rng.uniform(0.2, 1.1) if rng.random() < 0.45 else 0.0
    scene = healthy_scene(warped(anatomy, rng, centred_on_lungs), rng, contrast)
    add_incidental_findings(scene, rng)
    add_other_uptake(scene, rng)
    add_lung_disease(scene, rng, tumours)
    return scene
