"""The real study against altered copies of itself, and simulated patients under treatment."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.follow_up import score
from photopeak.follow_up import compare_analyses
from photopeak.imaging import Grid, Volume
from photopeak.models import open_models
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.scene import Mass
from tests.analysing import analysed

COUCH_MM = (12, -9, 140)
METASTASES = {
    "liver": Mass((-85, -30, -262), 30, 14, visibility=0),
    "adrenal": Mass((28, -22, -272), 22, 12, visibility=0),
    "bone": Mass((0, 0, -295), 22, 12, visibility=0),
}


def followed_by(analysis, pet):
    """Both are said to have had an uptake of 60 minutes: the real one is too long for PERCIST."""

    def moved(volume):
        affine = volume.grid.affine.copy()
        affine[:3, 3] += COUCH_MM
        return Volume(volume.array, Grid(volume.grid.shape, affine))

    study = analysis.study
    suv = replace(study.suv, uptake_minutes=60)
    info = replace(study.info, fingerprint="later", study_uid="1.2.3", date="1960-04-20")
    later = replace(study, pet=moved(pet), ct=moved(study.ct), info=info, suv=suv)
    prior = replace(analysis, result=analysis.result.model_copy(update={"suv": suv}))
    return compare_analyses(prior, analysed(later), open_models())


def test_the_real_study_against_a_moved_noisier_copy_is_stable(real_analysis):
    pet = real_analysis.study.pet
    noise = 0.15 * np.random.default_rng(0).standard_normal(pet.grid.shape, np.float32)
    comparison = followed_by(real_analysis, pet.with_array(pet.array * np.exp(noise)))
    assert (comparison.response, comparison.new, comparison.resolved) == ("SMD", (), ())
    assert comparison.same_patient.verdict == "consistent"
    assert comparison.target.peak.percent == pytest.approx(0, abs=8)


def test_three_metastases_behind_a_fading_mass_are_new_and_no_response(real_analysis):
    pet, ct = real_analysis.study.pet, real_analysis.study.ct
    mass = pet.grid.distances_mm(np.array(real_analysis.result.lesions[0].peak_lps_mm)) < 70
    faded = pet.with_array(np.where(mass, np.minimum(pet.array, 1 + 0.2 * pet.array), pet.array))
    comparison = followed_by(real_analysis, with_balls(faded, ct, METASTASES.values())[0])
    assert comparison.target.peak.percent < -70
    assert (comparison.response, comparison.category_with_foci) == ("undetermined", "PMD")
    assert sorted(one.site for one in comparison.new) == sorted(METASTASES)
    for one in comparison.new:
        planted = METASTASES[one.site]
        apart = np.subtract(one.counterpart.lps_mm, planted.centre_lps_mm)
        assert np.linalg.norm(apart) < planted.diameter_mm / 2


def test_simulated_patients_are_followed_rightly(data):
    """Those that fade, stay, seed the lung and clear."""
    tally = score(data, "development", range(4))
    assert tally.lesions[True] >= 9 * tally.lesions[False], str(tally)
    assert {truth for truth, _ in tally.reviewed} >= {"PMR", "PMD", "CMR"}
    assert all(said == truth for truth, said in tally.reviewed), str(tally)
    assert all(said in (truth, "undetermined") for truth, said in tally.automatic), str(tally)
