"""A study's earlier studies, and its comparison with the one that is its prior."""

import hashlib
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from pydicom import dcmread

from photopeak.findings import Alert, FollowUp
from photopeak.follow_up import Comparison, Timepoint, compare_timepoints
from photopeak.reporting import alert_lines, comparison_lines
from photopeak.server.fields import explained
from photopeak.server.logs import log
from photopeak.server.storage import alignments, exports
from photopeak.server.storage.link import NO_PRIOR, Link, Prior
from photopeak.server.storage.store import Database, Store
from photopeak.server.storage.versions import Version
from photopeak.server.storage.viewer import open_viewer

_MOST_STUDIES, _MOST_NAMED = 24, 5
_OF_PATIENT = (
    "SELECT other.* FROM studies AS own JOIN studies AS other USING (patient_id) "
    "WHERE own.id = ? AND patient_id != '' AND own.date != '' AND other.date != ''"
)
_EARLIER = f"{_OF_PATIENT} AND (other.date, other.time) < (own.date, own.time)"
_LATER = f"{_OF_PATIENT} AND (other.date, other.time) > (own.date, own.time)"


def earlier_studies(database: Database, study_id: str) -> list[sqlite3.Row]:
    """Those of its patient ID, the latest first, with a result or without."""
    query = f"{_EARLIER} ORDER BY other.date DESC, other.time DESC, other.id LIMIT ?"
    return database.execute(query, (study_id, _MOST_STUDIES)).fetchall()


def later_studies(database: Database, study_id: str) -> list[sqlite3.Row]:
    """The earliest first."""
    query = f"{_LATER} ORDER BY other.date, other.time, other.id LIMIT ?"
    return database.execute(query, (study_id, _MOST_STUDIES)).fetchall()


def link_of(store: Store, database: Database, version: Version) -> Link:
    """Its prior and its comparison, as they would be now. It asks for any alignment that lacks."""
    choices, comparison, problem = (version.link or Link()).choices, None, ""
    uids, alerts = _given_out(store, database, version), alignments.alerts(database, version)
    usable = {
        row["id"]: row for row in earlier_studies(database, version.study_id) if row["version"]
    }
    # A delayed or repeated scan of the same day would hide what changed since the last visit.
    latest = (one for one in usable.values() if one["date"] < version.automatic.study.date)
    row = usable.get(choices.prior_id) or next(latest, None)
    if choices.prior_id == NO_PRIOR or row is None:
        follow_up = FollowUp(alerts=alerts, tracking_uids=uids) if alerts or uids else None
        return Link(choices=choices, follow_up=follow_up)
    earlier = Version.load(database, row["id"], row["version"])
    prior = as_prior(earlier)
    for number in range(1, prior.version):
        if (replaced := prior.model_copy(update={"version": number})).key in choices.pairings:
            was = Version.load(database, prior.id, number).reviewed
            choices = choices.renumbered(replaced, was, prior, earlier.reviewed)
    alignment = alignments.find(database, version, prior.id, prior.version)
    if alignment is None:
        alignments.ask(database, version, earlier)
    elif alignment.registration and alignment.same_patient:
        try:
            comparison = compare_timepoints(
                _timepoint(store, earlier),
                _timepoint(store, version),
                alignment.registration,
                alignment.same_patient,
                choices.pairings.get(prior.key, {}),
            )
        except Exception as error:  # A review must be saved whatever becomes of its comparison.
            log.exception("Study %s: could not compare it.", version.study_id)
            problem = f"The comparison failed. {explained(error)}"
    else:
        problem = alignment.problem
    if comparison:
        alerts += tuple(_alerts(prior, comparison))
    if comparison and not comparison.may_be_of_two:
        uids = _inherited(store, database, earlier, comparison) | uids
    follow_up = FollowUp(
        response=comparison.response if comparison else None,
        lines=_lines(prior, comparison, problem),
        alerts=alerts,
        tracking_uids=uids,
    )
    return Link(
        choices=choices, prior=prior, comparison=comparison, problem=problem, follow_up=follow_up
    )


