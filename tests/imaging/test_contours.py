import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import booleans, integers, nothing, tuples
from matplotlib.path import Path

from photopeak.imaging.contours import keyhole_polygons, rings

masks = arrays(bool, tuples(integers(1, 9), integers(1, 9)), elements=booleans(), fill=nothing())


def times_covered(polygons, shape):
    centres = np.indices(shape).reshape(2, -1).T
    layers = [Path(polygon).contains_points(centres).reshape(shape) for polygon in polygons]
    return sum(layers, np.zeros(shape, int))


def area(polygon):
    rows, columns = polygon.T
    return abs(rows @ np.roll(columns, 1) - columns @ np.roll(rows, 1)) / 2


@given(masks)
@settings(max_examples=200)
def test_keyhole_polygons_cover_each_pixel_once_and_have_its_area(mask):
    polygons = keyhole_polygons(mask)
    assert np.array_equal(times_covered(polygons, mask.shape), mask)
    assert sum(map(area, polygons)) == mask.sum()


def test_holes_above_one_another_and_an_island_in_one():
    mask = np.ones((13, 7), bool)
    mask[1:6, 1:6] = mask[7, 1] = mask[9, 1:3] = mask[11, 4] = False
    mask[3, 3] = True
    polygons = keyhole_polygons(mask)
    assert len(polygons) == 2
    assert np.array_equal(times_covered(polygons, mask.shape), mask)


@given(masks)
def test_rings_enclose_the_mask_by_the_even_odd_rule(mask):
    assert np.array_equal(times_covered(rings(mask), mask.shape) % 2, mask)
