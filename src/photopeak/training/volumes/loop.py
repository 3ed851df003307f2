"""The training loop that the 3D networks, and every recipe, share."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from photopeak.errors import RefusalError
from photopeak.imaging import Array
from photopeak.models import Network, on_any_size
from photopeak.training.checkpoints import restore_checkpoint, save_checkpoint
from photopeak.training.device import DEVICE
from photopeak.training.optimiser import NesterovAdam, Optimiser
from photopeak.training.volumes.network import UNet
from photopeak.training.volumes.pool import ExampleSource, PatchPool, StackedExample
from photopeak.training.volumes.recipes import Recipe

_WARM_UP_STEPS = 40
_PLATEAU_CUT = 0.5
_CHECKPOINT_EVERY_S = 20.0
_VOXELS_AT_ONCE = 3_000_000
"""A larger batch is taken in parts, so that memory is bounded."""
_VALIDATION_SCANS, _PATCHES_A_VALIDATION_SCAN = 16, 2

StepReport = Callable[[int, float], None]
"""Called with the steps done and the latest loss."""


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int
    source: ExampleSource
    workers: int
    checkpoint: Path
    settings: str
    """All that must be unchanged for the checkpoint to be resumed."""


@dataclass(frozen=True)
class TrainingSummary:
    steps: int
    validation_loss: float

    def __str__(self) -> str:
        return (
            f"Validation loss {self.validation_loss:.3g}, after {self.steps} steps on "
            f"{DEVICE.type.upper()}"
        )


_Network = TypeVar("_Network", bound=nn.Module, contravariant=True)


class Lessons(Protocol[_Network]):
    """What one network is shown."""

    def loss(self, step: int) -> Tensor:
        """That step's loss, whose gradients are left on the network."""

    def validation_loss(self) -> float: ...

    def revise(self, network: _Network) -> None:
        """Change what is shown, by what this copy of the network has learned."""


class Schedule:
    """How far a run has come, and its learning rate there."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        # Tensors, so that a checkpoint holds them.
        self.seconds, self.revisions, self._cuts, self._waited, self._best = (
            torch.tensor(start, dtype=torch.float64) for start in (0, 0, 0, 0, math.inf)
        )
        self.state = {
            f"schedule.{name.lstrip('_')}": value
            for name, value in vars(self).items()
            if isinstance(value, torch.Tensor)
        }

    def share_done(self, step: int) -> float:
        minutes = self._recipe.minutes or math.inf
        return max(step / self._recipe.steps, float(self.seconds) / 60 / minutes)

    def rate(self, step: int) -> float:
        """Linear: a short warm-up, a level stretch, and a straight fall over the last 60%."""
        if self._recipe.schedule == "plateau":
            return float(self._recipe.learning_rate * _PLATEAU_CUT ** float(self._cuts))
        remaining = (1 - self.share_done(step)) / 0.6
        return self._recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, remaining)

    def end_epoch(self, validation_loss: float) -> None:
        self._waited += 1
        if validation_loss < self._best:
            self._best.fill_(validation_loss)
            self._waited.zero_()
        elif self._waited >= self._recipe.plateau_epochs:
            self._cuts += 1
            self._waited.zero_()

    def begin_revision(self, step: int) -> bool:
        """Whether one is due. If so, the plateau's rate starts afresh."""
        due = sum(share <= self.share_done(step) for share in self._recipe.revisions)
        if due == self.revisions:
            return False
        self.revisions.fill_(due)
        self._best.fill_(math.inf)
        self._cuts.zero_()
        self._waited.zero_()
        return True


def fit(
    network: UNet, run: Run, report: StepReport, note: Callable[[str], None]
) -> TrainingSummary:
    lessons = _PatchLessons(network, run)
    return take_steps(network, lessons, run.recipe, run.checkpoint, run.settings, report, note)


