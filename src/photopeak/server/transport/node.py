"""The DICOM node: C-ECHO and C-STORE."""

import io
from weakref import WeakKeyDictionary

from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from photopeak.errors import RefusalError
from photopeak.imaging import File
from photopeak.server.logs import log
from photopeak.server.storage import audit
from photopeak.server.storage.store import ConflictError, DiskFullError
from photopeak.server.transport.connections import PDU_BYTES, Watchdog, hurry
from photopeak.server.transport.intake import Intake
from photopeak.server.transport.tls import listening_context

LOSSLESS = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
)
# The first of these that a sender offers is taken, so nothing lossy is chosen over a lossless one.
TRANSFER_SYNTAXES = (*LOSSLESS, uid.JPEG2000, uid.JPEGLSNearLossless, uid.JPEGBaseline8Bit)
_MOST_ASSOCIATIONS = 32
TIMEOUTS_AN_IMAGE = 10
"""An association that brings no image for this many timeouts loses its place."""
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_CALLER_NOT_RECOGNISED = (0x01, 0x01, 0x03)


def start_node(intake: Intake) -> ThreadedAssociationServer:
    """The running node. Its `ae.shutdown()` stops it, whatever its callers are doing."""
    settings = intake.settings.dicom
    _config.LOG_HANDLER_LEVEL = "none"
    node = _Node(intake)
    server = node.start_server(
        (settings.host, settings.port),
        block=False,
        ssl_context=listening_context(settings),
        evt_handlers=[
            (evt.EVT_CONN_OPEN, node.opened),
            (evt.EVT_PDU_SENT, hurry),
            (evt.EVT_REQUESTED, node.requested),
            (evt.EVT_REJECTED, node.rejected),
            (evt.EVT_C_STORE, node.store),
            (evt.EVT_ABORTED, node.aborted),
            (evt.EVT_CONN_CLOSE, node.closed),
        ],
    )
    assert server is not None
    return server


class _Node(AE):
    def __init__(self, intake: Intake) -> None:
        self._intake, self._settings = intake, intake.settings.dicom
        super().__init__(self._settings.ae_title)
        self._watchdogs: WeakKeyDictionary[Association, Watchdog] = WeakKeyDictionary()
        self._image_s = TIMEOUTS_AN_IMAGE * self._settings.timeout_seconds
        self.acse_timeout = self.network_timeout = self._settings.timeout_seconds
        self.require_called_aet = True
        self.maximum_associations = _MOST_ASSOCIATIONS
        self.maximum_pdu_size = PDU_BYTES
        self.add_supported_context(Verification)
        for context in AllStoragePresentationContexts:
            assert context.abstract_syntax
            self.add_supported_context(context.abstract_syntax, list(TRANSFER_SYNTAXES))

    def shutdown(self) -> None:
        """pynetdicom would wait for each caller in turn, and for good on one that has stalled."""
        for server in list(self._servers):
            server.shutdown()
        for association in self.active_associations:
            self._watchdogs[association].cut()

    def opened(self, event: evt.Event) -> None:
        self._watchdogs[event.assoc] = watchdog = Watchdog(self._settings.timeout_seconds)
        watchdog.watch(event)

    def requested(self, event: evt.Event) -> None:
        caller, is_admitted = event.assoc.requestor, False
        try:
            is_admitted = self._settings.admits(caller.address, _title(event))
        finally:  # pynetdicom would ignore an exception, and let the caller in.
            if is_admitted:
                self._watchdogs[event.assoc].allow(self._image_s)
            else:
                event.assoc.acse.send_reject(*_CALLER_NOT_RECOGNISED)
                event.assoc.kill()
                self._note(event, "refused a DICOM caller", "It is not allowed.")

    def rejected(self, event: evt.Event) -> None:
        answer = event.assoc.acceptor.primitive
        self._note(event, "refused a DICOM caller", f"{answer.reason_str}." if answer else "")

    def store(self, event: evt.Event) -> int | Dataset:
        content = event.encoded_dataset()
        self._watchdogs[event.assoc].allow(self._image_s)
        try:
            self._intake.receive(File("The image", lambda: io.BytesIO(content)), _caller(event))
        except DiskFullError:
            return self._failure(event, _OUT_OF_RESOURCES, "The disk is full")
        except ConflictError:
            return self._failure(event, _CANNOT_UNDERSTAND, "It is not the patient asked for")
        except RefusalError:
            return self._failure(
                event, _CANNOT_UNDERSTAND, "The image is damaged, or lacks its UIDs"
            )
        except Exception:
            log.exception("Could not store an image.")
            return self._failure(event, _OUT_OF_RESOURCES, "The image could not be stored")
        return _SUCCESS

    def aborted(self, event: evt.Event) -> None:
        self._note(event, "lost a transfer", "It was aborted, or stalled.")

    def closed(self, event: evt.Event) -> None:
        self._watchdogs[event.assoc].allow(None)
        if event.assoc.requestor.primitive is None:
            # Or else a caller that only tries the port keeps its place until the timeout.
            event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]

    def _failure(self, event: evt.Event, code: int, comment: str) -> Dataset:
        self._note(event, "refused an image", f"{comment}.")
        status = Dataset()
        status.Status, status.ErrorComment = code, comment
        return status

    def _note(self, event: evt.Event, action: str, reason: str) -> None:
        audit.incident(self._intake.store, None, action, f"From {_caller(event)}. {reason}")


def _title(event: evt.Event) -> str:
    request = event.assoc.requestor.primitive
    return request.calling_ae_title.strip() if request else ""


def _caller(event: evt.Event) -> str:
    return f"{_title(event)}@{event.assoc.requestor.address}"
