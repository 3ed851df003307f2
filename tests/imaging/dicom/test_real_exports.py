"""The real study, as other software would have exported it."""

import shutil
import subprocess

import numpy as np
import pytest

import photopeak
from photopeak import RefusalError
from photopeak.imaging.dicom.reading import read_dicom_pet, read_dicom_study

needs_dcmtk = pytest.mark.skipif(not shutil.which("dcmconv"), reason="DCMTK is not installed")


@pytest.fixture
def sources(data):
    return sorted((data / "lung-study" / "dicom").rglob("*.dcm"))


def assert_same(study, original):
    for volume, expected in ((study.pet, original.pet), (study.ct, original.ct)):
        assert np.array_equal(volume.array, expected.array)
        np.testing.assert_allclose(volume.grid.affine, expected.grid.affine)
    assert (study.info, study.suv, study.repairs) == (original.info, original.suv, original.repairs)


def test_the_suv_is_the_independently_measured_one(real_study):
    assert real_study.suv.factor == pytest.approx(4.2111e-4, abs=1e-8)
    assert real_study.suv.uptake_minutes == pytest.approx(158.8, abs=0.05)
    assert real_study.pet.array.max() == pytest.approx(51.09, abs=0.01)


def test_a_pet_without_ct(data):
    pet = read_dicom_pet(data / "whole-body-pet")
    assert pet.derivation.factor == pytest.approx(71_000 / 3.88777472e8 * 2 ** (2711 / 6588))


def test_the_uncorrected_pet_is_never_used(data):
    with pytest.raises(RefusalError, match="not attenuation-corrected"):
        read_dicom_pet(data / "lung-study" / "dicom" / "pet-nac")


@needs_dcmtk
@pytest.mark.parametrize(
    "command", ["dcmcjpeg +e1", "dcmcjpls", "dcmcrle", "dcmconv +td", "dcmconv +ti", "dcmconv +tb"]
)
def test_reencoded_by_dcmtk(tmp_path, sources, real_study, command):
    for index, source in enumerate(sources):
        subprocess.run([*command.split(), source, tmp_path / str(index)], check=True)
    assert_same(read_dicom_study(tmp_path), real_study)


def test_zipped(tmp_path, data, real_analysis):
    archive = shutil.make_archive(tmp_path / "study", "zip", data / "lung-study")
    assert photopeak.analyze(archive) == real_analysis.result


def test_flattened_among_stray_files(tmp_path, sources, real_study):
    for index, source in zip(
        np.random.default_rng(0).permutation(len(sources)), sources, strict=True
    ):
        shutil.copy(source, tmp_path / f"IM{index}")
    (tmp_path / "Thumbs.db").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "README.txt").write_text("Insert the disc.")
    assert_same(read_dicom_study(tmp_path), real_study)


@needs_dcmtk
def test_as_a_dicomdir(tmp_path, sources, real_study):
    (tmp_path / "IMAGES").mkdir()
    for index, source in enumerate(sources):
        shutil.copy(source, tmp_path / "IMAGES" / f"IM{index}")
    subprocess.run(["dcmmkdir", "-q", "+I", "+r", "IMAGES"], cwd=tmp_path, check=True)
    assert_same(read_dicom_study(tmp_path / "DICOMDIR"), real_study)


@needs_dcmtk
@pytest.mark.parametrize("where", [3, 6, 12, 20, 30, 4000])
def test_a_damaged_jpeg_stream_is_refused_and_kills_nothing(tmp_path, data, where):
    for source in sorted((data / "lung-study/dicom/pet-ac").iterdir())[:4]:
        subprocess.run(["dcmcjpeg", "+e1", source, tmp_path / source.name], check=True)
    content = bytearray((tmp_path / "0002.dcm").read_bytes())
    start = content.index(b"\xff\xc3\x00\x0b") + where
    content[start : start + 8] = b"\xff\xd9\xff\x00\xff\xff\x00\x01"
    (tmp_path / "0002.dcm").write_bytes(content)
    with pytest.raises(RefusalError, match=r"0002\.dcm is damaged"):
        read_dicom_pet(tmp_path)
