"""Masks as users have them. SimpleITK and highdicom write the files, and no network runs."""

import re

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread
from scipy.spatial.transform import Rotation

import photopeak
from photopeak import RefusalError, findings
from photopeak.findings import is_mask, read_mask
from photopeak.imaging import Grid, Volume, mask_stem, write_nifti
from photopeak.models import open_models
from photopeak.pipeline import Request, analyse
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.cohorts.phantoms import (
    FIRST,
    GRID,
    SECOND,
    THIRD,
    VOXEL_ML,
    images_with,
    mask_of,
    moved,
    write_rtstruct,
    write_seg,
)
from tests.support import item, save, study_of

PET = images_with(FIRST, SECOND, THIRD)[0]
FINE = Grid.axial((-100, -60, -50), (100, 60, 50), (1.25, 1.25, 2.5))
"""Each of the PET's voxels holds 2 x 4 x 4 of its own."""
LABELS = PET.with_array(mask_of(FIRST).array + 2 * mask_of(SECOND).array)
SPACE = item(FrameOfReferenceUID="1.2", StudyInstanceUID="1.3", PatientID="p")


@pytest.fixture(scope="module")
def images():
    return list(pet_images(PET, Visit()))


@pytest.fixture(scope="module")
def study(images, tmp_path_factory):
    """A PET with no CT."""
    return save(tmp_path_factory.mktemp("pet"), images)


def finer(box, shift=0.0):
    """`shift` moves it by that share of the PET's voxel."""
    sides = zip(box, (2, 4, 4), strict=True)
    return tuple(slice(int((s.start + shift) * n), int((s.stop + shift) * n)) for s, n in sides)


def write_with_itk(path, *layers, compress=True, **fields):
    grid, arrays = layers[0].grid, [layer.array for layer in layers]
    image = SimpleITK.GetImageFromArray(
        np.stack(arrays, -1) if arrays[1:] else arrays[0], isVector=bool(arrays[1:])
    )
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm)[:, ::-1].ravel().tolist())
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def segments(*described):
    keys = ("Name", "Layer", "LabelValue")
    return {
        f"Segment{n}_{key}": value
        for n, values in enumerate(described)
        for key, value in zip(keys, values, strict=False)
    }


def measured(study, tmp_path, array, grid=GRID, **options):
    write_nifti(Volume(array, grid), tmp_path / "mask.nii.gz")
    return photopeak.measure(study, tmp_path / "mask.nii.gz", **options)


def burdens(result):
    return [(one.label, round(one.volume_ml / VOXEL_ML)) for one in result.lesions]


def codes(result):
    return [alert.code for alert in result.alerts]


def voxels_of(mask):
    return {part.label: part.region.voxels.tolist() for part in mask.parts}


