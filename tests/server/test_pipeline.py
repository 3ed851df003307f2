import io
import json
import os
import time
import zipfile
from unittest.mock import patch

import pytest
from pydicom import dcmread

from photopeak.errors import RefusalError
from photopeak.findings.result import Result
from photopeak.imaging import read_chosen_study
from photopeak.reporting.outputs import OUTPUTS
from photopeak.server.jobs.worker import Analyser, JobError
from photopeak.simulation.dicom_export import Visit
from tests.server.harness import Site, zipped
from tests.support import as_new_series, edited, phantom_images


@pytest.fixture
def reading_only():
    """For tests of what is chosen: the study is refused with the name of its PET."""

    def name_the_pet(study, *_arguments, **_options):
        raise RefusalError(study.info.pet_series, "")

    with patch("photopeak.pipeline.analyse_study", name_the_pet):
        yield


def test_a_study_gets_all_its_outputs_under_the_data_folder(site):
    (path,) = site.data.rglob("result.json")
    assert {*OUTPUTS, "seg.dcm", "sr.dcm", "rtstruct.dcm"} <= set(os.listdir(path.parent))
    assert Result.load(path).study.patient_id == site.study()["patient_id"] == "SIMULATED-1"


def test_a_study_is_left_until_it_has_gone_quiet(tmp_path):
    site = Site(tmp_path, analysis={"settle_seconds": 1000})
    site.receive(*phantom_images())
    assert not site.queue.step()
    with patch("time.time", return_value=time.time() + 1001):
        assert site.queue.step()


def test_repeated_and_irrelevant_images_leave_a_sign_off_standing(site, small_study):
    pet, ct = small_study
    site.sign_off()
    site.receive(map(dcmread, site.data.glob("studies/*/version-1/*.dcm")))
    assert site.study()["state"] == "done"
    twin = as_new_series(pet, 7, PatientName="Another^Name")
    site.receive(pet[:5], ct[:5], twin)
    site.work()
    study = site.study()
    assert (study["version"], study["category"], len(study["series"])) == (1, "signed", 3)
    assert study["patient_name"] == "Simulated, Patient"
    assert [one["images"] for one in study["series"]] == [len(ct), len(pet), len(pet)]


@pytest.mark.parametrize(
    ("changes", "message", "recorded"),
    [
        ({"PatientWeight": 90}, "equally suitable", "90 kg"),
        ({"PatientID": "OTHER"}, "2 patients", "OTHER"),
    ],
)
def test_a_late_pet_that_contradicts_the_signed_one_goes_to_a_reader(
    changes, message, recorded, site, small_study
):
    site.sign_off()
    site.receive(as_new_series(small_study[0][::4], 7, **changes))
    site.work()
    study = site.study()
    assert (study["category"], study["version"]) == ("problem", 1)
    assert message in study["message"]
    assert [recorded in one["recorded"] for one in study["series"]] == [False, False, True]


def test_a_changed_image_voids_the_sign_off_and_the_old_version_is_kept(site, small_study):
    old_path, signed = site.version_path, site.sign_off()
    site.work()
    site.receive(edited(small_study[0], PatientWeight=90))
    site.work()
    study = site.study()
    assert (study["version"], study["result"]["signature"]) == (2, None)
    assert [one["is_superseded"] for one in study["exports"]] == [True]
    assert "voided the sign-off" in [entry["action"] for entry in study["audit"]]
    (path,) = site.data.rglob("result.json")
    suv_max = signed["findings"][0]["measured"]["suv_max"]
    assert Result.load(path).lesions[0].suv_max == pytest.approx(suv_max * 90 / 72, rel=1e-3)

    assert site.call("GET", old_path) == signed
    old = zipfile.ZipFile(site.data / "studies" / study["id"] / "version-1.zip")
    assert json.loads(old.read(f"signed-{signed['revision']}/reviewed.json")) == signed
    late = site.client.put(f"/api{old_path}/findings/1/verdict", json={"verdict": "rejected"})
    assert late.status_code == 409


def test_nothing_is_signed_while_new_images_are_unexamined(site, small_study):
    revision = site.resolve()["revision"]
    site.receive(edited(small_study[0][:1], ImageComments="Sent again"))
    refused = site.client.put(f"/api{site.version_path}/signature", json={"revision": revision})
    assert refused.status_code == 409


@pytest.mark.usefixtures("reading_only")
def test_an_analysis_that_images_overtake_is_thrown_away(empty_site):
    pet, ct = phantom_images()
    empty_site.receive(pet[:-1], ct)

    def read_then_receive(*arguments):
        study = read_chosen_study(*arguments)
        empty_site.receive(pet[-1:])
        return study

    with patch("photopeak.server.jobs.work.read_chosen_study", read_then_receive):
        empty_site.queue.step()
    assert empty_site.study()["state"] == "receiving"
    empty_site.work()
    assert [one["images"] for one in empty_site.study()["series"]] == [len(ct), len(pet)]


@pytest.mark.usefixtures("reading_only")
def test_a_study_waits_for_its_ct_even_one_filed_as_another_study(empty_site):
    pet, ct = phantom_images()
    empty_site.receive(pet)
    empty_site.work()
    study = empty_site.study()
    assert study["state"] == "waiting"
    assert study["message"].startswith("The study has no CT series. Send")
    with patch("time.time", return_value=time.time() + 31 * 60):
        empty_site.work()
    assert empty_site.study()["category"] == "problem"
    empty_site.receive(edited(ct, StudyInstanceUID="1.2.3"))
    empty_site.work()
    assert "PET AC" in empty_site.study()["message"]


