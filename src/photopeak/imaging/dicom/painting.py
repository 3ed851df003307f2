"""Masks from the planes that a SEG or an RTSTRUCT holds. Each plane stands for a slab."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array
from skimage.draw import polygon

from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.limits import check_voxel_count
from photopeak.imaging.rois import Drawn
from photopeak.imaging.study import Slices

Scans = Sequence[tuple[Grid, Slices | None]]
"""Those that a structure may have been drawn on, each with the scanner's own slices if known."""

_ON_A_SLICE = 0.2
"""How far a plane may lie from a slice's centre, in slices."""
_NUDGE = (-1e-3, -2e-3)
"""Keeps a pixel's centre off a contour, where it would count as inside on both sides."""
_SAME_PLANE_MM = 0.1
_THICKEST_MM = 10.1
"""Planes that are further apart are not neighbours."""
_FINE_MM = 1.0


def closed_contours(dataset: Dataset, number: int) -> list[Array]:
    """An RTSTRUCT's ROI, as corners in LPS mm."""
    contours = [
        np.array(contour.ContourData, float).reshape(-1, 3)
        for roi in dataset.get("ROIContourSequence", [])
        if int(roi.ReferencedROINumber) == number
        for contour in roi.get("ContourSequence", [])
        if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
    ]
    return [corners for corners in contours if len(corners) > 2]


def drawn_contours(contours: Sequence[Array], scans: Scans) -> Drawn | None:
    """On the first scan's own voxels where the contours run along its slices, as most do."""
    if not contours:
        return None
    points, grid = np.concatenate(contours), scans[0][0]
    normal = _normal(grid)
    if any(np.ptp(corners @ normal) > _SAME_PLANE_MM for corners in contours):
        centred = np.concatenate([corners - corners.mean(axis=0) for corners in contours])
        affine = np.eye(4)
        affine[:3, :3] = np.linalg.eigh(centred.T @ centred)[1] * _FINE_MM
        grid = Grid((1, 1, 1), affine)
        normal = _normal(grid)
        if any(np.ptp(corners @ normal) > _FINE_MM for corners in contours):
            raise ValueError("the contours of one structure are not parallel")
    indices, room = grid.to_index(points), np.ceil(_THICKEST_MM / grid.spacing_mm)
    ends = np.rint([indices.min(axis=0) - room, indices.max(axis=0) + room]).astype(int).tolist()
    grid = grid.crop(tuple(map(slice, *ends)))
    check_voxel_count(grid.shape, "A structure")
    depths_mm, owners = _planes(np.array([(corners @ normal).mean() for corners in contours]))
    levels_mm = _levels_mm(depths_mm, normal, scans)
    mask, rows = np.zeros(grid.shape, bool), _nearest(_depths_mm(grid, normal), levels_mm)
    for plane in set(rows[rows < len(depths_mm)].tolist()):
        own = (corners for corners, owner in zip(contours, owners, strict=True) if owner == plane)
        mask[rows == plane] = _filled(own, grid)
    return Drawn(Volume(mask, grid), points)


def paint_rois(
    dataset: Dataset,
    values: Mapping[int, int],
    scans: Sequence[Grid],
    slices: Sequence[Slices | None] = (),
) -> Volume | None:
    """Each ROI number's value, on the first scan whose slices hold the contours, if one does."""
    contours = {number: closed_contours(dataset, number) for number in values}
    points = np.concatenate([np.empty((0, 3)), *(c for roi in contours.values() for c in roi)])
    for grid, measured in zip_longest(scans, slices):
        levels = _rows_of_slices(grid, measured)
        if _lie_on_slices(points, grid, levels):
            break
    else:
        return None
    rows = np.arange(grid.shape[0])
    nearest = np.rint(levels)[_nearest(rows, levels)]
    labels = np.zeros(grid.shape, np.uint8)
    for number, value in values.items():
        by_row: dict[int, list[Array]] = {}
        for corners in contours[number]:
            by_row.setdefault(round(grid.to_index(corners[0])[0]), []).append(corners)
        for row in rows:
            if own := by_row.get(int(row), by_row.get(int(nearest[row]))):
                labels[row][_filled(own, grid)] = value
    return Volume(labels, grid)


