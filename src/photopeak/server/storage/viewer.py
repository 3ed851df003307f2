"""A result's images, stored so that any slice can be read at once, and drawn on."""

import base64
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from photopeak.findings import Analysis, Canvas, Outline, Result, Review, automatic_outlines
from photopeak.follow_up import Timepoint
from photopeak.imaging import (
    Array,
    Grid,
    PetStudy,
    Slices,
    Volume,
    projections,
    resample,
    resample_labels,
    rightwards,
    rings,
)
from photopeak.records import Record
from photopeak.reporting import chest_centre_of
from photopeak.server.storage.store import flush

FOLDER, _MIPS = "viewer", "mip.npy"
MIP_STEP_DEGREES = 15
_MIP_PIXEL_MM = 3.0
_LEAST_SUMMIT_SUV = 0.8
_HU_OFFSET = 1024
"""Added to the stored CT, so that what lies outside it, which resamples as 0, is air."""

Plane = Literal["axial", "coronal", "sagittal"]
Point = tuple[float, float, float]
_NORMAL = {"axial": 2, "coronal": 1, "sagittal": 0}


class Layer(Record):
    """Placed in mm. Rightwards is x, or y if sagittal; downwards is -z, or y if axial."""

    rows: int
    columns: int
    left_mm: float
    top_mm: float
    width_mm: float
    height_mm: float
    type: Literal["int16", "float32"]
    values: str
    """Base64 of little-endian numbers, row by row: HU for CT, and SUV for PET."""


class Slice(Record):
    ct: Layer
    pet: Layer
    outlines: dict[int, list[list[tuple[float, float]]]]
    """For each finding, closed rings of (rightwards, downwards) in mm."""
    pet_image: int | None
    ct_image: int | None
    """The instance numbers of the source images, for an axial slice."""


class Extent(Record):
    """Of the PET, in LPS."""

    low_mm: Point
    high_mm: Point
    spacing_mm: Point
    chest_centre_mm: Point
    """The middle of the body, if it holds no lungs."""


class _Index(Record):
    format_version: Literal[1] = 1
    affines: dict[str, list[list[float]]]
    outlines: dict[int, Outline]
    pet_slices: Slices | None
    ct_slices: Slices | None
    sul_per_suv: float | None


def save_images(study: PetStudy, folder: Path) -> dict[str, Grid]:
    """The grid of each that it has saved. It needs no result, so it can run beside the analysis."""
    assert study.ct  # The server analyses no PET without one.
    (folder := folder / FOLDER).mkdir(parents=True)
    pet, ct = study.pet.upright(), study.ct.upright()
    np.save(folder / "pet.npy", np.ascontiguousarray(pet.array))
    np.save(folder / "ct.npy", np.add(ct.array, _HU_OFFSET, order="C"))
    flush(folder)
    return {"pet": pet.grid, "ct": ct.grid}


def save_viewer(analysis: Analysis, folder: Path, grids: dict[str, Grid] | None = None) -> None:
    """`grids` is what `save_images` gave, if that has been done."""
    grids = grids or save_images(analysis.study, folder)
    study, folder, organs = analysis.study, folder / FOLDER, analysis.organs
    np.save(folder / "organs.npy", np.ascontiguousarray(organs.array))
    index = _Index(
        affines={
            name: one.affine.tolist() for name, one in (grids | {"organs": organs.grid}).items()
        },
        outlines=automatic_outlines(analysis.labels, [one.id for one in analysis.result.findings]),
        pet_slices=study.pet_slices,
        ct_slices=study.ct_slices,
        sul_per_suv=study.suv.sul_per_suv,
    )
    (folder / "index.json").write_text(index.model_dump_json(), "utf-8")


def save_mips(study: PetStudy, folder: Path) -> None:
    (folder / FOLDER).mkdir()
    np.save(folder / FOLDER / _MIPS, _half_turn(study.pet.upright()))


