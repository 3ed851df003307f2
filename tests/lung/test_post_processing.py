"""The paper's rules and the safety net, on drawn probabilities and uptake."""

import numpy as np
import pytest

from photopeak.imaging.organs import Organ
from photopeak.lung.candidates import network_candidates
from photopeak.lung.clear_foci import clear_foci
from photopeak.lung.warm_nodules import warm_nodules
from tests.lung.drawing import GRID, ball, beside, bump, chest_with

NOTHING = np.zeros(GRID.shape, bool)


def reasons(chest, avid, necrotic=NOTHING, min_volume_ml=1.0):
    return [
        one.reason for one in network_candidates(chest, avid * 1.0, necrotic * 1.0, min_volume_ml)
    ]


def test_under_a_millilitre_goes_to_review_and_the_limit_is_an_option():
    chest, marked = chest_with(bump((1, 1, 1), 6, 4)), ball((1, 1, 1), 5)
    assert reasons(chest, marked) == ["Avid, but under the size limit of 1 mL."]
    assert reasons(chest, marked, min_volume_ml=0.3) == [""]


def test_a_necrotic_core_does_not_split_a_lesion():
    ends = ball((-15, 0, 0), 9) | ball((15, 0, 0), 9)
    core = ball((0, 0, 0), 12) & ~ends
    (lesion,) = network_candidates(chest_with(8 * ends), ends * 1.0, core * 1.0, 1)
    assert (lesion.avid.mask.sum(), lesion.whole.mask.sum()) == (ends.sum(), (ends | core).sum())


def test_a_lobe_that_was_labelled_heart_stays_with_its_tumour():
    chest = chest_with(bump((-1, 1, 1), 12, 8) + bump((25, 1, 1), 9, 4), beside(Organ.HEART))
    assert reasons(chest, ball((1, 1, 1), 19) | ball((25, 1, 1), 7)) == [""]


@pytest.mark.parametrize(("suv", "is_lesion"), [(2.6, False), (6, True)])
def test_what_lies_against_the_liver_must_be_hotter_than_it(suv, is_lesion):
    organs, marked = beside(Organ.LIVER), ball((7, 1, 1), 12)
    (reason,) = reasons(
        chest_with(np.where(marked, suv, 2.5 * (organs == Organ.LIVER)), organs), marked
    )
    assert (not reason) == is_lesion


def test_an_organs_own_uptake_is_dropped_where_it_spills_into_the_lung():
    chest = chest_with(bump((31, 1, 1), 12, 9), beside(Organ.HEART))
    assert reasons(chest, ball((19, 1, 1), 6)) == []


@pytest.mark.parametrize(
    ("organ", "centre_x", "certainty", "reason"),
    [
        (Organ.LIVER, 25, 1.0, "peaks in the liver"),
        (Organ.HEART, 13, 0.6, "beside the heart"),
        (Organ.HEART, 13, 1.0, ""),
        (Organ.HEART, 7, 0.6, "unsure"),
        (Organ.NONE, 41, 1.0, "outside the lungs"),
    ],
)
def test_what_the_blacklist_takes_from_a_tumour_goes_to_review(organ, centre_x, certainty, reason):
    chest = chest_with(bump((centre_x, 1, 1), 9, 7), beside(organ))
    (found,) = reasons(chest, certainty * ball((centre_x, 1, 1), 9))
    assert reason in found if reason else not found


@pytest.mark.parametrize(
    ("suv", "organs", "other_hu", "count"),
    [
        (0.5 + bump((-11, 1, 1), 2, 4), None, 40, 1),
        (0.5 + 5 * ball((0, 0, 0), 24), None, 40, 1),
        (0.5 + 1 * ball((0, 0, 0), 15), None, 40, 0),
        (np.full(GRID.shape, 6), None, 40, 0),
        (1 + bump((31, 1, 1), 3, 5), beside(Organ.NONE), 40, 0),
        (1 + bump((31, 1, 1), 9, 5), beside(Organ.NONE), 40, 1),
        (1 + bump((31, 1, 1), 9, 5), beside(Organ.NONE), -90, 1),
        (1 + sum(bump((31, y, 1), 9, 4) for y in (-27, 1, 29)), beside(Organ.NONE), -90, 0),
        (1 + bump((31, 1, 1), 9, 5), beside(Organ.HEART), 40, 0),
    ],
    ids=[
        "nodule",
        "mass",
        "tepid",
        "flat",
        "mild",
        "node",
        "lone focus in fat",
        "brown fat",
        "myocardium",
    ],
)
def test_a_focus_must_stand_out_and_more_so_outside_the_lungs(suv, organs, other_hu, count):
    assert len(clear_foci(chest_with(suv, organs, other_hu), NOTHING)) == count


@pytest.mark.parametrize(("blood_suv", "hu", "count"), [(1.1, 30, 1), (1.9, 30, 0), (1.1, -800, 0)])
def test_a_warm_nodule_needs_a_lump_on_ct_and_more_uptake_than_blood(blood_suv, hu, count):
    organs = beside(Organ.AORTA)
    chest = chest_with(
        np.where(organs == Organ.AORTA, blood_suv, 0.6 + bump((1, 1, 1), 1.7, 4)), organs
    )
    chest.hu[ball((1, 1, 1), 5)] = hu
    assert len(warm_nodules(chest, NOTHING)) == count


def test_a_lesion_is_not_listed_again():
    assert not clear_foci(chest_with(0.5 + bump((1, 1, 1), 9, 6)), ball((1, 1, 1), 8))
