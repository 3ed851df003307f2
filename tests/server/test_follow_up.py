"""A study and its prior: the response, a reader's corrections, and a prior that changes."""

import json
import time
from dataclasses import dataclass
from unittest.mock import patch

import pytest
from pydicom import dcmread

from photopeak.findings import Result
from photopeak.follow_up import SamePatient
from photopeak.server.storage import deletion
from photopeak.server.storage.versions import Version
from tests.reporting.dicom.reading_back import items, validation_errors
from tests.server.harness import MISSED_MM, MOVED_MM, Site, copy_of, scripted_analysis
from tests.server.readers import Colleague, scripted

STRANGER = SamePatient(verdict="mismatch", reason="The lungs differ.")


@dataclass
class Patient:
    """Each study has lesion 1, focus 2 and an identity alert. The prior is signed."""

    site: Site
    then: str
    now: str

    def __post_init__(self):
        self.path, self.prior_path = (self.site.path_of(one) for one in (self.now, self.then))

    @property
    def study(self):
        return self.site.study(self.now)

    @property
    def fates(self):
        fates = self.study["fates"]["findings"]
        return sorted((one["kind"], one["prior"], one["current"]) for one in fates)

    def sign(self):
        self.site.sign_off(self.now)
        self.site.work()
        return max(
            self.site.data.glob(f"studies/{self.now}/*/signed-*"),
            key=lambda one: one.stat().st_mtime,
        )

    def realign(self, same_patient):
        with self.site.store.writing() as database:
            database.execute("UPDATE alignments SET due_at = 0")
        with patch("photopeak.server.jobs.work.check_same_patient", return_value=same_patient):
            self.site.work()


@pytest.fixture(scope="module")
def followed_once(analysed_once, earlier_study, tmp_path_factory):
    """The prior comes last, as it does from an archive."""
    site = Site(copy_of(analysed_once, tmp_path_factory.mktemp("followed") / "data"))
    site.receive(*earlier_study)
    with patch("photopeak.pipeline.analyse_study", scripted_analysis):
        site.work()
    then, now = (one["id"] for one in sorted(site.studies(), key=lambda one: one["date"]))
    site.call("PUT", f"{site.path_of(then)}/findings/2/verdict", {"verdict": "accepted"})
    site.sign_off(then)
    site.work()
    return site.data, then, now


@pytest.fixture
def patient(followed_once, tmp_path):
    data, then, now = followed_once
    return Patient(Site(copy_of(data, tmp_path / "data")), then, now)


def tracking_uids(folder):
    return [one.TrackingUID for one in dcmread(folder / "seg.dcm").SegmentSequence]


def test_the_signed_report_and_sr_carry_the_response_and_the_priors_tracking_uids(patient):
    site, path = patient.site, patient.path
    assert patient.fates == [("paired", [1], [1]), ("paired", [2], [2])]
    assert site.study(patient.then)["link"]["prior"] is None
    there = site.call("GET", f"{path}/prior/place?x=0&y=0&z=-100")
    assert there == pytest.approx([MOVED_MM[0], MOVED_MM[1], MOVED_MM[2] - 100], abs=3)
    site.call("PUT", f"{path}/findings/2/verdict", {"verdict": "accepted"})
    assert patient.study["response"] == "PMR"
    added = site.call("POST", f"{path}/findings", {"point_lps_mm": MISSED_MM})
    assert added["follow_up"]["response"] == "PMD"
    assert [one["totals"]["count"] for one in patient.study["course"]] == [2, 3]

    signed = patient.sign()
    report = {
        one.ConceptNameCodeSequence[0].CodeValue: one.get("TextValue")
        for one in items(dcmread(signed / "sr.dcm"))
    }
    assert (report["112021"], report["112048"]) == ("PERCIST 1.0", "PMD")
    assert validation_errors(signed / "sr.dcm") == []
    for name in ("reviewed.html", "comparison.html"):
        assert "progressive metabolic disease" in (signed / name).read_text("utf-8")
    assert json.loads((signed / "comparison.json").read_bytes())["response"] == "PMD"
    assert Result.load(signed / "reviewed.json").follow_up.response == "PMD"
    (earlier,) = site.data.glob(f"studies/{patient.then}/*/signed-*")
    *kept, new = tracking_uids(signed)
    assert kept == tracking_uids(earlier)
    assert new not in kept


