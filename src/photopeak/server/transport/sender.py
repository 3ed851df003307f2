"""Sending results to the site's DICOM destination, until it has them."""

import sqlite3
import time
from collections.abc import Iterator
from copy import deepcopy

from pydicom import Dataset, dcmread, uid
from pynetdicom import build_context
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from photopeak.server.logs import log
from photopeak.server.settings import DestinationSettings, Dicom
from photopeak.server.storage import audit, exports
from photopeak.server.storage.exports import ObjectState, SentObject
from photopeak.server.storage.store import Database, Store, update
from photopeak.server.transport.connections import Line, PeerError

_LONGEST_PAUSE_S = 300
_SEG, _REPORT = "seg.dcm", "sr.dcm"
_LABELS = {"SEG": "segmentation", "RTSTRUCT": "contours", "OT": "key image", "SR": "report"}
"""In the order of sending. The report goes last, since it refers to the segmentation."""
_REPORT_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_HELD_ALREADY = 0x0111


class _WithdrawnError(Exception):
    pass


class Sender:
    def __init__(self, store: Store, node: Dicom, destination: DestinationSettings) -> None:
        self._store, self._node, self._destination = store, node, destination
        self._line = Line(node, destination)

    def step(self) -> bool:
        """Whether there was work. A repeat has the same UIDs, so the destination keeps one copy."""
        export = exports.next_due(self._store, "queued", time.time())
        if export is None:
            return False
        if export["review"] is None and self._destination.send != "all":  # Settings have changed.
            with self._store.writing() as database:
                update(database, "exports", export["id"], state="cancelled")
            return True
        try:
            delivery = _Delivery(self._store, export, self._destination.ae_title)
            self._send(delivery)
        except _WithdrawnError:
            return True
        except Exception as error:  # Whatever it is, the exports behind this one must get a turn.
            self._record_failure(export, error)
        else:
            self._record_success(export, delivery.untaken)
        return True

    def stop(self) -> None:
        self._line.watchdog.cut()

    def _send(self, delivery: "_Delivery") -> None:
        refusals = []
        syntaxes = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
        contexts = [build_context(kind, one) for kind in delivery.classes for one in syntaxes]
        with self._line.call(contexts) as association:
            delivery.fit_to({str(one.abstract_syntax) for one in association.accepted_contexts})
            for name, dataset in delivery.due():
                if not association.is_established:
                    raise PeerError("it broke off the call")
                before = delivery.begin(name)
                self._line.watchdog.allow(self._node.timeout_seconds)
                status = association.send_c_store(dataset).get("Status")
                self._line.watchdog.allow(None)
                if status is None:
                    raise PeerError("it stopped answering")
                if status == _HELD_ALREADY or code_to_category(status) in ("Success", "Warning"):
                    delivery.confirm(name)
                else:
                    delivery.refuse(name, before)
                    meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown"))[1]
                    label = _LABELS[dataset.Modality]
                    refusals.append(f"the {label} with status {status:04X} ({meaning})")
        if refusals:
            raise PeerError(f"it refused {refusals[0]}")

    def _record_failure(self, export: sqlite3.Row, error: Exception) -> None:
        pause_s = min(2 ** min(export["attempts"], 10), _LONGEST_PAUSE_S)
        problem = f"Could not send to {self._destination.ae_title}: {error}."
        with self._store.writing() as database:
            attempts, due_at = export["attempts"] + 1, time.time() + pause_s
            update(
                database, "exports", export["id"], attempts=attempts, due_at=due_at, error=problem
            )
            if problem != export["error"]:
                audit.record(database, export["study_id"], None, "could not send", problem)
        reason = error if isinstance(error, PeerError) else type(error).__name__
        log.warning(
            "Study %s: not sent, as %s; again in %d s.", export["study_id"], reason, pause_s
        )

    def _record_success(self, export: sqlite3.Row, untaken: list[str]) -> None:
        title = self._destination.ae_title
        problem = f"{title} does not take {', '.join(untaken)}." if untaken else ""
        state = "partly_sent" if untaken else "sent"
        with self._store.writing() as database:
            update(
                database, "exports", export["id"], state=state, sent_at=time.time(), error=problem
            )
            detail = f"version {export['version']} to {title}. {problem}".strip()
            audit.record(database, export["study_id"], None, "sent", detail)
        log.info("Study %s: sent.", export["study_id"])


