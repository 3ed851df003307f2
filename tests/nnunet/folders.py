"""Tiny models in the shapes of the published ones, and one whose marks are known."""

import shutil
from dataclasses import replace

import pytest

pytest.importorskip("nnunetv2")

import torch

from benchmarks.nnunet_peer import Shape, write_model
from photopeak.models import Models
from tests.support import run

CT = {"channels": ("CT",), "schemes": ("CTNormalization",)}
LION = Shape(
    "Dataset789_Tumors",
    "nnUNetTrainerDA5",
    labels={"background": 0, **{str(n): n for n in range(1, 12)}},
    features=(12, 16, 16),
    folds=("all",),
)
LESION_TRACER = Shape(
    "Dataset222_AutoPETIII_2024",
    channels=("CT", "PET"),
    schemes=("CTNormalization",) * 2,
    in_dataset={"channel_names": {0: "CT", 1: "CT"}},
    patch=(24, 24, 24),
    features=(4, 8, 8),
    blocks=(1, 2, 2),
    folds=range(5),
)
ORGANS = ("spleen", "liver", "heart", "aorta", "skull", "sternum", "femur_left", "gallbladder")
TOTAL_SEGMENTATOR = Shape(
    "Dataset297_TotalSegmentator_total_3mm_1559subj",
    "nnUNetTrainer_4000epochs_NoMirroring",
    labels={name: n for n, name in enumerate(("background", *ORGANS))},
    spacing=(5.0, 5.0, 5.0),
    patch=(24, 24, 32),
    mirrored=None,
    is_older_format=True,
    **CT,
)


def part_of_five(number):
    name = f"Dataset29{number}_TotalSegmentator_part{number}_1559subj"
    return replace(TOTAL_SEGMENTATOR, dataset=name, labels={"background": 0, ORGANS[number - 1]: 1})


def change_checkpoints(folder, change):
    for path in folder.glob("fold_*/*.pth"):
        stored = torch.load(path, weights_only=False)
        change(stored)
        torch.save(stored, path)


def as_lesion_tracers(folder):
    """With its trainer's name, and that trainer's second head."""

    def change(stored):
        stored["trainer_name"] = "autoPET3_Trainer"
        stored["network_weights"]["decoder.organ_seg_layers.0.weight"] = torch.ones(11, 8, 1, 1, 1)

    change_checkpoints(folder, change)


def write_threshold(root, level, **shape):
    """A model that marks what is over a level, since each layer only hands its input on."""

    def set_weights(network):
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv3d | torch.nn.ConvTranspose3d):
                layer.weight.zero_()
        first, second = network.encoder.stages[0][0].convs
        joining, last = network.decoder.stages[-1].convs
        for layer, source in ((first, 0), (second, 0), (joining, 4), (last, 0)):
            layer.conv.weight[0, source, 1, 1, 1] = 1
            layer.norm.running_var -= layer.norm.eps
        network.decoder.seg_layers[-1].weight[1, 0] = 1
        network.decoder.seg_layers[-1].bias[1] = -level

    fixed = {"trainer": "nnUNetTrainerBN", "schemes": ("NoNormalization",), "features": (4, 4, 4)}
    return write_model(root, Shape(**fixed | shape), set_weights)


def imported(folders, task, out, *options):
    done = run("models", "import", *folders, "--task", task, "--out", out, *options)
    assert done.status == 0, done.err
    return Models(out).imported(task)


def write_placeholders(code, folder):
    """The models that an example in the docs names."""
    shapes = {
        "LION.zip": [LION],
        "LESIONTRACER": [LESION_TRACER],
        "TOTAL_3MM.zip": [TOTAL_SEGMENTATOR],
        "FIVE_PARTS": map(part_of_five, range(1, 6)),
        "FOLDER": [Shape(channels=("CT", "PET"), schemes=("ZScoreNormalization",) * 2)],
    }
    for name in shapes.keys() & set(code.split()):
        root = folder / name.removesuffix(".zip")
        for shape in shapes[name]:
            written = write_model(root, replace(shape, spacing=(12.0,) * 3))
        if name == "LESIONTRACER":
            as_lesion_tracers(written)
        if name.endswith(".zip"):
            shutil.make_archive(root, "zip", root)
