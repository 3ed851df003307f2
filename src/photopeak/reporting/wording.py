"""A result in words: the verdict, each finding, and text to paste into a report."""

from collections import Counter
from collections.abc import Sequence

from photopeak.anatomy import Site
from photopeak.findings import Alert, Finding, Result, Stamp, Total, location_of
from photopeak.reporting.board import SiteGroup, most_important, parts_of
from photopeak.reporting.identity import ALERT

NO_FINDINGS = "No FDG-avid lesion detected"
NOT_ASSESSED = (
    "Not assessed: what lies outside the scanned range, disease without FDG uptake, and disease "
    "within normal uptake, such as the brain's or the urine's."
)
ESTIMATED = "Sites and locations are estimates until a reader accepts them."
NO_STAGE = "Findings are grouped by site: neither a primary nor a stage is implied."
INCOMPLETE = "there may be more disease than is listed"
LEAK = "Its outline runs on into uptake that may not be its own."
_LUNGS_ONLY_NO_FINDINGS = (
    "No FDG-avid lung lesion detected; nodes, non-avid nodules and other organs not assessed"
)
_LUNGS_ONLY = "Nodes, non-avid nodules and other organs were not assessed automatically."
_ONLY_THE_MASK = (
    "Only the mask was measured. Nothing else was assessed: the search needs FDG and a CT."
)
_OVERLAP = (
    "Some overlap: each is measured whole, and the totals count what they share once. Pictures and "
    "exported outlines give that to the later one."
)
_LINES_A_PART, _MOST_NAMES = 8, 30
_PERCIST_UPTAKE_MINUTES = (50, 70)


def verdict(result: Result) -> str:
    """One line on the whole result and the range that it speaks of, with no full stop."""
    if not result.scan_range:
        return headline(result)
    top, bottom = (result.scan_range.values[end] for end in ("top", "bottom"))
    extent = f"only the {top} was scanned" if top == bottom else f"scanned from {top} to {bottom}"
    return f"{headline(result)}; {extent}"


def headline(result: Result) -> str:
    """The verdict without its range."""
    if result.triage == "no_findings":
        return _LUNGS_ONLY_NO_FINDINGS if result.is_of_lungs_only else NO_FINDINGS
    lesions, foci, tasks = _lesions(result), result.review_foci, []
    if foci:
        likely = _likely_sites(foci)
        tasks.append(f"{counted(len(foci), 'focus', 'foci')} to review, {_hottest(foci)}{likely}")
    if carried := sum(one.is_carried for one in result.findings):
        tasks.append(f"{counted(carried, 'earlier decision')} to confirm")
    if lesions:
        line = ", and ".join([lesions, *tasks])
    else:
        doubt = ", and ".join(tasks) or (
            "disease cannot be ruled out"
            if result.cautions
            else "no lesion was detected, but the identity check raised an alert"
        )
        lead = "Possible disease" if result.priority == "lesions" and foci else "Needs review"
        line = doubt.capitalize() if result.signature else f"{lead}: {doubt}"
    return f"{line}; {INCOMPLETE}" if result.is_incomplete else line


def _lesions(result: Result) -> str:
    """Those whose site is only an estimate are counted together."""
    lesions, avid = result.lesions, "" if result.mask else "FDG-avid "
    sites = Counter(one.site for one in lesions if not _is_site_open(one))
    words = [
        counted(sites[site], (avid if site == Site.LUNG else "") + lesion_noun(site))
        for site in (*Site, None)
        if sites[site]
    ]
    if others := [one for one in lesions if _is_site_open(one)]:
        noun = "more lesion" if words else "lesion"
        words.append(counted(len(others), noun) + _likely_sites(others))
    return ", ".join(words)


def _is_site_open(finding: Finding) -> bool:
    is_lung_lesion = finding.site == Site.LUNG and finding.status == "lesion"
    return bool(finding.site) and finding.verdict != "accepted" and not is_lung_lesion


def _likely_sites(findings: Sequence[Finding]) -> str:
    sites = {one.site for one in findings}
    names = [_site_noun(site) for site in Site if site in sites]
    return f" (probably {', '.join(names)})" if names else ""


def _hottest(findings: Sequence[Finding]) -> str:
    return f"{'up to ' if findings[1:] else ''}SUVmax {max(one.suv_max for one in findings):.1f}"


def limits(result: Result) -> list[str]:
    """What the verdict does not say."""
    if result.is_of_lungs_only:
        return [] if result.triage == "no_findings" else [_LUNGS_ONLY]
    placed = [one for one in result.listed if one.site]
    is_estimated = any(one.verdict != "accepted" for one in placed)
    caveats = [NO_STAGE] * bool(placed) + [ESTIMATED] * is_estimated
    unseen = NOT_ASSESSED if result.is_searched else _ONLY_THE_MASK
    return [*_source(result), " ".join([*caveats, unseen])]


