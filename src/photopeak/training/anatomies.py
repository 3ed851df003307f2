"""The anatomies that a run draws its simulated patients from."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from photopeak.cohorts.anatomies import Case
from photopeak.imaging.geometry import Array, Volume
from photopeak.imaging.masks import body_mask
from photopeak.imaging.organs import Organ, is_lung
from photopeak.imaging.resampling import resample_labels
from photopeak.lung.inputs import working_ct
from photopeak.lung.organ_segmentation import organs_on, segment_organs
from photopeak.models.runtime import Network
from photopeak.simulation.anatomy import Anatomy, anatomy_from_labels
from photopeak.simulation.body import procedural_body
from photopeak.training.recipes import Recipe

_CHEST_LUNG_ML = 1000
_ORGAN_NAMES = {organ.value: organ.name for organ in Organ if organ}


class AnatomyMix:
    def __init__(self, cases: Sequence[Case], recipe: Recipe, chests_only: bool, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._seed = seed
        self._share = recipe.procedural_share
        self._chests_only = chests_only
        self._unlabelled = [case for case in cases if case.labels is None]
        self._procedural = [procedural_body(rng) for _ in range(recipe.procedural_bodies)]
        self._labelled = [
            anatomy_from_labels(case.labels, case.label_names, rng, case.ct)
            for case in cases
            if case.labels is not None
        ]
        self._use([])

    def label_with(self, organ_network: Network) -> None:
        """Bring in the unlabelled chest CTs, with the organs that this network finds in them."""
        rng = np.random.default_rng(self._seed)
        labelled = (_model_labelled(case, organ_network, rng) for case in self._unlabelled)
        self._use(list(filter(_is_chest, labelled)))

    def draw(self, rng: Generator) -> Anatomy:
        if not self._weights.any() or rng.random() < self._share:
            return self._procedural[rng.integers(len(self._procedural))]
        return self._real[rng.choice(len(self._real), p=self._weights / self._weights.sum())]

    def _use(self, model_labelled: list[Anatomy]) -> None:
        self._real = [*self._labelled, *model_labelled]
        weights = [self._weight(anatomy) for anatomy in self._real]
        self._weights = np.array(weights)
        self._weights[len(self._labelled) :] *= 0.6

    def _weight(self, anatomy: Anatomy) -> float:
        if _is_chest(anatomy):
            return 1.0
        if self._chests_only:
            return 0.0
        return 0.07 if anatomy.hu is None else 0.2


def _is_chest(anatomy: Anatomy) -> bool:
    lung_ml = is_lung(anatomy.tissues.array).sum() * anatomy.tissues.grid.voxel_ml
    return bool(lung_ml > _CHEST_LUNG_ML)


def _model_labelled(case: Case, organ_network: Network, rng: Generator) -> Anatomy:
    assert case.ct is not None
    ct = case.ct.upright()
    labels = organs_on(segment_organs(working_ct(ct), organ_network), ct.grid).array
    _snap_lungs_to_air(labels, ct)
    if case.tumour is not None and is_lung(labels).any():
        tumour = resample_labels(case.tumour, ct.grid).array > 0
        nearest = ndimage.distance_transform_edt(
            ~is_lung(labels), return_distances=False, return_indices=True
        )
        labels[tumour] = labels[tuple(nearest)][tumour]
    return anatomy_from_labels(ct.with_array(labels), _ORGAN_NAMES, rng, ct)


def _snap_lungs_to_air(labels: Array, ct: Volume) -> None:
    """Density knows a lung's edge better than the network does, and fat is no organ."""
    aerated = (ct.array < -450) & body_mask(ct.array)
    for side in (Organ.RIGHT_LUNG, Organ.LEFT_LUNG):
        free = aerated & ~is_lung(labels)
        labels[ndimage.binary_dilation(labels == side, iterations=2, mask=free)] = side
    labels[(labels == Organ.LIVER) & (ct.array < -40)] = Organ.NONE
