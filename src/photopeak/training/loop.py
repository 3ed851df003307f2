"""The training loop that both networks share."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from photopeak.imaging.geometry import Array
from photopeak.models.runtime import Network, on_any_size
from photopeak.simulation.anatomy import Anatomy
from photopeak.training.anatomies import AnatomyMix
from photopeak.training.checkpoints import restore_checkpoint, save_checkpoint
from photopeak.training.examples import Example
from photopeak.training.network import UNet
from photopeak.training.optimiser import Optimiser
from photopeak.training.recipes import Recipe

_CHECKPOINT_EVERY = 100
_WARM_UP_STEPS = 40
_FIRST_SCANS = 6

StepReport = Callable[[int, float], None]
"""Called with the steps done and the latest loss."""


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int
    anatomies: AnatomyMix
    make_example: Callable[[Anatomy, Generator], Example]
    checkpoint: Path
    settings: str
    """All that must be unchanged for the checkpoint to be resumed."""


def fit(network: UNet, run: Run, report: StepReport) -> None:
    recipe = run.recipe
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    state: dict[str, Tensor] = {**optimiser.parameters, **optimiser.state}
    done = restore_checkpoint(run.checkpoint, state, run.settings)
    relabelling = [round(share * recipe.steps) for share in recipe.self_training_from]
    examples: deque[Example] = deque(maxlen=recipe.scans_kept)

    for step in range(done, recipe.steps):
        rng = np.random.default_rng([run.seed, step])
        if any(step == due or step == done > due for due in relabelling):
            run.anatomies.label_with(as_function(network))
        new_scans = int(step % recipe.steps_per_scan == 0) if examples else _FIRST_SCANS
        examples.extend(run.make_example(run.anatomies.draw(rng), rng) for _ in range(new_scans))
        shape = recipe.patch_shapes[rng.integers(len(recipe.patch_shapes))]
        patches = [
            examples[i].patch(shape, rng)
            for i in rng.integers(len(examples), size=recipe.batch_size)
        ]
        channels, truth = (
            torch.from_numpy(np.stack(part)).to(device) for part in zip(*patches, strict=True)
        )
        logits = network(channels.contiguous(memory_format=torch.channels_last_3d))
        loss = segmentation_loss(logits.contiguous(), truth)
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step(_learning_rate(recipe, step), step + 1)
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == recipe.steps:
            save_checkpoint(run.checkpoint, state, step + 1, run.settings)
        report(step + 1, loss.item())


def segmentation_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, plus each patch's own Dice loss so that small structures count."""
    log_probabilities = logits.log_softmax(dim=1)
    cross_entropy = -(truth * log_probabilities).sum(dim=1).mean()
    # The floor keeps denormal floats, which are very slow, out of the gradients.
    found, wanted = (
        log_probabilities[:, 1:].clamp(min=-20).exp().flatten(2),
        truth[:, 1:].flatten(2),
    )
    smoothing_voxels = 15
    missed = (found - wanted).square().sum(2)
    dice_loss = missed / (found.square().sum(2) + wanted.square().sum(2) + smoothing_voxels)
    return 2 * cross_entropy + dice_loss.mean()


def as_function(network: UNet) -> Network:
    @torch.no_grad()
    def predict(channels: Array) -> Array:
        batch = torch.from_numpy(channels[None]).to(network.head.weight.device)
        return np.asarray(network(batch).softmax(dim=1)[0].cpu())

    return on_any_size(predict)


def _learning_rate(recipe: Recipe, step: int) -> float:
    """A short warm-up, a plateau, and a straight fall over the last 60% of the run."""
    return recipe.learning_rate * min(
        (step + 1) / _WARM_UP_STEPS, 1, (1 - step / recipe.steps) / 0.6
    )
