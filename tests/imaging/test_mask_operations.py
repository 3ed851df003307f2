import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from photopeak.imaging import widened

masks = arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7))


@given(masks, st.tuples(*[st.integers(0, 3)] * 3))
def test_widening_is_scipys_dilation_and_erosion_by_a_box(mask, voxels):
    size = 2 * np.array(voxels) + 1
    for join, peer in ((np.logical_or, "maximum"), (np.logical_and, "minimum")):
        expected = getattr(ndimage, f"{peer}_filter")(mask, size, mode="constant")
        assert np.array_equal(widened(mask, voxels, join), expected)