class _Delivery:
    """One try at an export's objects. The database never claims more than was confirmed."""

    def __init__(self, store: Store, export: sqlite3.Row, title: str) -> None:
        self._store, self._export, self._title = store, export, title
        folder = exports.folder_of(store, export)
        found = {
            path.name: dcmread(path) for path in sorted({*folder.glob("*.dcm"), folder / _REPORT})
        }
        self._datasets: dict[str, Dataset] = dict(
            sorted(found.items(), key=lambda one: list(_LABELS).index(one[1].Modality))
        )
        known = exports.objects_of(export) if export["destination"] == title else []
        # What version 1 of the database sent is known only as a whole.
        unlisted: ObjectState = "unsent"
        if not export["destination"] and export["held"] != "none":
            unlisted = "stored" if export["held"] == "all" else "unconfirmed"
        self._objects = {
            name: SentObject(
                name=name, label=_LABELS[one.Modality], uid=one.SOPInstanceUID, state=unlisted
            )
            for name, one in self._datasets.items()
        } | {one.name: one for one in known}
        if export["attempts"] == 0:  # A reader who sends it again may know that it was lost.
            for name in self._objects:
                self._set(name, is_due=True)

    @property
    def classes(self) -> set[str]:
        return {one.SOPClassUID for one in self._datasets.values()}

    @property
    def untaken(self) -> list[str]:
        names = (name for name, one in self._objects.items() if one.state == "not_taken")
        return sorted({self._datasets[name].SOPClassUID.name for name in names})

    def fit_to(self, taken: set[str]) -> None:
        for name, dataset in self._datasets.items():
            state = self._objects[name].state
            if dataset.SOPClassUID in taken:
                if state == "not_taken":
                    self._set(name, state="unsent", is_due=True)
            else:
                self._set(name, state=state if state == "stored" else "not_taken", is_due=False)
        # Once the report has gone alone it stays so, or the destination would hold two.
        went_alone = self._objects[_REPORT].uid != self._datasets[_REPORT].SOPInstanceUID
        if went_alone or (_SEG in self._objects and self._objects[_SEG].state == "not_taken"):
            self._datasets[_REPORT] = _standing_alone(self._datasets[_REPORT])
        with self._store.writing() as database:
            self._save(database)

    def due(self) -> Iterator[tuple[str, Dataset]]:
        for name, dataset in self._datasets.items():
            is_waiting = name == _REPORT and _SEG in self._objects and self._objects[_SEG].is_due
            if self._objects[name].is_due and not is_waiting:
                yield name, dataset

    def begin(self, name: str) -> ObjectState:
        """Its state so far. Notes that the destination may have it, in case no answer comes."""
        before = self._objects[name].state
        with self._store.writing() as database:
            if not exports.is_still_due(database, self._export):
                raise _WithdrawnError
            self._set(name, state="stored" if before == "stored" else "unconfirmed")
            self._save(database)
        return before

    def confirm(self, name: str) -> None:
        dataset = self._datasets[name]
        self._set(name, state="stored", is_due=False, uid=str(dataset.SOPInstanceUID))
        with self._store.writing() as database:
            self._save(database)
            if name == _REPORT:
                uids = Dataset({dataset[keyword].tag: dataset[keyword] for keyword in _REPORT_UIDS})
                update(database, "exports", self._export["id"], report=uids.to_json())

    def refuse(self, name: str, before: ObjectState) -> None:
        """A refusal says nothing of a copy that went earlier."""
        self._set(name, state="refused" if before == "unsent" else before)
        with self._store.writing() as database:
            self._save(database)

    def _set(self, name: str, **changes: object) -> None:
        self._objects[name] = self._objects[name].model_copy(update=changes)

    def _save(self, database: Database) -> None:
        exports.save_objects(database, self._export, list(self._objects.values()))
        update(database, "exports", self._export["id"], destination=self._title)


def _standing_alone(report: Dataset) -> Dataset:
    """The same report with no reference to its segmentation, for a PACS that stores none."""

    def unlink(holder: Dataset) -> None:
        items = holder.get("ContentSequence", [])
        for item in items:
            unlink(item)
        if any(item.ValueType == "IMAGE" for item in items):
            holder.ContentSequence = [item for item in items if item.ValueType != "IMAGE"]
            for template in holder.get("ContentTemplateSequence", []):
                template.TemplateIdentifier = "1501"  # A measurement group with no region.

    report = deepcopy(report)
    unlink(report)
    report.pop("CurrentRequestedProcedureEvidenceSequence", None)
    own = uid.generate_uid(entropy_srcs=[report.SOPInstanceUID])
    report.SOPInstanceUID = report.file_meta.MediaStorageSOPInstanceUID = own
    return report
