"""Masks that are arrays of labels: NIfTI, NRRD with 3D Slicer's segments, and MetaImage."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from scipy import ndimage

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.limits import check_grid, check_voxel_count, refusing_too_little_memory
from photopeak.imaging.nifti import is_nifti, nifti_stem, read_nifti
from photopeak.imaging.rois import Drawn, Roi, check_roi_count

Names = Mapping[tuple[int, int], str]
"""By layer and value."""

_NRRD, _META_IMAGE = (".nrrd", ".nhdr"), (".mha", ".mhd")
_ENDING = re.compile(r"(\.seg)?\.(nrrd|nhdr|mha|mhd|dcm)$", re.IGNORECASE)
_ROUNDING = 0.02
"""How far from a whole number a label may be, as after a NIfTI's scaling."""
_HIGHEST_BOXED = 2**16
"""`find_objects` makes room for every number up to the highest."""
_LONGEST_LINE = 2**20
_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
# fmt: off
_META_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4",
    "DOUBLE": "f8",
}
# fmt: on


def is_label_map(path: Path) -> bool:
    """Whether this is a file that is named as one of these formats is."""
    return is_nifti(path) or (path.suffix.lower() in (*_NRRD, *_META_IMAGE) and path.is_file())


def mask_stem(path: Path) -> str:
    """A mask's name, without the endings of any format."""
    return _ENDING.sub("", nifti_stem(path))


def read_label_map(path: Path, repairs: list[str]) -> tuple[list[Roi], Grid]:
    """Its structures, and the grid that they were drawn on. What is mended goes in `repairs`."""
    names: Names = {}
    if is_nifti(path):
        layers = [read_nifti(path, repairs)]
    else:
        with _reading(path) as stream:
            is_nrrd = path.suffix.lower() in _NRRD
            layers, names = _nrrd(path, stream) if is_nrrd else ([_meta_image(path, stream)], {})
    return rois_of(layers, names, repairs), layers[0].grid


def rois_of(layers: Sequence[Volume], names: Names, repairs: list[str]) -> list[Roi]:
    """Each keeps its value as its label, unless two layers share one: then they count from 1."""
    boxed = [_boxed(layer.with_array(_labels(layer.array, repairs))) for layer in layers]
    found = dict(names)
    for layer, own in enumerate(boxed):
        found |= {(layer, value): names.get((layer, value), "") for value in own}
    check_roi_count(len(found))
    are_distinct = len({value for _, value in found}) == len(found)
    return [
        Roi(value if are_distinct else number, name, partial(_drawn, boxed[layer], value))
        for number, ((layer, value), name) in enumerate(found.items(), 1)
    ]


def _boxed(labels: Volume) -> dict[int, Volume]:
    """For each value, the labels in a box that holds it all."""
    if labels.array.max() > _HIGHEST_BOXED:
        values = np.unique(labels.array[labels.array > 0])
        return dict.fromkeys(values.tolist(), labels)
    boxes = enumerate(ndimage.find_objects(labels.array), 1)
    return {value: labels.crop(box) for value, box in boxes if box}


def _drawn(boxed: Mapping[int, Volume], value: int) -> Drawn | None:
    labels = boxed.get(value)
    return Drawn.of(labels.with_array(labels.array == value)) if labels else None


def _labels(values: Array, repairs: list[str]) -> Array:
    is_whole = True
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), 0, values)
        drawn = values[values != 0].clip(-1, 2**32)
        is_whole = bool((np.abs(drawn - drawn.round()) < _ROUNDING).all())
    low, high = float(values.min()), float(values.max())
    if low < -_ROUNDING or high >= (2**32 if is_whole else 1 + _ROUNDING):
        raise RefusalError(
            f"The mask's values, from {low:.4g} to {high:.4g}, are not labels.",
            "Give {field} whole numbers from 0, or probabilities. Check that it is not an image, "
            "and resample labels by nearest neighbour.",
            "invalid",
            "mask",
        )
    if not is_whole:
        repairs.append("The mask holds fractions from 0 to 1; those from 0.5 were taken as inside.")
        return (values >= 0.5).astype(np.uint8)
    whole = values.round() if values.dtype.kind == "f" else values
    return whole.astype(np.min_scalar_type(round(high)), copy=False)


