"""The report, automatic or signed: one file, with its pictures, style and script inside."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from photopeak.anatomy import is_lung, undivided
from photopeak.findings import Analysis, Result
from photopeak.imaging import centroid_mm
from photopeak.pages import data_uri, render
from photopeak.quantify import Delineation
from photopeak.reporting import identity, mip, views, wording
from photopeak.reporting.board import most_important, parts_of
from photopeak.reporting.edition import FIRST, Edition

_ANGLES_DEGREES = range(0, 360, 15)
_OVERVIEW_TOP_SUV = 7.0
_MOST_PICTURED_TWICE = 8


def report_html(analysis: Analysis, edition: Edition = FIRST) -> str:
    """Its size is bounded by its pictures: each further finding adds only a row of a table."""
    result, organs = analysis.result, analysis.organs
    lungs = organs.with_array(is_lung(organs.array))
    has_lungs = lungs.array.any()
    centre = views.chest_centre_of(organs)

    def overview() -> views.Views:
        point_mm, sides = centre, undivided(organs.array)
        if has_lungs:
            point_mm = centroid_mm(sides == np.bincount(sides[lungs.array]).argmax(), lungs.grid)
        return views.views_through(analysis.study, lungs, point_mm, centre, _OVERVIEW_TOP_SUV)

    twice = {one.id for one in most_important(result.listed, _MOST_PICTURED_TWICE)}
    with ThreadPoolExecutor(1) as aside:
        mips = aside.submit(mip.mips_of, analysis, _ANGLES_DEGREES)
        of_lungs = aside.submit(overview)
        of_findings = {
            one.id: views.finding_views(analysis, one, centre, one.id in twice)
            for one in views.pictured(result)
        }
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
        overview=of_lungs.result(),
        wording=wording,
        identity=identity,
        data_uri=data_uri,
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
