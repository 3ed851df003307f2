"""Measuring an outline on the PET's own voxels, whoever drew it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from photopeak.anatomy import is_other_organ
from photopeak.imaging import Array, Slices, grown
from photopeak.quantify.delineation import Delineation
from photopeak.quantify.peak import peak_kernel, suv_peak
from photopeak.quantify.records import NO_REFERENCES, Burden, Measurement, References
from photopeak.quantify.regions import Region, Uptake

REACH_MM = 15
"""How far a threshold's outline may grow beyond the first one."""


@dataclass(frozen=True, eq=False)
class Gauge:
    """What a study's findings are measured with. Only the PET is needed."""

    uptake: Uptake
    organs: Array | None = None
    """Labels on the PET's grid. A threshold's outline enters no organ but the lungs and its own."""
    references: References = NO_REFERENCES
    sul_per_suv: float | None = None
    pet_slices: Slices | None = None
    ct_slices: Slices | None = None

    def outlines(self, first: Region, taken: Array | None = None) -> dict[Delineation, Region]:
        """A finding's first outline, and each threshold's. `taken` masks other findings."""
        levels = {
            Delineation.PERCENT_41: 0.41 * first.of(self.uptake.suv).max(),
            Delineation.SUV_2_5: 2.5,
            Delineation.SUV_4: 4.0,
        }
        slopes = self.slopes(first, min(levels.values()), taken)
        outlines = {name: self.uptake.outline(first, at, slopes) for name, at in levels.items()}
        return {Delineation.NETWORK: first} | outlines

    def slopes(self, first: Region, lowest_suv: float, taken: Array | None = None) -> Region:
        """The voxels that a threshold may outline: the first outline, and what climbs to it."""
        roomy = self.uptake.around(first, REACH_MM)
        local = self.uptake.crop(roomy.box)
        rim = grown(roomy.mask, local.grid, REACH_MM) & (local.suv >= lowest_suv) & ~roomy.mask
        if self.organs is not None:
            labels, home = self.organs[roomy.box], np.bincount(first.of(self.organs)).argmax()
            rim &= ~is_other_organ(labels) | (labels == home)
        if taken is not None:
            rim &= ~taken[roomy.box]
        rim[rim] = roomy.mask[local.uphill(np.argwhere(rim))]
        return Region(roomy.box, roomy.mask | rim)

    def measure(
        self,
        outlines: dict[Delineation, Region],
        taken: Array | None = None,
        whole: Region | None = None,
        chosen: Delineation = Delineation.NETWORK,
    ) -> Measurement:
        """A finding's figures, from its `outlines`.

        `taken` masks the other findings, and `whole` includes any necrotic core.
        """
        first = outlines[Delineation.NETWORK]
        burdens = {method: self.burden(outline) for method, outline in outlines.items()}
        hottest = self.uptake.hottest(first)
        peak_mm = self.uptake.grid.to_patient(hottest)
        pet_image, ct_image = self._images_at(peak_mm)
        peak = suv_peak(self.uptake, first, self._peak_kernel, taken)
        return Measurement(
            **dict(burdens[chosen]),
            **self._extent(whole or first),
            peak_lps_mm=tuple(peak_mm.round(2)),
            suv_max=self.uptake.suv[hottest],
            suv_peak=peak,
            by_method=burdens,
            sul_peak=self.sul_per_suv and peak * self.sul_per_suv,
            percist_measurable=self.references.is_measurable(peak),
            pet_image=pet_image,
            ct_image=ct_image,
        )

    def outline_figures(self, outline: Region) -> dict[str, Any]:
        """The fields of a `Measurement` that a new threshold changes: its burden and its size."""
        return dict(self.burden(outline)) | self._extent(outline)

    def burden(self, outline: Region) -> Burden:
        values, volume_ml = outline.of(self.uptake.suv), self.uptake.volume_ml(outline)
        mean = float(values.mean(dtype=np.float64)) if values.size else None
        return Burden(volume_ml=volume_ml, suv_mean=mean, tlg_g=volume_ml * (mean or 0))

    def _extent(self, outline: Region) -> dict[str, Any]:
        """The longest axial diameter, the one across it and the height, and where it is widest."""
        grid, voxels = self.uptake.grid, outline.voxels
        points = grid.to_patient(voxels)
        angles = np.radians(np.arange(0, 180, 5))
        directions = np.stack([np.cos(angles), np.sin(angles)])
        sections = np.split(points, np.flatnonzero(np.diff(voxels[:, 0])) + 1)
        widths = np.array([np.ptp(one[:, :2] @ directions, axis=0) for one in sections])
        row, angle = np.unravel_index(widths.argmax(), widths.shape)
        across = widths[row, (angle + len(angles) // 2) % len(angles)]
        pixel_mm, slice_mm = grid.spacing_mm[1:].mean(), grid.spacing_mm[0]
        size = widths[row, angle] + pixel_mm, across + pixel_mm, np.ptp(points[:, 2]) + slice_mm
        widest = sections[row]
        middle_mm = widest[np.linalg.norm(widest - widest.mean(axis=0), axis=1).argmin()]
        pet_image, ct_image = self._images_at(middle_mm)
        return {
            "size_mm": tuple(map(float, size)),
            "widest_lps_mm": tuple(middle_mm.round(2).tolist()),
            "widest_pet_image": pet_image,
            "widest_ct_image": ct_image,
            "centre_lps_mm": tuple(points.mean(axis=0).round(2).tolist()),
        }

    def _images_at(self, point_mm: Array) -> list[int | None]:
        """The numbers of the PET's and the CT's images."""
        series = (self.pet_slices, self.ct_slices)
        return [slices.number_at(point_mm) if slices else None for slices in series]

    @cached_property
    def _peak_kernel(self) -> Array:
        return peak_kernel(self.uptake.grid)
