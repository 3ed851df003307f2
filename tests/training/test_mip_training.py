import csv
import json

import numpy as np
import pytest

import photopeak
from photopeak.models.store import open_models
from photopeak.simulation.whole_body import write_archive
from tests.evaluation.pages import figures_not_stored
from tests.support import run

torch = pytest.importorskip("torch")

from photopeak.training.mips import loop, variation  # noqa: E402
from photopeak.training.mips.networks import LocalResponseNorm, MarkerNet, ResNet50  # noqa: E402
from photopeak.training.mips.recipes import MipRecipe, Pose  # noqa: E402


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    write_archive(folder, 20)
    return folder


@pytest.fixture
def small_table(data, tmp_path):
    for name in ("images", "lungs", "tumours", "organs-3d"):
        (tmp_path / name).symlink_to(data / "mips" / name)
    lines = (data / "mips" / "cohort.csv").read_text().splitlines()
    (tmp_path / "cohort.csv").write_text("\n".join(lines[:15]))
    return tmp_path / "cohort.csv"


def test_an_archive_trains_a_voting_model_with_weight_and_runs_the_experiments(archive, tmp_path):
    models, options = tmp_path / "models", ("--recipe", "paper", "--epochs", 2)
    done = run("train", "identity", archive, "--out", models, *options, "--folds", 2, "--angles", 2)
    assert done.status == 0, done.err
    card = json.loads((models / "identity.json").read_text())
    assert card["settings"]["angles_degrees"] == [0, 90]
    assert card["cases"]["weight"] == "20 patients"
    assert any("Weight: mean error" in line for line in card["results"])
    assert "SIMULATED" not in json.dumps(card)
    assert len(list((models / "mip-cache").glob("*.npz"))) == 20

    with (models / "identity-cross-validation" / "predictions.csv").open() as file:
        assert all(row["predicted_weight_kg"] for row in csv.DictReader(file))
    study = next(archive.iterdir())
    ours, bundled = (photopeak.check_identity(study, models=m).weight for m in (models, None))
    assert ours.interval != bundled.interval

    names = ("repeated-splits", "scanners", "masks", "grad-cam", "loss-curves")
    asked = [word for name in names for word in ("--experiment", name)]
    asked += ["--models", models, "--epochs", 1, "--repeats", 1]
    assert run("evaluate", "identity", archive, "--out", models, *asked).status == 0
    page = (models / "evaluation.html").read_text()
    for expected in ("Trained on Photopeak simulator Sharp (10)", "Lower body", "Men: the mean of"):
        assert expected in page
    assert figures_not_stored(models) == []


@pytest.mark.parametrize("task", ["identity", "triage", "landmarks"])
def test_each_default_recipe_gives_a_model_that_loads(task, small_table, tmp_path):
    folds = () if task == "landmarks" else ("--folds", 2)
    done = run("train", task, small_table, "--out", tmp_path / "m", "--epochs", 1, *folds)
    assert done.status == 0, done.err
    assert (
        open_models(tmp_path / "m").load(task).card.version != open_models().load(task).card.version
    )
    other = run("train", task, small_table, "--out", tmp_path / "m", "--epochs", 2, *folds)
    assert (other.status, "other settings" in other.err) == (2, True)


def test_a_cancer_without_its_mask_is_named_before_training(small_table, tmp_path):
    small_table.write_text(small_table.read_text().replace("tumours/003.png", ""))
    refused = run("train", "triage", small_table, "--out", tmp_path / "m")
    assert (refused.status, "m003" in refused.err, (tmp_path / "m").exists()) == (2, True, False)


def fitted_line(folder, stop_after=None, patience=0, validation=None):
    """Fits y = 3x."""

    def report(_name, epoch, _loss):
        if epoch == stop_after:
            raise KeyboardInterrupt

    folder.mkdir(exist_ok=True)
    settings = {"optimiser": "adam", "learning_rate": 0.2, "patience": patience}
    run = loop.MipRun(
        MipRecipe(widths=(), epochs=30, batch_size=4, **settings), 0, folder, "", report
    )
    line = run.new_network(lambda: torch.nn.Linear(1, 1), "line")
    x = loop.on_device(np.linspace(-1, 1, 16)[:, None], np.float32)
    check = validation and (lambda: validation(line.weight.item()))
    loop.fit("line", line, lambda i: (line(x[i]) - 3 * x[i]).square().mean(), range(16), run, check)
    return line.weight.item()


def test_an_interrupted_run_ends_as_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        fitted_line(tmp_path / "a", stop_after=3)
    assert fitted_line(tmp_path / "a", stop_after=1) == fitted_line(tmp_path / "b")
    assert fitted_line(tmp_path / "b") == pytest.approx(3, abs=0.02)


def test_early_stopping_keeps_the_best_epochs_weights(tmp_path):
    slope = fitted_line(tmp_path, stop_after=12, patience=3, validation=lambda w: abs(w - 1))
    assert slope == pytest.approx(1, abs=0.4)


def test_a_pose_says_where_each_pixel_came_from_and_how_much_the_body_grew():
    torch.manual_seed(0)
    rows, columns = torch.meshgrid(torch.arange(80.0), torch.arange(60.0), indexing="ij")
    square = ((rows - 39.5).abs() < 8) & ((columns - 29.5).abs() < 8)
    pictures = torch.stack([rows, columns - 29.5, square]).expand(8, -1, -1, -1)
    pose = Pose(zoom=0.2, stretch=0, shift_pixels=3)
    posed = variation.posed(pictures, torch.full((8,), 39.5), (32, 32), pose)
    assert torch.allclose(
        posed.pictures[:, :2], torch.cat([posed.rows, posed.across], 1), atol=1e-3
    )
    areas = posed.pictures[:, 2].sum(dim=(1, 2)) / square.sum()
    assert torch.allclose(areas**1.5, posed.volume_factor, rtol=0.03)


def test_joined_members_answer_as_they_do_apart():
    torch.manual_seed(0)
    members, mips = [MarkerNet((4, 6, 8)) for _ in range(3)], torch.rand(2, 1, 32, 16)
    for member in members:
        member(mips * torch.rand(()))  # So that each has its own batch statistics.
    apart = [member.eval()(mips) for member in members]
    for joined, *own in zip(MarkerNet.joined(members).eval()(mips), *apart, strict=True):
        assert torch.allclose(joined, torch.cat(own, dim=1), atol=1e-5)


def test_local_response_normalisation_is_pytorchs():
    features = 100 * torch.rand(2, 9, 3, 3)
    assert torch.allclose(LocalResponseNorm(9)(features), torch.nn.LocalResponseNorm(5)(features))


def test_resnet50_has_its_published_size():
    network = ResNet50(1000, (64, 128, 256, 512))
    two_more_colours = 2 * 64 * 7 * 7
    assert sum(p.numel() for p in network.parameters()) + two_more_colours == 25_557_032
    assert network.eval()(torch.zeros(1, 1, 64, 64)).shape == (1, 1000)
