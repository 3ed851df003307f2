"""Disease planted in the real study, and a part of the simulated test set."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks import planted
from benchmarks.staged import Tally
from benchmarks.staging_sets import whole_bodies
from photopeak.anatomy.labels import is_lung
from photopeak.anatomy.structures import Structure
from photopeak.imaging.geometry import Volume
from photopeak.imaging.masks import distance_mm
from photopeak.imaging.nifti import read_nifti
from photopeak.imaging.resampling import resample_labels
from photopeak.models.store import open_models
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.scene import Mass
from tests.analysing import analysed

SPREAD = {
    "liver": Mass((-85, -30, -262), 30, 14),
    "left adrenal": Mass((28, -22, -272), 22, 12),
    "lumbar spine": Mass((0, 0, -295), 22, 12),
    "subcarinal": Mass((5, -14, -111), 16, 8),
    "aortopulmonary": Mass((32, -38, -84), 14, 7),
    "left hilar": Mass((48, -8, -108), 14, 6),
}


@pytest.fixture(scope="module")
def reference(data):
    return read_nifti(data / "lung-study" / "reference-mask.nii.gz")


@pytest.fixture(scope="module")
def cleaned(real_study, reference):
    return planted.without_its_tumours(real_study, reference)


@pytest.fixture(scope="module")
def left_lung(real_study, reference):
    lungs = resample_labels(reference, real_study.pet.grid)
    return (lungs.array == 1) & (lungs.grid.coordinates_mm()[0] > 10)


def with_uptake(study, mask, suv, hu=None):
    """At this SUV before a blur of 7 mm."""
    pet, ct = study.pet, study.ct
    share = ndimage.gaussian_filter(mask.astype(np.float32), 3 / pet.grid.spacing_mm)
    if hu is not None:
        ct = ct.with_array(
            np.where(resample_labels(pet.with_array(mask), ct.grid).array, hu, ct.array)
        )
    return replace(study, pet=pet.with_array(pet.array + share * (suv - pet.array)), ct=ct)


def codes(result):
    return {alert.code for alert in result.alerts}


def test_the_real_studys_normal_uptake_is_dismissed_with_its_reasons(real_analysis):
    result = real_analysis.result
    assert len(result.findings) <= 2 + 3
    assert not [one for one in result.findings if one.location.endswith(("kidney", "heart"))]
    for point_mm, code in (((-59, -2, -328), "urine"), ((26, -68, -171), "myocardium")):
        one = min(
            result.dismissed, key=lambda d: np.linalg.norm(np.subtract(d.peak_lps_mm, point_mm))
        )
        assert (one.explanation.code, one.peak_lps_mm) == (code, pytest.approx(point_mm, abs=1))
        assert (
            one.suv_max
            == real_analysis.study.pet.array[real_analysis.study.pet.grid.nearest_voxel(point_mm)]
        )
    assert result.scan_range.text.startswith("Range: 44 cm, from the neck to the ")
    assert result.scan_range.values["bottom"].endswith("abdomen")


def test_nodes_and_metastases_are_for_review_at_their_sites(cleaned):
    pet, _ = with_balls(cleaned.pet, cleaned.pet, SPREAD.values())
    result = analysed(replace(cleaned, pet=pet)).result
    found = {
        name: planted.Planted("", "", ball).found_in(result.review_foci)
        for name, ball in SPREAD.items()
    }
    assert [one and one.location for one in found.values()] == list(SPREAD)
    assert (result.triage, len(result.findings) <= len(SPREAD) + 3) == ("review", True)


def test_more_disease_removes_no_finding_and_a_rescan_keeps_those_of_suv_4(real_analysis):
    rng, earlier, outcomes = np.random.default_rng(3), real_analysis, []
    for _ in range(2):
        study, foci = next(planted.copies(earlier.study, rng, 1))
        later = analysed(study)
        assert not planted.lost(earlier.result.findings, later)
        assert later.result.triage == "lesions"
        outcomes += [(one.site, one.found_in(later.result.findings)) for one in foci]
        earlier = later
    assert sum(bool(found) for _, found in outcomes) >= len(outcomes) - 1
    assert sum(bool(found) and found.site == site for site, found in outcomes) >= 12
    clear = [one for one in earlier.result.findings if one.suv_max >= 4]
    for other in planted.rescanned(earlier.study, rng).values():
        assert not planted.lost(clear, analysed(other))


@pytest.mark.parametrize("count", [300, 1300])
def test_miliary_disease_says_that_the_list_is_incomplete(cleaned, left_lung, count):
    places = np.argwhere(ndimage.binary_erosion(left_lung)[::3, ::3, ::3]) * 3
    nodules = np.zeros_like(left_lung)
    nodules[*np.random.default_rng(0).permutation(places)[:count].T] = True
    result = analysed(with_uptake(cleaned, nodules, 12)).result
    assert ("widespread_lung" in codes(result), result.totals.is_incomplete) == (True, True)


def test_a_pleural_rind_is_mostly_listed_and_has_its_alert(cleaned, left_lung):
    rind = left_lung & (distance_mm(~left_lung, cleaned.pet.grid) <= 8)
    result = analysed(with_uptake(cleaned, rind, 8, hu=40)).result
    assert [one.values for one in result.alerts if one.code == "widespread_pleura"] == [
        {"side": "left"}
    ]
    listed_ml = sum(one.volume_ml for one in result.findings if one.site == "pleura")
    assert listed_ml > 0.6 * rind.sum() * cleaned.pet.grid.voxel_ml


def test_an_airless_lung_and_a_child_have_their_cautions(cleaned, left_lung):
    study = with_uptake(cleaned, left_lung, 1.5, hu=40)
    result = analysed(replace(study, info=replace(study.info, age_years=9))).result
    assert codes(result) & {"airless_lung", "lung_missing"}
    assert "child" in codes(result)


def test_a_liver_full_of_disease_is_listed_and_is_no_reference(cleaned, real_analysis):
    organs = resample_labels(real_analysis.organs, cleaned.pet.grid).array
    result = analysed(with_uptake(cleaned, organs == Structure.LIVER, 8)).result
    assert "diseased_liver" in codes(result)
    assert "implausible_suv" not in codes(result)
    assert (result.references.liver, bool(result.references.blood_pool)) == (None, True)
    assert sum(one.volume_ml for one in result.findings if one.site == "liver") > 1000


def test_a_scan_without_lungs_is_analysed_for_the_rest(cleaned):
    def below(volume):
        return volume.crop(volume.grid.box((-999, -999, -999), (999, 999, -285)))

    ball = Mass((-110, -20, -305), 20, 12)
    pet, _ = with_balls(below(cleaned.pet), below(cleaned.pet), [ball])
    analysis = analysed(replace(cleaned, pet=pet, ct=below(cleaned.ct)))
    assert is_lung(analysis.organs.array).sum() * analysis.organs.grid.voxel_ml < 100
    assert planted.Planted("", "", ball).found_in(analysis.result.findings).site == "liver"
    assert "no_lungs" in codes(analysis.result)
    assert "abdomen" in analysis.result.scan_range.values["top"]


def test_a_users_outlines_keep_their_labels_and_get_their_places(real_study):
    grid, labels = real_study.pet.grid, np.zeros(real_study.pet.grid.shape, np.uint32)
    for label, ball in enumerate(SPREAD.values(), 70_000):
        labels[grid.distances_mm(np.array(ball.centre_lps_mm)) < ball.diameter_mm / 2] = label
    lesions = analysed(real_study, drawn_lesions=Volume(labels, grid)).result.lesions
    assert {one.label: one.location for one in lesions} == dict(enumerate(SPREAD, 70_000))


def test_a_part_of_the_simulated_test_set(data):
    tally = Tally.of(whole_bodies(data, "test", range(7, 16)), open_models())
    assert tally["diseased", "no_findings"] == 0
    assert tally["negative", "no_findings"] >= 1
    assert tally["lung", "as_lesion"] == tally["lung", "all"] > 0
    assert tally["spread", "listed"] >= 0.85 * tally["spread", "all"] > 0
    assert tally["diseased", "false_lesions"] + tally["negative", "false_lesions"] <= 1
