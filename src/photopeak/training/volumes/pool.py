"""The latest examples, made by worker processes and kept on the device, and their patches."""

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import DataLoader, Dataset

from photopeak.imaging import Array
from photopeak.models import Network
from photopeak.training.volumes.examples import Example
from photopeak.training.volumes.recipes import Recipe

_ON_A_LANDMARK = 0.75


class ExampleSource(Protocol):
    def example(self, rng: Generator) -> Example: ...

    def held_out(self, rng: Generator) -> Iterator[Example]: ...

    def label_with(self, organ_network: Network) -> None: ...


def default_workers(on_gpu: bool) -> int:
    """On a CPU the steps need most of the cores, and with a GPU the scans do."""
    cores = os.cpu_count() or 1
    return min(cores - 1, 16) if on_gpu else cores // 4


@dataclass(eq=False)
class StackedExample:
    layers: Tensor
    """The channels, then the truth, then the weights."""
    landmarks: Array
    false_positives: Array | None = None

    @classmethod
    def of(cls, example: Example) -> "StackedExample":
        layers = [example.channels, example.truth, example.weights[None]]
        return cls(torch.cat([torch.from_numpy(part).half() for part in layers]), example.landmarks)

    def patch(self, shape: tuple[int, ...], rng: Generator, centre: Array | None = None) -> Tensor:
        size, room = np.array(shape), np.subtract(self.layers.shape[1:], shape)
        if centre is not None:
            start = centre - size // 2
        elif len(self.landmarks) and rng.random() < _ON_A_LANDMARK:
            start = rng.choice(self.landmarks) - size * rng.uniform(0.2, 0.8, 3)
        else:
            start = room * rng.uniform(-0.1, 1.1, 3)
        start = np.clip(start, 0, np.maximum(room, 0)).astype(int)
        cut = self.layers[:, *map(slice, start, start + size)]
        if room.min() >= 0:
            return cut
        return pad(cut, [n for spare in room[::-1] for n in (0, max(-int(spare), 0))], "replicate")

    def mine(self, network: Network, channels: int) -> Array:
        """The voxels that this network marks, though they count and hold nothing."""
        if self.false_positives is None:
            layers = self.layers.float().cpu().numpy()
            is_marked = network(layers[:channels])[0] < 0.5
            self.false_positives = np.argwhere(
                is_marked & (layers[channels] > 0.5) & (layers[-1] > 0)
            )
        return self.false_positives


@dataclass
class _Examples(Dataset[StackedExample]):
    source: ExampleSource
    seed: int

    def __getitem__(self, number: int) -> StackedExample:
        return StackedExample.of(self.source.example(np.random.default_rng([self.seed, 1, number])))


def _use_one_thread(_worker: int) -> None:
    threadpool_limits(1)


class PatchPool:
    def __init__(
        self, source: ExampleSource, recipe: Recipe, seed: int, workers: int, device: torch.device
    ) -> None:
        self._dataset, self._recipe = _Examples(source, seed), recipe
        self._workers, self._device = workers, device
        self._scans: deque[StackedExample] = deque(maxlen=recipe.scans_kept)
        self._stream: Iterator[StackedExample] | None = None
        self._taken = 0
        self._miner: tuple[Network, int] | None = None

    def restart(self) -> None:
        """Stop the workers, which hold a copy of the source as it was."""
        self._stream = None

    def mine_with(self, network: Network, channels: int) -> None:
        self._miner = network, channels
        for scan in self._scans:
            scan.false_positives = None

    def batch(self, step: int, rng: Generator) -> list[Tensor]:
        recipe = self._recipe
        self._take_in(step)
        shape = recipe.patch_shapes[rng.integers(len(recipe.patch_shapes))]
        patches = []
        for _ in range(recipe.batch_size):
            scan, centre = self._scans[rng.integers(len(self._scans))], None
            if self._miner and rng.random() < recipe.mined_share:
                scan, centre = self._false_positive(self._miner, rng) or (scan, None)
            patch = scan.patch(shape, rng, centre)
            patches.append(patch.flip(3) if recipe.mirrored and rng.random() < 0.4 else patch)
        return patches

    def _take_in(self, step: int) -> None:
        first = min(max(self._workers, 4), self._recipe.scans_kept)
        due = first + int(step / self._recipe.steps_per_scan)
        if not self._scans:
            self._taken = due - first
        if self._stream is None:
            loader = DataLoader(
                self._dataset,
                batch_size=None,
                sampler=count(self._taken),
                num_workers=self._workers,
                prefetch_factor=3 if self._workers else None,
                worker_init_fn=_use_one_thread,
            )
            self._stream = iter(loader)
        while self._taken < due:
            scan = next(self._stream)
            self._scans.append(
                StackedExample(scan.layers.to(self._device, copy=True), scan.landmarks)
            )
            self._taken += 1

    def _false_positive(
        self, miner: tuple[Network, int], rng: Generator
    ) -> tuple[StackedExample, Array] | None:
        for index in rng.permutation(len(self._scans)):
            if len(voxels := self._scans[index].mine(*miner)):
                return self._scans[index], rng.choice(voxels)
        return None