def _source(result: Result) -> list[str]:
    """Where lesions come from that are not the bundled networks'."""
    if result.lesion_model:
        return [f"The lesions are the marks of an imported model, {result.lesion_model}."]
    if not result.mask:
        return []
    line = f"The lesions are those of the mask{result.mask.file and ' '}{result.mask.file}."
    for heading, names in (("Not measured", result.mask.left_out), ("Empty", result.mask.empty)):
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
            line += f" {heading}: label {'; '.join(names[:_MOST_NAMES])}{more}."
    return [f"{line} {_OVERLAP}" if any(one.overlap for one in result.lesions) else line]


def report_lines(result: Result, in_full: bool = False) -> list[str]:
    """The text of a report: the verdict first, and who stands behind it last.

    Unless it is `in_full`, a long list gives its most important findings and sums up the rest.
    """
    lines = [f"{verdict(result)}."]
    if any(alert.kind == "identity" for alert in result.alerts):
        lines.append(f"{ALERT}.")
    lines += map(alert_line, result.alerts)
    if result.study.indication:
        lines.append(f"Indication: {result.study.indication.rstrip('.')}.")
    if result.scan_range:
        lines.append(result.scan_range.text)
    for part in parts_of(result) if result.listed else ():
        lines += _part_lines(part, len(part.findings) if in_full else _LINES_A_PART)
    lines += (*_totals(result), *(result.follow_up.lines if result.follow_up else ()))
    return [*lines, *limits(result), *_technique(result), standing(result)]


def _part_lines(part: SiteGroup, most: int) -> list[str]:
    if not part.findings:
        return [f"{part.heading}: {part.if_empty}."]
    shown = most_important(part.findings, most)
    lines, ids = [f"{part.heading}:", *map(finding_line, shown)], {one.id for one in shown}
    if rest := [one for one in part.findings if one.id not in ids]:
        foci = sum(one.status == "review" for one in rest)
        among = f", {foci if foci < len(rest) else 'all'} of them for review" if foci else ""
        lines.append(f"And {len(rest)} more{among}, {_hottest(rest)}: see the report's table.")
    return lines


def _totals(result: Result) -> list[str]:
    totals, methods = result.totals, dict.fromkeys(map(result.method_of, result.lesions))
    if not totals.count:
        return []
    line = f"Total volume {_burden(totals)} ({'; '.join(methods)})."
    if totals.is_incomplete:
        line += f" The totals are incomplete: {INCOMPLETE}."
    if totals.dmax_mm is not None:
        line += f" The furthest lesions are {totals.dmax_mm:.0f} mm apart."
    if result.review_foci:
        line += " Foci for review are not counted."
    by_site = [f"{_site_noun(site)} {_burden(one)}" for site, one in site_totals(result).items()]
    return [line, f"By site: {'; '.join(by_site)}."] if by_site else [line]


def site_totals(result: Result) -> dict[Site, Total]:
    """Of each site that has some of the lesions, and not all."""
    totals = result.totals
    return {site: one for site, one in totals.by_site.items() if 0 < one.count < totals.count}


def _burden(total: Total) -> str:
    return f"{total.volume_ml:.1f} mL, TLG {total.tlg_g:.1f} g"


def _technique(result: Result) -> list[str]:
    lines = []
    named = [f"{name.replace('_', ' ')} {r.suv_mean:.1f}" for name, r in result.references if r]
    if named:
        lines.append(f"Reference SUVmean: {', '.join(named)}.")
    if result.suv.uptake_minutes is not None:
        lines.append(f"Uptake time {result.suv.uptake_minutes:.0f} minutes.")
    if fwhm_mm := result.settings.smooth_mm:
        lines.append(f"The PET was first smoothed with a Gaussian of {fwhm_mm:g} mm FWHM.")
    return [*lines, *result.repairs]


def standing(result: Result) -> str:
    if result.signature:
        return stamped("Signed off", result.signature)
    return "Computed automatically, and not signed off by a reader."


def alert_line(alert: Alert) -> str:
    line = f"{'Identity alert' if alert.kind == 'identity' else 'Caution'}: {alert.text}"
    return " ".join([line, *(stamped("Acknowledged", one) for one in alert.acknowledgements)])


def stamped(action: str, stamp: Stamp) -> str:
    line = f"{action} by {stamp.reader} on {stamp.when}"
    return f"{line}: {stamp.note}" if stamp.note else f"{line}."