@pytest.mark.parametrize("shift", [None, 0, 0.5])
def test_one_mask_in_every_format_gives_the_same_figures(study, images, tmp_path, shift):
    """Moved by half a voxel, each face runs through the PET's centres: only one side counts."""
    grid, boxes = GRID, [FIRST, SECOND]
    if shift is not None:
        grid, boxes = FINE, [finer(box, shift) for box in boxes]
    first, second = (mask_of(box, grid=grid) for box in boxes)
    labels = first.with_array(first.array + 2 * second.array)
    if shift is not None:  # Drawn on a CT that is not given.
        images = list(ct_images(labels.with_array(labels.array.astype(np.int16)), Visit()))
    turned = labels.reoriented_like(Grid(grid.shape, np.diag([1, -1, -1, 1.0])))
    for name in ("m.nii.gz", "m.nrrd", "m.nhdr", "m.mha", "m.mhd"):
        write_with_itk(tmp_path / name, turned, compress=name != "m.mhd")
    write_rtstruct(tmp_path / "m.dcm", images[0], {"GTV 1": boxes[:1], "GTV 2": boxes[1:]}, grid)
    for kind in ("BINARY", "FRACTIONAL", "LABELMAP"):
        drawn = {f"GTV {n}": mask_of(box, grid=grid) for n, box in enumerate(boxes, 1)}
        write_seg(tmp_path / kind, images, drawn, kind=kind)
    paths = list(filter(is_mask, tmp_path.iterdir()))
    assert sorted(map(mask_stem, paths)) == ["BINARY", "FRACTIONAL", "LABELMAP", *"mmmmmm"]
    results = [photopeak.measure(study, path) for path in paths]
    figures = [[one.model_dump(exclude={"name"}) for one in r.lesions] for r in results]
    assert all(one == figures[0] for one in figures)
    assert burdens(results[0]) == [(1, 64), (2, 8)]
    assert results[0].totals.tlg_g == pytest.approx(10 * 72 * VOXEL_ML, rel=1e-3)
    # The boxes' centres are 7, 5 and 15 voxels apart.
    assert results[0].totals.dmax_mm == pytest.approx(5 * np.linalg.norm([7, 5, 15]))
    assert [(one.site, one.side) for one in results[0].lesions] == [
        (None, "right"),
        (None, "midline"),
    ]
    assert not any(map(codes, results))


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.sampled_from([".nrrd", ".mha", ".dcm"]))
def test_a_mask_at_any_tilt_lies_on_its_voxels(tmp_path_factory, turn, ending):
    affine = Grid.axial((-100, -60, -50), (100, 60, 50), (4, 3, 5)).affine
    affine[:3] = Rotation.from_rotvec(turn).as_matrix() @ affine[:3]
    labels = Volume(mask_of(FIRST).array, Grid(GRID.shape, affine))
    path = tmp_path_factory.getbasetemp() / f"tilted{ending}"
    if ending == ".dcm":
        write_rtstruct(path, SPACE, {"GTV": [FIRST]}, labels.grid)
    else:
        write_with_itk(path, labels)
    mask = read_mask(path, study_of(labels, labels))
    assert voxels_of(mask) == {1: np.argwhere(labels.upright().array).tolist()}


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_contours_on_thicker_slices_fill_them_in_any_plane(tmp_path, axes):
    """The slices are 10 mm thick, and axial, coronal or sagittal."""
    own = Grid(tuple(np.take(GRID.shape, axes)), GRID.affine[:, [*axes, 3]])
    doubling = np.diag([2.0, 1, 1, 1])
    doubling[0, 3] = 0.5
    thick = Grid(own.shape, own.affine @ doubling)
    write_rtstruct(tmp_path / "rs", SPACE, {"GTV": [np.s_[2:4, 4:8, 4:8]]}, thick)
    mask = read_mask(tmp_path / "rs", study_of(PET, PET))
    assert voxels_of(mask) == {1: np.argwhere(mask_of(FIRST).array).tolist()}


def test_a_seg_whose_frames_do_not_end_on_a_byte(tmp_path):
    grid = GRID.crop(np.s_[0:20, 0:13, 0:23])
    pet = Volume(PET.array[:, :13, :23], grid)
    drawn = {"a": mask_of(FIRST, grid=grid), "b": mask_of(np.s_[12:13, 10:13, 20:23], grid=grid)}
    write_seg(tmp_path / "seg", list(pet_images(pet, Visit())), drawn)
    expected = {n: np.argwhere(one.array).tolist() for n, one in enumerate(drawn.values(), 1)}
    assert voxels_of(read_mask(tmp_path / "seg", study_of(pet, pet))) == expected


@pytest.mark.parametrize("fields", [[("Läsion", 0, 1), ("Kern", 1, 1)], [("Läsion",), ("Kern",)]])
def test_slicers_overlapping_segments_are_whole_and_count_once(study, tmp_path, fields):
    core = mask_of(np.s_[5:7, 5:7, 5:7])
    path = write_with_itk(tmp_path / "a.seg.nrrd", mask_of(FIRST), core, **segments(*fields))
    result = photopeak.measure(study, path, tmp_path / "out")
    assert [one.name for one in result.lesions] == ["Läsion", "Kern"]
    assert burdens(result) == [(1, 64), (2, 8)]
    for total in (result.totals, *result.totals.by_method.values()):
        assert (total.volume_ml, total.tlg_g) == pytest.approx((8, 80), rel=1e-3)
    assert photopeak.Result.load(tmp_path / "out/result.json").totals == result.totals
    assert "count what they share once" in (tmp_path / "out/report.html").read_text("utf-8")


