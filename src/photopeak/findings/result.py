"""The result of one study, and its JSON. An automatic result is one that nobody has reviewed."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, computed_field, model_validator

from photopeak.anatomy import Site
from photopeak.errors import RefusalError
from photopeak.findings.alerts import Alert
from photopeak.findings.finding import Dismissed, Finding, Status
from photopeak.findings.review import Review, Stamp
from photopeak.findings.settings import LesionSettings
from photopeak.findings.statements import INCOMPLETE, Caution, Statement
from photopeak.findings.stored import result_fields
from photopeak.identity import Identity
from photopeak.imaging import Acquisition, StudyInfo, SuvDerivation
from photopeak.quantify import Burden, Delineation, References
from photopeak.records import Record

Triage = Literal["lesions", "review", "no_findings"]
_WIDESPREAD = INCOMPLETE - {Caution.BROWN_FAT.code}


class Total(Burden):
    count: int

    @classmethod
    def of(cls, burdens: Sequence[Burden]) -> "Total":
        volume_ml, tlg_g = sum(b.volume_ml for b in burdens), sum(b.tlg_g for b in burdens)
        suv_mean = tlg_g / volume_ml if volume_ml else None
        return Total(count=len(burdens), volume_ml=volume_ml, suv_mean=suv_mean, tlg_g=tlg_g)


class Totals(Total):
    """Over the lesions. What awaits review is counted apart."""

    by_method: dict[Delineation, Total]
    by_site: dict[Site, Total]
    """Empty where there is no CT to tell sites by."""
    dmax_mm: float | None
    """The greatest distance between the centres of two lesions. Null with fewer."""
    review_tlg_g: float
    is_incomplete: bool
    """An alert says that there may be more disease than is listed."""


class GivenMask(Record):
    """The user's mask that the lesions are from."""

    file: str
    left_out: tuple[str, ...] = ()
    """Its structures that were not measured, each by its number and any name."""
    empty: tuple[str, ...] = ()
    """Those that would have been, but hold nothing."""


class FollowUp(Record):
    """What a comparison with the patient's earlier study adds to a result."""

    response: str | None = None
    """By PERCIST. Null if no comparison could be made."""
    lines: tuple[str, ...] = ()
    """For the report, the verdict first."""
    alerts: tuple[Alert, ...] = ()
    tracking_uids: dict[int, str] = Field(default_factory=dict)
    """By id, of the findings that were given out under one before."""


