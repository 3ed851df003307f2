"""NIfTI files to and from volumes."""

import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from photopeak.errors import RefusalError
from photopeak.imaging.geometry import Grid, Volume
from photopeak.imaging.limits import check_grid

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_UNREADABLE: tuple[Any, ...] = (
    *(ImageFileError, HeaderDataError, WrapStructError),
    *(OSError, EOFError, ValueError, KeyError, zlib.error, isal_zlib.error),
)
_EXPORT_AGAIN = "Export it again as a 3D .nii or .nii.gz file."


def read_nifti(path: Path) -> Volume:
    """The file's own voxels, in whatever orientation it has."""
    if not path.is_file():
        raise RefusalError(f"There is no file at {path}.", "Check the path.")
    try:
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ImageFileError("it is in another format")
        grid = _grid_of(image, path)
        check_grid(grid, str(path))
        with _opened(path, "rb") as stream:
            array = np.asarray(type(image).from_stream(stream).dataobj).reshape(grid.shape[::-1]).T
            stream.read(1)  # gzip tests its checksum only at the very end
        if array.dtype.kind not in "iuf":
            raise HeaderDataError(f"its voxels are of type {array.dtype}")
    except _UNREADABLE as error:
        raise RefusalError(
            f"{path} is not a readable NIfTI file: {error}.", _EXPORT_AGAIN
        ) from None
    return Volume(array.astype(np.float32) if array.dtype == np.float64 else array, grid)


def is_nifti_name(path: Path) -> bool:
    return path.name.endswith((".nii", ".nii.gz"))


def description_of(path: Path) -> str:
    """Empty for anything that is not a NIfTI file."""
    try:
        header: Any = nibabel.load(path).header
        return str(header["descrip"].item().decode("latin-1"))
    except _UNREADABLE:
        return ""


def write_nifti(volume: Volume, path: Path, description: str = "") -> None:
    affine = _RAS_TO_LPS @ volume.grid.affine[:, _REVERSED_AXES]
    image = nibabel.Nifti1Image(volume.array.T, affine)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    with _opened(path, "wb") as stream:
        stream.write(image.to_bytes())


def _opened(path: Path, mode: str) -> Any:
    """ISA-L is several times as fast as zlib, which took a third of `photopeak suv`."""
    return igzip.open(path, mode, 1) if path.suffix == ".gz" else path.open(mode)


def _grid_of(image: nibabel.Nifti1Image, path: Path) -> Grid:
    if len(image.shape) < 3 or min(image.shape[:3]) < 2 or np.prod(image.shape[3:]) != 1:
        raise RefusalError(f"{path} has the shape {image.shape}, not one volume.", _EXPORT_AGAIN)
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise RefusalError(
            f"{path} states no orientation (sform and qform are unset), so left could be right.",
            "Export it again with its orientation.",
        )
    forms = (image.get_sform(coded=True)[0], image.get_qform(coded=True)[0])
    if len({np.linalg.det(form) > 0 for form in forms if form is not None}) > 1:
        raise RefusalError(
            f"{path} states two orientations, its sform and qform, that mirror each other.",
            "Export it again with the true one.",
        )
    affine = _RAS_TO_LPS @ image.affine[:, _REVERSED_AXES]
    affine[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    return Grid(image.shape[2::-1], affine)
