import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from photopeak.models.runtime import SIZE_STEP, on_any_size


@given(st.integers(1, 600), st.integers(1, 20))
def test_padding_and_slabs_leave_every_voxel_in_place(slices, rows):
    def identity(channels):
        assert not any(size % SIZE_STEP for size in channels.shape[1:])
        assert channels.shape[1] < 250
        return channels

    channels = np.arange(slices * rows * 3).reshape(1, slices, rows, 3)
    assert np.array_equal(on_any_size(identity)(channels), channels)
