import json
from datetime import datetime

import numpy as np
import pytest

from photopeak import RefusalError
from photopeak.anatomy.labels import is_lung
from photopeak.cohorts.cases import each_checked
from photopeak.cohorts.layouts import find_cases, is_for_simulation
from photopeak.cohorts.lesion_masks import MaskChoice, lies_on_uptake, reader_masks
from photopeak.cohorts.organ_masks import organ_truth
from photopeak.findings import EITHER_LUNG
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.nifti import write_nifti
from photopeak.imaging.resampling import resample_labels
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.cohorts.phantoms import (
    FIRST,
    GRID,
    SECOND,
    THIRD,
    images_with,
    mask_of,
    moved,
    write_autopet,
    write_folder,
    write_nnunet,
    write_rtstruct,
    write_scans,
    write_seg,
)
from tests.support import save


def masks_in(root, *labels, reference=None):
    cases, choice = find_cases(root, "lesions"), MaskChoice(labels, reference)
    masks = each_checked(cases, lambda case: reader_masks(case, case.study(), choice))
    return dict(zip((case.name for case in cases), masks, strict=True))


def holds(volume, *boxes):
    return np.array_equal(volume.array >= 0.5, mask_of(*boxes).array)


def test_the_autopet_layout_keeps_a_patients_studies_together(tmp_path):
    for name in ("a/2001", "a/2002", "b/2001"):
        write_autopet(tmp_path / "all" / name, FIRST, PET=mask_of(), CTres=images_with()[1])
    cases = find_cases(tmp_path, "lesions")
    assert [case.patient for case in cases] == ["all/a", "all/a", "all/b"]
    assert holds(masks_in(tmp_path)["all/b/2001"]["reference"], FIRST)
    assert not is_for_simulation(tmp_path)


def test_a_table_can_name_the_patients_and_the_negatives(tmp_path):
    write_autopet(tmp_path / "a\u0308", FIRST)
    write_autopet(tmp_path / "b", THIRD)
    (tmp_path / "b/SEG.nii.gz").unlink()
    assert len({case.patient for case in find_cases(tmp_path, "lesions")}) == 2
    (tmp_path / "cases.csv").write_text("Case;Patient;Negative\nä;p1;no\nb;p1;yes\n", "utf-8")
    assert {case.patient for case in find_cases(tmp_path, "lesions")} == {"p1"}
    assert holds(masks_in(tmp_path)["b"]["reference"])


@pytest.mark.parametrize("order", [1, -1], ids=["PET first", "CT first"])
@pytest.mark.parametrize(
    "labels",
    [{"background": 0, "liver": 1, "tumor": 2}, {"0": "background", "1": "liver", "2": "lesion"}],
    ids=["version 2", "version 1"],
)
def test_the_nnunet_layout(tmp_path, order, labels):
    mask = Volume(2 * mask_of(FIRST).array + mask_of(THIRD).array, GRID)
    names = ("fdg_0011f3deaf_03-23-2003", "fdg_0011f3deaf_05-01-2004")
    write_nnunet(tmp_path, dict.fromkeys(names, (*images_with(FIRST)[::order], mask)), labels)
    first, second = find_cases(tmp_path, "lesions")
    assert first.patient == second.patient
    assert first.study().pet.array.max() == 10
    assert holds(masks_in(tmp_path)[names[0]]["reference"], FIRST)
    assert holds(masks_in(tmp_path, "Liver")[names[0]]["reference"], THIRD)


def test_nnunets_file_ending_says_which_files_are_the_data_set(tmp_path):
    def declare(ending):
        description = {"labels": {"tumor": 1}, "file_ending": ending}
        (tmp_path / "dataset.json").write_text(json.dumps(description), "utf-8-sig")

    write_nnunet(tmp_path, {"a": (*images_with(FIRST), mask_of(THIRD))}, {})
    declare(".nii")
    assert holds(masks_in(tmp_path)["a"]["reference"], THIRD)
    names = ("imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii")
    for name, volume in zip(names, (*images_with(FIRST), mask_of(FIRST)), strict=True):
        write_nifti(volume, tmp_path / name)
    assert holds(masks_in(tmp_path)["a"]["reference"], FIRST)
    declare(".nii.gz")
    assert holds(masks_in(tmp_path)["a"]["reference"], THIRD)
    for path in list(tmp_path.glob("*/*")):
        path.rename(f"{path}.nrrd")
    declare(".nrrd")
    with pytest.raises(RefusalError, match=r"holds \.nrrd files.*Convert"):
        masks_in(tmp_path)


