"""How a PET was made, and the filter that makes one scanner's images like another's."""

from typing import Self

import numpy as np

from photopeak.imaging.dicom.header import Header
from photopeak.imaging.geometry import Array, Volume
from photopeak.imaging.options import ReadOptions
from photopeak.imaging.study import PetStudy
from photopeak.imaging.suv.inputs import Inputs
from photopeak.imaging.suv.vendors import PrivateTag
from photopeak.records import Record

_FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
_GE_FILTERS = (
    PrivateTag("post_filt_parm", 0x0009, 0xBB),
    PrivateTag("ir_z_filter_ratio", 0x0009, 0xDC),
)


class Acquisition(Record):
    """What judges a PET's quality, beside its scanner, reconstruction and uptake time."""

    voxel_mm: tuple[float, float, float]
    """Left to right, front to back, and head to foot."""
    filter: str = ""
    """The scanner's own, as its header gives it. Empty where it does not."""
    dose_mbq: float | None = None
    """At injection."""

    @classmethod
    def of(cls, study: PetStudy) -> Self:
        frames = study.pet_frames[:1]
        used = [float(one.value) for one in study.suv.inputs if one.name == "Injected dose"]
        recorded = Inputs(frames, ReadOptions()).recorded("dose_mbq") if frames else None
        return cls(
            voxel_mm=tuple(study.pet.upright().grid.spacing_mm[::-1].round(4)),
            filter=_filter(frames[0]) if frames else "",
            dose_mbq=used[0] if used else recorded,
        )


def _filter(header: Header) -> str:
    """GE keeps its filters in private tags, whose names stand here with their values."""
    values = ((tag.name, tag.binary(header)) for tag in _GE_FILTERS)
    private = ", ".join(f"{name} {value:.3g}" for name, value in values if value)
    return header.label("ConvolutionKernel") or private


def smoothed(pet: Volume, fwhm_mm: float) -> Volume:
    """After a 3D Gaussian of this full width at half maximum. The total activity is kept."""
    from scipy import ndimage

    array = pet.array
    for axis, sigma in enumerate(fwhm_mm / _FWHM_PER_SIGMA / pet.grid.spacing_mm):
        array = ndimage.correlate1d(array, _kernel(sigma), axis, np.float32, mode="reflect")
    return pet.with_array(array)


def _kernel(sigma: float) -> Array:
    """A Gaussian with this spread in voxels. Merely sampled, a narrow one would blur too little."""
    squares = np.arange(-(reach := int(4 * sigma) + 1), reach + 1) ** 2
    widths = np.linspace(max(sigma, 0.1), sigma + 0.3, 1000)
    kernels = np.exp(-squares / (2 * widths[:, None] ** 2))
    kernels /= kernels.sum(axis=1, keepdims=True)
    return np.asarray(kernels[np.abs(kernels @ squares - sigma**2).argmin()])
