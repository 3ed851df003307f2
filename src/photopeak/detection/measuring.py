"""From outlines to a result: numbered findings, each with its figures and its place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from photopeak.anatomy import Atlas
from photopeak.detection.drawn import uptake_cautions
from photopeak.detection.listing import Outlined
from photopeak.findings import (
    Finding,
    LesionSettings,
    Mask,
    Result,
    ScanRange,
    Statement,
    alerts_of,
)
from photopeak.imaging import (
    Acquisition,
    Array,
    Grid,
    PetStudy,
    Volume,
    centroid_mm,
    resample_labels,
)
from photopeak.quantify import (
    NO_REFERENCES,
    REACH_MM,
    Burden,
    Delineation,
    Gauge,
    References,
    Region,
    Uptake,
)
from photopeak.version import VERSION

_MIDLINE_MM = 10.0
_BODY_SUV = 0.3
_MOST_POINTS = 100_000


def measured_result(
    study: PetStudy,
    outlines: Sequence[Outlined],
    settings: LesionSettings,
    references: References,
    atlas: Atlas | None,
    mask: Mask | None,
) -> tuple[Result, Volume]:
    """The result without what a search adds to it, and a map of its ids on the PET's own grid."""
    pet, cautions = Uptake.upright(study.pet), []
    listed = sorted(outlines, key=lambda one: (bool(one.doubt), -one.avid.of(pet.suv).sum()))
    settings = replace(settings, smooth_mm=study.smooth_mm)
    if mask:
        settings = replace(settings, delineation=Delineation.NETWORK, is_edited=True)
        cautions = [*mask.cautions, *uptake_cautions(listed, pet)]
    organs = _organs_near(listed, pet, atlas) if atlas else None
    for_percist = references if study.is_fdg else NO_REFERENCES
    gauge = Gauge(
        pet, organs, for_percist, study.suv.sul_per_suv, study.pet_slices, study.ct_slices
    )
    findings, ids = _findings(listed, gauge, atlas, settings.delineation)
    result = Result(
        study=study.info,
        findings=tuple(findings),
        alerts=alerts_of(None, cautions),
        scan_range=_scan_range(atlas, pet.grid) if atlas else None,
        references=references,
        suv=study.suv,
        acquisition=Acquisition.of(study),
        mask=mask.record if mask else None,
        is_searched=False,
        repairs=(*study.repairs, *(mask.repairs if mask else ())),
        notes=study.notes,
        settings=settings,
        versions={"photopeak": VERSION},
    )
    return result, Volume(ids, pet.grid).reoriented_like(study.pet.grid)


def _findings(
    listed: Sequence[Outlined], gauge: Gauge, atlas: Atlas | None, delineation: Delineation
) -> tuple[list[Finding], Array]:
    """Outlines that overlap are each measured whole. What they share gets the later one's id."""
    pet = gauge.uptake
    ids = pet.grid.blank(np.uint16)
    found, taken = (pet.grid.blank(bool) for _ in range(2))
    wholes = [one.whole for one in listed]
    meetings = zip(wholes, _met(wholes, found), _met(wholes[::-1], taken)[::-1], strict=True)
    shared = [whole for whole, earlier, later in meetings if earlier or later]
    all_outlines, findings = [], []
    for number, (one, place) in enumerate(zip(listed, _places(listed, pet, atlas), strict=True), 1):
        # Other findings bound its figures, but not those that it overlaps.
        partners = [other for other in shared if other.meets(one.whole)]
        _paint(partners, taken, False)
        _paint([one.whole, *partners], found, False)
        outlines = gauge.outlines(one.avid, taken)
        figures = gauge.measure(outlines, found, one.whole, delineation)
        _paint([one.whole, *partners], found, True)
        _paint([*outlines.values(), *partners], taken, True)
        outlines[delineation].paint(ids, number)
        all_outlines.append(outlines)
        fields = dict(figures) | place
        findings.append(
            Finding(**fields, id=number, label=one.label, name=one.name, doubt=one.doubt)
        )
    if shared:
        overlaps = zip(findings, _overlaps(all_outlines, gauge), strict=True)
        findings = [one.model_copy(update={"overlap": overlap}) for one, overlap in overlaps]
    return findings, ids


def _organs_near(listed: Sequence[Outlined], pet: Uptake, atlas: Atlas) -> Array:
    """Labels on the PET's grid, as far as thresholds reach."""
    organs = pet.grid.blank(np.uint8)
    for box in (pet.around(one.avid, REACH_MM).box for one in listed):
        organs[box] = resample_labels(atlas.structures, pet.grid.crop(box)).array
    return organs


def _met(regions: Sequence[Region], mask: Array) -> list[bool]:
    """Paints them in turn, and gives whether each met one before it."""
    met = []
    for region in regions:
        met.append(bool(region.of(mask).any()))
        region.paint(mask, True)
    return met


def _paint(regions: Sequence[Region], mask: Array, value: bool) -> None:
    for region in regions:
        region.paint(mask, value)


def _overlaps(
    all_outlines: Sequence[dict[Delineation, Region]], gauge: Gauge
) -> list[dict[Delineation, Burden] | None]:
    """What each finding shares with later ones, by each method."""
    overlaps: list[dict[Delineation, Burden]] = [{} for _ in all_outlines]
    for method in Delineation:
        is_counted = gauge.uptake.grid.blank(bool)
        for outlines, overlap in zip(all_outlines[::-1], overlaps[::-1], strict=True):
            overlap[method] = gauge.burden(outlines[method].where(is_counted))
            outlines[method].paint(is_counted, True)
    return [one if any(part.volume_ml for part in one.values()) else None for one in overlaps]


def _scan_range(atlas: Atlas, pet: Grid) -> Statement:
    (_, _, low), (_, _, high) = pet.bounds_mm
    bottom, top = (atlas.bearings.level_at(z).value for z in (low, high))
    wording = ScanRange.WITHIN if top == bottom else ScanRange.BETWEEN
    return wording.stated(length_cm=round(float(high - low) / 10, 1), top=top, bottom=bottom)


def _places(listed: Sequence[Outlined], pet: Uptake, atlas: Atlas | None) -> list[dict[str, Any]]:
    """Without a CT, only the side is known, by the middle of the body on the PET."""
    voxels = (one.whole.voxels for one in listed)
    points = (pet.grid.to_patient(own[:: 1 + len(own) // _MOST_POINTS]) for own in voxels)
    if atlas:
        pairs = zip(points, listed, strict=True)
        return [dict(atlas.place_of(own, one.is_lung_lesion)) for own, one in pairs]
    body = pet.suv.max(axis=1, keepdims=True)  # As seen from the front.
    front = pet.grid.crop(tuple(slice(0, size) for size in body.shape))
    midline_mm = centroid_mm(body >= min(_BODY_SUV, body.max()), front)[0]
    leftwards_mm = (own[:, 0].mean() - midline_mm for own in points)
    return [
        {"site": None, "side": "midline" if abs(x) < _MIDLINE_MM else "left" if x > 0 else "right"}
        for x in leftwards_mm
    ]
