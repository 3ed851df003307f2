"""Pairs of studies made by hand: balls in a uniform body, whose figures are as stated."""

from dataclasses import dataclass, replace

import numpy as np

from photopeak.findings import Alert
from photopeak.follow_up import Fit, Registration, SamePatient, Timepoint, compare_timepoints
from photopeak.imaging import Acquisition, Grid, StudyInfo, SuvDerivation, Volume
from photopeak.quantify import Reference, References
from tests.findings import examples

COUCH_MM = np.array([20.0, -12.0, 300.0])
"""Every current study lies this far from its prior."""
SAME = SamePatient(verdict="consistent")
LEFT, RIGHT, LOW = (62, 2, 2), (-62, 2, 2), (2, 2, -62)


@dataclass(frozen=True)
class Ball:
    suv: float
    at: tuple = RIGHT
    mm: float = 24
    status: str = "lesion"
    """Or review, rejected, or unlisted."""
    tlg_g: float | None = None
    site: str = "lung"


def timepoint(
    balls,
    *,
    later=False,
    tissue_suv=0.5,
    liver=2.0,
    blood=None,
    sul_per_suv=1.0,
    uptake=60,
    dose=300,
    bottom_mm=-100,
    cautions=(),
    values=None,
    **info,
):
    """The liver's SD is 0.25, so that PERCIST's threshold is 3.5. Ids follow the balls' order."""
    shift = COUCH_MM * later
    grid = Grid.axial(np.add((-100, -48, bottom_mm), shift), np.add((100, 48, 60), shift), 4)
    suv, labels = np.full(grid.shape, tissue_suv, np.float32), np.zeros(grid.shape, np.uint8)
    findings = []
    for number, ball in enumerate(balls, 1):
        inside = grid.distances_mm(ball.at + shift) <= ball.mm / 2
        suv[inside] = ball.suv
        if ball.status != "unlisted":
            labels[inside] = number
            findings.append(_finding(number, ball, shift, sul_per_suv))
    regions = [
        mean and Reference(suv_mean=mean, suv_sd=0.25, centre_lps_mm=(0, 0, 0))
        for mean in (liver, blood)
    ]
    references = References(liver=regions[0], blood_pool=regions[1])
    findings = [
        one.model_copy(update={"percist_measurable": references.is_measurable(one.suv_peak)})
        for one in findings
    ]
    date = "2026-04-10" if later else "2026-01-05"
    header = {"fingerprint": date, "date": date, "patient_id": "P1", "weight_kg": 70}
    result = examples.result(
        findings,
        study=StudyInfo(**header | {"scanner": "Maker 1", "reconstruction": "OSEM"} | info),
        references=references,
        suv=SuvDerivation(rule="test", sul_per_suv=sul_per_suv, uptake_minutes=uptake),
        acquisition=Acquisition(voxel_mm=(4, 4, 4), dose_mbq=dose),
    )
    alerts = tuple(Alert(kind="caution", **dict(one)) for one in cautions)
    result = result.model_copy(update={"alerts": alerts} | (values or {}))
    return Timepoint(result, Volume(suv, grid), Volume(labels, grid))


def _finding(number, ball, shift, sul_per_suv):
    volume_ml = np.pi / 6 * (ball.mm / 10) ** 3
    finding = examples.lesion(
        number,
        volume_ml,
        (ball.tlg_g or volume_ml * ball.suv) / volume_ml,
        reason="In doubt." if ball.status == "review" else None,
        site=ball.site,
        peak_lps_mm=tuple(ball.at + shift),
        suv_max=ball.suv,
        suv_peak=ball.suv,
        sul_peak=sul_per_suv and ball.suv * sul_per_suv,
    )
    return finding.model_copy(update={"verdict": "rejected"} if ball.status == "rejected" else {})


def registration(error_mm=(0, 0, 0), trust="good"):
    rigid, lattice = np.eye(4), Grid.axial((-100,) * 3, (100,) * 3, 100)
    rigid[:3, 3] = COUCH_MM + error_mm
    fit = Fit(basis="ct", trust=trust, error_mm=0, matched=1, overlap_mm=160)
    return Registration.of(rigid, lattice, np.zeros((3, 2, 2, 2)), np.zeros((2, 2, 2)), fit)


def compared(before, after, then=None, now=None, *, same=SAME, corrections=None, **fit):
    prior, current = timepoint(before, **then or {}), timepoint(after, later=True, **now or {})
    return compare_timepoints(prior, current, registration(**fit), same, corrections or {})


def with_organ(point, label, box_mm):
    """The timepoint with one organ, which fills a box."""
    organs = np.zeros(point.pet.grid.shape, np.uint8)
    organs[point.pet.grid.box(*box_mm)] = label
    return replace(point, organs=point.pet.with_array(organs))


def codes(statements):
    return [one.code for one in statements]


def ids(findings):
    return [one.id for one in findings]
