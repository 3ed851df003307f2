"""The outlines of a 2D mask, along the edges of its pixels, so that areas are kept exactly."""

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from photopeak.imaging.geometry import Array


def rings(mask: Array) -> list[Array]:
    """Every outer edge and every hole's edge, as corners in (row, column)."""
    return [_without_straight_points(ring) for ring in _unit_rings(mask)]


def keyhole_polygons(mask: Array) -> list[Array]:
    """One polygon for each piece, with its holes joined to it by cuts of no width.

    Readers differ on whether a polygon inside another is a hole. All agree on these.
    """
    pieces, count = ndimage.label(mask)
    polygons = []
    for number in range(1, count + 1):
        # From the top down, so that a cut upwards always meets what is joined already.
        path, *holes = sorted(_unit_rings(pieces == number), key=lambda ring: ring[:, 0].min())
        for hole in holes:
            hole = np.roll(hole, -hole[:, 0].argmin(), axis=0)
            is_above = (path[:, 1] == hole[0, 1]) & (path[:, 0] <= hole[0, 0])
            meeting = np.where(is_above, path[:, 0], -np.inf).argmax()
            path = np.concatenate([path[: meeting + 1], hole, hole[:1], path[meeting:]])
        polygons.append(_without_straight_points(path))
    return polygons


def _unit_rings(mask: Array) -> list[Array]:
    """Marching squares joins the middles of pixel edges. Between each two lies one corner."""
    found = []
    for contour in find_contours(np.pad(mask, 1), 0.5):
        here, onward = contour[:-1] - 1, contour[1:] - 1
        found.append(np.where(here % 1, here, np.where(onward % 1, onward, (here + onward) / 2)))
    return found


def _without_straight_points(ring: Array) -> Array:
    onward = np.sign(np.roll(ring, -1, axis=0) - ring)
    return np.asarray(ring[(onward != np.roll(onward, 1, axis=0)).any(axis=1)])
