"""Untrained networks of nnU-Net's size: the time that such tools spend on the real study.

python benchmarks/baseline.py [PATCHES_TIMED]

TotalSegmentator at 3 mm takes 8 patches of that study, and a lesion model 18: one fold, no
mirroring, network time only. Every patch costs the same, so a few are timed. Prints seconds.
"""

import sys
import time
from itertools import pairwise

import torch
from torch import nn

# Channels in, classes, widths, patch and patch count.
MODELS = (
    (1, 118, (32, 64, 128, 256, 320), (112, 112, 128), 8),
    (2, 2, (32, 64, 128, 256, 320, 320), (128, 128, 128), 18),
)


def stage(inputs, outputs, stride=1):
    layers = []
    for first, step in ((inputs, stride), (outputs, 1)):
        layers += [nn.Conv3d(first, outputs, 3, step, 1), nn.InstanceNorm3d(outputs, affine=True)]
        layers.append(nn.LeakyReLU(inplace=True))
    return nn.Sequential(*layers)


class PlainUNet(nn.Module):
    def __init__(self, channels, classes, widths):
        super().__init__()
        pairs = list(pairwise(widths))
        self.downs = nn.ModuleList([stage(channels, widths[0]), *(stage(*p, 2) for p in pairs)])
        self.ups = nn.ModuleList(nn.ConvTranspose3d(wide, thin, 2, 2) for thin, wide in pairs)
        self.merges = nn.ModuleList(stage(2 * thin, thin) for thin, _ in pairs)
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, features):
        skips = []
        for down in self.downs:
            skips.append(features := down(features))
        for up, merge, skip in reversed(list(zip(self.ups, self.merges, skips, strict=False))):
            features = merge(torch.cat([up(features), skip], dim=1))
        return self.head(features)


@torch.inference_mode()
def seconds(timed):
    total = 0
    for channels, classes, widths, patch, count in MODELS:
        network, image = PlainUNet(channels, classes, widths), torch.randn(1, channels, *patch)
        times = []
        for _ in range(min(timed, count)):
            start = time.perf_counter()
            network(image)
            times.append(time.perf_counter() - start)
        total += count * min(times)
    return total


if __name__ == "__main__":
    print(seconds(int(sys.argv[1]) if sys.argv[1:] else 2))
