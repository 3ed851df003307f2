"""Registration on the surfaces of the anatomy: level, then rigid, then posture, then breath."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from photopeak.anatomy import BONES, Organ, Structure
from photopeak.errors import RefusalError
from photopeak.follow_up.surfaces import SKIN, SLICE_MM, BodyShape, Surfaces, nearest
from photopeak.follow_up.transform import Fit, Registration, moved, sampled
from photopeak.imaging import Array, Grid

_S = Structure
_LUNGS = (_S.RIGHT_LUNG, _S.LEFT_LUNG)
# The gut and the bladder fill and empty, and the arms are laid anywhere.
_UNUSED = (_S.STOMACH, _S.BOWEL, _S.BLADDER, _S.HUMERUS, _S.ADRENALS, _S.PANCREAS, _S.VESSELS)
_STEADY = (*BONES, SKIN, _S.BRAIN, _S.AIRWAY, _S.THYROID, _S.SALIVARY_GLANDS)
_ANCHORS = (_S.VERTEBRAE, _S.RIBS, _S.STERNUM, _S.PELVIS)
_WEIGHTS = np.ones(len(_S))
_WEIGHTS[[_S.SHOULDER, _S.OESOPHAGUS, _S.SALIVARY_GLANDS]] = 0.3

_LIKENESS = {"ct": 0.5, "pet": 0.7}
"""Slices that are less alike than this count against a level."""
_LEAST_EVIDENCE_MM = 8.0
_RIGID_REACH_MM = (20, 12, 8, 5, 4)
_LATTICE_MM = 20.0
# The width of each step's smoothing, and the gap at which a match counts half.
_POSTURE_MM = ((70, 10), (50, 6))
_BREATH_MM = ((50, 25), (40, 18), (32, 12), (26, 8), (20, 6), (20, 4))
_STIFFNESS = 0.04
"""As many matches to the node as this would move it half way."""
_SLENDER, _ANCHOR = 0.3, 0.5
_MATCHED_MM = 5.0
_GOOD, _ROUGH = 0.8, 0.6
_ADVICE = "Give two studies that show the same part of one patient."


@dataclass(frozen=True, eq=False)
class Matches:
    """Points of the prior study, with the way to their counterparts on the current one."""

    indices: Array
    gaps_mm: Array
    """From each point to its counterpart; only across the surface, if that has sides."""
    normals: Array
    distances_mm: Array
    """The gap's length, and more if the counterpart lies far along the surface."""

    @classmethod
    def between(cls, prior: Surfaces, current: Surfaces, shared: Surfaces, every: int) -> "Matches":
        """Both ways round, from one point in `every`, within the slices that `shared` spans."""
        starts = [np.flatnonzero(shared.spans(one.points_mm))[::every] for one in (prior, current)]
        ours = np.concatenate([starts[0], nearest(current.where(starts[1]), prior)])
        theirs = np.concatenate([nearest(prior.where(starts[0]), current), starts[1]])
        ours, theirs = (side[(ours >= 0) & (theirs >= 0)] for side in (ours, theirs))
        gaps = current.points_mm[theirs] - prior.points_mm[ours]
        # Along the mean of the normals, two points of one sphere have no gap.
        normals = prior.normals[ours] + current.normals[theirs]
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        normals *= (lengths > 0.9) / np.maximum(lengths, 0.9)
        across = normals * (gaps * normals).sum(axis=1, keepdims=True)
        beyond = np.linalg.norm(gaps, axis=1) - 10
        distances = np.maximum(np.linalg.norm(across, axis=1), beyond)
        return cls(ours, np.where(lengths > 0.9, across, gaps), normals, distances)

    def weights(self, reach_mm: float) -> Array:
        return np.asarray(1 / (1 + (self.distances_mm / reach_mm) ** 2) ** 2)

    @property
    def is_slender(self) -> Array:
        return np.asarray(~self.normals.any(axis=1))


