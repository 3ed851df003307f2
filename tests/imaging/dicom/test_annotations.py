import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread
from scipy.spatial.transform import Rotation

from photopeak import RefusalError
from photopeak.imaging.dicom.annotations import find_annotations
from photopeak.imaging.dicom.painting import paint_rois
from photopeak.imaging.dicom.reading import read_dicom_pet
from photopeak.imaging.geometry import Grid
from photopeak.imaging.nifti import read_nifti
from photopeak.imaging.resampling import resample_labels
from photopeak.simulation.dicom_export import Visit
from photopeak.stats.agreement import dice
from tests.cohorts.phantoms import FIRST, GRID, SECOND, mask_of, rtstruct, write_scans, write_seg
from tests.support import item

IMAGE = item(FrameOfReferenceUID="1.2", StudyInstanceUID="1.3", PatientID="p")
SIDES = st.tuples(st.integers(0, 10), st.integers(3, 9)).map(lambda s: slice(s[0], sum(s)))


@given(st.tuples(SIDES, SIDES, SIDES), st.tuples(*[st.floats(-3, 3)] * 3))
def test_contours_give_back_their_voxels_and_holes_at_any_tilt(box, turn):
    affine = GRID.affine.copy()
    affine[:3] = Rotation.from_rotvec(turn).as_matrix() @ affine[:3]
    grid = Grid(GRID.shape, affine)
    hole = (box[0], *(slice(side.start + 1, side.stop - 1) for side in box[1:]))
    painted = paint_rois(rtstruct(IMAGE, {"GTV": [box, hole]}, grid), {1: 7}, [grid])
    assert np.array_equal(painted.array, 7 * (mask_of(box).array - mask_of(hole).array))


def test_a_reference_objects_contours_match_its_mask(data):
    folder = data / "suv-reference/DRO_0_0"
    grid, (annotation,) = read_dicom_pet(folder).volume.grid, find_annotations(folder / "RS", ())
    painted = annotation.painted(dict.fromkeys(annotation.names, 1), [grid], "")
    mask = resample_labels(read_nifti(folder / "mask/DRO_mask.nii.gz"), grid)
    # Its contours were smoothed, and lack the mask's first and last slices.
    drawn, masked = (volume.array[2:-2] > 0 for volume in (painted, mask))
    assert dice(drawn, masked) > 0.98
    assert np.argwhere(drawn).mean(0) == pytest.approx(np.argwhere(masked).mean(0), abs=0.01)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_with_empty_slices_left_out(tmp_path, kind):
    images = write_scans(tmp_path, Visit(), FIRST)
    write_seg(tmp_path / "seg", images, {"a": mask_of(FIRST), "b": mask_of(SECOND)}, kind=kind)
    (annotation,) = find_annotations(tmp_path, ())
    painted = resample_labels(annotation.painted({1: 3, 2: 5}, [GRID], ""), GRID)
    assert annotation.names == {1: "a", 2: "b"}
    assert np.array_equal(painted.array, 3 * mask_of(FIRST).array + 5 * mask_of(SECOND).array)


def test_a_seg_that_is_cut_short_is_refused(tmp_path):
    write_seg(tmp_path / "seg", write_scans(tmp_path, Visit(), FIRST), {"a": mask_of(FIRST)})
    dataset = dcmread(tmp_path / "seg")
    dataset.PixelData = dataset.PixelData[:40]
    dataset.save_as(tmp_path / "seg")
    (annotation,) = find_annotations(tmp_path, ())
    with pytest.raises(RefusalError, match="seg is damaged"):
        annotation.painted({1: 1}, [GRID], "")
