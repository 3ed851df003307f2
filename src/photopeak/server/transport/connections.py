"""DICOM associations and the TCP connections under them: quick, and never held for good."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from photopeak.server.settings import Dicom, Peer
from photopeak.server.transport.tls import sending_context

PDU_BYTES = 2**17


class PeerError(Exception):
    """Why a call failed, as a clause that holds no patient's data."""


class Watchdog:
    """Cuts a connection whose time is up.

    pynetdicom's own timeouts cannot: they wait for a thread that is blocked on the socket.
    """

    def __init__(self, silence_s: float) -> None:
        self._silence_s = silence_s
        self._socket: socket.socket | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def watch(self, event: evt.Event) -> None:
        """For `EVT_CONN_OPEN`."""
        if (wrapper := event.assoc.dul.socket) and wrapper.socket:
            self._socket = wrapper.socket
            self._socket.settimeout(self._silence_s)
            self.allow(self._silence_s)

    def allow(self, seconds: float | None) -> None:
        """From now, even for a peer that keeps up a trickle. None ends the watch."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if seconds is not None:
                self._timer = threading.Timer(seconds, self.cut)
                self._timer.daemon = True
                self._timer.start()

    def cut(self) -> None:
        if self._socket:
            with suppress(OSError):  # Beneath TLS, whose state belongs to the blocked thread.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Line:
    """Calls to one peer, one at a time."""

    def __init__(self, node: Dicom, peer: Peer) -> None:
        self._node, self._peer, self._tls = node, peer, sending_context(node, peer)
        self.watchdog = Watchdog(node.timeout_seconds)

    @contextmanager
    def call(
        self,
        contexts: list[PresentationContext],
        patience_s: float | None = None,
        roles: Sequence[Any] = (),
        handlers: Sequence[Any] = (),
    ) -> Iterator[Association]:
        """An open association. `patience_s` is for each answer, if not the usual timeout."""
        peer, limit_s = self._peer, self._node.timeout_seconds
        client = AE(self._node.ae_title)
        client.connection_timeout = client.acse_timeout = limit_s
        client.dimse_timeout, client.network_timeout = patience_s or limit_s, None
        self.watchdog = watchdog = Watchdog(limit_s)
        if self._tls:
            self._tls.fault = None
        try:
            association = client.associate(
                peer.host,
                peer.port,
                contexts,
                peer.ae_title,
                PDU_BYTES,
                list(roles),
                tls_args=(self._tls, peer.host) if self._tls else None,
                evt_handlers=[
                    *((evt.EVT_CONN_OPEN, watchdog.watch), (evt.EVT_PDU_SENT, hurry)),
                    *handlers,
                ],
            )
        except socket.gaierror:
            raise PeerError("its host's name is not known") from None
        try:
            if not association.is_established:
                raise PeerError(self._why_not(association))
            watchdog.allow(None)
            yield association
        finally:
            watchdog.allow(limit_s)
            association.release()
            watchdog.allow(None)
            watchdog.cut()

    def _why_not(self, association: Association) -> str:
        if self._tls and self._tls.fault:
            return self._tls.fault
        if association.is_rejected and (answer := association.acceptor.primitive):
            return f"it refused the call ({answer.reason_str})"
        if association.rejected_contexts:
            return "it takes none of these kinds of object or request"
        return "it does not answer"


def hurry(event: evt.Event) -> None:
    """DICOM peers write in small pieces, and TCP's thrift would cost each image 40 ms.

    Linux drops the quick acknowledgements whenever we send, so this follows every PDU.
    """
    connection = event.assoc.dul.socket
    for name in ("TCP_NODELAY", "TCP_QUICKACK"):
        if connection and connection.socket and hasattr(socket, name):
            connection.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 1)
