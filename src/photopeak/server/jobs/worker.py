"""A second process that keeps the models loaded, and whose death costs only the job in hand."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from photopeak.errors import RefusalError
from photopeak.models import open_models
from photopeak.server.jobs.work import warm_up
from photopeak.server.logs import configure_logs, log
from photopeak.server.storage.store import Store
from photopeak.workers import Worker, WorkerDiedError, WorkerTimeoutError

_LEAST_ROOM_MB, _FULL_DISK_PAUSE_S = 200, 30
_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


class JobError(Exception):
    """The job went wrong, through no fault of its input that could be named."""


class Analyser:
    def __init__(self, models: Path | None, limit_s: float) -> None:
        self._worker, self._limit_s = Worker(prepare=partial(_prepare, models)), limit_s
        self._worker.start()
        self._models = models

    def run(
        self,
        job: Callable[_Arguments, _Answer],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Answer:
        """The job's answer. Raises its `RefusalError`, or `JobError`."""
        limit_s = self._limit_s
        with suppress(RefusalError):  # The job will report it.
            limit_s += open_models(self._models).extra_seconds
        try:
            work = partial(_logged, partial(job, *arguments, **options))
            return self._worker.run(work, limit_s)
        except WorkerDiedError as death:
            if self._worker.is_stopped:
                raise SystemExit from None  # Ends this thread; its job is due at the next start.
            if isinstance(death, WorkerTimeoutError):
                raise JobError(f"It was stopped after {limit_s / 60:.4g} minutes.") from None
            raise JobError("Its process died, perhaps for lack of memory.") from None

    def stop(self) -> None:
        self._worker.stop()


def run_in(
    worker: Analyser, job: Callable[[Path], _Answer], workspace: Path
) -> tuple[_Answer, Path]:
    """A job's answer and its output folder. It gets a second try: the process may have died."""
    try:
        return worker.run(job, workspace / "first"), workspace / "first"
    except JobError:
        return worker.run(job, workspace / "second"), workspace / "second"


def when_there_may_be_room(store: Store, study_id: str) -> float | None:
    """When to try a failed job again. None if the disk is not what is wrong."""
    if store.free_mb >= _LEAST_ROOM_MB:
        return None
    log.warning("Study %s: the disk is full, so it waits for room.", study_id)
    return time.time() + _FULL_DISK_PAUSE_S


def _prepare(models: Path | None) -> None:
    configure_logs()
    log.info("Started the analysis process, %s.", os.getpid())
    with suppress(RefusalError):  # Each study will report it.
        warm_up(models)


def _logged(job: Callable[[], _Answer]) -> _Answer:
    try:
        return job()
    except RefusalError:
        raise
    except Exception as error:
        log.exception("A job failed.")
        raise JobError(f"{type(error).__name__}: {error}") from None
