"""Sending results to the site's DICOM destination, until it has them."""

import sqlite3
import time

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.status import code_to_category

from photopeak.server import audit, exports
from photopeak.server.logs import log
from photopeak.server.node import hurry
from photopeak.server.settings import Destination, Dicom
from photopeak.server.store import Store, update
from photopeak.server.tls import sending_context

_LONGEST_PAUSE_S = 300
_TIMEOUT_S = 60
_REPORT_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


class _SendingError(Exception):
    pass


class Sender:
    def __init__(self, store: Store, node: Dicom, destination: Destination) -> None:
        self._store, self._node, self._destination = store, node, destination
        self._tls = sending_context(node, destination)

    def step(self) -> bool:
        """Whether there was work. A repeat has the same UIDs, so the destination keeps one copy."""
        export = exports.next_due(self._store, "queued", time.time())
        if export is None:
            return False
        if export["review"] is None and self._destination.send != "all":  # Settings have changed.
            with self._store.writing() as database:
                update(database, "exports", export["id"], state="cancelled")
            return True
        title = self._destination.ae_title
        try:
            untaken = self._send(export)
        except Exception as error:  # Whatever it is, the exports behind this one must get a turn.
            pause_s = min(2 ** min(export["attempts"], 10), _LONGEST_PAUSE_S)
            with self._store.writing() as database:
                update(
                    database,
                    "exports",
                    export["id"],
                    attempts=export["attempts"] + 1,
                    due_at=time.time() + pause_s,
                    error=f"Could not send to {title}: {error}.",
                )
            log.warning("Study %s: sending failed; again in %d s.", export["study_id"], pause_s)
            return True
        if untaken is not None:
            problem = f"{title} does not take {', '.join(untaken)}." if untaken else ""
            with self._store.writing() as database:
                state = "partly_sent" if untaken else "sent"
                now = time.time()
                update(database, "exports", export["id"], state=state, sent_at=now, error=problem)
                detail = f"version {export['version']} to {title}. {problem}".strip()
                audit.record(database, export["study_id"], None, "sent", detail)
            log.info("Study %s: sent.", export["study_id"])
        return True

    def _send(self, export: sqlite3.Row) -> list[str] | None:
        """The kinds of object that the destination does not take; None if it had to stop."""
        folder, destination = exports.folder_of(self._store, export), self._destination
        # The report goes last, so that it never points at a SEG that is not there.
        paths = [*sorted(set(folder.glob("*.dcm")) - {folder / "sr.dcm"}), folder / "sr.dcm"]
        objects = list(map(dcmread, paths))
        client = AE(self._node.ae_title)
        client.connection_timeout = client.acse_timeout = client.dimse_timeout = _TIMEOUT_S
        for sop_class in {one.SOPClassUID for one in objects}:
            for syntax in (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian):
                client.add_requested_context(sop_class, syntax)
        association = client.associate(
            destination.host,
            destination.port,
            ae_title=destination.ae_title,
            tls_args=(self._tls, destination.host) if self._tls else None,
            evt_handlers=[(evt.EVT_PDU_SENT, hurry)],
        )
        if not association.is_established:
            is_reached = association.is_rejected or association.rejected_contexts
            raise _SendingError("it refused the call" if is_reached else "it does not answer")
        try:
            taken = {context.abstract_syntax for context in association.accepted_contexts}
            problem = ""
            for one in (one for one in objects if one.SOPClassUID in taken):
                if not self._may_go(export, objects[-1]):
                    return None
                status = association.send_c_store(one).get("Status")
                if status is None:
                    raise _SendingError("it stopped answering")
                if code_to_category(status) not in ("Success", "Warning"):
                    problem = f"it refused {one.SOPClassUID.name} with status {status:04X}"
        finally:
            association.release()
        if problem:
            raise _SendingError(problem)
        return sorted({one.SOPClassUID.name for one in objects if one.SOPClassUID not in taken})

    def _may_go(self, export: sqlite3.Row, report: Dataset) -> bool:
        """Records beforehand that the destination may have it, in case we die while sending."""
        uids = Dataset({report[keyword].tag: report[keyword] for keyword in _REPORT_UIDS})
        with self._store.writing() as database:
            if is_standing := exports.is_still_due(database, export):
                update(database, "exports", export["id"], report=uids.to_json())
            return is_standing
