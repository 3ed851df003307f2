"""Findings in the order that a tumour board reads them, and which of many matter most."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from photopeak.anatomy import Site
from photopeak.findings import Caution, Finding, Result

_PARTS: dict[str, tuple[Site | None, ...]] = {
    "Primary site (lung)": (Site.LUNG,),
    "Lymph nodes": (Site.NODE,),
    "Pleura and distant sites": (Site.PLEURA, Site.LIVER, Site.ADRENAL, Site.BONE, Site.OTHER),
    "Site not known": (None,),
}


@dataclass(frozen=True)
class SiteGroup:
    """Findings go by where they lie. That says nothing of which is the primary, or of a stage."""

    heading: str
    findings: list[Finding]
    """The lesions, then the foci for review, each by site."""
    if_empty: str


def parts_of(result: Result) -> list[SiteGroup]:
    parts, listed = [], result.listed
    for heading, sites in _PARTS.items():
        own = [one for site in sites for one in listed if one.site == site]
        if own or (None not in sites and result.is_searched):
            own.sort(key=lambda one: one.status == "review")
            parts.append(SiteGroup(heading, own, _if_empty(result, Site.LUNG in sites)))
    return parts


def most_important(findings: Sequence[Finding], count: int) -> list[Finding]:
    """In their own order. The sites take turns, so that a lone metastasis is never crowded out.

    Within a site, the largest lesions and the hottest foci come first.
    """
    kinds: dict[tuple[Site | None, str], list[Finding]] = {}
    for one in sorted(findings, key=_weight):
        kinds.setdefault((one.site, one.status), []).append(one)
    turns = [one.id for turn in zip_longest(*kinds.values()) for one in turn if one]
    chosen = set(turns[:count])
    return [one for one in findings if one.id in chosen]


def _weight(finding: Finding) -> tuple[bool, float]:
    is_open = finding.status == "review"
    return is_open, -(finding.suv_max if is_open else finding.tlg_g)


def _if_empty(result: Result, is_lung: bool) -> str:
    if is_lung:
        is_searched = all(alert.code != Caution.NO_LUNGS.code for alert in result.alerts)
    else:
        is_searched = not result.is_of_lungs_only
    if not is_searched:
        return "not assessed"
    return "none listed, but see the cautions" if result.cautions else "none listed"
