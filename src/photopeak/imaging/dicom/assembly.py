"""A series' slices as one volume, each at its true position."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import EXPORT_AGAIN
from photopeak.imaging.dicom.frames import Frame
from photopeak.imaging.dicom.header import Header, tag_name
from photopeak.imaging.dicom.pixels import stored_values
from photopeak.imaging.dicom.series import Series
from photopeak.imaging.dicom.stack import OFF_LINE_MM, Plane, Stack, jitter_mm
from photopeak.imaging.geometry import LOWEST_HU, Array, Grid, Volume
from photopeak.imaging.limits import check_grid, refusing_too_little_memory
from photopeak.imaging.resampling import resample
from photopeak.imaging.study import Slices

_HU_RANGE = (LOWEST_HU, 30_000)
_LARGEST_VALUE = 1e12
_MOST_ROWS_A_GAP = {"PT": 4, "CT": 2}
"""How much finer than the usual gap a grid may be, so that uneven slices all lie on it."""
_WIDE_HOLE_MM = 30
_FINEST_STEP_MM, _FINE_STEP_MM = 0.25, 2.0
_IN_FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": 3,
    "ImageOrientationPatient": 6,
    "PixelSpacing": 2,
    "RescaleSlope": 1,
    "RescaleIntercept": 1,
}


@dataclass(frozen=True, eq=False)
class Assembly:
    volume: Volume
    slices: Slices
    repairs: list[str]


def rescaling(frame: Frame) -> tuple[float, float]:
    """The slope and intercept. Without its slope, a slice's values mean nothing."""
    (slope,) = frame.numbers("RescaleSlope", 1)
    if slope < 0 or (slope == 0 and frame.scan_modality == "CT"):
        raise frame.invalid("RescaleSlope", f"is {slope:g}")
    if frame.scan_modality != "CT":
        return slope, frame.number("RescaleIntercept") or 0.0
    scale = slope, frame.numbers("RescaleIntercept", 1)[0]
    for item in frame.items("RealWorldValueMappingSequence"):
        mapped = [item.hint(f"RealWorldValue{key}") or 0.0 for key in ("Slope", "Intercept")]
        unit = item.first_item("MeasurementUnitsCodeSequence").label("CodeValue")
        if "hnsf" in unit and mapped[0] and not np.allclose(mapped, scale, rtol=0.01):
            raise frame.conflict(
                f"{tag_name('RealWorldValueMappingSequence')} gives other HU than "
                f"{tag_name('RescaleSlope')} and its intercept"
            )
    return scale


def assemble(series: Series, scales: list[tuple[float, float]]) -> Assembly:
    """The volume, given each frame's slope and intercept. CT becomes int16, and PET float32."""
    stack, label = series.stack, f"{'PET' if series.modality == 'PT' else 'CT'} {series.name}"
    assert stack is not None
    frames, positions = [stack.frames[i] for i in stack.firsts], stack.positions_mm[stack.firsts]
    repairs = [*_left_out(series, stack), *_header_repairs(stack)]
    along = _direction(stack, frames, positions)
    step, knots = _spacing(stack, label, _MOST_ROWS_A_GAP[series.modality])
    # Anchored where most slices lie, so that those are not moved.
    offsets = stack.depths_mm - stack.depths_mm[0] - knots * step
    is_even = np.abs(offsets).max() <= jitter_mm(step)
    shift = 0.0 if is_even else float(np.median(offsets))
    count = int(knots[-1]) + 1
    grid = _grid(stack.plane, count, along * step, positions[0] + along * shift)
    grid = replace(grid, frame_of_reference=series.text("FrameOfReferenceUID"))
    check_grid(grid, label)
    with refusing_too_little_memory(label):
        array = _read(stack, scales, knots, np.int16 if series.modality == "CT" else np.float32)

    if count > len(frames) or not is_even:
        repairs.append(_gap_repair(stack, step, count, float(np.abs(offsets - shift).max())))
    if not stack.holes and (stated := frames[0].hint("NumberOfSlices") or 0) > len(frames):
        repairs.append(f"has {len(frames)} of the {stated:g} slices that it states.")
    centres = positions + (np.array(stack.plane.size) - 1) / 2 @ stack.plane.steps_mm
    slices = Slices(
        normal=tuple(stack.plane.normal),
        depths_mm=tuple(stack.depths_mm),
        numbers=tuple(map(_image_number, frames)),
        gaps_mm=tuple((tuple(centres[hole]), tuple(centres[hole + 1])) for hole in stack.holes),
    )
    return Assembly(Volume(array, grid), slices, [f"{label}: {repair}" for repair in repairs])


