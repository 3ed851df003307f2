"""What else real CTs show, and an organ network must see past."""

from numpy.random import Generator

from photopeak.imaging.geometry import Array
from photopeak.simulation.fields import blurred, random_point, smooth_noise
from photopeak.simulation.scene import Mass, Scene
from photopeak.simulation.tissues import Tissue, is_any

_ABDOMINAL_SPACE = (Tissue.FAT, Tissue.BOWEL, Tissue.STOMACH, Tissue.GLAND)


def add_incidental_findings(scene: Scene, rng: Generator) -> None:
    if rng.random() < 0.12:
        _add_ascites(scene, rng)
    if rng.random() < 0.12:
        space = is_any(scene.tissues, *_ABDOMINAL_SPACE)
        _add_lump(scene, Tissue.BOWEL, rng.uniform(60, 170), rng.uniform(10, 60), rng, space)
    if rng.random() < 0.15:  # a pacemaker, a port or a spinal screw
        site = Tissue.VERTEBRA if rng.random() < 0.4 else Tissue.MUSCLE
        _add_lump(scene, site, rng.uniform(10, 35), rng.uniform(800, 3000), rng)
    if rng.random() < 0.15:  # undiluted contrast in a vein
        vessels = scene.tissues == Tissue.VESSEL
        _add_lump(scene, Tissue.VESSEL, rng.uniform(40, 110), rng.uniform(350, 1200), rng, vessels)
    if rng.random() < 0.05 and scene.lungs.any():
        _add_breast_implants(scene, rng)


def _add_breast_implants(scene: Scene, rng: Generator) -> None:
    low, high = scene.grid.bounds_of(scene.lungs)
    x, _, z = (low + high) / 2
    diameter_mm, hu = rng.uniform(70, 110), rng.uniform(0, 130)
    in_front = is_any(scene.tissues, Tissue.AIR, Tissue.FAT, Tissue.GLAND)
    in_front &= scene.grid.coordinates_mm()[1] < low[1] + 15
    for side in (-1, 1):
        implant = Mass((x + 80 * side, low[1] - 15, z), diameter_mm, 0.1, hu)
        scene.add_decoy(implant, rng, in_front)


def _add_lump(
    scene: Scene,
    site: Tissue,
    diameter_mm: float,
    hu: float,
    rng: Generator,
    within: Array | None = None,
) -> None:
    centre = random_point(rng, scene.tissues == site, scene.grid)
    if centre is not None:
        lump = Mass(tuple(centre), diameter_mm, rng.uniform(0.8, 2), hu, irregularity=0.15)
        scene.add_decoy(lump, rng, within)


def _add_ascites(scene: Scene, rng: Generator) -> None:
    organs = is_any(scene.tissues, Tissue.LIVER, Tissue.SPLEEN, Tissue.BOWEL, Tissue.STOMACH)
    nearness = blurred(organs, scene.grid, 10) + 0.05 * smooth_noise(rng, scene.grid, 40)
    fluid = (scene.tissues == Tissue.FAT) & (nearness > 0.15)
    scene.tissues[fluid] = Tissue.FLUID
    scene.hu[fluid] = rng.uniform(0, 25)
