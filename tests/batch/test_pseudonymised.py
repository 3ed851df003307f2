"""Identifiers are planted in every header field and path, and looked for in every byte."""

import base64
import gzip
import re
import shutil
from dataclasses import fields
from datetime import date, datetime

import nrrd
import numpy as np
import pytest
from pydicom import DataElement, dcmread
from pydicom.datadict import DicomDictionary

import photopeak
from photopeak.findings import Result
from photopeak.imaging import StudyInfo, write_nifti
from photopeak.pseudonyms import read_key
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.batch.conftest import table
from tests.support import edited, item, run, save

NAME, NUMBER, ROOT = "Quixote", "8675309", "1.2.826.0.1.3680043.9.7717"
VISITS = (datetime(2031, 7, 19, 10, 30), datetime(2031, 11, 23, 10, 30))
DATES = r"2031\W?(07\W?19|11\W?23)|(19\W?(07|Jul\w*)|23\W?(11|Nov\w*))\W?2031|1967\W?05\W?17"
PLANTED = re.compile(rf"(?i){NAME}|(?<![\d.]){NUMBER}(?!\d)|{re.escape(ROOT)}|{DATES}".encode())
VALUES = {
    **dict.fromkeys(("LO", "LT", "ST", "UT", "UC"), f'{NAME} "{NUMBER}" 2031-07-19'),
    **dict.fromkeys(("SH", "AE", "UR"), f"{NAME}{NUMBER}"),
    "PN": f"{NAME}^Alonso",
    "CS": NAME.upper(),
    "DA": "19670517",
    "DT": "19670517101010",
    "UI": f"{ROOT}.1",
}
LEFT = {
    "Radiopharmaceutical",
    "RescaleType",
    "TimezoneOffsetFromUTC",
    "SpecificCharacterSet",
    "SUVType",
}
"""Without these as they are, the study could not be read."""


def planted(images):
    """With every text, code, date and UID that the standard has for images, and a private one."""
    extra = [
        DataElement(tag, vr, VALUES[vr])
        for tag, (vr, *_, keyword) in DicomDictionary.items()
        if vr in VALUES and 0x0008 <= tag >> 16 <= 0x0054 and keyword not in LEFT
    ]
    images = list(images)
    for place, image in enumerate(images):
        is_sampled = place in (0, len(images) // 2, len(images) - 1)  # The rest would only be slow.
        for element in image:
            if element.VR == "UI" and element.keyword != "SOPClassUID":
                element.value = f"{ROOT}.{element.value[-20:].lstrip('0.')}"
        for element in (one for one in extra if is_sampled or one.tag in image):
            is_fixed = element.VR in ("CS", "DA", "DT", "UI") and element.tag in image
            is_timing = element.keyword.startswith(("Acquisition", "Frame", "Decay", "Radio"))
            if not (is_fixed or (is_timing and element.VR in ("DA", "DT"))):
                image.add(element)
        image.private_block(0x0009, NAME, create=True).add_new(1, "LO", NUMBER)
        image.RequestAttributesSequence = [item(ReasonForTheRequestedProcedure=NAME)]
        for dose in image.get("RadiopharmaceuticalInformationSequence", ()):
            dose.Radiopharmaceutical = f"FDG for {NAME}"
    return images


def leaks(folder):
    """In names and bytes, unpacked from gzip and from pages' pictures too."""
    found, paths = {}, list(folder.rglob("*"))
    assert paths
    for path in paths:
        content = path.read_bytes() if path.is_file() else b""
        parts = [str(path.relative_to(folder)).encode(), content]
        parts += [gzip.decompress(content)] if path.suffix == ".gz" else []
        parts += map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", content))
        if hits := {match[0] for part in parts for match in PLANTED.finditer(part)}:
            found[path.relative_to(folder).as_posix()] = hits
    return found


@pytest.fixture(scope="module")
def root(scan, tmp_path_factory):
    """Two visits of one patient, the first with much to remark on; and what must be refused."""
    root, (pet, ct) = tmp_path_factory.mktemp(NAME), scan
    folders = [root / "archive" / f"{NAME} {NUMBER}" / f"{day:%Y-%m-%d}" for day in VISITS]
    first, second = (
        [planted(pet_images(pet, Visit(scanned=day))), planted(ct_images(ct, Visit(scanned=day)))]
        for day in VISITS
    )
    for image in first[1]:
        image.PatientName = f"Sancho{NAME}^Panza"
    save(folders[0], first[0], first[1][:3] + first[1][4:])
    (save(folders[1], *second) / f"{NAME}.dcm").touch()
    others = {"no weight": {"PatientWeight": None}, "no CT": {}}
    for number, (folder, changes) in enumerate(others.items()):
        uids = {"StudyInstanceUID": f"{ROOT}.{number}", "PatientID": f"{NAME}{number}"}
        series = (edited(one[:12], **uids, **changes) for one in second[: 2 - number])
        save(root / "archive" / f"{NAME} {folder}", *series)
    (root / "archive" / f"{NAME}.zip").write_bytes(b"PK cut short")
    holed = pet.with_array(np.where(np.indices(pet.array.shape).sum(axis=0), pet.array, np.nan))
    write_nifti(holed, root / "archive" / f"{NAME}_suv.nii.gz", NAME)
    write_nifti(ct, root / "archive" / f"{NAME}_ct.nii.gz", NAME)
    (root / "o.csv").write_text(
        f"study,injection time\n{second[0][0].StudyInstanceUID},2031-11-23 09:30"
    )
    photopeak.make_key(root / f"{NAME}.key")
    return root


@pytest.fixture(scope="module")
def shared(root):
    options = ("--overrides", root / "o.csv", "--dicom", "--volumes", "--workers", 1)
    done = run("batch", root / "archive", "--out", root / "out", *keyed(root), *options)
    assert done.out.startswith("3 done, 3 refused, 0 failed"), done
    return root / "out"


def keyed(root):
    return "--pseudonymise", root / f"{NAME}.key"


def first_visit(root):
    return next(root.glob("archive/*/2031-07-19"))


def test_a_batch_holds_no_identifier_and_keeps_what_research_needs(root, shared):
    assert leaks(shared) == {}
    rows = table(shared / "studies.csv")
    first, second = (row for row in rows if row["date"] and row["status"] == "done")
    days = date.fromisoformat(second["date"]) - date.fromisoformat(first["date"])
    assert (first["patient_id"], days) == (second["patient_id"], VISITS[1] - VISITS[0])
    assert (first["identity_verdict"], first["uptake_minutes"]) == ("mismatch", "60.0")
    assert "slices are missing" in first["repairs"]
    assert any("PatientWeight" in row["reason"] and "'weight'" in row["reason"] for row in rows)
    (pair,) = table(shared / "comparisons.csv")
    assert (pair["status"], pair["prior_date"]) == ("done", first["date"])
    objects = [dcmread(path) for path in (shared / first["outputs"]).glob("*.dcm")]
    assert {one.Modality for one in objects} >= {"SEG", "SR", "RTSTRUCT"}
    assert {one.PatientIdentityRemoved for one in objects} == {"YES"}
    assert {(one.PatientID, one.StudyInstanceUID, one.StudyDate) for one in objects} == {
        (first["patient_id"], first["study_uid"], first["date"].replace("-", ""))
    }


def test_analyze_gives_the_batchs_pseudonyms_and_the_identified_figures(root, shared, tmp_path):
    named = photopeak.analyze(first_visit(root), tmp_path / "named")
    assert "result.json" in leaks(tmp_path / "named")
    refused = run("analyze", first_visit(root), "--out", tmp_path / "named", *keyed(root))
    assert "holds identified outputs" in refused.err
    done = run("analyze", first_visit(root), "--out", tmp_path / "out", *keyed(root))
    assert (leaks(tmp_path / "out"), PLANTED.search(done.out.split("Report:")[0].encode())) == (
        {},
        None,
    )
    result = Result.load(tmp_path / "out" / "result.json")
    assert (
        result.study
        == Result.load(shared / "studies" / result.study.study_uid / "result.json").study
    )
    # A field that is new to either record must be listed, or named here as left out.
    changed = {"study", "identity", "alerts", "suv", "acquisition", "repairs", "notes"}
    assert {name for name, value in named if getattr(result, name) != value} == changed
    assert [one.code for one in result.alerts] == [one.code for one in named.alerts]
    assert {one.name for one in fields(StudyInfo) if not getattr(result.study, one.name)} == {
        *("patient_name", "description", "indication", "accession_number", "passed_over")
    }


def test_measure_and_compare_hold_no_identifier(root, scan, tmp_path):
    pet, mask = scan[0], tmp_path / f"{NAME}.seg.nrrd"
    header = {
        "space": "left-posterior-superior",
        "space directions": pet.grid.affine[:3, 2::-1].T,
        "space origin": pet.grid.affine[:3, 3],
    }
    for number, name in enumerate(
        (f"{NAME} tumour", "0042_GTV liver 2", f"{NAME} tumour 2", f"{NAME} heart")
    ):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_LabelValue": number + 1}
        header |= {f"Segment{number}_Layer": 0}
    labels = (pet.array > 5) * np.where(pet.grid.coordinates_mm()[0] < 0, 1, 2)
    nrrd.write(str(mask), labels.astype("uint8").T, header)
    prior, current = sorted(root.glob("archive/*/2031-*"))
    options = ("--mask", mask, "--label", "1,2,3", "--dicom", "--out", tmp_path / "measured")
    assert run("measure", current, *options, *keyed(root)).status == 0
    result = Result.load(tmp_path / "measured" / "result.json")
    assert {(one.label, one.name) for one in result.lesions} == {(1, None), (2, "GTV liver")}
    assert (result.mask.empty, result.mask.left_out) == (("3",), ("4",))
    options = ("--current-mask", mask, "--out", tmp_path / "compared")
    assert run("compare", prior, current, *options, *keyed(root)).status == 0
    assert leaks(tmp_path / "measured") == leaks(tmp_path / "compared") == {}


def test_an_identity_audit_holds_no_identifier(root, tmp_path, in_process):
    key = keyed(root)[1]
    photopeak.analyze_archive(first_visit(root), tmp_path, identity_only=True, pseudonymise=key)
    assert leaks(tmp_path) == {}
    assert "two people" in table(tmp_path / "studies.csv")[0]["identity_alerts"]


def test_a_batch_resumes_with_its_own_key_alone(root, shared, tmp_path, in_process):
    out = shutil.copytree(shared, tmp_path / "out")
    for path in out.glob("*.*"):  # As if it had been stopped.
        path.unlink()
    photopeak.make_key(tmp_path / "other")
    batch = ("batch", root / "archive", "--out", out)
    assert "holds pseudonymised outputs" in run(*batch).err
    assert "another key's" in run(*batch, "--pseudonymise", tmp_path / "other").err
    options = ("--overrides", root / "o.csv", "--dicom", "--volumes")
    assert "6 unchanged" in run(*batch, *keyed(root), *options).out
    assert (out / "studies.csv").read_bytes() == (shared / "studies.csv").read_bytes()


def test_the_key_leads_back_to_each_patient(root, shared, tmp_path, in_process):
    key, archive = keyed(root)[1], root / "archive"
    with pytest.raises(photopeak.RefusalError, match="to be shared"):
        photopeak.link_pseudonyms(key, archive, shared / "private" / "links.csv")
    assert run("key", "links", key, archive, "--out", tmp_path / "links.csv").status == 0
    links, whose = table(tmp_path / "links.csv"), ("study_uid", "patient_id", "date")
    assert {tuple(row[name] for name in whose) for row in links} == {
        tuple(row[name] for name in whose) for row in table(shared / "studies.csv")
    }
    assert (links[1]["true_patient_id"], links[1]["true_date"]) == (VALUES["LO"], "2031-07-19")
    assert links[1]["patient_id"] == read_key(key).pseudonym(VALUES["LO"])
