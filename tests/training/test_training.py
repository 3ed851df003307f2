import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photopeak import RefusalError
from photopeak.anatomy.inputs import chest_grid
from photopeak.anatomy.labels import Organ
from photopeak.detection.lesion_network import MarkSettings
from photopeak.imaging.geometry import Grid, Volume
from photopeak.models.store import open_models
from photopeak.simulation.body import procedural_body
from photopeak.simulation.insertion import with_balls
from photopeak.simulation.physiology import healthy_scene
from photopeak.simulation.scanner import Scanner, scan
from photopeak.simulation.scene import Mass
from photopeak.training.volumes.examples import Example, lesion_example
from photopeak.training.volumes.recipes import BUNDLED_STAGES, RECIPES
from tests.cohorts.phantoms import write_folder
from tests.support import run

torch = pytest.importorskip("torch", reason="the train extra is not installed")

from safetensors.torch import load_file, save_file  # noqa: E402

from photopeak.training.optimiser import NesterovAdam  # noqa: E402
from photopeak.training.volumes import loop  # noqa: E402
from photopeak.training.volumes.loop import Schedule  # noqa: E402
from photopeak.training.volumes.network import UNet  # noqa: E402
from photopeak.training.volumes.pool import PatchPool  # noqa: E402
from photopeak.training.volumes.train import TrainingRequest, train  # noqa: E402

PAPER = RECIPES["lesions"]["paper"]
TINY = {
    "widths": (8, 8, 16, 16),
    "steps": 70,
    "patch_shapes": ((24, 24, 32),),
    "steps_per_scan": 50,
    "scans_kept": 3,
    "procedural_bodies": 1,
    "learning_rate": 0.01,
}
TINIEST = {"widths": (2, 2, 2, 2), "steps": 4, "scans_kept": 1, "self_training_from": ()}
FIRST_RELEASE_CHECKPOINT = (
    Path(__file__).parents[1] / "fixtures/0.1.0/checkpoint/organs.checkpoint.safetensors"
)
"""Of that recipe on `anatomies`, interrupted after two steps."""


@pytest.fixture(scope="module")
def anatomies(demo, tmp_path_factory):
    root = tmp_path_factory.mktemp("anatomies")
    write_folder(root / "mapped", labels=demo.organs)
    write_folder(root / "unlabelled", ct=demo.ct)
    (root / "mapped" / "labels.json").write_text(json.dumps({o.value: o.name for o in Organ}))
    return root


@pytest.fixture
def no_export(monkeypatch):
    """It takes four seconds, so only the tests that run the model do it."""
    monkeypatch.setattr("photopeak.training.volumes.train.to_onnx", lambda _network: b"")


def files_of(images):
    mask = images.avid.with_array((images.avid.array > 0.5).astype(np.uint8))
    return {"SUV": images.pet, "CT": images.ct, "SEG": mask, "organs": images.organs}


@pytest.fixture(scope="module")
def files(demo):
    return files_of(demo)


@pytest.fixture(scope="module")
def cohort(files, tmp_path_factory):
    """Two scans of one patient, and one of another, with other tumours in other places."""
    root, rng = tmp_path_factory.mktemp("cohort"), np.random.default_rng(5)
    scene = healthy_scene(procedural_body(rng), rng)
    scene.add_tumour(Mass((70, 25, -80), 38, suv=9, irregularity=0.1), rng)
    scene.add_tumour(Mass((-75, 35, -130), 24, suv=7), rng)
    for name, own in (
        ("a/1", files),
        ("a/2", files),
        ("b/1", files_of(scan(scene, Scanner(), rng))),
    ):
        write_folder(root / name, **own)
    return root


