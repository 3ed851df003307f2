"""Disease that normal uptake could pass for, in the real study, with no network to mark it."""

from dataclasses import replace

import numpy as np
import pytest

from photopeak.anatomy import Structure, working_ct
from photopeak.anatomy.structures import organs_among
from photopeak.detection import BodyMap, DecisionTable, find_cautions, search_body
from photopeak.imaging import AIR_HU, Grid, Volume, resample, resample_labels
from photopeak.models import Models
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.scene import Mass

TABLE = Models().table(DecisionTable)


@pytest.fixture(scope="module")
def scan(real_analysis):
    """Its study, with the CT on the labels' grid, and those labels."""
    study = real_analysis.study
    return replace(study, ct=working_ct(study.ct)), real_analysis.organs


def searched(study, labels, balls=(), table=TABLE):
    pet, ct = with_balls(study.pet, study.ct, balls) if balls else (study.pet, study.ct)
    blank = Grid.axial((0, 0, 0), (4, 4, 4), 4)
    no_marks = Volume(np.zeros(blank.shape, bool), blank)
    body = BodyMap.of(pet, ct, labels)
    return search_body(replace(study, pet=pet, ct=ct), body, None, no_marks, table, 1)


def is_listed(search, point_mm):
    voxel = search.pet.grid.nearest_voxel(point_mm)
    return any((one.whole.voxels == voxel).all(axis=1).any() for one in search.listed)


def test_a_mass_that_is_labelled_heart_is_listed_and_the_myocardium_is_not(scan):
    (study, labels), mass = scan, Mass((25, -75, -75), 50, 12)
    on_it = labels.grid.distances_mm(np.array(mass.centre_lps_mm)) < 30
    labels = labels.with_array(np.where(on_it, np.uint8(Structure.HEART), labels.array))
    ventricle = Mass((45, -70, -185), 50, 12)
    search = searched(study, labels, [mass, ventricle])
    assert is_listed(search, mass.centre_lps_mm)
    assert not is_listed(search, ventricle.centre_lps_mm)


def test_nodes_on_both_sides_of_the_neck_are_no_pair_of_glands(scan):
    nodes = [Mass((12 + side * 48, -40, 56), 13, 7.5) for side in (-1, 1)]
    search = searched(*scan, nodes)
    assert all(is_listed(search, node.centre_lps_mm) for node in nodes)


def test_a_spike_of_noise_beside_a_focus_does_not_take_its_outline(scan):
    (study, labels), focus = scan, Mass((-35, 65, -295), 20, 6)
    suv = study.pet.array.copy()
    suv[study.pet.grid.nearest_voxel((-35, 65, -281))] = 18
    search = searched(replace(study, pet=study.pet.with_array(suv)), labels, [focus])
    assert is_listed(search, focus.centre_lps_mm)


def test_only_one_arm_has_an_injection_site_and_never_by_the_shoulder(scan):
    study, labels = scan
    low, high = labels.grid.bounds_mm
    grid = Grid.axial(low, np.add(high, (0, 0, 240)), 4)
    x, y, z = grid.coordinates_mm()
    arms = (np.hypot(np.abs(x - 10) - 165, y + 10) < 40) & (z > 40)
    ct = Volume(np.where(arms, 40, resample(study.ct, grid, AIR_HU).array), grid)
    pet = Volume(np.where(arms, np.float32(0.6), resample(study.pet, grid).array), grid)
    tissue = np.where(arms, np.uint8(Structure.SOFT_TISSUE), resample_labels(labels, grid).array)
    places = {(175, -38, 270): 60, (-155, -38, 250): 10, (175, -38, 85): 10}
    balls = [Mass(point, 14, suv) for point, suv in places.items()]
    search = searched(replace(study, pet=pet, ct=ct), Volume(tissue, grid), balls)
    assert [is_listed(search, point) for point in places] == [False, True, True]
    assert search.dismissed[0].explanation.code == "injection_site"


def test_a_ct_that_is_shorter_than_the_pet_leaves_the_list_incomplete(scan, real_analysis):
    study, labels = scan
    box = labels.grid.box((-999, -999, -285), (999, 999, 999))
    ct, labels = study.ct.crop(box), labels.crop(box)
    organs = labels.with_array(organs_among(labels.array))
    cautions = find_cautions(study, ct, organs, real_analysis.result.references)
    (beyond,) = [one for one in cautions if one.code == "beyond_ct"]
    missed_mm = ct.grid.bounds_mm[0][2] - study.pet.grid.bounds_mm[0][2]
    assert beyond.values["length_cm"] == pytest.approx(missed_mm / 10, abs=0.4)
    reasons = {one.explanation.code for one in searched(replace(study, ct=ct), labels).dismissed}
    assert ("no_ct" in reasons, "injection_site" in reasons) == (True, False)


def test_pet_slices_that_are_missing_under_the_lungs_have_their_caution(scan, real_analysis):
    study, labels = scan
    slices = replace(study.pet_slices, gaps_mm=(((0, 0, -340), (0, 0, -320)),))
    organs = labels.with_array(organs_among(labels.array))
    cautions = find_cautions(
        replace(study, pet_slices=slices), study.ct, organs, real_analysis.result.references
    )
    assert [one.code for one in cautions] == ["missing_slices"]


def test_the_alerts_follow_the_card(scan):
    alerts = TABLE.alerts.model_copy(update={"marrow_suv": 1, "marrow_over_blood": 1})
    search = searched(*scan, table=TABLE.model_copy(update={"alerts": alerts}))
    assert [one.code for one in search.cautions] == ["widespread_marrow"]