def test_a_planners_structures_add_nothing_to_the_truth(tmp_path):
    images = write_scans(tmp_path / "case", Visit(), FIRST)
    rois = {"GTV": [FIRST], "Heart-GTV": [THIRD], "GTV_Ring": [SECOND], "Musc_Masseter_L": [THIRD]}
    write_rtstruct(tmp_path / "case/rt.dcm", images[0], rois)
    assert holds(masks_in(tmp_path)["case"]["reference"], FIRST)
    write_rtstruct(tmp_path / "case/rt.dcm", images[0], rois | {"Liver_GTV": [SECOND]})
    with pytest.raises(RefusalError, match="'Liver_GTV' may be a lesion") as refusal:
        masks_in(tmp_path)
    assert (refusal.value.code, refusal.value.field) == ("ambiguous", "label")
    assert holds(masks_in(tmp_path, "gtv", "liver_gtv")["case"]["reference"], FIRST, SECOND)


def test_dicom_with_seg_and_rtstruct_from_several_readers(tmp_path):
    for day in (1, 2):
        visit = Visit(scanned=datetime(2026, 3, day, 10))
        images = write_scans(tmp_path / f"day{day}", visit, FIRST, SECOND)
        segments = {"Lesion 1": mask_of(FIRST), "Liver": mask_of(THIRD), "Nodule": mask_of(SECOND)}
        write_seg(tmp_path / f"seg{day}.dcm", images, segments)
    rois = {"GTV-1": [FIRST], "PTV": [THIRD], "Lungs-GTV": [THIRD]}
    write_rtstruct(tmp_path / "rt", images[0], rois, OperatorsName="Reader^B")
    assert len({case.patient for case in find_cases(tmp_path, "lesions")}) == 1
    masks = masks_in(tmp_path)
    assert list(masks["day1"]) == ["reference"]
    assert holds(masks["day2"]["reference"], FIRST, SECOND)
    assert holds(masks["day2"]["Reader B"], FIRST)
    with pytest.raises(RefusalError, match=r"1 of 2 .*\[day1\] The mask of reader b is missing"):
        masks_in(tmp_path, reference="reader b")


def test_contours_fill_the_slices_that_were_interpolated_between_them(tmp_path):
    pet, ct = images_with(FIRST)
    series = [list(write(scan, Visit())) for write, scan in ((pet_images, pet), (ct_images, ct))]
    save(tmp_path / "case", *(images[:6] + images[7:] for images in series))
    drawn = [np.s_[4:6, 4:8, 4:8], np.s_[7:8, 4:8, 4:8]]
    write_rtstruct(tmp_path / "case/rt.dcm", series[0][0], {"GTV": drawn})
    assert holds(masks_in(tmp_path)["case"]["reference"], FIRST)


def test_a_nifti_mask_beside_a_dicom_study(tmp_path):
    for name, box in (("a", FIRST), ("b", THIRD)):
        write_scans(tmp_path / name / "dicom", Visit(patient_id=name), box)
        write_folder(tmp_path / name, mask=mask_of(box))
    assert holds(masks_in(tmp_path)["b/dicom"]["reference"], THIRD)


def test_psma_cases_must_be_left_out(tmp_path):
    case = (*images_with(FIRST), mask_of(FIRST))
    write_nnunet(tmp_path, dict.fromkeys(("fdg_1", "psma_1", "psma_2"), case), {"tumor": 1})
    with pytest.raises(RefusalError, match="not FDG"):
        find_cases(tmp_path, "lesions")
    assert [case.name for case in find_cases(tmp_path, "lesions", ["psma_*"])] == ["fdg_1"]


