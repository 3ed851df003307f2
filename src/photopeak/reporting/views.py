"""Axial, coronal and sagittal views through a point, with an outline."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from photopeak.anatomy import is_lung
from photopeak.findings import Analysis, Finding, Result
from photopeak.imaging import AIR_HU, Array, Grid, PetStudy, Volume, resample
from photopeak.pages import as_bytes, windowed
from photopeak.reporting.board import most_important, parts_of

LAYERS = ("Fused", "PET", "CT, lung", "CT, soft tissue")
PET_LAYERS = ("PET, in colour", "PET")
"""What the first two are without a CT."""
MOST_PICTURED = 20
_PIXELS = 272
_PIXEL_MM = 1.25
_ELSEWHERE_MM = 10.0
_OUTLINE_RGB = (26, 217, 255)
_ANATOMY_WINDOWS = ((-1000, -200, 0.3), (-200, 250, 0.45), (250, 1000, 0.25))
"""Lung, soft tissue and bone, in HU, each with its share of the greys."""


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
    sheet = np.empty((len(LAYERS), _PIXELS, len(PLANES), _PIXELS, 3), np.uint8)
    for column, grid in enumerate(grids):
        _draw_layers(sheet[:, :, column], study, outline, grid, top_suv)
    places = [100 * (grid.to_index(point_mm)[:0:-1] + 0.5) / _PIXELS for grid in grids]
    return Views(Image.fromarray(sheet.reshape(len(LAYERS) * _PIXELS, -1, 3)), top_suv, places)


def _plane_grid(plane: ViewPlane, point_mm: Array, centre_mm: Array) -> Grid:
    right, down = np.array(plane.rightwards), np.array(plane.downwards)
    normal = np.abs(np.cross(right, down))
    middle = np.where(normal, point_mm, centre_mm)
    corner = middle - (right + down) * _PIXEL_MM * (_PIXELS - 1) / 2
    affine = np.eye(4)
    affine[:3] = np.column_stack([normal, down * _PIXEL_MM, right * _PIXEL_MM, corner])
    return Grid((1, _PIXELS, _PIXELS), affine)


def _draw_layers(
    sheet: Array, study: PetStudy, outline: Volume, grid: Grid, top_suv: float
) -> None:
    """One plane in each of `LAYERS`, into bytes by layer, row, column and colour."""
    hu = (resample(study.ct, grid, AIR_HU).array if study.ct else np.full(grid.shape, AIR_HU))[0]
    uptake = windowed(resample(study.pet, grid).array[0], 0, top_suv)
    anatomy = sum(share * windowed(hu, low, high) for low, high, share in _ANATOMY_WINDOWS)
    opacity = np.minimum(1.5 * uptake, 0.8)
    greys = (1 - uptake, windowed(hu, -1350, 150), windowed(hu, -160, 240))
    in_grey = as_bytes(np.stack(greys))
    for colour in range(3):
        hot = np.clip(3 * uptake - colour, 0, 1)
        sheet[0, ..., colour] = as_bytes(anatomy + opacity * (hot - anatomy))
        sheet[1:, ..., colour] = in_grey
    low, high = outline.grid.bounds_mm
    box = grid.box(low - _PIXEL_MM, high + _PIXEL_MM)
    inside = resample(outline, grid.crop(box)).array[0] > 0.45
    sheet[:, *box[1:]][:, ndimage.maximum_filter(inside, 3) & ~inside] = _OUTLINE_RGB
