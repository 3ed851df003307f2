"""A second process that keeps the models loaded, and whose death costs only the job in hand."""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import ParamSpec, TypeVar

from photopeak.errors import RefusalError
from photopeak.processes import end_with_parent
from photopeak.server.jobs import warm_up
from photopeak.server.logs import configure_logs, log

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


class JobError(Exception):
    """The job went wrong, through no fault of its input that could be named."""


class Worker:
    def __init__(self, models: Path | None, limit_s: float) -> None:
        self._models, self._limit_s = models, limit_s
        self._is_stopped = False
        self._start()

    def run(
        self,
        job: Callable[_Arguments, _Answer],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Answer:
        """Raises the job's `RefusalError`, or `JobError`."""
        try:
            self._connection.send((job, arguments, options))
            if not self._connection.poll(self._limit_s):
                self._restart()
                raise JobError(f"It was stopped after {self._limit_s / 60:g} minutes.")
            answer: _Answer = self._connection.recv()
        except (EOFError, OSError):
            self._restart()
            raise JobError("Its process died, perhaps for lack of memory.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self._is_stopped = True
        self._process.kill()

    def _restart(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()
        if self._is_stopped:
            raise SystemExit  # Ends the caller's thread, and leaves its job due for the next start.
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process: BaseProcess = context.Process(
            target=_serve, args=(theirs, self._models), daemon=True
        )
        self._process.start()
        theirs.close()
        log.info("Started the analysis process, %s.", self._process.pid)


def _serve(connection: Connection, models: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server decides when to stop.
    end_with_parent()
    configure_logs()
    with suppress(RefusalError):  # Each study will report it.
        warm_up(models)
    with suppress(EOFError, BrokenPipeError):
        while True:
            job, arguments, options = connection.recv()
            try:
                answer = job(*arguments, **options)
            except RefusalError as refusal:
                answer = refusal
            except Exception as error:
                log.exception("A job failed.")
                answer = JobError(f"{type(error).__name__}: {error}")
            connection.send(answer)
