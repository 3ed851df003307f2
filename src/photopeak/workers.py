"""Processes and threads: a job in a process that may crash, and how many cores each one uses."""

import atexit
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")
_POOL_IDLE_S, _MOST_THREADS = 5, 6
_NETWORK_THREADS, _BLAS_THREADS = "OMP_NUM_THREADS", ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_KEEP_FREED_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "200000000",
    "MALLOC_TRIM_THRESHOLD_": "600000000",
}
"""Linux would take a study's memory back, and clear it again for the next."""


class WorkerDiedError(Exception):
    """The job took its process down, or the system did."""


class WorkerTimeoutError(WorkerDiedError):
    """The job ran past its limit, so its process was killed."""


class Worker:
    """One process, for one job at a time. Its death costs only that job, and another takes over.

    loky starts it without running the main script again, so no script needs a guard for it.
    """

    def __init__(
        self,
        threads: int | None = None,
        prepare: Callable[[], object] = int,
        idle_s: float | None = None,
    ) -> None:
        """`prepare` runs in each new process, before its first job. One idle for `idle_s` ends."""
        self._threads, self._prepare, self._idle_s = threads, prepare, idle_s
        self._executor: Any = None
        self.is_stopped = False
        self._changing = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Ahead of the first job, which then need not wait."""
        self._submit(int)

    def run(self, job: Callable[[], _Answer], limit_s: float | None = None) -> _Answer:
        """The job's answer. Raises what the job raises, or `WorkerDiedError`."""
        from loky import BrokenProcessPool
        from loky.process_executor import ShutdownExecutorError

        try:
            future = self._submit(job)
        except BrokenProcessPool:  # It died while idle, through no fault of this job.
            self._discard()
            future = self._submit(job)
        try:
            error = future.exception(limit_s)
        except TimeoutError:
            self._discard()
            raise WorkerTimeoutError from None
        if isinstance(error, BrokenProcessPool | ShutdownExecutorError):
            self._discard()
            raise WorkerDiedError from error
        answer: _Answer = future.result()
        return answer

    def stop(self) -> None:
        """For good, and from any thread. A job in hand ends as if its process had died."""
        self.is_stopped = True
        self._discard()

    def _submit(self, job: Callable[[], object]) -> Any:
        from loky import ProcessPoolExecutor

        with self._changing:
            if self.is_stopped:
                raise WorkerDiedError
            if self._executor is None:
                # Dask's workers are daemons, which Python otherwise forbids to have children.
                multiprocessing.current_process().daemon = False
                limits = dict.fromkeys(_BLAS_THREADS, "1") | _KEEP_FREED_MEMORY
                limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "4e9"  # Loaded models are no leak.
                limits |= {_NETWORK_THREADS: str(self._threads)} if self._threads else {}
                self._executor = ProcessPoolExecutor(
                    1,
                    timeout=self._idle_s,
                    initializer=_begin,
                    initargs=(os.getpid(), self._prepare),
                    env=limits,
                )
            return self._executor.submit(job)

    def _discard(self) -> None:
        with self._changing:
            executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)


class WorkerPool:
    """A worker for each thread that has a job at once. They wait a little for the next study."""

    def __init__(self) -> None:
        self._by_process: dict[int, deque[Worker]] = {}
        atexit.register(self.stop)

    @property
    def _idle(self) -> deque[Worker]:
        """A forked process must not take its parent's."""
        return self._by_process.setdefault(os.getpid(), deque())

    def stop(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def run(self, job: Callable[[], _Answer], limit_s: float) -> _Answer:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(idle_s=_POOL_IDLE_S)
        try:
            return worker.run(job, limit_s)
        finally:
            self._idle.append(worker)


def map_ahead(work: Callable[[_Item], _Answer], items: Iterable[_Item]) -> Iterator[_Answer]:
    """The answers in order, from a thread for each core, with few waiting in memory."""
    threads = min(network_threads() or os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[_Answer]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        yield from (future.result() for future in started)


def _begin(parent_id: int, prepare: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    threading.Thread(target=_end_with, args=(parent_id,), daemon=True).start()
    prepare()


def _end_with(parent_id: int) -> None:
    """A parent that is killed cannot stop its workers, so each one watches it."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)


def network_threads() -> int | None:
    """How many threads the networks may use in this process. None: one for each core."""
    limit = os.environ.get(_NETWORK_THREADS, "")
    return int(limit) if limit.isdecimal() else None


def spare_blas_threads() -> None:
    """For a process of our own, before NumPy loads: our products are too small to share out."""
    for name in _BLAS_THREADS:
        os.environ.setdefault(name, "1")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """In any process. After each product, more would keep spinning on the networks' cores."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield
