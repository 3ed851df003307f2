"""Triage, on a simulated patient."""

from dataclasses import replace

import numpy as np
import pytest

from photopeak import RefusalError
from photopeak.anatomy.labels import is_lung
from photopeak.findings.settings import LesionSettings
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.mips import frontal_mip
from photopeak.imaging.study import Slices
from photopeak.reporting.page import report_html
from photopeak.reporting.table import LESION_COLUMNS, lesion_rows
from photopeak.simulation.body import procedural_body
from photopeak.simulation.demo import PLANTED
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.other_uptake import activate, add_brown_fat
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scanner import Scanner, scan
from photopeak.simulation.scene import Mass
from photopeak.simulation.tissues import Tissue
from tests.analysing import analysed
from tests.support import study_of


def scanned(alter=lambda scene, rng: None):
    rng = np.random.default_rng(11)
    scene = healthy_scene(procedural_body(rng), rng)
    alter(scene, rng)
    images = scan(scene, Scanner(), rng)
    return study_of(images.pet, images.ct)


@pytest.fixture(scope="module")
def quiet():
    return scanned()


def between(volume, low_mm, high_mm):
    return volume.crop(volume.grid.box((-999, -999, low_mm), (999, 999, high_mm)))


def blanked_above(volume, z_mm, value):
    return volume.with_array(np.where(volume.grid.coordinates_mm()[2] > z_mm, value, volume.array))


def zeroed(volume, low_mm, high_mm):
    array = volume.array.copy()
    array[volume.grid.box(low_mm, high_mm)] = 0
    return volume.with_array(array)


def shifted(volume, by_mm):
    affine = volume.grid.affine.copy()
    affine[:3, 3] += by_mm
    return Volume(volume.array, Grid(volume.grid.shape, affine))


def test_a_quiet_chest_has_no_findings(quiet):
    result = analysed(quiet).result
    assert (result.triage, result.totals.tlg_g) == ("no_findings", 0)


@pytest.mark.parametrize(
    "alter",
    [
        lambda scene, rng: scene.add_decoy(Mass((-70, 20, -90), 40, suv=1.0), rng),
        lambda scene, rng: activate(scene, Tissue.MYOCARDIUM, 14, rng),
        lambda scene, rng: add_brown_fat(scene, 8, rng),
        lambda scene, rng: scene.add_decoy(
            Mass((0, 54, -112), 40, 10, visibility=0), rng, scene.tissues == Tissue.VERTEBRA
        ),
    ],
    ids=["mass that is not avid", "hot myocardium", "brown fat", "hot vertebra"],
)
def test_lookalikes_are_not_lesions(alter):
    assert not analysed(scanned(alter)).result.lesions


@pytest.mark.parametrize(("diameter_mm", "suv"), [(20, 3), (45, 3), (30, 15)])
def test_tumours_are_found_and_measured(diameter_mm, suv):
    tumour = Mass((-70, 20, -90), diameter_mm, suv)
    study = scanned(lambda scene, rng: scene.add_tumour(tumour, rng))
    result = analysed(study).result
    (lesion,) = result.lesions
    # This liver is about SUV 2.6, which puts PERCIST's bar near 4.3.
    assert lesion.percist_measurable == (suv > 5)
    assert lesion_rows(result)[0][LESION_COLUMNS.index("percist_measurable")] == (suv > 5)
    assert lesion.side == "right"
    assert (6000 * lesion.volume_ml / np.pi) ** (1 / 3) == pytest.approx(diameter_mm, abs=3)
    pet = study.pet
    inside = pet.grid.distances_mm(np.array(tumour.centre_lps_mm)) < diameter_mm / 2
    assert lesion.tlg_g == pytest.approx(pet.array[inside].sum() * pet.grid.voxel_ml, rel=0.12)


