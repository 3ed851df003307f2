"""A 3D U-Net with four resolutions, thin at the finest so that it is fast on a CPU."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from photopeak.errors import RefusalError
from photopeak.models import BUNDLED, SIZE_STEP, ModelCard, Models
from photopeak.training.export import exported
from photopeak.training.volumes.recipes import Recipe

_FIXED_BY_THE_WEIGHTS = ("widths", "leak", "spacing_mm")


def convolution(inputs: int, outputs: int, stride: int = 1, *, leak: float) -> nn.Sequential:
    # No normalisation layers: the net then treats a patch and a whole scan alike.
    layer = nn.Conv3d(inputs, outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(layer.weight, leak)
    return nn.Sequential(layer, nn.LeakyReLU(leak, inplace=True))


class UNet(nn.Module):
    """Channels in, class logits out."""

    def __init__(self, channels: int, classes: int, widths: tuple[int, ...], leak: float) -> None:
        super().__init__()
        self.channels = channels
        layer = partial(convolution, leak=leak)
        self.stem = layer(channels, widths[0])
        self.downs = nn.ModuleList(
            nn.Sequential(layer(fine, coarse, stride=2), layer(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.bottom = layer(widths[-1], widths[-1])
        self.ups = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths)
        )
        self.merges = nn.ModuleList(layer(fine, fine) for fine in widths[:-1])
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, channels: Tensor) -> Tensor:
        levels = [self.stem(channels)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        features = levels.pop()
        features = features + self.bottom(features)
        for up, merge in zip(reversed(self.ups), reversed(self.merges), strict=True):
            features = merge(up(features) + levels.pop())
        logits: Tensor = self.head(features)
        return logits


def to_onnx(network: UNet) -> bytes:
    return volume_onnx(nn.Sequential(network, nn.Softmax(dim=1)), network.channels, halved=False)


def volume_onnx(model: nn.Module, channels: int, halved: bool) -> bytes:
    """For a scan of any size."""
    sample = torch.zeros(1, channels, 2 * SIZE_STEP, 3 * SIZE_STEP, 4 * SIZE_STEP)
    sizes = {axis: SIZE_STEP * torch.export.Dim(name) for axis, name in enumerate("zyx", 2)}
    return exported(model, sample, sizes, halved)


class Pretrained:
    """A trained model's ONNX file, as a U-Net to train on from."""

    def __init__(self, task: str, start_from: str) -> None:
        """`start_from` is "bundled", or a folder of models."""
        folder = BUNDLED if start_from == "bundled" else Path(start_from)
        self._path = folder / f"{task}.onnx"
        if not self._path.is_file():
            raise RefusalError(
                f"There is no {self._path} to start from.",
                "Give {field} the folder of a finished run, or the word bundled.",
                "missing",
                "start_from",
            )
        self.card: ModelCard = Models(folder).card(task)

    def fine_tuning(self, recipe: Recipe) -> Recipe:
        fields = Recipe.model_fields
        own = {n: self.card.recipe.get(n, fields[n].default) for n in _FIXED_BY_THE_WEIGHTS}
        return recipe.changed(**own, learning_rate=recipe.fine_tuning_rate)

    def fill(self, network: UNet) -> None:
        stored = {
            tensor.name.removeprefix("0."): torch.tensor(numpy_helper.to_array(tensor))
            for tensor in onnx.load(self._path).graph.initializer
        }
        try:
            network.load_state_dict({name: stored[name] for name in network.state_dict()})
        except (KeyError, RuntimeError):
            raise RefusalError(
                f"{self._path} is not a network that `photopeak train` wrote.",
                "Give {field} another model.",
                "not_applicable",
                "start_from",
            ) from None
