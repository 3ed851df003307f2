"""Axial, coronal and sagittal views through a point, with an outline."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from photopeak.anatomy import is_lung
from photopeak.findings import Analysis, Finding, Result
from photopeak.imaging import AIR_HU, Array, Grid, PetStudy, Volume, resample
from photopeak.pages import as_image, windowed
from photopeak.reporting.board import most_important, parts_of

LAYERS = ("Fused", "PET", "CT, lung", "CT, soft tissue")
PET_LAYERS = ("PET, in colour", "PET")
"""What the first two are without a CT."""
MOST_PICTURED = 20
_PIXELS = 272
_PIXEL_MM = 1.25
_ELSEWHERE_MM = 10.0
_OUTLINE_RGB = (0.1, 0.85, 1.0)


@dataclass(frozen=True)
class ViewPlane:
    name: str
    rightwards: tuple[int, int, int]
    downwards: tuple[int, int, int]
    sides: str
    """The letters at the picture's left, right, top and bottom."""


PLANES = (
    ViewPlane("Axial", (1, 0, 0), (0, 1, 0), "RLAP"),
    ViewPlane("Coronal", (1, 0, 0), (0, 0, -1), "RLHF"),
    ViewPlane("Sagittal", (0, 1, 0), (0, 0, -1), "APHF"),
)


@dataclass(frozen=True)
class Views:
    sheet: Image.Image
    """One column for each of `PLANES`, and one row for each of `LAYERS`."""
    top_suv: float
    point_percent: list[Array]
    """For each plane, how far across and down the point lies."""


def pictured(result: Result) -> list[Finding]:
    """The findings that get views of their own, in the report's order."""
    return most_important(
        [one for part in parts_of(result) for one in part.findings], MOST_PICTURED
    )


def chest_centre_of(organs: Volume) -> Array:
    """The middle of the lungs in LPS mm, or of the body where the scan holds none."""
    mask = next((one for one in (is_lung(organs.array), organs.array > 0) if one.any()), None)
    return np.asarray(
        np.mean(organs.grid.bounds_mm if mask is None else organs.grid.bounds_of(mask), 0)
    )


def finding_views(
    analysis: Analysis, finding: Finding, centre_mm: Array, with_widest: bool = True
) -> list[Views]:
    """Through its hottest voxel, then through its widest part if that lies elsewhere."""
    points = [np.array(finding.peak_lps_mm)]
    widest = finding.widest_lps_mm
    if with_widest and widest and abs(widest[2] - points[0][2]) > _ELSEWHERE_MM:
        points.append(np.array(widest))
    outline, top_suv = analysis.outline_of(finding), np.clip(np.ceil(finding.suv_max), 5, 15)
    return [views_through(analysis.study, outline, one, centre_mm, top_suv) for one in points]


def views_through(
    study: PetStudy, outline: Volume, point_mm: Array, chest_centre_mm: Array, top_suv: float
) -> Views:
    """Each view shows as much of the chest as it can with the point well inside."""
    leeway = 0.33 * _PIXELS * _PIXEL_MM
    centre = np.clip(chest_centre_mm, point_mm - leeway, point_mm + leeway)
    grids = [_plane_grid(plane, point_mm, centre) for plane in PLANES]
    columns = [_layers(study, outline, grid, top_suv) for grid in grids]
    places = [100 * (grid.to_index(point_mm)[:0:-1] + 0.5) / _PIXELS for grid in grids]
    return Views(as_image(np.hstack(columns)), top_suv, places)


def _plane_grid(plane: ViewPlane, point_mm: Array, centre_mm: Array) -> Grid:
    right, down = np.array(plane.rightwards), np.array(plane.downwards)
    normal = np.abs(np.cross(right, down))
    middle = np.where(normal, point_mm, centre_mm)
    corner = middle - (right + down) * _PIXEL_MM * (_PIXELS - 1) / 2
    affine = np.eye(4)
    affine[:3] = np.column_stack([normal, down * _PIXEL_MM, right * _PIXEL_MM, corner])
    return Grid((1, _PIXELS, _PIXELS), affine)


def _layers(study: PetStudy, outline: Volume, grid: Grid, top_suv: float) -> Array:
    ct = resample(study.ct, grid, AIR_HU).array if study.ct else np.full(grid.shape, AIR_HU)
    hu = ct[0, ..., None]
    uptake = windowed(resample(study.pet, grid).array[0, ..., None], 0, top_suv)
    anatomy = np.interp(hu, [-1000, -200, 250, 1000], [0, 0.3, 0.75, 1]).astype(np.float32)
    hot = np.clip(3 * uptake - np.arange(3, dtype=np.float32), 0, 1)
    opacity = np.minimum(1.5 * uptake, 0.8)
    layers = (
        anatomy + opacity * (hot - anatomy),
        1 - uptake,
        windowed(hu, -1350, 150),
        windowed(hu, -160, 240),
    )
    inside = resample(outline, grid).array[0] > 0.45
    sheet = np.stack(np.broadcast_arrays(*layers))
    sheet[:, ndimage.binary_dilation(inside, np.ones((3, 3))) & ~inside] = _OUTLINE_RGB
    return sheet.reshape(-1, _PIXELS, 3)
