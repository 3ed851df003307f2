"""The 2D networks. Each takes MIPs in tissue levels."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from photopeak.imaging import CEILING


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Sequential, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers[:-1], layers[-1][:-1])
        self.shortcut = shortcut or nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.branch(features) + self.shortcut(features))


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    """Halves the size."""
    block = _Residual(_layer(outputs, outputs), _layer(outputs, outputs))
    return nn.Sequential(_layer(inputs, outputs, stride=2), block)


def _contrast(mips: Tensor) -> Tensor:
    """Spreads out the faint tissues, which carry the body's outline."""
    return 2 * (mips + 0.02).sqrt() - 1.5


class Classifier(nn.Module):
    """To a few numbers, through the map of features that Grad-CAM explains."""

    def features(self, mips: Tensor) -> Tensor:
        raise NotImplementedError

    def outputs(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, mips: Tensor) -> Tensor:
        return self.outputs(self.features(mips))

    def supervised(self, mips: Tensor) -> list[Tensor]:
        """All that should match the targets, each as [picture, output, place]."""
        return [self(mips)[..., None]]


class RegionNet(Classifier):
    """Each region of the aligned body gives its own answers, and a weight for each."""

    def __init__(self, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = _layer(3, widths[0], 5, 2)
        self.stages = nn.Sequential(*(_stage(*pair) for pair in pairwise(widths)))
        self.head = nn.Conv2d(widths[-1], 2 * outputs, 1)

    def features(self, mips: Tensor) -> Tensor:
        down, right = (torch.linspace(-1, 1, size, device=mips.device) for size in mips.shape[2:])
        channels = [_contrast(mips), down[:, None].expand_as(mips), right.abs().expand_as(mips)]
        features: Tensor = self.stages(self.stem(torch.cat(channels, dim=1)))
        return features

    def answers(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each region's, and their weighted mean."""
        answers, weights = self.head(features).float().flatten(2).chunk(2, dim=1)
        if self.training:  # No region may be relied on.
            weights = weights - 30 * (torch.rand_like(weights) < 0.5)
        return answers, (answers * weights.softmax(dim=2)).sum(dim=2)

    def outputs(self, features: Tensor) -> Tensor:
        return self.answers(features)[1]

    def supervised(self, mips: Tensor) -> list[Tensor]:
        # Asking every region for the answer makes many examples out of few patients.
        answers, mean = self.answers(self.features(mips))
        return [answers, mean[..., None]]


class LocalResponseNorm(nn.Module):
    """As PyTorch's own over five channels, which took half of the time on a CPU."""

    neighbours: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        band = torch.ones(channels, channels).triu(-2).tril(2)
        self.register_buffer("neighbours", band[..., None, None] * 1e-4 / 5, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        root = (1 + functional.conv2d(features * features, self.neighbours)).rsqrt()
        return features * root * root.sqrt()


class PaperCnn(Classifier):
    """Four convolutions and three poolings, on 64 x 64 pixels. The paper gives no widths."""

    def __init__(self, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for number, pair in enumerate(pairwise((1, *widths))):
            layers.append(nn.Conv2d(*pair, kernel_size=3, padding=1))
            # Pooling before the ReLU gives the same, on a quarter of the values.
            pooled = [nn.MaxPool2d(2), nn.ReLU(), LocalResponseNorm(pair[1])]
            layers += pooled if number < 3 else [nn.ReLU()]
        self.convolutions = nn.Sequential(*layers)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Dropout(0.5), nn.Linear(widths[-1] * 8 * 8, outputs)
        )

    def features(self, mips: Tensor) -> Tensor:
        features: Tensor = self.convolutions(mips / CEILING)
        return features

    def outputs(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.head(features)
        return outputs


class ResNet50(Classifier):
    def __init__(self, outputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        layers: list[nn.Module] = [_layer(1, widths[0], 7, 2), nn.MaxPool2d(3, 2, 1)]
        inputs = widths[0]
        for stage, (width, blocks) in enumerate(zip(widths, (3, 4, 6, 3), strict=True)):
            for block in range(blocks):
                stride = 2 if stage and not block else 1
                shortcut = None if block else _layer(inputs, 4 * width, 1, stride)[:-1]
                branch = _layer(inputs, width, 1), _layer(width, width, 3, stride)
                layers.append(_Residual(*branch, _layer(width, 4 * width, 1), shortcut=shortcut))
                inputs = 4 * width
        self.blocks = nn.Sequential(*layers)
        self.head = nn.Linear(inputs, outputs)

    def features(self, mips: Tensor) -> Tensor:
        features: Tensor = self.blocks(mips / CEILING)
        return features

    def outputs(self, features: Tensor) -> Tensor:
        outputs: Tensor = self.head(features.mean(dim=(2, 3)))
        return outputs


class LevelNet(nn.Module):
    """To the level on the body of each row, for a MIP of any length."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = _layer(1, widths[0], 5, 2)
        self.downs = nn.Sequential(*(_layer(*pair, stride=2) for pair in pairwise(widths)))
        self.context = nn.Sequential(
            *(
                _Residual(_layer(widths[-1], widths[-1]), _layer(widths[-1], widths[-1]))
                for _ in range(2)
            )
        )
        self.head = nn.Conv2d(widths[-1], 1, 1)

    def forward(self, mips: Tensor) -> Tensor:
        features = self.context(self.downs(self.stem(_contrast(functional.avg_pool2d(mips, 2)))))
        levels = self.head(features.mean(dim=3, keepdim=True)).float()
        scale = 2.0 ** (2 + len(self.downs))
        return functional.interpolate(levels, scale_factor=(scale, 1), mode="bilinear")[..., 0]


class MarkerNet(nn.Module):
    """A U-Net. To the logits of tumour on the MIP's pixels, and of lung on pixels twice as wide.

    Features at full size would take half of the time. Instead it gives each pixel an offset and
    a gain for the MIP's own value, so an outline follows the uptake's edge.
    """

    def __init__(self, widths: tuple[int, ...], members: int = 1) -> None:
        """Several members lie side by side, each in its own group of channels."""
        super().__init__()
        self.widths, layer = widths, partial(_layer, groups=members)
        widths = tuple(members * width for width in widths)
        self.stem = _layer(1, widths[0], 5, 2)
        self.downs = nn.ModuleList(
            nn.Sequential(layer(fine, coarse, stride=2), layer(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.context = _Residual(layer(widths[-1], widths[-1]), layer(widths[-1], widths[-1]))
        self.ups = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1, groups=members) for fine, coarse in pairwise(widths)
        )
        self.merges = nn.ModuleList(layer(fine, fine) for fine in widths[:-1])
        self.head = nn.Conv2d(widths[0], 9 * members, 1, groups=members)

    @classmethod
    def joined(cls, members: Sequence["MarkerNet"]) -> "MarkerNet":
        """One network with a channel for each member, which loads far faster than they would."""
        network, states = cls(members[0].widths, len(members)), [m.state_dict() for m in members]
        for name, tensor in network.state_dict().items():
            if tensor.ndim:
                tensor.copy_(torch.cat([state[name] for state in states]))
        return network

    def forward(self, mips: Tensor) -> tuple[Tensor, Tensor]:
        contrast = _contrast(mips)
        levels = [self.stem(contrast)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        features = self.context(levels.pop())
        for up, merge in zip(reversed(self.ups), reversed(self.merges), strict=True):
            features = merge(functional.interpolate(up(features), scale_factor=2) + levels.pop())
        offset, gain, lung = self.head(features).float().unflatten(1, (-1, 9)).split(4, dim=2)
        offset, gain = (functional.pixel_shuffle(one.flatten(1, 2), 2) for one in (offset, gain))
        # Nearly every pixel is background.
        return offset - 5 + (gain + 1) * contrast, lung[:, :, 0]


class Ensemble(nn.Module):
    """To each member's outputs, side by side."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, mips: Tensor) -> Tensor:
        return torch.stack([member(mips) for member in self.members], dim=1)
