"""Hypothesis strategies for geometry."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from photopeak.imaging.geometry import Grid

flips = st.tuples(*[st.sampled_from([-1, 1])] * 3)
axis_orders = st.permutations(range(3))


def turned(grid, order, signs):
    """A grid over the same voxel centres, with its axes swapped and reversed."""
    shape = tuple(grid.shape[axis] for axis in order)
    affine = grid.affine[:, [*order, 3]]
    affine[:, :3] *= signs
    affine[:3, 3] -= affine[:3, :3] @ ((np.array(shape) - 1) * (np.array(signs) < 0))
    return Grid(shape, affine)


@st.composite
def grids(draw, oblique=True, sizes=(4, 9)):
    """Around the origin, in any orientation, and perhaps rotated or with a gantry tilt."""
    shape = tuple(draw(st.integers(*sizes)) for _ in range(3))
    spacing = np.array([draw(st.floats(1.5, 6)) for _ in range(3)])
    axes = np.eye(3)[:, draw(axis_orders)] * draw(flips) * spacing
    if oblique and draw(st.booleans()):
        angles = [draw(st.floats(-25, 25)) for _ in range(3)]
        axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ axes
        axes[:, 0] += draw(st.floats(-0.3, 0.3)) * spacing[0] * axes[:, 1] / spacing[1]
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes, -axes @ (np.array(shape) - 1) / 2
    return Grid(shape, affine)
