import csv
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from photopeak.imaging.geometry import Grid
from photopeak.imaging.resampling import resample
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.support import edited, run, save

FORMULA = '=HYPERLINK("x")<b>'
HERE = SimpleNamespace(run=lambda work, tasks: ((task, work(task)) for task in tasks))
"""A pool that needs no processes."""


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def studies(out):
    return {row["patient_id"]: row for row in table(out / "studies.csv")}


@pytest.fixture
def in_process(monkeypatch):
    for module in ("run", "links"):
        monkeypatch.setattr(f"photopeak.batch.{module}.open_pool", lambda *_: nullcontext(HERE))


@pytest.fixture(scope="session")
def scan(demo):
    """The demo's PET and CT, in coarse voxels."""
    grid = Grid.axial(*demo.ct.grid.bounds_mm, 5)
    return resample(demo.pet, grid, 0), resample(demo.ct, grid, -1000)


@pytest.fixture(scope="session")
def first_batch(scan, tmp_path_factory):
    """Two studies that can be analysed, one with no weight, and one with no CT."""
    root = tmp_path_factory.mktemp("batch")
    pet, ct = scan
    images = {
        name: [list(pet_images(pet, Visit(name))), list(ct_images(ct, Visit(name)))]
        for name in ("A", FORMULA, "NO-WEIGHT", "NO-CT")
    }
    save(root / "archive" / "a", *images["A"])
    save(root / "archive" / "2026" / "mixed", *images[FORMULA], images["NO-CT"][0])
    unweighed = (edited(series, PatientWeight=None) for series in images["NO-WEIGHT"])
    shutil.make_archive(root / "archive" / "c", "zip", save(root / "c", *unweighed))
    done = run("batch", root / "archive", "--out", root / "out")
    assert done.status == 0, done.err
    return root


@pytest.fixture
def folders(first_batch, tmp_path):
    """A copy to change: the archive, and the outputs of its first batch."""
    return [shutil.copytree(first_batch / name, tmp_path / name) for name in ("archive", "out")]
