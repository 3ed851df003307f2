"""What arrives: zips, repeats, and our own results."""

import errno
import io
import logging
import os
import stat
import zipfile
from copy import deepcopy
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from photopeak.server.logs import _WithoutErrorText
from photopeak.server.storage import store
from photopeak.simulation.dicom_export import Visit
from tests.server.harness import file_of, zipped
from tests.support import edited, phantom_images


def zip_of(**entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name.replace("_", "."), content)
    return buffer.getvalue()


def test_zips_within_a_zip_arrive_and_other_archives_are_named(empty_site):
    first, second = (zipped(phantom_images(Visit(patient_id=one))[0]) for one in "AB")
    content = zip_of(a_zip=first, more_ZIP=zip_of(b_zip=second), c_7z=b"7z", notes_txt=b"")
    answer = empty_site.call("POST", "/studies?name=Monday.zip", content=content)
    assert sorted(row["patient_id"] for row in empty_site.studies()) == ["A", "B"]
    assert (len(answer["studies"]), answer["left_out"]) == (2, ["Monday.zip/c.7z"])


@pytest.mark.parametrize("lost", [None, 0, 3])
def test_a_damaged_file_costs_an_upload_only_if_it_may_be_a_slice(lost, empty_site):
    pet, ct = phantom_images()
    files = {f"{number}_dcm": file_of(image) for number, image in enumerate(pet + ct)}
    name = "stray" if lost is None else lost
    content = zip_of(**files | {f"{name}_dcm": files["0_dcm"][:200]})
    answer = empty_site.client.post("/api/studies?name=a.zip", content=content).json()
    if lost is None:
        assert answer["damaged"] == ["a.zip/stray.dcm"]
    else:
        assert f"a.zip/{lost}.dcm is damaged" in answer["cause"]
    assert len(list(empty_site.data.glob("studies/*/images/*"))) == (lost is None) * len(files)


def test_a_refused_upload_bears_the_users_name_except_in_the_audit_trail(empty_site):
    cut = zipped(phantom_images()[0])[:-50]
    for content, named in ((cut, "Müller.zip is"), (zip_of(inner_zip=cut), "inner.zip is")):
        answer = empty_site.client.post("/api/studies?name=C:\\Müller.ZIP", content=content)
        assert named in answer.json()["cause"]
    entry = empty_site.call("GET", "/audit")[-1]
    assert (entry["action"], "Müller" in entry["detail"]) == ("lost an upload", False)


@pytest.mark.parametrize("is_uploaded", [True, False])
def test_a_damaged_image_is_named_as_its_sender_knows_it(is_uploaded, empty_site):
    pet, ct = phantom_images()
    pet[3] = deepcopy(pet[3])
    pet[3].compress(uid.RLELossless)
    pet[3].PixelData = encapsulate([bytes(100)])  # Only decoding shows it.
    if is_uploaded:
        empty_site.call("POST", "/studies?name=scan.zip", content=zipped(pet + ct))
    else:
        empty_site.receive(pet, ct)
    empty_site.work()
    described = f"Image {pet[3].InstanceNumber} of PET series {pet[3].SeriesNumber}"
    assert ("scan.zip/study/3" if is_uploaded else described) in empty_site.study()["message"]


def test_an_identical_study_changes_nothing_however_it_comes(site, small_study):
    before, (pet, ct) = site.study(), small_study
    implicit = deepcopy(pet[:2])
    for image in implicit:
        image.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    site.receive(ct[:2], implicit)
    assert site.call("POST", "/studies", content=zipped(pet))["unchanged"] == [before["id"]]
    assert site.study() == before
    site.receive(edited(pet[:1], PatientWeight=99))
    assert site.study()["received_at"] > before["received_at"]


def test_an_image_that_a_crash_left_unrecorded_counts_when_it_comes_again(site, small_study):
    corrected = edited(small_study[0][:1], PatientWeight=99)
    with pytest.MonkeyPatch.context() as crash:
        crash.setattr("photopeak.server.transport.intake.mark_changed", None)
        with pytest.raises(TypeError):
            site.receive(corrected)
    site.receive(corrected)
    assert site.study()["state"] == "receiving"


def test_a_deleted_studys_results_do_not_bring_its_patient_back(site):
    results = list(map(dcmread, site.data.glob("studies/*/version-1/*.dcm")))
    site.call("DELETE", f"/studies/{site.study()['id']}")
    site.receive(results)
    assert (len(results) > 3, site.studies(), list(site.data.glob("studies/*"))) == (True, [], [])


def test_images_are_stored_under_the_rules_of_windows(empty_site, monkeypatch):
    """It flushes only files that are open for writing, and renames over none that is open."""
    fcntl, replace, busy = pytest.importorskip("fcntl"), Path.replace, [True]

    def fsync(descriptor):
        assert not stat.S_ISDIR(os.fstat(descriptor).st_mode)
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY

    def rename(source, target):
        if busy and busy.pop():
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(store, "_IS_WINDOWS", True)
    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(Path, "replace", rename)
    empty_site.receive(phantom_images()[0][:1])
    assert len(list(empty_site.data.glob("studies/*/images/*"))) == 1


def test_the_log_says_that_a_disk_is_full_and_names_no_file():
    error = OSError(errno.ENOSPC, "Doe", "Doe.dcm")
    record = logging.makeLogRecord({"exc_info": (OSError, error, None)})
    assert _WithoutErrorText().format(record).strip() == f"OSError: {os.strerror(errno.ENOSPC)}"
