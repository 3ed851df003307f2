"""The bundled 2D models, each patient judged by the member that never saw them."""

import csv
import json

import numpy as np
import pytest
from scipy import ndimage

from photopeak.detection.search import mark_mip
from photopeak.imaging.dicom.annotations import find_annotations
from photopeak.imaging.dicom.reading import read_dicom_pet
from photopeak.models.store import open_models
from tests.evaluation.pages import figures_not_stored
from tests.support import run


def evaluated(task, data, out):
    table = data / "mips" / "cohort.csv"
    assert run("evaluate", task, table, "--out", out).status == 0
    assert "was trained on 44" in (out / "evaluation.html").read_text()
    assert figures_not_stored(out) == []
    with table.open() as labels, (out / "predictions.csv").open() as predictions:
        pairs = list(zip(csv.DictReader(labels), csv.DictReader(predictions), strict=True))
    assert all(label["id"] == found["id"] for label, found in pairs)
    return pairs


def test_sex_age_and_false_alerts(data, tmp_path):
    pairs = evaluated("identity", data, tmp_path)
    assert np.mean([label["sex"] == found["predicted_sex"] for label, found in pairs]) >= 0.98
    errors = [float(a["age"]) - float(b["predicted_age"]) for a, b in pairs if b["predicted_age"]]
    assert len(errors) >= 440
    assert np.abs(errors).mean() <= 6.5
    assert np.mean([found["verdict"] == "mismatch" for _, found in pairs]) <= 0.02


def test_the_mip_network_marks_tumours_anywhere_and_few_negatives(data, tmp_path):
    pairs = evaluated("triage", data, tmp_path)
    flags = [found["flagged"] == "true" for label, found in pairs if not label["tumour_mask"]]
    assert np.mean(flags) <= 0.25
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["marked_on_tumour"]["patients"] == 128
    assert metrics["marked_on_tumour"]["value"] >= 0.96
    assert metrics["dice"]["value"] >= 0.73


def test_the_mip_network_marks_the_real_mass_without_a_ct(real_study):
    marks = mark_mip(real_study.pet, open_models())
    # The hottest voxel of the right hilar mass, measured independently.
    assert marks.array[marks.grid.nearest_voxel([-40, -26, -99])]


def test_the_mip_network_marks_a_real_sarcoma_and_no_normal_organ(data):
    pet = read_dicom_pet(data / "whole-body-pet").volume
    marks = mark_mip(pet, open_models())
    (outline,) = find_annotations(data / "whole-body-pet", [])
    drawn = outline.painted(dict.fromkeys(outline.names, 1), [pet.grid])
    rows, _, columns = marks.grid.to_index(drawn.grid.to_patient(np.argwhere(drawn.array))).T
    sarcoma = np.zeros_like(marks.array[:, 0])
    sarcoma[rows.round().astype(int), columns.round().astype(int)] = True
    sarcoma, marked = ndimage.binary_closing(sarcoma), marks.array[:, 0]
    assert marked[sarcoma].mean() > 0.5
    assert not (marked & ~ndimage.binary_dilation(sarcoma, iterations=5)).any()


def evaluated_on(task, rows, out, data, columns):
    """On the first patients, each of whom is given the cells that `rows` makes of their labels."""
    with (data / "mips/cohort.csv").open() as file:
        cases = zip(csv.DictReader(file), rows, strict=False)
        lines = [
            f"{case['id']},{data / 'mips' / case['image']},2.036,{case['pixel_height_mm']},"
            + cells.format(**case)
            for case, cells in cases
        ]
    header = f"id,image,pixel_width_mm,pixel_height_mm,{columns}"
    (out / "t.csv").write_text("\n".join([header, *lines]), "utf-8")
    assert run("evaluate", task, out / "t.csv", "--out", out).status == 0
    assert figures_not_stored(out) == []
    return json.loads((out / "metrics.json").read_text()), (out / "evaluation.html").read_text()


def test_a_check_that_never_ran_has_no_figure(data, tmp_path):
    rows = ["{sex},70"] * 6 + [",70"] * 2
    metrics, page = evaluated_on("identity", rows, tmp_path, data, "sex,weight")
    absent = {key for key, figure in metrics["alerts"].items() if figure is None}
    assert absent == {"false_alerts_by_age", "false_alerts_by_weight", "swaps_caught_with_weight"}
    assert metrics["alerts"]["false_alerts"]["patients"] == 6
    assert "Weight was checked in nobody. The model was not trained on weight." in page
    assert "Age was checked in nobody. The cohort does not record it." in page
    by_image = metrics["accuracy"]["sex_right_by_image"]
    assert (by_image["value"], by_image["low"]) == pytest.approx((1, 6 / (6 + 1.96**2)), abs=1e-4)


def test_a_cohort_with_no_records_says_why_it_has_no_figures(data, tmp_path):
    metrics, page = evaluated_on("identity", [""] * 2, tmp_path, data, "sex")
    assert [key for key, figure in metrics["alerts"].items() if figure] == ["undetermined"]
    assert page.count("No adult has both") == 3


def test_diagnoses_in_other_words(data, tmp_path):
    rows = ["No tumour", "normal", "Hodgkin lymphoma", "No lung cancer", ""]
    metrics, page = evaluated_on("triage", rows, tmp_path, data, "diagnosis")
    assert (metrics["flagged"]["negative"]["patients"], metrics["roc_area"]) == (2, None)
    assert "Flagged: Hodgkin lymphoma" in page
    assert "No diagnosis reads as lung cancer" in page
    metrics, _ = evaluated_on("triage", ["NSCLC", "Lung Ca.", "NED"], tmp_path, data, "diagnosis")
    assert metrics["flagged"]["lung_cancer"]["patients"] == 2
