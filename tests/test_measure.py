"""Masks and imported models through the whole pipeline, and the volumes that it writes."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from pydicom import dcmread
from scipy import ndimage

import photopeak
from photopeak.imaging import Grid, read_nifti, resample, write_nifti
from photopeak.models import open_models
from photopeak.pipeline import Request, analyse_study, read_study
from photopeak.reporting import report_lines
from photopeak.simulation.demo import PLANTED
from photopeak.simulation.dicom_export import Visit, pet_images, write_dicom
from tests.cohorts.phantoms import FIRST, images_with, mask_of, write_folder
from tests.support import run, save, study_of


def ball(volume, centre_mm, radius_mm):
    return volume.grid.distances_mm(np.array(centre_mm)) < radius_mm


@pytest.fixture(scope="module")
def coarse(demo, tmp_path_factory):
    """The demo's patient on a coarser CT, with a mask of the mass on that CT's grid."""
    folder = tmp_path_factory.mktemp("coarse")
    ct = resample(demo.ct, Grid.axial(*demo.ct.grid.bounds_mm, 4), -1000)
    write_dicom(demo.pet, ct, folder / "study")
    mask = 3 * ball(ct, PLANTED[0].centre_lps_mm, 25).astype(np.uint8)
    write_nifti(ct.with_array(mask), folder / "mask.nii.gz")
    return folder


def test_measure_writes_the_outputs_of_analyze_and_volumes_that_give_them_again(
    coarse, demo, tmp_path
):
    arguments = ("--mask", coarse / "mask.nii.gz", "--out", tmp_path, "--volumes", "--smooth", "7")
    ran = run("measure", coarse / "study", *arguments)
    assert (ran.status, "Gaussian of 7 mm FWHM" in ran.out) == (0, True)
    stored = json.loads((tmp_path / "result.json").read_bytes())
    (mass,) = stored["lesions"]
    assert (mass["label"], mass["site"], stored["settings"]["smooth_mm"]) == (3, "lung", 7)
    assert mass["volume_ml"] == pytest.approx(4 / 3 * np.pi * 2.5**3, rel=0.05)
    assert "left_out_of_mask" in [focus["doubt"]["code"] for focus in stored["review_foci"]]
    liver = stored["references"]["liver"]
    assert liver["noise_percent"] == pytest.approx(100 * liver["suv_sd"] / liver["suv_mean"])
    with (tmp_path / "lesions.csv").open(encoding="utf-8-sig") as table:
        assert [row["label"] for row in csv.DictReader(table)] == ["3"]

    suv, ids = (read_nifti(tmp_path / f"{name}.nii.gz").array for name in ("suv", "lesions"))
    expected = ndimage.gaussian_filter(demo.pet.array, 7 / 2.3548 / demo.pet.grid.spacing_mm)
    assert (
        suv[ids == 1].max() == mass["suv_max"] == pytest.approx(expected[ids == 1].max(), rel=0.01)
    )

    options = photopeak.ReadOptions(tracer="PSMA-1007")
    again = photopeak.measure(tmp_path, tmp_path / "lesions.nii.gz", options=options)
    (same,) = again.findings
    assert (same.tlg_g, same.site) == (pytest.approx(mass["tlg_g"]), "lung")
    assert (again.is_searched, again.identity, same.percist_measurable) == (False, None, None)
    assert again.references.liver.suv_mean == pytest.approx(liver["suv_mean"], rel=0.01)
    assert "FDG-avid" not in report_lines(again)[0]


def test_volumes_that_are_fed_back_keep_their_filter_and_are_not_smoothed_twice(tmp_path):
    write_folder(tmp_path / "study", suv=images_with(FIRST)[0], mask=mask_of(FIRST))

    def measured(folder, smooth_mm, *out):
        mask = tmp_path / "study/mask.nii.gz"
        result = photopeak.measure(tmp_path / folder, mask, *out, smooth_mm=smooth_mm, volumes=True)
        return result.settings.smooth_mm, result.totals.tlg_g

    first = measured("study", 12.5, tmp_path / "out")
    assert measured("out", 0) == measured("out", 12.5) == first
    assert measured("out", 20) == pytest.approx(measured("study", 20), rel=0.005)
    with pytest.raises(photopeak.RefusalError, match=r"12\.5 mm already"):
        measured("out", 7)


def test_volumes_of_another_tracer_are_not_taken_for_fdg(coarse, tmp_path):
    key, options = tmp_path / "key", photopeak.ReadOptions(tracer="PSMA-1007")
    photopeak.make_key(key)
    given = {"options": options, "volumes": True, "smooth_mm": 6, "pseudonymise": key}
    photopeak.measure(coarse / "study", coarse / "mask.nii.gz", tmp_path / "out", **given)
    assert "not FDG" in run("analyze", tmp_path / "out", "--out", tmp_path / "again").err
    as_fdg = read_study(
        Request(source=tmp_path / "out", options=photopeak.ReadOptions(tracer="FDG"))
    )
    assert (as_fdg.is_fdg, as_fdg.smooth_mm) == (True, 6)


def test_what_was_not_searched_is_never_said_to_be_clear(tmp_path):
    save(tmp_path / "pet", pet_images(images_with(FIRST)[0], Visit()))
    write_nifti(mask_of(FIRST), tmp_path / "mask.nii")
    result = photopeak.measure(
        tmp_path / "pet", tmp_path / "mask.nii", tmp_path / "out", dicom=True
    )
    meanings = {one.value for one in dcmread(tmp_path / "out/sr.dcm").iterall() if one.VR == "LO"}
    assert (meanings & {"Absent", "Undetermined"}, result.totals.by_site) == ({"Undetermined"}, {})


@pytest.mark.parametrize("names", [("SUV", "CTres", "PET"), ("fdg_1_0001", "fdg_1_0000", "SEG")])
def test_autopets_pair_is_a_study(tmp_path, names):
    pet, ct = images_with(FIRST)
    other = pet.with_array(5000 * pet.array)
    write_folder(tmp_path, **dict(zip(names, (pet, ct, other), strict=True)))
    study = read_study(Request(source=tmp_path))
    assert (study.pet.array.max(), study.ct.array.min()) == (10, -1000)


def test_an_input_is_never_replaced_and_analyze_needs_a_ct(tmp_path):
    write_folder(tmp_path, suv=images_with(FIRST)[0], mask=mask_of(FIRST))
    measure = ("measure", tmp_path, "--mask", tmp_path / "mask.nii.gz", "--out", tmp_path)
    assert run(*measure).status == 0
    assert "is an input" in run(*measure, "--volumes").err
    assert "--smooth" in run(*measure, "--smooth", "-1").err
    assert "--label" in run(*measure, "--label", "2").err
    assert "DICOM results" in run(*measure, "--dicom").err
    assert "no CT" in run("analyze", tmp_path, "--out", tmp_path / "out").err


def test_an_imported_models_marks_are_the_lesions_voxel_for_voxel(demo, monkeypatch):
    mass, belly = ball(demo.pet, PLANTED[0].centre_lps_mm, 22), ball(demo.pet, (0, 0, -350), 12)
    speck, patches = ball(demo.pet, (22, 0, -350), 4.5), []

    def marks(pet, _ct, on_patch):
        on_patch(1, 1)
        return pet.with_array((mass | belly | speck).astype(np.uint8))

    models, model = open_models(), SimpleNamespace(name="Acme", marks=marks)
    monkeypatch.setattr(models, "imported", {"lesions": model}.get)
    study = study_of(demo.pet, demo.ct)
    analysis = analyse_study(study, models, on_patch=lambda *counts: patches.append(counts))
    result, ids = analysis.result, analysis.labels.array
    assert [one.id for one in result.lesions] == [1, 2]
    assert (np.array_equal(ids == 1, mass), np.array_equal(ids == 2, belly)) == (True, True)
    doubts = {one.doubt.code: one.id for one in result.review_foci}
    assert np.array_equal(ids == doubts["too_small"], speck)
    assert ("left_out_by_model" in doubts, patches) == (True, [(1, 1)])
    assert "an imported model, Acme" in " ".join(report_lines(result))
