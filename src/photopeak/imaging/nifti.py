"""NIfTI files to and from volumes."""

import io
import re
from collections.abc import Iterable
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import apply_read_scaling
from nibabel.wrapstruct import WrapStructError

from photopeak.errors import RefusalError
from photopeak.files import Destination
from photopeak.imaging.geometry import Array, Grid, Volume
from photopeak.imaging.limits import VOXEL_SIZES_MM, check_grid, refusing_too_little_memory

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
"""By the low three bits of xyzt_units: metres and microns. Anything else is taken for mm."""
_HEADER_KINDS: tuple[Any, ...] = (nibabel.Nifti1Header, nibabel.Nifti2Header)
_SAME_SIZE = 0.005
_ENDING = re.compile(r"\.(nii|hdr|img)(\.gz)?$", re.IGNORECASE)
_GZIP_START = b"\x1f\x8b"
_GZIP_BEST_RATIO = 1032
_CHUNK_BYTES = 2**22
_UNREADABLE: tuple[Any, ...] = (
    *(HeaderDataError, WrapStructError),
    *(OSError, EOFError, ValueError, isal_zlib.error),
)
_EXPORT_AGAIN = "Export it again as a 3D .nii or .nii.gz file."


def is_nifti_name(path: Path) -> bool:
    """Whether it ends in .nii or .nii.gz, in any case, and so can be written."""
    return _kind_of(path) == "nii"


def is_nifti(path: Path) -> bool:
    """Whether this is a file named as NIfTI is: .nii, or either half of a .hdr and .img pair."""
    kind = _kind_of(path)
    return bool(kind) and path.is_file() and (kind == "nii" or _other_half(path) is not None)


def nifti_files(paths: Iterable[Path]) -> list[Path]:
    """One path for each image, sorted, without the ._ files that macOS leaves."""
    images = (path for path in paths if is_nifti(path) and not path.name.startswith("._"))
    return sorted(path for path in images if _kind_of(path) != "img")


def nifti_stem(path: Path) -> str:
    """The name without its NIfTI ending."""
    return _ENDING.sub("", path.name)


def read_nifti(path: Path, repairs: list[str] | None = None) -> Volume:
    """The file's own voxels, in whatever orientation it has. What is mended goes in `repairs`."""
    if not path.is_file():
        cause = f"{path} is a folder." if path.is_dir() else f"There is no file at {path}."
        raise RefusalError(cause, "Give the path of a NIfTI file.", "missing")
    try:
        header, voxels = _header_of(path)
        grid = _grid_of(header, path, [] if repairs is None else repairs)
        check_grid(grid, str(path))
        with refusing_too_little_memory(str(path)):
            return Volume(_array_of(header, voxels, grid.shape), grid)
    except _UNREADABLE as error:
        if getattr(error, "errno", None):
            cause = f"{path} cannot be opened: {getattr(error, 'strerror', '')}."
            raise RefusalError(cause, "Check its permissions and disk.", "unavailable") from None
        raise RefusalError(
            f"{path} is not a readable NIfTI file: {error}.", _EXPORT_AGAIN, "damaged"
        ) from None


def description_of(path: Path) -> str:
    """The header's `descrip`; empty for anything that is not a NIfTI file."""
    try:
        return str(_header_of(path)[0]["descrip"].item().decode("latin-1"))
    except _UNREADABLE:
        return ""


def write_nifti(volume: Volume, path: Path, description: str = "") -> None:
    affine = _RAS_TO_LPS @ volume.grid.affine[:, _REVERSED_AXES]
    image = nibabel.Nifti1Image(volume.array.T, affine)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    # ISA-L is several times as fast as zlib.
    with igzip.open(path, "wb", 1) if path.suffix.lower() == ".gz" else path.open("wb") as stream:
        image.to_stream(stream)


def save_volume(volume: Volume, path: Path, description: str) -> None:
    """Writes a command's one output. `description` should name the study that it is of."""
    if not is_nifti_name(path):
        advice = "End {field} with .nii.gz or .nii."
        raise RefusalError(f"{path} is not a NIfTI name.", advice, field="out")
    destination = Destination(
        path.parent, path.name, description, lambda: description_of(path) == description
    )
    with destination.staged() as stage:
        write_nifti(volume, stage / path.name, description)


