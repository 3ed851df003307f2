"""Reading a DICOM SEG."""

from collections.abc import Mapping

import numpy as np
from pydicom import Dataset

from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.limits import check_grid


def segment_names(dataset: Dataset) -> dict[int, str]:
    return {
        int(segment.SegmentNumber): str(segment.get("SegmentLabel") or segment.SegmentNumber)
        for segment in dataset.SegmentSequence
        if segment.SegmentNumber
    }


def paint_segments(dataset: Dataset, values: Mapping[int, int]) -> Volume:
    """Each segment number's value, on the SEG's own grid. Slices that it omits are empty."""
    # It takes half a second to load, which most cohorts need not pay.
    from highdicom.seg import Segmentation

    segmentation = Segmentation.from_dataset(dataset, copy=False)
    geometry = segmentation.get_volume_geometry()
    if geometry is None:
        raise ValueError("its frames are not evenly spaced, parallel slices")
    grid = Grid(tuple(geometry.spatial_shape), geometry.affine)
    check_grid(grid, "The SEG")
    labels = np.zeros(grid.shape, np.uint8)
    for number, value in values.items():
        labels[segmentation.get_volume(segment_numbers=[number]).array[..., 0] >= 0.5] = value
    return Volume(labels, grid)