def register(prior: BodyShape, current: BodyShape) -> Registration:
    """The map between two studies. It refuses two that show no part of the body in common."""
    basis: Literal["ct", "pet"] = "ct" if prior.on_ct and current.on_ct else "pet"
    first, second = (one.on_ct if basis == "ct" else one.on_pet for one in (prior, current))
    if not (first and second):
        raise RefusalError("One of the studies shows no body.", _ADVICE, "missing")
    shift = level_shift_mm(first, second, _LIKENESS[basis])
    if shift is None:
        raise _no_overlap()
    used = {*first.labels.tolist()} & {*second.labels.tolist()} - {*_UNUSED}
    first, second = first.of(used), second.of(used)
    rigid = rigid_fit(steady(first), steady(second), shift)
    # From here on, all is in the prior's coordinates.
    second = placed(second, np.linalg.inv(rigid))
    shared = shared_span(first, second)
    if not (shared.spans(first.points_mm).any() and shared.spans(second.points_mm).any()):
        raise _no_overlap()
    low, high = first.points_mm.min(axis=0), first.points_mm.max(axis=0)
    lattice = Grid.axial(low - 2 * _LATTICE_MM, high + 2 * _LATTICE_MM, _LATTICE_MM)
    bend = np.zeros((3, *lattice.shape), np.float32)
    for width_mm, reach_mm in _POSTURE_MM:
        bend += _step(steady(first), steady(second), lattice, bend, width_mm, reach_mm)
    # The lungs and the liver slide along the ribs and the spine, which must not go with them.
    posture = bend.copy()
    for width_mm, reach_mm in _BREATH_MM:
        bend += _step(first, second, lattice, bend, width_mm, reach_mm, posture)
    doubt, fit = _judged(first, second, lattice, bend, basis)
    return Registration.of(rigid, lattice, bend, doubt, fit)


def _no_overlap() -> RefusalError:
    cause = "The two studies do not overlap: no part of the body can be recognised in both."
    return RefusalError(cause, _ADVICE, "not_applicable")


def level_shift_mm(prior: Surfaces, current: Surfaces, likeness: float) -> Array | None:
    """The shift under which the two studies' slices hold the most alike structures."""
    sizes = [np.sqrt(one.areas_mm2, dtype=np.float32) for one in (prior, current)]
    if not all(one[:, len(Organ) :].any() for one in sizes):
        sizes = [one[:, : len(Organ)] for one in sizes]  # The first release knew only these.
    elif likeness == _LIKENESS["ct"]:
        sizes = [np.delete(one, SKIN, axis=1) for one in sizes]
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
    seen = prior.where(current.spans(prior.points_mm + shift))
    other = current.where(prior.spans(current.points_mm - shift))
    labels = np.intersect1d(seen.labels, other.labels)
    if not len(labels):
        return None
    offsets = [
        other.of([n]).points_mm.mean(axis=0) - seen.of([n]).points_mm.mean(axis=0) for n in labels
    ]
    return np.array([*np.median(offsets, axis=0)[:2], rise])


def rigid_fit(prior: Surfaces, current: Surfaces, shift_mm: Array) -> Array:
    """The 4 x 4 rigid move, near this shift, that best lays the prior's surfaces on the other's."""
    matrix = np.eye(4)
    matrix[:3, 3] = shift_mm
    for reach_mm in _RIGID_REACH_MM:
        now = placed(prior, matrix)
        matches = Matches.between(now, current, shared_span(now, current), 4)
        if not len(matches.indices):
            break
        points = now.points_mm[matches.indices]
        centre = points.mean(axis=0)
        # Turns are in units of what moves a point at 100 mm by 1 mm.
        rows = np.column_stack(
            [np.cross((points - centre) / 100, matches.normals), matches.normals]
        )
        weighted = rows.T * matches.weights(reach_mm) * _WEIGHTS[now.labels[matches.indices]]
        gaps = (matches.gaps_mm * matches.normals).sum(axis=1)
        step = np.linalg.solve(weighted @ rows + np.eye(6), weighted @ gaps)
        half = np.cross(np.eye(3), step[:3] / 200)
        update = np.eye(4)
        update[:3, :3] = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's rotation.
        update[:3, 3] = centre + step[3:] - update[:3, :3] @ centre
        matrix = update @ matrix
    return matrix


def placed(surfaces: Surfaces, rigid: Array) -> Surfaces:
    """The surfaces after a rigid move."""
    middle = surfaces.points_mm.mean(axis=0) if len(surfaces) else np.zeros(3)
    low, high = moved(rigid, np.array([[*middle[:2], z] for z in surfaces.span_mm]))[:, 2]
    return replace(
        surfaces,
        points_mm=moved(rigid, surfaces.points_mm),
        normals=surfaces.normals @ rigid[:3, :3].T,
        span_mm=(low, high),
    )


def shared_span(one: Surfaces, other: Surfaces) -> Surfaces:
    lows, highs = zip(one.span_mm, other.span_mm, strict=True)
    return replace(one, span_mm=(max(lows), min(highs)))


