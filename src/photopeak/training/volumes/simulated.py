"""Endless examples, simulated from a folder of anatomies."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.random import Generator

from photopeak.anatomy import Organ, is_lung, working_ct
from photopeak.cohorts import Case, anatomy_of, model_labelled
from photopeak.imaging import Grid, Volume, resample_labels
from photopeak.models import Network
from photopeak.simulation import (
    Anatomy,
    Scanner,
    Scene,
    Shape,
    Tissue,
    blurred,
    is_any,
    organs_of,
    procedural_body,
    random_patient,
    scan,
    scan_ct,
    smooth_noise,
)
from photopeak.training.volumes.examples import Example, lesion_example, organ_example
from photopeak.training.volumes.recipes import Recipe

_CHEST_LUNG_ML = 1000
_VALIDATION_SCANS = 3


class SimulatedSource:
    def __init__(
        self, task: str, cases: Sequence[Case], shapes: Sequence[Shape], recipe: Recipe, seed: int
    ) -> None:
        self._task, self._shapes, self._recipe, self._seed = task, shapes, recipe, seed
        self._unlabelled = [case for case in cases if case.labels is None]
        labelled = [case for case in cases if case.labels is not None]
        streams = np.random.default_rng(seed).spawn(recipe.procedural_bodies)
        with ThreadPoolExecutor() as threads:
            self._procedural = list(threads.map(procedural_body, streams))
            self._labelled = list(threads.map(partial(anatomy_of, seed=seed), labelled))
            self._use([])
            # Worked out here once, and not again in every worker.
            drawn = (a for a in (*self._procedural, *self._real) if a.hu is None)
            list(threads.map(lambda anatomy: anatomy.skin_distance_mm, drawn))

    def label_with(self, organ_network: Network) -> None:
        """Bring in the unlabelled chest CTs, with the organs that this network finds in them."""
        cases = [model_labelled(case, organ_network) for case in self._unlabelled]
        with ThreadPoolExecutor() as threads:
            anatomies = threads.map(partial(anatomy_of, seed=self._seed), cases)
            self._use(list(filter(_is_chest, anatomies)))

    def example(self, rng: Generator) -> Example:
        if not self._real or rng.random() < self._recipe.procedural_share:
            anatomy = self._procedural[rng.integers(len(self._procedural))]
        else:
            anatomy = self._real[rng.choice(len(self._real), p=self._chances)]
        if self._task == "organs":
            tumours, on_lungs = int(rng.integers(0, 4)), rng.random() < 0.85
            scene = random_patient(anatomy, rng, tumours, on_lungs, self._shapes)
            ct = working_ct(scan_ct(scene, Scanner.random(rng), rng))
            return organ_example(ct, Volume(organs_of(scene.tissues), scene.grid), rng)
        tumours = int(rng.choice([0, 1, 2, 4, 6, 9]))
        scene = random_patient(anatomy, rng, tumours, shapes=self._shapes)
        images = scan(scene, Scanner.random(rng), rng)
        seen = (images.pet, images.ct, _flawed_organs(scene, rng))
        return lesion_example(seen, images.avid, images.necrotic, self._recipe, rng)

    def held_out(self, rng: Generator) -> Iterator[Example]:
        return (self.example(rng) for _ in range(_VALIDATION_SCANS))

    def _use(self, self_labelled: list[Anatomy]) -> None:
        anatomies = (*self._labelled, *self_labelled)
        self._real = [a for a in anatomies if self._task == "organs" or _is_chest(a)]
        weights = [1.0 if _is_chest(a) else 0.07 if a.hu is None else 0.25 for a in self._real]
        self._chances = np.divide(weights, sum(weights))


def _is_chest(anatomy: Anatomy) -> bool:
    lung_ml = is_lung(anatomy.tissues.array).sum() * anatomy.tissues.grid.voxel_ml
    return bool(lung_ml > _CHEST_LUNG_ML)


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
    if rng.random() < 0.3:  # gas in the gut, taken for the base of the lung
        gas = is_any(scene.tissues, Tissue.STOMACH, Tissue.BOWEL) & (scene.hu < -400)
        labels[gas & (blurred(labels == Organ.LEFT_LUNG, grid, 10) > 0.02)] = Organ.LEFT_LUNG
    shifted = grid.affine.copy()
    shifted[:3, 3] += rng.normal(0, 1.5, 3)
    return resample_labels(Volume(labels, Grid(grid.shape, shifted)), grid)
