"""Starting and stopping all the parts of the server."""

import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import uvicorn

from photopeak.errors import RefusalError
from photopeak.server.jobs.queue import JobQueue
from photopeak.server.jobs.worker import Analyser
from photopeak.server.logs import configure_logs, log
from photopeak.server.settings import Settings
from photopeak.server.storage import accounts, deletion
from photopeak.server.storage.store import DiskFullError, Store
from photopeak.server.transport.archive import Fetcher
from photopeak.server.transport.intake import Intake
from photopeak.server.transport.node import start_node
from photopeak.server.transport.sender import Sender
from photopeak.server.transport.tls import refusing_bad_certificates
from photopeak.server.web.app import create_app

_POLL_S, _TIDY_S, _AFTER_ERROR_S = 0.2, 600, 5


def serve(store: Store, settings: Settings, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. Stopping abruptly is as safe as stopping gently."""
    configure_logs()
    store.claim()
    # Windows' service managers stop a program with Ctrl+Break.
    signal.signal(getattr(signal, "SIGBREAK", signal.SIGTERM), lambda *_: sys.exit())
    web, dicom, stopping = settings.web, settings.dicom, threading.Event()
    sender = Sender(store, dicom, settings.destination) if settings.destination else None
    with ExitStack() as running:
        with _refusing_busy_port(web.host, web.port, "http_port"):
            listener = _listener(web.host, web.port)
            # Accepted sockets inherit it. Without it, each small reply waits 40 ms for TCP.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        http_port = running.enter_context(listener).getsockname()[1]
        pages = _web_server(store, settings, http_port)
        password = accounts.create_first_user(store)
        with _refusing_busy_port(dicom.host, dicom.port, "dicom_port"):
            # On Windows, pynetdicom's own socket would share a busy port without a word.
            _listener(dicom.host, dicom.port).close()
            node = start_node(intake := Intake(store, settings))
        running.callback(node.ae.shutdown)
        worker = Analyser(settings.analysis.models, 60 * settings.analysis.limit_minutes)
        running.callback(worker.stop)
        running.callback(stopping.set)
        _repeat(JobQueue(store, settings, worker).step, _POLL_S, stopping)
        _repeat(partial(_tidy, store, settings), _TIDY_S, stopping)
        _repeat(intake.index_accessions, _TIDY_S, stopping)
        if sender:
            running.callback(sender.stop)
            _repeat(sender.step, _POLL_S, stopping)
        if settings.archive:
            fetcher = Fetcher(intake, settings.archive)
            running.callback(fetcher.stop)
            _repeat(fetcher.step, _POLL_S, stopping)
        announce(_greeting(store, settings, http_port, node.server_address[1], password))
        pages.run([listener])


def _web_server(store: Store, settings: Settings, port: int) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(store, settings, port),
        log_config=None,
        access_log=False,  # A search for a patient is in the address.
        proxy_headers=False,  # A caller is where its connection comes from, whatever it says.
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=3,
        ssl_certfile=settings.web.certificate,
        ssl_keyfile=settings.web.key,
    )
    with refusing_bad_certificates():
        config.load()
    return uvicorn.Server(config)


def _repeat(step: Callable[[], bool], idle_s: float, stopping: threading.Event) -> None:
    def loop() -> None:
        while not stopping.is_set():
            try:
                stopping.wait(0 if step() else idle_s)
            except DiskFullError:
                log.warning("The disk is full. Background work waits for room.")
                stopping.wait(_AFTER_ERROR_S)
            except Exception:
                if not stopping.is_set():
                    log.exception("Background work failed, and will be tried again.")
                    stopping.wait(_AFTER_ERROR_S)

    threading.Thread(target=loop, daemon=True).start()


def _tidy(store: Store, settings: Settings) -> bool:
    store.purge()
    days = settings.storage.keep_days
    if days and (count := deletion.delete_older_than(store, days, None)):
        log.info("Deleted %d studies that were older than %g days.", count, days)
    return False


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)


@contextmanager
def _refusing_busy_port(host: str, port: int, field: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RefusalError(
            f"Cannot listen on {host} port {port}: {error.strerror}.",
            "Choose another {field}.",
            "occupied",
            field,
        ) from None


def _greeting(
    store: Store, settings: Settings, http_port: int, dicom_port: int, password: str | None
) -> str:
    web, dicom, to = settings.web, settings.dicom, settings.destination
    host = f"[{web.host}]" if ":" in web.host else web.host
    lines = [
        f"Worklist: {'https' if web.certificate else 'http'}://{host}:{http_port}/",
        f"DICOM:    {dicom.ae_title} at {dicom.host} port {dicom_port}",
        f"Sends:    {f'{to.send} results to {to.ae_title}' if to else 'nothing (no destination)'}",
        *([f"Priors:   from {settings.archive.ae_title}"] if settings.archive else []),
        f"Data:     {store.root}",
    ]
    if (note := store.root / accounts.FIRST_LOGIN).exists():
        lines.append(f"Log in:   as {accounts.FIRST_USER}; password and API token are in {note}")
        if password and sys.stdout.isatty():  # Never into a log.
            lines.append(f"Password: {password}")
    if not web.is_loopback and not web.certificate:
        lines.append("Warning:  without a certificate, passwords cross the network unencrypted.")
    return "\n".join(lines)