FAULTS = {
    "PET without apices": (lambda s: {"pet": between(s.pet, -999, -25)}, "PET covers only"),
    "PET without bases": (lambda s: {"pet": between(s.pet, -190, 999)}, "PET covers only"),
    "PET padded": (lambda s: {"pet": blanked_above(s.pet, -40, 0)}, "PET covers only"),
    "a blank PET slice": (
        lambda s: {"pet": zeroed(s.pet, (-999, -999, -99), (999, 999, -99))},
        "PET covers only",
    ),
    "a blank PET block": (
        lambda s: {"pet": zeroed(s.pet, (-90, 0, -110), (-50, 40, -70))},
        "PET covers only",
    ),
    "CT without apices": (lambda s: {"ct": between(s.ct, -999, -20)}, "CT does not cover"),
    "CT without bases": (lambda s: {"ct": between(s.ct, -190, 999)}, "CT does not cover"),
    "CT padded": (lambda s: {"ct": blanked_above(s.ct, -40, -1024)}, "CT does not cover"),
    "half a chest": (
        lambda s: {"ct": s.ct.crop(s.ct.grid.box((-999, -999, -999), (80, 999, 999)))},
        "CT does not cover",
    ),
    "missing slices": (
        lambda s: {"pet_slices": Slices((0, 0, 1), (0,), (1,), (((0, 0, -90), (0, 0, -80)),))},
        "PET slices are missing",
    ),
    "SUV too low": (lambda s: {"pet": s.pet.with_array(s.pet.array * 0.35)}, "implausible"),
    "SUV too high": (lambda s: {"pet": s.pet.with_array(s.pet.array * 2.5)}, "implausible"),
    "shifted sideways": (lambda s: {"pet": shifted(s.pet, (24, 0, 0))}, "misregistered"),
    "shifted lengthways": (lambda s: {"pet": shifted(s.pet, (0, 0, -30))}, "misregistered"),
    "upside down": (lambda s: {"pet": s.pet.with_array(s.pet.array[::-1])}, "PET"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_forbids_no_findings(quiet, fault):
    changes, caution = FAULTS[fault]
    result = analysed(replace(quiet, **changes(quiet))).result
    assert result.triage != "no_findings"
    assert any(caution in line for line in result.cautions)


@pytest.mark.parametrize("x_mm", [-70, 95])
def test_a_nodule_that_breathing_puts_under_the_diaphragm_is_listed(quiet, x_mm):
    organs = analysed(quiet).organs
    _, row, column = organs.grid.nearest_voxel((x_mm, 30, 0))
    floor = organs.grid.to_patient([is_lung(organs.array[:, row, column]).argmax(), row, column])
    pet, _ = with_balls(quiet.pet, quiet.ct, [Mass(tuple(floor - (0, 0, 10)), 16, suv=11)])
    assert analysed(replace(quiet, pet=pet)).result.findings


@pytest.mark.parametrize("image", ["pet", "ct"])
def test_with_no_lungs_in_view_there_is_a_report_and_never_no_findings(quiet, image):
    analysis = analysed(replace(quiet, **{image: between(getattr(quiet, image), -999, -315)}))
    assert analysis.result.triage == "review"
    assert "lungs are not in view" in report_html(analysis)


def test_a_pet_that_misses_the_ct_is_refused(quiet):
    with pytest.raises(RefusalError, match="does not reach any part"):
        analysed(replace(quiet, pet=shifted(quiet.pet, (0, 0, 2000))))


def test_a_threshold_delineation_sets_the_mask_and_the_numbers(demo):
    analysis = analysed(study_of(demo.pet, demo.ct), LesionSettings("suv4"))
    for lesion in analysis.result.lesions:
        values = demo.pet.array[analysis.labels.array == lesion.id]
        assert values.min() >= 4
        assert lesion.tlg_g == pytest.approx(values.sum() * demo.pet.grid.voxel_ml, rel=1e-5)


def test_given_organs_replace_the_network_and_are_checked(demo):
    study, labels = study_of(demo.pet, demo.ct), demo.organs
    result = analysed(study, organ_labels=labels).result
    assert result.versions["organs"] == "supplied (Photopeak labels)"
    assert len(result.lesions) == 2
    lower_half = analysed(study, organ_labels=between(labels, -999, -105)).result
    assert any("outside the lungs as outlined" in caution for caution in lower_half.cautions)
    swapped = labels.with_array(np.array([0, 2, 1, 3, 4, 5, 6])[labels.array])
    for wrong, cause in (
        (swapped, "mirrored"),
        (labels.with_array(is_lung(labels.array) * 1), "one label"),
        (shifted(labels, (0, 0, -170)), "do not lie on"),
        (demo.ct, "not a label map"),
    ):
        with pytest.raises(RefusalError, match=cause):
            analysed(study, organ_labels=wrong)


def test_the_mip_network_tips_a_mild_focus_into_the_list(quiet, monkeypatch):
    armpit = np.array([160.0, 5, -55])
    pet, _ = with_balls(quiet.pet, quiet.ct, [Mass(tuple(armpit), 30, suv=3.9)])
    picture = frontal_mip(pet).grid
    is_near = picture.distances_mm(np.array([160, picture.bounds_mm[0][1], -55])) < 20
    outcomes = []
    for marks in (is_near, is_near & False):
        monkeypatch.setattr("photopeak.pipeline.mark_mip", lambda *_, m=marks: Volume(m, picture))
        outcomes.append(analysed(replace(quiet, pet=pet)).result.findings)
    (focus,), unmarked = outcomes
    assert (focus.doubt.code, focus.side, unmarked) == ("only_on_mip", "left", ())
    assert focus.peak_lps_mm == pytest.approx(armpit, abs=12)


def test_drawn_lesions_replace_the_networks_wherever_they_lie(demo):
    grid, labels = demo.pet.grid, np.zeros(demo.pet.grid.shape, np.int16)
    in_mass, in_abdomen = PLANTED[0].centre_lps_mm, np.array([0, 0, -350])
    for centre, radius_mm in ((in_mass, 25), (in_abdomen, 4), (np.add(in_abdomen, (14, 0, 0)), 4)):
        labels[grid.distances_mm(np.array(centre)) < radius_mm] = 300
    drawing = Volume(labels, grid).reoriented_like(Grid(grid.shape, np.eye(4)))
    analysis = analysed(study_of(demo.pet, demo.ct), drawn_lesions=drawing)
    result = analysis.result
    assert (len(result.lesions), result.settings.delineation_name) == (2, "edited mask")
    assert np.array_equal(np.isin(analysis.labels.array, (1, 2)), labels > 0)
    assert result.totals.tlg_g == pytest.approx(demo.pet.array[labels > 0].sum() * grid.voxel_ml)
    assert any("leaves it out" in focus.reason for focus in result.review_foci)
    for wrong, cause in ((shifted(drawing, (900, 0, 0)), "outside"), (demo.pet, "not labels")):
        with pytest.raises(RefusalError, match=cause):
            analysed(study_of(demo.pet, demo.ct), drawn_lesions=wrong)


def test_a_wrong_weight_leaves_the_liver_as_the_reference(demo):
    result = analysed(study_of(demo.pet.with_array(2.2 * demo.pet.array), demo.ct)).result
    assert result.references.liver
    assert "implausible_suv" in {alert.code for alert in result.alerts}