def _left_out(series: Series, stack: Stack) -> Iterator[str]:
    if strays := set(series.frames) - {*stack.frames, *stack.overlap}:
        yield (
            f"left out {len(strays)} image(s) that are not part of its volume, such as "
            f"{min(frame.file.name for frame in strays)}."
        )
    if repeats := len(stack.frames) - len(stack.places):
        yield f"left out {repeats} repeated slice(s)."
    if stack.overlap:
        yield f"left out {len(stack.overlap)} slice(s) that another of its passes covers too."
    if series.damaged:
        yield (
            f"is whole without {len(series.damaged)} file(s) that cannot be read. "
            f"{series.damaged[0].refusal.cause}"
        )


def _header_repairs(stack: Stack) -> Iterator[str]:
    first = stack.frames[0]
    if stack.other_fields:
        yield f"{len(stack.other_fields)} slice(s) with another field of view were resampled."
    if keys := [
        key for key in (*_IN_FUNCTIONAL_GROUPS, "PatientWeight") if "," in first.label(key)
    ]:
        yield f"the comma in {', '.join(map(tag_name, keys))} was read as a decimal point."
    for key in dict.fromkeys(key for frame in stack.frames for key in _overruled(frame)):
        yield f"{tag_name(key)} outside the functional groups differs from theirs, which was used."
    gaps, stated = np.diff(stack.depths_mm), abs(first.hint("SpacingBetweenSlices") or 0)
    if stated and first.scan_modality == "PT" and np.abs(gaps - stated).min() > jitter_mm(stated):
        yield (
            f"{tag_name('SpacingBetweenSlices')} is {stated:g} mm, but the positions, which were "
            f"used, are {np.median(gaps):.3g} mm apart."
        )


def _overruled(frame: Frame) -> Iterator[str]:
    """The tags that an Enhanced file also has where the standard gives them no meaning.

    One that differs between the shared and the frame's own groups is refused.
    """
    *groups, outside = (Header(frame.file, (scope,)) for scope in frame.scopes)
    for key, count in _IN_FUNCTIONAL_GROUPS.items() if groups else ():
        stated = [group.numbers(key, count) for group in groups if group.label(key)]
        if any(not np.allclose(stated[0], other, rtol=1e-3) for other in stated[1:]):
            raise frame.conflict(f"its functional groups give two values of {tag_name(key)}")
        if stated and key != "ImagePositionPatient":
            with suppress(RefusalError):
                if not np.allclose(stated[0], outside.numbers(key, count), rtol=1e-3):
                    yield key


def _gap_repair(stack: Stack, step_mm: float, count: int, moved_mm: float) -> str:
    gaps = np.diff(stack.depths_mm)
    filled = f"{count - len(stack.places)} slice(s) were interpolated between the true positions"
    if stack.holes:
        repair = (
            f"slices are missing in {len(stack.holes)} place(s); {filled}, with no peak in them."
        )
    else:
        repair = (
            f"the gaps are uneven, from {gaps.min():.3g} to {gaps.max():.3g} mm. Every slice is "
            f"kept, on a grid of {step_mm:.3g} mm, and {filled}."
        )
    moved = f" Slices were moved by up to {moved_mm:.2g} mm to lie on the grid."
    return repair + (moved if moved_mm > jitter_mm(step_mm) else "")


def _direction(stack: Stack, frames: list[Frame], positions: Array) -> Array:
    """How the slices' corner moves for each mm of depth, which a gantry tilt makes oblique."""
    depths = stack.depths_mm - stack.depths_mm[0]
    along = (positions[-1] - positions[0]) / depths[-1]
    drift = np.linalg.norm(positions - positions[0] - depths[:, None] * along, axis=1)
    if drift.max() > OFF_LINE_MM or np.linalg.norm(along) > 1.5:
        sideways = np.cross(positions - np.median(positions, 0), stack.plane.normal)
        furthest = frames[np.linalg.norm(sideways, axis=1).argmax()]
        raise furthest.invalid("ImagePositionPatient", "is off the others' line")
    return np.asarray(along)


