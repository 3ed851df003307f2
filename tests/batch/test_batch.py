import errno
import os
import shutil

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

import photopeak
from photopeak.batch.finding import studies_in
from photopeak.batch.given import StudyNames, read_overrides
from photopeak.batch.jobs import Plan, run_job
from photopeak.batch.pools import WorkerDiedError, open_pool
from photopeak.batch.studies import StudyJob
from photopeak.imaging import find_annotations
from photopeak.imaging.nifti import read_nifti, write_nifti
from photopeak.models.store import open_models
from photopeak.simulation import PLANTED
from tests.batch.conftest import FORMULA, HERE, studies, table
from tests.support import phantom, run

pytestmark = pytest.mark.usefixtures("in_process")


def test_every_study_has_a_row_that_agrees_with_analyze(first_batch):
    out = first_batch / "out"
    rows, alone = studies(out), photopeak.analyze(first_batch / "archive" / "a")
    statuses = {"A": "done", f"'{FORMULA}": "done", "NO-WEIGHT": "refused", "NO-CT": "refused"}
    assert {patient: row["status"] for patient, row in rows.items()} == statuses
    assert float(rows["A"]["total_tlg_g"]) == pytest.approx(alone.totals.tlg_g, rel=1e-4)
    assert (rows["A"]["date"], rows["A"]["uptake_minutes"]) == ("2026-03-14", "60.0")
    assert "PatientWeight" in rows["NO-WEIGHT"]["reason"]
    assert "'weight' in the overrides table" in rows["NO-WEIGHT"]["reason"]
    assert (rows["NO-WEIGHT"]["total_tlg_g"], rows["NO-WEIGHT"]["source"]) == ("", "c.zip")
    lesions = [row for row in table(out / "lesions.csv") if row["patient_id"] == "A"]
    assert [row["side"] for row in lesions] == ["right", "left"]
    index = (out / "index.html").read_text("utf-8")
    assert f'href="{rows["A"]["outputs"]}/report.html"' in index
    assert (out / rows["A"]["outputs"] / "report.html").exists()
    assert "<b>" not in index
    assert "2026-03-14 10:30" in index


def test_only_what_changed_or_was_left_unfinished_is_redone(folders):
    archive, out = folders
    before, rows = (out / "studies.csv").read_text(), studies(out)
    assert photopeak.analyze_archive(archive, out).unchanged == 4
    (out / rows[f"'{FORMULA}"]["outputs"] / "report.html").unlink()
    (out / "studies.csv").unlink()
    os.utime(archive / "c.zip", (0, 0))
    assert photopeak.analyze_archive(archive, out).unchanged == 2
    assert (out / "studies.csv").read_text() == before


def test_a_study_that_is_now_refused_keeps_no_old_numbers_and_loses_no_edit(folders):
    archive, out = folders
    folder = out / studies(out)["A"]["outputs"]
    (folder / "lesions.nii.gz").write_bytes(b"edited in place")
    damaged = archive / "a" / "0-030"
    damaged.write_bytes(damaged.read_bytes()[:-99])
    assert run("batch", archive, "--out", out).out.startswith("1 done, 3 refused, 0 failed; 3 unch")
    assert "a/0-030 is damaged" in studies(out)["A"]["reason"]
    assert [path.read_bytes() for path in folder.glob("lesions*")] == [b"edited in place"]


def test_overrides_and_edited_masks(folders, tmp_path):
    archive, out = folders
    before = studies(out)["A"]
    (tmp_path / "o.csv").write_text("Patient ID;Weight (lb);PET series\nNO-WEIGHT;198,42;2,0")
    mask = read_nifti(out / before["outputs"] / "lesions.nii.gz")
    drawn = mask.array == 1
    drawn[np.argwhere(drawn)[:, 0].mean().astype(int) :] = False
    (tmp_path / "masks").mkdir()
    write_nifti(mask.with_array(drawn.astype(np.uint8)), tmp_path / "masks" / "A.nii.gz")
    given = {"overrides": tmp_path / "o.csv", "masks": tmp_path / "masks"}
    assert photopeak.analyze_archive(archive, out, **given).unchanged == 2
    rows = studies(out)
    # 90 kg is 1.25 times the simulated weight of 72 kg.
    liver_suv = float(rows["NO-WEIGHT"]["liver_suv_mean"])
    assert liver_suv == pytest.approx(1.25 * float(before["liver_suv_mean"]), rel=1e-2)
    index = (out / "index.html").read_text("utf-8")
    assert ("Overrides: weight 90.0018 kg; pet series 2." in index, "edited mask" in index) == (
        True,
        True,
    )
    assert (rows["A"]["delineation"], rows["A"]["lesions"]) == ("edited mask", "1")
    assert float(rows["A"]["total_volume_ml"]) == pytest.approx(drawn.sum() * 0.5**3)


