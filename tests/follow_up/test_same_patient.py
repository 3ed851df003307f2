"""The same-patient check: its rules, its commands, and a seeded part of its real figures."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from photopeak.anatomy import Structure, is_lung, undivided
from photopeak.cohorts import read_repeat_cohort, strangers
from photopeak.follow_up import (
    MEASURES,
    BodyShape,
    Differences,
    SamePatientSettings,
    check_same_patient,
    judge_same_patient,
)
from photopeak.imaging import Grid, Volume, write_nifti
from photopeak.models import Models, open_models
from tests.support import run

LIMITS = {"consistent": -1, "mismatch": 1, "mismatch_if_lopsided": 3}


def evaluated(folder, out):
    result = run("evaluate", "same-patient", folder, "--out", out)
    assert result.status == 0, result.err
    return json.loads((out / "metrics.json").read_text())


def some_pairs(data, folder, count):
    firsts = sorted((data / "repeat-organs").glob("*-a.nii.gz"))
    folder.mkdir()
    for first in np.random.default_rng(0).choice(firsts, count, replace=False):
        for path in (first, first.with_name(first.name.replace("-a.", "-b."))):
            shutil.copy(path, folder)
    return folder


@pytest.mark.parametrize(
    ("trunk", "chest", "is_lopsided", "verdict"),
    [
        (None, -1.1, False, "consistent"),
        (None, -0.9, False, "undetermined"),
        (None, 0.9, False, "undetermined"),
        (None, 1.1, False, "mismatch"),
        (None, 2.9, True, "undetermined"),
        (None, 3.1, True, "mismatch"),
        (-1.1, 5, False, "consistent"),
        (5, -1.1, False, "undetermined"),
        (5, -0.9, False, "mismatch"),
    ],
)
def test_each_rule_on_both_sides_of_its_limit(trunk, chest, is_lopsided, verdict):
    model = SimpleNamespace(
        network=lambda _inputs: np.array([[trunk or 0, chest]]),
        settings=lambda _kind: SamePatientSettings(members=[{"trunk": LIMITS, "chest": LIMITS}]),
        card=SimpleNamespace(version="1"),
    )
    differences = Differences(dict.fromkeys(MEASURES, 2.0), is_lopsided)
    found = judge_same_patient(differences if trunk else differences.within("chest"), model)
    assert (found.verdict, found.region) == (verdict, "trunk" if trunk else "chest")
    assert bool(found.reason) == (verdict != "consistent")


def test_a_lost_lung_or_too_little_to_compare_raises_no_alert(real_analysis):
    organs, models = real_analysis.organs, open_models()
    base = np.flatnonzero(is_lung(organs.array).any(axis=(1, 2)))[0]

    def against(other):
        return check_same_patient(BodyShape(organs), BodyShape(other), models)

    assert against(organs).verdict == "consistent"
    is_left = undivided(organs.array) == Structure.LEFT_LUNG
    assert against(organs.with_array(organs.array * ~is_left)).verdict != "mismatch"
    bases = organs.crop((slice(0, base + 20), *(slice(0, n) for n in organs.grid.shape[1:])))
    assert (against(bases).verdict, against(bases).score) == ("undetermined", None)
    assert "too little of the chest" in against(bases).reason
    for nothing in (None, organs.with_array(0 * organs.array)):
        assert against(nothing).reason == "It takes a CT of both studies."


def test_a_site_that_omits_non_commercial_weights_gets_no_verdict(real_analysis, tmp_path):
    (tmp_path / "choices.json").write_text('{"format_version": 1, "uses_non_commercial": false}')
    shape = BodyShape(real_analysis.organs)
    found = check_same_patient(shape, shape, Models(tmp_path))
    assert found.verdict == "undetermined"
    assert "non-commercial" in found.reason


def test_real_pairs_are_told_from_strangers_by_members_that_never_saw_them(data, tmp_path):
    metrics = evaluated(some_pairs(data, tmp_path / "pairs", 30), tmp_path / "out")
    assert metrics["patients"] == metrics["patients_trained_on"] == 30
    assert metrics["check"]["false_alerts"]["count"] == 0
    assert metrics["check"]["swaps_caught"]["total"] >= 30
    assert metrics["check"]["swaps_caught"]["value"] >= 0.9
    assert metrics["chest_alone"]["swaps_caught"]["value"] >= 0.8
    assert sum(figure["count"] for figure in metrics["added_disease"].values()) <= 1
    assert min(metrics["registration"][f"{o}_dice"]["value"] for o in ("lungs", "liver")) > 0.92


def test_real_chests_are_told_apart_through_our_own_networks(data, tmp_path):
    cts = np.random.default_rng(0).choice(sorted(data.glob("chests/*/ct.nii.gz")), 8, replace=False)
    rows = [f"{shutil.copy(ct, tmp_path / f'{n}.nii.gz').name},{n},," for n, ct in enumerate(cts)]
    (tmp_path / "cohort.csv").write_text("\n".join(["ct,id,sex,weight", *rows]))
    metrics = evaluated(tmp_path, tmp_path / "out")
    assert (metrics["copies"], metrics["patients_trained_on"]) == (8, 0)
    assert metrics["check"]["false_alerts"]["count"] == 0
    assert metrics["check"]["swaps_caught"]["value"] >= 0.85
    assert metrics["registration"]["error_mm"]["value"] < 4
    assert metrics["registration"]["within_uncertainty"]["value"] > 0.9
    refused = run("train", "same-patient", tmp_path, "--out", tmp_path / "models")
    assert refused.status == 2
    assert "no other scan" in refused.err


def test_a_site_trains_its_own_model(data, tmp_path):
    pairs, out = some_pairs(data, tmp_path / "pairs", 20), tmp_path / "models"
    result = run("train", "same-patient", pairs, "--out", out)
    assert result.status == 0, result.err
    card = Models(out).card("same-patient")
    assert (len(card.cases), set(card.folds.values())) == (20, {1, 2, 3, 4, 5})
    assert card.version != open_models().card("same-patient").version
    unseen = read_repeat_cohort(some_pairs(data, tmp_path / "more", 23), Models(out)).pairs
    one, other, *_ = (pair for pair in unseen if pair.id not in card.cases)
    assert check_same_patient(*one.shapes, Models(out)).verdict == "consistent"
    assert check_same_patient(one.shapes[0], other.shapes[1], Models(out)).verdict == "mismatch"


def test_maps_that_make_no_pair_are_left_out_by_name(data, tmp_path):
    folder = some_pairs(data, tmp_path / "pairs", 1)
    first, second = sorted(folder.iterdir())
    for name, path in {"lone-a": first, "twice-a": first, "twice-b": first}.items():
        shutil.copy(path, folder / f"{name}.nii.gz")
    for name, path in {"zz-a": second, "zz-b": first, "ct-a": first}.items():
        shutil.copy(path, folder / f"{name}.nii.gz")
    grid = Grid.axial([0] * 3, [40] * 3, 4)
    write_nifti(Volume(np.full(grid.shape, -1000, np.int16), grid), folder / "ct-b.nii.gz")
    cohort = read_repeat_cohort(folder, open_models())
    assert len(cohort.pairs) == 1
    assert {name for name, _ in cohort.left_out} == {"lone", "twice", "zz", "ct"}
    refused = run("train", "same-patient", folder, "--out", tmp_path / "models")
    assert refused.status == 2
    assert "at least 20 patients" in refused.err


def test_strangers_share_a_group_and_a_fold():
    pairs = [SimpleNamespace(group=group) for group in "aaaabbbbb"]
    folds = [1, 1, 2, 2, 1, 1, 1, 2, 3]
    assert sorted(strangers(pairs, folds)) == [
        (0, 1),
        (1, 0),
        (2, 3),
        (3, 2),
        (4, 5),
        (5, 6),
        (6, 4),
    ]