def steady(surfaces: Surfaces) -> Surfaces:
    """What a breath hardly moves: the bones, the skin, and the lungs' walls and tops."""
    return surfaces.where(np.isin(surfaces.labels, (*_STEADY, *_LUNGS)) & ~is_lung_base(surfaces))


def is_lung_base(surfaces: Surfaces) -> Array:
    return np.asarray(np.isin(surfaces.labels, _LUNGS) & (surfaces.normals[:, 2] <= -0.2))


def _bent(
    prior: Surfaces, current: Surfaces, lattice: Grid, bend: Array, every: int
) -> tuple[Array, Matches]:
    shifts = sampled(bend, lattice, prior.points_mm)
    now = replace(prior, points_mm=prior.points_mm + shifts)
    return shifts, Matches.between(now, current, shared_span(prior, current), every)


def _step(
    prior: Surfaces,
    current: Surfaces,
    lattice: Grid,
    bend: Array,
    width_mm: float,
    reach_mm: float,
    posture: Array | None = None,
) -> Array:
    """At each node, the shift that best closes the gaps around it (Lucas and Kanade's step)."""
    every = 3 if width_mm > 30 else 2
    shifts, matches = _bent(prior, current, lattice, bend, every)
    points, labels = prior.points_mm[matches.indices], prior.labels[matches.indices]
    weights = every * matches.weights(reach_mm) * _WEIGHTS[labels]
    hold = _SLENDER * matches.is_slender
    pull = matches.gaps_mm * np.where(matches.is_slender, _SLENDER, 1)[:, None]
    if posture is not None:
        anchor = _ANCHOR * np.isin(labels, _ANCHORS)
        pull += anchor[:, None] * (sampled(posture, lattice, points) - shifts[matches.indices])
        hold = hold + anchor
    x, y, z = matches.normals.T
    columns = [x * x + hold, y * y + hold, z * z + hold, x * y, x * z, y * z, *pull.T]
    xx, yy, zz, xy, xz, yz, *pulls = _spread(weights * columns, points, lattice, width_mm)
    xx, yy, zz = xx + _STIFFNESS, yy + _STIFFNESS, zz + _STIFFNESS
    # By cofactors, since a solver takes ten times as long over so many small systems.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    inverse = np.array([[a, b, c], [b, d, e], [c, e, f]]) / (xx * a + xy * b + xz * c)
    return np.asarray((inverse * pulls).sum(axis=1))


def _spread(values: Array, points_mm: Array, lattice: Grid, width_mm: float) -> Array:
    """Each row of values, summed at the points' nodes and blurred by a Gaussian."""
    voxels = np.rint(lattice.to_index(points_mm)).astype(int).T
    nodes = np.ravel_multi_index(tuple(voxels), lattice.shape, mode="clip")
    sums = [np.bincount(nodes, row, np.prod(lattice.shape)) for row in values]
    blurs = []
    for size in lattice.shape:
        steps = np.subtract.outer(np.arange(size), np.arange(size)) * _LATTICE_MM / width_mm
        kernel = np.exp(-0.5 * steps**2) * (np.abs(steps) < 4)
        blurs.append(
            np.float32(_LATTICE_MM / width_mm / np.sqrt(2 * np.pi)) * kernel.astype(np.float32)
        )
    fields = blurs[1] @ np.array(sums, np.float32).reshape(-1, *lattice.shape) @ blurs[2]
    return np.asarray(blurs[0] @ fields.reshape(len(values), len(blurs[0]), -1)).reshape(
        fields.shape
    )


def _judged(
    prior: Surfaces, current: Surfaces, lattice: Grid, bend: Array, basis: Literal["ct", "pet"]
) -> tuple[Array, Fit]:
    _, matches = _bent(prior, current, lattice, bend, 2)
    distances = np.minimum(matches.distances_mm, 20)
    values = np.array([np.ones(len(distances)), distances**2])
    support, squares = _spread(values, prior.points_mm[matches.indices], lattice, 30)
    doubt = (
        4 + 2 * np.sqrt((squares + 0.02 * 12**2) / (support + 0.02)) + (4 if basis == "pet" else 0)
    )
    matched = float(np.mean(distances < _MATCHED_MM)) if len(distances) else 0.0
    low, high = shared_span(prior, current).span_mm
    fit = Fit(
        basis=basis,
        trust="poor"
        if matched < _ROUGH
        else "good"
        if matched > _GOOD and basis == "ct"
        else "rough",
        error_mm=round(float(np.median(distances)), 1) if len(distances) else 20,
        matched=round(matched, 2),
        overlap_mm=round(high - low),
    )
    return doubt, fit
