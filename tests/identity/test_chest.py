"""Sex and weight from the chest's CT, joined with the trunk's, and the check of the SUVs' scale."""

import json
import math
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import photopeak
from photopeak.anatomy.inputs import working_ct
from photopeak.anatomy.labels import Organ
from photopeak.anatomy.segmentation import segment_organs
from photopeak.identity.chest import evidence_in_chest
from photopeak.identity.chest_measures import MEASURES, measure_chest
from photopeak.identity.estimates import SexEstimate, WeightEstimate
from photopeak.identity.suv_scale import ReferenceUptake, judge_scale
from photopeak.identity.verdicts import judge_weight
from photopeak.imaging.geometry import AIR_HU, Grid, Volume
from photopeak.imaging.nifti import save_volume
from photopeak.imaging.nifti_study import read_nifti_ct
from photopeak.imaging.resampling import resample
from photopeak.models.store import open_models
from photopeak.simulation.dicom_export import write_dicom
from tests.support import edited, run

GRID = Grid.axial((-260, -200, -120), (260, 200, 120), 4)
X, Y, Z = GRID.coordinates_mm()
LUNG_SLICES = abs(Z) < 80


def ellipse(centre_x, half_width, half_depth):
    inside = ((X - centre_x) / half_width) ** 2 + (Y / half_depth) ** 2 < 1
    return np.broadcast_to(inside, GRID.shape)


def drawn_chest(lungs_within=LUNG_SLICES):
    """Fat around muscle around two lungs, all elliptical cylinders."""
    hu, labels = np.full(GRID.shape, AIR_HU), np.zeros(GRID.shape, np.uint8)
    hu[ellipse(0, 160, 120)], hu[ellipse(0, 145, 105)] = -100, 40
    for lung, centre_x in ((Organ.RIGHT_LUNG, -72), (Organ.LEFT_LUNG, 72)):
        labels[ellipse(centre_x, 52, 70) & lungs_within] = lung
    hu[labels > 0] = -800
    return hu, labels


def measured(hu, labels):
    return measure_chest(Volume(hu, GRID), Volume(labels, GRID), GRID)


def test_the_measures_are_those_of_geometry():
    found = dict(zip(MEASURES, measured(*drawn_chest()).parts["whole"], strict=True))
    body, inside_fat, lungs = (math.pi * a * b for a, b in ((16, 12), (14.5, 10.5), (10.4, 7)))
    expected = {"lung_height_cm": 16, "lung_width_cm": 24.8, "lung_cm2": lungs, "body_cm2": body}
    expected |= {"fat_cm2": body - inside_fat, "lean_cm2": inside_fat - lungs}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.03)
    assert found["front_fat_cm2"] == pytest.approx(found["back_fat_cm2"], rel=0.03)


def test_arms_a_couch_and_contrast_change_no_measure():
    hu, labels = drawn_chest()
    plain = measured(hu, labels).parts["whole"]
    hu[ellipse(0, 15, 15)] = 400
    hu[ellipse(-204, 45, 45) | ellipse(204, 45, 45)] = 40
    hu[np.broadcast_to(abs(Y - 132) < 3, GRID.shape)] = 200
    assert measured(hu, labels).parts["whole"] == pytest.approx(plain, rel=0.03)


def test_a_chest_that_is_not_all_there_says_why():
    hu, labels = drawn_chest()
    assert "field of view" in measured(np.where(np.hypot(X, Y) < 135, hu, AIR_HU), labels).obstacle
    assert "One lung" in measured(hu, labels * (labels == Organ.LEFT_LUNG)).obstacle
    for little in (Z < 80, abs(Z) < 20, Z > 999):
        assert "too little" in measured(*drawn_chest(little)).obstacle
    assert list(measured(*drawn_chest(Z > -80)).parts) == ["base"]


def estimated(ct):
    models, working = open_models(), working_ct(ct)
    organs = segment_organs(working, models.load("organs").network)
    return evidence_in_chest(measure_chest(working, organs, ct.grid), models.load("chest"))


def test_a_real_chest_gives_no_estimate_that_it_cannot_support(data):
    ct = read_nifti_ct(data / "ct" / "lung-dx-a0001" / "ct.nii.gz")[0]
    whole = estimated(ct)
    thick = estimated(resample(ct, Grid.axial(*ct.grid.bounds_mm, (3, 3, 10))))
    assert thick.weight.kg == pytest.approx(whole.weight.kg, rel=0.03)
    (x, y, _), centre = ct.grid.coordinates_mm(), np.mean(ct.grid.bounds_mm, axis=0)
    narrow = np.where(np.hypot(x - centre[0], y - centre[1]) < 150, ct.array, AIR_HU)
    assert estimated(ct.with_array(narrow)).weight is None
    of_a_child = Grid(ct.grid.shape, np.diag([0.65, 0.65, 0.65, 1]) @ ct.grid.affine)
    assert estimated(Volume(ct.array, of_a_child)).weight is None
    abdomen = estimated(read_nifti_ct(data / "ct" / "tcga-ov-abdomen" / "ct.nii.gz")[0])
    assert (abdomen.sex, bool(abdomen.weight)) == (None, True)


@given(st.floats(-9, 9), st.floats(-9, 9))
def test_two_sexes_joined_are_never_surer_than_the_surer(a, b):
    joined = SexEstimate(a, 0.9, ("trunk",)).joined(SexEstimate(b, 0.9, ("chest",)))
    expected = a + b if a * b < 0 else max(a, b, key=abs)
    assert joined.log_odds_of_male == pytest.approx(expected, abs=1e-9)


