"""A data folder that release 0.1.0 wrote opens whole, and its users can do what they could.

`answers.json` in the fixture is what 0.1.0's own API said of it. To keep it small, the pictures in
its key images and reports were blanked and its MIPs rounded. Its four simulated patients:

- SIGNED: re-thresholded, with a promoted focus and an added finding; signed, and in PACS.
- OPEN: its lesion rejected, and the rest undecided.
- REPLACED: signed and sent, then corrected, so that version 2 is unsigned.
- STUCK: signed, and refused by PACS.
"""

import io
import json
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from pydicom import dcmread, uid

from photopeak.errors import RefusalError
from photopeak.server.storage import accounts, store
from photopeak.server.transport.sender import Sender
from tests.server.harness import Archive, Site, first_login

FIXTURE = Path(__file__).parents[1] / "fixtures" / "0.1.0" / "server" / "data.tar.xz"
WORDING = ("summary", "text")


@pytest.fixture
def old(tmp_path):
    """What 0.1.0 answered. Its data folder is `tmp_path / "data"`."""
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "answers.json").read_text())


@pytest.fixture
def pacs():
    with Archive() as archive:
        yield archive


@pytest.fixture
def site(old, pacs, tmp_path):
    """Upgraded, and called with a token that 0.1.0 gave to a user other than the first."""
    site = Site(tmp_path / "data", destination=pacs.destination)
    site.client.headers["Authorization"] = f"Bearer {old['token']}"
    return site


def assert_holds(now, then, where="answer"):
    """Everything that was said is still said. More may be, and sentences may be reworded."""
    if isinstance(then, dict):
        for key in then.keys() - {*WORDING, "schema_version"}:
            assert key in now, f"{where}.{key}"
            assert_holds(now[key], then[key], f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{number}]")
    elif then and where.endswith((".at", "_at")):
        assert datetime.fromisoformat(now) == datetime.fromisoformat(then), where
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def path_of(old, patient):
    return f"/studies/{old['studies'][patient]['id']}"


def deliver(site):
    site.work()
    sender = Sender(site.store, site.settings.dicom, site.settings.destination)
    with site.store.writing() as database:
        database.execute("UPDATE exports SET due_at = 0")
    while sender.step():
        pass


def sign(site, version_path):
    revision = site.call("GET", version_path)["revision"]
    return site.call("PUT", f"{version_path}/signature", {"revision": revision})


def predecessors(report):
    return [
        one.ReferencedSOPInstanceUID
        for study in report.get("PredecessorDocumentsSequence", [])
        for series in study.ReferencedSeriesSequence
        for one in series.ReferencedSOPSequence
    ]


def test_the_worklist_studies_images_and_files_are_as_they_were(site, old):
    assert_holds(site.call("GET", "/studies"), old["worklist"])
    for path, answer in old["images"].items():
        assert_holds(site.call("GET", path), answer, path)
    for patient, then in old["studies"].items():
        path = path_of(old, patient)
        now = site.call("GET", path)
        assert set(then["files"]) <= set(now["files"])
        assert_holds(now, then | {"files": now["files"]}, patient)
        for name in then["files"]:
            stored = (site.data / path[1:] / name).read_bytes()
            assert site.client.get(f"/api{path}/files/{name}").content == stored
        assert site.call("GET", f"{path}/versions/{then['version']}/mip?degrees=0")["values"]
    replaced = path_of(old, "REPLACED")
    assert site.call("GET", f"{replaced}/versions/1")["signature"]["note"] == "As read"
    packed = site.client.get(f"/api{replaced}/files/version-1.zip").content
    assert any("reviewed.html" in name for name in zipfile.ZipFile(io.BytesIO(packed)).namelist())


def test_its_users_log_in_and_keep_their_powers(site, old):
    logins = {"admin": first_login(site.data)["password"]}
    logins |= {name: f"password of {name}" for name in ("Émile", "émile")}
    for name, password in logins.items():
        browser = site.browser()
        browser.post("/login", data={"name": name, "password": password})
        assert browser.get("/api/status").json()["user"] == name
        assert browser.get(path_of(old, "SIGNED")).status_code == 200
    assert accounts.user_of(site.store, first_login(site.data)["token"]).name == "admin"
    assert site.call("GET", "/audit")
    site.call("DELETE", path_of(old, "OPEN"))
    assert len(list(site.data.glob("studies/*"))) == 3


def test_its_rows_are_found_as_new_ones_are(site):
    while site.intake.index_accessions():
        pass
    for typed, found in (("soren", "SIGNED"), ("lucja 14.03.2026", "OPEN"), ("CT-STUCK", "STUCK")):
        assert [row["patient_id"] for row in site.studies(search=typed)] == [found]


