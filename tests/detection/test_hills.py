import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from photopeak.detection.hills import find_hills


@given(st.integers(0, 2**32), st.floats(0.1, 0.8))
def test_without_merging_the_hills_are_the_local_maxima(seed, floor):
    values = np.random.default_rng(seed).random((5, 6, 7), np.float32)
    hills, peaks = find_hills(values, values >= floor, 2, np.zeros(values.shape))
    is_maximum = values == ndimage.maximum_filter(values, 3, mode="constant")
    assert values[*peaks.T].tolist() == sorted(values[is_maximum & (values >= floor)])[::-1]
    assert np.array_equal(hills > 0, values >= floor)
    assert np.array_equal(ndimage.maximum(values, hills, hills[*peaks.T]), values[*peaks.T])


@pytest.mark.parametrize(
    ("pass_suv", "zones", "count"), [(4.1, [0] * 3, 1), (3.9, [0] * 3, 2), (4.9, [0, 0, 1], 2)]
)
def test_a_high_pass_joins_two_maxima_of_one_zone(pass_suv, zones, count):
    values = np.array([[[9, pass_suv, 5]]], np.float32)
    assert len(find_hills(values, values > 1, 0.8, np.array([[zones]]))[1]) == count


@pytest.mark.parametrize(("suv", "count"), [(3, 1), (0, 0)])
def test_a_flat_image_is_one_hill_or_none(suv, count):
    values = np.full((4, 5, 6), suv, np.float32)
    assert len(find_hills(values, values > 1, 0.8, values * 0)[1]) == count
