import shutil
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.resampling import resample
from photopeak.simulation.demo import PLANTED
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.server.harness import MISSED_MM, MOVED_MM, PATIENCE_S, Site, copy_of, scripted_analysis


@pytest.fixture(scope="session")
def small_study(demo):
    """The demo's PET and CT images, in few and coarse slices, with a hot node added."""
    grid = Grid.axial(*demo.ct.grid.bounds_mm, (4, 4, 7))
    pet, ct = resample(demo.pet, grid), resample(demo.ct, grid, -1000)
    node = 9 * np.exp(-(grid.distances_mm(np.array(MISSED_MM)) ** 2) / 100)
    return list(pet_images(pet.with_array(pet.array + node), Visit())), list(ct_images(ct, Visit()))


@pytest.fixture(scope="session")
def analysed_once(small_study, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("analysed"))
    site.receive(*small_study)
    with patch("photopeak.pipeline.analyse_study", scripted_analysis):
        site.work()
    return site.data


@pytest.fixture(scope="session")
def earlier_study(demo):
    """The same patient a year before, elsewhere on the table: hotter tumours, and no hot node."""
    grid = Grid.axial(*demo.ct.grid.bounds_mm, (4, 4, 7))
    pet, ct = resample(demo.pet, grid), resample(demo.ct, grid, -1000)
    is_near = [grid.distances_mm(np.array(one.centre_lps_mm)) < one.diameter_mm for one in PLANTED]
    suv = pet.array + np.any(is_near, axis=0) * 1.5 * np.maximum(pet.array - 2, 0)
    affine = grid.affine.copy()
    affine[:3, 3] += MOVED_MM
    moved, visit = Grid(grid.shape, affine), Visit(scanned=datetime(2025, 3, 14, 10, 30))
    pet, ct = Volume(suv, moved), Volume(ct.array, moved)
    return list(pet_images(pet, visit)), list(ct_images(ct, visit))


@pytest.fixture
def analysed(analysed_once, tmp_path):
    """A data folder with one study: lesion 1, focus 2 and an identity alert."""
    return copy_of(analysed_once, tmp_path / "data")


@pytest.fixture
def site(analysed):
    return Site(analysed)


@pytest.fixture
def empty_site(tmp_path):
    return Site(tmp_path / "data")


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1600, "height": 950})
        page.set_default_timeout(1000 * PATIENCE_S)
        errors, hosts = [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        yield page
        assert (errors, hosts) == ([], {"127.0.0.1"})
