"""The decision on features alone, and its card."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak import RefusalError
from photopeak.detection.compartments import Compartment
from photopeak.detection.decision import Decider
from photopeak.detection.features import Features, Marked
from photopeak.detection.lesion_network import MarkSettings
from photopeak.detection.table import DecisionTable
from photopeak.models.store import BUNDLED, Models

TABLE = Models().table(DecisionTable)
NODE = Features(
    compartment=Compartment.NODAL,
    suv=6,
    own_suv=6,
    blood_suv=1.7,
    own_blood_suv=1.7,
    background_suv=1.2,
    clutter_suv=0.1,
    volume_ml=2,
    length_mm=18,
    width_mm=15,
    organ_share=1,
    hu=30,
    mirror=0.2,
    alike=0,
    probability=0,
    mip_share=0,
)
MARK = Marked(probability=0.9, suv_max=8, volume_ml=3, lung_share=1, is_in_lung=True, over_liver=9)
BAND = {"length_mm": 80}
MASS = {"length_mm": 35, "width_mm": 32, "volume_ml": 19}
RANK = ("dismissed", "review", "lesion")


def ruling(compartment, suv=6, anywhere=False, **changes):
    features = replace(NODE, compartment=Compartment(compartment), suv=suv, own_suv=suv, **changes)
    found = Decider(TABLE, MarkSettings(anywhere=anywhere), min_volume_ml=1).decide(features)
    return found.status, found.reason and found.reason.code


@pytest.mark.parametrize(
    ("compartment", "suv", "changes", "expected"),
    [
        ("nodal", 6, {"mirror": 1, "alike": 20}, ("review", "stands_out")),
        ("nodal", 3, {}, ("dismissed", "faint")),
        ("nodal", 3, {"mip_share": 1}, ("review", "only_on_mip")),
        ("fat", 6, {}, ("review", "stands_out")),
        ("fat", 6, {"mirror": 1, "alike": 8}, ("dismissed", "brown_fat")),
        ("soft", 4, BAND, ("dismissed", "muscle")),
        ("oesophagus", 4, BAND, ("dismissed", "oesophagus")),
        ("oesophagus", 9, BAND, ("review", "stands_out")),
        ("bone", 5, {"background_suv": 3.5}, ("dismissed", "marrow")),
        ("bone", 9, {"background_suv": 3.5}, ("review", "stands_out")),
        ("liver", 4.5, {"clutter_suv": 0.6}, ("dismissed", "organs_own")),
        ("heart", 14, {"volume_ml": 90}, ("dismissed", "myocardium")),
        ("heart", 14, {"background_suv": 3}, ("review", "stands_out")),
        ("kidney", 40, {"mip_share": 1}, ("dismissed", "urine")),
        (
            "kidney",
            9,
            {"mip_share": 1, "organ_share": 0, "width_mm": 40},
            ("review", "only_on_mip"),
        ),
        ("gut", 9, {"mip_share": 1, **BAND}, ("dismissed", "bowel")),
        ("ureter", 20, BAND, ("dismissed", "ureter")),
        ("gut", 7, {"background_suv": 4}, ("dismissed", "bowel")),
        ("gut", 8, {"alike": 5, "background_suv": 3}, ("review", "stands_out")),
        ("gut", 9, {"alike": 5, **MASS}, ("review", "stands_out")),
        ("gut", 9, {"alike": 5, **MASS, **BAND}, ("dismissed", "bowel")),
        ("throat", 9, {"mirror": 1}, ("dismissed", "head_and_neck")),
        ("throat", 9, {"mirror": 1, **MASS}, ("review", "stands_out")),
        ("gut", 25, {"alike": 9, "background_suv": 4}, ("review", "stands_out")),
        ("gut", 14, {"alike": 9, "background_suv": 5}, ("review", "stands_out")),
        ("fat", 6, BAND, ("review", "stands_out")),
        ("fat", 6, {"mirror": 1, **BAND}, ("dismissed", "brown_fat")),
        ("nodal", 4, BAND, ("review", "stands_out")),
        ("upper_neck", 5, {"mirror": 1}, ("review", "stands_out")),
        ("upper_neck", 5, {"mirror": 1, "volume_ml": 8}, ("dismissed", "head_and_neck")),
        ("thyroid", 6, {"mirror": 1, "volume_ml": 8}, ("dismissed", "thyroid")),
        ("thyroid", 6, {"mirror": 3, "volume_ml": 8}, ("review", "stands_out")),
        ("no_ct", 20, {}, ("dismissed", "no_ct")),
        ("no_ct", 4, {"mip_share": 1}, ("review", "only_on_mip")),
        ("arm", 90, {}, ("dismissed", "injection_site")),
        ("lung", 3, {"background_suv": 0.5}, ("review", "unmarked_in_lung")),
    ],
)
def test_the_table(compartment, suv, changes, expected):
    assert ruling(compartment, suv, **changes) == expected


@pytest.mark.parametrize(
    ("probability", "changes", "code"),
    [
        (0.9, {}, None),
        (0.9, {"volume_ml": 0.6}, "too_small"),
        (0.45, {}, "unsure"),
        (0.7, {"over_liver": 1.1}, "like_liver"),
        (0.7, {"lung_share": 0.2}, "mostly_outside_lungs"),
        (0.9, {"is_in_lung": False}, "outside_lungs"),
    ],
)
def test_why_a_mark_is_only_for_review(probability, changes, code):
    found = ruling("nodal", probability=probability, mark=replace(MARK, **changes))
    assert found == ("review" if code else "lesion", code)


def test_a_small_mark_is_listed_though_it_takes_its_shape_from_the_chest_wall():
    nodule = replace(MARK, volume_ml=0.6, suv_max=2)
    found = ruling("lung_edge", 1.6, mark=nodule, probability=0.6, volume_ml=60, **BAND)
    assert found == ("review", "too_small")


def test_a_network_that_learned_the_whole_body_finds_lesions_anywhere():
    mark = replace(MARK, is_in_lung=False, lung_share=0)
    assert ruling("liver", anywhere=True, probability=0.7, mark=mark) == ("lesion", None)


@given(
    st.sampled_from(Compartment),
    st.floats(1, 25),
    st.floats(1, 3),
    st.fixed_dictionaries(
        {
            "length_mm": st.floats(10, 120),
            "volume_ml": st.floats(0.3, 200),
            "mirror": st.floats(0, 1.5),
            "alike": st.integers(0, 9),
            "probability": st.floats(0, 1),
            "mark": st.sampled_from([None, MARK]),
        }
    ),
)
def test_more_uptake_or_a_mark_never_lowers_a_ruling(compartment, suv, times, changes):
    first = RANK.index(ruling(compartment, suv, **changes)[0])
    assert RANK.index(ruling(compartment, suv * times, **changes)[0]) >= first
    assert RANK.index(ruling(compartment, suv, mip_share=1, **changes)[0]) >= first


def models_with(tmp_path, alter):
    card = json.loads((BUNDLED / "decision.json").read_text())
    alter(card)
    (tmp_path / "decision.json").write_text(json.dumps(card))
    return Models(tmp_path)


def test_a_sites_own_table_is_used_and_has_its_own_version(tmp_path):
    models = models_with(tmp_path, lambda card: card["settings"]["rows"]["gut"].update(focal=5))
    assert models.table(DecisionTable).rows["gut"].focal == 5
    assert {t for t, one in models.versions.items() if one != Models().versions[t]} == {"decision"}


@pytest.mark.parametrize(
    ("alter", "code", "cause"),
    [
        (lambda card: card["settings"]["rows"].pop("gut"), "damaged", "settings.rows"),
        (lambda card: card["settings"]["rows"]["gut"].update(bnad=3), "damaged", "gut.bnad"),
        (lambda card: card["settings"]["rows"]["gut"].update(reason="x"), "damaged", "gut.reason"),
        (lambda card: card["settings"]["alerts"].pop("liver_suv"), "damaged", "alerts.liver_suv"),
        (lambda card: card.update(format_version=2), "too_new", "decision.json"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, alter, code, cause):
    with pytest.raises(RefusalError, match=cause) as refusal:
        models_with(tmp_path, alter).table(DecisionTable)
    assert refusal.value.code == code
