"""`photopeak models import` on folders as users have them, and on what it must refuse."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.nnunet.folders import (
    Shape,
    change_checkpoints,
    imported,
    part_of_five,
    torch,
    write_model,
)
from tests.support import run

CONFIGURATION = ("configurations", "3d_fullres")
NETWORK = (*CONFIGURATION, "architecture")
SETTINGS = (*NETWORK, "arch_kwargs")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    labels = {"background": 0, "liver": 1, "Tumor": 2}
    return write_model(tmp_path_factory.mktemp("site"), Shape(labels=labels, folds=(0, 1, "all")))


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "Dataset001_Site" / written.name)


def edit(path, keys, value):
    stored = inner = json.loads(path.read_text())
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = value
    path.write_text(json.dumps(stored))


def refusal(folder, *options, task="lesions"):
    out = folder.parent / "models"
    done = run("models", "import", folder, "--task", task, "--out", out, *options)
    assert done.status == 2
    assert not out.exists()
    return done.err


def test_a_zip_gives_what_its_folder_does(folder, tmp_path):
    expected = imported([folder], "lesions", tmp_path / "a").card
    assert (expected.tumour_labels, len(expected.parts[0].folds)) == ((2,), 2)
    plans = folder / "plans.json"
    plans.write_text(plans.read_text(), "utf-8-sig")
    (tmp_path / "downloads").mkdir()
    archive = shutil.make_archive(tmp_path / "downloads" / "m", "zip", tmp_path, "Dataset001_Site")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/Dataset001_Site/a/plans.json", "")
        file.writestr("__MACOSX/Dataset001_Site/a/fold_0/._checkpoint_final.pth", "")
    for number, path in enumerate((archive, tmp_path / "downloads", folder / "fold_0")):
        assert imported([path], "lesions", tmp_path / f"b{number}").card == expected


def test_a_second_import_replaces_the_first_and_keeps_the_other_task(folder, tmp_path):
    out = tmp_path / "models"
    imported([folder], "organs", out, "--fold", "all")
    first = imported([folder], "lesions", out).card
    second = imported([folder], "lesions", out, "--fold", "1", "--label", "LIVER", "--label", "2")
    assert second.card.tumour_labels == (1, 2)
    assert second.card.version != first.version
    assert {path.name for path in out.glob("imported-*")} == {
        f"imported-{task}{end}" for task in ("lesions", "organs") for end in (".json", "-1.onnx")
    }


class Planted:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("is_zipped", [True, False], ids=["today's format", "the older format"])
def test_a_checkpoint_that_would_run_code_runs_none(folder, tmp_path, is_zipped):
    path, sign = folder / "fold_1" / "checkpoint_final.pth", tmp_path / "it ran"
    stored = torch.load(path, weights_only=False) | {"logging": Planted(sign)}
    torch.save(stored, path, _use_new_zipfile_serialization=is_zipped)
    said = refusal(folder)
    assert "would run code" in said
    assert "mkdir" in said
    assert not sign.exists()
    torch.load(path, weights_only=False)
    assert sign.exists()


def test_numpy_1s_scalars_are_read(folder, tmp_path):
    path = folder / "fold_0" / "checkpoint_final.pth"
    torch.save(torch.load(path, weights_only=False), path, _use_new_zipfile_serialization=False)
    assert b"numpy._core" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    assert imported([folder], "lesions", tmp_path / "models")


@pytest.mark.parametrize(
    ("keys", "value", "said"),
    [
        ((*NETWORK, "network_class_name"), "mine.PlainConvUNet", "network mine.PlainConvUNet is"),
        ((*SETTINGS, "nonlin"), "torch.nn.GELU", "nonlin torch.nn.GELU is not"),
        ((*SETTINGS, "norm_op"), "os.system", "norm_op os.system is not"),
        ((*SETTINGS, "nonlin_first"), True, "setting nonlin_first is not"),
        ((*SETTINGS, "n_conv_per_stage"), 3, "it has no encoder.stages.0.0.convs.2"),
        ((*SETTINGS, "n_conv_per_stage"), 1, "it also has encoder.stages.0.0.convs.1"),
        ((*SETTINGS, "strides"), [1, 2], "numbers of stages differ"),
        ((*CONFIGURATION, "patch_size"), [64, 64], "2D configuration"),
        ((*CONFIGURATION, "patch_size"), [18, 24, 32], "does not fit their strides"),
        ((*CONFIGURATION, "patch_size"), [1024] * 3, "past the limits"),
        ((*CONFIGURATION, "previous_stage"), "3d_lowres", "cascade"),
        ((*CONFIGURATION, "inherits_from"), "3d_fullres_bs3", "no configuration 3d_fullres_bs3"),
        ((*CONFIGURATION, "normalization_schemes"), ["Mine"], "normalisation Mine is not"),
        ((*CONFIGURATION, "preprocessor_name"), "Mine", "preprocessor Mine is not"),
        ((*CONFIGURATION, "resampling_fn_data"), "mine", "resampling mine is not"),
        ((*CONFIGURATION, "spacing"), None, "at spacing"),
        (("transpose_forward",), [0, 0, 1], "transpose_forward"),
    ],
)
def test_plans_that_cannot_be_run_are_refused_by_name(folder, keys, value, said):
    edit(folder / "plans.json", keys, value)
    assert said in refusal(folder)


@pytest.mark.parametrize(
    ("key", "value", "said", "settling"),
    [
        ("channel_names", {0: "zscore"}, "--channels", ("--channels", "SUV")),
        ("channel_names", {0: "CT"}, "--channels", ("--channels", "pet")),
        ("labels", {"background": 0, "GTVp": 1, "GTVn": 2}, "1 GTVp, 2 GTVn", ("--label", "2")),
        ("labels", {"background": "0", "a": "1", "b": "2"}, "--label", ("--label", "b")),
        ("trainer_name", "nnUNetTrainerUMamba", "nnUNetTrainerUMamba", ("--trust-trainer",)),
        ("inference_allowed_mirroring_axes", None, "--orientation", ("--orientation", "ras")),
        ("inference_allowed_mirroring_axes", (0, 1), "--orientation", ("--orientation", "LAS")),
    ],
)
def test_what_is_not_plain_is_asked_for(folder, tmp_path, key, value, said, settling):
    if key in ("channel_names", "labels"):
        edit(folder / "dataset.json", [key], value)
    else:
        change_checkpoints(folder, lambda stored: stored.update({key: value}))
    assert said in refusal(folder)
    assert imported([folder], "lesions", tmp_path / "models", *settling)


def test_plans_that_reorient_need_no_option(folder, tmp_path):
    edit(folder / "plans.json", ["image_reader_writer"], "NibabelIOWithReorient")
    assert "RAS" in refusal(folder, "--orientation", "LPS")
    assert imported([folder], "lesions", tmp_path / "models").card.parts[0].axes == "SAR"


def test_a_model_of_becquerels_is_refused(folder):
    edit(folder / "plans.json", (*CONFIGURATION, "normalization_schemes"), ["CTNormalization"])
    edit(folder / "plans.json", ("foreground_intensity_properties_per_channel", "0", "mean"), 9e3)
    assert "not in SUV" in refusal(folder)


def test_organs_are_known_by_their_names(folder, tmp_path):
    edit(folder / "dataset.json", ["labels"], {"background": 0, "Leber": 1, "Milz": 2})
    assert "1 Leber, 2 Milz" in refusal(folder, task="organs")
    assert "livre names no" in refusal(folder, "--organ", "1=livre", task="organs")
    model = imported([folder], "organs", tmp_path / "models", "--organ", "leber=liver")
    assert model.card.labels == {1: "liver", 2: "Milz"}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--fold 4", "one of 0, 1, all"),
        ("--checkpoint best", "best is missing"),
        ("--label 7", "no label 7"),
        ("--channels ct,pet", "1 channel"),
        ("--orientation LRS", "not an orientation"),
        ("--step 50", "out of range"),
        ("--organ 1=liver", "Leave out --organ"),
    ],
)
def test_a_slip_in_an_option_is_named(folder, options, said):
    assert said in refusal(folder, *options.split())


def test_damaged_and_absent_files_are_named(folder):
    def spoil(stored):
        stored["network_weights"]["decoder.transpconvs.0.bias"][0] = float("nan")

    change_checkpoints(folder, spoil)
    assert "not numbers" in refusal(folder)
    path = folder / "fold_0" / "checkpoint_final.pth"
    path.write_bytes(path.read_bytes()[:5000])
    assert f"{path} is damaged" in refusal(folder)
    assert "neither a folder nor a whole zip" in refusal(path)
    (folder / "dataset.json").unlink()
    assert "dataset.json is missing" in refusal(folder)
    (folder / "plans.json").rename(folder / "plans.pkl")
    assert "nnU-Net v1" in refusal(folder)


def test_several_models_are_listed_and_absent_parts_are_named(folder, tmp_path):
    parts = [write_model(tmp_path / "parts", part_of_five(number)) for number in (4, 1)]
    done = run("models", "import", *parts, "--task", "organs", "--out", tmp_path / "two")
    assert "absent: 2, 3, 5" in done.err
    assert "There are 3 models" in refusal(tmp_path / "parts", folder, task="organs")


def test_importing_needs_no_nnunet_and_loading_no_pytorch(folder, tmp_path):
    def without(modules, *arguments):
        script = f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
        script += "from photopeak.cli import main; main()"
        subprocess.run([sys.executable, "-c", script, *arguments], check=True, cwd=tmp_path)

    peers = ["nnunetv2", "dynamic_network_architectures"]
    without(peers, "models", "import", folder, "--task", "lesions", "--out", "models")
    without([*peers, "torch", "onnx"], "models", "list", "--models", "models")
