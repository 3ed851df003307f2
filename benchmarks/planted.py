"""Foci planted at random outside the lungs of the real study.

The regions are boxes read off its CT, narrowed by density, so they owe nothing to the networks.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from photopeak.anatomy.inputs import working_ct
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.masks import grown
from photopeak.imaging.resampling import resample, resample_labels
from photopeak.simulation.fields import random_point
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.scene import Mass

SEEDS = {"development": 16, "test": 1800}
DIAMETER_MM, FOUND_WITHIN_MM, APART_MM = 13, 12, 35
RECOVERY = 0.81
"""The share of such a ball's contrast that is left at its centre by a blur of 7 mm."""

# Each region's site, its HU, whether all around must have them too, and its boxes in LPS mm.
REGIONS = {
    "liver": (
        "liver",
        (15, 95),
        True,
        [(-140, -40, -100, -5, -280, -225), (-140, -95, -5, 40, -295, -240)],
    ),
    "spleen": ("other", (10, 90), True, [(90, 135, 0, 55, -305, -265)]),
    "bone": (
        "bone",
        (170, 2000),
        False,
        [
            (-190, -55, -120, 110, -250, 60),
            (80, 190, -120, 110, -250, 60),
            (-20, 25, 20, 60, -345, -10),
            (-15, 25, -145, -100, -140, -55),
        ],
    ),
    "muscle": (
        "other",
        (15, 90),
        True,
        [
            (-60, 70, 45, 100, -345, 20),
            (-175, -125, 10, 80, -140, -20),
            (135, 185, 10, 80, -140, -20),
        ],
    ),
    "axilla": (
        "node",
        (-130, 60),
        True,
        [(-130, -95, -45, 0, -60, -10), (110, 145, -45, 0, -60, -10)],
    ),
    "neck": ("node", (-130, 90), True, [(-40, -15, -65, -25, 20, 62), (35, 60, -65, -25, 10, 62)]),
    "mediastinum": ("node", (-130, 25), False, [(-15, 35, -70, 0, -120, -35)]),
    "hila": (
        "node",
        (-200, 100),
        False,
        [(42, 64, -35, 0, -130, -95)],
    ),  # The right holds the mass.
}


@dataclass(frozen=True)
class Planted:
    region: str
    site: str
    ball: Mass

    def found_in(self, findings):
        """The finding that peaks in it, if there is one."""
        apart = {
            one.id: np.linalg.norm(np.subtract(one.peak_lps_mm, self.ball.centre_lps_mm))
            for one in findings
        }
        near = [one for one in findings if apart[one.id] < FOUND_WITHIN_MM]
        return min(near, key=lambda one: apart[one.id], default=None)


def without_its_tumours(study, reference):
    """The study with the uptake in its reference mask cooled, to free the neck."""
    tumour = resample_labels(reference, study.pet.grid).array == 2
    own, suv = grown(tumour, study.pet.grid, 8), study.pet.array
    return replace(study, pet=study.pet.with_array(np.where(own, np.minimum(suv, 1.1), suv)))


def copies(study, seed, count, is_blurred_peak=True):
    """Copies of the study with a focus in each region, and those foci.

    Half have SUV 6, and the rest up to 12: at the peak after blur, or else before it.
    """
    rng, ct = np.random.default_rng(seed), working_ct(study.ct)
    masks = {name: _mask(ct, *region[1:]) for name, region in REGIONS.items()}
    for _ in range(count):
        foci = []
        for name, mask in masks.items():
            points = (random_point(rng, mask, ct.grid) + rng.uniform(-2, 2, 3) for _ in range(999))
            taken = np.reshape([one.ball.centre_lps_mm for one in foci], (-1, 3))
            centre = next(p for p in points if (np.linalg.norm(taken - p, axis=1) > APART_MM).all())
            suv = max(rng.uniform(0, 12), 6)
            if is_blurred_peak:
                under = study.pet.array[study.pet.grid.nearest_voxel(centre)]
                suv = under + (suv - under) / RECOVERY
            ball = Mass(tuple(centre), DIAMETER_MM, suv, visibility=0)
            foci.append(Planted(name, REGIONS[name][0], ball))
        yield replace(study, pet=with_balls(study.pet, ct, [one.ball for one in foci])[0]), foci


def _mask(ct, hu, is_inner, boxes):
    is_like = (hu[0] < ct.array) & (ct.array < hu[1])
    inside = np.zeros(ct.grid.shape, bool)
    for box in boxes:
        inside[ct.grid.box(box[::2], box[1::2])] = True
    return inside & (ndimage.binary_erosion(is_like) if is_inner else is_like)


def rescanned(study, rng):
    """The same study with its PET moved by 2 mm, on a finer grid, and with 5% of noise, by name."""
    pet, direction = study.pet, rng.standard_normal(3)
    affine = pet.grid.affine.copy()
    affine[:3, 3] += 2 * direction / np.linalg.norm(direction)
    finer = Grid.axial(*pet.grid.bounds_of(pet.array > 0.3, 20), rng.uniform(2, 3))
    noise = 1 + 0.05 * rng.standard_normal(pet.grid.shape, np.float32)
    return {
        "moved": replace(study, pet=Volume(pet.array, pet.grid.moved(pet.grid.shape, affine))),
        "finer": replace(study, pet=resample(pet, finer)),
        "noisy": replace(study, pet=pet.with_array(pet.array * noise)),
    }


def lost(findings, later):
    """The findings whose peak is in or beside no outline of a later analysis."""
    grid, labels = later.labels.grid, later.labels.array
    peaks = (np.array(one.peak_lps_mm) for one in findings)
    return [
        one
        for one, peak in zip(findings, peaks, strict=True)
        if not labels[grid.box(peak - 3, peak + 3)].any()
    ]
