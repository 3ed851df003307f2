"""One outlined uptake: what it measures, where it lies, and whether it counts."""

from typing import Any, Literal, Self

from pydantic import PositiveInt, computed_field

from photopeak.anatomy import Lobe, Place, Site
from photopeak.findings.review import Decision, SidedMeasurement, Stamp, Threshold, Verdict
from photopeak.findings.statements import Statement
from photopeak.quantify import Burden, Delineation, Measurement

Origin = Literal["lesion", "focus", "added"]
Status = Literal["lesion", "review", "rejected"]
HOT_SUV = 5.0


class Finding(SidedMeasurement):
    id: PositiveInt
    site: Site | None
    """Null where nothing has told it."""
    location: str = ""
    """As `Place` words it. Empty where nothing has told it."""
    lobe: Lobe | None = None
    station: str | None = None
    """Of the IASLC map. Only a reader gives one."""
    label: int | None = None
    """Its number in a user's mask."""
    name: str | None = None
    """Its name there, if it has one."""
    overlap: dict[Delineation, Burden] | None = None
    """What it shares with later lesions of a user's mask. Totals count each voxel once."""
    doubt: Statement | None = None
    """Why the analysis put it up for review."""

    # What a reader has made of it.
    verdict: Verdict | None = None
    decided_by: Stamp | None = None
    is_carried: bool = False
    """Its decision was made on an earlier version, and is still to be confirmed."""
    is_added: bool = False
    split_from: int | None = None
    is_reshaped: bool = False
    """A reader split it, or merged others into it."""
    threshold: Threshold | None = None
    drawn_as: str | None = None
    """The threshold in words, with any bound on its reach, or the split or merge."""
    is_leaking: bool = False
    """The reader's outline runs on into uptake that is probably not the finding's own."""
    before_redrawing: Measurement | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        """Only a lesion counts. One that is in doubt is for review until a reader accepts it."""
        if self.verdict == "rejected":
            return "rejected"
        return "review" if self.doubt and not self.verdict else "lesion"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return self.doubt.text if self.doubt else ""

    @property
    def origin(self) -> Origin:
        return "added" if self.is_added else "focus" if self.doubt else "lesion"

    @property
    def automatic(self) -> Measurement | None:
        """Its figures as the analysis measured them."""
        return None if self.is_added or self.split_from else self.before_redrawing or self

    @property
    def is_hot_focus(self) -> bool:
        """Whether it awaits review, and is too avid to wait behind lung lesions."""
        return self.status == "review" and self.suv_max >= HOT_SUV

    def counted(self, method: Delineation | None = None) -> Burden:
        """What it adds to a total, by its own outline or by a method's."""
        whole = self.by_method[method] if method else self
        if not self.overlap:
            return whole
        shared = self.overlap[method or Delineation.NETWORK]
        volume_ml, tlg_g = max(whole.volume_ml - shared.volume_ml, 0), whole.tlg_g - shared.tlg_g
        return Burden(volume_ml=volume_ml, suv_mean=None, tlg_g=tlg_g)

    @classmethod
    def added(cls, number: int, decision: Decision) -> Self:
        """The finding that a reader outlined, or split off another."""
        assert decision.added
        return cls(
            **dict(decision.added.measured) | dict(decision.added.place or {"site": None}),
            id=number,
            doubt=decision.doubt,
            is_added=not decision.split_from,
            split_from=decision.split_from.other if decision.split_from else None,
        )

    def after(self, decision: Decision) -> Self:
        changes = self._place_after(decision) | {
            "verdict": decision.verdict,
            "decided_by": decision.by,
            "is_carried": decision.is_carried,
            "is_reshaped": bool(decision.reshaped or decision.split_from),
        }
        if drawing := decision.drawing:
            changes |= _figures(drawing.measured) | {
                "threshold": drawing.threshold,
                "drawn_as": drawing.method,
                "is_leaking": drawing.is_leaking,
                "before_redrawing": self.automatic and Measurement(**_figures(self)),
            }
        return self.model_copy(update=changes)

    def _place_after(self, decision: Decision) -> dict[str, Any]:
        """An estimated location holds only for the site that it was estimated with."""
        if decision.place:
            return dict(decision.place)
        site, estimate = decision.site or self.site, decision.reshaped and decision.reshaped.place
        if estimate and estimate.site == site:
            return dict(estimate)
        return {} if site == self.site else {"site": site, "location": "", "lobe": None}


class Dismissed(Place):
    """Uptake that was judged normal. Adding a finding at its peak promotes it."""

    peak_lps_mm: tuple[float, float, float]
    suv_max: float
    volume_ml: float
    """Rough: it is not outlined as a finding is."""
    pet_image: int | None = None
    explanation: Statement

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return self.explanation.text


def _figures(measurement: Measurement) -> dict[str, Any]:
    return {name: getattr(measurement, name) for name in Measurement.model_fields}