def _kind_of(path: Path) -> str:
    ending = _ENDING.search(path.name)
    return ending[1].lower() if ending else ""


def _other_half(path: Path) -> Path | None:
    wanted = ({"hdr": "img", "img": "hdr"}.get(_kind_of(path)), nifti_stem(path))
    siblings = sorted(path.parent.iterdir())
    return next((one for one in siblings if (_kind_of(one), nifti_stem(one)) == wanted), None)


def _is_gzip(path: Path) -> bool:
    """By content, since browsers unpack a download and keep its name."""
    with path.open("rb") as stream:
        return stream.read(2) == _GZIP_START


def _opened(path: Path) -> Any:
    return igzip.open(path, "rb") if _is_gzip(path) else path.open("rb")


def _header_of(path: Path) -> tuple[Any, Path]:
    """The header, and the file with the voxels. nibabel's checks would mend it in silence."""
    source = (_other_half(path) if _kind_of(path) == "img" else None) or path
    with _opened(source) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in _HEADER_KINDS:
        if kind.may_contain_header(start):
            header: Any = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] == kind.single_magic:
                # The standard's reading of an offset that lies inside the header.
                header["vox_offset"] = max(header["vox_offset"], kind.single_vox_offset)
                return header, source
            if voxels := _other_half(source):
                return header, voxels
            raise ValueError("it is only a header, and its .img file is not beside it")
    if nibabel.AnalyzeHeader.may_contain_header(start):
        raise ValueError("it is in the older Analyze format, which does not say which side is left")
    raise ValueError("it does not begin with a NIfTI header")


def _array_of(header: Any, path: Path, shape: tuple[int, ...]) -> Array:
    try:
        dtype, offset = header.get_data_dtype(), header.get_data_offset()
    except (KeyError, OverflowError):
        raise ValueError("its datatype or vox_offset is garbled") from None
    if dtype.kind not in "iuf":
        raise ValueError(f"its voxels are not plain numbers (datatype {header['datatype']})")
    promised = prod(shape) * dtype.itemsize
    held = _unpacked_size(path, offset + promised) - offset
    if held < promised:
        raise ValueError(
            f"its dim and datatype promise {promised:,} bytes of voxels, and it holds "
            f"{max(held, 0):,}"
        )
    if promised != held == prod(shape) * int(header["bitpix"]) // 8:
        raise ValueError(f"its datatype is {dtype.name}, but its size fits its bitpix instead")
    array = np.empty(shape, dtype)
    with _opened(path) as stream:
        stream.seek(offset)
        content = array.reshape(-1).view(np.uint8)
        for start in range(0, promised, _CHUNK_BYTES):
            chunk = content[start : start + _CHUNK_BYTES]
            if stream.readinto(chunk) < len(chunk):
                raise EOFError("it ends before its last voxel")
        stream.seek(0, io.SEEK_END)  # gzip tests its checksum only at the very end
    slope, intercept = (float(header[key]) for key in ("scl_slope", "scl_inter"))
    if slope and np.isfinite(slope):
        array = apply_read_scaling(array, slope, intercept if np.isfinite(intercept) else 0.0)
    native = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        return array.astype(native, copy=False)


def _unpacked_size(path: Path, expected: int) -> int:
    """Found without holding the content. A gzip ends with its size, which saves counting."""
    size = path.stat().st_size
    if not _is_gzip(path):
        return size
    with path.open("rb") as stream:
        stream.seek(-4, io.SEEK_END)
        is_as_expected = int.from_bytes(stream.read(), "little") == expected % 2**32
    if is_as_expected and expected <= _GZIP_BEST_RATIO * size:
        return expected
    with _opened(path) as stream:
        return sum(map(len, iter(lambda: stream.read(_CHUNK_BYTES), b"")))


