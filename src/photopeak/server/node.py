"""The DICOM node: C-ECHO and C-STORE."""

import io
import socket

from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from photopeak.errors import RefusalError
from photopeak.imaging.dicom.files import File
from photopeak.server.intake import Intake
from photopeak.server.logs import log
from photopeak.server.store import DiskFullError
from photopeak.server.tls import listening_context

# The first of these that a sender offers is taken, so nothing lossy is chosen over a lossless one.
TRANSFER_SYNTAXES = (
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
    uid.JPEG2000,
    uid.JPEGLSNearLossless,
    uid.JPEGBaseline8Bit,
)
_MOST_ASSOCIATIONS = 32
_PDU_BYTES = 2**17
_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
_CALLER_NOT_RECOGNISED = (0x01, 0x01, 0x03)


def start_node(intake: Intake) -> ThreadedAssociationServer:
    settings = intake.settings.dicom
    _config.LOG_HANDLER_LEVEL = "none"
    node = AE(settings.ae_title)
    node.require_called_aet = True
    node.maximum_associations = _MOST_ASSOCIATIONS
    node.maximum_pdu_size = _PDU_BYTES
    node.add_supported_context(Verification)
    for context in AllStoragePresentationContexts:
        assert context.abstract_syntax
        node.add_supported_context(context.abstract_syntax, list(TRANSFER_SYNTAXES))
    server = node.start_server(
        (settings.host, settings.port),
        block=False,
        ssl_context=listening_context(settings),
        evt_handlers=[
            (evt.EVT_PDU_SENT, hurry),
            (evt.EVT_REQUESTED, _check_caller, [intake]),
            (evt.EVT_C_STORE, _store, [intake]),
        ],
    )
    assert server is not None
    return server


def hurry(event: evt.Event) -> None:
    """DICOM peers write in small pieces, and TCP's thrift would cost each image 40 ms.

    Linux drops the quick acknowledgements whenever we send, so this follows every PDU.
    """
    connection = event.assoc.dul.socket
    for name in ("TCP_NODELAY", "TCP_QUICKACK"):
        if connection and connection.socket and hasattr(socket, name):
            connection.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 1)


def _check_caller(event: evt.Event, intake: Intake) -> None:
    caller, is_admitted = event.assoc.requestor, False
    try:
        title = caller.primitive.calling_ae_title  # type: ignore[union-attr]
        is_admitted = intake.settings.dicom.admits(caller.address, title.strip())
    finally:  # pynetdicom would ignore an exception, and let the caller in.
        if not is_admitted:
            log.warning("Refused the DICOM caller at %s: it is not allowed.", caller.address)
            event.assoc.acse.send_reject(*_CALLER_NOT_RECOGNISED)
            event.assoc.kill()


def _store(event: evt.Event, intake: Intake) -> int | Dataset:
    caller = f"{event.assoc.requestor.ae_title}@{event.assoc.requestor.address}"
    content = event.encoded_dataset()
    try:
        intake.receive(File("The image", lambda: io.BytesIO(content)), caller)
    except DiskFullError:
        return _failure(_OUT_OF_RESOURCES, "The disk is full", caller)
    except RefusalError:
        return _failure(_CANNOT_UNDERSTAND, "The image is damaged, or lacks its UIDs", caller)
    except Exception:
        log.exception("Could not store an image.")
        return _failure(_OUT_OF_RESOURCES, "The image could not be stored", caller)
    return _SUCCESS


def _failure(code: int, comment: str, caller: str) -> Dataset:
    log.warning("Refused an image from %s. %s.", caller, comment)
    status = Dataset()
    status.Status, status.ErrorComment = code, comment
    return status