def test_overrides_as_a_spreadsheet_holds_them(first_batch, tmp_path):
    studies = studies_in(first_batch / "archive", HERE)
    # Day 46095 of Excel's calendar is 14 March 2026, and 0.375 of a day is nine hours.
    lines = [
        "patient,date,weight,injection time,uptake,age,sex,dose (kBq)",
        "A,46095,82.5 kg,0.375,",
        "NO-CT,,,,75 min,61.0,Female,250000",
    ]
    (tmp_path / "o.csv").write_text("\n".join(lines))
    read = read_overrides(tmp_path / "o.csv", StudyNames(studies))
    assert {one.study.info.patient_id: one.options for one in read.values()} == {
        "A": photopeak.ReadOptions(weight_kg=82.5, injection_time="09:00:00"),
        "NO-CT": photopeak.ReadOptions(uptake_minutes=75, age_years=61, sex="F", dose_mbq=250),
    }


def test_a_batch_into_the_project_folder_spares_what_is_there(first_batch, tmp_path):
    uid = studies(first_batch / "out")["A"]["study_uid"]
    folder = shutil.copytree(first_batch / "archive" / "a", tmp_path / "studies" / uid)
    staying, moving = [folder / "seg.dcm"], [folder / "lesions.nii.gz", tmp_path / "studies.csv"]
    for path in staying + moving:
        path.write_bytes(b"the user's own")
    with pytest.warns(photopeak.SetAsideWarning) as caught:
        photopeak.analyze_archive(tmp_path / "studies", tmp_path)
    assert [warning.message.path for warning in caught] == moving
    for path in staying + [warning.message.kept_as for warning in caught]:
        assert path.read_bytes() == b"the user's own"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("patient,weight\nNOBODY,70", "line 2: it fits none"),
        ("patient,date,weight\nA,2020-01-01,70", "line 2: it fits none"),
        ("patient,weight\nA,70\nA,71", "line 3: an earlier row"),
        ("patient,weight\nA,7000", "line 2: Weight 7000 is not plausible. Give 'weight' in kg"),
        ("patient,weight (stone)\nA,11", "unit that is not known"),
        ("patient,dose,wieght\nA,200,70", "'wieght', which would go unused"),
    ],
)
def test_a_bad_override_is_refused_before_any_work(first_batch, tmp_path, text, cause):
    (tmp_path / "o.csv").write_text(text)
    options = ("--out", tmp_path / "out", "--overrides", tmp_path / "o.csv")
    refused = run("batch", first_batch / "archive", *options)
    assert (refused.status, cause in refused.err, (tmp_path / "out").exists()) == (2, True, False)


def test_masks_among_the_outputs_and_an_empty_archive_are_refused(first_batch, tmp_path):
    archive, out = first_batch / "archive", first_batch / "out"
    assert "among the outputs" in run("batch", archive, "--out", out, "--masks", out).err
    assert "no PET or CT" in run("batch", tmp_path, "--out", tmp_path / "out").err


def test_an_identity_audit_needs_no_weight_or_ct_and_spares_earlier_results(first_batch, tmp_path):
    archive, out = first_batch / "archive", tmp_path
    assert (
        "full batch" in run("batch", archive, "--out", first_batch / "out", "--identity-only").err
    )
    assert photopeak.analyze_archive(archive, out, identity_only=True).done == 4
    rows = studies(out)
    assert {row["identity_verdict"] for row in rows.values()} == {"consistent", "undetermined"}
    assert (rows["A"]["weight_recorded"], rows["A"]["total_tlg_g"]) == ("72.0", "")


