"""`photopeak compare` and `photopeak.compare`, from files to the page."""

import json
import re
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

import photopeak
from photopeak.errors import RefusalError
from photopeak.follow_up import Comparison, SamePatient
from photopeak.imaging import Grid, Volume, resample, write_nifti
from photopeak.pseudonyms import make_key
from photopeak.reporting import COMPARISON_COLUMNS, comparison_lines, comparison_row
from photopeak.reporting.comparison.page import comparison_html
from photopeak.simulation import PLANTED
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images, write_dicom
from tests.follow_up.phantoms import LEFT, LOW, Ball, compared, timepoint
from tests.support import edited, run, save

LATER = Visit(scanned=datetime(2026, 6, 20, 9, 0))
COUCH_MM = (10, -15, 200)


def moved(volume, array=None):
    affine = volume.grid.affine.copy()
    affine[:3, 3] += COUCH_MM
    return Volume(volume.array if array is None else array, Grid(volume.grid.shape, affine))


def tumours(pet):
    near = [pet.grid.distances_mm(np.array(m.centre_lps_mm)) < 0.7 * m.diameter_mm for m in PLANTED]
    return ((near[0] + 2 * near[1]) * (pet.array > 2.5)).astype(np.uint8)


def halved(pet):
    return moved(pet, np.where(tumours(pet), pet.array / 2, pet.array))


@pytest.fixture(scope="module")
def coarse(demo):
    return resample(demo.pet, Grid.axial(*demo.pet.grid.bounds_mm, (6, 6, 12)))


@pytest.fixture(scope="module")
def files(coarse, tmp_path_factory):
    """The demo's patient, whose tumours fall to half. Without a CT, nothing needs a network."""
    folder, mask = tmp_path_factory.mktemp("pair"), tumours(coarse)
    second = list(pet_images(halved(coarse), LATER))
    for name, images in {
        "first": pet_images(coarse, Visit()),
        "second": second,
        "psma": edited(second, Radiopharmaceutical="PSMA-1007"),
        "weightless": edited(second, PatientWeight=None),
    }.items():
        save(folder / name, images)
    write_nifti(coarse.with_array(mask), folder / "first.nii.gz")
    write_nifti(moved(coarse, mask), folder / "second.nii.gz")
    return folder


def with_masks(files, prior, current, *more, masks=("first", "second")):
    first, second = (files / f"{name}.nii.gz" for name in masks)
    arguments = (files / prior, files / current, "--prior-mask", first, "--current-mask", second)
    return run("compare", *arguments, *more)


def test_a_patient_whose_tumours_halve_has_a_partial_response(demo, demo_folder, tmp_path):
    write_dicom(halved(demo.pet), moved(demo.ct), tmp_path / "later", replace(LATER, height_cm=0))
    options = ("--out", tmp_path, "--current-height", 168, "--volumes")
    done = run("compare", demo_folder, tmp_path / "later", *options)
    assert done.out.startswith("PERCIST: partial metabolic response (PMR)."), done
    stored = json.loads((tmp_path / "comparison.json").read_text("utf-8"))
    assert (stored["schema_version"], stored["response"]) == (1, "PMR")
    assert (stored["quantity"], stored["interval_days"]) == ("SULpeak", 98)
    assert stored["same_patient"]["verdict"] == "consistent"
    assert (len(stored["pairs"]), stored["new"], stored["resolved"]) == (2, [], [])
    for pair in stored["pairs"]:
        assert pair["peak"]["percent"] == pytest.approx(-50, abs=3)
        apart = np.subtract(*(pair[role][0]["peak_lps_mm"] for role in ("current", "prior")))
        assert apart == pytest.approx(COUCH_MM, abs=0.1)
    assert json.loads(Comparison.load(tmp_path / "comparison.json").model_dump_json()) == stored
    page = (tmp_path / "comparison.html").read_text("utf-8")
    assert page.count('aria-label="Axial view') == 4
    assert all((tmp_path / link).is_file() for link in re.findall(r'href="(\w+/[\w.]+)"', page))
    assert (tmp_path / "prior/suv.nii.gz").is_file()


