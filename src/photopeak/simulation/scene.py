"""A patient before scanning: density and uptake in every voxel, and the truth about each mass."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from photopeak.imaging.geometry import Array, Box, Grid
from photopeak.imaging.masks import distance_mm
from photopeak.imaging.organs import is_lung
from photopeak.simulation.fields import smooth_noise
from photopeak.simulation.tissues import Tissue, is_any

_NEVER_INVADED = (
    *(Tissue.AIR, Tissue.HEART, Tissue.MYOCARDIUM, Tissue.AORTA, Tissue.AIRWAY, Tissue.VERTEBRA),
    *(Tissue.LIVER, Tissue.SPLEEN, Tissue.STOMACH),
)


@dataclass(frozen=True)
class Mass:
    """A lump. With the defaults, a uniform ball of soft tissue."""

    centre_lps_mm: tuple[float, ...]
    diameter_mm: float
    suv: float
    hu: float = 35.0
    visibility: float = 1.0
    """How much of its density shows on CT: under 1 for ground glass."""
    irregularity: float = 0.0
    heterogeneity: float = 0.0
    """The standard deviation of its log uptake."""
    rim_share: float = 1.0
    """Its uptake at the edge, as a share of that at the centre."""
    necrosis: float = 0.0
    """The cold core's share of the diameter."""
    is_cavitating: bool = False
    """Whether the core is air."""
    invasion_mm: float | None = None
    """How far it may grow beyond the lung. None sets no bounds."""


@dataclass(eq=False)
class Scene:
    """Painted in place, step by step, and then scanned."""

    grid: Grid
    tissues: Array
    hu: Array
    suv: Array
    has_real_ct: bool = False
    tumours: list[Mass] = field(default_factory=list)
    decoys: list[Mass] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The share of each voxel that is avid lung tumour, and that is a tumour's dead core.
        self.avid = np.zeros(self.grid.shape, np.float32)
        self.necrotic = np.zeros(self.grid.shape, np.float32)
        self.tumour_suv = np.zeros(self.grid.shape, np.float32)

    @property
    def lungs(self) -> Array:
        return is_lung(self.tissues)

    def add_tumour(self, mass: Mass, rng: Generator) -> None:
        """An avid lung lesion, which is to be found."""
        box, share, core, uptake = self._paint(mass, rng)
        self.tumour_suv[box] += share * ((1 - core) * uptake - self.tumour_suv[box])
        self.avid[box] += share * (1 - core - self.avid[box])
        self.necrotic[box] += share * (core - self.necrotic[box])
        side = self.tissues[self.grid.nearest_voxel(mass.centre_lps_mm)]
        if is_lung(side):
            self.tissues[box][share > 0.5] = side  # A lung's label includes its tumours.
        self.tumours.append(mass)

    def add_decoy(self, mass: Mass, rng: Generator, within: Array | None = None) -> None:
        """Anything else: a cold opacity, or uptake that is not in the lung."""
        self._paint(mass, rng, within)
        self.decoys.append(mass)

    def _paint(
        self, mass: Mass, rng: Generator, within: Array | None = None
    ) -> tuple[Box, Array, Array, Array]:
        centre, radius = np.array(mass.centre_lps_mm), mass.diameter_mm / 2
        reach = radius * (1 + 3 * mass.irregularity) + 4
        box = self.grid.box(centre - reach, centre + reach)
        local = self.grid.crop(box)
        offsets = np.stack(np.broadcast_arrays(*local.coordinates_mm()), axis=-1) - centre
        stretch = np.exp(mass.irregularity * rng.uniform(-1.3, 1.3, 3))
        offsets = offsets @ (Rotation.random(rng=rng).as_matrix() / stretch)
        lobes = smooth_noise(rng, local, 0.8 * radius + 2) + 0.4 * smooth_noise(rng, local, 8)
        apart = np.linalg.norm(offsets, axis=-1) + 0.7 * mass.irregularity * radius * lobes
        edge_mm = float(self.grid.spacing_mm.mean())
        share = np.clip((radius - apart) / edge_mm + 0.5, 0, 1)
        core = np.clip((mass.necrosis * radius - apart) / edge_mm + 0.5, 0, 1) * (mass.necrosis > 0)
        if mass.invasion_mm is not None:
            share *= self._open_to_invasion(box, centre, mass.invasion_mm)
        if within is not None:
            share *= within[box]
        patches = np.clip(smooth_noise(rng, local, rng.uniform(0.5, 1.2) * radius + 5), -1.6, 2.2)
        uptake = mass.suv * np.exp(mass.heterogeneity * patches)
        uptake *= mass.rim_share ** np.clip(apart / radius, 0, 1) ** 2
        uptake = np.maximum(uptake, min(mass.suv, 2.5 + 0.06 * mass.suv))
        self.suv[box] += share * (uptake + core * (rng.uniform(0.4, 1.4) - uptake) - self.suv[box])
        hu = mass.hu - (1000 if mass.is_cavitating else 18) * core
        self.hu[box] += share * mass.visibility * (hu - self.hu[box])
        return box, share, core, uptake

    def _open_to_invasion(self, box: Box, centre_mm: Array, invasion_mm: float) -> Array:
        tissues, local = self.tissues[box], self.grid.crop(box)
        side = self.tissues[self.grid.nearest_voxel(centre_mm)]
        own_lung = (tissues == side) & self.lungs[box]
        near = distance_mm(own_lung, local) <= invasion_mm
        return np.asarray(own_lung | (near & ~self.lungs[box] & ~is_any(tissues, *_NEVER_INVADED)))
