"""TLS for the DICOM node and the calls that it makes."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from photopeak.errors import RefusalError
from photopeak.server.settings import Dicom, Peer


class _LateHandshake(ssl.SSLContext):
    """pynetdicom would shake hands while accepting, where one silent caller holds up the rest."""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)


class _ExplainingSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        with self._explained():
            super().do_handshake(block)

    def read(self, *arguments: Any, **options: Any) -> bytes:
        with self._explained():  # Under TLS 1.3, the peer turns us down after the handshake.
            return super().read(*arguments, **options)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        context = self.context
        assert isinstance(context, SendingContext)
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            context.fault = f"its certificate is not valid ({error.verify_message.rstrip('.')})"
            raise
        except ssl.SSLError as error:
            reason = (error.reason or "closed by the peer").replace("_", " ").lower()
            context.fault = f"TLS failed ({reason})"
            raise


class SendingContext(ssl.SSLContext):
    """Keeps why a connection failed, which pynetdicom would only log."""

    sslsocket_class = _ExplainingSocket
    fault: str | None = None


@contextmanager
def refusing_bad_certificates() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusalError(
            f"A certificate or key cannot be used ({error}).",
            "Give PEM files, with a key that matches its certificate and has no password.",
            "invalid",
        ) from None


def listening_context(node: Dicom) -> ssl.SSLContext | None:
    if node.certificate is None:
        return None
    context = _LateHandshake(ssl.PROTOCOL_TLS_SERVER)
    with refusing_bad_certificates():
        context.load_cert_chain(node.certificate, node.key, password="")
        if node.authority:
            context.load_verify_locations(node.authority)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def sending_context(node: Dicom, peer: Peer) -> SendingContext | None:
    if peer.authority is None:
        return None
    with refusing_bad_certificates():
        context = SendingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(peer.authority)
        if node.certificate:
            context.load_cert_chain(node.certificate, node.key, password="")
    return context
