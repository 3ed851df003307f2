from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.anatomy import Organ
from photopeak.findings import LesionSettings
from photopeak.follow_up import compare_timepoints
from photopeak.quantify import Burden, Delineation
from tests.follow_up.phantoms import (
    COUCH_MM,
    LEFT,
    RIGHT,
    SAME,
    Ball,
    codes,
    compared,
    ids,
    registration,
    timepoint,
    with_organ,
)

MASS = Ball(10, (-42, 2, 2), 56)
PARTS = [Ball(5, (-58, 2, 2), 16), Ball(7, (-26, 2, 2), 16)]


def pairs_of(comparison):
    return sorted((one.kind, ids(one.prior), ids(one.current)) for one in comparison.pairs)


@given(st.tuples(st.floats(-7, 7), st.floats(-7, 7), st.floats(-14, 14)))
def test_neighbours_keep_their_own_partners_though_the_registration_is_out(error_mm):
    balls = [Ball(9, (-30, 2, 2), 16), Ball(6, (-2, 2, 2), 16), Ball(5, (-2, 2, -38), 12)]
    comparison = compared(balls, balls[::-1], error_mm=error_mm)
    assert pairs_of(comparison) == [("paired", [n], [4 - n]) for n in (1, 2, 3)]
    assert comparison.response == "SMD"


def test_a_pair_has_the_change_in_peak_volume_and_tlg():
    (pair,) = compared([Ball(10, mm=40)], [Ball(5, mm=20)]).pairs
    changes = [one.percent for one in (pair.peak, pair.volume_ml, pair.tlg_g)]
    assert changes == pytest.approx([-50, -87.5, -93.75])


def test_points_are_in_their_own_studys_coordinates():
    comparison = compared([Ball(10)], [Ball(10, LEFT)])
    (new,), (resolved,) = comparison.new, comparison.resolved
    assert np.allclose([new.peak_lps_mm, new.counterpart.lps_mm], [LEFT + COUCH_MM, LEFT])
    assert np.allclose(
        [resolved.peak_lps_mm, resolved.counterpart.lps_mm], [RIGHT, RIGHT + COUCH_MM]
    )
    assert np.allclose([new.counterpart.suv_peak, resolved.counterpart.suv_peak], 0.5)


def test_a_mass_that_breaks_up_is_split_and_nothing_is_new():
    comparison = compared([MASS], PARTS)
    assert pairs_of(comparison) == [("split", [1], [2, 1])]
    assert comparison.pairs[0].volume_ml.current == pytest.approx(2 * np.pi / 6 * 1.6**3)
    assert (comparison.response, comparison.predecessors) == ("PMR", {2: 1})


def test_lesions_that_grow_together_are_merged_and_nothing_is_resolved():
    comparison = compared(PARTS, [MASS])
    assert pairs_of(comparison) == [("merged", [2, 1], [1])]
    assert (comparison.response, comparison.resolved) == ("PMD", ())


@pytest.mark.parametrize("left", [[], [Ball(4, (-42, 2, 2), 24)]])
def test_a_satellite_beside_a_fading_mass_is_new(left):
    comparison = compared([MASS], [Ball(6, (2, 2, 2), 12), *left])
    assert (ids(comparison.new), comparison.response) == ([1], "PMD")


@pytest.mark.parametrize(
    ("earlier", "is_new"), [(0.5, True), (2, True), (3.6, False), (7.5, False)]
)
@pytest.mark.parametrize("status", ["unlisted", "rejected"])
def test_a_finding_is_new_only_if_the_earlier_pet_shows_no_such_uptake(status, earlier, is_new):
    comparison = compared([Ball(20), Ball(earlier, LEFT, status=status)], [Ball(9), Ball(8, LEFT)])
    assert bool(comparison.new) == is_new
    if not is_new:
        assert (comparison.pairs[1].kind, comparison.pairs[1].volume_ml) == (
            "unlisted_before",
            None,
        )
        assert comparison.pairs[1].peak.prior == pytest.approx(earlier, rel=0.01)


def test_a_lesion_that_is_no_longer_listed_is_measured_and_not_resolved():
    comparison = compared([Ball(10)], [Ball(8, status="unlisted")], error_mm=(4, 0, 10))
    assert (pairs_of(comparison), comparison.response) == ([("unlisted_now", [1], [])], "SMD")
    assert comparison.target.peak.current == pytest.approx(8, rel=0.01)


def test_what_a_reader_rejected_is_not_what_is_left_of_a_lesion():
    assert compared([Ball(10)], [Ball(8, status="rejected")]).response == "CMR"


def test_the_hearts_uptake_is_neither_a_residue_nor_a_forerunner():
    lesion, heart = Ball(9, (-38, 2, 2), 16), Ball(9, (-14, 2, 2), 28, "unlisted")
    box_mm = np.array([(-28, -20, -20), (10, 20, 20)])

    def response(before, after):
        prior = with_organ(timepoint(before), Organ.HEART, box_mm)
        current = with_organ(timepoint(after, later=True), Organ.HEART, box_mm + COUCH_MM)
        return compare_timepoints(prior, current, registration((4, 0, 0)), SAME).response

    assert response([lesion], [heart]) == "CMR"
    assert response([Ball(20, LEFT), heart], [Ball(5, LEFT), lesion]) == "PMD"


def test_a_reader_can_pair_part_and_declare_new():
    far = compared([Ball(10)], [Ball(5, LEFT)], corrections={1: (1,)})
    assert (pairs_of(far), far.response) == ([("paired", [1], [1])], "PMR")
    assert far.pairs[0].is_corrected
    parted = compared([Ball(10)], [Ball(5)], corrections={1: ()})
    assert (ids(parted.new), ids(parted.resolved), parted.response) == ([1], [1], "PMD")


@pytest.mark.parametrize("corrections", [{7: (1,)}, {1: (7,)}])
def test_a_correction_of_a_finding_that_is_gone_is_passed_over(corrections):
    assert compared([Ball(10)], [Ball(5)], corrections=corrections) == compared(
        [Ball(10)], [Ball(5)]
    )


def test_a_generous_mask_of_one_study_is_not_growth():
    prior = timepoint([Ball(10, tlg_g=100)])
    current = timepoint([Ball(10, mm=36, tlg_g=200)], later=True)
    (finding,) = current.result.findings
    tight = finding.by_method | {
        Delineation.PERCENT_41: Burden(volume_ml=7, suv_mean=15, tlg_g=105)
    }
    changes = {
        "findings": (finding.model_copy(update={"by_method": tight}),),
        "settings": LesionSettings(is_edited=True),
    }
    masked = replace(current, result=current.result.model_copy(update=changes))
    comparison = compare_timepoints(prior, masked, registration(), SAME)
    assert (comparison.response, comparison.tlg_g.percent) == ("SMD", 5)
    assert codes(comparison.notes) == ["other_outlines"]


def test_the_labels_may_be_cropped_and_the_pet_may_lie_any_way():
    prior, current = timepoint([Ball(10), Ball(5, LEFT)]), timepoint(PARTS, later=True)
    affine = current.pet.grid.affine[:, [2, 1, 0, 3]]
    array = current.pet.array.T
    turned = replace(
        current,
        pet=type(current.pet)(array, current.pet.grid.moved(array.shape, affine)),
        labels=current.labels.crop(current.labels.grid.box_of(current.labels.array > 0)),
    )
    plain, other = (
        compare_timepoints(prior, one, registration(), SAME) for one in (current, turned)
    )
    assert plain == other
