"""`photopeak train triage`: the MIP network, with a threshold from patients it left out."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from photopeak.cohorts import NEGATIVE, MipCase, MipCohort, split_by_patient
from photopeak.detection import TriageSettings
from photopeak.errors import RefusalError
from photopeak.imaging import CEILING, Array, Mip, padded
from photopeak.models import ModelCard
from photopeak.training.device import mixed_precision
from photopeak.training.mips import variation
from photopeak.training.mips.loop import MipRequest, fit, on_device, outputs_of
from photopeak.training.mips.networks import MarkerNet
from photopeak.training.mips.recipes import Pose, TriageRecipe

NEGATIVES_FLAGGED = 0.23
"""Each costs a physician a look, and a missed cancer costs far more."""
_OUTLINE_LEVEL = 0.3
_SECOND_LOOK_PIXELS = (7, 5)
_WINDOW = (128, 112)
_LENT_POSE = Pose(turn_degrees=20, zoom=0.35, stretch=0.15, shift_pixels=10)
_TYPICAL_LUNG_TO_TRUNK = 2.5


class _Suspicion(nn.Module):
    """The mean of two looks, since a U-Net's answer changes with where its strides fall."""

    def __init__(self, network: MarkerNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, mips: Tensor) -> Tensor:
        down, right = _SECOND_LOOK_PIXELS
        shifted = functional.pad(mips[..., :-down, :-right], (right, 0, down, 0))
        logits, _ = self.network(torch.cat([mips, shifted]))
        # Softened, so that the threshold lies mid-scale. Near 1, one doubting member would be
        # enough to pull the mean of all under it.
        first, second = ((logits - 1) / 2).sigmoid().chunk(2)
        both: Tensor = first + functional.pad(second[..., down:, right:], (0, right, 0, down))
        return both / 2


def train_triage(cohort: MipCohort, recipe: TriageRecipe, request: MipRequest) -> ModelCard:
    cases = cohort.first_scans
    mips = [case.views()[0] for case in cases]
    layers = list(map(_layers, cases, mips))
    is_negative = np.array([not one[1].any() for one in layers])
    if not 2 <= is_negative.sum() < len(cases):
        raise RefusalError(
            "It takes patients with a tumour mask, and at least two without.",
            "Add both kinds.",
            "missing",
        )
    run = request.start(recipe, cases, [float(one[1:].sum()) for one in layers])
    strata = [f"{none} {case.diagnosis}" for case, none in zip(cases, is_negative, strict=True)]
    folds = split_by_patient(range(len(cases)), recipe.folds, run.seed, strata)
    pictures = on_device(variation.stacked(layers))
    places = on_device(list(map(_places, layers)), np.float32)
    members, scores = [], np.empty(len(cases))
    for fold in range(recipe.folds):
        network = run.new_network(partial(MarkerNet, recipe.widths), f"fold-{fold}")
        taught = np.flatnonzero(folds != fold)
        diseased = taught[~is_negative[taught]]
        loss_of = partial(_batch_loss, network, pictures, places, on_device(diseased), recipe)
        fit(f"fold-{fold}", network, loss_of, np.append(taught, diseased), run)
        members.append(network)
        for index in np.flatnonzero(folds == fold):
            channels, own_rows = padded(mips[index])
            suspicion = outputs_of(_Suspicion(network), on_device(channels[None]))
            scores[index] = suspicion[0, 0, own_rows].max()

    def threshold(patients: Array) -> float:
        return float(np.quantile(scores[patients], 1 - NEGATIVES_FLAGGED))

    settings = TriageSettings(
        threshold=threshold(is_negative),
        fold_thresholds=tuple(threshold(is_negative & (folds != f)) for f in range(recipe.folds)),
        outline_level=_OUTLINE_LEVEL,
    )
    counts = {"with a tumour mask": (~is_negative).sum(), "without": is_negative.sum()}
    return request.save(
        _Suspicion(MarkerNet.joined(members)),
        run,
        None,
        cases={kind: f"{count} patients" for kind, count in counts.items()},
        folds={case.fingerprint: int(fold) for case, fold in zip(cases, folds, strict=True)},
        settings=settings.model_dump(),
    )


