import json

import numpy as np
import pytest

from photopeak import RefusalError
from photopeak.imaging.nifti import write_nifti
from photopeak.imaging.organs import Organ
from photopeak.models.store import load_model
from photopeak.training.recipes import RECIPES
from tests.support import run

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from safetensors.torch import load_file  # noqa: E402

from photopeak.training import loop  # noqa: E402
from photopeak.training.network import UNet  # noqa: E402
from photopeak.training.train import train  # noqa: E402

TINY = {
    "widths": (8, 8, 16, 16),
    "steps": 70,
    "patch_shapes": ((24, 24, 32),),
    "steps_per_scan": 50,
    "procedural_bodies": 1,
    "learning_rate": 0.01,
}


@pytest.fixture(scope="module")
def cases(demo, tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for name, file, volume in (("mapped", "labels", demo.organs), ("unlabelled", "ct", demo.ct)):
        (root / name).mkdir()
        write_nifti(volume, root / name / f"{file}.nii.gz")
    (root / "mapped" / "labels.json").write_text(json.dumps({o.value: o.name for o in Organ}))
    return root


@pytest.mark.parametrize(("task", "channels", "classes"), [("organs", 2, 7), ("lesions", 8, 3)])
def test_a_run_learns_resumes_and_exports(cases, tmp_path, monkeypatch, task, channels, classes):
    late = {"self_training_from": (0.9,)} if task == "organs" else {}
    recipe, losses = RECIPES[task].model_copy(update=TINY | late), {}
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY", 10)

    def interrupt(step, loss):
        losses[step] = loss
        if step == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(task, cases, tmp_path, recipe, report=interrupt)
    with pytest.raises(RefusalError, match="other settings"):
        train(task, cases, tmp_path, recipe, seed=1)
    resumed = {}
    card = train(task, cases, tmp_path, recipe, report=resumed.__setitem__)
    assert list(resumed) == list(range(21, 71))
    assert np.mean(list(resumed.values())[-15:]) < 0.8 * np.mean(list(losses.values())[:5])

    model, network = load_model(task, tmp_path), UNet(channels, classes, recipe.widths)
    assert model.card.sha256 == card.sha256
    network.load_state_dict(load_file(tmp_path / f"{task}.checkpoint.safetensors"), strict=False)
    odd_size = np.random.default_rng(0).random((channels, 7, 21, 50), np.float32)
    np.testing.assert_allclose(
        model.network(odd_size), loop.as_function(network)(odd_size), atol=1e-3
    )


def test_a_run_can_start_from_an_earlier_one(cases, tmp_path):
    recipe = RECIPES["organs"].model_copy(update=TINY | {"steps": 1})
    train("organs", cases, tmp_path / "a", recipe)
    train("organs", cases, tmp_path / "b", recipe, seed=5, start_from=tmp_path / "a")
    first, second = (load_file(tmp_path / f"{n}/organs.checkpoint.safetensors") for n in "ab")
    assert (first["stem.0.weight"] - second["stem.0.weight"]).abs().max() < 0.01


def test_a_perfect_prediction_costs_nothing():
    truth = torch.eye(3)[torch.arange(64) % 3].T.reshape(1, 3, 4, 4, 4)
    assert loop.segmentation_loss(50 * truth, truth).item() == pytest.approx(0, abs=1e-6)
    assert loop.segmentation_loss(-50 * truth, truth).item() > 1


def test_bad_training_data_is_refused(cases, tmp_path):
    for arguments, cause in (([tmp_path], "no cases"), ([cases, "--exclude", "typo"], "typo")):
        done = run("train", "organs", *arguments, "--out", tmp_path)
        assert (done.status, cause in done.err) == (2, True)
