"""Where jobs run: in processes on this machine, or on a Dask cluster."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import length_hint
from queue import LifoQueue
from typing import Any, Protocol, TypeVar

from photopeak.errors import RefusalError, require_extra
from photopeak.workers import Worker, WorkerDiedError

_Task = TypeVar("_Task")
_Answer = TypeVar("_Answer")
_BYTES_A_WORKER = 1_500_000_000
_CONNECT_WITHIN_S = 15


class Pool(Protocol):
    def run(
        self, work: Callable[[_Task], _Answer], tasks: Iterable[_Task]
    ) -> Iterator[tuple[_Task, _Answer | WorkerDiedError]]:
        """In the order in which they finish."""


@contextmanager
def open_pool(scheduler: str | None, workers: int | None, extra_bytes: int = 0) -> Iterator[Pool]:
    """`extra_bytes` is the memory that a worker needs beyond the usual."""
    with ExitStack() as stack:
        yield _Cluster(scheduler, stack) if scheduler else _Processes(workers, extra_bytes, stack)


class _Processes:
    """Each has one task at a time, so that a crash is known to be that task's."""

    def __init__(self, workers: int | None, extra_bytes: int, stack: ExitStack) -> None:
        import loky
        import psutil

        cores = loky.cpu_count()
        room = psutil.virtual_memory().available // (_BYTES_A_WORKER + extra_bytes)
        count = workers or max(min(cores, room), 1)
        self._cores, self._count = cores, count
        self._waiting = ThreadPoolExecutor(count)
        stack.callback(self._waiting.shutdown, cancel_futures=True)
        self._idle: LifoQueue[Worker] = LifoQueue()
        for _ in range(count):
            self._idle.put(stack.enter_context(Worker()))

    def run(
        self, work: Callable[[_Task], _Answer], tasks: Iterable[_Task]
    ) -> Iterator[tuple[_Task, _Answer | WorkerDiedError]]:
        # With fewer tasks than workers, their networks take the cores that would be idle.
        threads = max(self._cores // min(self._count, length_hint(tasks) or self._count), 1)
        job = partial(_on_threads, threads, work)
        sent = {self._waiting.submit(self._answer, partial(job, task)): task for task in tasks}
        for future in as_completed(sent):
            yield sent.pop(future), future.result()

    def _answer(self, job: Callable[[], _Answer]) -> _Answer | WorkerDiedError:
        worker = self._idle.get()
        try:
            return worker.run(job)
        except WorkerDiedError as death:
            return death
        finally:
            self._idle.put(worker)


def _on_threads(threads: int, work: Callable[[_Task], _Answer], task: _Task) -> _Answer:
    """A network keeps the count that it was first loaded with."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    return work(task)


def _wait_for_file(path: str) -> None:
    """The scheduler may still be starting, but Dask itself would wait for ever."""
    deadline = time.monotonic() + 2 * _CONNECT_WITHIN_S
    while not os.path.exists(path):
        if time.monotonic() > deadline:
            raise FileNotFoundError(path)
        time.sleep(0.2)


class _Cluster:
    """Dask itself gives a dead worker's task to another."""

    def __init__(self, scheduler: str, stack: ExitStack) -> None:
        require_extra("cluster", ("distributed",), "A Dask scheduler needs the `cluster` extra.")
        import distributed

        self._dask: Any = distributed
        place = {"scheduler_file" if scheduler.endswith(".json") else "address": scheduler}
        try:
            if "scheduler_file" in place:
                _wait_for_file(scheduler)
            client = self._dask.Client(**place, timeout=_CONNECT_WITHIN_S, set_as_default=False)
        except (OSError, ValueError):
            raise RefusalError(
                f"No Dask scheduler answers at {scheduler}.",
                "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786.",
                "unavailable",
                "scheduler",
            ) from None
        self._client = stack.enter_context(client)

    def run(
        self, work: Callable[[_Task], _Answer], tasks: Iterable[_Task]
    ) -> Iterator[tuple[_Task, _Answer | WorkerDiedError]]:
        try:
            yield from self._answers(work, tasks)
        except (
            CancelledError,
            self._dask.comm.CommClosedError,
            self._dask.client.ClosedClientError,
        ):
            # Closing the client ends its tries to reconnect, which it would log with a traceback.
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            raise RefusalError(
                "The connection to the Dask scheduler was lost.",
                "Start it again, and run the same command: finished studies are kept.",
                "unavailable",
                "scheduler",
            ) from None

    def _answers(
        self, work: Callable[[_Task], _Answer], tasks: Iterable[_Task]
    ) -> Iterator[tuple[_Task, _Answer | WorkerDiedError]]:
        # Bound first, or Dask would take a task's fields for a graph of its own.
        sent = {self._client.submit(partial(work, task), pure=False): task for task in tasks}
        for future in self._dask.as_completed(list(sent), loop=self._client.loop):
            try:
                answer = future.result()
            except self._dask.KilledWorker:
                answer = WorkerDiedError()
            task = sent.pop(future)
            future.release()  # Or it would be computed again if its worker were lost.
            yield task, answer