def test_a_reader_corrects_a_pairing_chooses_no_prior_and_undoes_both(patient):
    site, path, before = patient.site, patient.path, patient.fates
    seen = patient.study["result"]["revision"]
    site.call("PUT", f"{path}/findings/1/pairing", {"prior": []})
    assert ("new", [], [1]) in patient.fates
    late = Colleague(site).client.put(f"/api{path}/prior?revision={seen}", json={"study": None})
    assert "marked finding 1 as new" in late.json()["cause"]
    site.call("PUT", f"{path}/findings/1/pairing", {"prior": [1, 2]})
    assert any(prior == [1, 2] and 1 in current for _, prior, current in patient.fates)
    for wrong, body in (("findings/1/pairing", {"prior": [9]}), ("prior", {"study": patient.now})):
        assert site.client.put(f"/api{path}/{wrong}", json=body).status_code == 422
    assert site.call("PUT", f"{path}/prior", {"study": None})["follow_up"] is None
    for change in [one for one in patient.study["changes"] if one["kind"] == "comparison"][::-1]:
        site.call("DELETE", f"{path}/changes/{change['id']}")
    assert patient.fates == before


def test_an_earlier_lesion_whose_uptake_is_not_listed_forbids_no_findings(patient):
    with patient.site.store.writing() as database:
        version = Version.load(database, patient.now, 1)
        blank = version.automatic.model_copy(update={"findings": (), "alerts": ()})
        query = "UPDATE versions SET result = ? WHERE study_id = ?"
        database.execute(query, (blank.model_dump_json(), patient.now))
    result = patient.site.call("DELETE", f"{patient.path}/prior")
    assert (result["triage"], result["unresolved"]) == (
        "review",
        ["alert caution-unlisted_residue"],
    )
    assert (
        patient.site.call("PUT", f"{patient.path}/prior", {"study": None})["triage"]
        == "no_findings"
    )


def test_a_pairing_outlasts_a_new_analysis(patient):
    patient.site.call("PUT", f"{patient.path}/findings/1/pairing", {"prior": [2]})
    patient.site.call("POST", f"/studies/{patient.now}/analyses", {})
    with scripted():
        patient.site.work()
    assert patient.study["version"] == 2
    assert any(prior == [2] and 1 in current for _, prior, current in patient.fates)


def test_an_open_study_follows_its_prior_and_cannot_be_signed_unseen(patient):
    site = patient.site
    seen = site.resolve(patient.now)["revision"]
    site.call("DELETE", f"{patient.prior_path}/signature")
    site.call("PUT", f"{patient.prior_path}/findings/1/verdict", {"verdict": "rejected"})
    assert all(1 not in prior for _, prior, _ in patient.fates)
    answer = site.client.put(f"/api{patient.path}/signature", json={"revision": seen})
    assert "followed a change to the study of 2025-03-14" in answer.json()["cause"]
    site.call("DELETE", f"/studies/{patient.then}")
    assert (patient.study["fates"], patient.study["response"]) == (None, None)
    assert "was deleted" in patient.study["changes"][-1]["detail"]


def test_what_was_signed_stands_when_its_prior_is_amended_or_deleted(patient):
    site, signed = patient.site, patient.sign()
    before, files = patient.study, {path: path.read_bytes() for path in signed.iterdir()}

    def notice():
        site.work()
        now = patient.study
        assert all(now[key] == before[key] for key in ("result", "link", "text", "exports"))
        assert files == {path: path.read_bytes() for path in signed.iterdir()}
        return now["category"], now["notice"]

    site.call("DELETE", f"{patient.prior_path}/signature")
    assert "has been reopened" in notice()[1]
    site.sign_off(patient.then)
    assert notice() == ("signed", "")
    site.call("DELETE", f"{patient.prior_path}/signature")
    site.call("PUT", f"{patient.prior_path}/findings/1/threshold", {"value": 70, "unit": "percent"})
    category, text = notice()
    assert (category, "has been amended" in text) == ("review", True)
    site.call("PUT", f"/studies/{patient.now}/notice", {"notice": text})
    assert notice() == ("signed", text)
    site.call("DELETE", f"/studies/{patient.then}")
    assert notice() == ("review", "The prior of 2025-03-14 has been deleted.")
    assert site.call("DELETE", f"{patient.path}/signature")["follow_up"] is None