@dataclass(frozen=True, eq=False)
class SegFrames:
    """A SEG's frames as volumes on one grid. Slices that it omits are empty."""

    dataset: Dataset
    scans: Scans

    def painted(self, values: Mapping[int, int]) -> Volume:
        """Each segment number's value."""
        labels = np.zeros(self._layout[0].shape, np.uint8)
        for number, value in values.items():
            labels[self.mask(number).array] = value
        return Volume(labels, self._layout[0])

    def mask(self, number: int) -> Volume:
        grid, frame_planes, row_planes = self._layout
        kind, mask = self.dataset.SegmentationType, np.zeros(grid.shape, bool)
        least = (self.dataset.get("MaximumFractionalValue") or 1) / 2
        for index, plane in enumerate(frame_planes):
            if kind == "LABELMAP" or self._numbers[index] == number:
                pixels = self._pixels(index)
                is_inside = pixels == number if kind == "LABELMAP" else pixels >= least
                mask[row_planes == plane] |= is_inside
        return Volume(mask, grid)

    def _pixels(self, index: int) -> Array:
        dataset = self.dataset
        if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
            return pixel_array(dataset, index=index)
        # pydicom 3.0 misreads a frame of bits that begins within a byte.
        size = dataset.Rows * dataset.Columns
        first, skipped = divmod(index * size, 8)
        packed = np.frombuffer(dataset.PixelData[first : first + size // 8 + 2], np.uint8)
        bits = np.unpackbits(packed, bitorder="little")[skipped : skipped + size]
        return bits.reshape(dataset.Rows, dataset.Columns)

    @cached_property
    def _numbers(self) -> list[int]:
        return [int(one.ReferencedSegmentNumber) for one in self._each("SegmentIdentification")]

    @cached_property
    def _layout(self) -> tuple[Grid, Array, Array]:
        """The grid, the plane of each frame, and the plane of each of the grid's slices."""
        positions, orientations = (
            np.array([one[key].value for one in self._each(group)], float)
            for group, key in (
                ("PlanePosition", "ImagePositionPatient"),
                ("PlaneOrientation", "ImageOrientationPatient"),
            )
        )
        measures, (across, down) = self._each("PixelMeasures")[0], orientations[0].reshape(2, 3)
        normal = np.cross(across, down)
        if np.ptp(orientations, axis=0).max() > 1e-3:
            raise ValueError("its frames are not parallel")
        depths_mm, owners = _planes(positions @ normal)
        stated_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
        levels_mm = _levels_mm(depths_mm, normal, self.scans, stated_mm)
        # Under a gantry tilt, the frames do not follow each other along their normal.
        first, last = (positions[owners == plane][0] for plane in (0, len(depths_mm) - 1))
        onward = (last - first) / np.ptp(depths_mm) if len(depths_mm) > 1 else normal
        if np.abs(first + np.outer((positions - first) @ normal, onward) - positions).max() > 0.5:
            raise ValueError("its frames do not lie over each other")
        gaps_mm = np.diff(np.sort(levels_mm))
        step_mm = np.median(gaps_mm) if np.ptp(gaps_mm) < _SAME_PLANE_MM else _FINE_MM
        if count := round(np.ptp(levels_mm) / step_mm):
            step_mm = np.ptp(levels_mm) / count
        row_mm, column_mm = map(float, measures.PixelSpacing)
        affine = np.eye(4)
        origin = first + onward * (levels_mm.min() - depths_mm[0])
        affine[:3] = np.column_stack([onward * step_mm, down * row_mm, across * column_mm, origin])
        grid = Grid((count + 1, self.dataset.Rows, self.dataset.Columns), affine)
        check_voxel_count(grid.shape, "The SEG")
        return grid, owners, _nearest(_depths_mm(grid, normal), levels_mm)

    def _each(self, group: str) -> list[Dataset]:
        """A functional group, for each frame."""
        shared = next(iter(self.dataset.get("SharedFunctionalGroupsSequence", [])), Dataset())
        key, frames = f"{group}Sequence", self.dataset.PerFrameFunctionalGroupsSequence
        return [(frame.get(key) or getattr(shared, key))[0] for frame in frames]


def _filled(contours: Iterable[Array], grid: Grid) -> Array:
    """One slice. A contour inside another is a hole."""
    plane = np.zeros(grid.shape[1:], bool)
    for corners in map(grid.to_index, contours):
        plane[polygon(*(corners[:, 1:] + _NUDGE).T, plane.shape)] ^= True
    return plane


def _planes(depths_mm: Array) -> tuple[Array, Array]:
    """The distinct depths, rising, and which of them each one is."""
    rising = np.sort(depths_mm)
    distinct = rising[np.diff(rising, prepend=-np.inf) > _SAME_PLANE_MM]
    return distinct, _nearest(depths_mm, distinct)


def _levels_mm(drawn_mm: Array, normal: Array, scans: Scans, step_mm: float = 0.0) -> Array:
    """The depths of the drawn planes, and then of the empty ones between and beside them.

    They are a scan's slices if the planes lie on neighbouring ones, and else evenly spaced.
    A stated step counts only if the planes keep to it.
    """
    gaps_mm = np.diff(drawn_mm)
    gaps_mm = gaps_mm[gaps_mm < _THICKEST_MM]
    in_steps = gaps_mm / (step_mm or np.inf)
    if (np.abs(in_steps - in_steps.round().clip(1)) > _ON_A_SLICE).any():
        step_mm = float(np.median(gaps_mm[gaps_mm < 1.5 * gaps_mm.min()]))
    for grid, slices in scans:
        if abs(_normal(grid) @ normal) < 0.9999:
            continue
        start_mm, onward_mm = normal @ grid.affine[:3, [3, 0]]
        rows = np.pad(np.sort(_rows_of_slices(grid, slices)), 1, "reflect", reflect_type="odd")
        own_mm = start_mm + onward_mm * rows
        under = _nearest(drawn_mm, own_mm)
        are_on_slices = np.abs(own_mm[under] - drawn_mm).max() < _ON_A_SLICE * abs(onward_mm)
        if are_on_slices and 0 < under.min() <= under.max() < len(rows) - 1:
            near_mm = own_mm[under.min() - 1 : under.max() + 2]
            steps_mm = np.abs(np.diff(near_mm))
            if not step_mm or np.abs(steps_mm - step_mm).min() < _ON_A_SLICE * step_mm:
                return np.concatenate([drawn_mm, np.setdiff1d(near_mm, own_mm[under])])
    step_mm = step_mm or float(scans[0][0].spacing_mm[0])
    count = max(round(np.ptp(drawn_mm) / step_mm), 1)
    step_mm = np.ptp(drawn_mm) / count if len(drawn_mm) > 1 else step_mm
    even_mm = drawn_mm[0] + step_mm * np.arange(-1, count + 2)
    is_empty = np.abs(even_mm - drawn_mm[_nearest(even_mm, drawn_mm)]) > 0.6 * step_mm
    return np.concatenate([drawn_mm, even_mm[is_empty]])


def _nearest(depths: Array, levels: Array) -> Array:
    """The nudge sends a depth midway between two the same way whatever the rounding error."""
    order = np.argsort(levels)
    borders = (levels[order][1:] + levels[order][:-1]) / 2
    return np.asarray(order[np.searchsorted(borders, depths + 1e-3)])


def _normal(grid: Grid) -> Array:
    """Of its slices, pointing the way that they are counted."""
    normal = np.linalg.inv(grid.affine)[0, :3]
    return np.asarray(normal / np.linalg.norm(normal))


def _depths_mm(grid: Grid, normal: Array) -> Array:
    return np.asarray(grid.to_patient(np.outer(range(grid.shape[0]), (1, 0, 0))) @ normal)


def _rows_of_slices(grid: Grid, measured: Slices | None) -> Array:
    """Where the scanner's own slices lie along the grid's first axis."""
    if measured is None:
        return np.arange(grid.shape[0], dtype=float)
    step, origin = np.dot(measured.normal, grid.affine[:3, [0, 3]])
    return np.asarray((np.array(measured.depths_mm) - origin) / step)


def _lie_on_slices(points_mm: Array, grid: Grid, levels: Array) -> bool:
    indices = grid.to_index(points_mm)
    is_within = (indices > -1) & (indices < grid.shape)
    depths = np.unique(indices[:, 0].round(3))
    # A contour may also lie on an interpolated slice, as Photopeak's own do.
    off = np.minimum(np.abs(depths[:, None] - levels).min(axis=1), np.abs(depths - depths.round()))
    return bool(is_within.all() and (off <= _ON_A_SLICE).all())
