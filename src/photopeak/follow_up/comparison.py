"""The comparison of two studies, and its JSON. Every point is in its own study's coordinates."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import computed_field

from photopeak.anatomy import Side, Site
from photopeak.errors import RefusalError, check_format
from photopeak.findings import Alert, Statement
from photopeak.follow_up.reasons import Reason
from photopeak.follow_up.same_patient import SamePatient
from photopeak.follow_up.transform import Fit
from photopeak.imaging import StudyInfo
from photopeak.quantify import References
from photopeak.records import Record

Category = Literal["CMR", "PMR", "SMD", "PMD"]
Peak = Literal["SULpeak", "SUVpeak"]
Role = Literal["prior", "current"]
PairKind = Literal["paired", "split", "merged", "regrouped", "unlisted_before", "unlisted_now"]
Point = tuple[float, float, float]


class Trend(Record):
    """One figure, then and now."""

    prior: float
    current: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def change(self) -> float:
        """Rounded, so that a value at one of PERCIST's limits is not taken to be beside it."""
        return round(self.current - self.prior, 6)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def percent(self) -> float | None:
        """Of the prior's. Null where that is zero."""
        return round(100 * (self.current / self.prior - 1), 4) if self.prior else None


class Counterpart(Record):
    """A finding's place in the other study, and what that PET shows there."""

    lps_mm: Point
    suv_peak: float | None
    """Null where the PET does not cover the place."""


class Followed(Record):
    """A finding, as its own study's result has it."""

    id: int
    status: Literal["lesion", "review"]
    site: Site | None
    location: str
    side: Side
    peak_lps_mm: Point
    suv_max: float
    suv_peak: float
    sul_peak: float | None
    volume_ml: float
    tlg_g: float
    percist_measurable: bool | None
    pet_image: int | None
    counterpart: Counterpart

    @property
    def place(self) -> str:
        """Such as "right upper lobe", "subcarinal node" or "left side"."""
        where = self.location or ("midline" if self.side == "midline" else f"{self.side} side")
        if self.site == Site.NODE:
            return f"{where} node" if self.location else f"node, {where}"
        return where if self.location or not self.site else f"{self.site}, {where}"


class Pair(Record):
    """The same disease in both studies. One that a study does not list is measured on its PET."""

    kind: PairKind
    prior: tuple[Followed, ...] = ()
    current: tuple[Followed, ...] = ()
    """Each with the hottest first."""
    peak: Trend
    """Of the hottest, as `Comparison.quantity`."""
    volume_ml: Trend | None = None
    tlg_g: Trend | None = None
    """Sums. Null where one study has no outline."""
    is_at_background: bool = False
    """It is now under the liver's mean, and like its surroundings."""
    is_corrected: bool = False
    """A reader paired it."""
    is_cut_off: bool = False
    """The end of one PET runs through it."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["lesion", "review"]:
        """What is a lesion in one study is a lesion in both."""
        is_lesion = any(one.status == "lesion" for one in (*self.prior, *self.current))
        return "lesion" if is_lesion else "review"


class Criterion(Record):
    """One of PERCIST's conditions of comparability."""

    code: str
    label: str
    rule: str
    prior: str
    current: str
    is_met: bool | None
    """Null where the studies do not record what it takes."""


class Target(Record):
    """The hottest lesion of each study. They need not be the same one."""

    prior_id: int | None
    current_id: int | None
    """Null for uptake that the study does not list, or that has resolved."""
    peak: Trend


class Examination(Record):
    """One of the two studies."""

    study: StudyInfo
    references: References
    sul_per_suv: float | None
    delineation: str
    alerts: tuple[Alert, ...]
    repairs: tuple[str, ...]
    versions: dict[str, str]


class Comparison(Record):
    schema_version: Literal[1] = 1
    response: Category | Literal["undetermined"]
    category: Category | None
    """What the lesions' numbers alone give. Null where there is no lesion to compare."""
    category_with_foci: Category | None
    """What they would give if every focus that awaits a reader were a lesion."""
    reasons: tuple[Statement, ...]
    """For the response: the rules that gave it, or why it is undetermined."""
    grounds: tuple[Statement, ...]
    """For the category."""
    same_patient: SamePatient
    registration: Fit
    shift_mm: Point
    """From the middle of the prior PET to the same place in the current study's coordinates."""
    conditions: tuple[Criterion, ...]
    quantity: Peak
    """SULpeak takes a height and a sex for both studies."""
    target: Target | None
    volume_ml: Trend
    tlg_g: Trend
    """Over the lesions that are paired, new or resolved."""
    pairs: tuple[Pair, ...]
    new: tuple[Followed, ...]
    resolved: tuple[Followed, ...]
    prior_only: tuple[Followed, ...]
    """The earlier findings whose place the later PET misses."""
    current_only: tuple[Followed, ...]
    """The later findings whose place the earlier PET missed, so that they may or may not be new."""
    notes: tuple[Statement, ...]
    interval_days: int | None
    prior: Examination
    current: Examination

    @property
    def predecessors(self) -> dict[int, int]:
        """The earlier id that each later one carries on. Of a split or merge, the hottest part."""
        listed = (pair for pair in self.pairs if pair.prior and pair.current)
        return {pair.current[0].id: pair.prior[0].id for pair in listed}

    @property
    def may_be_of_two(self) -> bool:
        """Whether the anatomy or the records say that these are two patients."""
        codes = {Reason.OTHER_PATIENT.code, Reason.OTHER_ID.code, Reason.OTHER_RECORD.code}
        return any(one.code in codes for one in self.reasons)

    def in_quantity(self, role: Role, suv: float) -> float:
        """An SUV of one of the studies, in the unit that peaks are compared in."""
        factor = (self.prior if role == "prior" else self.current).sul_per_suv
        return suv * factor if factor and self.quantity == "SULpeak" else suv

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The comparison in a `comparison.json`."""
        try:
            stored = json.loads(Path(path).read_bytes())
            check_format(path, stored["schema_version"], 1)
            return cls.model_validate(stored)
        except (OSError, ValueError, LookupError, TypeError):
            raise RefusalError(
                f"{path} is missing or damaged.",
                "Give a comparison.json that Photopeak wrote.",
                "damaged",
            ) from None
