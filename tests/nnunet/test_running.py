"""An imported model in each command. It marks SUVs over a level, so its marks are known."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from photopeak.anatomy import ImportedAnatomy, Structure, label_anatomy, undivided, working_ct
from photopeak.errors import RefusalError
from photopeak.imaging import Grid, Volume, read_nifti, resample, resample_labels, write_nifti
from photopeak.models import BUNDLED, NON_COMMERCIAL, TASKS, Models
from photopeak.simulation.dicom_export import Visit, ct_images, pet_images
from tests.cohorts.phantoms import write_folder
from tests.nnunet.folders import Shape, imported, write_model, write_threshold
from tests.support import run, save

LEVEL, SPACING = 5.0, (5.0, 5.0, 5.0)
SPECK_MM = (118.0, 10.0, -50.0)


@pytest.fixture(scope="module")
def site(demo, tmp_path_factory):
    """A study with one more hot voxel, its lesions by definition, and the model."""
    root, grid = tmp_path_factory.mktemp("site"), Grid.axial(*demo.ct.grid.bounds_mm, SPACING)
    pet, ct = resample(demo.pet, grid), resample(demo.ct, grid, -1000)
    pet.array[np.abs(pet.array - LEVEL) < 0.02] = LEVEL - 0.02
    pet.array[grid.nearest_voxel(SPECK_MM)] = 9
    images = [list(pet_images(pet, Visit("A"))), list(ct_images(ct, Visit("A")))]
    parts, _ = ndimage.label(pet.array > LEVEL, np.ones((3, 3, 3)))
    volumes_ml = np.bincount(parts.ravel()) * 0.5**3
    folder = write_threshold(root, LEVEL, spacing=SPACING, patch=(32, 32, 32))
    imported([folder], "lesions", root / "models", "--name", "Over <5>", "--licence", "CC0")
    return SimpleNamespace(
        pet=pet,
        ct=ct,
        images=images,
        study=save(root / "archive" / "a", *images),
        models=root / "models",
        lesions=pet.with_array((parts > 0) & (volumes_ml >= 1)[parts]),
        volumes_ml=sorted(volumes_ml[1:][volumes_ml[1:] >= 1]),
    )


def assert_has_the_marks(result, site):
    volumes_ml = sorted(lesion["volume_ml"] for lesion in result["lesions"])
    assert len(volumes_ml) > 1
    assert volumes_ml == pytest.approx(site.volumes_ml, abs=0.01)
    assert result["lesion_model"] == "Over <5>"


def test_analyze_lists_its_marks_voxel_for_voxel(site, tmp_path):
    done = run("analyze", site.study, "--out", tmp_path, "--models", site.models)
    assert done.status == 0, done.err
    result = json.loads((tmp_path / "result.json").read_text("utf-8"))
    assert_has_the_marks(result, site)
    lesions = read_nifti(tmp_path / "lesions.nii.gz").reoriented_like(site.pet.grid)
    np.testing.assert_array_equal(lesions.array > 0, site.lesions.array)
    peaks = np.array([focus["peak_lps_mm"] for focus in result["review_foci"]])
    assert np.linalg.norm(peaks - SPECK_MM, axis=1).min() < 5
    assert "Over &lt;5&gt;" in (tmp_path / "report.html").read_text("utf-8")


def test_a_batch_runs_it(site, tmp_path):
    done = run("batch", site.study.parent, "--out", tmp_path, "--models", site.models)
    assert done.status == 0, done.err
    (path,) = tmp_path.glob("studies/*/result.json")
    assert_has_the_marks(json.loads(path.read_text("utf-8")), site)


def test_the_server_runs_it(site, tmp_path):
    from tests.server.harness import Site

    server = Site(tmp_path / "data", analysis={"models": site.models})
    server.receive(*site.images)
    server.work()
    findings = server.study()["result"]["findings"]
    volumes_ml = sorted(one["measured"]["volume_ml"] for one in findings if one["counts"])
    assert volumes_ml == pytest.approx(site.volumes_ml, abs=0.01)


def test_an_evaluation_scores_it_everywhere(site, tmp_path):
    truth = site.lesions.with_array(site.lesions.array.astype(np.uint8))
    write_folder(tmp_path / "cohort" / "a", SUV=site.pet, CT=site.ct, SEG=truth)
    out = tmp_path / "out"
    done = run("evaluate", "lesions", tmp_path / "cohort", "--out", out, "--models", site.models)
    assert done.status == 0, done.err
    metrics = json.loads((out / "metrics.json").read_text("utf-8"))
    assert (metrics["lesions"], metrics["lesions_left_out"]) == (len(site.volumes_ml), 0)
    assert metrics["methods"]["Photopeak"]["dice"]["value"] == 1


def test_air_is_skipped_unless_the_model_marks_it(site, tmp_path):
    grid = Grid.axial((0, 0, 0), (160, 160, 800), SPACING)
    pet = Volume(np.full(grid.shape, 0.01, np.float32), grid)
    pet.array[2:6, 9:13, 9:13] = 8
    counts = []
    marks = Models(site.models).imported("lesions").marks(pet, pet, lambda *n: counts.append(n))
    np.testing.assert_array_equal(marks.array, pet.array > LEVEL)
    assert counts == [(0, 1), (1, 1)]
    folder = write_threshold(tmp_path, 0.005, spacing=SPACING, patch=(32, 32, 32))
    marks = imported([folder], "lesions", tmp_path / "m").marks(
        pet, pet, lambda *n: counts.append(n)
    )
    assert marks.array.all()
    assert counts[-1] == (9, 9)


def test_bfloat16_is_recorded_where_it_is_used(site, tmp_path, monkeypatch):
    folder = write_threshold(tmp_path, LEVEL, spacing=SPACING, patch=(32, 32, 32))
    model = imported([folder], "lesions", tmp_path / "m", "--precision", "bfloat16")
    is_clear = np.abs(site.pet.array - LEVEL) > 0.1
    marks = model.marks(site.pet, site.ct).array
    np.testing.assert_array_equal(marks[is_clear], site.pet.array[is_clear] > LEVEL)
    for has_it, precision in ((True, "bfloat16"), (False, "float32")):
        monkeypatch.setattr("photopeak.models.imported.has_bfloat16", lambda said=has_it: said)
        assert Models(tmp_path / "m").versions["imported lesions"].endswith(f"in {precision}")


def test_an_organ_model_gives_what_it_knows_and_the_bundled_the_rest(site, tmp_path):
    shape = {"channels": ("CT",), "labels": {"background": 0, "sternum": 1}, "spacing": SPACING}
    imported([write_threshold(tmp_path, 150.5, **shape)], "organs", tmp_path / "m")
    ct = site.ct.with_array(site.ct.array.round())
    write_nifti(ct, tmp_path / "ct.nii.gz")
    out = tmp_path / "organs.nii.gz"
    done = run("organs", tmp_path / "ct.nii.gz", "--out", out, "--models", tmp_path / "m")
    assert done.status == 0, done.err
    labels = read_nifti(out).reoriented_like(ct.grid).array
    np.testing.assert_array_equal(labels == Structure.STERNUM, ct.array > 150.5)
    assert np.median(ct.array[np.isin(labels, (1, 2))]) < -600
    done = run("analyze", site.study, "--out", tmp_path / "out", "--models", tmp_path / "m")
    assert done.status == 0, done.err
    structures = read_nifti(tmp_path / "out" / "organs.nii.gz")
    on_ct = resample_labels(structures, ct.grid).array
    assert np.mean(on_ct[ct.array > 300] == Structure.STERNUM) > 0.8
    assert "Dataset001_Site" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_an_organ_model_with_the_lungs_on_the_wrong_sides_is_set_aside(site, is_mirrored):
    bundled = label_anatomy(working_ct(site.ct), Models())
    lungs = undivided(bundled.array)
    lungs[(lungs > 2) | (np.indices(lungs.shape)[0] % 9 == 0)] = 0
    names = ("lung_left", "lung_right") if is_mirrored else ("lung_right", "lung_left")
    model = SimpleNamespace(
        name="Theirs",
        card=SimpleNamespace(labels=dict(enumerate(names, 1))),
        labels=lambda *_: bundled.with_array(lungs),
    )
    anatomy = ImportedAnatomy.of(model, site, working_ct(site.ct), Models())
    assert [("Theirs" in note) for note in anatomy.notes] == [True] * is_mirrored
    expected = undivided(bundled.array) if is_mirrored else lungs
    for side in (1, 2):
        np.testing.assert_array_equal(undivided(anatomy.structures.array) == side, expected == side)
    assert {Structure.HEART, Structure.LEFT_LOWER_LOBE} < set(np.unique(anatomy.structures.array))


def test_time_and_memory_grow_with_the_model(tmp_path):
    imported([write_model(tmp_path, Shape(folds=(0, 1)))], "lesions", tmp_path / "a", "--fold", "0")
    imported([tmp_path / "Dataset001_Site"], "lesions", tmp_path / "b", "--mirror")
    one, sixteen = Models(tmp_path / "a"), Models(tmp_path / "b")
    assert sixteen.extra_seconds == pytest.approx(16 * one.extra_seconds)
    assert sixteen.extra_bytes == one.extra_bytes > 0
    assert (Models().extra_seconds, Models().extra_bytes) == (0, 0)


def test_a_machine_that_is_too_small_is_told_so(site, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10**6))
    with pytest.raises(RefusalError, match="GB of memory"):
        Models(site.models).imported("lesions").marks(site.pet, site.ct)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("imported-lesions.json", None, "damaged"),
        ("imported-lesions.json", '{"format_version": 2}', "too_new"),
        ("imported-lesions-1.onnx", "half of a file", "conflict"),
        ("imported-lesions-1.onnx", None, "missing"),
        ("choices.json", "{", "damaged"),
    ],
)
def test_half_a_copy_never_passes_for_the_bundled_model(site, tmp_path, name, content, code):
    path = shutil.copytree(site.models, tmp_path / "m") / name
    path.write_text(content) if content else path.unlink()
    with pytest.raises(RefusalError) as refusal:
        _ = Models(tmp_path / "m").versions
    assert refusal.value.code == code


def test_the_list_has_every_licence(site):
    said = run("models", "list", "--models", site.models).out
    assert "lesions: Over <5>, imported" in said
    bundled = {path.stem: Models().card(path.stem) for path in BUNDLED.glob("*.onnx")}
    assert said.count("Licence: ") == len(bundled) + 1
    assert "Licence: CC0" in said
    restricted = {task for task, card in bundled.items() if "commercial" in card.licence.lower()}
    assert restricted == NON_COMMERCIAL.keys()


def test_a_site_runs_without_the_non_commercial_weights(site, tmp_path):
    models = tmp_path / "models"
    told = run("models", "non-commercial", "omit", "--out", models).out
    assert "CC BY-NC" not in run("models", "list", "--models", models).out
    done = run("analyze", site.study, "--out", tmp_path / "out", "--models", models)
    assert done.status == 0, done.err
    result = json.loads((tmp_path / "out" / "result.json").read_text("utf-8"))
    assert result["lesions"]
    for task, loss in NON_COMMERCIAL.items():
        assert task not in result["versions"]
        assert loss in told
        assert loss in " ".join(result["notes"])
    assert run("identity", site.study, "--models", models).status != 2
    run("models", "non-commercial", "use", "--out", models)
    assert Models(models).tasks == TASKS