def test_slicers_empty_segmentation_is_no_clean_bill(study, tmp_path):
    voxel = Volume(np.zeros((1, 1, 1), np.uint8), Grid((1, 1, 1), np.eye(4)))
    path = write_with_itk(tmp_path / "a.seg.nrrd", voxel, **segments(("Tumor", 0, 1)))
    result = photopeak.measure(study, path)
    assert (result.triage, codes(result), result.mask.empty) == (
        "review",
        ["empty_mask"],
        ("1 Tumor",),
    )


def test_an_nrrd_in_ras_is_turned(study, tmp_path):
    path = write_with_itk(tmp_path / "m.nrrd", LABELS)
    header, _, voxels = path.read_bytes().partition(b"\n\n")
    header = header.replace(b"left-posterior-superior", b"RAS")
    header = re.sub(
        rb"\((\S+?),(\S+?),", lambda m: b"(%g,%g," % (-float(m[1]), -float(m[2])), header
    )
    path.write_bytes(header + b"\n\n" + voxels)
    result = photopeak.measure(study, path)
    assert (burdens(result), codes(result)) == ([(1, 64), (2, 8)], [])


@pytest.mark.parametrize(
    ("names", "label", "expected"),
    [
        (["BODY", "GTVp", "Lung_L", "PTV", "LN 4R", "xyz"], (), [2, 5]),
        (["Tumor", "hot thing", "Segment_3"], (), [1, 2, 3]),
        (["Liver", "Liver met", "Raumforderung"], (), [2, 3]),
        (["Lesion no. 1", "Muscle metastasis", "Lymphoma", "Muscle", "Tumor bed"], (), [1, 2, 3]),
        (["Liver"], (), [1]),
        (["BODY", "GTV", "Liver"], "liver", [3]),
        (["BODY", "GTV", "Liver"], "2, Liver", [2, 3]),
        (["BODY", "GTV", "Liver"], [1, "gtv"], [1, 2]),
        (["BODY", "GTV", "Liver"], "all", [1, 2, 3]),
        (["BODY", "Heart", "xyz"], (), "None of .* 1 BODY; 2 Heart; 3 xyz"),
        (["BODY", "GTV"], "GVT", "no structure 'GVT'. It has: 1 BODY; 2 GTV"),
    ],
)
def test_organs_and_planning_aids_are_left_out_by_name(
    study, images, tmp_path, names, label, expected
):
    write_rtstruct(tmp_path / "rs", images[0], {name: [FIRST] for name in names})
    if isinstance(expected, str):
        with pytest.raises(RefusalError, match=expected) as refusal:
            photopeak.measure(study, tmp_path / "rs", label=label)
        assert refusal.value.field == "label"
        return
    result = photopeak.measure(study, tmp_path / "rs", label=label)
    assert [(one.label, one.name) for one in result.lesions] == [
        (n, names[n - 1]) for n in expected
    ]
    left_out = [f"{n} {name}" for n, name in enumerate(names, 1) if n not in expected]
    assert list(result.mask.left_out) == left_out


def test_a_structures_type_speaks_where_its_name_does_not(study, images, tmp_path):
    roles = [
        item(ReferencedROINumber=n, RTROIInterpretedType=role)
        for n, role in enumerate(("EXTERNAL", "GTV", "ORGAN"), 1)
    ]
    rois = {"Kontur": [FIRST], "Herd": [SECOND], "Leber": [THIRD]}
    write_rtstruct(tmp_path / "rs", images[0], rois, RTROIObservationsSequence=roles)
    assert burdens(photopeak.measure(study, tmp_path / "rs")) == [(2, 8)]


def test_a_labels_distant_parts_are_lesions_however_small(study, tmp_path):
    array = 7 * mask_of(finer(FIRST), grid=FINE).array
    array[8, 64, 120] = 7  # In THIRD, and at no voxel's centre.
    result = measured(study, tmp_path, array, FINE)
    assert (burdens(result), codes(result)) == ([(7, 64), (7, 1)], [])


def test_floats_are_labels_or_probabilities(study, tmp_path):
    labels = np.where(LABELS.array, LABELS.array - 1e-4, np.nan).astype(np.float32)
    assert burdens(measured(study, tmp_path, labels)) == [(1, 64), (2, 8)]
    result = measured(study, tmp_path, np.array([0.1, 0.7, 0.4], np.float32)[LABELS.array])
    assert (burdens(result), "fractions" in result.repairs[-1]) == ([(1, 64)], True)
    for image in (PET.array * 1.1, images_with()[1].array):
        with pytest.raises(RefusalError, match="not labels"):
            measured(study, tmp_path, image)


