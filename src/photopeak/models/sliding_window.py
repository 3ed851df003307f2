"""Labelling a prepared scan in overlapping patches, with one slab of scores in memory."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, product

import numpy as np

from photopeak.imaging import Array, Box
from photopeak.models.imported_card import Part
from photopeak.models.preparation import PreparedScan
from photopeak.models.runtime import Network

_AIR = {"pet": 0.25, "ct": -500.0}
"""Under this SUV, or these HU, throughout, a patch holds nothing of the patient."""
_SIGMAS_PER_PATCH = 8

_Place = tuple[int, ...]
"""A patch's number along each axis."""


def patch_starts(size: int, patch: int, step: float) -> list[int]:
    """Where patches begin on an axis: evenly spread, or around it if one patch is longer."""
    if size <= patch:
        return [-((patch - size) // 2)]
    gaps = math.ceil((size - patch) / (patch * step))
    return [round((size - patch) / gaps * number) for number in range(gaps + 1)]


class _Axis:
    """The patches along one axis."""

    def __init__(self, size: int, patch: int, step: float) -> None:
        starts = patch_starts(size, patch, step)
        self.in_scan = [slice(max(start, 0), min(start + patch, size)) for start in starts]
        self.in_patch = slice(-starts[0], min(size - starts[0], patch))
        offsets = (np.arange(patch) - patch // 2) * _SIGMAS_PER_PATCH / patch
        bell, total = np.exp(-(offsets[self.in_patch] ** 2) / 2), np.zeros(size)
        for side in self.in_scan:
            total[side] += bell
        # A patch's Gaussian is a product over the axes, so shares of 1 on each make shares of 1.
        self.shares = [(bell / total[side]).astype(np.float32) for side in self.in_scan]


class SlidingWindow:
    """One part's run over one scan. `network_of` gives a fold's network, by its file's name."""

    def __init__(
        self,
        scan: PreparedScan,
        part: Part,
        step: float,
        network_of: Callable[[str], Network],
        progress: Callable[[int, int], None],
    ) -> None:
        self._scan, self._part = scan, part
        self._network_of, self._progress = network_of, progress
        self._axes = [_Axis(*sizes, step) for sizes in zip(scan.shape, part.patch, strict=True)]
        self._in_patch = (slice(None), *(axis.in_patch for axis in self._axes))
        self._places = list(product(*(range(len(axis.in_scan)) for axis in self._axes)))
        self._head = None if part.head is None else np.array(part.head, np.float32)
        self._sums: dict[int, Array] = {}

    def labels(self) -> Iterator[Array]:
        """Each slice's labels, on the scan's own voxels inside its box."""
        back, finished = self._scan.back, enumerate(self._finished_slices())
        numbers, held = np.array([0, *self._part.labels], np.uint16), dict[int, Array]()
        rows, columns = back.neighbours(1), back.neighbours(2)
        for below, above, share in zip(*back.neighbours(0), strict=True):
            while above not in held:
                index, outputs = next(finished)
                held = {n: plane for n, plane in held.items() if n >= below} | {index: outputs}
            outputs = _between(held[below], held[above], share) if share else held[below]
            yield numbers[self._resized_winners(outputs, rows, columns)]

    def _finished_slices(self) -> Iterator[Array]:
        """Each slice of the mean outputs, as soon as no later patch reaches it."""
        skipped, in_air = self._air()
        folds, along = list(self._part.folds), self._axes[0].in_scan
        done, total = 0, (len(self._places) - len(skipped)) * len(folds)
        self._progress(done, total)
        for number, slices in enumerate(along):
            slab, places = self._scan.slab(slices), [p for p in self._places if p[0] == number]
            for fold, place in product(folds, [p for p in places if p not in skipped]):
                self._add(self._outputs(fold, slab, place), place, 1 / len(folds))
                self._progress(done := done + 1, total)
            for place in skipped.intersection(places):
                self._add(in_air, place, 1)
            del slab
            folds.reverse()  # The last one is still compiled.
            end = along[number + 1].start if number + 1 < len(along) else slices.stop
            yield from (self._sums.pop(index) for index in range(slices.start, end))

    def _air(self) -> tuple[set[_Place], Array]:
        """The patches that need no network, and the outputs that stand in for theirs.

        They hold only air, and the model marks nothing in the one that comes nearest to tissue.
        """
        images = [channel.image for channel in self._part.channels]
        # The table is in the CT, and not in the PET.
        channel = images.index("pet") if "pet" in images else 0
        highest = {place: self._scan.highest(channel, self._box(place)) for place in self._places}
        air = {place for place, value in highest.items() if value < _AIR[images[channel]]}
        if len(air) < 2:
            return set(), np.empty(0)
        trial = max(sorted(air), key=highest.__getitem__)
        slab, means = self._scan.slab(self._box(trial)[0]), []
        for fold in reversed(self._part.folds):
            outputs = self._outputs(fold, slab, trial)
            if any(self._winners(plane).any() for plane in outputs.swapaxes(0, 1)):
                return set(), np.empty(0)
            means.append(outputs.mean(axis=(1, 2, 3), keepdims=True))
        return air, np.broadcast_to(np.mean(means, axis=0), outputs.shape)

    def _box(self, place: _Place) -> Box:
        return tuple(axis.in_scan[number] for axis, number in zip(self._axes, place, strict=True))

    def _outputs(self, fold: str, slab: Array, place: _Place) -> Array:
        patch = np.zeros((len(slab), *self._part.patch), np.float32)
        patch[self._in_patch] = slab[:, :, *self._box(place)[1:]]
        network, axes = self._network_of(fold), [axis + 1 for axis in self._part.mirrored_axes]
        outputs = network(patch)
        if axes:
            outputs = outputs / 2 ** len(axes)
            for flips in (one for n in range(len(axes)) for one in combinations(axes, n + 1)):
                outputs += np.flip(network(np.flip(patch, flips)), flips) / 2 ** len(axes)
        return outputs[self._in_patch]

    def _add(self, outputs: Array, place: _Place, weight: float) -> None:
        slices, rows, columns = self._box(place)
        along, *across = (axis.shares[n] for axis, n in zip(self._axes, place, strict=True))
        in_plane = np.outer(*across) * np.float32(weight)
        for index, (plane, share) in enumerate(
            zip(outputs.swapaxes(0, 1), along, strict=True), slices.start
        ):
            if index not in self._sums:
                self._sums[index] = np.zeros((len(plane), *self._scan.shape[1:]), np.float32)
            self._sums[index][:, rows, columns] += plane * (in_plane * share)

    def _winners(self, outputs: Array) -> Array:
        """The number of each voxel's winning score, from 1, and 0 where none is positive."""
        scores = outputs.reshape(len(outputs), -1)
        if self._head is not None:
            scores = self._head[:, :-1] @ scores + self._head[:, -1:]
        wins = scores > 0
        if not self._part.has_regions:
            wins &= scores == scores.max(axis=0)
        numbers = np.arange(1, len(scores) + 1, dtype=np.uint16)[:, None]
        return np.asarray((wins * numbers).max(axis=0).reshape(outputs.shape[1:]))

    def _resized_winners(
        self, outputs: Array, rows: tuple[Array, ...], columns: tuple[Array, ...]
    ) -> Array:
        """The winners of the interpolated outputs.

        What wins at all four neighbours wins between them, so only outlines are interpolated.
        """
        own = self._winners(outputs)
        first, *others = (own[row][:, column] for row in rows[:2] for column in columns[:2])
        at_row, at_column = np.nonzero(np.any([first != other for other in others], axis=0))
        (*sides, down), (left, right, across) = (
            [values[at_row] for values in rows],
            [values[at_column] for values in columns],
        )
        upper, lower = (
            _between(outputs[:, row, left], outputs[:, row, right], across) for row in sides
        )
        first[at_row, at_column] = self._winners(_between(upper, lower, down))
        return np.asarray(first)


def _between(first: Array, second: Array, share: Array) -> Array:
    return np.asarray(first + (second - first) * share)