def take_steps(
    network: _Network,
    lessons: Lessons[_Network],
    recipe: Recipe,
    checkpoint: Path,
    settings: str,
    report: StepReport,
    note: Callable[[str], None],
) -> TrainingSummary:
    """Resumes from the checkpoint, if its `settings` are these."""
    torch.backends.cudnn.benchmark = True
    network.to(DEVICE, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimiser = NesterovAdam(network) if recipe.optimiser == "nadam" else Optimiser(network)
    schedule = Schedule(recipe)
    revised = deepcopy(network)  # as it was at the last revision
    state = {**optimiser.parameters, **optimiser.state, **schedule.state}
    state |= dict(revised.named_parameters("revised"))
    if step := restore_checkpoint(checkpoint, state, settings):
        note(f"Resuming after step {step}")
    if schedule.revisions:
        lessons.revise(revised)
    saved = clock = time.monotonic()
    while schedule.share_done(step) < 1:
        if schedule.begin_revision(step):
            revised.load_state_dict(network.state_dict())
            lessons.revise(revised)
        loss = lessons.loss(step)
        optimiser.step(schedule.rate(step), step + 1)
        step += 1
        if not math.isfinite(latest := float(loss)):
            raise RefusalError(
                f"Training diverged at step {step}.",
                "Lower learning_rate with {field}.",
                "implausible",
                "set",
            )
        if recipe.schedule == "plateau" and step % recipe.steps_per_epoch == 0:
            with torch.no_grad():
                schedule.end_epoch(lessons.validation_loss())
        schedule.seconds += (now := time.monotonic()) - clock
        clock = now
        if now - saved >= _CHECKPOINT_EVERY_S or schedule.share_done(step) >= 1:
            save_checkpoint(checkpoint, state, step, settings)
            saved = now
        report(step, latest)
    with torch.no_grad():
        return TrainingSummary(step, lessons.validation_loss())


class _PatchLessons:
    def __init__(self, network: UNet, run: Run) -> None:
        self._network, self._run = network, run
        self._pool = PatchPool(run.source, run.recipe, run.seed, run.workers, DEVICE)
        self._validation = _validation(run)

    def loss(self, step: int) -> Tensor:
        patches = self._pool.batch(step, np.random.default_rng([self._run.seed, 2, step]))
        return _batch_loss(self._network, patches, self._run.recipe)

    def validation_loss(self) -> float:
        return float(_batch_loss(self._network, self._validation, self._run.recipe))

    def revise(self, network: UNet) -> None:
        if self._run.recipe.mining_cycles > 1:
            self._pool.mine_with(as_function(network), network.channels)
        if self._run.recipe.self_training_from:
            self._pool.restart()
            self._run.source.label_with(as_function(network))


def segmentation_loss(logits: Tensor, truth: Tensor, weights: Tensor, recipe: Recipe) -> Tensor:
    """The negative log-likelihood, plus a Dice loss for each class so that small ones count."""
    log_probabilities = logits.log_softmax(dim=1)
    cross_entropy = -(weights * truth * log_probabilities).sum() / (weights > 0).sum().clamp(min=1)
    # The floor keeps denormal floats, which are very slow, out of the gradients.
    found, wanted = log_probabilities[:, 1:].clamp(min=-20).exp(), truth[:, 1:]
    voxels, smoothing = (0, 2, 3, 4), 100 * len(logits)
    missed = (weights * (found - wanted).square()).sum(voxels)
    dice_loss = missed / ((weights * (found.square() + wanted.square())).sum(voxels) + smoothing)
    return recipe.cross_entropy_weight * cross_entropy + recipe.dice_weight * dice_loss.mean()


def as_function(network: UNet) -> Network:
    @torch.no_grad()
    def predict(channels: Array) -> Array:
        batch = torch.from_numpy(channels[None]).to(network.head.weight.device)
        return np.asarray(network(batch).softmax(dim=1)[0].cpu())

    return on_any_size(predict)


def _validation(run: Run) -> list[Tensor]:
    rng, shape = np.random.default_rng([run.seed, 3]), run.recipe.patch_shapes[0]
    scans = map(StackedExample.of, islice(run.source.held_out(rng), _VALIDATION_SCANS))
    return [s.patch(shape, rng).clone() for s in scans for _ in range(_PATCHES_A_VALIDATION_SCAN)]


def _batch_loss(network: UNet, patches: list[Tensor], recipe: Recipe) -> Tensor:
    """Its gradients are left on the network, unless they are turned off."""
    device = network.head.weight.device
    at_once = max(_VOXELS_AT_ONCE // patches[0][0].numel(), 1)
    total = torch.zeros((), device=device)
    for start in range(0, len(patches), at_once):
        part = torch.stack(patches[start : start + at_once]).to(device).float()
        channels = part[:, : network.channels].contiguous(memory_format=torch.channels_last_3d)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            logits = network(channels)
        truth, weights = part[:, network.channels : -1], part[:, -1:]
        loss = segmentation_loss(logits.contiguous().float(), truth, weights, recipe)
        loss = loss * len(part) / len(patches)
        if torch.is_grad_enabled():
            loss.backward()  # type: ignore[no-untyped-call]
        total += loss.detach()
    return total
