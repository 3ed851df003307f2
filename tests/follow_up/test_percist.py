"""Each of PERCIST's rules on both sides of its limit. SUL is SUV, and the liver is 2 ± 0.25."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.findings import Alert, Caution, LesionSettings, Stamp
from photopeak.follow_up import SamePatient
from tests.follow_up.phantoms import LEFT, LOW, Ball, codes, compared, ids

MASKED = {"values": {"settings": LesionSettings(is_edited=True)}}
LEAN = {"sul_per_suv": 0.5}


@pytest.mark.parametrize(
    ("then", "now", "response"),
    [(10, 7, "PMR"), (10, 7.01, "SMD"), (10, 12.99, "SMD"), (10, 13, "PMD")],
)
def test_the_target_must_change_by_30_percent(then, now, response):
    assert compared([Ball(then)], [Ball(now)]).response == response


@pytest.mark.parametrize(
    ("now", "response"), [(2.4, "PMR"), (2.42, "SMD"), (5.58, "SMD"), (5.6, "PMD")]
)
def test_the_target_must_change_by_0_8_sul_too(now, response):
    comparison = compared([Ball(4)], [Ball(now)], LEAN, LEAN)
    assert (comparison.response, comparison.quantity) == (response, "SULpeak")


def test_each_study_has_its_own_lean_share():
    comparison = compared([Ball(10)], [Ball(8)], {"sul_per_suv": 0.8}, {"sul_per_suv": 0.7})
    assert comparison.target.peak.percent == pytest.approx(100 * (5.6 / 8 - 1))
    assert comparison.response == "PMR"


def test_the_target_is_the_hottest_of_each_study_and_need_not_be_the_same():
    comparison = compared([Ball(10), Ball(8, LEFT)], [Ball(3), Ball(7.5, LEFT)])
    assert (comparison.target.prior_id, comparison.target.current_id) == (1, 2)
    assert (comparison.target.peak.percent, comparison.response) == (-25, "SMD")


@pytest.mark.parametrize(("other", "response"), [(5.2, "PMR"), (5.21, "SMD")])
def test_no_other_lesion_may_rise_by_over_30_percent(other, response):
    assert compared([Ball(12), Ball(4, LEFT)], [Ball(6), Ball(other, LEFT)]).response == response


@pytest.mark.parametrize(("tlg_g", "response"), [(34.9, "PMR"), (35, "SMD")])
def test_a_lesion_that_spreads_spoils_a_response(tlg_g, response):
    before = [Ball(12), Ball(4, LEFT, tlg_g=20)]
    assert compared(before, [Ball(6), Ball(4, LEFT, 32, tlg_g=tlg_g)]).response == response


@pytest.mark.parametrize(
    ("suv", "tlg_g", "response"), [(10, 175, "PMD"), (10, 174.9, "SMD"), (9.99, 175, "SMD")]
)
def test_tlg_must_rise_by_75_percent_with_no_fall_in_sul(suv, tlg_g, response):
    comparison = compared([Ball(10, tlg_g=100)], [Ball(suv, tlg_g=tlg_g)])
    assert comparison.response == response
    assert ("tlg_rises_as_peak_falls" in codes(comparison.reasons)) == (suv < 10)


@pytest.mark.parametrize("status", ["lesion", "unlisted"])
@pytest.mark.parametrize(
    ("tissue_suv", "left", "response"),
    [(1.7, 1.99, "CMR"), (1.7, 2.01, "PMR"), (0.5, 0.99, "CMR"), (0.5, 1.01, "PMR")],
)
def test_complete_is_under_the_liver_and_like_the_surroundings(status, tissue_suv, left, response):
    now = {"tissue_suv": tissue_suv} | MASKED
    assert compared([Ball(10)], [Ball(left, status=status)], MASKED, now).response == response


def test_a_lesion_that_is_still_detected_has_not_resolved():
    assert compared([Ball(10)], [Ball(1.9)], now={"tissue_suv": 1.7}).response == "PMR"


def test_a_lesion_in_the_liver_resolves_though_it_is_not_under_the_liver():
    liver = {"tissue_suv": 2.05}
    assert compared([Ball(10)], [Ball(2.3, status="unlisted")], liver, liver).response == "CMR"
    assert compared([Ball(10)], [Ball(2.7, status="unlisted")], liver, liver).response == "PMR"


def test_every_lesion_must_resolve():
    assert compared([Ball(10), Ball(5, LEFT)], []).response == "CMR"
    assert compared([Ball(10), Ball(5, LEFT)], [Ball(3, LEFT)]).response == "PMR"


@pytest.mark.parametrize("left", [[], [Ball(3)], [Ball(10)]])
def test_a_new_lesion_is_progression_whatever_the_target_does(left):
    comparison = compared([Ball(10)], [*left, Ball(2.5, LEFT)])
    assert (comparison.response, codes(comparison.reasons)) == ("PMD", ["new_lesion"])


@pytest.mark.parametrize(
    ("references", "threshold"), [({}, 3.5), ({"liver": None, "blood": 1.25}, 3.0)]
)
def test_the_baseline_must_be_measurable(references, threshold):
    def response_to(suv):
        return compared([Ball(suv)], [Ball(suv)], references, references)

    assert response_to(threshold).response == "SMD"
    under = response_to(threshold - 0.01)
    assert (under.response, under.category) == ("undetermined", "SMD")
    assert codes(under.reasons) == ["not_measurable"]


def test_without_a_baseline_lesion_there_is_no_response_but_a_new_one_is_named():
    nothing, relapse = compared([], []), compared([], [Ball(8)])
    assert (nothing.response, nothing.category) == ("undetermined", None)
    assert (relapse.response, relapse.category, ids(relapse.new)) == ("undetermined", "PMD", [1])
    assert codes(nothing.reasons) == codes(relapse.reasons) == ["no_lesion"]


def test_without_a_reference_there_is_no_response():
    assert codes(compared([Ball(9)], [Ball(4)], now={"liver": None}).reasons) == ["no_reference"]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ([], [Ball(3, LEFT, status="review")], "new_focus"),
        ([Ball(3, LEFT, status="review")], [Ball(4, LEFT, status="review")], "growing_focus"),
        ([Ball(3, LEFT, status="unlisted")], [Ball(4, LEFT, status="review")], "growing_focus"),
        ([Ball(9, LEFT, status="review")], [Ball(9, LEFT, status="review")], "open_foci"),
    ],
)
def test_a_focus_that_could_change_the_response_awaits_a_reader(before, after, reason):
    comparison = compared([Ball(10), *before], [Ball(5), *after])
    assert (comparison.response, comparison.category) == ("undetermined", "PMR")
    assert codes(comparison.reasons) == [reason]


@pytest.mark.parametrize(("then", "now"), [(3, 3.9), (1.5, 2.2)])
def test_a_steady_or_faint_focus_holds_nothing_up(then, now):
    before, after = ([Ball(suv, LEFT, status="review")] for suv in (then, now))
    assert compared([Ball(10), *before], [Ball(5), *after]).response == "PMR"


def test_a_focus_that_stays_forbids_a_complete_response_until_it_is_rejected():
    before = [Ball(10), Ball(4, LEFT, status="review")]
    assert compared(before, [Ball(4, LEFT, status="review")]).response == "undetermined"
    assert compared(before, [Ball(4, LEFT, status="rejected")]).response == "CMR"


def test_a_faint_steady_focus_is_named_beside_a_complete_response():
    faint = Ball(3, LEFT, status="review")
    comparison = compared([Ball(10), faint], [faint])
    assert (comparison.response, codes(comparison.notes)) == ("CMR", ["uncounted_foci"])


@pytest.mark.parametrize(
    ("status", "site", "settings", "left", "reason"),
    [
        ("review", "other", {}, 4, "target_falls"),
        ("review", "lung", {}, 4, "faint_focus"),
        ("review", "lung", {}, 10, "target_stable"),
        ("lesion", "lung", {}, 4, "faint_new_lesion"),
        ("lesion", "lung", MASKED, 4, "new_lesion"),
    ],
)
def test_the_edge_of_a_warm_organ_is_new_only_if_a_person_says_so(
    status, site, settings, left, reason
):
    def spleen(x_mm):
        return Ball(2.2, (x_mm, 2, 2), 80, "unlisted")

    after = [Ball(left), spleen(62), Ball(2.3, (26, 2, 2), 12, status, site=site)]
    assert codes(compared([Ball(10), spleen(72)], after, settings, settings).reasons) == [reason]


def test_an_open_focus_never_hides_progression():
    assert compared([Ball(5)], [Ball(9), Ball(20, LEFT, status="review")]).response == "PMD"


def test_a_lesion_that_has_become_a_focus_still_counts():
    comparison = compared([Ball(10)], [Ball(8, mm=12, status="review")])
    assert (comparison.response, comparison.target.current_id) == ("SMD", 1)


def test_uptake_that_is_not_listed_is_not_progression_on_its_own():
    comparison = compared([Ball(5)], [Ball(9, status="unlisted")])
    assert (comparison.category, codes(comparison.reasons)) == ("PMD", ["unlisted_rise"])


def test_a_place_that_either_pet_misses_forbids_a_response():
    both, short = [Ball(10), Ball(5, LOW)], {"bottom_mm": -40}
    missed = compared(both, [Ball(4)], now=short)
    assert (ids(missed.prior_only), missed.resolved) == ([2], ())
    assert codes(missed.reasons) == ["missed_now"]
    unseen = compared([Ball(20)], both, then=short)
    assert (ids(unseen.current_only), unseen.new) == ([2], ())
    assert codes(unseen.reasons) == ["missed_before"]
    assert compared([Ball(20)], both, then=short, corrections={2: ()}).response == "PMD"


def test_a_lesion_that_the_pet_cuts_short_or_skips_has_not_responded():
    cut = compared([Ball(10, LOW, 40)], [Ball(5, (2, 2, -50), 12)], now={"bottom_mm": -56})
    assert (cut.category, codes(cut.reasons)) == ("PMR", ["cut_off"])
    for series, response in (("PET", "undetermined"), ("CT", "PMR")):
        gaps = {"cautions": [Caution.MISSING_SLICES.stated(series=series)]}
        assert compared([Ball(10)], [Ball(5)], now=gaps).response == response


def test_marrow_that_was_warm_before_forbids_only_a_complete_response():
    warm = {"cautions": [Caution.WIDESPREAD_MARROW.stated(suv=4)]}
    assert compared([Ball(10)], [Ball(4)], warm, warm).response == "PMR"
    assert compared([Ball(10)], [], warm, warm).response == "undetermined"


def test_widespread_disease_forbids_a_response_but_not_progression():
    miliary = {"cautions": [Caution.WIDESPREAD_LUNG.stated()]}
    assert codes(compared([Ball(10)], [Ball(4)], now=miliary).reasons) == ["unseen_disease"]
    assert compared([Ball(10)], [Ball(14)], now=miliary).response == "PMD"


@pytest.mark.parametrize(
    ("caution", "after"),
    [
        (Caution.WIDESPREAD_MARROW.stated(suv=4), [Ball(4)]),
        (Caution.PET_COVERAGE.stated(percent=70), []),
    ],
)
def test_some_cautions_stand_in_the_way_only_until_a_reader_has_seen_them(caution, after):
    assert compared([Ball(10)], after, now={"cautions": [caution]}).response == "undetermined"
    stamp = Stamp(reader="reader", at="2026-04-11T09:00:00Z")
    seen = Alert(kind="caution", acknowledgements=(stamp,), **dict(caution))
    assert compared([Ball(10)], after, now={"values": {"alerts": (seen,)}}).response in (
        "PMR",
        "CMR",
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"same": SamePatient(verdict="mismatch", reason="Unlike.")}, "other_patient"),
        ({"now": {"patient_id": "P2"}}, "other_id"),
        ({"trust": "poor"}, "poor_registration"),
    ],
)
def test_another_patient_or_a_poor_registration_forbids_a_response(arguments, reason):
    comparison = compared([Ball(10)], [Ball(4)], **arguments)
    assert (comparison.response, comparison.category) == ("undetermined", "PMR")
    assert codes(comparison.reasons) == [reason]


def test_anatomy_that_cannot_tell_is_noted_and_forbids_nothing():
    comparison = compared([Ball(10)], [Ball(4)], same=SamePatient(verdict="undetermined"))
    assert (comparison.response, codes(comparison.notes)) == ("PMR", ["unconfirmed_patient"])


@given(
    left=st.floats(0.5, 30),
    suv=st.floats(1.2, 30),
    mm=st.floats(10, 40),
    status=st.sampled_from(["lesion", "review"]),
    at=st.sampled_from([LEFT, LOW, (-22, 2, 2)]),
)
def test_nothing_new_is_ever_a_response(left, suv, mm, status, at):
    comparison = compared([Ball(12)], [Ball(left), Ball(suv, at, mm, status)])
    assert comparison.response in ("PMD", "undetermined")
    assert ids(comparison.new) == [2]


@pytest.mark.parametrize("status", ["unlisted", "rejected"])
@pytest.mark.parametrize(("now", "category"), [(6, "PMR"), (8, "SMD")])
def test_uptake_that_was_no_lesion_is_no_baseline_to_fall_from(status, now, category):
    """The one known lesion is unchanged, or has risen by a third."""
    comparison = compared([Ball(6), Ball(15, LEFT, status=status)], [Ball(now), Ball(5, LEFT)])
    assert (comparison.response, comparison.category) == ("undetermined", category)
    assert codes(comparison.reasons) == ["unlisted_baseline"]


def test_an_unlisted_baseline_that_decides_nothing_forbids_nothing():
    before = [Ball(12), Ball(15, LEFT, status="unlisted")]
    assert compared(before, [Ball(6), Ball(5, LEFT)]).response == "PMR"
    assert compared([Ball(8, status="unlisted")], [Ball(8)]).response == "SMD"


@pytest.mark.parametrize(("how", "response"), [(MASKED, "PMD"), ({}, "undetermined")])
def test_a_new_lesion_in_warm_tissue_is_not_taken_to_have_been_there(how, response):
    liver = {"tissue_suv": 2.8, "liver": 2.8} | how
    comparison = compared([Ball(12)], [Ball(6), Ball(3.6, LEFT, site="liver")], liver, liver)
    assert (ids(comparison.new), comparison.response) == ([2], response)


def test_totals_that_lack_an_outline_say_so():
    assert codes(compared([Ball(10)], [Ball(9, status="unlisted")]).notes) == ["unoutlined_now"]
    assert codes(compared([Ball(10, status="unlisted")], [Ball(9)]).notes) == ["unoutlined_before"]
