"""nnunetv2 as a peer: folders that its trainer writes, untrained, and its predictor's masks."""

import json
import os
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from io import StringIO
from unittest.mock import patch

import numpy as np
import torch
from nnunetv2.inference import predict_from_raw_data

INTENSITIES = {
    "CT": {"mean": 107.7, "std": 286.3, "percentile_00_5": -832.1, "percentile_99_5": 1127.8},
    "PET": {"mean": 3.1, "std": 2.9, "percentile_00_5": 0.2, "percentile_99_5": 21.2},
}
UNET = "dynamic_network_architectures.architectures.unet."
TRAINERS = {
    "nnUNetTrainer": "nnUNetTrainer",
    "nnUNetTrainerDA5": "variants.data_augmentation.nnUNetTrainerDA5",
    "nnUNetTrainerBN": "variants.network_architecture.nnUNetTrainerBN",
    "nnUNetTrainer_4000epochs_NoMirroring": (
        "variants.training_length.nnUNetTrainer_Xepochs_NoMirroring"
    ),
}


@dataclass
class Shape:
    """A model folder's contents. The defaults are those of a tiny site's own."""

    dataset: str = "Dataset001_Site"
    trainer: str = "nnUNetTrainer"
    channels: tuple = ("PET",)
    schemes: tuple = ("ZScoreNormalization",)
    labels: dict = field(default_factory=lambda: {"background": 0, "tumour": 1})
    spacing: tuple = (6.0, 5.0, 5.0)
    patch: tuple = (16, 24, 32)
    features: tuple = (4, 8, 12)
    strides: tuple = ()
    kernels: tuple = ()
    blocks: tuple = ()
    """Of a residual encoder."""
    folds: tuple = (0,)
    mirrored: tuple | None = (0, 1, 2)
    is_older_format: bool = False
    in_dataset: dict = field(default_factory=dict)
    in_plans: dict = field(default_factory=dict)
    in_configuration: dict = field(default_factory=dict)


def _network(shape):
    stages = len(shape.features)
    strides = shape.strides or [[1] * 3] + [[2] * 3] * (stages - 1)
    kernels = shape.kernels or [[3] * 3] * stages
    decoder = [1 if shape.blocks else 2] * (stages - 1)
    if shape.is_older_format:
        return {
            "UNet_class_name": "PlainConvUNet",
            "UNet_base_num_features": shape.features[0],
            "unet_max_num_features": shape.features[-1],
            "n_conv_per_stage_encoder": [2] * stages,
            "n_conv_per_stage_decoder": decoder,
            "num_pool_per_axis": [stages - 1] * 3,
            "pool_op_kernel_sizes": strides,
            "conv_kernel_sizes": kernels,
        }
    depths = {"n_blocks_per_stage" if shape.blocks else "n_conv_per_stage": shape.blocks or 2}
    settings = {
        "n_stages": stages,
        "features_per_stage": shape.features,
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "kernel_sizes": kernels,
        "strides": strides,
        **depths,
        "n_conv_per_stage_decoder": decoder,
        "conv_bias": True,
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    name = UNET + ("ResidualEncoderUNet" if shape.blocks else "PlainConvUNet")
    imported = ["conv_op", "norm_op", "dropout_op", "nonlin"]
    network = {"network_class_name": name, "arch_kwargs": settings, "_kw_requires_import": imported}
    return {"architecture": network}


def _plans(shape):
    configuration = {
        "data_identifier": "nnUNetPlans_3d_fullres",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": 2,
        "batch_dice": False,
        "patch_size": shape.patch,
        "spacing": shape.spacing,
        "normalization_schemes": shape.schemes,
        "use_mask_for_norm": [False] * len(shape.channels),
        **_network(shape),
    }
    for what, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        settings = {"is_seg": what == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = settings
    order = shape.in_plans.get("transpose_forward", (0, 1, 2))
    seen = [INTENSITIES["CT" if name == "CT" else "PET"] for name in shape.channels]
    return {
        "dataset_name": shape.dataset,
        "plans_name": "nnUNetPlans",
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": order,
        "transpose_backward": np.argsort(order).tolist(),
        "configurations": {
            "3d_fullres": configuration | shape.in_configuration,
            "3d_fullres_bs3": {"inherits_from": "3d_fullres", "batch_size": 3},
        },
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": dict(enumerate(seen)),
        **shape.in_plans,
    }


def _trainer(name):
    """nnU-Net's own search imports torchvision, whose usual build fails beside PyTorch for CPUs."""
    return getattr(import_module(f"nnunetv2.training.nnUNetTrainer.{TRAINERS[name]}"), name)


def vary(network):
    """A new network's biases are all 0 and its scales 1, which would hide a mistake in either."""
    for weights in network.parameters():
        if weights.ndim == 1:
            weights += 0.2 * torch.randn_like(weights)


def write_model(root, shape, set_weights=vary):
    """The folder that nnU-Net's trainer writes under `root`, before any training."""
    names = dict(enumerate(shape.channels))
    dataset = {"channel_names": names, "labels": shape.labels, "file_ending": ".nii.gz"}
    files = {"plans": json.dumps(_plans(shape)), "dataset": json.dumps(dataset | shape.in_dataset)}
    places = dict.fromkeys(("nnUNet_results", "nnUNet_preprocessed"), str(root))
    for seed, fold in enumerate(shape.folds):
        torch.manual_seed(seed)
        with patch.dict(os.environ, places), redirect_stdout(StringIO()):
            with warnings.catch_warnings(action="ignore"):
                trainer = _trainer(shape.trainer)(
                    json.loads(files["plans"]) | {"continue_training": False},
                    "3d_fullres_bs3",
                    fold,
                    json.loads(files["dataset"]),
                    torch.device("cpu"),
                )
            with patch("nnunetv2.training.nnUNetTrainer.nnUNetTrainer.infer_dataset_class"):
                trainer.initialize()  # There are no training cases for it to look at.
        with torch.no_grad():
            set_weights(trainer.network)
        trainer.inference_allowed_mirroring_axes = shape.mirrored
        trainer._best_ema = np.float64(0.7)
        trainer.logger.log("train_losses", np.float32(-0.5), 0)
        trainer.save_checkpoint(os.path.join(trainer.output_folder, "checkpoint_final.pth"))
    folder = root / os.path.relpath(trainer.output_folder_base, root)
    for name, text in files.items():
        (folder / f"{name}.json").write_text(text)
    return folder


def predict(folder, files, out, folds=(0,), mirror=False, step=0.5):
    """Writes nnU-Net's own mask of one study, in this process, which spares it its workers."""
    with redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
        predictor = predict_from_raw_data.nnUNetPredictor(
            step, use_mirroring=mirror, device=torch.device("cpu"), allow_tqdm=False
        )
        with patch.object(predict_from_raw_data, "recursive_find_trainer_class_by_name", _trainer):
            predictor.initialize_from_trained_model_folder(str(folder), folds)
        stem = str(out).removesuffix(".nii.gz")
        predictor.predict_from_files_sequential([list(map(str, files))], [stem])