def test_a_study_that_could_not_be_written_is_tried_again(folders, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    archive, out = folders
    (study,) = (one for one in studies_in(archive, HERE) if one.info.patient_id == "A")
    job = StudyJob(
        Plan(archive=archive, out=out, models=open_models(), versions=open_models().versions), study
    )
    monkeypatch.setattr("photopeak.reporting.outputs.write_nifti", full)
    run_job(job)
    assert (job.stored_entry().status, job.current_entry()) == ("failed", None)


def test_a_task_that_kills_its_process_costs_no_other_task():
    sources = ["1 + 1", "__import__('os')._exit(9)", "2 + 2", "3 + 3"]
    with open_pool(None, 2) as pool:
        answers = dict(pool.run(eval, sources))
    assert isinstance(answers.pop(sources[1]), WorkerDiedError)
    assert sorted(answers.values()) == [2, 4, 6]


def test_the_table_tells_a_scans_quality_and_the_whole_bodys_burden(first_batch):
    out = first_batch / "out"
    row = studies(out)["A"]
    own = [
        [one for one in table(out / name) if one["patient_id"] == "A"]
        for name in ("lesions.csv", "review_foci.csv")
    ]
    assert [row[name] for name in ("dose_mbq", "voxel_x_mm", "smooth_mm")] == [
        "280.0",
        "5.0",
        "0.0",
    ]
    assert float(row["suv_max"]) == max(float(one["suv_max"]) for one in own[0])
    whole_ml = sum(float(one["volume_ml"]) for one in own[0] + own[1])
    assert float(row["whole_body_volume_ml"]) == pytest.approx(whole_ml, abs=0.01)
    planted_mm = np.linalg.norm(np.subtract(*(one.centre_lps_mm for one in PLANTED)))
    assert float(row["dmax_mm"]) == pytest.approx(planted_mm, abs=5)
    noise = 100 * float(row["liver_suv_sd"]) / float(row["liver_suv_mean"])
    assert float(row["liver_noise_percent"]) == pytest.approx(noise, rel=0.02)


def test_nifti_studies_with_masks_of_any_format_and_no_ct(tmp_path):
    """The archive is its own folder of masks, as autoPET's is."""
    pet, archive = phantom()[0], tmp_path / "archive"
    drawn = np.zeros(pet.grid.shape, np.uint8)
    drawn[2:5, 3:7, 4:9] = 7
    for case in ("P1", "psma_2", "no mask"):
        (archive / case).mkdir(parents=True)
        write_nifti(
            pet.with_array(np.where(drawn, 8, 1).astype("f4")), archive / case / "SUV.nii.gz"
        )
    write_nifti(pet.with_array(drawn), archive / "P1" / "SEG.nii.gz")
    sitk.WriteImage(sitk.ReadImage(archive / "P1" / "SEG.nii.gz"), archive / "psma_2_mask.mhd")
    assert (
        photopeak.analyze_archive(archive, archive / "out", masks=archive, volumes=True).done == 2
    )
    rows = studies(archive / "out")
    for row in (rows["P1"], rows["psma_2"]):  # 60 voxels of 0.08 mL, at SUV 8.
        assert (row["total_volume_ml"], row["total_tlg_g"]) == ("4.8", "38.4")
        unknown = ("total_tlg_g_lung", "review_foci", "dismissed", "whole_body_tlg_g")
        assert {row[name] for name in unknown} == {""}
        assert (archive / "out" / row["outputs"] / "suv.nii.gz").exists()
    assert (rows["psma_2"]["tracer"], "no CT" in rows["no mask"]["reason"]) == ("PSMA", True)
    (archive / "psma_2_mask.raw").write_bytes(np.roll(drawn, 1, 0).tobytes())
    counts = photopeak.analyze_archive(archive, archive / "out", masks=archive, volumes=True)
    assert (counts.done, counts.refused, counts.unchanged) == (2, 1, 2)


def test_a_dicom_mask_finds_its_study_by_its_header(data, tmp_path):
    archive = data / "whole-body-pet"
    photopeak.analyze_archive(archive, tmp_path, masks=archive, smooth_mm=6)
    (row,) = table(tmp_path / "studies.csv")
    (mask,) = (one.path for one in find_annotations(archive, ()))
    alone = photopeak.measure(archive, mask, smooth_mm=6)
    assert float(row["total_tlg_g"]) == pytest.approx(alone.totals.tlg_g, abs=1e-3)
    assert (row["smooth_mm"], alone.totals.tlg_g > 0) == ("6.0", True)
