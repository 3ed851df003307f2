"""Many patients from one anatomy: other sizes, postures, builds and fields of view."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.organs import is_lung
from photopeak.simulation.anatomy import SPACING_MM, Anatomy
from photopeak.simulation.fields import smooth_noise
from photopeak.simulation.tissues import Tissue

_LONGEST_MM = 370
_WIDEST_MM = np.array([420, 320])


def warped(anatomy: Anatomy, rng: Generator, centred_on_lungs: bool = True) -> Anatomy:
    source, tissues = anatomy.tissues.grid, anatomy.tissues.array
    scale = rng.uniform(0.9, 1.1) * rng.uniform([0.9, 0.85, 0.85], [1.1, 1.2, 1.2])
    low, high = source.bounds_of(tissues != Tissue.AIR, 24)
    size = np.minimum((high - low) * scale, [*_WIDEST_MM, _LONGEST_MM])
    centre = (low + high) / 2
    slack = (high[2] - low[2] - size[2] / scale[2]) / 2
    if centred_on_lungs and is_lung(tissues).any():
        middle = np.mean(source.bounds_of(is_lung(tissues)), axis=0)
        centre[:2] = middle[:2]
        centre[2] += np.clip(middle[2] - 15 - centre[2], -slack, slack)
    else:
        centre[2] += slack * rng.uniform(-1, 1)
    grid = Grid.axial(-size / 2, size / 2, SPACING_MM)

    to_source = np.eye(4)
    turn = Rotation.from_rotvec(rng.normal(0, [3, 3, 5]), degrees=True)
    to_source[:3, :3] = turn.as_matrix() / scale
    to_source[:3, 3] = centre
    mapping = Grid(grid.shape, np.linalg.solve(source.affine, to_source @ grid.affine))
    bend = rng.uniform(0.4, 1.2) / source.spacing_mm
    indices = [
        straight
        + float(8 * strength) * smooth_noise(rng, grid, 130)
        + float(2 * strength) * smooth_noise(rng, grid, 40)
        for straight, strength in zip(mapping.coordinates_mm(), bend, strict=True)
    ]
    nearest = np.ravel_multi_index(
        [np.rint(index).astype(np.int32) for index in indices], source.shape, mode="clip"
    )
    moved = tissues.take(nearest)
    if anatomy.hu is not None:
        hu = ndimage.map_coordinates(anatomy.hu, indices, order=1, mode="nearest")
        return Anatomy(Volume(moved, grid), hu)
    fat_mm = rng.exponential(8) * (1 + 0.4 * smooth_noise(rng, grid, 120))
    moved[(moved == Tissue.AIR) & (anatomy.skin_distance_mm.take(nearest) < fat_mm)] = Tissue.FAT
    if rng.random() < 0.25:
        _lower_arms(moved, grid, rng)
    return Anatomy(Volume(moved, grid))


def _lower_arms(tissues: Array, grid: Grid, rng: Generator) -> None:
    x, y, _ = grid.coordinates_mm()
    flank = np.abs(x[0, 0][(tissues[len(tissues) // 2] != Tissue.AIR).any(axis=0)]).max(initial=0)
    radius = rng.uniform(34, 50)
    from_bone = np.hypot(np.abs(x) - flank - 0.6 * radius, y - rng.uniform(-10, 50))
    free = tissues == Tissue.AIR
    for tissue, reach in ((Tissue.FAT, radius), (Tissue.MUSCLE, radius - 9), (Tissue.BONE, 11)):
        tissues[free & (from_bone < reach)] = tissue
