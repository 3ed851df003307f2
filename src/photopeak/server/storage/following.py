"""Keeping each study's comparison in step with its own review and with its prior's.

Whatever changes a study calls `follow` or `spread` in the same transaction. An open study takes the
change. A signed one keeps what was signed, and gets a notice.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from photopeak.findings import Alert, FollowUp
from photopeak.server.storage import alignments, audit
from photopeak.server.storage.changes import History
from photopeak.server.storage.link import Link
from photopeak.server.storage.priors import as_prior, earlier_studies, later_studies, link_of
from photopeak.server.storage.store import Database, Store, update
from photopeak.server.storage.versions import Version, save_review


def follow(store: Store, database: Database, version: Version) -> Version:
    """Saves a version that has itself changed, and gives it with its comparison."""
    if version.review.signature is None:
        version = replace(version, link=link_of(store, database, version))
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


def _pass_on(store: Store, database: Database, study_id: str) -> None:
    rows = database.execute("SELECT id FROM studies WHERE prior_id = ?", (study_id,))
    spread(store, database, [row["id"] for row in rows])


def _take_news(store: Store, database: Database, version: Version) -> None:
    """A sign-off names the revision that was seen, so news of the prior makes another revision."""
    was, link = version.link or Link(), link_of(store, database, version)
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
        now = link_of(store, database, version)
    fresh = [one.text for one in _mismatches(now).values() if one.key not in _mismatches(was)]
    lines = [*fresh, *_since(database, version, was, now)]
    if lines and now.comparison:
        response = now.comparison.response
        adverb = "still" if was.comparison and was.comparison.response == response else "now"
        lines.append(f"The response would {adverb} be {response}.")
    notice = " ".join(lines)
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
    )


def _since(database: Database, version: Version, was: Link, now: Link) -> Iterator[str]:
    """What has happened to its priors since the sign-off, if that matters."""
    if was.prior:
        date, earlier = was.prior.date, earlier_studies(database, version.study_id)
        number = next((row["version"] for row in earlier if row["id"] == was.prior.id), None)
        if _is_gone(database, was):
            yield f"The prior of {date} has been deleted."
        elif number is None:
            yield f"The study of {date} is no longer an earlier one of this patient."
        elif was.comparison:
            stands = as_prior(Version.load(database, was.prior.id, number))
            if (stands.version, stands.digest) != (was.prior.version, was.prior.digest):
                yield f"The prior of {date} has been amended."
            elif was.prior.signature and not stands.signature:
                yield f"The prior of {date} has been reopened."
    compared = was.prior.id if was.prior and was.comparison else None
    if now.prior and now.comparison and now.prior.id != compared:
        yield f"It can now be compared with the study of {now.prior.date}."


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
