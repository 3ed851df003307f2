"""Registration on the surfaces of the anatomy: level, then rigid, then posture, then breath."""

from dataclasses import dataclass

import numpy as np

from photopeak.anatomy import BONES, LUNGS, Structure
from photopeak.errors import RefusalError
from photopeak.follow_up.alignment import Matches, level_shift_mm, rigid_fit
from photopeak.follow_up.surfaces import SKIN, BodyShape, Surfaces
from photopeak.follow_up.transform import Basis, Fit, Registration, Trust, sampled
from photopeak.imaging import Array, Grid

_S = Structure
# The gut and the bladder fill and empty, arms are laid anywhere, and the rest are hard to label.
_UNUSED = (_S.STOMACH, _S.BOWEL, _S.BLADDER, _S.HUMERUS, _S.ADRENALS, _S.PANCREAS, _S.VESSELS)
_STEADY = (*BONES, *LUNGS, SKIN, _S.BRAIN, _S.AIRWAY, _S.THYROID, _S.SALIVARY_GLANDS)
_ANCHORS = (_S.VERTEBRAE, _S.RIBS, _S.STERNUM, _S.PELVIS)
_LATTICE_MM = 20.0
# The width of each step's smoothing, and the gap at which a match counts a quarter.
_POSTURE_MM = ((70, 10), (50, 8), (40, 6))
_BREATH_MM = ((50, 25), (40, 18), (32, 12), (26, 8), (20, 6), (20, 4))
_STIFFNESS = 0.04
"""With as many matches to the node as this, a step goes half way."""
_SLENDER, _ANCHOR = 0.3, 0.1
"""Against a surface's pull: a rib's in any direction, and a bone's back to its place."""
_GOOD, _ROUGH, _SHORT_OVERLAP_MM = 0.8, 0.6, 100
_FURTHEST_MM = 20.0
_ADVICE = "Give two studies that show the same part of one patient."


@dataclass(frozen=True)
class _Tolerances:
    likeness: float
    matched_mm: float
    least_matched: float
    """Under this, the level was a coincidence. Labels leave no room for one."""
    least_doubt_mm: float


_TOLERANCES: dict[Basis, _Tolerances] = {
    "ct": _Tolerances(likeness=0.5, matched_mm=5, least_matched=0, least_doubt_mm=4),
    "pet": _Tolerances(likeness=0.7, matched_mm=7, least_matched=0.45, least_doubt_mm=6),
}


def register(prior: BodyShape, current: BodyShape) -> Registration:
    """The map between two studies. It refuses two that show no part of the body in common."""
    has_organs = all(one.on_ct.areas_mm2.any() for one in (prior, current))
    basis: Basis = "ct" if has_organs else "pet"
    first, second = (one.on_ct if basis == "ct" else one.on_pet for one in (prior, current))
    if not (first and second):
        raise RefusalError("One of the studies shows no body.", _ADVICE, "missing")
    shift = level_shift_mm(first, second, _TOLERANCES[basis].likeness)
    used = {*first.labels.tolist()} & {*second.labels.tolist()} - {*_UNUSED}
    if shift is None or not used:
        raise _no_overlap()
    first, second = first.of(used), second.of(used)
    rigid = rigid_fit(_steady(first), _steady(second), shift)
    second = second.placed(np.linalg.inv(rigid))
    low, high = first.points_mm.min(axis=0), first.points_mm.max(axis=0)
    lattice = Grid.axial(low - 2 * _LATTICE_MM, high + 2 * _LATTICE_MM, _LATTICE_MM)
    bend = np.zeros((3, *lattice.shape), np.float32)
    for width_mm, reach_mm in _POSTURE_MM:
        bend += _step(_steady(first), _steady(second), lattice, bend, width_mm, reach_mm)
    # The lungs and the liver slide along the ribs and the spine, which must not go with them.
    posture = sampled(bend, lattice, first.points_mm)
    for width_mm, reach_mm in _BREATH_MM:
        bend += _step(first, second, lattice, bend, width_mm, reach_mm, posture)
    return Registration.of(rigid, lattice, bend, *_judged(first, second, lattice, bend, basis))


def _no_overlap() -> RefusalError:
    cause = "The two studies do not overlap: no part of the body can be recognised in both."
    return RefusalError(cause, _ADVICE, "not_applicable")


