"""A 3D U-Net with four resolutions, thin at the finest so that it is fast on a CPU."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from photopeak.models.runtime import SIZE_STEP
from photopeak.training.export import exported


def _convolution(inputs: int, outputs: int, stride: int = 1, *, leak: float) -> nn.Sequential:
    # No normalisation layers: the net then treats a patch and a whole scan alike.
    layer = nn.Conv3d(inputs, outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(layer.weight, leak)
    return nn.Sequential(layer, nn.LeakyReLU(leak, inplace=True))


class UNet(nn.Module):
    """Channels in, class logits out."""

    def __init__(self, channels: int, classes: int, widths: tuple[int, ...], leak: float) -> None:
        super().__init__()
        self.channels = channels
        convolution = partial(_convolution, leak=leak)
        self.stem = convolution(channels, widths[0])
        self.downs = nn.ModuleList(
            nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.bottom = convolution(widths[-1], widths[-1])
        self.ups = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths)
        )
        self.merges = nn.ModuleList(convolution(fine, fine) for fine in widths[:-1])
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
    """For a scan of any size."""
    sample = torch.zeros(1, network.channels, 2 * SIZE_STEP, 3 * SIZE_STEP, 4 * SIZE_STEP)
    sizes = {axis: SIZE_STEP * torch.export.Dim(name) for axis, name in enumerate("zyx", 2)}
    return exported(nn.Sequential(network, nn.Softmax(dim=1)), sample, sizes, halved=False)
