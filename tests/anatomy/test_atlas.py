"""Sites and locations, at points read off the real study's CT and in real label maps."""

import numpy as np
import pytest

from photopeak.anatomy.atlas import Atlas
from photopeak.anatomy.given import given_organs, given_structures
from photopeak.anatomy.inputs import working_ct
from photopeak.anatomy.structures import Structure, organs_among, undivided
from photopeak.cohorts.anatomies import read_cases
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.masks import centroid_mm
from photopeak.models.store import open_models
from tests.support import centres


def ball(centre_mm, radius_mm=7):
    grid = Grid.axial(np.subtract(centre_mm, radius_mm), np.add(centre_mm, radius_mm), 2)
    return centres(grid)[grid.distances_mm(np.array(centre_mm)) <= radius_mm]


@pytest.mark.parametrize(
    ("point_mm", "site", "side", "location"),
    [
        ((48, -8, -108), "node", "left", "left hilar"),
        ((5, -14, -111), "node", "midline", "subcarinal"),
        ((32, -38, -84), "node", "left", "aortopulmonary"),
        ((-12, -40, -55), "node", "right", "right upper mediastinal"),
        ((42, -32, 8), "node", "left", "left supraclavicular"),
        ((-12, -40, 19), "node", "right", "right supraclavicular or thyroid"),
        ((28, -45, 0), "other", "left", "thyroid"),
        ((-28, -45, 50), "node", "right", "right cervical"),
        ((-115, -25, -40), "node", "right", "right axillary"),
        ((-85, -30, -262), "liver", "right", "liver"),
        ((28, -22, -272), "adrenal", "left", "left adrenal"),
        ((0, 0, -295), "bone", "midline", "lumbar spine"),
        ((5, -113, -85), "bone", "midline", "sternum"),
        ((110, 25, -285), "other", "left", "spleen"),
        ((-35, 65, -295), "other", "right", "right paraspinal tissue"),
        ((-60, -20, -45), "lung", "right", "right upper lobe"),
        ((70, 55, -190), "lung", "left", "left lower lobe"),
    ],
)
def test_places_in_the_real_study(real_analysis, point_mm, site, side, location):
    place = real_analysis.search.body.atlas.place_of(ball(point_mm))
    assert (place.site, place.side, place.location) == (site, side, location)
    assert bool(place.lobe) == (site == "lung")


def test_six_labels_alone_still_give_the_main_sites(real_analysis):
    organs = real_analysis.organs
    atlas = Atlas(organs.with_array(organs_among(organs.array)))
    places = [atlas.place_of(ball(at)) for at in ((-60, -20, -45), (-85, -30, -262), (0, 0, -295))]
    assert [one.location for one in places] == ["right lung", "liver", "spine"]


def lobes():
    grid = Grid.axial((-140, -60, -120), (140, 60, 120), 4)
    x, y, z = grid.coordinates_mm()
    lung = (np.abs(x + 70) < 50) & (np.abs(y) < 50) & (np.abs(z) < 100)
    labels = np.where(z > 0, Structure.RIGHT_UPPER_LOBE, Structure.RIGHT_LOWER_LOBE) * lung
    return Volume(labels.astype(np.uint8), grid)


@pytest.mark.parametrize(
    ("z_mm", "lobe", "location"),
    [
        (16, "right-upper", "right upper lobe"),
        (6, "right-upper", "right upper lobe or right lower lobe"),
        (-6, "right-lower", "right lower lobe or right upper lobe"),
    ],
)
def test_near_a_border_both_lobes_are_named(z_mm, lobe, location):
    place = Atlas(lobes()).place_of(ball((-90, 0, z_mm), 4))
    assert (place.lobe, place.location) == (lobe, location)


def test_a_mass_that_the_lungs_label_leaves_out_is_still_lung():
    labels = lobes()
    labels.array[labels.grid.distances_mm(np.array([-70, 0, 50])) < 20] = Structure.NONE
    assert Atlas(labels).place_of(ball((-70, 0, 50), 19)).lobe == "right-upper"


@pytest.mark.parametrize("name", ["lidc-0001", "totalseg-example"], ids=["chest", "abdomen"])
def test_a_totalsegmentator_map_gives_all_the_anatomy(data, name):
    (case,) = read_cases(data / "anatomy" / name)
    ct = working_ct(case.ct)
    structures = given_structures(case.labels, given_organs(case.labels, ct)[1], ct, None)
    for number, organ in case.label_names.items():
        if organ in ("spleen", "liver"):
            middle_mm = centroid_mm(case.labels.array == number, case.labels.grid)
            assert Atlas(structures, ct).place_of(ball(middle_mm, 4)).location == organ
    assert {Structure.LEFT_LOWER_LOBE, Structure.RIBS} <= set(np.unique(structures.array))


def test_a_map_in_our_own_numbers_keeps_its_labels_and_gains_the_rest(demo):
    ct = working_ct(demo.ct)
    organs, numbering = given_organs(demo.organs, ct)
    structures = given_structures(demo.organs, numbering, ct, open_models()).array
    assert np.array_equal(organs_among(structures), organs.array)
    assert Structure.LEFT_UPPER_LOBE in structures
    assert Structure.RIBS in undivided(structures)