def _spacing(stack: Stack, label: str, most_rows_a_gap: int) -> tuple[float, Array]:
    """The step of an even grid, and each measured slice's own row on it."""
    depths, gaps = stack.depths_mm - stack.depths_mm[0], np.diff(stack.depths_mm)
    typical = float(np.median(gaps))
    if gaps[stack.holes].sum() > max(
        0.75 * depths[-1], 3 * typical * len(stack.holes), _WIDE_HOLE_MM
    ):
        raise RefusalError(
            f"Most of {label} is missing: the widest gap in {tag_name('ImagePositionPatient')} is "
            f"{gaps.max():.0f} mm, after {stack.frames[stack.firsts[gaps.argmax()]].file.name}.",
            EXPORT_AGAIN,
            "missing",
        )
    tolerance = jitter_mm(typical)
    knots = np.concatenate([[0], np.maximum(np.rint(gaps / typical), 1).cumsum()])
    if np.abs(depths - knots * depths[-1] / knots[-1]).max() <= tolerance:
        return depths[-1] / knots[-1], knots.astype(int)

    # The coarsest step that fits, from fractions of the longest even run's gap and the least gap.
    runs = np.split(np.arange(len(gaps)), np.flatnonzero(np.abs(np.diff(gaps)) > tolerance) + 1)
    run = max(runs, key=lambda indices: gaps[indices].sum() * (len(indices) > 1))
    thinnest = min(gaps[indices].mean() if len(indices) > 1 else np.inf for indices in runs)
    finest = min(typical / most_rows_a_gap, thinnest, max(gaps.min(), _FINE_STEP_MM))
    finest = max(finest, min(_FINEST_STEP_MM, typical))
    steps = np.outer([gaps[run].mean(), gaps.min()], 1 / np.arange(1, 17)).ravel()
    from_run, order = depths - depths[run[0]], np.arange(len(depths))

    def knots_at(step: float) -> Array:
        """Slices nearer to each other than a step still get a row each."""
        return np.maximum.accumulate(np.rint(from_run / step) - order) + order

    def misfit(step: float) -> tuple[float, float]:
        return max(np.abs(from_run - knots_at(step) * step).max(), jitter_mm(step)), -step

    candidates = [*steps[steps >= 0.99 * finest], finest]
    fitting = [step for step in candidates if misfit(step)[0] <= jitter_mm(step)]
    step = float(max(fitting) if fitting else min(candidates, key=misfit))
    knots = knots_at(step)
    return step, (knots - knots[0]).astype(int)


def _grid(plane: Plane, count: int, step_mm: Array, origin_mm: Array) -> Grid:
    affine = np.eye(4)
    affine[:3] = np.column_stack([step_mm, *plane.steps_mm, origin_mm])
    return Grid((count, *plane.size), affine)


def _read(
    stack: Stack, scales: list[tuple[float, float]], knots: Array, dtype: type[np.generic]
) -> Array:
    """Each measured slice in its row, as it is, and straight lines between them."""
    array: Array | None = None
    row_of = {i: row for row, place in zip(knots, stack.places, strict=True) for i in place}
    filled_by: dict[int, Frame] = {}
    for index, stored in stored_values(stack.frames):
        if array is None:  # Only now is it known that a file holds images of the size it states.
            array = np.empty((knots[-1] + 1, *stack.plane.size), dtype)
        frame, row, (slope, intercept) = stack.frames[index], row_of[index], scales[index]
        if max(slope, abs(intercept)) > _LARGEST_VALUE:
            raise frame.invalid("RescaleSlope", "or its intercept is impossibly large")
        values = stored.astype(np.float32)
        if slope != 1:
            values *= np.float32(slope)
        values += np.float32(intercept)
        if dtype is np.int16:
            np.clip(values, *_HU_RANGE, out=values)
            if frame in stack.other_fields:
                values = _in_stacks_field(values, stack, index)
            np.rint(values, out=values)
        if row not in filled_by:
            array[row], filled_by[row] = values, frame
        elif not np.array_equal(array[row], values):
            raise RefusalError(
                f"{filled_by[row].file.name} and {frame.file.name} are different images at the "
                f"same {tag_name('ImagePositionPatient')} in one series.",
                "Take out the one that does not belong, or export each pass as its own series.",
                "conflict",
            )
    assert array is not None
    for below, above in pairwise(knots):
        for row in range(below + 1, above):
            share = np.float32((row - below) / (above - below))
            array[row] = (1 - share) * array[below] + share * array[above]
    return array


def _in_stacks_field(hu: Array, stack: Stack, index: int) -> Array:
    plane, position = stack.other_fields[stack.frames[index]]
    own = Volume(hu[None], _grid(plane, 1, stack.plane.normal, position))
    wanted = _grid(stack.plane, 1, stack.plane.normal, stack.positions_mm[index])
    return np.asarray(resample(own, wanted, LOWEST_HU).array[0])


def _image_number(frame: Frame) -> int | None:
    if frame.count > 1:
        return frame.index + 1
    number = frame.hint("InstanceNumber")
    return None if number is None else int(number)
