"""From an anatomy to one simulated scan as a network sees it, with its truth."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.organs import AIR_HU, Organ, is_lung
from photopeak.imaging.resampling import resample, resample_labels
from photopeak.lung.inputs import chest_grid, lesion_input, organ_input, working_ct
from photopeak.simulation.anatomy import Anatomy
from photopeak.simulation.fields import smooth_noise
from photopeak.simulation.patients import random_patient
from photopeak.simulation.scanner import Scanner, scan, scan_ct
from photopeak.simulation.scene import Scene
from photopeak.simulation.tissues import Tissue, is_any, organs_of


@dataclass(frozen=True, eq=False)
class Example:
    channels: Array
    truth: Array
    """Each class's share of each voxel."""
    landmarks: list[Array]
    """Indices that patches should often include."""

    def patch(self, shape: tuple[int, ...], rng: Generator) -> tuple[Array, Array]:
        size, room = np.array(shape), np.subtract(self.truth.shape[1:], shape)
        if self.landmarks and rng.random() < 0.8:
            landmark = self.landmarks[rng.integers(len(self.landmarks))]
            start = landmark - size * rng.uniform(0.25, 0.75, 3)
        else:
            start = room * rng.uniform(-0.1, 1.1, 3)
        start = np.clip(start, 0, np.maximum(room, 0)).astype(int)
        box = (slice(None), *map(slice, start, start + size))
        padding = [(0, 0), *((0, max(-spare, 0)) for spare in room)]
        channels, truth = (np.pad(a[box], padding, "edge") for a in (self.channels, self.truth))
        return channels, truth


def organ_example(anatomy: Anatomy, rng: Generator) -> Example:
    scene = random_patient(anatomy, rng, int(rng.integers(0, 4)), rng.random() < 0.85)
    ct = working_ct(scan_ct(scene, Scanner.random(rng), rng))
    labels = organs_of(scene.tissues)
    shares = [resample(Volume(labels == organ, scene.grid), ct.grid).array for organ in Organ]
    landmarks = [ct.grid.to_index(mass.centre_lps_mm) for mass in scene.tumours[:1]]
    for organ in (Organ.HEART, Organ.AORTA, Organ.RIGHT_LUNG, Organ.LEFT_LUNG, Organ.LIVER):
        voxels = np.argwhere(shares[organ] > 0.5)
        landmarks.extend(rng.choice(voxels, 3) if len(voxels) else [])
    # Scanners differ in calibration and in kilovoltage.
    hu = (ct.array - AIR_HU) * float(rng.normal(1, 0.012)) + AIR_HU
    return Example(organ_input(hu), np.stack(shares), landmarks)


def lesion_example(anatomy: Anatomy, rng: Generator) -> Example:
    scene = random_patient(anatomy, rng, int(rng.choice([0, 1, 2, 4, 6, 8])))
    images = scan(scene, Scanner.random(rng), rng)
    grid = chest_grid(images.organs)
    avid, core = (resample(share, grid).array for share in (images.avid, images.necrotic))
    masses = [*scene.tumours, *scene.tumours, *scene.decoys]
    return Example(
        lesion_input(images.pet, images.ct, _flawed_organs(scene, rng), grid),
        np.stack([np.maximum(1 - avid - core, 0), avid, core]),
        [grid.to_index(mass.centre_lps_mm) for mass in masses],
    )


def _flawed_organs(scene: Scene, rng: Generator) -> Volume:
    """With the Organ CNN's mistakes. Perfect masks would teach "soft tissue inside the lung"."""
    grid, labels = scene.grid, organs_of(scene.tissues)
    solid = is_lung(labels) & (scene.hu > -200)
    doubt = smooth_noise(rng, grid, 50)
    missed = solid & (doubt > rng.uniform(-1.5, 1.5))
    for mass in scene.tumours:
        if mass.diameter_mm > 22:
            box = grid.box(
                *(np.add(mass.centre_lps_mm, s * 0.7 * mass.diameter_mm) for s in (-1, 1))
            )
            neighbours = np.bincount(labels[box].ravel(), minlength=len(Organ))
            lookalike = max((Organ.LIVER, Organ.HEART), key=lambda organ: neighbours[organ])
            mistaken = lookalike if neighbours[lookalike] and rng.random() < 0.35 else Organ.NONE
            labels[box][missed[box]] = mistaken
    labels[~is_lung(labels) & (smooth_noise(rng, grid, 30) > rng.uniform(1.3, 3))] = Organ.NONE
    if rng.random() < 0.4:  # the dome of the diaphragm, taken for a tumour
        under_lung = np.roll(labels, -rng.integers(2, 9), axis=0)
        dome = is_any(scene.tissues, Tissue.LIVER, Tissue.SPLEEN, Tissue.STOMACH) & is_lung(
            under_lung
        )
        dome &= doubt < rng.uniform(-0.5, 1)
        labels[dome] = under_lung[dome]
    shifted = grid.affine.copy()
    shifted[:3, 3] += rng.normal(0, 1.5, 3)
    return resample_labels(Volume(labels, Grid(grid.shape, shifted)), grid)
