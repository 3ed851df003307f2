import gzip
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given

from photopeak import RefusalError
from photopeak.imaging.nifti import read_nifti, write_nifti
from photopeak.imaging.nifti_study import read_nifti_study
from tests.strategies import grids
from tests.support import centres, phantom, ramp


@given(grids())
def test_nibabel_finds_each_value_at_its_ras_position(grid):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "volume.nii.gz")
        write_nifti(phantom(grid)[0], path)
        image, back = nibabel.load(path), read_nifti(path)
        ras = nibabel.affines.apply_affine(
            image.affine, np.moveaxis(np.indices(image.shape), 0, -1)
        )
        np.testing.assert_allclose(image.get_fdata(), ramp(ras * [-1, -1, 1]), atol=1e-5)
    np.testing.assert_allclose(back.array, ramp(centres(back.grid)), atol=1e-5)


def test_a_trailing_axis_of_one_and_scaled_integers_are_read(tmp_path):
    image = nibabel.Nifti1Image(np.full((4, 5, 6, 1), 2.5), np.eye(4), dtype=np.int16)
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_allclose(read_nifti(tmp_path / "a.nii").array, np.full((6, 5, 4), 2.5))


@pytest.mark.parametrize(
    ("shape", "affine", "cause"),
    [
        ((4, 4, 4, 3), np.eye(4), "not one volume"),
        ((4, 4), np.eye(4), "not one volume"),
        ((4, 4, 4), None, "no orientation"),
        ((4, 4, 4), np.diag([1000, 1000, 1000, 1]), "spans"),
    ],
)
def test_unusable_geometry_is_refused(tmp_path, shape, affine, cause):
    nibabel.save(nibabel.Nifti1Image(np.ones(shape, np.float32), affine), tmp_path / "a.nii")
    with pytest.raises(RefusalError, match=cause):
        read_nifti(tmp_path / "a.nii")


def test_a_header_that_claims_too_many_voxels_is_refused(tmp_path):
    header = nibabel.Nifti1Image(np.ones((2, 2, 2), np.float32), np.eye(4) * 0.1).header
    header.set_data_shape((5000, 5000, 5000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(64))
    with pytest.raises(RefusalError, match="over the limit"):
        read_nifti(tmp_path / "a.nii")


def test_a_flipped_bit_is_caught_by_the_checksum(tmp_path):
    path = tmp_path / "a.nii.gz"
    write_nifti(phantom()[0], tmp_path / "a.nii")
    content = bytearray(gzip.compress((tmp_path / "a.nii").read_bytes(), compresslevel=0))
    content[2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(RefusalError, match="not a readable NIfTI"):
        read_nifti(path)


def test_orientations_that_mirror_each_other_are_refused(tmp_path):
    image = nibabel.Nifti1Image(np.ones((4, 4, 4), np.float32), np.eye(4))
    image.set_qform(np.diag([-1, 1, 1, 1]), code=1)
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(RefusalError, match="mirror"):
        read_nifti(tmp_path / "a.nii")


@pytest.mark.parametrize("keep", [0, 0.05, 0.9])
def test_a_cut_file_is_refused(tmp_path, keep):
    path = tmp_path / "a.nii.gz"
    write_nifti(phantom()[0], path)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(RefusalError, match=r"a\.nii\.gz is not a readable NIfTI"):
        read_nifti(path)


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (lambda suv, hu: (suv * 2500, hu), "not in SUV"),
        (lambda suv, hu: (suv / suv.max(), hu), "not in SUV"),
        (lambda suv, hu: (suv * 0, hu), "not in SUV"),
        (lambda suv, hu: (hu, suv), "swapped"),
        (lambda suv, hu: (suv, hu + 1024), "not in HU"),
        (lambda suv, hu: (suv, np.clip(hu, -160, 240)), "not in HU"),
    ],
)
def test_values_that_are_plainly_not_suv_or_hu_are_refused(tmp_path, demo, alter, cause):
    suv, hu = alter(demo.ct.array * 0 + (demo.ct.array > -500) * np.float32(1.5), demo.ct.array)
    for name, array in (("pet.nii", suv), ("ct.nii", hu)):
        write_nifti(demo.ct.with_array(array), tmp_path / name)
    with pytest.raises(RefusalError, match=cause):
        read_nifti_study(tmp_path / "pet.nii", tmp_path / "ct.nii")


def test_nan_outside_the_field_of_view_is_repaired(tmp_path):
    pet, ct = phantom()
    pet.array[:, 0, 0] = np.nan
    write_nifti(pet, tmp_path / "pet.nii")
    write_nifti(ct, tmp_path / "ct.nii")
    study = read_nifti_study(tmp_path / "pet.nii", tmp_path / "ct.nii")
    assert (study.pet.array[:, 0, 0] == 0).all()
    assert "12 voxels are not numbers" in study.repairs[0]