def lesion_noun(site: Site | None) -> str:
    nouns = {None: "lesion", Site.NODE: "lymph node", Site.PLEURA: "pleural lesion"}
    return nouns.get(site, f"{site} lesion")


def title(finding: Finding) -> str:
    """Such as "Lung lesion 1"."""
    name = "focus for review" if finding.status == "review" else lesion_noun(finding.site)
    return f"{name.capitalize()} {finding.id}"


def _site_noun(site: Site) -> str:
    return {Site.NODE: "lymph node", Site.OTHER: "other tissue"}.get(site, site.value)


def place(finding: Finding) -> str:
    """Such as "right upper lobe", "lymph node, subcarinal (station 7)" or "bone, left side"."""
    site, side = finding.site, "midline" if finding.side == "midline" else f"{finding.side} side"
    if site == Site.LUNG and not finding.location and finding.side != "midline":
        return f"{finding.side} lung"
    where = finding.location or side
    if finding.station:
        where += f" (station {finding.station})"
    known = location_of(finding.location, finding.lobe, finding.station)
    is_plain = known and site not in (Site.NODE, Site.BONE)
    return where if is_plain or not site else f"{_site_noun(site)}, {where}"


def stated_place(finding: Finding) -> str:
    """As the start of a sentence, and no surer than it is."""
    words = f"probably {place(finding)}" if _is_site_open(finding) else place(finding)
    return words[:1].upper() + words[1:]


def finding_line(finding: Finding) -> str:
    where = ("For review. " if finding.status == "review" else "") + stated_place(finding)
    label = "" if finding.label is None else f" (label {labelled(finding)})"
    figures = (
        f"{size(finding)} on PET{widest_on(finding)}",
        f"SUVmax {finding.suv_max:.1f} ({images(finding)})",
        f"SUVpeak {finding.suv_peak:.1f}",
        *([] if finding.sul_peak is None else [f"SULpeak {finding.sul_peak:.1f}"]),
        f"volume {finding.volume_ml:.1f} mL",
        f"TLG {finding.tlg_g:.1f} g" + (f" ({finding.drawn_as})" if finding.drawn_as else ""),
    )
    return " ".join([f"{finding.id}. {where}{label}: {', '.join(figures)}.", *remarks(finding)])


def labelled(finding: Finding) -> str:
    """Its number in a user's mask, and any name."""
    return f"{finding.label}, {finding.name}" if finding.name else str(finding.label)


def remarks(finding: Finding) -> list[str]:
    remarks = ((finding.reason, finding.status == "review"), (LEAK, finding.is_leaking))
    return [text for text, applies in remarks if applies]


def provenance(finding: Finding) -> str:
    """Where a finding came from that is not the analysis's own."""
    if finding.label is not None:
        return f"From the mask: label {labelled(finding)}."
    if finding.split_from:
        return f"Split off finding {finding.split_from} by a reader."
    return "Added by a reader." if finding.is_added else ""


def size(finding: Finding) -> str:
    return " × ".join(f"{length:.0f}" for length in finding.size_mm) + " mm"


def images(finding: Finding) -> str:
    """Where its hottest voxel is."""
    return _slice(finding.pet_image, finding.ct_image, finding.peak_lps_mm[2])


def widest_images(finding: Finding) -> str:
    """Where its axes were measured, if that is known."""
    point = finding.widest_lps_mm
    return _slice(finding.widest_pet_image, finding.widest_ct_image, point[2]) if point else ""


def widest_on(finding: Finding) -> str:
    where = widest_images(finding)
    return f" (widest on {where})" if where not in ("", images(finding)) else ""


def _slice(pet_image: int | None, ct_image: int | None, z_mm: float) -> str:
    numbers = (("PET", pet_image), ("CT", ct_image))
    known = [f"{name} image {number}" for name, number in numbers if number is not None]
    return ", ".join(known) or f"z = {z_mm:.0f} mm"


def percist(result: Result, finding: Finding) -> str:
    """Whether it could be a PERCIST target: that takes both its uptake and the scan's timing."""
    if finding.percist_measurable is None:
        return ""
    if not finding.percist_measurable:
        return "Under PERCIST's threshold."
    minutes, (least, most) = result.suv.uptake_minutes, _PERCIST_UPTAKE_MINUTES
    if minutes is not None and least <= round(minutes) <= most:
        return "Measurable by PERCIST."
    actual = "is not known" if minutes is None else f"was {minutes:.0f}"
    return (
        f"Over PERCIST's threshold, but PERCIST asks for an uptake time of {least} to {most} "
        f"minutes, and this {actual}."
    )


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or f'{one}s'}"
