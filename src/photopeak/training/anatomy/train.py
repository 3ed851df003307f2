"""A run of the Anatomy CNN: from label maps and unlabelled CTs to an ONNX file and its card."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from photopeak.anatomy import BONES, LOBES, Structure, anatomy_input, body_offsets_mm, working_ct
from photopeak.cohorts import Case, anatomy_of, read_cases
from photopeak.errors import RefusalError
from photopeak.imaging import AIR_HU, Array, Grid, Volume, body_mask, resample
from photopeak.models import ModelCard, Network, on_any_size
from photopeak.simulation import SPACING_MM, Anatomy
from photopeak.training.anatomy.network import CLASSES, AnatomyNet, to_onnx
from photopeak.training.anatomy.scans import LabelledCt, simulated_ct
from photopeak.training.anatomy.truth import ALLOWED, OneOf, known_of_real_ct, self_labelled
from photopeak.training.device import DEVICE, mixed_precision
from photopeak.training.folder import prepare_folder, save_with_card
from photopeak.training.volumes.loop import StepReport, take_steps
from photopeak.training.volumes.recipes import Recipe
from photopeak.training.volumes.train import TrainingRequest

_REAL_SHARE = 0.35
_FIRST_SCANS, _VALIDATION_PATCHES = 12, 8
_SMALL = (
    *(Structure.SALIVARY_GLANDS, Structure.THYROID, Structure.AIRWAY, Structure.OESOPHAGUS),
    *(Structure.ADRENALS, Structure.RIBS, Structure.STERNUM, Structure.SHOULDER),
)
_MIDDLING = (
    *(Structure.AORTA, Structure.PULMONARY_ARTERY, Structure.VESSELS, Structure.KIDNEYS),
    *(Structure.BLADDER, Structure.STOMACH, Structure.PANCREAS, Structure.SPLEEN),
    *(*BONES, OneOf.BONE_OR_GUT),
)
# The chance that a voxel counts in the loss, which is its weight too.
_CHANCES = np.full(len(ALLOWED), 0.1, np.float32)
_CHANCES[[Structure.NONE, OneOf.NOT_LUNG, OneOf.ANYTHING]] = 0.06, 0.06, 0
_CHANCES[list(_MIDDLING)], _CHANCES[list(_SMALL)] = 0.16, 0.25


def train_anatomy(
    request: TrainingRequest, report: StepReport, note: Callable[[str], None]
) -> ModelCard:
    """Resumes from the checkpoint in `out`, if there is one."""
    if request.start_from:
        raise RefusalError(
            "The Anatomy CNN is trained from nothing.",
            "Leave {field} out.",
            "not_applicable",
            "start_from",
        )
    recipe, cases = request.recipe, read_cases(request.data, request.excluded)
    if all(case.labels is None for case in cases):
        raise RefusalError(
            f"{request.data} holds no label map.",
            "Give at least one case with labels.nii.gz and labels.json, as from TotalSegmentator.",
            "missing",
        )
    prepare_folder(request.out)
    teacher = request.models.load("organs")
    roles = {case.name: _role(case) for case in cases}
    torch.manual_seed(request.seed)
    torch.set_flush_denormal(True)
    network = AnatomyNet(recipe.widths, recipe.leak)
    outcome = take_steps(
        network,
        _Lessons(network, cases, teacher.network, recipe, request.seed),
        recipe,
        request.out / "anatomy.checkpoint.safetensors",
        json.dumps([recipe.model_dump(), request.seed, roles, teacher.card.version]),
        report,
        note,
    )
    return save_with_card(
        to_onnx(network),
        request.out,
        "anatomy",
        request.options,
        seed=request.seed,
        recipe=recipe.model_dump(),
        cases=roles,
        organ_model=teacher.card.version,
        data="CTs simulated from the label maps listed, and the real CTs listed.",
        results=(f"{outcome}.",),
    )


def _role(case: Case) -> str:
    if case.labels is None:
        return "real CT, model-labelled"
    return "label map" if case.ct is None else "label map and real CT"


class _Lessons:
    def __init__(
        self,
        network: AnatomyNet,
        cases: Sequence[Case],
        teacher: Network,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._network, self._recipe, self._seed = network, recipe, seed
        self._anatomies = [anatomy_of(case, seed) for case in cases if case.labels is not None]
        self._chances = _shares(list(map(_worth, self._anatomies)))
        self._taught = [_partly_known(case, teacher) for case in cases if case.labels is None]
        self._real = self._taught
        # A CT that reaches past the lungs has more to teach.
        self._real_chances = _shares([len(one.known.array) ** 3 for one in self._taught])
        self._simulated: deque[LabelledCt] = deque(maxlen=recipe.scans_kept)
        self._made = 0

    def loss(self, step: int) -> Tensor:
        first = min(_FIRST_SCANS, self._recipe.scans_kept)
        due = first + int(step / self._recipe.steps_per_scan)
        for number in range(self._made if self._simulated else due - first, due):
            self._simulated.append(self._simulate(np.random.default_rng([self._seed, 1, number])))
        self._made = due
        loss = self._loss_of(self._recipe.batch_size, np.random.default_rng([self._seed, 2, step]))
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.detach()

    def validation_loss(self) -> float:
        """On new patients, simulated from the same maps."""
        rng = np.random.default_rng([self._seed, 3])
        self._real, self._simulated = [], deque(self._simulate(rng) for _ in range(3))
        return float(self._loss_of(_VALIDATION_PATCHES, rng))

    def revise(self, network: AnatomyNet) -> None:
        self._real = [replace(one, known=_relabelled(one, network)) for one in self._taught]

    def _simulate(self, rng: Generator) -> LabelledCt:
        return simulated_ct(self._anatomies[rng.choice(len(self._chances), p=self._chances)], rng)

    def _loss_of(self, count: int, rng: Generator) -> Tensor:
        shape = self._recipe.patch_shapes[rng.integers(len(self._recipe.patch_shapes))]
        patches = [self._scan(rng).patch(shape, rng) for _ in range(count)]
        channels, known = (np.stack(part) for part in zip(*patches, strict=True))
        counted = np.flatnonzero(rng.random(known.shape, np.float32) < _CHANCES.take(known))
        with mixed_precision():
            features = self._network(_on_device(channels)).movedim(1, -1).flatten(0, 3)
            sample = features.index_select(0, torch.from_numpy(counted).to(DEVICE))
            logits = self._network.classify(sample[None, None, None].movedim(-1, 1))
        allowed = torch.from_numpy(ALLOWED[known.take(counted)]).to(DEVICE)
        return partial_label_loss(logits.movedim(1, -1)[0, 0, 0].float(), allowed)

    def _scan(self, rng: Generator) -> LabelledCt:
        if self._real and rng.random() < _REAL_SHARE:
            return self._real[rng.choice(len(self._real), p=self._real_chances)]
        return self._simulated[rng.integers(len(self._simulated))]


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """The negative log of the probability that each voxel is one of the classes that it allows,
    plus a Dice loss for each class, over the voxels that allow only one. Both are [voxel, class].
    """
    # The floor keeps denormal floats, which are very slow, out of the gradients.
    floor = logits.detach().amax(dim=1, keepdim=True) - 25
    found = torch.maximum(logits, floor).softmax(dim=1)
    agreeing = found * allowed
    is_single = (allowed.sum(dim=1) == 1).float()
    overlap, sizes = is_single @ agreeing, is_single @ found + is_single @ allowed
    dice_loss = 1 - (2 * overlap + 30) / (sizes + 30)
    return -agreeing.sum(dim=1).log().sum() / max(len(logits), 1) + dice_loss.mean()


def _worth(anatomy: Anatomy) -> float:
    """Few maps show all five lobes, and few have their real CT."""
    assert anatomy.structures is not None
    has_lobes = all((anatomy.structures == lobe).any() for lobe in LOBES)
    length = len(anatomy.structures)
    return length * (1.6 if has_lobes else 1) * (1 if anatomy.hu is None else 2)


def _shares(weights: Sequence[float]) -> Array:
    return np.asarray(np.divide(weights, sum(weights) or 1))


def _partly_known(case: Case, teacher: Network) -> LabelledCt:
    assert case.ct is not None
    coarse = working_ct(case.ct)
    fine = resample(case.ct, Grid.axial(*coarse.grid.bounds_mm, SPACING_MM), AIR_HU)
    return LabelledCt(fine, coarse.with_array(known_of_real_ct(coarse, teacher, case.chest_mask)))


def _on_device(channels: Array) -> Tensor:
    return torch.from_numpy(channels).to(DEVICE, memory_format=torch.channels_last_3d)


def _relabelled(scan: LabelledCt, network: AnatomyNet) -> Volume:
    @torch.no_grad()
    def predict(channels: Array) -> Array:
        with mixed_precision():
            logits = network.classify(network(_on_device(channels[None])))
        return np.asarray(logits[0].movedim(0, -1).float().softmax(-1).movedim(-1, 0).cpu())

    hu = resample(scan.ct, scan.known.grid, AIR_HU).array
    channels = anatomy_input(hu, body_offsets_mm(body_mask(hu), scan.known.grid))
    probabilities = np.moveaxis(on_any_size(predict)(channels), 0, -1)
    # The loss favours small structures, and labels must not.
    return scan.known.with_array(
        self_labelled(scan.known, hu, probabilities / _CHANCES[list(CLASSES)])
    )
