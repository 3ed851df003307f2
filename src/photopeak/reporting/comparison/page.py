"""The page of a comparison: one file, with its pictures, style and script inside."""

from dataclasses import dataclass

import numpy as np

from photopeak.findings import Analysis
from photopeak.follow_up import Comparison, Timepoint
from photopeak.imaging import Array, PetStudy
from photopeak.pages import data_uri, render
from photopeak.reporting import mip, views
from photopeak.reporting.comparison import wording
from photopeak.reporting.comparison.wording import Course

_MOST_PICTURED = 12


@dataclass(frozen=True)
class _Side:
    analysis: Analysis
    centre_mm: Array

    @classmethod
    def of(cls, timepoint: Timepoint) -> "_Side":
        result, labels = timepoint.result, timepoint.labels
        study = PetStudy(pet=timepoint.pet, ct=timepoint.ct, info=result.study, suv=result.suv)
        organs = timepoint.organs or study.pet.with_array(np.zeros(study.pet.grid.shape, np.uint8))
        return cls(Analysis(result, study, organs, labels), views.chest_centre_of(organs))

    def views_of(self, ids: list[int], point_mm: Array, top_suv: float) -> views.Views:
        labels = self.analysis.labels
        near = labels.crop(labels.grid.box(point_mm - 150, point_mm + 150))
        outline = near.with_array(np.isin(near.array, ids))
        return views.views_through(self.analysis.study, outline, point_mm, self.centre_mm, top_suv)


def comparison_html(
    comparison: Comparison, prior: Timepoint, current: Timepoint, with_links: bool = False
) -> str:
    """Its size is bounded by its pictures: each further finding adds only a row of the table."""
    sides, courses = [_Side.of(prior), _Side.of(current)], wording.courses_of(comparison)
    mips = [mip.mips_of(side.analysis, [0])[0] for side in sides]
    tops = np.array([mips[0].top_mm + comparison.shift_mm[2], mips[1].top_mm])
    drops = tops.max() - tops
    return render(
        "photopeak.reporting",
        "comparison.html",
        comparison=comparison,
        courses=courses,
        views={n: _both_views(courses[n], sides) for n in _pictured(comparison, courses)},
        mips=mips,
        drops_mm=drops,
        mip_width_mm=max(one.size_mm[0] for one in mips),
        mip_height_mm=max(drops + [one.size_mm[1] for one in mips]),
        with_links=with_links,
        wording=wording,
        data_uri=data_uri,
        planes=views.PLANES[:2],
        layers=views.LAYERS if prior.ct or current.ct else views.PET_LAYERS,
        letter_mm=mip.LETTER_MM,
        mip_black_suv=mip.BLACK_AT_SUV,
    )


def _pictured(comparison: Comparison, courses: list[Course]) -> list[int]:
    """The positions of the targets' rows, and of as many from the top as there is room for."""
    target = comparison.target
    then, now = (target.prior_id, target.current_id) if target else (None, None)

    def is_target(course: Course) -> bool:
        return any(f.id == then for f in course.prior) or any(f.id == now for f in course.current)

    order = sorted(range(len(courses)), key=lambda n: not is_target(courses[n]))
    return sorted(order[:_MOST_PICTURED])


def _both_views(course: Course, sides: list[_Side]) -> list[views.Views | None]:
    """On one scale. A study that does not list the finding is shown at its registered place."""
    hottest = max(one.suv_max for one in (*course.prior, *course.current))
    top_suv = float(np.clip(np.ceil(hottest), 5, 15))
    return [
        side.views_of(
            [one.id for one in own],
            np.array(own[0].peak_lps_mm if own else course.lead.counterpart.lps_mm),
            top_suv,
        )
        if peak is not None
        else None
        for side, own, peak in zip(sides, (course.prior, course.current), course.peaks, strict=True)
    ]
