"""`report.html`: one file, with its pictures, style and script inside."""

import numpy as np

from photopeak.analysis import Analysis
from photopeak.imaging.masks import centroid_mm
from photopeak.imaging.organs import is_lung
from photopeak.lung.records import Lesion
from photopeak.lung.settings import Delineation
from photopeak.reporting import identity, mip, views, wording
from photopeak.reporting.templating import render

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

    return render(
        "report.html",
        result=result,
        mip=mip.rotating_mip(study.pet, result.findings),
        views={finding.id: views_of(finding) for finding in result.findings},
        overview=overview,
        wording=wording,
        identity=identity,
        methods=list(Delineation),
        planes=views.PLANES,
        layers=views.LAYERS,
        mip_frames=mip.FRAMES,
        mip_black_suv=mip.BLACK_AT_SUV,
    )