def test_masks_need_no_ct_and_a_second_run_replaces_the_first(files, tmp_path):
    for smooth in (6, 0):
        done = with_masks(files, "first", "second", "--out", tmp_path, "--smooth", smooth)
        assert done.status == 0, done
        assert photopeak.Result.load(tmp_path / "current/result.json").settings.smooth_mm == smooth
    comparison = Comparison.load(tmp_path / "comparison.json")
    assert [one.tlg_g.percent for one in comparison.pairs] == pytest.approx([-50, -50], abs=0.1)
    assert (comparison.response, comparison.category) == ("undetermined", "PMR")


def test_pseudonymised_outputs_hold_no_name_id_or_date_and_keep_the_interval(files, tmp_path):
    make_key(key := tmp_path / "key")
    done = with_masks(files, "first", "second", "--out", tmp_path / "out", "--pseudonymise", key)
    assert done.status == 0, done
    texts = [path for path in (tmp_path / "out").rglob("*") if path.suffix in (".html", ".json")]
    assert len(texts) >= 6
    for path in texts:
        assert not re.search("SIMULATED-1|Simulated, P|2026-0[36]-(14|20)", path.read_text("utf-8"))
    assert Comparison.load(tmp_path / "out/comparison.json").interval_days == 98


def test_studies_that_name_nobody_get_one_pseudonym(coarse, files, tmp_path):
    make_key(tmp_path / "key")
    for name, pet in (("a", coarse), ("b", moved(coarse, 1.1 * coarse.array))):
        (tmp_path / name).mkdir()
        write_nifti(pet, tmp_path / name / "suv.nii.gz")
    masks = {"prior_mask": files / "first.nii.gz", "current_mask": files / "second.nii.gz"}
    both = photopeak.compare(tmp_path / "a", tmp_path / "b", pseudonymise=tmp_path / "key", **masks)
    assert both.prior.study.patient_id == both.current.study.patient_id != ""
    assert both.category == "SMD"


@pytest.mark.parametrize(
    ("prior", "current", "masks", "words"),
    [
        ("second", "first", ("second", "first"), "wrong order: the prior is of 2026-06-20"),
        (
            "first",
            "first",
            ("first", "first"),
            "photopeak: The prior and the current .* same study",
        ),
        ("first", "psma", ("first", "second"), "different tracers: FDG, then PSMA-1007"),
        ("first", "weightless", ("first", "second"), "The current study: .*--current-weight"),
        ("first", "secnod", ("first", "second"), "The current study, .*secnod, does not exist"),
    ],
)
def test_what_cannot_be_compared_gets_a_clear_message(
    files, tmp_path, prior, current, masks, words
):
    done = with_masks(files, prior, current, "--out", tmp_path / "out", masks=masks)
    assert done.status == 2
    assert re.search(words, done.err), done.err
    assert not list(tmp_path.rglob("comparison.*"))


def test_another_tracer_without_a_mask_is_said_to_be_one(coarse, files, tmp_path):
    pet = edited(list(pet_images(coarse, Visit())), Radiopharmaceutical="PSMA-1007")
    save(tmp_path, pet, ct_images(coarse, Visit()))
    with pytest.raises(RefusalError, match=r"The prior study: .*different tracers") as refusal:
        photopeak.compare(tmp_path, files / "second")
    assert refusal.value.field == "prior_options.tracer"


def test_an_implausible_value_is_blamed_on_its_own_option(files):
    assert "--prior-height" in with_masks(files, "first", "second", "--prior-height", 1.7).err