@contextmanager
def _reading(path: Path) -> Iterator[IO[bytes]]:
    from nrrd.errors import NRRDError

    try:
        with refusing_too_little_memory(path.name), path.open("rb") as stream:
            yield stream
    except (NRRDError, OSError, ValueError, LookupError, StopIteration, zlib.error) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "it is empty"
        raise RefusalError(
            f"{path} cannot be read as a mask: {fault.rstrip('.'):.200}.",
            "Export it again, with its origin, spacing and directions.",
            "unavailable" if isinstance(error, PermissionError) else "damaged",
            "mask",
        ) from None


def _lines(stream: IO[bytes]) -> Iterator[str]:
    """They leave the stream just after the last one that was taken."""
    lines = iter(partial(stream.readline, _LONGEST_LINE), b"")
    return (line.decode(errors="replace") for line in lines)


def _grid(path: Path, sizes: Sequence[int], steps_mm: Array, origin_mm: Array) -> Grid:
    """From a size and an LPS step for each axis, the fastest first."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([*steps_mm[::-1], origin_mm])
    grid = Grid(tuple(map(int, sizes[::-1])), affine)
    check_grid(grid, str(path))
    return grid


def _nrrd(path: Path, stream: IO[bytes]) -> tuple[list[Volume], Names]:
    """Slicer puts segments that overlap in layers, along an axis with no direction."""
    import nrrd

    header = nrrd.read_header(_lines(stream))  # Given bytes, it drops the accents from names.
    check_voxel_count(tuple(map(int, header["sizes"])), str(path))
    space = header["space"].lower()
    signs = _TO_LPS.get("".join(word[0] for word in space.split("-")) if "-" in space else space)
    if signs is None:
        raise ValueError(f"its space is {space}, which does not say which side is left")
    steps = np.asarray(header["space directions"], float)
    is_spatial = np.isfinite(steps).all(axis=1)
    if is_spatial.sum() != 3:
        raise ValueError("it is not a volume")
    origin_mm = header["space origin"] * signs
    grid = _grid(path, header["sizes"][is_spatial], steps[is_spatial] * signs, origin_mm)
    array = nrrd.read_data(header, stream, str(path))
    array = array.transpose(*np.flatnonzero(~is_spatial), *np.flatnonzero(is_spatial)[::-1])
    layers, names = [Volume(one, grid) for one in array.reshape(-1, *grid.shape)], {}
    for segment in filter(None, (re.fullmatch(r"Segment(\d+)_Name", key) for key in header)):
        # Before version 4.11, each segment had a layer of its own.
        layer = int(header.get(f"Segment{segment[1]}_Layer", segment[1] if layers[1:] else 0))
        value = int(header.get(f"Segment{segment[1]}_LabelValue", 1))
        if prod(grid.shape) == 1:  # Slicer's way to store no voxels.
            layer = 0
        if not (0 <= layer < len(layers) and value > 0):
            raise ValueError(f"segment {segment[1]} has an impossible layer or label")
        names[layer, value] = header[segment[0]]
    return layers, names


def _meta_image(path: Path, stream: IO[bytes]) -> Volume:
    header = {}
    for line in _lines(stream):
        key, _, value = (part.strip() for part in line.partition("="))
        header[key] = value
        if key == "ElementDataFile":
            break

    def first(*keys: str) -> str:
        return next((header[key] for key in keys if key in header), None) or header[keys[0]]

    def is_set(*keys: str) -> bool:
        return any(header.get(key, "").lower() in ("true", "1") for key in keys)

    sizes = [int(size) for size in header["DimSize"].split()]
    if len(sizes) != 3 or header.get("ElementNumberOfChannels", "1") != "1":
        raise ValueError("it is not one volume")
    header.setdefault("Orientation", "1 0 0 0 1 0 0 0 1")
    directions, spacing_mm, origin_mm = (
        np.array(first(*keys).split(), float)
        for keys in (
            ("TransformMatrix", "Rotation", "Orientation"),
            ("ElementSpacing", "ElementSize"),
            ("Offset", "Position", "Origin"),
        )
    )
    grid = _grid(path, sizes, directions.reshape(3, 3) * spacing_mm[:, None], origin_mm)
    order = ">" if is_set("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    dtype = np.dtype(order + _META_TYPES[header["ElementType"].removeprefix("MET_")])
    source, size = header["ElementDataFile"], prod(sizes) * dtype.itemsize
    content = stream.read() if source.upper() == "LOCAL" else (path.parent / source).read_bytes()
    if is_set("CompressedData"):
        content = zlib.decompressobj().decompress(content, size + 1)
    if len(content) != size:
        raise ValueError(f"its header promises {size:,} bytes of voxels, not {len(content):,}")
    return Volume(np.frombuffer(content, dtype).reshape(grid.shape), grid)
