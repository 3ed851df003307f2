"""The one decision: whether a candidate is a lesion, a focus for review, or dismissed, and why.

Its numbers are in two cards: the Detection CNN's, and `decision.json`, with a row for each tissue.
"""

from dataclasses import dataclass
from math import inf
from typing import Literal

from photopeak.detection.body import NOTABLE_OVER_BLOOD
from photopeak.detection.compartments import Compartment
from photopeak.detection.features import Features, Marked
from photopeak.detection.lesion_network import MarkSettings
from photopeak.detection.table import Bars, DecisionTable, Noise
from photopeak.findings import Doubt, Normal, Statement

_NOTABLE_SPREADS = 7.0


@dataclass(frozen=True)
class Ruling:
    status: Literal["lesion", "review", "dismissed"]
    reason: Statement | None = None
    is_notable: bool = True
    """A reader would notice it. What is fainter is not recorded."""


@dataclass(frozen=True)
class Decider:
    table: DecisionTable
    marks: MarkSettings
    min_volume_ml: float

    def decide(self, features: Features) -> Ruling:
        mark = features.mark
        if mark and (mark.is_in_lung or self.marks.anywhere) and self._is_credible(features, mark):
            reason = self._doubt(features, mark)
            return Ruling("review" if reason else "lesion", reason)
        row, is_lung = self.table.rows[features.compartment], features.compartment.is_lung
        if self._stands_out(features, row):
            doubt = Doubt.UNMARKED_IN_LUNG if is_lung else Doubt.STANDS_OUT
            return Ruling("review", (Doubt.OUTSIDE_LUNGS if mark else doubt).stated())
        is_on_mip = features.mip_share >= self.table.marked_share
        is_marked = is_on_mip or features.probability >= (
            self.marks.faintest if is_lung else self.marks.likely
        )
        if is_marked and self._is_enough_if_marked(features, row):
            doubt = Doubt.UNSURE if is_lung else Doubt.OUTSIDE_LUNGS
            return Ruling("review", (Doubt.ONLY_ON_MIP if is_on_mip else doubt).stated())
        is_notable = is_on_mip or bool(mark) or self._is_notable(features, row)
        return Ruling("dismissed", self._explanation(features, row).stated(), is_notable)

    def _is_enough_if_marked(self, features: Features, row: Bars) -> bool:
        noise = self._noise(features)
        table, bars = self.table, [row.marked]
        band, paired, broad = self._patterns(features, row)
        # A faint nodule is worth a look, and a faint opacity is not.
        kept = [band, paired] * row.is_avid + [broad] * features.compartment.is_lung
        bars += [bar for bar, holds in kept if holds]
        least_suv = max(inf if bar is None else bar for bar in bars)
        # A mass beside an organ is not that organ.
        if features.organ_share < table.apart_share and features.width_mm >= table.apart_width_mm:
            least_suv = min(least_suv, table.apart_suv)
        is_hot = self._reaches(features, least_suv, row.marked_contrast)
        return is_hot and noise.is_cleared(features, noise.marked_spreads)

    def _is_notable(self, features: Features, row: Bars) -> bool:
        is_hot = features.suv >= NOTABLE_OVER_BLOOD * features.blood_suv
        is_near = self._reaches(features, row.marked or inf, row.marked_contrast)
        return is_hot or (is_near and self._noise(features).is_cleared(features, _NOTABLE_SPREADS))

    def _noise(self, features: Features) -> Noise:
        return self.table.lung_noise if features.compartment.is_lung else self.table.noise

    def _stands_out(self, features: Features, row: Bars) -> bool:
        bars = [row.focal, *(bar for bar, holds in self._patterns(features, row) if holds)]
        least_suv = max(inf if bar is None else bar for bar in bars)
        if row.mass is not None and features.width_mm >= row.mass_from_mm:
            least_suv = min(least_suv, row.mass)
        if row.ball is not None and self._is_ball(features):
            least_suv = min(least_suv, row.ball)
        is_hot, noise = self._reaches(features, least_suv, row.contrast), self._noise(features)
        return is_hot and noise.is_cleared(features, noise.spreads * row.mottle)

    def _is_ball(self, features: Features) -> bool:
        least_mm = max(self.table.ball_width_mm, features.length_mm / self.table.ball_elongation)
        return features.width_mm >= least_mm

    def _patterns(self, features: Features, row: Bars) -> list[tuple[float | None, bool]]:
        """The bar of each shape that normal uptake takes, and whether it has that shape."""
        table = self.table
        least_length_mm = max(table.band_length_mm, table.band_elongation * features.width_mm)
        is_band = features.length_mm >= least_length_mm and features.mirror >= row.band_mirror
        # A tumour on the other side, which is far hotter, does not make this half of a pair.
        is_even = row.mirror <= features.mirror and row.mirror * features.mirror <= 1
        is_paired = is_even and features.alike >= row.fewest_alike
        return [
            (row.band, is_band),
            (row.paired, is_paired and features.volume_ml >= row.paired_from_ml),
            (row.broad, features.volume_ml >= row.broad_from_ml),
        ]

    def _reaches(self, features: Features, suv: float, contrast: float) -> bool:
        least_suv = max(suv * features.scale, contrast * features.background_suv)
        if not features.compartment.is_lung:
            return features.own_suv >= least_suv
        # Any tissue stands out from aerated lung, if only by the blood in it.
        least_own_suv = self.table.least_solid_over_blood * features.own_blood_suv
        return features.suv >= least_suv and features.own_suv >= least_own_suv

    def _explanation(self, features: Features, row: Bars) -> Normal:
        has_pattern = any(holds and bar != 0 for bar, holds in self._patterns(features, row))
        is_by_pattern_alone = features.compartment in (
            Compartment.FAT,
            Compartment.SOFT,
            Compartment.NODAL,
        )
        return (
            Normal.FAINT if is_by_pattern_alone and not has_pattern else Normal[row.reason.upper()]
        )

    def _is_credible(self, features: Features, mark: Marked) -> bool:
        """Whether a mark of the Detection CNN is worth listing for that alone."""
        limits, probability = self.marks, features.probability
        if mark.suv_max < limits.faintest_suv:
            return False
        # Where a vessel enters the lung, it looks like a nodule on both CT and PET.
        is_vessel = self._is_like_blood(features) and mark.lung_share < 0.5
        if is_vessel and probability < limits.beyond_doubt:
            return False
        # What is plainly cooler than blood is most often a scar or a small vessel.
        is_cool = features.suv < limits.cool_over_blood * features.own_blood_suv
        return probability >= (limits.marked_if_cool if is_cool else limits.marked)

    def _doubt(self, features: Features, mark: Marked) -> Statement | None:
        """Why a credible mark is for review. None for a lesion."""
        limits, probability = self.marks, features.probability
        if mark.is_blacklisted:
            return Doubt.PEAKS_IN_ORGAN.stated()
        if mark.volume_ml < self.min_volume_ml:
            return Doubt.TOO_SMALL.stated(limit_ml=self.min_volume_ml)
        if probability < limits.likely:
            return Doubt.UNSURE.stated()
        if mark.suv_max < limits.avid_suv:
            return Doubt.TOO_FAINT.stated(limit_suv=limits.avid_suv)
        is_mild = probability < limits.beyond_doubt and mark.suv_max < limits.plainly_avid_suv
        if is_mild and self._is_like_blood(features):
            return Doubt.LIKE_BLOOD.stated()
        if probability >= limits.sure or limits.anywhere:
            return None
        if mark.lung_share < limits.least_in_lung:
            return Doubt.MOSTLY_OUTSIDE_LUNGS.stated()
        return Doubt.LIKE_LIVER.stated() if mark.over_liver < limits.over_liver else None

    def _is_like_blood(self, features: Features) -> bool:
        return features.suv <= self.marks.like_blood * features.own_blood_suv