def test_a_signed_study_is_reopened_edited_and_amended(site, old, pacs):
    version = f"{path_of(old, 'SIGNED')}/versions/1"
    site.call("DELETE", f"{version}/signature")
    site.call("PUT", f"{version}/findings/2/threshold", {"value": 60, "unit": "percent"})
    first, _, added = sign(site, version)["findings"]
    then = old["studies"]["SIGNED"]["result"]["findings"]
    assert_holds([first, added], [then[0], then[2]])
    deliver(site)
    (report,) = (one for one in pacs.of_kind("SR") if one.PatientID == "SIGNED")
    assert predecessors(report) == [old["reports_in_pacs"]["SIGNED"]]
    assert "#2 AMENDED" in report.SeriesDescription
    (seg,) = (one for one in pacs.of_kind("SEG") if one.PatientID == "SIGNED")
    assert len(seg.SegmentSequence) == 3


def test_unfinished_reviews_and_deliveries_are_finished(site, old, pacs):
    accounts_given = {row["patient_id"]: row["account"]["text"] for row in site.studies()}
    assert accounts_given["SIGNED"] == "PACS holds the signed result."
    assert accounts_given["REPLACED"].startswith("PACS holds the superseded result.")
    assert accounts_given["STUCK"].startswith("PACS may hold part")
    for patient in ("OPEN", "REPLACED"):
        then = old["studies"][patient]
        version = f"{path_of(old, patient)}/versions/{then['version']}"
        for alert in then["result"]["alerts"]:
            site.call("PUT", f"{version}/alerts/{alert['key']}", {})
        site.call("PUT", f"{version}/findings/2/verdict", {"verdict": "rejected"})
        assert sign(site, version)["totals"]["all"]["count"] == (patient == "REPLACED")
    deliver(site)
    assert {one.PatientID: predecessors(one) for one in pacs.of_kind("SR")} == {
        "OPEN": [],
        "REPLACED": [old["reports_in_pacs"]["REPLACED"]],
        "STUCK": [],
    }
    assert {(one["delivery"], one["is_outdated_at_destination"]) for one in site.studies()} == {
        ("sent", False)
    }


def test_a_sign_off_stands_when_images_come_that_change_nothing(site, old):
    path = path_of(old, "SIGNED")
    image = dcmread(next(site.data.glob(f"{path[1:]}/images/*")))
    image.ImageComments = "Sent again"
    site.receive([image])
    assert site.call("GET", path)["state"] == "receiving"
    site.work()
    now = site.call("GET", path)
    assert (now["category"], now["version"], now["delivery"]) == ("signed", 1, "sent")


def test_its_signed_study_is_a_prior_and_lends_its_tracking_uids(site, old):
    folder = site.data / path_of(old, "SIGNED")[1:]
    images = [dcmread(path) for path in folder.glob("images/*")]
    for image in images:
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
            image[keyword].value = uid.generate_uid(entropy_srcs=[image[keyword].value])
        image.StudyDate = image.SeriesDate = image.AcquisitionDate = "20260914"
    site.receive(images)
    site.work()
    (row,) = site.studies(search="SIGNED 2026-09-14")
    link = site.study(row["id"])["link"]
    assert link["prior"]["signature"] == site.study(folder.name)["result"]["signature"]
    assert (link["comparison"]["category"], link["comparison"]["new"]) == ("SMD", [])
    given_out = dcmread(next(folder.glob("version-1/signed-*/seg.dcm"))).SegmentSequence
    assert given_out[0].TrackingUID in link["follow_up"]["tracking_uids"].values()
    assert site.study(folder.name)["category"] == "signed"


def schema_of(data):
    with closing(sqlite3.connect(data / store.DATABASE)) as database:
        return sorted(database.execute("SELECT name, sql FROM sqlite_master"), key=str)


def test_an_upgrade_is_whole_or_nothing_and_gives_what_a_new_folder_has(old, tmp_path):
    data, before = tmp_path / "data", schema_of(tmp_path / "data")
    with pytest.MonkeyPatch.context() as failing:
        failing.setattr("photopeak.server.storage.search.terms", lambda *_: 1 / 0)
        with pytest.raises(RefusalError):
            store.Store(data)
    with closing(sqlite3.connect(data / "server.lock")) as older_server:
        older_server.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RefusalError, match="Another server"):
            store.Store(data)
    assert schema_of(data) == before
    assert schema_of(store.Store(data).root) == schema_of(store.Store(tmp_path / "new").root)
