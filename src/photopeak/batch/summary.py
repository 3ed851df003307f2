"""A batch's tables and its index page, from what each job's folder holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from photopeak.anatomy import Site
from photopeak.batch.given import overrides_text
from photopeak.batch.jobs import Entry, Job
from photopeak.batch.pairs import PairJob
from photopeak.batch.studies import StudyJob
from photopeak.errors import RefusalError, shown_name
from photopeak.findings import Result
from photopeak.follow_up import Comparison
from photopeak.identity import Identity
from photopeak.imaging import StudyInfo
from photopeak.pages import render
from photopeak.quantify import Delineation
from photopeak.reporting import (
    COMPARISON_COLUMNS,
    FOCUS_COLUMNS,
    LESION_COLUMNS,
    comparison_row,
    focus_rows,
    lesion_rows,
    wording,
)
from photopeak.tables import write_table

Cells = dict[str, object]

_WHOSE = ("study_uid", "patient_id", "date")
_MEASURES = ("volume_ml", "tlg_g")
_ATTRIBUTES = ("sex", "age", "weight")
_BY_SITE = ("lesions", "total_volume_ml", "total_tlg_g")
_PLACES = {"": None} | {f"_{site}": site for site in Site}
_VOXEL = ("voxel_x_mm", "voxel_y_mm", "voxel_z_mm")
STUDY_COLUMNS = (
    *_WHOSE,
    *("status", "reason", "scanner", "reconstruction", "uptake_minutes", "liver_suv_mean"),
    *("identity_verdict", "triage", "lesions", "review_foci", "delineation"),
    *(f"total_{measure}" for measure in _MEASURES),
    *(f"total_{measure}_{method}" for method in Delineation for measure in _MEASURES),
    "review_tlg_g",
    *(f"{name}_{part}" for name in _ATTRIBUTES for part in ("recorded", "estimate", "verdict")),
    *("identity_alerts", "cautions", "repairs", "versions", "source", "outputs"),
    *("time", "overrides", "notes"),
    *("verdict", "priority", "scan_range", "totals_incomplete", "review_suv_max", "dismissed"),
    *("suv_max", "suv_peak", "sul_peak", "dmax_mm"),
    *("tracer", "dose_mbq", *_VOXEL, "filter", "smooth_mm"),
    *("blood_pool_suv_mean", "liver_suv_sd", "liver_noise_percent", "mask_left_out"),
    *(f"{name}_{site}" for site in Site for name in (*_BY_SITE, "review_foci")),
    *("whole_body_suv_max", "whole_body_dmax_mm"),
    *(f"whole_body_{measure}{place}" for place in _PLACES for measure in _MEASURES),
)
_PAIR_COLUMNS = (
    *("patient_id", "prior_study_uid", "current_study_uid", "prior_date", "current_date"),
    *("status", "reason", *COMPARISON_COLUMNS, "studies_between", "outputs"),
)
SUMMARY_FILES = ("studies.csv", "lesions.csv", "review_foci.csv", "comparisons.csv", "index.html")
_URGENCY = ("mismatch", "failed", "refused", "lesions", "review")


def write_summary(
    studied: Iterable[tuple[StudyJob, Entry]], paired: Iterable[tuple[PairJob, Entry]], stage: Path
) -> None:
    studies: list[Cells] = []
    lesions: list[list[object]] = []
    foci: list[list[object]] = []
    for job, entry in studied:
        cells, result = _study_cells(job, entry)
        studies.append(cells)
        whose = [cells[name] for name in _WHOSE]
        lesions += [[*whose, *row] for row in lesion_rows(result)] if result else []
        foci += [[*whose, *row] for row in focus_rows(result)] if result else []
    pairs = [_pair_cells(job, entry) for job, entry in paired]
    page = render(
        "photopeak.batch",
        "batch.html",
        studies=sorted(studies, key=_urgency),
        pairs=pairs,
        counts=Counter(map(_state, studies)),
        state_of=_state,
        not_assessed=wording.NOT_ASSESSED,
        delineations=sorted({str(one["delineation"]) for one in studies if "delineation" in one}),
        mismatches=sum(one.get("identity_verdict") == "mismatch" for one in studies),
    )
    _write_cells(stage / "studies.csv", STUDY_COLUMNS, studies)
    _write_cells(stage / "comparisons.csv", _PAIR_COLUMNS, pairs)
    write_table(stage / "lesions.csv", (*_WHOSE, *LESION_COLUMNS), lesions)
    write_table(stage / "review_foci.csv", (*_WHOSE, *FOCUS_COLUMNS), foci)
    (stage / "index.html").write_text(page, "utf-8", errors="replace")


def _write_cells(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    cells = (map(row.get, columns) for row in rows)
    rounded = ([round(v, 3) + 0.0 if isinstance(v, float) else v for v in row] for row in cells)
    write_table(path, columns, rounded)


def _state(cells: Cells) -> object:
    is_raised = cells.get("priority") != cells.get("triage")
    return "suspect" if is_raised else cells.get("triage") or cells["status"]


def _urgency(cells: Cells) -> list[bool]:
    states = [cells.get(name) for name in ("identity_verdict", "status", "priority")]
    return [state not in states for state in _URGENCY]


def _job_cells(job: Job, entry: Entry) -> Cells:
    if entry.files and not (job.folder / job.RESULT).exists():
        raise RefusalError(
            f"What a worker wrote to {job.folder} cannot be seen from here.",
            "Put {field} on a disk that all the machines share.",
            "unavailable",
            "out",
        )
    outputs = job.folder.relative_to(job.plan.out).as_posix() if entry.files else None
    return {"status": entry.status, "reason": entry.reason, "outputs": outputs}


def _pair_cells(job: PairJob, entry: Entry) -> Cells:
    cells: Cells = {"patient_id": job.current.info.patient_id, "studies_between": job.between}
    for role, info in (("prior", job.prior.info), ("current", job.current.info)):
        cells |= {f"{role}_study_uid": info.study_uid, f"{role}_date": info.date}
    cells |= _job_cells(job, entry)
    return cells | (comparison_row(Comparison.load(job.folder / job.RESULT)) if entry.files else {})


def _study_cells(job: StudyJob, entry: Entry) -> tuple[Cells, Result | None]:
    plan = job.plan
    cells = _job_cells(job, entry) | {
        **{name: getattr(job.info, name) for name in (*_WHOSE, "time")},
        "overrides": overrides_text(job.options, plan.key),
        "source": "" if plan.key else shown_name(job.study.place),
    }
    if entry.status != "done":
        return cells, None
    cells["versions"] = "; ".join(f"{name} {version}" for name, version in plan.versions.items())
    if entry.study:
        return cells | _identity_cells(entry.study, entry.identity), None
    result = Result.load(job.folder / job.RESULT)
    cells |= _identity_cells(result.study, result.identity) | _quality_cells(result)
    return cells | _finding_cells(result) | _whole_body_cells(result), result


def _identity_cells(study: StudyInfo, identity: Identity | None) -> Cells:
    cells: Cells = {name: getattr(study, name) for name in ("scanner", "reconstruction", "tracer")}
    if identity is None:
        return cells
    return cells | {
        "identity_verdict": identity.verdict,
        "identity_alerts": " ".join(identity.alerts.values()),
        **{
            f"{name}_{part}": value
            for name in _ATTRIBUTES
            for part, value in getattr(identity, name)
        },
    }


def _quality_cells(result: Result) -> Cells:
    scan, liver, blood = result.acquisition, result.references.liver, result.references.blood_pool
    return {
        "uptake_minutes": result.suv.uptake_minutes,
        "dose_mbq": scan and scan.dose_mbq,
        **dict(zip(_VOXEL, scan.voxel_mm if scan else (), strict=False)),
        "filter": scan and scan.filter,
        "smooth_mm": result.settings.smooth_mm,
        "blood_pool_suv_mean": blood and blood.suv_mean,
        "liver_suv_mean": liver and liver.suv_mean,
        "liver_suv_sd": liver and liver.suv_sd,
        "liver_noise_percent": liver and liver.noise_percent,
    }


def _whole_body_cells(result: Result) -> Cells:
    """As if every focus for review were a lesion. There are none where nothing was searched."""
    if not result.is_searched:
        return {}
    accepted = [one.model_copy(update={"verdict": "accepted"}) for one in result.listed]
    totals = result.model_copy(update={"findings": accepted}).totals
    burdens = {place: totals.by_site[site] if site else totals for place, site in _PLACES.items()}
    return {
        "whole_body_suv_max": max((one.suv_max for one in accepted), default=None),
        "whole_body_dmax_mm": totals.dmax_mm,
        **{
            f"whole_body_{m}{end}": getattr(one, m)
            for end, one in burdens.items()
            for m in _MEASURES
        },
    }


def _finding_cells(result: Result) -> Cells:
    totals = result.totals
    sites, foci = totals.by_site, Counter(one.site for one in result.review_foci)
    burdens = {"": totals} | {f"_{method}": one for method, one in totals.by_method.items()}
    searched: Cells = {
        "review_foci": len(result.review_foci),
        "review_tlg_g": totals.review_tlg_g,
        "review_suv_max": max((one.suv_max for one in result.review_foci), default=None),
        "dismissed": len(result.dismissed),
        **{f"review_foci_{site}": foci[site] for site in sites},
    }
    return (searched if result.is_searched else {}) | {
        "triage": result.triage,
        "lesions": len(result.lesions),
        "delineation": result.settings.delineation_name,
        "cautions": " ".join(result.cautions),
        "repairs": " ".join(result.repairs),
        "notes": " ".join(result.notes),
        **{f"total_{m}{end}": getattr(one, m) for end, one in burdens.items() for m in _MEASURES},
        "verdict": wording.verdict(result),
        "priority": result.priority,
        "scan_range": result.scan_range and result.scan_range.text,
        "totals_incomplete": totals.is_incomplete,
        **{
            name: max(filter(None, (getattr(one, name) for one in result.lesions)), default=None)
            for name in ("suv_max", "suv_peak", "sul_peak")
        },
        "dmax_mm": totals.dmax_mm,
        "mask_left_out": result.mask and "; ".join(result.mask.left_out),
        **{
            f"{name}_{site}": value
            for site, one in sites.items()
            for name, value in zip(_BY_SITE, (one.count, one.volume_ml, one.tlg_g), strict=True)
        },
    }
