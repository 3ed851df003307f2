import os
import zipfile

from pydicom import uid

from photopeak.imaging.dicom.archive import find_studies
from photopeak.imaging.dicom.reading import series_under
from photopeak.simulation.dicom_export import Visit
from tests.support import edited, encoded, phantom_images, save

A, B = phantom_images(Visit("A")), phantom_images(Visit("B"))
SLICES = len(A[0])


def contents(study):
    with series_under(study.files) as series:
        return sorted((one.text("PatientID"), one.modality, len(one.frames)) for one in series)


def whole(patient):
    return [(patient, "CT", SLICES), (patient, "PT", SLICES)]


def test_studies_are_found_by_their_headers_whatever_the_layout(tmp_path):
    save(tmp_path / "mixed", A[0], B[1])
    save(tmp_path / "a" / "deep" / "folder", A[1][:5])
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for number, image in enumerate([*A[1][5:], *B[0]]):
            archive.writestr(f"x/{number}", encoded(image))
    (tmp_path / "notes.txt").write_text("not DICOM")
    found = {study.patient_id: contents(study) for study in find_studies(tmp_path)}
    assert found == {"A": whole("A"), "B": whole("B")}


def test_a_pet_and_a_ct_filed_as_two_studies_are_one(tmp_path):
    save(tmp_path, A[0], edited(A[1], StudyInstanceUID=uid.generate_uid()))
    (study,) = find_studies(tmp_path)
    assert (study.uid, contents(study)) == (A[0][0].StudyInstanceUID, whole("A"))


def test_a_damaged_file_goes_with_its_neighbours_or_stands_alone(tmp_path):
    save(tmp_path / "a", *A)
    save(tmp_path / "b", *B)
    (tmp_path / "a" / "cut.dcm").write_bytes(encoded(A[0][0])[:400])
    (tmp_path / "c").mkdir()
    (tmp_path / "c" / "broken.zip").write_bytes(b"PK\3\4 and nothing more")
    studies = {study.patient_id: list(study.files.entries) for study in find_studies(tmp_path)}
    assert "a/cut.dcm" in studies["A"]
    assert len(studies["B"]) == 2 * SLICES
    assert studies[""] == ["c/broken.zip"]


def test_only_a_changed_study_changes_its_signature(tmp_path):
    save(tmp_path / "a", *A)
    save(tmp_path / "b", *B)
    before = {study.patient_id: study.signature for study in find_studies(tmp_path)}
    os.utime(tmp_path / "b" / "0-000", (0, 0))
    after = {study.patient_id: study.signature for study in find_studies(tmp_path)}
    assert (after["A"] == before["A"], after["B"] == before["B"]) == (True, False)
