"""Which frames of a series form its volume, and in what order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.geometry import Array

SAME_PLACE_MM = 0.05
_ROUNDING = 2e-3
_NOT_SLICES = {"LOCALIZER", "REPROJECTION", "MIP", "PROJECTION IMAGE", "SCREEN SAVE"}


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel frames of one size, ordered along their normal. A place may be held twice."""

    frames: list[Frame]
    positions_mm: Array
    size: tuple[int, int]
    steps_mm: Array
    """From one row to the next, and from one column to the next, in LPS."""
    left_out: list[Frame]

    @cached_property
    def normal(self) -> Array:
        return _normal(self.steps_mm)

    @cached_property
    def places(self) -> list[list[int]]:
        """For each slice position, the indices of the frames that lie there."""
        starts = np.flatnonzero(np.diff(self.positions_mm @ self.normal) > SAME_PLACE_MM) + 1
        return [part.tolist() for part in np.split(np.arange(len(self.frames)), starts)]

    @property
    def z_range_mm(self) -> tuple[float, float]:
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size @ self.steps_mm
        heights = self.positions_mm[:, 2, None] + corners[:, 2]
        return float(heights.min()), float(heights.max())


def main_stack(frames: list[Frame], damage: list[RefusalError]) -> Stack | None:
    """The largest such set. Frames with unusable geometry are added to `damage`."""
    groups: list[tuple[Array, list[tuple[Frame, list[float]]]]] = []
    for frame in frames:
        if not frame.scan_modality:
            continue
        try:
            if _NOT_SLICES & {*frame.terms("ImageType"), *frame.terms("SeriesType")}:
                continue
            plane, position = _plane(frame), frame.numbers("ImagePositionPatient", 3)
        except RefusalError as refusal:
            damage.append(refusal)
            continue
        members = next((m for other, m in groups if np.abs(plane - other).max() < _ROUNDING), None)
        if members is None:
            groups.append((plane, members := []))
        members.append((frame, position))
    if not groups:
        return None
    plane, members = max(groups, key=lambda group: len(group[1]))
    rows, columns, row_gap, column_gap = plane[:4]
    # The orientation gives the direction along a row first; the spacing, the gap between rows.
    steps = np.stack([plane[7:] * row_gap, plane[4:7] * column_gap])
    positions = np.array([position for _, position in members])
    order = np.argsort(positions @ _normal(steps), kind="stable")
    used = [members[index][0] for index in order]
    left_out = sorted(set(frames) - set(used), key=lambda frame: frame.file.name)
    return Stack(used, positions[order], (int(rows), int(columns)), steps, left_out)


def _normal(steps_mm: Array) -> Array:
    normal = np.cross(steps_mm[1], steps_mm[0])
    return np.asarray(normal / np.linalg.norm(normal))


def _plane(frame: Frame) -> Array:
    """Rows, columns, their spacing and their directions."""
    sizes = []
    for key, count in (("Rows", 1), ("Columns", 1), ("PixelSpacing", 2)):
        sizes += frame.numbers(key, count)
        if not all(1e-3 < size < 1e5 for size in sizes):
            raise frame.invalid(key, "is not a possible size")
    directions = frame.numbers("ImageOrientationPatient", 6)
    pair = np.clip(directions, -2, 2).reshape(2, 3)
    if np.abs(pair @ pair.T - np.eye(2)).max() > 0.02:
        raise frame.invalid("ImageOrientationPatient", "is not two perpendicular unit vectors")
    return np.array([*sizes, *directions])