def test_studies_that_share_no_part_of_the_body_are_refused(files, tmp_path):
    grid = Grid.axial((-120, -60, -900), (120, 60, -700), 8)
    x, y, _ = grid.coordinates_mm()
    legs = np.broadcast_to(np.hypot(np.abs(x) - 70, y) < 40, grid.shape)
    mask = grid.distances_mm(np.array([70, 0, -800])) < 15
    save(tmp_path / "legs", pet_images(Volume(0.6 * legs + 8 * mask + 0.01, grid), LATER))
    write_nifti(Volume(mask.astype(np.uint8), grid), tmp_path / "legs.nii.gz")
    masks = {"prior_mask": files / "first.nii.gz", "current_mask": tmp_path / "legs.nii.gz"}
    with pytest.raises(RefusalError, match="do not overlap"):
        photopeak.compare(files / "first", tmp_path / "legs", **masks)


def test_a_comparison_from_the_future_is_refused_by_name(tmp_path):
    (tmp_path / "comparison.json").write_text('{"schema_version": 2}')
    with pytest.raises(RefusalError) as refusal:
        Comparison.load(tmp_path / "comparison.json")
    assert refusal.value.code == "too_new"


BEFORE = [Ball(10), Ball(6, LOW)]
AFTER = [Ball(4), Ball(7, LEFT, status="review", site="liver")]


def test_the_text_leads_with_what_could_be_progression():
    lines = comparison_lines(compared(BEFORE, AFTER))
    assert lines[0] == "PERCIST: response undetermined, and progression is possible."
    assert lines[1] == "New foci await a reader: #2 (liver, right side)."
    fates = [line.split(":")[0] for line in lines if re.match(r"\w+: (lesion|focus)", line)]
    assert fates == ["New", "Paired", "Resolved"]
    assert "none is new" not in " ".join(lines).lower()


def test_another_patient_is_an_identity_alert():
    other = SamePatient(verdict="mismatch", reason="Unlike.")
    assert comparison_lines(compared(BEFORE, [], same=other))[0].startswith("Identity alert")


def test_a_row_has_the_figures_or_nothing():
    row, empty = comparison_row(compared(BEFORE, AFTER)), comparison_row(compared([], []))
    assert tuple(row) == tuple(empty) == COMPARISON_COLUMNS
    assert (row["target_peak_percent"], row["new_foci"], row["resolved_lesions"]) == (-60, 1, 1)
    assert (empty["target_peak_percent"], empty["tlg_g_prior"]) == (None, None)


@pytest.mark.parametrize(("before", "after"), [(BEFORE, AFTER), ([], [])])
def test_the_page_stands_alone_and_a_headers_text_stays_text(before, after):
    text = '</title><script>alert("x")</script>'
    now = {"patient_name": text, "scanner": text, "bottom_mm": -40}
    comparison = compared(before, after, now=now)
    page = comparison_html(comparison, timepoint(before), timepoint(after, later=True, **now))
    assert not re.search(r"https?:|src=|<script>alert", page)
    assert page.count("not a medical device") == page.count("Not met") == 1
    assert ("does not cover this place" in page) == bool(before)


def test_two_studies_of_another_tracer_get_figures_but_no_percist(files):
    masks = {"prior_mask": files / "first.nii.gz", "current_mask": files / "second.nii.gz"}
    options = photopeak.ReadOptions(tracer="PSMA-1007")
    both = photopeak.compare(files / "first", files / "second", options=options, **masks)
    assert (both.response, both.reasons[0].code) == ("undetermined", "not_fdg")
    assert both.tlg_g.percent == pytest.approx(-50, abs=0.1)


def test_the_page_keeps_the_capitals_in_a_place():
    comparison = compared([], [Ball(7)])
    new = comparison.new[0].model_copy(update={"location": "segment IVa"})
    comparison = comparison.model_copy(update={"new": (new,)})
    page = comparison_html(comparison, timepoint([]), timepoint([Ball(7)], later=True))
    assert page.count("Segment IVa") == 2
