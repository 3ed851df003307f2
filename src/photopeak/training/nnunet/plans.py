"""What `plans.json` says of a network and its preprocessing, in either of its formats."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from photopeak.errors import RefusalError
from photopeak.models import Channel, Image, Interpolation
from photopeak.training.nnunet.folder import damaged, unsupported

_Size = Annotated[int, Field(ge=1, le=1024)]
_Triple = tuple[_Size, _Size, _Size]
_LARGEST_PATCH, _FINEST_MM, _MOST_STAGES = 384**3, 0.3, 12
_PLAIN, _RESIDUAL = "PlainConvUNet", "ResidualEncoderUNet"
_LIBRARY = "dynamic_network_architectures."
# For each setting that names a class: the classes that are built, and where they are from.
_LAYERS = {
    "conv_op": ("Conv3d",),
    "norm_op": ("InstanceNorm3d", "BatchNorm3d"),
    "nonlin": ("LeakyReLU", "ReLU"),
    "dropout_op": (None, "Dropout", "Dropout3d"),
}
_NO_EFFECT = ("conv_bias", "dropout_op_kwargs", "deep_supervision", "stem_channels")
"""Settings that the weights show, or that count only in training."""
_DEFAULTS = {"nonlin_first": False, "bottleneck_channels": None, "pool": "conv"}
_SCALINGS: dict[str, Literal["z-score", "0 to 1"]] = {
    "ZScoreNormalization": "z-score",
    "RescaleTo01Normalization": "0 to 1",
}
_FIXED_SCALES = {"NoNormalization": 1.0, "RGBTo01Normalization": 255.0}


class Architecture(BaseModel):
    """A U-Net's layout. Its widths and kernels are those of its weights."""

    is_residual: bool
    strides: tuple[_Triple, ...] = Field(min_length=2, max_length=_MOST_STAGES)
    encoder_depths: tuple[_Size, ...]
    decoder_depths: tuple[_Size, ...]
    epsilon: float = Field(1e-5, gt=0)
    slope: float = 0.01

    @model_validator(mode="after")
    def _has_every_stage(self) -> Self:
        if not len(self.strides) == len(self.encoder_depths) == len(self.decoder_depths) + 1:
            raise ValueError("the numbers of stages differ")
        return self


class _Settings(BaseModel):
    """The arguments of the network's class, in the newer format."""

    model_config = ConfigDict(extra="allow")

    n_stages: int = Field(ge=2, le=_MOST_STAGES)
    features_per_stage: Any
    kernel_sizes: Any
    strides: list[int | list[int]]
    depths: int | list[int] = Field(
        validation_alias=AliasChoices("n_conv_per_stage", "n_blocks_per_stage")
    )
    n_conv_per_stage_decoder: int | list[int]
    norm_op_kwargs: dict[str, Any] | None = None
    nonlin_kwargs: dict[str, Any] | None = None


class _Network(BaseModel):
    network_class_name: str
    arch_kwargs: dict[str, Any]


class _Resampling(BaseModel):
    order: int = 3
    order_z: int = 0
    force_separate_z: bool | None = None
    separate_z_anisotropy_threshold: Literal[3] = 3
    is_seg: Literal[False] = False
    mode: Literal["linear"] = "linear"
    aniso_axis_mode: Literal["nearest-exact"] = "nearest-exact"


class Intensities(BaseModel):
    """Of a channel, inside the training labels. Only `CTNormalization` needs them."""

    mean: float = math.nan
    std: float = math.nan
    percentile_00_5: float = math.nan
    percentile_99_5: float = math.nan


