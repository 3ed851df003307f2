import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.mips import (
    CEILING,
    PIXEL_MM,
    flat,
    frontal_mip,
    mip_of,
    rows_around,
    tissue_level,
    turned_mips,
)
from photopeak.imaging.resampling import resample
from tests.strategies import axis_orders, flips, turned

GRID = Grid.axial((-150, -100, -200), (210, 100, 200), (3, 3, 5))


def block(spot_mm=(90, 20, 120)):
    """200 mm wide and 120 deep at level 2, around x = 30, with one hot spot."""
    x, y, _ = GRID.coordinates_mm()
    array = np.zeros(GRID.shape, np.float32) + 2 * ((abs(x - 30) < 100) & (abs(y) < 60))
    array[GRID.distances_mm(np.array(spot_mm)) < 10] = 6
    return Volume(array, GRID)


def hot_spot_mm(mip):
    row, column = np.argwhere(mip.pixels > 2.5).mean(axis=0)
    return mip.grid.to_patient([row, 0, column])[[0, 2]]


@given(axis_orders, flips)
def test_the_head_is_up_and_the_left_is_right_however_the_voxels_are_stored(order, signs):
    mip = frontal_mip(resample(block(), turned(GRID, order, signs)))
    row, column = np.argwhere(mip.pixels > 2.5).mean(axis=0)
    assert (row + 0.5) * PIXEL_MM == pytest.approx(200 - 120, abs=3)
    assert (column - 79.5) * PIXEL_MM == pytest.approx(90 - 30, abs=3)
    assert hot_spot_mm(mip) == pytest.approx([90, 120], abs=3)


def test_an_oblique_scan_is_projected_along_the_patients_own_axes():
    cos, sin = np.cos(0.3), np.sin(0.3)
    rotation = np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    oblique = resample(block(), Grid(GRID.shape, rotation @ GRID.affine))
    assert hot_spot_mm(frontal_mip(oblique)) == pytest.approx([90, 120], abs=3)


@given(st.floats(1e-3, 1e5))
def test_no_unit_or_weight_changes_the_picture(factor):
    scaled = block().with_array(block().array * np.float32(factor))
    assert frontal_mip(scaled).pixels == pytest.approx(frontal_mip(block()).pixels, abs=1e-4)


def test_a_picture_and_a_volume_give_the_same_pixels_in_true_millimetres():
    from_picture = mip_of(flat(block().array.max(axis=1)[::-1], 5, 3))
    assert from_picture.pixels == pytest.approx(frontal_mip(block()).pixels, abs=1e-4)
    assert from_picture.pixels[-1].sum() * PIXEL_MM == pytest.approx(200, abs=3)


def test_the_side_view_has_the_bodys_depth_and_the_front_views_rows():
    (side,) = turned_mips(block(), [90])
    assert side.pixels.shape == frontal_mip(block()).pixels.shape
    assert (side.pixels[-1] > 0.5).sum() * PIXEL_MM == pytest.approx(120, abs=5)


@given(st.integers(0, 30_000), st.floats(0, 0.04), st.floats(5, 500))
def test_the_tissue_level_ignores_air_haze_and_hot_organs(air, haze, hot):
    body = np.linspace(0.8, 1.2, 3000)
    values = np.concatenate([np.full(air, haze), body, np.full(100, hot)])
    assert tissue_level(values) == pytest.approx(1, abs=0.02)


def test_the_tissue_level_is_not_that_of_a_huge_tumour():
    assert tissue_level(np.repeat([0.0, 1, 6], [5000, 3000, 900])) == 1


def test_hot_organs_saturate_and_an_empty_picture_stays_empty():
    very_hot = block().with_array(np.where(block().array > 2, 500, block().array))
    assert frontal_mip(very_hot).pixels.max() == pytest.approx(CEILING)
    assert not mip_of(flat(np.zeros((9, 9), np.float32), 4, 4)).pixels.any()


def test_rows_beyond_the_scan_are_blank():
    assert rows_around(np.array([[1], [2], [3]]), 0, 5).ravel().tolist() == [0, 0, 1, 2, 3]
