"""The report, automatic or signed: one file, with its pictures, style and script inside."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np

from photopeak.anatomy import is_lung, undivided
from photopeak.findings import Analysis, Finding, Result
from photopeak.imaging import Array, centroid_mm
from photopeak.pages import data_uri, render
from photopeak.quantify import Delineation
from photopeak.reporting import identity, mip, views, wording
from photopeak.reporting.board import most_important, parts_of
from photopeak.reporting.edition import FIRST, Edition

_ANGLES_DEGREES = range(0, 360, 15)
_OVERVIEW_TOP_SUV = 7.0
_MOST_PICTURED_TWICE = 8


class _Embedded(NamedTuple):
    """Views with their sheet compressed at once, so that the next can have its memory."""

    uri: str
    top_suv: float
    point_percent: list[Array]

    @classmethod
    def of(cls, shown: views.Views) -> Self:
        return cls(data_uri(shown.sheet), shown.top_suv, shown.point_percent)


def report_html(analysis: Analysis, edition: Edition = FIRST) -> str:
    """Its size is bounded by its pictures: each further finding adds only a row of a table."""
    result, organs = analysis.result, analysis.organs
    lungs = organs.with_array(is_lung(organs.array))
    has_lungs = lungs.array.any()
    centre = views.chest_centre_of(organs)
    twice = {one.id for one in most_important(result.listed, _MOST_PICTURED_TWICE)}

    def embedded_views(finding: Finding) -> list[_Embedded]:
        shown = views.finding_views(analysis, finding, centre, finding.id in twice)
        return list(map(_Embedded.of, shown))

    with ThreadPoolExecutor(1) as aside:
        mips = aside.submit(mip.mips_of, analysis, _ANGLES_DEGREES)
        of_findings = {one.id: embedded_views(one) for one in views.pictured(result)}
        point_mm, sides = centre, undivided(organs.array)
        if has_lungs:
            point_mm = centroid_mm(sides == np.bincount(sides[lungs.array]).argmax(), lungs.grid)
        overview = views.views_through(analysis.study, lungs, point_mm, centre, _OVERVIEW_TOP_SUV)
    return render(
        "photopeak.reporting",
        "report.html",
        result=result,
        amendment=edition.statement,
        mips=mips.result(),
        mip_sheet=data_uri(np.hstack([one.picture for one in mips.result()])),
        parts=parts_of(result),
        views=of_findings,
        selection=selection(result),
        has_lungs=has_lungs,
        overview=_Embedded.of(overview),
        wording=wording,
        identity=identity,
        methods=list(Delineation),
        planes=views.PLANES,
        layers=views.LAYERS if analysis.study.ct else views.PET_LAYERS,
        letter_mm=mip.LETTER_MM,
        mip_black_suv=mip.BLACK_AT_SUV,
    )


def selection(result: Result) -> list[str]:
    """What is said where the pictures leave findings out."""
    count, limits = len(result.listed), {"ringed": mip.MOST_RINGED, "pictured": views.MOST_PICTURED}
    shown = " and ".join(f"{most} are {verb}" for verb, most in limits.items() if most < count)
    line = f"Of the {count} findings, {shown}: the largest lesions and hottest foci of each site."
    return [line] if shown else []