def _grid_of(header: Any, path: Path, repairs: list[str]) -> Grid:
    shape = tuple(int(size) for size in header["dim"][1 : max(header["dim"][0], 0) + 1])
    if len(shape) < 3 or min(shape[:3]) < 2 or max(shape[3:], default=1) > 1:
        raise RefusalError(
            f"{path} has the shape {shape}, not one volume.", _EXPORT_AGAIN, "not_applicable"
        )
    affine = _RAS_TO_LPS @ _affine_of(header, path, repairs)[:, _REVERSED_AXES]
    scale = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    sizes, (smallest, largest) = _sizes(affine), VOXEL_SIZES_MM
    # The possible sizes span less than a factor of 1000, so only one unit can be meant.
    if scale != 1 and sizes.min() >= smallest and sizes.max() <= largest:
        repairs.append(f"{path.name}: its xyzt_units would make impossible voxels; read as mm.")
    else:
        affine[:3] *= scale
    return Grid(shape[2::-1], affine)


def _affine_of(header: Any, path: Path, repairs: list[str]) -> Array:
    """The sform, or else the qform, once the header's other descriptions agree with it."""
    pixdim = header["pixdim"][1:4].astype(float)
    has_sizes = bool(np.isfinite(pixdim).all() and pixdim.min() > 0)
    sform = _invertible(header.get_sform()) if header["sform_code"] > 0 else None
    qform = None
    if header["qform_code"] > 0 and has_sizes:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        with suppress(ValueError):
            qform = _invertible(header.get_qform())
    if sform is None:
        if qform is None:
            raise RefusalError(
                f"{path} states no orientation and voxel size: its sform, and its qform with "
                "pixdim, are unset or impossible. So left could be right.",
                "Export it again with its orientation.",
                "missing",
            )
        if header["sform_code"] > 0:
            repairs.append(f"{path.name}: its sform is impossible; its qform was used.")
        return qform

    def conflict(how: str) -> RefusalError:
        return RefusalError(
            f"{path} contradicts itself: {how}.",
            "Convert it from DICOM again, or set the wrong one to the right one's values.",
            "conflict",
        )

    sizes, axes = _sizes(sform), sform[:3, :3]
    # Under a gantry tilt, some writers give the gap across the slices and others the step.
    gaps = 1 / np.linalg.norm(np.linalg.inv(axes), axis=1)
    fits = (pixdim >= gaps * (1 - _SAME_SIZE)) & (pixdim <= sizes * (1 + _SAME_SIZE))
    is_default = qform is None and (pixdim == 1).all()
    if has_sizes and not is_default and not fits.all():
        shown = [" x ".join(f"{size:.4g}" for size in one) for one in (sizes, pixdim)]
        other = "pixdim" if qform is None else "qform (pixdim)"
        raise conflict(f"its sform gives voxels of {shown[0]}, and its {other} of {shown[1]}")
    if qform is None:
        return sform
    cosines = (axes * qform[:3, :3]).sum(axis=0) / sizes / pixdim
    if cosines.min() < 0.7:
        raise conflict("its sform and qform mirror each other, or run along other axes")
    corners = np.array([[*corner, 1] for corner in np.ndindex(2, 2, 2)]) * [*header["dim"][1:4], 1]
    apart = np.linalg.norm(corners @ (sform - qform).T, axis=1).max()
    is_sheared = not np.allclose(gaps, sizes, rtol=1e-6)  # which no qform can express
    # A quaternion in single precision is good to about a thousandth of the image's extent.
    if not is_sheared and apart > sizes.min() / 2 + 0.002 * (sizes * header["dim"][1:4]).max():
        how = f"its sform and qform place it up to {apart:.3g} mm apart"
        if header["sform_code"] == header["qform_code"]:
            raise conflict(f"{how}, in what their codes call one space")
        repairs.append(f"{path.name}: {how}, as after a registration; the sform was used.")
    return sform


def _invertible(affine: Array) -> Array | None:
    return affine if np.isfinite(affine).all() and np.linalg.det(affine) else None


def _sizes(affine: Array) -> Array:
    return np.asarray(np.linalg.norm(affine[:3, :3], axis=0))
