"""`report.html`: one file, with its pictures, style and script inside."""

from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from photopeak.analysis import Analysis
from photopeak.imaging.masks import centroid_mm
from photopeak.imaging.organs import is_lung
from photopeak.lung.records import Lesion
from photopeak.lung.settings import Delineation
from photopeak.reporting import mip, views, wording

_TOP_SUV_RANGE = (5.0, 15.0)
_OVERVIEW_TOP_SUV = 7.0


def report_html(analysis: Analysis) -> str:
    result, study = analysis.result, analysis.study
    lungs = analysis.organs.with_array(is_lung(analysis.organs.array))
    centre = np.mean(lungs.grid.bounds_of(lungs.array), axis=0)
    larger_lung = analysis.organs.array == np.bincount(analysis.organs.array[lungs.array]).argmax()
    overview = views.views_through(
        study, lungs, centroid_mm(larger_lung, lungs.grid), centre, _OVERVIEW_TOP_SUV
    )

    def views_of(finding: Lesion) -> views.Views:
        outline = analysis.labels.with_array(analysis.labels.array == finding.id)
        top_suv = float(np.clip(np.ceil(finding.suv_max), *_TOP_SUV_RANGE))
        return views.views_through(study, outline, np.array(finding.peak_lps_mm), centre, top_suv)

    return _template().render(
        result=result,
        mip=mip.rotating_mip(study.pet, result.findings),
        views={finding.id: views_of(finding) for finding in result.findings},
        overview=overview,
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("photopeak.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["fixed"] = lambda value, digits=1: (
        "–" if value is None else f"{value:.{digits}f}"
    )
    environment.globals.update(
        wording=wording,
        methods=list(Delineation),
        planes=views.PLANES,
        layers=views.LAYERS,
        mip_frames=mip.FRAMES,
        mip_black_suv=mip.BLACK_AT_SUV,
    )
    return environment.get_template("report.html")
