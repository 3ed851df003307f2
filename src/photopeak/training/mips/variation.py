"""MIPs as they might have been: another pose, scanner and scan length. All on the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from photopeak.imaging import CEILING, PIXEL_MM, Array
from photopeak.training.mips.recipes import Pose

_BLUR_RADIUS = 4


@dataclass(frozen=True)
class Posed:
    pictures: Tensor
    rows: Tensor
    """Where each pixel came from, in the source's rows."""
    across: Tensor
    """And in pixels from its middle column."""
    volume_factor: Tensor


def stacked(pictures: Sequence[Array]) -> Array:
    """[channel, row, column] arrays of any length, as one with blank rows below."""
    longest = max(picture.shape[1] for picture in pictures)
    padded = (np.pad(one, ((0, 0), (0, longest - one.shape[1]), (0, 0))) for one in pictures)
    return np.stack([one.astype(np.float16) for one in padded])


def uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """One draw for each picture."""
    return low + (high - low) * torch.rand(len(batch), 1, 1, 1, device=batch.device)


def sometimes(batch: Tensor, share: float) -> Tensor:
    return (uniform(batch, 0, 1) < share).float()


def posed(
    pictures: Tensor,
    middle_rows: Tensor,
    shape: tuple[int, int],
    pose: Pose,
    warp_pixels: float = 0,
) -> Posed:
    """A window of each picture around its middle row, turned, zoomed, shifted and warped."""

    def within(limit: float) -> Tensor:
        return uniform(pictures, -limit, limit)

    down, right = (torch.arange(size, device=pictures.device) - (size - 1) / 2 for size in shape)
    zoom = within(pose.zoom)
    taller, wider = ((zoom + within(pose.stretch)).exp() for _ in range(2))
    y = (down[:, None] + within(pose.shift_pixels)) / taller
    x = (right + within(pose.shift_pixels)) / wider
    angle = within(math.radians(pose.turn_degrees))
    rows = middle_rows.view(-1, 1, 1, 1) + y * angle.cos() + x * angle.sin()
    across = x * angle.cos() - y * angle.sin()
    if warp_pixels:
        rows, across = (one + warp_pixels * smooth_noise(one, 20) for one in (rows, across))
    height, width = pictures.shape[2:]
    grid = torch.stack([2 * across[:, 0] / width, (2 * rows[:, 0] + 1) / height - 1], dim=-1)
    sampled = functional.grid_sample(pictures.float(), grid, align_corners=False)
    return Posed(sampled, rows, across, (taller * wider**2).flatten())


def smooth_noise(like: Tensor, cell_pixels: int) -> Tensor:
    height, width = like.shape[2:]
    cells = torch.randn(
        len(like), 1, height // cell_pixels, width // cell_pixels, device=like.device
    )
    return functional.interpolate(cells, (height, width), mode="bilinear")


def on_another_scanner(mips: Tensor) -> Tensor:
    """With other contrast, blur, noise and haze. About a third stay nearly as sharp as they are."""
    mips = mips.clamp(min=1e-4) ** uniform(mips, 0.85, 1.15) * uniform(mips, 0.85, 1.15)
    mips = mips * (1 + smooth_noise(mips, 24) * uniform(mips, 0, 0.1))
    mips = blurred(mips, 0.2 + uniform(mips, -0.7, 1.2).clamp(min=0))
    grain = torch.lerp(smooth_noise(mips, 1), smooth_noise(mips, 2), uniform(mips, 0, 1))
    mips = mips + uniform(mips, -0.15, 0.18).clamp(min=0) * (1 - 2 * mips).clamp(min=0)
    mips = mips + grain * mips.sqrt() * uniform(mips, -0.1, 0.2).clamp(min=0)
    return mips.clamp(min=0).minimum(uniform(mips, 2.5, 6)).clamp(max=CEILING)


def blurred(mips: Tensor, sigma_pixels: Tensor) -> Tensor:
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=mips.device)
    kernels = (-0.5 * (offsets / sigma_pixels) ** 2).softmax(dim=-1)
    planes, count = mips.transpose(0, 1), len(mips)
    planes = functional.conv2d(planes, kernels, padding=(0, _BLUR_RADIUS), groups=count)
    planes = functional.conv2d(planes, kernels.mT, padding=(_BLUR_RADIUS, 0), groups=count)
    return planes.transpose(0, 1)


def with_arms_down(mips: Tensor, levels: Tensor, across: Tensor, share: float) -> Tensor:
    """Most patients hold their arms up. Rub those out, and draw arms beside the trunk."""
    across_mm = across.abs() * PIXEL_MM
    shoulder_line = 0.02 - 0.1 * (1 - across_mm / 200)
    raised = ((across_mm - 85) / 6).sigmoid() * ((shoulder_line - levels) / 0.015).sigmoid()
    waist = ((levels - 0.5).abs() < 0.2).float()
    body = ((mips > 0.3) * waist).mean((2, 3), keepdim=True) / waist.mean((2, 3), True).clamp(1e-3)
    half_width_mm = body * mips.shape[3] * PIXEL_MM / 2
    axis_mm = half_width_mm + uniform(mips, 0, 45) + (levels - 0.5) * uniform(mips, -90, 40)
    radius_mm = uniform(mips, 40, 60) * (1 - 0.4 * levels.clamp(0, 1))
    arms = ((radius_mm - (across_mm - axis_mm).abs()) / 3).sigmoid()
    arms = arms * ((levels - shoulder_line) / 0.015).sigmoid()
    arms = arms * ((uniform(mips, 0.9, 1.3) - levels) / 0.02).sigmoid()
    arms = arms * uniform(mips, 0.5, 0.9) * (1 + 0.12 * smooth_noise(mips, 5))
    return torch.lerp(mips, torch.maximum(mips * (1 - raised), arms), sometimes(mips, share))


def oval(like: Tensor, radius_pixels: tuple[float, float]) -> Tensor:
    """Distance from a random point, in radii of a random ellipse."""
    height, width = like.shape[2:]
    radius = uniform(like, *radius_pixels)
    y = torch.arange(height, device=like.device)[:, None] - uniform(like, 0, height)
    x = torch.arange(width, device=like.device) - uniform(like, 0.2 * width, 0.8 * width)
    squash = uniform(like, 0.7, 1.4)
    return torch.hypot(y * squash, x / squash) / radius


def with_tumour(mips: Tensor, share: float) -> Tensor:
    """A hot mass anywhere in the body, which says nothing of who the patient is."""
    shape = ((1 - oval(mips, (2, 14)) + 0.15 * smooth_noise(mips, 4)) * 8).sigmoid()
    return torch.maximum(mips, shape * (mips > 0.3) * uniform(mips, 2, 5) * sometimes(mips, share))


def with_holes(mips: Tensor) -> Tensor:
    """So that no one part of the body can be relied on."""
    for _ in range(2):
        mips = mips * (1 - sometimes(mips, 0.5) * (oval(mips, (10, 40)) < 1))
    return mips


def cut(mips: Tensor, levels: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """As if the scan had covered only these levels. Its end slices may be noisy."""
    at_end = torch.minimum(levels - first, last - levels) < 0.012
    speckle = smooth_noise(mips, 1).abs() * at_end * uniform(mips, -1, 1).clamp(min=0)
    return (mips + speckle) * ((levels > first) & (levels < last))