def _layers(case: MipCase, mip: Mip) -> Array:
    """The MIP, its tumours and its lungs."""
    blank = np.zeros_like(mip.pixels)
    masks = {"lung": blank, "tumour": blank} | {
        name: mip.aligned(read()) for name, read in case.masks.items()
    }
    if not (lungs := masks["lung"] > 0.5).any():
        raise RefusalError(
            f"Case {case.id} has no lung mask, or an empty one.",
            "Mend it or leave it out.",
            "missing",
        )
    if case.diagnosis not in ("", NEGATIVE) and not masks["tumour"].any():
        raise RefusalError(
            f"Case {case.id} has a diagnosis, and no tumour mask or an empty one.",
            "Mend it or leave it out.",
            "missing",
        )
    return np.stack([mip.pixels, masks["tumour"], lungs], dtype=np.float32)


def _places(layers: Array) -> tuple[int, ...]:
    """The first and last rows of the lungs, of the tumours (or the scan), and the scan's length."""
    _, tumours, lungs = (np.flatnonzero(layer.any(axis=1)) for layer in layers)
    height = layers.shape[1]
    first, last = tumours[[0, -1]] if tumours.size else (0.2 * height, 0.8 * height)
    return lungs[0], lungs[-1], first, last, height


def _batch_loss(
    network: MarkerNet,
    pictures: Tensor,
    places: Tensor,
    lenders: Tensor,
    recipe: TriageRecipe,
    batch: Tensor,
) -> Tensor:
    mips, tumours, lungs = _varied(pictures, places, lenders, recipe, batch)
    with mixed_precision():
        logits, lung_logits = network(mips.contiguous(memory_format=torch.channels_last))
    # The floor keeps denormal floats, which are very slow, out of the gradients.
    logits, truth = logits.flatten(1).clamp(min=-20), tumours.flatten(1)
    # Most errors are tumours missed, so their pixels count three times.
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth, 1 + 2 * truth)
    # Each picture's own Dice loss, so that a nodule counts as much as a mass.
    found = logits.sigmoid()
    dice = (found - truth).square().sum(1) / (found.square().sum(1) + truth.square().sum(1) + 30)
    # Finding the lungs teaches it where in the body it is.
    lung_loss = functional.binary_cross_entropy_with_logits(
        lung_logits.clamp(min=-20), functional.avg_pool2d(lungs, 2)
    )
    return torch.as_tensor(8 * cross_entropy + dice.mean() + lung_loss)


