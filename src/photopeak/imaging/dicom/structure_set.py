"""Reading a DICOM RTSTRUCT."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydicom import Dataset
from skimage.draw import polygon

from photopeak.imaging.geometry import Array, Grid, Volume

_ON_A_SLICE = 0.2
"""How far a contour may lie from a slice's centre, in slices."""
_NUDGE = (1e-3, 2e-3)
"""Keeps a pixel's centre off a contour, where it would count as inside on both sides."""


def roi_names(dataset: Dataset) -> dict[int, str]:
    return {
        int(roi.ROINumber): str(roi.get("ROIName") or roi.ROINumber)
        for roi in dataset.StructureSetROISequence
    }


def paint_rois(dataset: Dataset, values: Mapping[int, int], scans: Sequence[Grid]) -> Volume | None:
    """Each ROI number's value, on the first scan whose slices hold the contours, if one does."""
    items = {int(item.ReferencedROINumber): item for item in dataset.get("ROIContourSequence", [])}
    contours = {number: _closed_contours(items.get(number, Dataset())) for number in values}
    points = np.concatenate([np.empty((0, 3)), *(c for roi in contours.values() for c in roi)])
    grid = next((grid for grid in scans if _lie_on_slices(points, grid)), None)
    if grid is None:
        return None
    labels = np.zeros(grid.shape, np.uint8)
    for number, value in values.items():
        planes: dict[int, Array] = {}
        for corners in map(grid.to_index, contours[number]):
            plane = planes.setdefault(round(corners[0, 0]), np.zeros(grid.shape[1:], bool))
            # A contour inside another is a hole.
            plane[polygon(*(corners[:, 1:] + _NUDGE).T, plane.shape)] ^= True
        for index, plane in planes.items():
            labels[index][plane] = value
    return Volume(labels, grid)


def _closed_contours(roi: Dataset) -> list[Array]:
    return [
        np.array(contour.ContourData, float).reshape(-1, 3)
        for contour in roi.get("ContourSequence", [])
        if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
    ]


def _lie_on_slices(points_mm: Array, grid: Grid) -> bool:
    indices = grid.to_index(points_mm)
    is_within = (indices > -1) & (indices < grid.shape)
    slices = indices[:, 0]
    return bool(is_within.all() and (np.abs(slices - slices.round()) <= _ON_A_SLICE).all())