def test_a_mask_that_is_not_on_its_uptake_is_named_as_such(study, images, tmp_path):
    first = mask_of(FIRST).array
    assert codes(measured(study, tmp_path, first[:, :, ::-1].copy())) == ["mask_on_no_uptake"]
    assert codes(measured(study, tmp_path, first, moved(GRID, (5, 0, 0)))) == ["mask_displaced"]
    long = Grid.axial((-100, -60, -100), (100, 60, 50), 5)
    cut = measured(study, tmp_path, mask_of(np.s_[5:18, 4:8, 4:8], grid=long).array, long)
    assert (codes(cut), burdens(cut), cut.is_incomplete) == (["mask_beyond_pet"], [(1, 128)], True)
    with pytest.raises(RefusalError, match="wholly outside"):
        measured(study, tmp_path, first, moved(GRID, (0, 0, 500)))
    write_rtstruct(tmp_path / "rs", images[0], {"GTV": [FIRST]}, space="1.2.3")
    write_seg(tmp_path / "seg", list(pet_images(PET, Visit("B"))), {"GTV": mask_of(FIRST)})
    for name in ("rs", "seg"):
        with pytest.raises(RefusalError, match="another frame of reference"):
            photopeak.measure(study, tmp_path / name)


def test_an_inverted_mask_is_named_though_it_holds_hot_spots():
    large = Grid.axial((-400, -240, -200), (400, 240, 200), 20)  # 153.6 litres
    pet, drawn = Volume(PET.array, large), mask_of(FIRST, grid=large).array
    for array, expected in ((drawn, []), (1 - drawn, [{"litres": 153}])):
        mask = findings.mask_of(pet.with_array(array), study_of(pet, pet))
        assert [one.values for one in mask.cautions] == expected


@pytest.mark.parametrize("name", ["m.nrrd", "m.mha", "m.nii.gz", "rs.dcm", "seg.dcm"])
def test_a_damaged_mask_is_refused(study, images, tmp_path, name):
    path = tmp_path / name
    if name == "rs.dcm":
        write_rtstruct(path, images[0], {"GTV": [FIRST]})
    elif name == "seg.dcm":
        write_seg(path, images, {"GTV": mask_of(FIRST)})
    else:
        write_with_itk(path, LABELS)
    whole = path.read_bytes()
    for length in (0, 30, len(whole) // 2, len(whole) * 3 // 4, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(RefusalError, match=name):
            photopeak.measure(study, path)


def test_the_sarcoma_from_its_rtstruct(data):
    folder = data / "whole-body-pet/dicom"
    result = photopeak.measure(folder, folder / "rtstruct/0000.dcm")
    (mass,) = result.lesions
    assert (mass.name, mass.side, result.mask.left_out) == ("GTV_Mass", "left", ("2 GTV_Edema",))
    area_mm2 = 0  # By the shoelace formula.
    for contour in dcmread(folder / "rtstruct/0000.dcm").ROIContourSequence[0].ContourSequence:
        x, y, _ = np.reshape(contour.ContourData, (-1, 3)).T.astype(float)
        area_mm2 += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    assert mass.volume_ml == pytest.approx(area_mm2 * 3.27 / 1000, rel=0.01)
    assert not result.alerts


def test_the_reference_objects_known_values(data):
    folders = sorted((data / "suv-reference").glob("DRO_?_?"))
    assert len(folders) == 17
    for folder in folders:
        request = Request(source=folder, mask=next((folder / "RS").iterdir()))
        analysis = analyse(request, open_models())
        (lesion,), values = (
            analysis.result.lesions,
            analysis.study.pet.array[analysis.labels.array > 0],
        )
        known = (values.min(), np.median(values), lesion.suv_max)
        # That object's stored values are rounded more coarsely.
        assert known == pytest.approx((0.2, 1, 4), abs=0.03 if "2_3" in folder.name else 0.01)
        assert not analysis.result.alerts