class Result(Record):
    schema_version: Literal[2] = 2
    study: StudyInfo
    findings: tuple[Finding, ...] = Field(exclude=True)
    """By id. The JSON lists them by status."""
    dismissed: tuple[Dismissed, ...] = ()
    """The hottest first."""
    alerts: tuple[Alert, ...]
    scan_range: Statement | None = None
    references: References
    identity: Identity | None = None
    """Null: the images were not checked against the recorded sex, age and weight."""
    suv: SuvDerivation
    acquisition: Acquisition | None = None
    mask: GivenMask | None = None
    lesion_model: str | None = None
    """The name of the imported model that the lesions are from."""
    is_searched: bool = True
    """False where only a mask was measured, for want of a CT or of FDG."""
    repairs: tuple[str, ...]
    notes: tuple[str, ...]
    settings: LesionSettings
    versions: dict[str, str]
    signature: Stamp | None = None
    follow_up: FollowUp | None = Field(default=None, exclude=True)
    """Only the server knows a study's prior. It is in `reviewed.json`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def triage(self) -> Triage:
        """An alert forbids "no findings" even once acknowledged: the scan is no better seen."""
        if self.lesions:
            return "lesions"
        is_open = self.unresolved or self.alerts or not self.is_searched
        return "review" if is_open else "no_findings"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lesions(self) -> tuple[Finding, ...]:
        return self._with_status("lesion")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def review_foci(self) -> tuple[Finding, ...]:
        return self._with_status("review")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rejected(self) -> tuple[Finding, ...]:
        return self._with_status("rejected")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def totals(self) -> Totals:
        lesions, sites = self.lesions, tuple(Site) if self.scan_range or self.is_searched else ()
        return Totals(
            **dict(Total.of([one.counted() for one in lesions])),
            by_method={m: Total.of([one.counted(m) for one in lesions]) for m in Delineation},
            by_site={
                s: Total.of([one.counted() for one in lesions if one.site == s]) for s in sites
            },
            dmax_mm=_greatest_distance_mm(lesions),
            review_tlg_g=sum(focus.tlg_g for focus in self.review_foci),
            is_incomplete=self.is_incomplete,
        )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cautions(self) -> tuple[str, ...]:
        return tuple(alert.text for alert in self.alerts if alert.kind == "caution")

    @property
    def is_incomplete(self) -> bool:
        return any(alert.code in INCOMPLETE for alert in self.alerts)

    @property
    def is_of_lungs_only(self) -> bool:
        """Release 0.1.0 searched nothing else, and recorded no range."""
        return self.scan_range is None and self.is_searched

    @property
    def priority(self) -> Triage:
        """The triage that it sorts with: hot foci and widespread uptake rank as lesions do."""
        is_widespread = any(one.code in _WIDESPREAD for one in self.alerts)
        is_hot = any(one.is_hot_focus for one in self.findings)
        return "lesions" if is_hot or is_widespread else self.triage

    @property
    def listed(self) -> tuple[Finding, ...]:
        """The lesions, then the foci for review."""
        return (*self.lesions, *self.review_foci)

    @property
    def unresolved(self) -> list[str]:
        """What stands in the way of signing off."""
        carried = (one for one in self.findings if one.is_carried and one.status != "review")
        return [
            *(f"alert {alert.key}" for alert in self.alerts if not alert.acknowledged),
            *(f"focus {focus.id}" for focus in self.review_foci),
            *(f"finding {one.id}" for one in carried),
        ]

    def method_of(self, finding: Finding) -> str:
        """How its outline was drawn, in words."""
        return finding.drawn_as or self.settings.delineation_label

    def tracking_uid(self, finding: Finding) -> str:
        """What DICOM knows a lesion by, through amended reports and later studies."""
        if self.follow_up and finding.id in self.follow_up.tracking_uids:
            return self.follow_up.tracking_uids[finding.id]
        peak = [round(mm, 1) + 0.0 for mm in finding.peak_lps_mm]
        name = f"{self.study.fingerprint} {peak} {finding.label}"
        return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"

    def after(self, review: Review) -> Self:
        """This automatic result as a review leaves it."""
        decisions = review.decisions
        findings = (
            one.after(decisions[one.id]) if one.id in decisions else one
            for one in self.with_added(review)
            if not (one.id in decisions and decisions[one.id].merged_into)
        )
        promoted = {position for one in decisions.values() for position in one.promotes}
        dismissed = (one for position, one in enumerate(self.dismissed) if position not in promoted)
        alerts = (
            one.model_copy(update={"acknowledgements": review.acknowledged.get(one.key, ())})
            for one in (*self.alerts, *(self.follow_up.alerts if self.follow_up else ()))
        )
        changes = {"findings": (*findings,), "alerts": (*alerts,), "signature": review.signature}
        return self.model_copy(update=changes | {"dismissed": (*dismissed,)})

    def with_added(self, review: Review) -> list[Finding]:
        """Its findings and the review's, each as it was first outlined."""
        added = [Finding.added(n, one) for n, one in sorted(review.decisions.items()) if one.added]
        return [*self.findings, *added]

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """The result in a `result.json` or `reviewed.json`, of this release or an earlier one."""
        try:
            return cls.model_validate(json.loads(Path(path).read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise RefusalError(
                f"{path} is missing or damaged.",
                "Give a result.json that `photopeak analyze` wrote.",
                "damaged",
            ) from None

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, stored: Any) -> Any:
        has_fields = not isinstance(stored, dict) or stored.keys() >= {"study", "findings"}
        return stored if has_fields else result_fields(stored)

    def _with_status(self, status: Status) -> tuple[Finding, ...]:
        return tuple(one for one in self.findings if one.status == status)


def _greatest_distance_mm(lesions: Sequence[Finding]) -> float | None:
    """A result that was stored without centres goes by the hottest voxels."""
    points = np.array([one.centre_lps_mm or one.peak_lps_mm for one in lesions])
    if len(points) < 2:
        return None
    return float(max(np.linalg.norm(points - point, axis=1).max() for point in points))
