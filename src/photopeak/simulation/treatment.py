"""A patient before and after treatment, with the truth about each lesion and the response.

The later scan has another posture, breath and noise. Each true peak is taken from the PET as it
would be without noise, and the true response follows from those by PERCIST.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from photopeak.imaging import Array, Volume, resample
from photopeak.simulation.anatomy import Anatomy, between_lungs
from photopeak.simulation.fields import FWHM_PER_SIGMA, blurred, log_uniform, random_point
from photopeak.simulation.other_uptake import HOTTEST_MYOCARDIUM_SUV, activate, add_normal_uptake
from photopeak.simulation.pathology import add_benign_disease
from photopeak.simulation.rescanning import another_day
from photopeak.simulation.scanner import Scanner, scan
from photopeak.simulation.scene import Mass, Scene
from photopeak.simulation.shapes import Shape
from photopeak.simulation.tissues import Tissue, is_any
from photopeak.simulation.trial import covering_lungs, trial_scanner
from photopeak.simulation.tumours import FAINTEST_SUV, Sites, random_mass

SUL_PER_SUV = 0.75
_GAP_MM, _TRIES = 12, 8
_SMALLEST_MM = 11
"""A lesion that would shrink below it resolves, unless it is the primary."""
_MOST_UNEVEN = 0.25
_PEAK_SIGMA_MM = 6.2 / 5**0.5
"""The spread of a 1 mL sphere along one axis."""


class TreatmentOutcome(StrEnum):
    CLEARS = "clears"
    FADES = "fades"
    STAYS = "stays"
    FLARES = "flares"
    GROWS = "grows"
    SEEDS_LUNG = "fades, and seeds the lung"
    SEEDS_ELSEWHERE = "fades, and seeds another organ"
    MIXED = "fades, but one lesion flares"


_O = TreatmentOutcome
_TURNS = (
    *(_O.FADES, _O.STAYS, _O.SEEDS_LUNG, _O.CLEARS, _O.FLARES, _O.FADES, _O.STAYS, _O.GROWS),
    *(_O.MIXED, _O.FADES, _O.CLEARS, _O.STAYS, _O.SEEDS_ELSEWHERE, _O.FADES, _O.FLARES),
    *(_O.SEEDS_LUNG, _O.STAYS, _O.CLEARS, _O.GROWS, _O.FADES),
)
# The ranges of the factors on a lesion's uptake and on its diameter.
_FACTORS = {
    _O.FADES: ((0.25, 0.7), (0.55, 0.95)),
    _O.STAYS: ((0.8, 1.22), (0.94, 1.06)),
    _O.FLARES: ((1.35, 2.2), (1.0, 1.2)),
    _O.GROWS: ((1.05, 1.25), (1.25, 1.5)),
}


@dataclass(frozen=True)
class _Growth:
    """One lesion at one time. It may have two lobes, which part as it shrinks."""

    masses: tuple[Mass, ...]
    within: Array | None = None
    """What a metastasis may grow into. A lung tumour has none."""
    faintest_suv: float = FAINTEST_SUV
    """Below it, it would not show against its tissue, and resolves."""

    def changed(
        self, outcome: TreatmentOutcome, rng: Generator, persists: bool
    ) -> "_Growth | None":
        uptake, size = (rng.uniform(*bounds) for bounds in _FACTORS[outcome])
        first, faintest = self.masses[0], self.faintest_suv
        is_slight = first.suv * uptake < faintest or first.diameter_mm * size < _SMALLEST_MM
        if is_slight and not persists:
            return None
        masses = (
            replace(one, suv=max(one.suv * uptake, faintest), diameter_mm=one.diameter_mm * size)
            for one in self.masses
        )
        return replace(self, masses=tuple(masses))


@dataclass(frozen=True, eq=False)
class KnownScan:
    pet: Volume
    ct: Volume
    mask: Volume
    """On the PET's grid: each lesion's number, which it has in both scans."""
    suv_peaks: dict[int, float]
    tlg_g: float


@dataclass(frozen=True, eq=False)
class TreatedPatient:
    prior: KnownScan
    current: KnownScan
    outcome: TreatmentOutcome

    @property
    def response(self) -> str:
        then, now = self.prior.suv_peaks, self.current.suv_peaks
        if not now:
            return "CMR"
        was, is_now = max(then.values()), max(now.values())
        is_clear = abs(is_now - was) >= max(0.3 * was, 0.8 / SUL_PER_SUV)
        has_spread = self.current.tlg_g >= 1.75 * self.prior.tlg_g
        if now.keys() - then.keys() or (is_now >= was and (is_clear or has_spread)):
            return "PMD"
        return "PMR" if is_clear and all(now[n] <= 1.3 * then[n] for n in now) else "SMD"


def treated_patient(
    index: int,
    anatomies: Sequence[Anatomy],
    shapes: Sequence[Shape],
    seed: int,
    other_heart: bool = False,
) -> TreatedPatient:
    """The outcomes take turns. Every prior has a lung tumour that PERCIST can measure.

    With `other_heart`, the myocardium's uptake is drawn afresh for the later scan.
    """
    rng, outcome = np.random.default_rng([seed, index]), _TURNS[index % len(_TURNS)]
    body = covering_lungs(anatomies[index % len(anatomies)], rng)
    add_normal_uptake(body, rng)
    add_benign_disease(body, rng)
    body.give_real_tumour(Mass((0, 0, 0), 0, suv=0.9), rng, is_avid=False)
    beds = _Beds(body, shapes, rng)
    lungs = int(rng.choice([0, 1, 2, 3], p=[0.4, 0.3, 0.2, 0.1])) + (outcome == _O.MIXED)
    others = int(rng.choice([0, 1, 2, 3], p=[0.55, 0.2, 0.15, 0.1]))
    drawn = [beds.primary(), *(beds.nodule() for _ in range(lungs))]
    drawn += [beds.metastasis() for _ in range(others)]
    before = dict(enumerate(filter(None, drawn), 1))
    after = _treated(before, outcome, rng)
    if outcome in (_O.SEEDS_LUNG, _O.SEEDS_ELSEWHERE):
        seeds = (beds.nodule if outcome == _O.SEEDS_LUNG else beds.metastasis for _ in "ab")
        after |= dict(enumerate(filter(None, (draw() for draw in seeds)), len(before) + 1))

    scanner, again = trial_scanner(rng), trial_scanner(rng)
    later = replace(
        scanner,
        pet_noise=scanner.pet_noise * rng.uniform(0.85, 1.15),
        suv_scale=rng.uniform(0.96, 1.04),
        shift_mm=again.shift_mm,
        breathing_mm=again.breathing_mm,
    )
    looks = int(rng.integers(2**31))
    prior = _scanned(_copy_of(body), before, looks, scanner, rng, is_moved=False)
    if other_heart:
        own = np.random.default_rng(looks)
        activate(body, Tissue.MYOCARDIUM, own.uniform(2, HOTTEST_MYOCARDIUM_SUV), own)
    for number in before.keys() - after.keys():
        if before[number].within is None and rng.random() < 0.5:
            mass = before[number].masses[0]
            body.add_decoy(Mass(mass.centre_lps_mm, mass.diameter_mm / 2, 0.8), rng, body.lungs)
    return TreatedPatient(prior, _scanned(body, after, looks, later, rng, is_moved=True), outcome)


def _treated(
    before: dict[int, _Growth], outcome: TreatmentOutcome, rng: Generator
) -> dict[int, _Growth]:
    after = {}
    for number, growth in before.items() if outcome != _O.CLEARS else ():
        own = outcome if outcome in _FACTORS else _O.FADES
        if outcome == _O.MIXED and number == 2:
            own = _O.FLARES
        if changed := growth.changed(own, rng, persists=number == 1 or own != _O.FADES):
            after[number] = changed
    return after


class _Beds:
    """Draws lesions that keep clear of each other, though they grow."""

    def __init__(self, body: Scene, shapes: Sequence[Shape], rng: Generator) -> None:
        self._body, self._sites, self._shapes, self._rng = body, Sites(body), shapes, rng
        self._taken: list[Mass] = []

    def primary(self) -> _Growth:
        rng = self._rng
        mass = self._lung_mass(log_uniform(rng, 22, 60), log_uniform(rng, 10, 24))
        mass = replace(mass, rim_share=max(mass.rim_share, 0.5))
        masses: tuple[Mass, ...] = (mass,)
        if mass.diameter_mm < 40 and rng.random() < 0.4:
            direction = rng.standard_normal(3)
            apart = direction / np.linalg.norm(direction) * mass.diameter_mm * rng.uniform(0.7, 1.3)
            centre = tuple(mass.centre_lps_mm + apart)
            if self._body.lungs[self._body.grid.nearest_voxel(centre)]:
                masses += (replace(mass, centre_lps_mm=centre, suv=0.8 * mass.suv),)
        self._taken += masses
        return _Growth(masses)

    def nodule(self) -> _Growth | None:
        rng = self._rng
        size_mm, suv = log_uniform(rng, 12, 30), log_uniform(rng, 4, 14)
        mass = self._first_with_room([self._lung_mass(size_mm, suv) for _ in range(_TRIES)])
        return _Growth((mass,)) if mass else None

    def metastasis(self) -> _Growth | None:
        """In the liver, a vertebra or a mediastinal node."""
        rng, tissues, grid = self._rng, self._body.tissues, self._body.grid
        soft = is_any(tissues, Tissue.FAT, Tissue.MUSCLE, Tissue.VESSEL)
        beds = (tissues == Tissue.LIVER, tissues == Tissue.VERTEBRA, soft & between_lungs(tissues))
        bed = beds[rng.integers(len(beds))]
        deep = blurred(bed, grid, 4) > 0.8
        deep[:10] = deep[-10:] = False
        faintest = max(2.5 * float(self._body.suv[deep].mean()), 4.5) if deep.any() else 0
        size_mm, suv = log_uniform(rng, 13, 30), max(log_uniform(rng, 6, 16), faintest)
        centres = (random_point(rng, deep, grid) for _ in range(_TRIES))
        masses = [
            Mass(tuple(at), size_mm, suv, irregularity=0.1) for at in centres if at is not None
        ]
        mass = self._first_with_room(masses)
        return _Growth((mass,), bed, faintest) if mass else None

    def _lung_mass(self, diameter_mm: float, suv: float) -> Mass:
        rng, shapes = self._rng, self._shapes
        mass = random_mass(self._sites.draw(diameter_mm, rng), diameter_mm, rng)
        shape = shapes[int(rng.integers(len(shapes)))] if shapes else None
        return replace(
            mass, suv=suv, shape=shape, heterogeneity=min(mass.heterogeneity, _MOST_UNEVEN)
        )

    def _first_with_room(self, masses: list[Mass]) -> Mass | None:
        for mass in masses:
            if all(
                np.linalg.norm(np.subtract(mass.centre_lps_mm, other.centre_lps_mm))
                > 0.65 * (mass.diameter_mm + other.diameter_mm) + _GAP_MM
                for other in self._taken
            ):
                self._taken.append(mass)
                return mass
        return None


def _copy_of(scene: Scene) -> Scene:
    tissues, hu, suv = (one.copy() for one in (scene.tissues, scene.hu, scene.suv))
    return Scene(scene.grid, tissues, hu, suv, scene.has_real_ct)


def _scanned(
    scene: Scene,
    growths: dict[int, _Growth],
    looks: int,
    scanner: Scanner,
    rng: Generator,
    is_moved: bool,
) -> KnownScan:
    """The seed `looks` gives each lesion the same outline in both scans."""
    owners = np.zeros(scene.grid.shape, np.uint8)
    for number, growth in growths.items():
        others = scene.avid.copy()
        for part, mass in enumerate(growth.masses):
            own = np.random.default_rng([looks, number, part])
            if growth.within is None:
                scene.add_tumour(mass, own)
            else:
                scene.add_metastasis(mass, own, growth.within)
        owners[scene.avid - others > 0.3] = number
    tlg_g = float(scene.tumour_suv.sum() * scene.grid.voxel_ml)
    if is_moved:
        scene, owners = _on_another_day(scene, owners, rng)
    peaks = _true_peaks(scene, owners, scanner)
    # The scanner moves these two as it moves the PET, and their ratio is then the number.
    scene.avid = (owners > 0).astype(np.float32)
    scene.necrotic = owners.astype(np.float32)
    images = scan(scene, scanner, rng)
    share, total = (resample(one, images.pet.grid).array for one in (images.avid, images.necrotic))
    mask = np.where(share >= 0.4, np.rint(total / np.maximum(share, 0.4)), 0).astype(np.uint8)
    return KnownScan(images.pet, images.ct, images.pet.with_array(mask), peaks, tlg_g)


def _true_peaks(scene: Scene, owners: Array, scanner: Scanner) -> dict[int, float]:
    # Only the lesions and a plain background, or a hot heart would count as theirs.
    is_own = ndimage.binary_dilation(owners > 0)
    plain = np.where(is_own, scene.suv, np.minimum(scene.suv, FAINTEST_SUV))
    fwhm_mm = np.hypot(scanner.pet_fwhm_mm, [scanner.motion_fwhm_mm, 0, 0])
    sigmas = np.hypot(fwhm_mm / FWHM_PER_SIGMA, _PEAK_SIGMA_MM) / scene.grid.spacing_mm
    means = scanner.suv_scale * ndimage.gaussian_filter(plain, sigmas)
    return {int(n): float(means[owners == n].max()) for n in np.unique(owners[owners > 0])}


def _on_another_day(scene: Scene, owners: Array, rng: Generator) -> tuple[Scene, Array]:
    grid, places = another_day(scene.true_structures(), rng)
    indices = np.moveaxis(scene.grid.to_index(places), -1, 0)
    nearest = np.ravel_multi_index(tuple(np.rint(indices).astype(int)), grid.shape, mode="clip")
    hu, suv = (
        ndimage.map_coordinates(one, indices, order=1, mode="nearest")
        for one in (scene.hu, scene.suv)
    )
    # On the first grid, since the scanner's field is centred on its own origin.
    moved = Scene(scene.grid, scene.tissues.take(nearest), hu, suv, scene.has_real_ct)
    return moved, owners.take(nearest)