def test_a_mask_may_be_cropped_finer_or_stored_another_way_round(tmp_path):
    mask = mask_of(FIRST)
    backwards = Grid(GRID.shape, GRID.affine @ np.diag([-1, -1, 1, 1]))
    forms = {
        "cropped": mask.crop(np.s_[2:10, 3:9, 0:12]),
        "finer": resample_labels(mask, Grid.axial(*GRID.bounds_mm, 1.25)),
        "turned": mask.reoriented_like(backwards),
    }
    for name, form in forms.items():
        write_autopet(tmp_path / name, FIRST, SEG=form)
    assert [holds(m["reference"], FIRST) for m in masks_in(tmp_path).values()] == [True] * 3


def test_every_unusable_case_is_named_at_once(tmp_path):
    write_autopet(tmp_path / "good", FIRST)
    write_autopet(tmp_path / "moved", FIRST, SEG=mask_of(FIRST, grid=moved(GRID, (10, 0, 0))))
    write_autopet(
        tmp_path / "far",
        FIRST,
        SEG=Volume(np.ones((2, 2, 2)), Grid((2, 2, 2), moved(GRID, 900).affine)),
    )
    write_autopet(tmp_path / "image", FIRST, SEG=Volume(mask_of(FIRST).array / 3, GRID))
    write_folder(tmp_path / "bare", **dict(zip(("SUV", "CT"), images_with(FIRST), strict=True)))
    write_folder(tmp_path / "no-pet", CT=images_with()[1], SEG=mask_of(FIRST))
    with pytest.raises(RefusalError, match="5 of 6") as refusal:
        masks_in(tmp_path)
    for fault in (
        "[moved] The mask is misaligned",
        "[far] The mask is misaligned",
        "[image] SEG.nii.gz is not a label map",
        "[bare] Its mask is missing",
        "[no-pet] It lacks its PET",
    ):
        assert fault in refusal.value.cause


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"space": "1.2.3"}, "another frame of reference"),
        ({"grid": moved(GRID, (0, 0, 2.5))}, "not on the scan's slices"),
        ({"rois": {"Body": [FIRST]}}, r"named as a lesion \(Body\)"),
        ({"PatientID": "someone else", "StudyInstanceUID": "1.2"}, "mask is missing"),
    ],
)
def test_a_structure_set_that_does_not_fit_is_refused(tmp_path, changes, cause):
    images = write_scans(tmp_path / "case", Visit(), FIRST)
    write_rtstruct(tmp_path / "case/rt.dcm", images[0], **{"rois": {"GTV": [FIRST]}} | changes)
    with pytest.raises(RefusalError, match=cause):
        masks_in(tmp_path)


def test_a_flipped_mask_lies_on_no_uptake():
    pet, mask = images_with(FIRST)[0], mask_of(FIRST).array > 0
    assert lies_on_uptake(mask, pet)
    assert not lies_on_uptake(mask[..., ::-1], pet)


def test_lungs_in_a_mask_of_lesions_need_a_label(demo, tmp_path):
    both = demo.organs.with_array(
        np.where(demo.avid.array > 0.5, 2, is_lung(demo.organs.array)).astype(np.uint8)
    )
    write_folder(tmp_path / "case", SUV=demo.pet, CT=demo.ct, SEG=both)
    with pytest.raises(RefusalError, match="marks whole lungs"):
        masks_in(tmp_path)
    share = masks_in(tmp_path, "2")["case"]["reference"]
    drawn_ml = (both.array == 2).sum() * both.grid.voxel_ml
    assert share.array.sum() * share.grid.voxel_ml == pytest.approx(drawn_ml, rel=0.02)


def test_organs_that_were_not_drawn_are_not_taught_as_background(demo, tmp_path):
    organs, tumour = demo.organs.array, demo.avid.array > 0.5
    mask = demo.organs.with_array(np.where(tumour, 2, is_lung(organs)).astype(np.uint8))
    write_nnunet(tmp_path, {"a": (demo.ct, mask)}, {"lungs": 1, "GTV": 2})
    (case,) = find_cases(tmp_path, "organs")
    truth = organ_truth(case, case.ct())
    assert np.array_equal(truth.labels.array == EITHER_LUNG, mask.array > 0)
    assert np.mean(truth.completed(organs).array == organs) > 0.9999
