import pytest

from photopeak.errors import RefusalError
from photopeak.findings import LesionSettings
from photopeak.follow_up import check_sequence, check_studies
from photopeak.imaging import Acquisition, PetStudy, StudyInfo, SuvDerivation
from photopeak.imaging.study import SuvInput
from tests.follow_up.phantoms import Ball, codes, compared, timepoint

NO_HEIGHT, THIN = {"sul_per_suv": None}, {"sul_per_suv": 0.5}


def filtered(name):
    return {"values": {"acquisition": Acquisition(voxel_mm=(4, 4, 4), filter=name, dose_mbq=300)}}


@pytest.mark.parametrize(
    ("code", "then", "met", "unmet"),
    [
        ("current_uptake", {"uptake": 60}, {"uptake": 50}, {"uptake": 49}),
        ("current_uptake", {"uptake": 60}, {"uptake": 75}, {"uptake": 76}),
        ("current_uptake", {"uptake": 70}, {"uptake": 55}, {"uptake": 54}),
        ("liver", {}, {"liver": 2.3}, {"liver": 2.31}),
        ("liver", {}, {"liver": 1.7}, {"liver": 1.69}),
        ("liver", THIN, THIN | {"liver": 2.4}, THIN | {"liver": 2.41}),
        ("liver", THIN, THIN | {"liver": 1.6}, THIN | {"liver": 1.59}),
        (
            "blood_pool",
            {"blood": 1.5},
            {"liver": None, "blood": 1.8},
            {"liver": None, "blood": 1.81},
        ),
        ("dose", {}, {"dose": 360}, {"dose": 361}),
        ("dose", {}, {"dose": 240}, {"dose": 239}),
        ("scanner", {}, {"scanner": "MAKER  1"}, {"scanner": "Maker 2"}),
        ("reconstruction", {}, {"reconstruction": "osem"}, {"reconstruction": "OSEM PSF"}),
        ("reconstruction", filtered("5 mm"), filtered(""), filtered("7 mm")),
        ("reconstruction", {}, {}, {"values": {"settings": LesionSettings(smooth_mm=5)}}),
        ("weight", NO_HEIGHT, {"weight_kg": 77}, {"weight_kg": 77.1}),
        ("weight", NO_HEIGHT, {"weight_kg": 63}, {"weight_kg": 62.9}),
    ],
)
def test_each_condition_on_both_sides_of_its_limit(code, then, met, unmet):
    assert compared([Ball(10)], [Ball(5)], then, met).response == "PMR"
    comparison = compared([Ball(10)], [Ball(5)], then, unmet)
    assert (comparison.response, comparison.category) == ("undetermined", "PMR")
    assert [one.code for one in comparison.conditions if one.is_met is False] == [code]
    assert [one.values["condition"] for one in comparison.reasons] == [code]


@pytest.mark.parametrize(("minutes", "is_met"), [(49, False), (50, True), (70, True), (71, False)])
def test_the_priors_uptake_time(minutes, is_met):
    comparison = compared([Ball(10)], [Ball(5)], {"uptake": minutes})
    assert comparison.conditions[0].is_met is is_met
    assert comparison.response == ("PMR" if is_met else "undetermined")


def test_without_a_height_suv_is_compared_and_that_is_said():
    comparison = compared([Ball(10)], [Ball(5)], THIN, NO_HEIGHT)
    assert (comparison.quantity, comparison.target.peak.prior) == ("SUVpeak", 10)
    assert codes(comparison.notes) == ["by_suv"]


def test_with_heights_the_weight_may_change():
    assert compared([Ball(10)], [Ball(5)], now={"weight_kg": 55}).response == "PMR"


def test_what_is_not_recorded_is_said_to_be_unchecked():
    bare = {"uptake": None, "dose": None, "scanner": "", "reconstruction": ""}
    comparison = compared([Ball(10)], [Ball(5)], bare, bare)
    assert [one.code for one in comparison.conditions if one.is_met] == ["liver"]
    assert (comparison.response, codes(comparison.notes)) == ("PMR", ["unchecked"])


def info(fingerprint, date="", time="", **values):
    return StudyInfo(fingerprint=fingerprint, date=date, time=time, **values)


