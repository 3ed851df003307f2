import csv
from dataclasses import astuple

import pytest

from photopeak.parathyroid.scans import GLANDS
from photopeak.parathyroid.simulation import HEADER, simulated_rows
from photopeak.tables import write_table
from photopeak.workflow.parathyroid import score_parathyroid
from photopeak.workflow.parathyroid_cohort import score_parathyroid_cohort
from tests.support import run

# By PTH at a calcium of 11: (4D-CT, sestamibi, abnormal, all), from the paper's percentages.
VALIDATION = {
    150: [("-", "-", 2, 58), ("+", "-", 2, 4), ("-", "+", 3, 3), ("+", "+", 21, 23)],
    90: [("-", "-", 8, 78), ("+", "-", 2, 3), ("+", "+", 19, 19)],
    55: [("-", "-", 7, 29), ("+", "-", 5, 7), ("+", "+", 8, 8)],
}
LABS = "calcium (mg/dL),PTH (pg/mL)"


def scored(tmp_path, text, out=None):
    (tmp_path / "t.csv").write_text(text)
    return score_parathyroid_cohort(tmp_path / "t.csv", out)


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    glands = [
        (pth, ct, mibi, number < abnormal)
        for pth, groups in VALIDATION.items()
        for ct, mibi, abnormal, total in groups
        for number in range(total)
    ]
    header = ["patient", "gland", "calcium (mg/dL)", "PTH (pg/mL)", "CT", "MIBI", "pathology"]
    path = tmp_path_factory.mktemp("paper") / "glands.csv"
    write_table(path, header, ((n // 4, GLANDS[n % 4], 11, *g) for n, g in enumerate(glands)))
    return score_parathyroid_cohort(path, path.parent / "out", interval="wald").validation


@pytest.mark.parametrize(
    ("scans", "rates", "counts"),
    [
        ("both", [3.4, 10.3, 24.1, 70.6, 96.0], (60, 7, 148, 17)),
        ("ct", [8.2, 10.3, 24.1, 89.1], (57, 7, 148, 20)),  # the paper swaps 7 and 20
        ("mibi", [6.5, 12.3, 33.3, 96.2], (51, 2, 153, 26)),
    ],
)
def test_the_papers_category_rates_and_counts(paper, scans, rates, counts):
    result = paper.performance[scans]
    assert [round(100 * c.observed.by_gland.value, 1) for c in result.categories] == rates
    assert (result.patients, astuple(result.confusion)) == (58, counts)


def test_the_papers_table_2_and_areas(paper):
    published = [
        *((0.78, 0.69, 0.87), (0.95, 0.92, 0.99), (0.05, 0.01, 0.08)),
        (0.22, 0.13, 0.31),  # the paper's 0.28 is a slip: this is 1 minus sensitivity
        *((0.33, 0.27, 0.39), (0.9, 0.82, 0.97), (0.1, 0.03, 0.18), (0.9, 0.85, 0.94)),
        *((0.1, 0.06, 0.15), (0.29, 0.23, 0.35), (0.71, 0.65, 0.77), (0.9, 0.86, 0.94)),
        *((17.25, 8.29, 35.93), (0.23, 0.15, 0.35)),
    ]
    both = paper.performance["both"]
    for measure, expected in zip(both.measures.values(), published, strict=True):
        assert astuple(measure.by_gland) == pytest.approx(expected, abs=0.00501)
        assert measure.by_patient.value == pytest.approx(expected[0], abs=0.00501)
    either = next(each for each in paper.single_variables if each.name == "either scan positive")
    assert (both.auc.value, either.auc.value) == pytest.approx((0.917, 0.867), abs=0.0005)


def test_a_cohort_scores_as_its_patients_do_one_by_one(tmp_path):
    rows = [row[:-1] for row in simulated_rows(400, seed=0)]
    write_table(tmp_path / "t.csv", HEADER[:-1], rows)
    scores = score_parathyroid_cohort(tmp_path / "t.csv").scores
    for (*_, calcium, pth, ct, mibi), found in zip(rows, scores, strict=True):
        alone = score_parathyroid(f"{calcium} mg/dL", f"{pth} pg/mL", ct, mibi)
        assert (found.glands, found.withheld) == (alone.glands, alone.withheld)


@pytest.mark.parametrize(
    "text",
    [
        f"id,{LABS},4D-CT,sestamibi\na,10.7,91.3,right-lower,negative\n",
        "Audit\n\nID;CA [MMOL/L];PTH;CT;MIBI\na;2,67;9,7 pmol/l;RL;-\n",
        f"id,{LABS},mibi,CT RU,CT RL,CT LU,CT LL\na,10.7,91.3,neg,0,1,no,-\n",
        f"id,{LABS},gland,ct,mibi\na,10.7,91.3,LL,n,n\na,,,RL,y,n\na,,,RU,n,n\na,,,LU,n,n\n",
    ],
)
def test_each_layout_gives_the_same_probabilities(tmp_path, text):
    (score,) = scored(tmp_path, text).scores
    assert [gland.probability for gland in score.glands.values()] == [0.08, 0.75, 0.08, 0.08]


def test_bad_rows_are_numbered_and_the_rest_are_scored(tmp_path):
    rows = "=a,11,90,RL,\n\nb,1.2,90,RL,RL\nc,11,,RL,RL\n=a,11,90,RL,RL\nd,10,7,90,RL,RL\n"
    result = scored(tmp_path, f"id,{LABS},ct,mibi\n{rows}", tmp_path / "out")
    causes = {4: "ionised", 5: "PTH is blank", 6: "on line 2", 7: "more cells"}
    assert [bad.line for bad in result.cohort.bad_rows] == list(causes)
    assert all(causes[bad.line] in bad.cause for bad in result.cohort.bad_rows)
    first, *others = csv.DictReader((tmp_path / "out/scores.csv").read_text("utf-8").splitlines())
    assert (first["patient"], first["mibi"]) == ("'=a", "not-done")
    assert [row["status"] for row in others] == ["refused"] * 4


def test_a_bad_gland_row_is_not_negative_and_spares_the_patients_others(tmp_path):
    rows = "a,11,90,RU,yes\na,11,90,RL,maybe\nb,11,90,RU,no\nb,12,90,RL,no\n"
    result = scored(tmp_path, f"id,{LABS},gland,ct\n{rows}")
    assert [bad.line for bad in result.cohort.bad_rows] == [3, 4, 5]
    assert [gland.category for gland in result.scores[0].glands.values()] == ["iv", *[None] * 3]


def test_a_gland_left_in_place_is_normal_only_after_miami(tmp_path):
    header = f"{LABS},ct,pathology,removed,PTH pre-incision,PTH pre-excision,PTH 10 min"
    rows = "".join(f"11,90,RL,RL,RL/RU,80,120,{after}\n" for after in (60, 61, ""))
    unsure = (False, True, None, None)
    expected = [(False, True, False, False), unsure, unsure]
    assert scored(tmp_path, f"{header}\n{rows}").cohort.truth == expected


def test_the_command_guesses_no_unit_and_replaces_only_its_own_outputs(tmp_path):
    def status(name, *options):
        (tmp_path / name).write_text("calcium,PTH (ng/L),ct\n11,90,RL\n")
        return run(
            "parathyroid", "cohort", tmp_path / name, "--out", tmp_path / "o", *options
        ).status

    unit = "--calcium-unit=mg/dL"
    runs = status("a.csv"), status("a.csv", unit), status("a.csv", unit), status("b.csv", unit)
    assert runs == (2, 0, 0, 2)
