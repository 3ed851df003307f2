"""TLS for the DICOM node and its sender."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from photopeak.errors import RefusalError
from photopeak.server.settings import Destination, Dicom


class _LateHandshake(ssl.SSLContext):
    """pynetdicom would shake hands while accepting, where one silent caller holds up the rest."""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)


@contextmanager
def refusing_bad_certificates() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusalError(
            f"A certificate or key cannot be used ({error}).",
            "Give PEM files, with a key that matches its certificate and has no password.",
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


def sending_context(node: Dicom, destination: Destination) -> ssl.SSLContext | None:
    if destination.authority is None:
        return None
    with refusing_bad_certificates():
        context = ssl.create_default_context(cafile=destination.authority)
        if node.certificate:
            context.load_cert_chain(node.certificate, node.key, password="")
    return context
