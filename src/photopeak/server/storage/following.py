"""Keeping each study's comparison in step with its own review and with its prior's.

Whatever changes a study calls `follow` or `spread` in the same transaction. An open study takes the
change. A signed one keeps what was signed, and gets a notice.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pydicom import dcmread

from photopeak.findings import Alert, FollowUp
from photopeak.follow_up import Comparison, Timepoint, compare_timepoints
from photopeak.reporting import alert_lines, comparison_lines
from photopeak.server.fields import explained
from photopeak.server.logs import log
from photopeak.server.storage import alignments, audit, exports
from photopeak.server.storage.changes import History
from photopeak.server.storage.link import NO_PRIOR, Link, Prior
from photopeak.server.storage.store import Database, Store, update
from photopeak.server.storage.versions import Version, save_review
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


def follow(store: Store, database: Database, version: Version) -> Version:
    """Saves a version that has itself changed, and gives it with its comparison."""
    if version.review.signature is None:
        version = replace(version, link=_link(store, database, version))
    _save(database, version)
    _pass_on(store, database, version.study_id)
    return version


def dependents(database: Database, study_id: str) -> list[str]:
    """The studies that a new version of this one, or its deletion, may bear on. Earliest first."""
    rows = database.execute(
        "SELECT id FROM studies WHERE prior_id = ?1 "
        "OR id IN (SELECT study_id FROM alignments WHERE prior_id = ?1) ORDER BY date, time",
        (study_id,),
    )
    later = (row["id"] for row in later_studies(database, study_id))
    return list(dict.fromkeys([*later, *(row["id"] for row in rows)]))


def spread(
    store: Store, database: Database, study_ids: list[str], is_routine: bool = False
) -> None:
    """Brings up to date studies that have not changed themselves.

    What `is_routine`, such as deleting by age, calls no reader back to a signed study.
    """
    for study_id in study_ids:
        study = database.execute("SELECT * FROM studies WHERE id = ?", (study_id,)).fetchone()
        if study is None or study["version"] is None:
            continue
        version = Version.load(database, study_id, study["version"])
        if version.review.signature is None:
            _take_news(store, database, version)
        elif version.link is not None:
            _give_notice(store, database, study, version, is_routine)


def timepoint(store: Store, version: Version) -> Timepoint:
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


def _pass_on(store: Store, database: Database, study_id: str) -> None:
    rows = database.execute("SELECT id FROM studies WHERE prior_id = ?", (study_id,))
    spread(store, database, [row["id"] for row in rows])


def _take_news(store: Store, database: Database, version: Version) -> None:
    """A sign-off names the revision that was seen, so news of the prior makes another revision."""
    was, link = version.link or Link(), _link(store, database, version)
    if link == version.link:
        return
    review = version.review
    if news := _news(database, was, link):
        review = review.model_copy(update={"revision": review.revision + 1})
        History(database, version.study_id, version.number).announce(review.revision, *news)
    _save(database, replace(version, review=review, link=link))
    if _tracking(was) != _tracking(link):
        _pass_on(store, database, version.study_id)


def _news(database: Database, was: Link, now: Link) -> tuple[str, str] | None:
    """An action and its detail."""
    is_made = now.comparison or now.problem
    if (
        was.prior
        and (now.prior is None or now.prior.id != was.prior.id)
        and _is_gone(database, was)
    ):
        return "dropped the comparison:", f"the study of {was.prior.date} was deleted"
    if now.prior and is_made and not (was.comparison or was.problem):
        verb = "compared it with" if now.comparison else "could not compare it with"
        return verb, f"the study of {now.prior.date}"
    if was.prior and now.prior and (was.comparison or was.problem):
        if now.prior.id != was.prior.id:
            return "took another prior:", f"the study of {now.prior.date}"
        if (was.prior, was.follow_up) != (now.prior, now.follow_up):
            return "followed a change to", f"the study of {now.prior.date}"
    is_other = _mismatches(was) != _mismatches(now) or (was.prior and not now.prior)
    return ("followed a change to", "the patient's earlier studies") if is_other else None


def _give_notice(
    store: Store, database: Database, study: sqlite3.Row, version: Version, is_routine: bool
) -> None:
    assert version.link
    was = version.link
    if _is_gone(database, was):  # An older prior would be no news.
        now = Link(follow_up=FollowUp(alerts=alignments.alerts(database, version)))
    else:
        now = _link(store, database, version)
    fresh = [one.text for one in _mismatches(now).values() if one.key not in _mismatches(was)]
    lines = [*fresh, _since(database, was, now)]
    if any(lines) and now.comparison:
        response = now.comparison.response
        adverb = "still" if was.comparison and was.comparison.response == response else "now"
        lines.append(f"The response would {adverb} be {response}.")
    notice = " ".join(filter(None, lines))
    if notice and notice != study["notice"]:
        audit.record(database, version.study_id, None, "noticed, after the sign-off,", notice)
    is_seen = notice in ("", study["notice_seen"]) or (is_routine and study["outcome"] == "signed")
    update(
        database,
        "studies",
        version.study_id,
        notice=notice,
        notice_seen=notice if is_seen else "",
        outcome="signed" if is_seen else "identity" if fresh else "review",
        prior_id=now.prior and now.prior.id,
    )


def _since(database: Database, was: Link, now: Link) -> str:
    """What has happened to the prior since the sign-off, if that matters."""
    if was.prior and _is_gone(database, was):
        return f"The prior of {was.prior.date} has been deleted."
    if now.prior and not (now.comparison or now.problem):
        return ""
    if now.prior and not (was.prior and was.prior.id == now.prior.id and was.comparison):
        return (
            f"It can now be compared with the study of {now.prior.date}." if now.comparison else ""
        )
    if was.prior is None:
        return ""
    if now.prior is None:
        return f"The study of {was.prior.date} is no longer an earlier one of this patient."
    if (was.prior.version, was.prior.digest) != (now.prior.version, now.prior.digest):
        return f"The prior of {was.prior.date} has been amended."
    if was.prior.signature and not now.prior.signature:
        return f"The prior of {was.prior.date} has been reopened."
    return ""


def _link(store: Store, database: Database, version: Version) -> Link:
    """As it would be now."""
    choices, comparison, problem = (version.link or Link()).choices, None, ""
    uids, alerts = _given_out(store, database, version), alignments.alerts(database, version)
    usable = {
        row["id"]: row for row in earlier_studies(database, version.study_id) if row["version"]
    }
    if choices.prior_id == NO_PRIOR or not usable:
        follow_up = FollowUp(alerts=alerts, tracking_uids=uids) if alerts or uids else None
        return Link(choices=choices, follow_up=follow_up)
    row = usable.get(choices.prior_id) or next(iter(usable.values()))
    earlier = Version.load(database, row["id"], row["version"])
    prior = as_prior(earlier)
    alignment = alignments.find(database, version, prior.id, prior.version)
    if alignment is None:
        alignments.ask(database, version, earlier)
    elif alignment.registration and alignment.same_patient:
        try:
            comparison = compare_timepoints(
                timepoint(store, earlier),
                timepoint(store, version),
                alignment.registration,
                alignment.same_patient,
                choices.pairings.get(prior.key, {}),
            )
        except Exception as error:  # A review must be saved whatever becomes of its comparison.
            log.exception("Study %s: could not compare it.", version.study_id)
            problem = f"The comparison failed. {explained(error)}"
    else:
        problem = alignment.problem
    if comparison and comparison.same_patient.verdict != "mismatch":
        uids = _inherited(store, database, earlier, comparison) | uids
        alerts += tuple(_cautions(comparison))
    follow_up = FollowUp(
        response=comparison.response if comparison else None,
        lines=_lines(prior, comparison, problem),
        alerts=alerts,
        tracking_uids=uids,
    )
    return Link(
        choices=choices, prior=prior, comparison=comparison, problem=problem, follow_up=follow_up
    )


def _cautions(comparison: Comparison) -> Iterator[Alert]:
    """Earlier lesions that may still be there, so that the study cannot read "no findings"."""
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


def _save(database: Database, version: Version) -> None:
    save_review(database, version)
    prior = version.link and version.link.prior
    values = {"notice": "", "notice_seen": "", "is_unlinked": False}
    update(database, "studies", version.study_id, prior_id=prior.id if prior else None, **values)


def _is_gone(database: Database, link: Link) -> bool:
    query = "SELECT 1 FROM studies WHERE id = ?"
    return link.prior is not None and not database.execute(query, (link.prior.id,)).fetchone()


def _mismatches(link: Link) -> dict[str, Alert]:
    alerts = link.follow_up.alerts if link.follow_up else ()
    return {one.key: one for one in alerts if one.kind == "identity"}


def _tracking(link: Link) -> dict[int, str]:
    return link.follow_up.tracking_uids if link.follow_up else {}
