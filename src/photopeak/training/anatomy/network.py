"""The Anatomy CNN: a U-Net that does nearly all its work on voxels twice the size of the CT's."""

from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from photopeak.anatomy import ANATOMY_CHANNELS, PARTS, Structure
from photopeak.training.volumes.network import convolution, volume_onnx

CLASSES = tuple(s for s in Structure if s not in (*PARTS, Structure.SOFT_TISSUE, Structure.FAT))
_NUMBERS, _STEPS_A_LOGIT, _MOST_STEPS = 64, 256, 2**18 - 1
"""A 32-bit float holds the steps and the number exactly."""


class AnatomyNet(nn.Module):
    """To each voxel's features. `classify` takes those to logits, so that a loss can skip most."""

    def __init__(self, widths: tuple[int, ...], leak: float) -> None:
        super().__init__()
        self.leak, pairs = leak, list(pairwise(widths[1:]))
        self.stem_fine = nn.Conv3d(ANATOMY_CHANNELS, widths[0], 3, padding=1)
        self.stem = nn.Conv3d(ANATOMY_CHANNELS, widths[1], 4, 2, padding=1)
        self.first = convolution(widths[1], widths[1], leak=leak)
        self.downs = nn.ModuleList(convolution(a, b, stride=2, leak=leak) for a, b in pairs)
        self.residuals = nn.ModuleList(convolution(b, b, leak=leak) for _, b in pairs)
        self.bottom = nn.ModuleList(convolution(widths[-1], widths[-1], leak=leak) for _ in "12")
        self.ups = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairs)
        self.merges = nn.ModuleList(convolution(a, a, leak=leak) for a, _ in pairs)
        self.up_fine = nn.ConvTranspose3d(widths[1], widths[0], 2, 2)
        self.mix = nn.Conv3d(widths[0], widths[1], 1)
        self.head = nn.Conv3d(widths[1], len(CLASSES), 1)

    def forward(self, channels: Tensor) -> Tensor:
        fine: Tensor = self.up_fine(self.coarse(channels)) + self.stem_fine(channels)
        return fine

    def coarse(self, channels: Tensor) -> Tensor:
        """The features of each block of eight voxels."""
        levels = [self.first(functional.leaky_relu(self.stem(channels), self.leak))]
        for down, residual in zip(self.downs, self.residuals, strict=True):
            features = down(levels[-1])
            levels.append(features + residual(features))
        features = levels.pop()
        for residual in self.bottom:
            features = features + residual(features)
        for up, merge in zip(reversed(self.ups), reversed(self.merges), strict=True):
            features = merge(up(features) + levels.pop())
        return torch.as_tensor(features)

    def classify(self, features: Tensor) -> Tensor:
        mixed = self.mix(functional.leaky_relu(features, self.leak))
        logits: Tensor = self.head(functional.leaky_relu(mixed, self.leak))
        return logits


class _Labeller(nn.Module):
    """To one channel of `Structure` numbers: every class's probabilities would fill the memory.

    It labels the eight corners of the blocks in turn, so that no layer has the scan's full size.
    """

    def __init__(self, network: AnatomyNet) -> None:
        super().__init__()
        self.network = network
        self.numbers = nn.Buffer(torch.tensor(CLASSES, dtype=torch.float32).view(-1, 1, 1, 1))

    def forward(self, channels: Tensor) -> Tensor:
        coarse = self.network.coarse(channels)
        corners = [self._best(coarse, channels, *corner) for corner in product((0, 1), repeat=3)]
        blocks = torch.cat(corners).reshape(2, 2, 2, *coarse.shape[2:]).permute(3, 0, 4, 1, 5, 2)
        best = blocks.reshape(1, 1, *channels.shape[2:])
        return best - _NUMBERS * (best / _NUMBERS).floor()

    def _best(self, coarse: Tensor, channels: Tensor, z: int, y: int, x: int) -> Tensor:
        """The highest logit, with its class in the last digits: an argmax is ten times as slow."""
        up, stem = self.network.up_fine, self.network.stem_fine
        padded = functional.pad(channels, (1 - x, x, 1 - y, y, 1 - z, z))
        features = functional.conv3d(
            coarse, up.weight[..., z, y, x].T[..., None, None, None], up.bias
        )
        features = features + functional.conv3d(padded, stem.weight, stem.bias, stride=2)
        steps = (self.network.classify(features) * _STEPS_A_LOGIT).round()
        return (steps.clamp(-_MOST_STEPS, _MOST_STEPS) * _NUMBERS + self.numbers).amax(dim=1)


def to_onnx(network: AnatomyNet) -> bytes:
    """For a scan of any size."""
    return volume_onnx(_Labeller(network), ANATOMY_CHANNELS, halved=True)
