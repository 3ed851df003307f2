"""Patients as MIPs with labels, from a table of pictures."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from photopeak.cohorts.mips.cases import MipCase, MipCohort
from photopeak.errors import RefusalError
from photopeak.identity.verdicts import Recorded
from photopeak.imaging.geometry import Array, Volume
from photopeak.imaging.limits import MAX_EXTENT_MM, VOXEL_SIZES_MM
from photopeak.imaging.mips import flat, mip_of
from photopeak.imaging.options import PLAUSIBLE
from photopeak.tables import Row, is_missing, key_of, read_table

_COLUMNS = {
    "id": ["case"],
    "patient": ["patient id"],
    "image": ["file", "mip"],
    "pixel_width": [],
    "pixel_height": [],
    "sex": ["gender"],
    "age": [],
    "weight": [],
    "scanner": [],
    "diagnosis": [],
    "tumour_mask": ["tumor mask"],
    "lung_mask": [],
}
_UNITS = {"pixel_width": "mm", "pixel_height": "mm", "age": "years", "weight": "kg"}
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F", "o": "O", "other": "O"}


def read_mip_table(path: Path) -> MipCohort:
    """Every row and picture is checked here, before any long work starts."""
    required = ("id", "image", "pixel_width", "pixel_height")
    table = read_table(path, _COLUMNS, required, units=["mm", "cm", "years", "kg", "lb"])
    for name, unit in table.units.items():
        if name in _UNITS and not (key_of(unit) and _UNITS[name].startswith(key_of(unit)[:1])):
            raise RefusalError(f"{path} gives {name} in {unit}.", f"Give it in {_UNITS[name]}.")
    cases: dict[str, MipCase] = {}
    for row in table:
        if not row["id"] or row["id"] in cases:
            raise row.refusal("its id is blank, or is another row's too")
        cases[row["id"]] = _case(row)
    return MipCohort(list(cases.values()))


def _case(row: Row) -> MipCase:
    picture = _picture(row, "image")
    edges = picture.array[:, 0, [0, -1]]
    if np.median(edges) > picture.array.max() / 2 or not picture.array.any():
        raise row.refusal(f"{row['image']} is blank, or is not light on black")
    masks = {name: partial(_mask, row, f"{name}_mask") for name in ("tumour", "lung")}
    masks = {name: read for name, read in masks.items() if not is_missing(row[f"{name}_mask"])}
    for name, read in masks.items():
        if read().grid.shape != picture.grid.shape:
            raise row.refusal(f"its {name} mask and its image differ in size")
    sex = "" if is_missing(row["sex"]) else _SEXES.get(key_of(row["sex"]))
    if sex is None:
        raise row.refusal(f"the sex {row['sex']!r:.40} is not M, F or O")
    return MipCase(
        id=row["id"],
        patient=row["patient"] or row["id"],
        fingerprint=hashlib.sha256(picture.array.tobytes()).hexdigest()[:12],
        recorded=Recorded(
            sex, _number(row, "age", 0, 130), _number(row, "weight", *PLAUSIBLE["weight_kg"])
        ),
        scanner=row["scanner"],
        diagnosis="" if is_missing(row["diagnosis"]) else key_of(row["diagnosis"]),
        views=lambda: [mip_of(_picture(row, "image"))],
        masks=dict(masks),
        image=_path(row, "image"),
    )


def _number(row: Row, name: str, low: float, high: float) -> float | None:
    value = row.number(name)
    if value is not None and not low <= value <= high:
        raise row.refusal(f"{row.table.heading(name)} is {value:g}, outside {low:g} to {high:g}")
    return value


def _path(row: Row, column: str) -> Path:
    return row.table.path.parent / row[column].replace("\\", "/")


def _picture(row: Row, column: str) -> Volume:
    height_mm, width_mm = (_number(row, f"pixel_{s}", *VOXEL_SIZES_MM) for s in ("height", "width"))
    if height_mm is None or width_mm is None:
        raise row.refusal("its pixel size is missing")
    try:
        with Image.open(_path(row, column)) as image:
            if image.width * width_mm > MAX_EXTENT_MM[0] or image.height * height_mm > 2500:
                raise row.refusal(f"at that pixel size, {row[column]} is larger than a patient")
            pixels: Array = np.asarray(image.convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError):
        raise row.refusal(f"{row[column]!r:.200} is missing, or is not a picture") from None
    return flat(pixels, height_mm, width_mm)


def _mask(row: Row, column: str) -> Volume:
    picture = _picture(row, column)
    return picture.with_array(picture.array > 0)
