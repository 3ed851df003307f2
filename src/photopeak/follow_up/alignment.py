"""Laying one body's surfaces on another's: their level, matching points, and a rigid move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from photopeak.anatomy import Organ, Structure
from photopeak.follow_up.surfaces import SLICE_MM, Surfaces
from photopeak.imaging import Array

_LEAST_EVIDENCE_MM = 8.0
_NORMAL_MM = 12.0
"""In matching, a surface that faces 60° another way is as far off as one at this distance."""
_BETWEEN_POINTS_MM = 10.0
_RIGID_REACH_MM = (30, 20, 14, 10, 7, 5, 4)
_WEIGHTS = np.ones(len(Structure))
# These go with the arms, or are hard to label.
_WEIGHTS[[Structure.SHOULDER, Structure.OESOPHAGUS, Structure.SALIVARY_GLANDS]] = 0.3


@dataclass(frozen=True, eq=False)
class Matches:
    """Points of the prior study, with the way to their counterparts on the current one."""

    indices: Array
    labels: Array
    gaps_mm: Array
    """From each point to its counterpart; only across the surface, if that has sides."""
    normals: Array
    distances_mm: Array
    """The gap's length, or more if the counterpart lies far along the surface."""

    @classmethod
    def between(cls, prior: Surfaces, current: Surfaces, every: int) -> Self:
        """Both ways round, from one point in `every` of those that both studies scanned."""
        forth, back = (
            np.flatnonzero(prior.spans(one.points_mm) & current.spans(one.points_mm))[::every]
            for one in (prior, current)
        )
        ours = np.concatenate([forth, _nearest(current.where(back), prior)])
        theirs = np.concatenate([_nearest(prior.where(forth), current), back])
        ours, theirs = (side[(ours >= 0) & (theirs >= 0)] for side in (ours, theirs))
        gaps = current.points_mm[theirs] - prior.points_mm[ours]
        # Along the mean of their normals, two points of one sphere have no gap.
        normals = prior.normals[ours] + current.normals[theirs]
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        normals *= (lengths > 0.9) / np.maximum(lengths, 0.9)
        across = normals * (gaps * normals).sum(axis=1, keepdims=True)
        beyond = np.linalg.norm(gaps, axis=1) - _BETWEEN_POINTS_MM
        distances = np.maximum(np.linalg.norm(across, axis=1), beyond)
        gaps = np.where(lengths > 0.9, across, gaps)
        return cls(ours, prior.labels[ours], gaps, normals, distances)

    def weights(self, reach_mm: float) -> Array:
        """Geman and McClure's, by which what has no true counterpart counts for little."""
        return np.asarray(_WEIGHTS[self.labels] / (1 + (self.distances_mm / reach_mm) ** 2) ** 2)

    def solved(self, rows: Array, reach_mm: float, ridge: Array) -> Array:
        """The parameters that best close the gaps, if each moves each point outwards by `rows`."""
        weighted = rows.T * self.weights(reach_mm)
        gaps = (self.gaps_mm * self.normals).sum(axis=1)
        return np.asarray(np.linalg.solve(weighted @ rows + np.diag(ridge), weighted @ gaps))


def level_shift_mm(prior: Surfaces, current: Surfaces, likeness: float) -> Array | None:
    """The shift under which the studies' slices hold the most alike structures; None if none does.

    Two slices count against a shift if they have less than `likeness` in common.
    """
    sizes = [np.sqrt(one.areas_mm2, dtype=np.float32) for one in (prior, current)]
    if not all(one[:, len(Organ) :].any() for one in sizes):
        sizes = [one[:, : len(Organ)] for one in sizes]  # Some label maps know only these.
    ours, theirs = (one[:, sizes[0].any(axis=0) | sizes[1].any(axis=0)] for one in sizes)
    common = np.zeros((len(ours), len(theirs)), np.float32)
    for own, other in zip(ours.T, theirs.T, strict=True):
        common += np.minimum.outer(own, other)
    either = np.add.outer(ours.sum(axis=1), theirs.sum(axis=1)) - common
    alike = np.where(either > 0, common / np.maximum(either, 1) - likeness, 0)
    rows, columns = np.indices(alike.shape)
    evidence = SLICE_MM * np.bincount((columns - rows).ravel() + len(ours) - 1, alike.ravel())
    if evidence.max() < _LEAST_EVIDENCE_MM:
        return None
    rise = current.span_mm[0] - prior.span_mm[0] + SLICE_MM * (evidence.argmax() - len(ours) + 1)
    shift = np.array([0, 0, rise])
    first = prior.where(current.spans(prior.points_mm + shift))
    second = current.where(prior.spans(current.points_mm - shift))
    labels = np.intersect1d(first.labels, second.labels)
    offsets = [second.of([label]).centre_mm - first.of([label]).centre_mm for label in labels]
    return np.array([*np.median(offsets, axis=0)[:2], rise]) if offsets else None


def rigid_fit(prior: Surfaces, current: Surfaces, shift_mm: Array) -> Array:
    """The 4 x 4 rigid move, near this shift, that best lays the prior's surfaces on the other's."""
    matrix = np.eye(4)
    matrix[:3, 3] = shift_mm
    for reach_mm in _RIGID_REACH_MM:
        now = prior.placed(matrix)
        matches = Matches.between(now, current, 4)
        centre = now.where(matches.indices).centre_mm
        # Turns are in units of what moves a point at 100 mm by 1 mm.
        levers = np.cross((now.points_mm[matches.indices] - centre) / 100, matches.normals)
        step = matches.solved(np.column_stack([levers, matches.normals]), reach_mm, np.ones(6))
        half = np.cross(np.eye(3), step[:3] / 200)
        update = np.eye(4)
        update[:3, :3] = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's rotation.
        update[:3, 3] = centre + step[3:] - update[:3, :3] @ centre
        matrix = update @ matrix
    return matrix


def _nearest(these: Surfaces, those: Surfaces) -> Array:
    """For each of these points, the index of the nearest of those with its label; -1 if none."""
    found, centre = np.full(len(these), -1), those.centre_mm
    ours, theirs = (np.ones((len(one), 7), np.float32) for one in (these, those))
    for rows, one in ((ours, these), (theirs, those)):
        rows[:, :3], rows[:, 3:6] = one.points_mm - centre, _NORMAL_MM * one.normals
    # So the product is greatest where the distance is least. For so few points it beats a tree.
    theirs[:, 6] = -0.5 * np.einsum("ij,ij->i", theirs[:, :6], theirs[:, :6])
    starts, others = (
        one.labels.searchsorted(np.arange(len(Structure) + 1)) for one in (these, those)
    )
    for label in np.flatnonzero(np.diff(starts) * np.diff(others)):
        own, other = slice(*starts[label : label + 2]), slice(*others[label : label + 2])
        found[own] = other.start + (ours[own] @ theirs[other].T).argmax(axis=1)
    return found