@dataclass(frozen=True, eq=False)
class Viewer:
    canvas: Canvas
    ct: Volume
    mip_path: Path
    extent: Extent
    _last: list[tuple[Result, Review, Timepoint]] = field(default_factory=list)

    def timepoint(self, automatic: Result, review: Review) -> Timepoint:
        """The study as a review leaves it. The last is kept, since every slice needs its labels."""
        canvas, made = self.canvas, None
        for result, decided, last in self._last[:]:
            if result is automatic and decided is review:
                return last
            if canvas.claims(decided) == canvas.claims(review):  # What it has worked out holds.
                made = replace(last, result=automatic.after(review))
        made = made or Timepoint(
            automatic.after(review), canvas.pet, canvas.labels(review), canvas.organs
        )
        self._last[:] = [(automatic, review, made)]
        return made

    @property
    def ct_in_hu(self) -> Volume:
        return self.ct.with_array(self.ct.array - _HU_OFFSET)

    def slice(self, plane: Plane, at_mm: float, labels: Volume) -> Slice:
        axis, canvas = _NORMAL[plane], self.canvas
        ct_grid, pet_grid = (_slice_grid(v.grid, axis, at_mm) for v in (self.ct, canvas.pet))
        hu = resample_labels(_slab(self.ct, ct_grid), ct_grid).array - _HU_OFFSET
        suv = resample(_slab(canvas.pet, pet_grid), pet_grid).array
        pet = _layer(_flat(suv, axis).astype("<f4"), pet_grid, axis)
        ids = _flat(resample_labels(labels, pet_grid).array, axis)
        pixel_mm = np.array([pet.width_mm / pet.columns, pet.height_mm / pet.rows])
        corner_mm, middle_mm = (pet.left_mm, pet.top_mm), np.mean(pet_grid.bounds_mm, axis=0)
        pet_image, ct_image = (
            slices.number_at(middle_mm) if slices and plane == "axial" else None
            for slices in (canvas.pet_slices, canvas.ct_slices)
        )
        return Slice(
            ct=_layer(_flat(hu, axis).astype("<i2"), ct_grid, axis),
            pet=pet,
            outlines={
                number: [
                    ((ring[:, ::-1] + 0.5) * pixel_mm + corner_mm).round(2).tolist()
                    for ring in rings(ids == number)
                ]
                for number in np.unique(ids[ids > 0]).tolist()
            },
            pet_image=pet_image,
            ct_image=ct_image,
        )

    def mip(self, degrees: int) -> Layer:
        """Rightwards is measured from the axis of rotation, in the middle of the PET."""
        is_mirrored, frame = divmod(degrees % 360 // MIP_STEP_DEGREES, len(self._mips))
        picture = self._mips[frame, :, :: -1 if is_mirrored else 1].astype("<f4")
        pet = self.canvas.pet
        top_mm = _mip_grid(pet).bounds_mm[1][2]
        height_mm, width_mm = np.multiply(picture.shape, _MIP_PIXEL_MM)
        # Resampling has blunted each peak, and the value under the mouse must be the table's.
        points = pet.grid.to_patient(self._summits)
        across_mm = (points - np.mean(pet.grid.bounds_mm, axis=0)) @ rightwards(degrees)
        pixels = np.column_stack([top_mm - points[:, 2], across_mm + width_mm / 2]) // _MIP_PIXEL_MM
        is_shown = ((pixels >= 0) & (pixels < picture.shape)).all(axis=1)
        values = pet.array[tuple(self._summits[is_shown].T)]
        np.maximum.at(picture, tuple(pixels[is_shown].astype(int).T), values)
        return _placed(picture, (-width_mm / 2, -top_mm), (width_mm, height_mm))

    @cached_property
    def _mips(self) -> Array:
        """They are saved after the result is listed, and a reader may be quicker."""
        if not self.mip_path.exists():
            return _half_turn(self.canvas.pet)
        return np.asarray(np.load(self.mip_path, mmap_mode="r"))

    @cached_property
    def _summits(self) -> Array:
        """The PET's voxels that none of their six neighbours exceeds."""
        suv = self.canvas.pet.array
        voxels = np.argwhere(suv >= _LEAST_SUMMIT_SUV)
        for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
            neighbours = np.clip(voxels + step, 0, np.array(suv.shape) - 1)
            voxels = voxels[suv[tuple(voxels.T)] >= suv[tuple(neighbours.T)]]
        return voxels

    def hottest_behind(self, degrees: int, rightwards_mm: float, z_mm: float) -> Point:
        """The voxel that a point of the MIP shows."""
        pet = self.canvas.pet
        low, high = pet.grid.bounds_mm
        start = np.array([*(low + high)[:2] / 2, z_mm]) + rightwards_mm * rightwards(degrees)
        reach_mm = np.hypot(*(high - low)[:2]) / 2
        ray = start + np.arange(-reach_mm, reach_mm)[:, None] * rightwards(degrees + 90)
        voxels = np.clip(np.rint(pet.grid.to_index(ray)), 0, np.array(pet.grid.shape) - 1)
        hottest = voxels[pet.array[tuple(voxels.astype(int).T)].argmax()]
        return tuple(pet.grid.to_patient(hottest).tolist())


@lru_cache(maxsize=16)
def open_viewer(version_folder: Path) -> Viewer:
    """The arrays are mapped, not read. Clear the cache to let go of files that were deleted."""
    folder = version_folder / FOLDER
    index = _Index.model_validate_json((folder / "index.json").read_bytes())
    arrays = {
        name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in index.affines
    }
    pet, ct, organs = (
        Volume(arrays[name], Grid(arrays[name].shape, np.array(index.affines[name])))
        for name in ("pet", "ct", "organs")
    )
    low, high = pet.grid.bounds_mm
    extent = Extent(
        low_mm=low.tolist(),
        high_mm=high.tolist(),
        spacing_mm=pet.grid.spacing_mm[::-1].tolist(),
        chest_centre_mm=chest_centre_of(organs).tolist(),
    )

    def read_ct() -> Volume:
        return organs.with_array(resample(ct, organs.grid).array - _HU_OFFSET)

    canvas = Canvas(
        pet, organs, index.outlines, index.pet_slices, index.ct_slices, index.sul_per_suv, read_ct
    )
    return Viewer(canvas, ct, folder / _MIPS, extent)


def _half_turn(pet: Volume) -> Array:
    angles = range(0, 180, MIP_STEP_DEGREES)
    return np.stack(list(projections(resample(pet, _mip_grid(pet)), angles)))


def _mip_grid(pet: Volume) -> Grid:
    return Grid.axial(*pet.grid.bounds_mm, _MIP_PIXEL_MM)


def _slice_grid(upright: Grid, axis: int, at_mm: float) -> Grid:
    """One voxel thick. Unless the volume is oblique, its pixels are the volume's own."""
    (low, high), spacing = upright.bounds_mm, upright.spacing_mm[::-1]
    low[axis], high[axis] = at_mm - spacing[axis] / 2, at_mm + spacing[axis] / 2
    return Grid.axial(low, high, spacing)


def _slab(volume: Volume, grid: Grid) -> Volume:
    return volume.crop(volume.grid.box(*grid.bounds_mm))


def _flat(array: Array, axis: int) -> Array:
    """With the head or the front at the top."""
    return array[::-1].squeeze(2 - axis)


def _layer(picture: Array, grid: Grid, axis: int) -> Layer:
    low, high = grid.bounds_mm
    across, down = (one for one in range(3) if one != axis)
    top_mm = low[down] if down == 1 else -high[down]
    return _placed(picture, (low[across], top_mm), tuple((high - low)[[across, down]]))


def _placed(picture: Array, corner_mm: tuple[float, ...], size_mm: tuple[float, ...]) -> Layer:
    return Layer(
        rows=picture.shape[0],
        columns=picture.shape[1],
        left_mm=corner_mm[0],
        top_mm=corner_mm[1],
        width_mm=size_mm[0],
        height_mm=size_mm[1],
        type="float32" if picture.dtype.kind == "f" else "int16",
        values=base64.b64encode(picture.tobytes()).decode(),
    )
