"""MIPs from several angles, with the findings ringed, and numbered where that hides nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from photopeak.findings import Analysis
from photopeak.imaging import Array, Grid, Volume, projections, resample, rightwards
from photopeak.pages import as_bytes, windowed
from photopeak.reporting.board import most_important

BLACK_AT_SUV = 7.0
LETTER_MM = 19.0
"""The height of a finding's number."""
MOST_RINGED = 60
_PIXEL_MM = 3.0
_BODY_SUV = 0.3
_RING_ROOM_MM, _LEAST_RADIUS_MM = 6.0, 11.0
_BEARINGS = np.radians([40, 140, -40, -140, 0, 180, 90, -90])
_REACHES_MM = (0, 16, 32)


@dataclass(frozen=True)
class Ring:
    """In mm from the picture's top left."""

    centre: tuple[float, float]
    radii: tuple[float, float]
    number_at: tuple[float, float] | None
    """The middle of its number. None where no room is left for it."""


@dataclass(frozen=True)
class RingedMip:
    """The PET from one angle."""

    picture: Array
    """From 0 for black to 1 for white."""
    rings: dict[int, Ring]
    """Of the most important findings, by id."""
    top_mm: float
    """The z of the picture's upper edge."""

    @property
    def size_mm(self) -> tuple[float, float]:
        height, width = self.picture.shape
        return width * _PIXEL_MM, height * _PIXEL_MM


def mips_of(analysis: Analysis, angles_degrees: Sequence[int]) -> list[RingedMip]:
    """One for each angle. At 0 the patient faces the viewer."""
    pet = analysis.study.pet
    low, high = _body_bounds_mm(pet)
    grid = Grid.axial(low, high, _PIXEL_MM)
    fronts = sorted({angle % 180 for angle in angles_degrees})  # From behind is a mirror image.
    darkness = Volume(as_bytes(windowed(resample(pet, grid).array, 0, BLACK_AT_SUV)), grid)
    frames = dict(zip(fronts, projections(darkness, fronts), strict=True))
    size_mm = np.array(frames[fronts[0]].shape[::-1]) * _PIXEL_MM
    offsets = {}
    for finding in most_important(analysis.result.listed, MOST_RINGED):
        outline = analysis.outline_of(finding)
        points = [*outline.grid.to_patient(np.argwhere(outline.array)), finding.peak_lps_mm]
        offsets[finding.id] = np.array(points) - (low + high) / 2
    mips = []
    for angle in angles_degrees:
        frame = frames[angle % 180][:, :: 1 if angle < 180 else -1]
        axes = np.column_stack([rightwards(angle), (0, 0, -1)])
        shadows = {number: own @ axes + size_mm / 2 for number, own in offsets.items()}
        picture = 1 - frame / np.float32(255)
        mips.append(RingedMip(picture, _rings(shadows, size_mm), float(grid.bounds_mm[1][2])))
    return mips


def _body_bounds_mm(pet: Volume) -> tuple[Array, Array]:
    section = pet.array.max(axis=0)
    profiles = (pet.array.max(axis=(1, 2)), section.max(axis=1), section.max(axis=0))
    filled = (np.flatnonzero(one >= min(_BODY_SUV, one.max())) for one in profiles)
    return pet.grid.crop(tuple(slice(one[0], one[-1] + 1) for one in filled)).bounds_mm


def _rings(shadows: dict[int, Array], size_mm: Array) -> dict[int, Ring]:
    """Earlier findings choose their numbers' places first."""
    lows, highs = (
        np.array([end(points, axis=0) for points in shadows.values()]).reshape(-1, 2)
        for end in (np.min, np.max)
    )
    centres = (lows + highs) / 2
    radii = np.maximum(1.15 * (highs - lows) / 2 + _RING_ROOM_MM, _LEAST_RADIUS_MM)
    directions = np.column_stack([np.cos(_BEARINGS), -np.sin(_BEARINGS)])
    taken = np.zeros((0, 4))  # The middle and the half size of each number so far.
    rings = {}
    for number, centre, radius in zip(shadows, centres, radii, strict=True):
        half = np.array([0.35 * len(str(number)), 0.5]) * LETTER_MM
        places = np.vstack([centre + directions * (radius + half + far) for far in _REACHES_MM])
        is_free = ((places >= half) & (places <= size_mm - half)).all(axis=1)
        is_free &= ~_overlaps(places, half, taken[:, :2], taken[:, 2:])
        is_clear = is_free & ~_overlaps(places, half, centres, (highs - lows) / 2)
        place = next(iter([*places[is_clear], *places[is_free]]), None)
        if place is not None:
            taken = np.vstack([taken, [*place, *half]])
        rings[number] = Ring(_pair(centre), _pair(radius), None if place is None else _pair(place))
    return rings


def _overlaps(places: Array, half: Array, middles: Array, halves: Array) -> Array:
    """For each place, whether a box there meets any of the other boxes."""
    return np.asarray((np.abs(places[:, None] - middles) < half + halves).all(axis=2).any(axis=1))


def _pair(values: Array) -> tuple[float, float]:
    return round(float(values[0]), 1), round(float(values[1]), 1)