@pytest.mark.parametrize(
    ("prior", "current", "words"),
    [
        (info("a"), info("a"), "same study"),
        (info("a", study_uid="1.2"), info("b", study_uid="1.2"), "same study"),
        (info("a", "2026-02-01"), info("b", "2026-01-31"), "wrong order"),
        (info("a", "2026-02-01", "14:00"), info("b", "2026-02-01", "09:00"), "wrong order"),
    ],
)
def test_the_same_study_or_the_wrong_order_is_refused(prior, current, words):
    with pytest.raises(RefusalError, match=words):
        check_sequence(prior, current)


@pytest.mark.parametrize("date", ["", "2026-01-05", "20261"])
def test_dates_that_tell_no_order_are_noted(date):
    check_sequence(info("a", "2026-01-05"), info("b", date))
    assert codes(compared([Ball(10)], [Ball(5)], now={"date": date}).notes) == ["undated"]


def study(suv, is_fdg=True, **values):
    own = info(str(values), **values)
    return PetStudy(pet=timepoint([Ball(suv)]).pet, ct=None, info=own, suv=None, is_fdg=is_fdg)


def test_different_tracers_are_refused_and_two_names_of_fdg_are_not():
    check_studies(study(9, tracer="FDG"), study(5, tracer="Fluorodeoxyglucose"))
    with pytest.raises(RefusalError, match="different tracers: FDG, then PSMA-1007"):
        check_studies(study(9), study(5, False, tracer="PSMA-1007"))


def test_a_second_export_of_one_pet_is_the_same_study():
    with pytest.raises(RefusalError, match="same study"):
        check_studies(study(9, date="2026-01-05", study_uid="1.2"), study(9, study_uid="1.3"))


@pytest.mark.parametrize(
    ("then", "now", "is_one"),
    [
        ("GE MEDICAL SYSTEMS Discovery MI", "GE HealthCare Discovery MI", True),
        ("SIEMENS Biograph64_mCT", "Siemens Healthineers Biograph 64 mCT", True),
        ("GE MEDICAL SYSTEMS Discovery ST", "GE MEDICAL SYSTEMS Discovery STE", False),
    ],
)
def test_a_scanner_is_the_same_however_its_maker_spells_it(then, now, is_one):
    comparison = compared([Ball(10)], [Ball(5)], {"scanner": then}, {"scanner": now})
    assert (comparison.response == "PMR") == is_one


@pytest.mark.parametrize(
    ("now", "is_other"),
    [
        *(({"sex": sex}, sex == "M") for sex in ("F", "", "O", "M")),
        *(({"age_years": age}, age in (62, 67)) for age in (None, 0, 62, 63, 66, 67)),
        ({"age_years": 70, "date": "2032-01-05"}, False),
    ],
)
def test_one_id_on_two_peoples_records_gives_no_response(now, is_other):
    comparison = compared([Ball(10)], [Ball(5)], {"sex": "F", "age_years": 64}, now)
    assert comparison.response == ("undetermined" if is_other else "PMR")
    assert comparison.may_be_of_two == is_other


@pytest.mark.parametrize(("name", "notes"), [("JANE A DOE", []), ("Doe, Mary", ["other_name"])])
def test_another_name_is_noted(name, notes):
    comparison = compared([Ball(10)], [], {"patient_name": "Doe, Jane"}, {"patient_name": name})
    assert codes(comparison.notes) == notes


@pytest.mark.parametrize(
    ("age", "cm", "is_slip"), [(64, 162, False), (64, 161, True), (64, 183, True), (14, 183, False)]
)
def test_a_slip_in_one_height_gives_no_response(age, cm, is_slip):
    def of(height_cm):
        inputs = (SuvInput("Height", height_cm, "cm", "test"),)
        suv = SuvDerivation(rule="test", inputs=inputs, sul_per_suv=1)
        return {"age_years": age, "values": {"suv": suv}}

    reasons = compared([Ball(10)], [Ball(5)], of(172), of(cm)).reasons
    assert codes(reasons) == ["other_height" if is_slip else "target_falls"]
