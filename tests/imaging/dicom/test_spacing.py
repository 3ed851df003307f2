"""Slices that are missing, unevenly spaced, or scanned in several passes."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from photopeak import RefusalError
from photopeak.imaging.dicom.painting import paint_rois
from photopeak.imaging.dicom.reading import read_dicom_ct, read_dicom_pet
from photopeak.imaging.geometry import Grid, Volume
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.cohorts.phantoms import rtstruct
from tests.support import assert_is_ramp, centres, edited, phantom_images, save


def pet_at(depths, planes, pixel_mm=4.0):
    half = np.array([*planes.shape[:0:-1], len(planes)]) * pixel_mm / 2
    images = list(pet_images(Volume(planes, Grid.axial(-half, half, pixel_mm)), Visit()))
    for image, depth in zip(images, depths, strict=True):
        image.ImagePositionPatient[2], image.SliceThickness = round(float(depth), 3), 8
    return images


def read(*series, reader=read_dicom_pet):
    with tempfile.TemporaryDirectory() as folder:
        return reader(save(Path(folder), *series))


def test_rounded_positions_need_no_repair():
    pet, _ = phantom_images(grid=Grid.axial((-20, -20, -30), (20, 20, 30), (5, 5, 3.27)))
    for image in pet:
        image.ImagePositionPatient = [round(value, 1) for value in image.ImagePositionPatient]
    reading = read(pet)
    assert not reading.repairs
    assert_is_ramp(reading.volume)


def test_missing_slices_leave_the_others_in_place():
    pet, _ = phantom_images()
    reading = read(pet[:4] + pet[6:])
    assert_is_ramp(reading.volume)
    assert reading.volume.grid.shape[0] == len(pet)
    assert "missing" in reading.repairs[0]
    assert reading.slices.has_gap_within((0, 0, -5), (1, 1, -3))
    assert not reading.slices.has_gap_within((0, 0, 3), (1, 1, 20))


@pytest.mark.parametrize(("thin", "thick"), [(3, 4), (3, 6), (1, 7)])
def test_uneven_gaps_use_the_true_positions(thin, thick):
    fine, _ = phantom_images(grid=Grid.axial((-20, -20, -30), (20, 20, 30), (5, 5, 1)))
    reading = read(edited(fine[0:9:thin] + fine[9::thick], SliceThickness=thick))
    assert_is_ramp(reading.volume)
    assert "uneven" in reading.repairs[0]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(0.3, 6), st.integers(1, 4)), min_size=2, max_size=4))
@example([(3, 9), (6, 10)])
@example([(4, 1), (5.5, 1), (4, 9)])
def test_no_measured_slice_is_dropped_whatever_the_gaps(runs):
    depths = np.cumsum([0, *(gap for gap, count in runs for _ in range(count))])
    peaks = 2 + np.random.default_rng(0).permutation(len(depths)) ** 1.3
    planes = np.ones((len(depths), 6, 6))
    planes[:, 3, 3] = peaks
    volume = read(pet_at(depths, planes)).volume
    heights, profile = centres(volume.grid)[:, 3, 3, 2], volume.array[:, 3, 3]
    for depth, peak in zip(depths, peaks, strict=True):
        assert np.isclose(profile[np.abs(heights - depth) <= 1], peak, 1e-4).any()
    assert profile.max() == pytest.approx(peaks.max(), 1e-4)


@pytest.mark.parametrize("centre_mm", [30, 60, 100])
@pytest.mark.parametrize("thick_mm", [4.25, 6])
def test_a_lesions_volume_and_activity_survive_uneven_gaps(centre_mm, thick_mm):
    depths = np.concatenate([np.arange(0, 60, 3), np.arange(60, 140, thick_mm)])
    across, sigma = (np.arange(40) - 20) * 2.0, 9.0
    squares = (depths[:, None, None] - centre_mm) ** 2 + across[:, None] ** 2 + across**2
    volume = read(pet_at(depths, 10 * np.exp(-squares / 2 / sigma**2), 2.0)).volume
    total = 10 * (2 * np.pi * sigma**2) ** 1.5 / 1000
    ball = 4 / 3 * np.pi * (sigma * np.sqrt(-2 * np.log(0.4))) ** 3 / 1000
    assert volume.array.sum() * volume.grid.voxel_ml == pytest.approx(total, rel=0.02)
    assert (volume.array >= 4).sum() * volume.grid.voxel_ml == pytest.approx(ball, rel=0.05)


def test_contours_on_thick_slices_keep_their_volume():
    images = pet_at([0, 3, 6, 9, *range(15, 50, 6)], np.ones((10, 8, 8)))
    reading = read(images)
    thick = Grid.axial((-16, -16, 12), (16, 16, 48), (4, 4, 6))
    contours = rtstruct(images[0], {"GTV": [np.s_[1:4, 2:5, 2:6]]}, thick)
    mask = paint_rois(contours, {1: 1}, [reading.volume.grid], [reading.slices])
    assert mask.array.sum() * mask.grid.voxel_ml == pytest.approx(18 * 12 * 16 / 1000)


def ct_pass(low_mm, high_mm, marker, pixel_mm=4, centre_mm=0, **tags):
    """Its HU are the height plus a marker, with air on the right."""
    half = 8 * pixel_mm
    grid = Grid.axial(
        (centre_mm - half, -half, low_mm),
        (centre_mm + half, half, high_mm),
        (pixel_mm, pixel_mm, 4),
    )
    x, _, z = np.moveaxis(centres(grid), -1, 0)
    return edited(
        list(ct_images(Volume(np.where(x < 0, -1000, z + marker), grid), Visit())), **tags
    )


@pytest.mark.parametrize("shift_mm", [0, 0.1, 1, 1.9, -1.3])
@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
def test_a_ct_in_two_passes_that_overlap(shift_mm, told_by):
    first, second = ct_pass(0, 60, 0), ct_pass(44 + shift_mm, 92 + shift_mm, 500)
    for number, image in enumerate(second, 100):
        setattr(image, told_by, 2 if told_by == "AcquisitionNumber" else number)
    ct = read(first, second, reader=read_dicom_ct)
    heights, hu = centres(ct.volume.grid)[:, 0, 0, 2], ct.volume.array[:, 8, -1]
    np.testing.assert_allclose(hu[heights < 58.5], heights[heights < 58.5], atol=0.5)
    np.testing.assert_allclose(hu[heights > 63], heights[heights > 63] + 500, atol=1.5)
    assert heights[[0, -1]] == pytest.approx([2, 90 + shift_mm], abs=1)
    assert "4 slice(s) that another of its passes covers" in ct.repairs[0]
    assert not ct.slices.gaps_mm


@pytest.mark.parametrize("field", [{"pixel_mm": 2}, {"centre_mm": 8}])
def test_a_ct_pass_with_another_field_of_view_is_kept_in_its_place(field):
    ct = read(
        ct_pass(0, 40, 0), ct_pass(40, 72, 0, AcquisitionNumber=2, **field), reader=read_dicom_ct
    )
    assert ct.volume.grid.shape == (18, 16, 16)
    assert ct.volume.array[:, 8, 8].tolist() == list(range(2, 72, 4))
    assert (ct.volume.array[:, 8, 7] == -1000).all()


def test_shuffled_numbers_and_thin_slices_are_not_taken_for_passes():
    images = ct_pass(0, 40, 0)
    for number, height in enumerate((39, 40, 41, 42, 43), 11):
        images += ct_pass(height - 2, height + 2, 0, InstanceNumber=number)
    for _ in range(4):
        assert len(read(images, reader=read_dicom_ct).slices.depths_mm) == 15
        for image, number in zip(images, np.random.default_rng(_).permutation(15), strict=True):
            image.InstanceNumber = int(number)


def test_pet_slices_of_another_size_are_not_dropped():
    pet, _ = phantom_images()
    pet = edited(pet[:9] + edited(pet[9:], PixelSpacing=[2, 2]), NumberOfSlices=None)
    with pytest.raises(RefusalError, match=r"0-009 and .* disagree on PixelSpacing"):
        read(pet)
