"""`reviewed.json`, and the API's answer: a reviewed result laid out beside the automatic one."""

from typing import Literal, Self

from photopeak.anatomy import Lobe, Site
from photopeak.findings.alerts import Alert
from photopeak.findings.finding import Dismissed, Finding, Origin
from photopeak.findings.result import FollowUp, Result, Total, Triage
from photopeak.findings.review import Review, Stamp, Threshold, Verdict
from photopeak.records import Record


class ListedFinding(Record):
    id: int
    origin: Origin
    verdict: Verdict | None
    """Null until a reader decides. An undecided lesion counts, and an undecided focus does not."""
    counts: bool
    site: Site | None
    location: str
    lobe: Lobe | None
    station: str | None
    method: str
    threshold: Threshold | None
    """Null for the automatic outline."""
    measured: Finding
    automatic: Finding | None
    reason: str
    is_leaking: bool
    decided_by: Stamp | None
    is_carried: bool


class ReviewJson(Record):
    """It works nothing out: every value is the `Result`'s."""

    schema_version: Literal[2] = 2
    revision: int
    findings: tuple[ListedFinding, ...]
    dismissed: tuple[Dismissed, ...]
    """Without what a reader has promoted."""
    alerts: tuple[Alert, ...]
    signature: Stamp | None
    triage: Triage
    priority: Triage
    """As the triage, but `lesions` for hot foci and widespread uptake too."""
    totals: dict[str, Total]
    """Of what counts: by site, and `all`."""
    is_incomplete: bool
    """There may be more disease than the totals hold."""
    unresolved: list[str]
    """What stands in the way of signing off."""
    follow_up: FollowUp | None = None
    """Null without a prior."""
    automatic: Result

    @classmethod
    def of(cls, automatic: Result, review: Review) -> Self:
        result, first = automatic.after(review), {one.id: one for one in automatic.findings}
        findings = (
            ListedFinding(
                **dict(one),
                origin=one.origin,
                counts=one.status == "lesion",
                method=result.method_of(one),
                measured=one,
                automatic=first.get(one.id),
                reason=one.reason,
            )
            for one in result.findings
        )
        totals = {site.value: total for site, total in result.totals.by_site.items()}
        return cls(
            revision=review.revision,
            findings=tuple(findings),
            dismissed=result.dismissed,
            alerts=result.alerts,
            signature=result.signature,
            triage=result.triage,
            priority=result.priority,
            is_incomplete=result.is_incomplete,
            totals=totals | {"all": Total.of(result.lesions)},
            unresolved=result.unresolved,
            follow_up=result.follow_up,
            automatic=automatic,
        )
