import json

import pytest

from photopeak import RefusalError
from photopeak.batch.finding import studies_in
from photopeak.batch.given import StudyNames, read_overrides
from photopeak.batch.masks import find_masks
from photopeak.files import Destination
from photopeak.imaging import NiftiPair, source_at
from tests.batch.conftest import HERE
from tests.support import phantom_images, save


def archive_of(root, names):
    for name in names.split():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root


def found(root, out=None):
    return {
        one.place: " ".join(p.relative_to(root).as_posix() for p in vars(one.source).values() if p)
        for one in studies_in(root, HERE, out)
        if hasattr(one.source, "pet")
    }


@pytest.mark.parametrize(
    ("case", "pair", "others"),
    [
        (".", "suv.nii.gz ct.nii.gz", "lesions.nii.gz old_suv.nii.gz ._suv.nii.gz"),
        ("p/1", "p/1/SUV.nii.gz p/1/CT.nii.gz", "p/1/PET.nii.gz p/1/CTres.nii.gz p/1/SEG.nii.gz"),
        ("0001", "0001/pet.nii 0001/ct.nii", "0001/notes.nii"),
        ("lesions", "lesions/suv.nii lesions/ct.nii", ""),
        ("a/x_0001", "a/x_0001_0001.nii.gz a/x_0001_0000.nii.gz", "labelsTr/x_0001.nii.gz"),
        ("CHUM-001", "CHUM-001__PT.nii.gz CHUM-001__CT.nii.gz", "CHUM-001_mask_PT.nii.gz"),
        ("0001", "PET_0001.nii.gz CT_0001.nii.gz", "PET_mask.nii.gz"),
        ("x/P1", "x/pet/P1.nii.gz x/ct/P1.nii.gz", "x/masks/P1.nii.gz"),
        ("alone", "alone/suv.nii.gz", ""),
    ],
)
def test_nifti_studies_in_the_usual_layouts(tmp_path, case, pair, others):
    assert found(archive_of(tmp_path, f"{pair} {others}")) == {case: pair}
    pet, *ct = (tmp_path / name for name in pair.split())
    if ct and ct[0].parent == pet.parent:  # `analyze` takes the same two from their folder.
        assert source_at(pet.parent) == NiftiPair(pet, *ct)


def test_volumes_made_from_a_study_are_no_second_study(tmp_path):
    archive_of(tmp_path, "a/suv.nii b/suv.nii b/result.json")
    save(tmp_path / "a" / "dicom", *phantom_images())
    for folder in ("old/x", "out/studies/y"):
        with Destination(tmp_path / folder, "analysis").staged() as stage:
            archive_of(stage, "suv.nii result.json")
    assert list(found(tmp_path, tmp_path / "out")) == ["b"]
    assert list(found(tmp_path / "old", tmp_path / "out")) == ["x"]
    whose = {"patient_id": "P1", "study_uid": "1.2", "date": "2026-03-14"}
    (tmp_path / "old/x/result.json").write_text(json.dumps({"study": whose}))
    (again,) = studies_in(tmp_path / "old", HERE)
    assert {name: getattr(again.info, name) for name in whose} == whose


def test_a_name_may_be_as_a_spreadsheet_left_it_unless_another_study_has_that_name(tmp_path):
    archive_of(tmp_path, "0042/suv.nii 007/suv.nii 7/suv.nii Müller/suv.nii")
    names = StudyNames(studies_in(tmp_path, HERE))
    typed = {"42": "0042", "42.0": "0042", "7": "7", "007": "007", "mu\u0308ller\xa0": "Müller"}
    assert {name: one.place for name in typed for one in names[name]} == typed


def test_a_nifti_study_has_a_patient_and_a_date_only_where_its_path_or_the_table_says(tmp_path):
    autopet = "PETCT_0011f3deaf/03-23-2003-NA-PET-CT-10445"
    cases = [autopet, "imagesTr/fdg_01_04-05-2006-NA-PET-1", "P1/2021-02-03", "site/b", "site/c"]
    archive = archive_of(tmp_path / "archive", " ".join(f"{case}/suv.nii" for case in cases))
    studies = studies_in(archive, HERE)
    (tmp_path / "o.csv").write_text("study,patient,date\nc,P1,2022-01-31")
    (given,) = read_overrides(tmp_path / "o.csv", StudyNames(studies)).values()
    assert {one.place: (one.info.patient_id, one.info.date) for one in [*studies, given.study]} == {
        cases[0]: ("PETCT_0011f3deaf", "2003-03-23"),
        cases[1]: ("fdg_01", "2006-04-05"),
        cases[2]: ("P1", "2021-02-03"),
        cases[3]: ("site/b", ""),
        cases[4]: ("P1", "2022-01-31"),
    }


def test_a_mask_is_found_by_its_name_or_folder_and_never_guessed(tmp_path):
    studies = studies_in(
        archive_of(tmp_path / "a", "1/suv.nii 2/suv.nii x/3/suv.nii 4_suv.nii P5/suv.nii"), HERE
    )
    masks = {"1": "1.seg.nrrd", "2": "b/2/lesions.nii.gz", "x/3": "x/3/my.mha", "4": "mask_4.nii"}
    masks["P5"] = "P5_PET.nii.gz"  # It was drawn on the PET, and is no scan.
    folder = archive_of(
        tmp_path / "m", " ".join(masks.values()) + " b/2/organs.nii.gz b/2/ct.nii.gz"
    )
    arguments = (folder, studies, StudyNames(studies), tmp_path / "a", tmp_path / "out")
    assert find_masks(*arguments) == {one.name: folder / masks[one.place] for one in studies}
    archive_of(folder, "2/1.nii")
    with pytest.raises(RefusalError, match="fits 2"):
        find_masks(*arguments)