def _varied(
    pictures: Tensor, places: Tensor, lenders: Tensor, recipe: TriageRecipe, batch: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A window of each MIP as it might have been, with its tumours and its lungs."""
    uniform, sometimes = partial(variation.uniform, batch), partial(variation.sometimes, batch)
    top, base, first, last, height = places[batch].T[..., None, None, None]
    by_tumour = torch.lerp(first, last, uniform(0, 1)) + uniform(-30, 30)
    middles = torch.lerp(by_tumour, height * uniform(0.15, 0.85), sometimes(0.3))
    posed = variation.posed(pictures[batch], middles, _WINDOW, recipe.pose, recipe.warp_pixels)
    mips, tumours, lungs = posed.pictures.chunk(3, dim=1)
    levels = (posed.rows - top) / ((base - top) * _TYPICAL_LUNG_TO_TRUNK)

    # A batch is in random order, so a slice of it is a random share, and costs only that share.
    count = len(batch)
    borrowers, with_nodule = slice(count * 5 // 8), slice(count * 7 // 8, None)
    arms_down, rescanned = slice(3, None, 8), slice(count * 7 // 16, -1)
    chosen = lenders[torch.randint_like(batch[borrowers], len(lenders))]
    lent = _lent(pictures[chosen, :2], places[chosen], ((middles - top) / (base - top))[borrowers])
    mips[borrowers], tumours[borrowers] = _with_lent_tumours(
        mips[borrowers], tumours[borrowers], lent
    )
    mips[with_nodule], tumours[with_nodule] = _with_nodule(
        *posed.pictures[with_nodule].chunk(3, dim=1)
    )
    with_arms = variation.with_arms_down(
        mips[arms_down], levels[arms_down], posed.across[arms_down], share=1
    )
    tumours[arms_down] *= with_arms > 0.5 * mips[arms_down]
    mips[arms_down] = with_arms
    mips[rescanned] = variation.on_another_scanner(mips[rescanned])

    start, end = uniform(-0.4, 0.05) - 9 * sometimes(0.8), uniform(0.4, 1.2) + 9 * sometimes(0.8)
    is_scanned = (levels > start) * (levels < end)
    return variation.cut(mips, levels, start, end), tumours * is_scanned, lungs * is_scanned


def _lent(pictures: Tensor, places: Tensor, lungs_down: Tensor) -> Tensor:
    """Windows of other patients: half around their tumours, and half at the borrower's level.

    That is `lungs_down` lengths of the lungs below their top.
    """
    top, base, first, last, _ = places.T[..., None, None, None]
    by_tumour = torch.lerp(first, last, variation.uniform(places, 0, 1))
    by_tumour = by_tumour + variation.uniform(places, -40, 40)
    middles = torch.lerp(by_tumour, top + lungs_down * (base - top), variation.sometimes(top, 0.5))
    windows = variation.posed(pictures, middles, _WINDOW, _LENT_POSE).pictures
    return torch.lerp(windows, windows.flip(3), variation.sometimes(windows, 0.5))


def _with_lent_tumours(mips: Tensor, tumours: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """The other patient's tumours too, unless much of them would be hidden or off the body."""
    lender, lent = windows.chunk(2, dim=1)
    lender, lent = lender * variation.uniform(mips, 0.75, 1.2), lent * (mips > 0.3)
    with_rim = (3 * variation.blurred(lent, variation.uniform(mips, 1, 1.5))).clamp(max=1)
    hidden = (lent * (mips > 0.8 * lender)).sum((2, 3), keepdim=True)
    is_added = hidden < 0.35 * lent.sum((2, 3), keepdim=True)
    added = (lender - mips).clamp(min=0) * with_rim * is_added
    return (mips + added).clamp(max=CEILING), torch.maximum(tumours, lent * (added > 0))


def _with_nodule(mips: Tensor, tumours: Tensor, lungs: Tensor) -> tuple[Tensor, Tensor]:
    """Real cohorts have few small cancers. These are drawn, at 2 to 4 times their background."""
    height, width = mips.shape[2:]
    place = (lungs * torch.rand_like(lungs)).flatten(1).argmax(dim=1).view(-1, 1, 1, 1)
    y = torch.arange(height, device=mips.device)[:, None] - place // width
    x = torch.arange(width, device=mips.device) - place % width
    squash, radius = variation.uniform(mips, 0.8, 1.25), variation.uniform(mips, 0.2, 1.6).exp()
    profile = 0.5 ** (((y * squash) ** 2 + (x / squash) ** 2) / radius**2)
    beneath = (mips * profile).sum((2, 3), True) / profile.sum((2, 3), True)
    peak = beneath * variation.uniform(mips, 0.7, 1.4).exp()
    is_added = (beneath > 0.3) * (beneath < CEILING / 2) * (lungs.amax((2, 3), True) > 0.5)
    nodule = (beneath * 0.6 + (peak - beneath * 0.6) * profile) * (profile > 0.05) * is_added
    return torch.maximum(mips, nodule.clamp(max=CEILING)), torch.maximum(
        tumours, (profile > 0.4) * is_added
    )