@pytest.mark.usefixtures("reading_only")
def test_a_diagnostic_ct_that_comes_first_does_not_block_the_pet_ct(empty_site):
    pet, ct = phantom_images()
    empty_site.receive(as_new_series(ct, 7, StudyInstanceUID="1.2.3"), pet, ct)
    empty_site.work()
    assert "PET AC" in empty_site.study()["message"]


def test_a_ct_of_another_patient_is_reported_at_once(empty_site):
    pet, ct = phantom_images()
    empty_site.receive(pet, edited(ct, PatientID="OTHER"))
    empty_site.work()
    assert empty_site.study()["category"] == "problem"


@pytest.mark.usefixtures("reading_only")
def test_site_rules_settle_a_tie_and_a_reader_overrides_them(tmp_path):
    pet, ct = phantom_images()
    earl = as_new_series(pet, 7, SeriesDescription="PET WB earl2")
    site = Site(tmp_path)
    site.receive(pet, earl, ct)
    site.work()
    assert site.study()["message"].endswith("choose it in the field PET series.")

    site = Site(tmp_path, analysis={"prefer_pet": ["*Q.Clear*", "*EARL*", "*AC"]})
    for corrections, chosen in (({}, "earl2"), ({"pet_series": "2"}, "PET AC")):
        site.call("POST", f"/studies/{site.study()['id']}/analyses", corrections)
        site.work()
        assert chosen in site.study()["message"]
    assert site.study()["series"][-1]["passed_over"] == "a reader chose another"


def test_the_worklist_order_and_search(site):
    def study_of(name, **values):
        series = phantom_images(Visit(patient_id=name))
        labels = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": f"{name}^Zoë"}
        return [edited(series[0], **labels, **values), edited(series[1], **labels)]

    psma, ct = study_of("Psma", Radiopharmaceutical="PSMA-1007")
    site.receive(psma, as_new_series(psma, 7), ct)  # Nobody need settle this tie.
    site.receive(*study_of("Weightless", PatientWeight=None))
    site.receive(study_of("Waits")[0])
    site.work()
    order = [row["category"] for row in site.studies()]
    assert order == ["identity", "problem", "in_progress", "not_applicable"]
    (weightless,) = site.studies(search="zoe, WEIGHT")
    assert weightless["message"].endswith("Supply it with the field Weight, in kg.")
    assert site.studies(search="%") == site.studies(search="' OR 1 --") == []
    assert [row["category"] for row in site.studies(offset=1, limit=2)] == order[1:3]


@pytest.mark.usefixtures("reading_only")
def test_a_failed_study_says_so_and_holds_up_no_other(empty_site):
    empty_site.receive(*phantom_images())
    with patch.object(empty_site.queue.worker, "run", side_effect=JobError("It died.")):
        empty_site.work()
    empty_site.receive(*phantom_images(Visit(patient_id="NEXT")))
    empty_site.work()
    assert [row["state"] for row in empty_site.studies()] == ["refused", "failed"]


def test_the_worker_outlives_a_crash_and_a_hang():
    worker = Analyser(None, limit_s=180)
    try:
        with pytest.raises(JobError, match="died"):
            worker.run(os.abort)
        assert worker.run(os.getpid) == worker.run(os.getpid) != os.getpid()
        worker._limit_s = 0.1
        with pytest.raises(JobError, match="stopped"):
            worker.run(time.sleep, 100)
    finally:
        worker.stop()
    with pytest.raises(SystemExit):  # Stopping the server must not count as a study's failure.
        worker.run(os.getpid)


def test_a_zip_is_taken_whole_or_not_at_all(empty_site):
    pet, ct = phantom_images()
    no_images = io.BytesIO()
    with zipfile.ZipFile(no_images, "w") as archive:
        archive.writestr("notes.txt", "hello")
    damaged = zipped(pet + edited(ct, PixelData=None))
    for content in (b"", b"not a zip", no_images.getvalue(), zipped(pet)[:-100], damaged):
        refused = empty_site.client.post("/api/studies", content=content)
        assert (refused.status_code, set(refused.json())) == (
            422,
            {"cause", "remedy", "code", "field"},
        )
    assert empty_site.studies() == []
    two = pet + ct + phantom_images(Visit(patient_id="OTHER"))[0]
    assert len(empty_site.call("POST", "/studies", content=zipped(two))["studies"]) == 2


def test_deleting_leaves_no_trace_of_the_patient(site):
    site.sign_off()
    site.call("DELETE", f"/studies/{site.study()['id']}")
    assert site.studies() == []
    files = (path for path in site.data.rglob("*") if path.is_file())
    assert not [path for path in files if b"simulated" in path.read_bytes().lower()]
    last = site.call("GET", "/audit")[-1]
    assert (last["user"], last["action"]) == ("admin", "deleted")


def test_deleting_by_age_spares_new_studies_and_undelivered_results(site):
    site.sign_off()
    with patch("time.time", return_value=time.time() + 10 * 86_400):
        assert site.call("DELETE", "/studies?older_than_days=9") == {"count": 0}
        site.work()
        site.receive(*phantom_images(Visit(patient_id="NEW")))
        site.work()
        assert site.call("DELETE", "/studies?older_than_days=11") == {"count": 0}
        assert site.call("DELETE", "/studies?older_than_days=9") == {"count": 1}
    assert site.study()["patient_id"] == "NEW"
    assert len(list(site.data.glob("studies/*"))) == 1