@given(st.floats(35, 150), st.floats(35, 150), st.floats(1.15, 1.5))
def test_two_weights_joined_rule_out_nothing_that_both_allow_nor_either_estimate(a, b, ratio):
    one, other = WeightEstimate.around(a, ratio, "trunk"), WeightEstimate.around(b, 1.35, "chest")
    joined = one.joined(other)
    assert min(a, b) - 1e-6 <= joined.kg <= max(a, b) + 1e-6
    assert joined.low_kg - 1e-6 <= min(a, b, max(one.low_kg, other.low_kg))
    assert joined.high_kg + 1e-6 >= max(a, b, min(one.high_kg, other.high_kg))
    assert joined.sources == ("trunk", "chest")


@pytest.mark.parametrize(
    ("liver", "blood", "minutes", "recorded_kg", "verdict", "suspects"),
    [
        (2.2, 1.6, 60, 80, "consistent", ""),
        (3.2, 2.3, 60, 80, "consistent", ""),
        (4.8, 3.4, 60, 176, "mismatch", "weight"),
        (1.0, 0.7, 60, 36, "mismatch", "weight"),
        (4.4, 3.1, 60, 80, "mismatch", "dose"),
        (4.4, 3.1, 60, None, "mismatch", "weight dose"),
        (4.4, 3.1, 60, 40, "mismatch", "weight dose"),
        (4.4, 3.1, 170, 80, "mismatch", "time dose"),  # A half-life too long.
        (1.0, 0.7, 60, 80, "mismatch", "dose time"),
        (1.3, 0.7, 180, 80, "undetermined", ""),  # A late scan.
        (7.0, 1.6, 60, 80, "undetermined", ""),  # A liver full of metastases.
        (None, 3.4, 60, 80, "undetermined", ""),
        (2.2, 1.6, None, 176, "undetermined", ""),
    ],
)
def test_the_scale_says_which_record_to_doubt(
    liver, blood, minutes, recorded_kg, verdict, suspects
):
    weight = judge_weight(recorded_kg, WeightEstimate.around(80, 1.35, "chest"))
    check = judge_scale(ReferenceUptake(liver, blood, minutes), weight)
    assert (check.verdict, " ".join(check.suspects)) == (verdict, suspects)
    assert all(suspect in check.reason for suspect in check.suspects)


def test_the_real_studys_edited_header_moves_verdicts_and_no_estimate(
    data, real_analysis, tmp_path
):
    tags = {"PatientWeight": 200.6, "PatientSex": "F", "PatientAge": "030Y", "PatientSize": 1.5}
    for path in filter(Path.is_file, (data / "lung-study" / "dicom").rglob("*")):
        image = pydicom.dcmread(path)
        edited([image], **tags)[0].save_as(tmp_path / image.SOPInstanceUID)
    found, unedited = photopeak.check_identity(tmp_path), real_analysis.result.identity
    assert list(found.alerts) == ["sex", "weight", "suv_scale"]
    assert found.suv_scale.suspects == ("weight",)
    assert found.suv_scale.ratio == pytest.approx(unedited.suv_scale.ratio * 200.6 / 91, abs=0.02)
    assert (found.sex.estimate, found.sex.probability) == ("M", unedited.sex.probability)
    assert found.weight.interval == unedited.weight.interval
    assert found.weight.estimate == unedited.weight.estimate == pytest.approx(91, rel=0.1)


@pytest.fixture(scope="module")
def coarse(demo):
    grid = Grid.axial(*demo.ct.grid.bounds_mm, 4)
    return resample(demo.pet, grid), resample(demo.ct, grid, AIR_HU)


def test_identity_takes_an_age_and_a_dose(coarse, tmp_path):
    write_dicom(*coarse, tmp_path)
    assert photopeak.check_identity(tmp_path).verdict == "consistent"
    found = json.loads(run("identity", tmp_path, "--age", 30, "--dose", 100, "--json").out)
    assert (found["age"]["recorded"], found["suv_scale"]["suspects"]) == (30, ["dose"])
    assert "--age" in run("identity", tmp_path, "--age", 300).err


def test_a_nifti_pairs_record_is_checked_and_gives_sul_but_changes_no_suv(coarse, tmp_path):
    pair = {name: tmp_path / f"{name}.nii" for name in ("pet", "ct")}
    for volume, path in zip(coarse, pair.values(), strict=True):
        save_volume(volume, path, "")
    plain = photopeak.analyze(**pair)
    paths = ("--pet", pair["pet"], "--ct", pair["ct"], "--out", tmp_path / "out")
    run("analyze", *paths, "--weight", 160, "--height", 200, "--sex", "m", "--age", 64)
    result = photopeak.Result.load(tmp_path / "out" / "result.json")
    assert (result.study.sex, result.study.age_years, result.study.weight_kg) == ("M", 64, 160)
    assert list(result.identity.alerts) == ["weight"]
    assert result.identity.weight.estimate == plain.identity.weight.estimate
    lesion, lean_share = result.lesions[0], 9270 / (6680 + 216 * 40)  # Janmahasatian, BMI 40
    assert lesion.suv_peak == plain.lesions[0].suv_peak
    assert lesion.sul_peak == pytest.approx(lesion.suv_peak * lean_share, rel=1e-3)
    assert "Leave --dose out" in run("analyze", *paths, "--dose", 300).err