def _steady(surfaces: Surfaces) -> Surfaces:
    """What a breath hardly moves, such as the bones, the skin, and the lungs' walls and tops."""
    return surfaces.where(np.isin(surfaces.labels, _STEADY) & ~surfaces.is_lung_base)


def _step(
    prior: Surfaces,
    current: Surfaces,
    lattice: Grid,
    bend: Array,
    width_mm: float,
    reach_mm: float,
    posture_mm: Array | None = None,
) -> Array:
    """At each node, the shift that best closes the gaps around it (Lucas and Kanade's step)."""
    every, shifts = 3 if width_mm > 30 else 2, sampled(bend, lattice, prior.points_mm)
    matches = Matches.between(prior.shifted(shifts), current, every)
    is_slender = ~matches.normals.any(axis=1)
    hold, pull = _SLENDER * is_slender, matches.gaps_mm.T * np.where(is_slender, _SLENDER, 1)
    if posture_mm is not None:
        anchor = _ANCHOR * np.isin(matches.labels, _ANCHORS)
        hold, pull = hold + anchor, pull + anchor * (posture_mm - shifts)[matches.indices].T
    x, y, z = matches.normals.T
    terms = np.array([x * x + hold, y * y + hold, z * z + hold, x * y, x * z, y * z, *pull])
    terms *= every * matches.weights(reach_mm)
    xx, yy, zz, xy, xz, yz, *pulls = _spread(terms, prior.where(matches.indices), lattice, width_mm)
    xx, yy, zz = xx + _STIFFNESS, yy + _STIFFNESS, zz + _STIFFNESS
    # By cofactors, since a solver is slow over so many small systems.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    inverse = np.array([[a, b, c], [b, d, e], [c, e, f]]) / (xx * a + xy * b + xz * c)
    return np.asarray((inverse * pulls).sum(axis=1))


def _spread(values: Array, at: Surfaces, lattice: Grid, width_mm: float) -> Array:
    """Each row of values, summed at its points' nodes and blurred by a Gaussian."""
    voxels = np.rint(lattice.to_index(at.points_mm)).astype(int).T
    nodes = np.ravel_multi_index(tuple(voxels), lattice.shape, mode="clip")
    sums = np.array([np.bincount(nodes, row, np.prod(lattice.shape)) for row in values], np.float32)
    blurs, sigma = [], width_mm / _LATTICE_MM
    for size in lattice.shape:
        steps = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
        kernel = np.exp(-0.5 * steps**2) * (np.abs(steps) < 4) / sigma / np.sqrt(2 * np.pi)
        blurs.append(kernel.astype(np.float32))
    planes = blurs[1] @ sums.reshape(-1, *lattice.shape) @ blurs[2]
    return np.asarray(blurs[0] @ planes.reshape(*planes.shape[:2], -1)).reshape(planes.shape)


def _judged(
    prior: Surfaces, current: Surfaces, lattice: Grid, bend: Array, basis: Basis
) -> tuple[Array, Fit]:
    """Each node's uncertainty, and the whole fit."""
    tolerances = _TOLERANCES[basis]
    matches = Matches.between(prior.shifted(sampled(bend, lattice, prior.points_mm)), current, 2)
    distances = np.minimum(matches.distances_mm, _FURTHEST_MM)
    matched = float(np.mean(distances < tolerances.matched_mm)) if len(distances) else 0.0
    lows, highs = zip(prior.span_mm, current.span_mm, strict=True)
    overlap_mm = min(highs) - max(lows)
    is_short = overlap_mm < _SHORT_OVERLAP_MM  # A few slices can slide along the body unnoticed.
    if matched <= tolerances.least_matched or (is_short and matched < _ROUGH):
        raise _no_overlap()
    values = np.array([np.ones(len(distances)), distances**2])
    support, squares = _spread(values, prior.where(matches.indices), lattice, 30)
    # Far from any surface, the gap is taken to be 12 mm.
    gaps_mm = np.sqrt((squares + 0.02 * 12**2) / (support + 0.02))
    trust: Trust = "good" if matched > _GOOD and basis == "ct" and not is_short else "rough"
    return tolerances.least_doubt_mm + 10 * is_short + 2 * gaps_mm, Fit(
        basis=basis,
        trust="poor" if matched < _ROUGH else trust,
        error_mm=round(float(np.median(distances)), 1),
        matched=round(matched, 2),
        overlap_mm=round(overlap_mm),
    )
