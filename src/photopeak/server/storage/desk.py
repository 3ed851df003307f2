"""A reader's actions on a stored result. Each is saved with its entry in the history."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby

import numpy as np

from photopeak.anatomy import Site
from photopeak.errors import RefusalError
from photopeak.findings import Editor, Finding, Review, ReviewJson, Stamp, Threshold, Verdict
from photopeak.server.storage import alignments, exports, following, priors
from photopeak.server.storage.changes import LOOK_AGAIN, Change, History
from photopeak.server.storage.link import NO_PRIOR, Choices, Link
from photopeak.server.storage.store import ConflictError, Database, Store
from photopeak.server.storage.versions import Version, study_row
from photopeak.server.storage.viewer import Point, open_viewer


def current_version(database: Database, study_id: str, number: int) -> Version:
    version = Version.load(database, study_id, number)
    check_seen(database, study_id, number, None)
    return version


def check_seen(database: Database, study_id: str, number: int | None, revision: int | None) -> None:
    """Refuses if the study has moved on from what the caller names. Version 0 is no result."""
    current = study_row(database, study_id)["version"] or 0
    if number not in (None, current):
        replaced = f"replaced version {number}" if number else "given a result"
        raise ConflictError(f"A new analysis has {replaced}.", LOOK_AGAIN)
    History(database, study_id, current).check_seen(revision)


class Desk:
    """For one action, within one transaction, on the version that the reader has before them.

    `seen` is the revision that they saw. A colleague's later work on other findings is no conflict.
    """

    def __init__(
        self,
        store: Store,
        database: Database,
        study_id: str,
        number: int,
        user: str,
        seen: int | None = None,
    ) -> None:
        self._store, self._database, self._seen = store, database, seen
        self._version = current_version(database, study_id, number)
        self._history = History(database, study_id, number)
        self._stamp = Stamp(reader=user, at=datetime.now().astimezone().replace(microsecond=0))
        canvas = open_viewer(store.version_folder(study_id, number)).canvas
        self._editor = Editor(self._version.result, self._version.review, canvas, self._stamp)

    @property
    def reviewed(self) -> ReviewJson:
        return ReviewJson.of(self._editor.result, self._editor.review)

    def decide(self, ids: Sequence[int], verdict: Verdict | None, site: Site | None) -> None:
        before = self._as_seen(*ids)
        if site and all(verdict == one.verdict for one in before):
            action = "labelled"
        elif verdict == "accepted" and all(one.origin == "focus" for one in before):
            action = "promoted"
        else:
            action = verdict or "took back a decision on"
        self._change(ids, action, self._editor.decide_all(ids, verdict, site))

    def label(self, finding_id: int, site: Site) -> None:
        self.decide([finding_id], self._as_seen(finding_id)[0].verdict, site)

    def locate(self, finding_id: int, location: str, station: str) -> None:
        self._as_seen(finding_id)
        self._change([finding_id], "located", self._editor.locate(finding_id, location, station))

    def confirm(self, ids: Sequence[int]) -> None:
        self._as_seen(*ids)
        self._change(ids, "confirmed", self._editor.confirm(*ids))

    def rethreshold(self, finding_id: int, threshold: Threshold | None) -> None:
        self._as_seen(finding_id)
        review = self._editor.rethreshold(finding_id, threshold)
        self._change([finding_id], "re-thresholded", review)

    def add(self, point_mm: Point, site: Site | None) -> None:
        self._check_open()
        review = self._editor.add(np.array(point_mm), site)
        number = max(review.decisions)
        remark = ", which had been dismissed" if review.on(number).promotes else ""
        self._unpair(number)
        self._change([number], "added", review, remark)

    def split(self, finding_id: int) -> None:
        self._as_seen(finding_id)
        review = self._editor.split(finding_id)
        self._unpair(max(review.decisions))
        self._change(
            [finding_id, max(review.decisions)], f"split finding {finding_id} into", review
        )

    def merge(self, ids: Sequence[int]) -> None:
        self._as_seen(*ids)
        self._change(ids, f"merged {_listed(ids)} into", self._editor.merge(ids))

    def remove(self, finding_id: int) -> None:
        self._as_seen(finding_id)
        self._change([finding_id], "removed", self._editor.remove(finding_id))

    def acknowledge(self, key: str, note: str) -> None:
        self._check_open()
        revision = self._save(self._editor.acknowledge(key, self._noting(note)))
        (text,) = (alert.text for alert in self._editor.reviewed.alerts if alert.key == key)
        detail = f"{text} {note}".strip()
        self._history.record(revision, self._reader, "acknowledged", detail, "alert", alert=key)

    def choose_prior(self, prior_id: str | None) -> None:
        """None is whichever is the latest."""
        study_id = self._version.study_id
        self._history.check_seen(self._seen, kinds=["comparison"])
        earlier = priors.earlier_studies(self._database, study_id)
        names = {row["id"]: f"the study of {row['date']}" for row in earlier if row["version"]}
        names |= {None: "the latest earlier study", NO_PRIOR: "none"}
        if prior_id not in names:
            raise RefusalError(
                "That is not an earlier study of this patient that has a result.",
                "Choose one from the study's course.",
                field="study",
            )
        alignments.retry(self._database, study_id)
        choices = self._link.choices.model_copy(update={"prior_id": prior_id})
        self._choose(choices, "chose as the prior", names[prior_id])

    def pair(self, finding_id: int, earlier: Sequence[int] | None) -> None:
        """With none of the prior's findings, it is new. None takes a correction back."""
        self._history.check_seen(self._seen, [finding_id], ["comparison", "prior"])
        prior = self._link.prior
        if not (prior and self._link.comparison):
            raise ConflictError("It has not been compared with a prior.", "Choose one first.")
        if self._editor.finding(finding_id).status == "rejected":
            raise RefusalError(f"Finding {finding_id} is rejected.", "Accept it first.")
        listed = Version.load(self._database, prior.id, prior.version).reviewed.listed
        ids = None if earlier is None else tuple(sorted(set(earlier)))
        if unknown := set(ids or ()) - {one.id for one in listed}:
            raise RefusalError(
                f"The prior lists no finding {min(unknown)}.",
                "Give the ids of findings that it lists.",
                field="prior",
            )
        what = "as new" if ids == () else "automatically"
        if ids:
            named = _listed(ids) if ids[1:] else f"finding {ids[0]}"
            what = f"with {named} of {prior.date}"
        choices = self._link.choices.pairing(prior, finding_id, ids)
        self._choose(choices, "marked" if ids == () else "paired", f"finding {finding_id} {what}")

    def undo(self, change_id: int) -> None:
        change, replaced = self._history.to_undo(change_id, self._reader)
        if isinstance(replaced, Choices):
            self._choose(replaced, "undid", f'"{change.action} {change.detail}"', change)
            return
        if replaced:
            review = self._editor.restore(replaced)
        else:
            review = self._editor.withdraw(change.alert or "", self._reader)
        self._history.record(
            self._save(review),
            self._reader,
            "undid",
            f'"{change.action} {change.detail}"',
            change.kind,
            replaced=dict.fromkeys(replaced),
            alert=change.alert,
            undoes=change,
        )

    def sign(self, note: str) -> None:
        study_id = self._version.study_id
        if study_row(self._database, study_id)["state"] != "done":
            raise ConflictError(
                "This result may be out of date: its study has changed since it was made.",
                "Wait for the new analysis, or run it again.",
            )
        self._history.check_seen(self._seen)
        if self._seen != self._editor.review.revision:
            raise ConflictError("The review has changed since you loaded it.", LOOK_AGAIN)
        revision = self._save(self._editor.sign(self._noting(note)))
        self._history.record(revision, self._reader, "signed off", note, "signature")
        version = self._version
        exports.add(self._database, study_id, version.number, version.review, version.link)

    def reopen(self) -> None:
        self._history.check_seen(self._seen)
        revision = self._save(self._editor.reopen())
        self._history.record(revision, self._reader, "reopened", "", "signature")
        exports.supersede(self._database, self._version.study_id)

    @property
    def _reader(self) -> str:
        return self._stamp.reader

    @property
    def _link(self) -> Link:
        return self._version.link or Link()

    def _choose(
        self, choices: Choices, action: str, detail: str, undoes: Change | None = None
    ) -> None:
        before, review = self._link, self._editor.review
        if review.signature:
            raise RefusalError("This result is signed off.", "Reopen it to change it.")
        self._version = replace(self._version, link=before.model_copy(update={"choices": choices}))
        revision = self._save(review.model_copy(update={"revision": review.revision + 1}))
        self._history.record(
            revision,
            self._reader,
            action,
            detail,
            "comparison",
            choices=before.choices,
            undoes=undoes,
        )

    def _unpair(self, number: int) -> None:
        """A new finding may take the id of one that was removed, but not its pairing."""
        link = self._link.model_copy(update={"choices": self._link.choices.without(number)})
        self._version = replace(self._version, link=link)

    def _noting(self, note: str) -> Stamp:
        return self._stamp.model_copy(update={"note": note})

    def _as_seen(self, *ids: int) -> list[Finding]:
        self._history.check_seen(self._seen, ids)
        return [self._editor.finding(number) for number in ids]

    def _check_open(self) -> None:
        """A sign-off that the reader has not seen is a conflict, and not their mistake."""
        if self._editor.review.signature:
            self._history.check_seen(self._seen)

    def _change(self, ids: Sequence[int], action: str, review: Review, remark: str = "") -> None:
        before = self._editor
        revision = self._save(review)
        replaced = {number: before.review.decisions.get(number) for number in ids}
        left = [one for one in self._editor.reviewed.findings if one.id in replaced]
        shown = left or [before.finding(number) for number in replaced]
        detail = "; ".join(map(summary, shown)) if len(shown) <= 2 else _listed(ids)
        self._history.record(
            revision, self._reader, action, detail + remark, "finding", replaced=replaced
        )

    def _save(self, review: Review) -> int:
        changed = replace(self._version, review=review)
        self._version = following.follow(self._store, self._database, changed)
        self._editor = replace(self._editor, result=self._version.result, review=review)
        return review.revision


def summary(finding: Finding) -> str:
    """Such as "finding 1: lung, right upper lobe, 41% of SUVmax, 12.3 mL, 80.1 g"."""
    facts = (
        finding.site,
        finding.location if finding.location != finding.site else None,
        finding.station and f"station {finding.station}",
        finding.drawn_as,
        f"{finding.volume_ml:.1f} mL",
        f"{finding.tlg_g:.1f} g",
    )
    return f"finding {finding.id}: {', '.join(filter(None, facts))}"


def _listed(ids: Sequence[int]) -> str:
    """Such as "findings 2, 5 to 40"."""
    in_step = groupby(enumerate(sorted(set(ids))), lambda pair: pair[1] - pair[0])
    runs = ([str(number) for _, number in run] for _, run in in_step)
    words = (f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)
    return f"findings {', '.join(words)}"