def test_a_study_that_was_signed_before_its_prior_came_is_called_back(patient):
    site = patient.site
    with site.store.writing() as database:
        database.execute("DELETE FROM alignments")
    site.call("DELETE", f"{patient.path}/prior")
    signed = site.sign_off(patient.now)["follow_up"]
    assert (signed["response"], signed["lines"][0]) == (
        None,
        "Not compared with the study of 2025-03-14.",
    )
    site.work()
    study = patient.study
    assert (study["category"], study["result"]["follow_up"]) == ("review", signed)
    assert study["notice"].startswith("It can now be compared with the study of 2025-03-14.")


def test_a_prior_that_goes_by_age_calls_nobody_back(patient):
    patient.site.sign_off(patient.now)
    with patient.site.store.writing() as database:
        aged = (time.time() - 9e6, patient.then)
        database.execute("UPDATE studies SET received_at = ? WHERE id = ?", aged)
    assert deletion.delete_older_than(patient.site.store, 90, None) == 1
    patient.site.work()
    study = patient.study
    assert (study["category"], study["delivery"]) == ("signed", "ready")
    assert "deleted" in study["notice"]


def test_another_anatomy_is_an_identity_alert_and_forbids_a_response(patient):
    site = patient.site
    site.resolve(patient.now)
    patient.realign(STRANGER)
    study = patient.study
    assert (study["category"], study["response"]) == ("identity", "undetermined")
    assert study["result"]["unresolved"] == [f"alert identity-prior-{patient.then}"]
    assert study["result"]["follow_up"]["tracking_uids"] == {}
    assert site.call("PUT", f"{patient.path}/prior", {"study": None})["unresolved"]
    site.call("POST", f"/studies/{patient.now}/analyses", {})
    with scripted(), patch("photopeak.server.jobs.work.check_same_patient", return_value=STRANGER):
        site.work()
    site.call("PUT", f"{site.path_of(patient.now)}/findings/2/confirmation")
    signed = patient.sign()
    assert "may be of two people" in (signed / "reviewed.html").read_text("utf-8")
    assert Result.load(signed / "reviewed.json").alerts[-1].acknowledged


def test_a_mismatch_that_is_found_after_the_sign_off_heads_the_worklist(patient):
    patient.site.sign_off(patient.now)
    patient.realign(STRANGER)
    first = patient.site.studies(show="unsigned")[0]
    assert (first["id"], first["category"]) == (patient.now, "identity")
    assert patient.study["result"]["signature"]


def test_a_result_is_listed_before_its_files_and_a_restart_still_writes_them(
    empty_site, small_study
):
    empty_site.receive(*small_study)
    dying = patch("photopeak.server.jobs.work.write_files", side_effect=SystemExit)
    with scripted(), dying, pytest.raises(SystemExit):
        empty_site.work()
    assert [one["state"] for one in empty_site.studies()] == ["done"]
    with patch.dict("photopeak.server.jobs.work._in_hand", clear=True):
        empty_site.work()
    assert {"version-1/report.html", "version-1/seg.dcm"} <= set(empty_site.study()["files"])


def test_a_readers_pairings_outlast_a_new_analysis_of_the_prior(patient):
    for number, earlier in ((1, [2]), (2, [])):
        patient.site.call("PUT", f"{patient.path}/findings/{number}/pairing", {"prior": earlier})
    before = patient.fates
    patient.site.call("DELETE", f"{patient.prior_path}/signature")
    patient.site.call("POST", f"/studies/{patient.then}/analyses", {})
    with scripted():
        patient.site.work()
    assert (patient.study["link"]["prior"]["version"], patient.fates) == (2, before)
    assert ("new", [], [2]) in before


def test_a_scan_of_the_same_day_is_the_prior_only_if_a_reader_says_so(patient):
    with patient.site.store.writing() as database:
        query = "UPDATE studies SET date = ?, time = '00:01' WHERE id = ?"
        database.execute(query, (patient.study["date"], patient.then))
    assert patient.site.call("DELETE", f"{patient.path}/prior")["follow_up"] is None
    patient.site.call("PUT", f"{patient.path}/prior", {"study": patient.then})
    assert patient.study["link"]["prior"]["id"] == patient.then


def test_a_prior_with_the_id_but_another_sex_is_an_identity_alert(patient):
    with patient.site.store.writing() as database:
        query = (
            "UPDATE versions SET result = json_set(result, '$.study.sex', 'M') WHERE study_id = ?"
        )
        database.execute(query, (patient.then,))
    result = patient.site.call("DELETE", f"{patient.path}/prior")
    assert f"alert identity-record-{patient.then}" in result["unresolved"]
    assert (patient.study["response"], result["follow_up"]["tracking_uids"]) == ("undetermined", {})
