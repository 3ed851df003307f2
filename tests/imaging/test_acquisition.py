import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.imaging import Acquisition, Grid, Volume, read_pet_study, smoothed
from tests.support import edited, phantom_images, save


@given(st.floats(2, 12), st.tuples(*[st.floats(1.5, 5.5)] * 3))
def test_a_point_spreads_by_the_filters_width_and_keeps_its_activity(fwhm_mm, voxel_mm):
    grid = Grid.axial(np.multiply(voxel_mm, -15.5), np.multiply(voxel_mm, 15.5), voxel_mm)
    point = np.zeros(grid.shape, np.float32)
    point[15, 15, 15] = 1
    spread = smoothed(Volume(point, grid), fwhm_mm).array
    assert spread.sum() == pytest.approx(1, rel=1e-5)
    for axis in grid.coordinates_mm():
        assert 2.3548 * np.sqrt((spread * axis**2).sum()) == pytest.approx(fwhm_mm, rel=5e-3)


def test_even_uptake_stays_even_at_the_ends_of_the_scan():
    even = Volume(np.full((4, 5, 6), 2, np.float32), Grid.axial((0, 0, 0), (24, 20, 16), 4))
    np.testing.assert_allclose(smoothed(even, 10).array, 2, rtol=1e-6)


def test_the_voxel_filter_and_dose_are_the_headers(tmp_path):
    images = edited(phantom_images()[0], ConvolutionKernel="XYZ Gauss5.00")
    expected = Acquisition(voxel_mm=(5, 4, 4), filter="XYZ Gauss5.00", dose_mbq=280)
    assert Acquisition.of(read_pet_study(save(tmp_path, images))) == expected


def test_ges_filter_is_in_a_private_tag(real_study):
    assert Acquisition.of(real_study).filter == "post_filt_parm 5.14"