class Configuration(BaseModel):
    """Sizes are in the order of the network's axes."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    patch_size: _Triple
    spacing: tuple[float, float, float]
    preprocessor_name: str = "DefaultPreprocessor"
    normalization_schemes: list[str]
    use_mask_for_norm: list[bool]
    resampling_fn_data: str
    resampling_fn_data_kwargs: _Resampling
    resampling_fn_probabilities: str
    resampling_fn_probabilities_kwargs: _Resampling
    architecture: _Network | None = None

    def interpolations(self) -> tuple[Interpolation, Interpolation]:
        """Of the scan on its way in, and of the scores on their way back."""
        forth = _interpolation(self.resampling_fn_data, self.resampling_fn_data_kwargs)
        back = _interpolation(
            self.resampling_fn_probabilities, self.resampling_fn_probabilities_kwargs
        )
        if (order := max(back.order, back.coarse_order)) > 1:
            raise unsupported(f"Resampling of probabilities at order {order}", "orders 0 and 1")
        return forth, back

    def network(self) -> Architecture:
        architecture = _newer(self.architecture) if self.architecture else _older(self)
        shrinking = map(math.prod, zip(*architecture.strides, strict=True))
        if architecture.strides[0] != (1, 1, 1) or any(
            size % factor for size, factor in zip(self.patch_size, shrinking, strict=True)
        ):
            cause = f"The plans' patch, {self.patch_size}, does not fit their strides."
            raise RefusalError(cause, "Restore the plans that the model had.", "conflict")
        return architecture


class Plans(BaseModel):
    dataset_name: str = "nnU-Net model"
    image_reader_writer: str = ""
    label_manager: str = "LabelManager"
    transpose_forward: tuple[int, int, int]
    configurations: dict[str, dict[str, Any]]
    intensities: dict[int, Intensities] = Field(
        validation_alias=AliasChoices(
            "foreground_intensity_properties_per_channel",
            "foreground_intensity_properties_by_modality",
        )
    )

    @model_validator(mode="after")
    def _transposes_each_axis(self) -> Self:
        if sorted(self.transpose_forward) != [0, 1, 2]:
            raise ValueError("transpose_forward is no order of the axes")
        return self

    def configuration(self, name: str) -> Configuration:
        """With all that it inherits. One that Photopeak cannot run is refused."""
        merged, unseen, parent = dict[str, Any](), dict(self.configurations), name
        while parent:
            if (own := unseen.pop(parent, None)) is None:
                cause = f"The plans have no configuration {parent}, which the checkpoint needs."
                raise RefusalError(cause, "Restore the plans that the model had.", "conflict")
            merged, parent = own | merged, str(own.get("inherits_from", ""))
        if merged.get("previous_stage"):
            raise unsupported(f"The cascade {name}", "3d_fullres and 3d_lowres")
        if isinstance(patch := merged.get("patch_size"), list) and len(patch) == 2:
            raise unsupported(f"The 2D configuration {name}", "3d_fullres and 3d_lowres")
        if self.label_manager != "LabelManager":
            raise unsupported(f"The label manager {self.label_manager}", "LabelManager")
        try:
            found = Configuration.model_validate(merged)
        except ValidationError as error:
            raise damaged(f"The configuration {name} in plans.json", error) from None
        if found.preprocessor_name != "DefaultPreprocessor":
            raise unsupported(f"The preprocessor {found.preprocessor_name}", "DefaultPreprocessor")
        if math.prod(found.patch_size) > _LARGEST_PATCH or min(found.spacing) < _FINEST_MM:
            raise RefusalError(
                f"Patches of {found.patch_size} voxels at {found.spacing} mm are past the limits.",
                f"Import a model with at most 384³ voxels, of {_FINEST_MM} mm or more.",
                "too_large",
            )
        return found

    def channel(self, configuration: Configuration, index: int, image: Image) -> Channel:
        """How an input is normalised."""
        try:
            scheme = configuration.normalization_schemes[index]
            is_masked, seen = configuration.use_mask_for_norm[index], self.intensities[index]
        except LookupError:
            cause = f"dataset.json has a channel {index}, and plans.json has not."
            raise RefusalError(cause, "Restore the files that the model had.", "conflict") from None
        if scheme == "CTNormalization":
            window = (seen.percentile_00_5, seen.percentile_99_5)
            return Channel(image=image, window=window, offset=seen.mean, scale=max(seen.std, 1e-8))
        if scheme == "ZScoreNormalization" and is_masked:
            return Channel(image=image, scaling="masked z-score")
        if scheme in _SCALINGS:
            return Channel(image=image, scaling=_SCALINGS[scheme])
        if scheme in _FIXED_SCALES:
            return Channel(image=image, scale=_FIXED_SCALES[scheme])
        schemes = ", ".join(["CTNormalization", *_SCALINGS, *_FIXED_SCALES])
        raise unsupported(f"The normalisation {scheme}", schemes)


def _interpolation(function: str, settings: _Resampling) -> Interpolation:
    orders = {
        "resample_data_or_seg_to_shape": (settings.order, settings.order_z),
        "resample_torch_fornnunet": (1, 0),
    }
    if function not in orders:
        raise unsupported(f"The resampling {function}", " and ".join(orders))
    order, coarse_order = orders[function]
    return Interpolation(
        order=order, coarse_order=coarse_order, parts_coarse_axis=settings.force_separate_z
    )


def _is_residual(name: str) -> bool:
    own = name.rpartition(".")[2] if name.startswith(_LIBRARY) else name
    if own not in (_PLAIN, _RESIDUAL):
        raise unsupported(f"The network {name}", f"{_PLAIN} and {_RESIDUAL}")
    return own == _RESIDUAL


def _older(configuration: Configuration) -> Architecture:
    stored = configuration.model_extra or {}
    return Architecture.model_validate(
        {
            "is_residual": _is_residual(str(stored.get("UNet_class_name"))),
            "strides": stored.get("pool_op_kernel_sizes"),
            "encoder_depths": stored.get("n_conv_per_stage_encoder"),
            "decoder_depths": stored.get("n_conv_per_stage_decoder"),
        }
    )


def _newer(network: _Network) -> Architecture:
    is_residual = _is_residual(network.network_class_name)
    settings = _Settings.model_validate(network.arch_kwargs)
    others = settings.model_extra or {}
    for key, built in _LAYERS.items():
        if _layer(others.get(key)) not in built:
            raise unsupported(f"The {key} {others.get(key)}", " and ".join(filter(None, built)))
    for key, value in others.items():
        if key not in (*_LAYERS, *_NO_EFFECT) and (key, value) not in _DEFAULTS.items():
            raise unsupported(f"The network's setting {key}", "nnU-Net's own settings")

    def each(value: int | list[int], count: int) -> list[int]:
        return [value] * count if isinstance(value, int) else value

    is_leaky = _layer(others["nonlin"]) == "LeakyReLU"
    return Architecture.model_validate(
        {
            "is_residual": is_residual,
            "strides": [each(stride, 3) for stride in settings.strides],
            "encoder_depths": each(settings.depths, settings.n_stages),
            "decoder_depths": each(settings.n_conv_per_stage_decoder, settings.n_stages - 1),
            "epsilon": (settings.norm_op_kwargs or {}).get("eps", 1e-5),
            "slope": (settings.nonlin_kwargs or {}).get("negative_slope", 0.01) if is_leaky else 0,
        }
    )


def _layer(name: object) -> object:
    """The short name of one of PyTorch's own layers."""
    is_torch = isinstance(name, str) and name.startswith("torch.nn.")
    return str(name).rpartition(".")[2] if is_torch else name