def learn_with_a_break(request, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(loop, "_VALIDATION_SCANS", 1)
    losses = {}

    def interrupt(step, loss):
        losses[step] = loss
        if step == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(request, interrupt)
    resumed = {}
    card = train(request, resumed.__setitem__)
    assert list(resumed) == list(range(26, 71))
    assert np.mean(list(resumed.values())[-15:]) < 0.8 * np.mean(list(losses.values())[:5])
    return card


@pytest.mark.usefixtures("no_export")
def test_the_organ_cnn_learns_and_resumes_with_a_worker(anatomies, tmp_path, monkeypatch):
    recipe = RECIPES["organs"]["cpu"].changed(**TINY, self_training_from=(0.9,))
    request = TrainingRequest("organs", anatomies, tmp_path, recipe, workers=1)
    assert set(learn_with_a_break(request, monkeypatch).cases) == {"mapped", "unlabelled"}


def test_the_detection_cnn_learns_resumes_and_exports(anatomies, tmp_path, monkeypatch):
    recipe = RECIPES["lesions"]["cpu"].changed(**TINY)
    request = TrainingRequest("lesions", anatomies, tmp_path, recipe, workers=0)
    card = learn_with_a_break(request, monkeypatch)
    model, network = open_models(tmp_path).load("lesions"), UNet(8, 3, recipe.widths, recipe.leak)
    assert model.card.sha256 == card.sha256
    network.load_state_dict(load_file(tmp_path / "lesions.checkpoint.safetensors"), strict=False)
    odd_size = np.random.default_rng(0).random((8, 7, 21, 50), np.float32)
    np.testing.assert_allclose(
        model.network(odd_size), loop.as_function(network)(odd_size), atol=1e-3
    )


def test_the_papers_recipe_learns_a_cohort_at_reduced_size(cohort, tmp_path):
    small = {"steps": 90, "batch_size": 4, "patch_shapes": ((16, 24, 24),), "mining_cycles": 2}
    small |= {"spacing_mm": (5, 5, 4), "steps_per_epoch": 10, "learning_rate": 0.003}
    request = TrainingRequest("lesions", cohort, tmp_path, PAPER.changed(**TINY | small))
    card = train(request)
    assert card.cases["a/1"] == card.cases["a/2"] != card.cases["b/1"]
    with pytest.raises(RefusalError, match="other settings"):
        train(replace(request, seed=1))

    options = ("--models", tmp_path, "--out", tmp_path / "report", "--held-out")
    assert run("evaluate", "lesions", cohort, *options).status == 0
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert metrics["studies"] == list(card.cases.values()).count("validation")
    assert metrics["methods"]["The paper's post-processing"]["sensitivity"]["value"] >= 0.5


@pytest.mark.usefixtures("no_export")
def test_a_cohort_with_metastases_teaches_the_whole_scan(files, tmp_path):
    metastasis = Mass((-70, 0, -290), 30, suv=12)
    pet, ct = with_balls(files["SUV"], files["CT"], [metastasis])
    ball = pet.grid.distances_mm(np.array(metastasis.centre_lps_mm)) < 15
    write_folder(tmp_path / "data/a", SUV=pet, CT=ct, SEG=pet.with_array(ball.astype(np.uint8)))
    options = ("--steps", 1, "--set", "widths=[2,2,2,2]", "--set", "scans_kept=1")
    command = ("train", "lesions", tmp_path / "data", "--out", tmp_path / "m", *options)
    assert "No case has a lesion in the lungs" in run(*command, "--lungs-only").err
    assert run(*command).status == 0
    assert open_models(tmp_path / "m").card("lesions").settings["anywhere"]

    avid, rng = pet.with_array(ball), np.random.default_rng(0)
    recipe = RECIPES["lesions"]["cpu"].changed(close_up_mm=None)
    examples = (
        lesion_example((pet, ct, files["organs"]), avid, None, recipe, rng, True) for _ in "123"
    )
    taught_ml = max(example.truth[1].sum() for example in examples) * 0.4**3
    assert taught_ml == pytest.approx(np.pi / 6 * 3**3, rel=0.1)


def test_a_run_can_start_from_the_bundled_weights_and_keeps_its_cache(cohort, tmp_path):
    options = ("--steps", 1, "--start-from", "bundled", "--set", "patch_shapes=[[16,16,16]]")
    options += ("--exclude", "a/1", "--exclude", "a/2", "--recipe", "cpu", "--out", tmp_path)
    assert run("train", "organs", cohort, *options).status == 0
    channels = np.random.default_rng(0).random((2, 16, 16, 16), np.float32)
    bundled, tuned = (
        open_models(folder).load("organs").network(channels) for folder in (None, tmp_path)
    )
    np.testing.assert_allclose(tuned, bundled, atol=0.1)
    (cached,) = tmp_path.glob("cache/*/ct.nii.gz")
    assert cached.stat().st_size < (cohort / "b/1/CT.nii.gz").stat().st_size


@pytest.mark.parametrize("task", BUNDLED_STAGES)
def test_a_bundled_card_gives_the_stages_that_its_command_runs(task):
    card, (*earlier, last) = open_models().card(task), BUNDLED_STAGES[task]
    words = shlex.split(card.command)
    assert words[words.index("--recipe") + 1] == "bundled"
    assert not {"--start-from", "--set", "--steps"} & set(words)
    stated = dict(card.recipe)
    assert stated.pop("earlier_stages", []) == [one.model_dump(mode="json") for one in earlier]
    rate = last.recipe.fine_tuning_rate if earlier else last.recipe.learning_rate
    assert stated == last.recipe.changed(learning_rate=rate).model_dump(mode="json")


def test_the_detection_cnns_card_holds_all_its_thresholds():
    assert set(open_models().card("lesions").settings) == set(MarkSettings.model_fields)


def test_stages_run_from_random_weights_each_on_from_the_last(cohort, tmp_path):
    options = ("--recipe", "bundled", "--steps", 1, "--exclude", "a/*", "--out", tmp_path)
    tiny = ("widths=[2,2,2,2]", "patch_shapes=[[16,16,16]]", "scans_kept=1", "batch_size=1")
    done = run("train", "organs", cohort, *options, *(w for one in tiny for w in ("--set", one)))
    assert done.status == 0, done.err
    first, last = (open_models(f).card("organs") for f in (tmp_path / "organs-stage-1", tmp_path))
    assert "starting from" not in first.results[0]
    assert f"starting from version {first.version}" in last.results[0]
    assert [stage["recipe"] for stage in last.recipe["earlier_stages"]] == [first.recipe]
    before, after = (load_file(path)["stem.0.weight"] for path in tmp_path.rglob("*.safetensors"))
    assert 0 < (before - after).abs().max() < 0.01
    assert len(list(tmp_path.rglob("ct.nii.gz"))) == 1


def test_bad_masks_are_named_before_training_starts(files, tmp_path):
    mask = files["SEG"]
    write_folder(tmp_path / "data/empty", **files | {"SEG": mask.with_array(mask.array * 0)})
    write_folder(
        tmp_path / "data/flipped", **files | {"SEG": mask.with_array(mask.array[..., ::-1])}
    )
    write_folder(tmp_path / "data/missing", SUV=files["SUV"], CT=files["CT"])
    done = run("train", "lesions", tmp_path / "data", "--out", tmp_path / "out")
    assert done.status == 2
    for fault in (
        "[empty] Its mask is empty",
        "[flipped] Its mask lies on no",
        "[missing] Its mask",
    ):
        assert fault in done.err
    assert not list(tmp_path.glob("out/*.safetensors"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--exclude", "typo"], "typo"),
        (["--recipe", "best"], "not a recipe"),
        (["--set", "batch_size=0"], "batch_size"),
        (["--set", "colour=red"], "colour"),
        (["--start-from", "nowhere"], "nowhere"),
    ],
)
def test_bad_options_are_refused(anatomies, tmp_path, options, cause):
    done = run("train", "organs", anatomies, *options, "--out", tmp_path)
    assert (done.status, cause in done.err) == (2, True)


def test_a_folder_without_cases_is_refused(tmp_path):
    done = run("train", "organs", tmp_path, "--out", tmp_path)
    assert (done.status, "no cases" in done.err) == (2, True)


@pytest.mark.usefixtures("no_export")
def test_a_checkpoint_of_the_first_release_is_resumed_and_a_later_one_refused(anatomies, tmp_path):
    checkpoint = Path(shutil.copy(FIRST_RELEASE_CHECKPOINT, tmp_path))
    stored, steps = load_file(checkpoint)["stem.0.weight"], {}
    recipe = RECIPES["organs"]["cpu"].changed(**TINY | TINIEST)
    request = TrainingRequest("organs", anatomies, tmp_path, recipe, workers=0)
    train(request, steps.__setitem__)
    assert list(steps) == [3, 4]
    assert torch.allclose(load_file(checkpoint)["stem.0.weight"], stored, atol=0.01)

    save_file({"weight": stored}, checkpoint, {"format_version": "3"})
    with pytest.raises(RefusalError, match=checkpoint.name) as refusal:
        train(request)
    assert refusal.value.code == "too_new"


def test_the_margin_around_a_lesion_counts_for_nothing():
    grid = Grid.axial((-40, -40, -40), (40, 40, 40), 2)
    organs, recipe = (
        Volume(np.ones(grid.shape, np.uint8), grid),
        PAPER.changed(spacing_mm=(2, 2, 2)),
    )
    ball = Volume(grid.distances_mm(np.zeros(3)) < 12, grid)
    example = lesion_example((ball, ball, organs), ball, None, recipe, np.random.default_rng(0))
    apart = chest_grid(organs, 2).distances_mm(np.zeros(3))
    assert not example.weights[(apart > 12) & (apart < 20.5)].any()
    assert example.weights[(apart < 12) | (apart > 22)].all()

    truth, weights = (torch.from_numpy(a)[None] for a in (example.truth, example.weights[None]))
    generous = torch.from_numpy(np.stack([apart >= 18, apart < 18, apart < 0]))[None] * 50.0
    assert loop.segmentation_loss(generous, truth, weights, recipe) == pytest.approx(0, abs=1e-6)
    even = loop.segmentation_loss(0 * generous, truth, weights, recipe)
    assert even == pytest.approx(np.log(3))


def test_close_ups_are_mixed_in_and_patches_visit_what_looks_like_a_nodule():
    grid = Grid.axial((-40, -40, -40), (40, 40, 40), 2)
    lungs, nothing = Volume(np.ones(grid.shape, np.uint8), grid), Volume(np.zeros(grid.shape), grid)
    vessel_mm = np.array([20.0, -10, 5])
    pet = Volume(0.5 + 2 * np.exp(-((grid.distances_mm(vessel_mm) / 6) ** 2)), grid)
    recipe, rng, shapes = RECIPES["lesions"]["cpu"], np.random.default_rng(0), set()
    grids = {one.shape: one for one in (chest_grid(lungs, 3), chest_grid(lungs, 4))}
    for _ in range(8):
        example = lesion_example((pet, nothing, lungs), nothing, None, recipe, rng)
        shapes.add(example.weights.shape)
        landmark_mm = grids[example.weights.shape].to_patient(example.landmarks[0])
        assert landmark_mm == pytest.approx(vessel_mm, abs=2.1)
    assert shapes == set(grids)


def test_a_network_that_is_already_finer_takes_no_close_ups():
    assert RECIPES["lesions"]["cpu"].changed(spacing_mm=PAPER.spacing_mm).close_up_mm is None


def test_a_tenth_of_the_patches_are_centred_on_false_positives():
    channel = np.zeros((1, 40, 40, 40), np.float32)
    channel[0, 30, 9, 21] = 1
    truth = np.stack([np.ones_like(channel[0]), channel[0] * 0])

    class ExampleSource:
        def example(self, _rng):
            return Example(channel, truth, truth[0], np.empty((0, 3)))

    recipe = PAPER.changed(batch_size=1000, patch_shapes=((8, 8, 8),))
    pool = PatchPool(ExampleSource(), recipe, 0, 0, torch.device("cpu"))
    pool.mine_with(lambda channels: 1 - channels, 1)
    centres = [float(patch[0, 4, 4, 4]) for patch in pool.batch(0, np.random.default_rng(0))]
    assert np.mean(centres) == pytest.approx(0.1, abs=0.025)


def test_the_rate_falls_on_a_plateau_and_starts_afresh_with_each_cycle():
    schedule, rates = Schedule(PAPER.changed(plateau_epochs=2)), []
    for loss in (3, 2, 2, 2, 1, 1, 1):
        schedule.end_epoch(loss)
        rates.append(schedule.rate(0) / 1e-4)
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25]
    assert [schedule.begin_revision(step) for step in (24_999, 25_000, 25_001)] == [
        False,
        True,
        False,
    ]
    assert schedule.rate(25_000) == 1e-4


def test_nesterov_adam_steps_as_pytorchs_does():
    ours, theirs = torch.nn.Linear(3, 1), torch.nn.Linear(3, 1)
    theirs.load_state_dict(ours.state_dict())
    optimiser, peer = NesterovAdam(ours), torch.optim.NAdam(theirs.parameters(), 0.1)
    for number in range(1, 4):
        for network in (ours, theirs):
            network(torch.ones(3)).square().sum().backward()
        optimiser.step(0.1, number)
        peer.step()
        peer.zero_grad()
    assert torch.equal(ours.weight, theirs.weight)
    assert optimiser.state["step.weight"] == 3