def _timepoint(store: Store, version: Version) -> Timepoint:
    viewer = open_viewer(store.version_folder(version.study_id, version.number))
    return viewer.timepoint(version.automatic, version.review)


def as_prior(version: Version) -> Prior:
    listed = [
        (one.id, one.status, one.site, one.location, one.suv_peak, one.volume_ml, one.tlg_g)
        for one in version.reviewed.listed
    ]
    return Prior(
        id=version.study_id,
        version=version.number,
        date=version.automatic.study.date,
        signature=version.review.signature,
        digest=hashlib.sha256(repr(listed).encode()).hexdigest()[:16],
    )


def prior_alerts(comparison: Comparison) -> list[str]:
    """In words. The study's own alerts stand in its report already."""
    unalerted = comparison.current.model_copy(update={"alerts": ()})
    return alert_lines(comparison.model_copy(update={"current": unalerted}))


def _alerts(prior: Prior, comparison: Comparison) -> Iterator[Alert]:
    """Another's records, and earlier lesions that may still be there. Each forbids "no findings".

    Another anatomy has its alert from the alignment.
    """
    for reason in comparison.reasons:
        if reason.code == "other_record":
            text = f"The study of {prior.date} has this patient ID. {reason.text}"
            yield Alert(kind="identity", code=f"record-{prior.id}", text=text)
    if comparison.same_patient.verdict == "mismatch":
        return
    unlisted = [pair.prior[0] for pair in comparison.pairs if pair.kind == "unlisted_now"]
    for code, findings, text in (
        ("unlisted_residue", unlisted, "Uptake that is not listed remains where the prior had"),
        ("prior_lesion_missed", comparison.prior_only, "This PET misses where the prior had"),
    ):
        if lesions := [f"#{one.id} ({one.place})" for one in findings if one.status == "lesion"]:
            more = f", and {len(lesions) - _MOST_NAMED} more" if lesions[_MOST_NAMED:] else ""
            named = ", ".join(lesions[:_MOST_NAMED]) + more
            yield Alert(kind="caution", code=code, text=f"{text} a lesion: {named}.")


def _lines(prior: Prior, comparison: Comparison | None, problem: str) -> tuple[str, ...]:
    if comparison is None:
        why = problem or "The comparison was not yet made."
        return f"Not compared with the study of {prior.date}.", why
    basis = "Nobody has signed off the prior's findings."
    if prior.signature:
        basis = f"The prior is as {prior.signature.reader} signed it off on {prior.signature.when}."
    return *comparison_lines(comparison), *prior_alerts(comparison), basis


def _inherited(
    store: Store, database: Database, earlier: Version, comparison: Comparison
) -> dict[int, str]:
    reviewed, given = earlier.reviewed, _given_out(store, database, earlier)
    uids = {one.id: given.get(one.id) or reviewed.tracking_uid(one) for one in reviewed.listed}
    return {now: uids[then] for now, then in comparison.predecessors.items()}


def _given_out(store: Store, database: Database, version: Version) -> dict[int, str]:
    """The tracking UIDs that version 1 of the database drew at random, and kept only in files."""
    row = database.execute(
        "SELECT * FROM exports WHERE study_id = ? AND version = ? AND link IS NULL "
        "AND (held != 'none' OR state IN ('ready', 'queued')) ORDER BY id DESC",
        (version.study_id, version.number),
    ).fetchone()
    if row is None:
        return {}
    lesions = version.automatic.after(exports.review_of(row)).lesions
    uids = _segment_uids(exports.folder_of(store, row) / "seg.dcm")
    outlined = [one.id for one in lesions if one.volume_ml]
    return dict(zip(outlined, uids, strict=True)) if len(outlined) == len(uids) else {}


@lru_cache(64)
def _segment_uids(path: Path) -> list[str]:
    segments = dcmread(path, specific_tags=["SegmentSequence"]) if path.exists() else None
    return [str(one.TrackingUID) for one in segments.SegmentSequence] if segments else []
