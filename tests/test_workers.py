import os
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from photopeak.workers import (
    Worker,
    WorkerDiedError,
    WorkerTimeoutError,
    map_ahead,
    network_threads,
)


def test_a_crash_or_a_hang_costs_only_its_own_job():
    with Worker(threads=3) as worker:
        first = worker.run(os.getpid)
        with pytest.raises(TimeoutError):  # A job's own error is not the worker's.
            worker.run(partial(exec, "raise TimeoutError", {}), limit_s=60)
        assert worker.run(os.getpid) == first != os.getpid()
        with pytest.raises(WorkerDiedError):
            worker.run(partial(os._exit, 1))
        assert worker.run(network_threads) == 3
        with pytest.raises(WorkerTimeoutError):
            worker.run(partial(time.sleep, 100), limit_s=0.1)
        last = worker.run(os.getpid)
    assert not psutil.pid_exists(last)


def test_a_script_needs_no_guard_and_its_worker_ends_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\nfrom photopeak.workers import Worker\n"
        "worker = Worker()\nprint(worker.run(os.getpid), flush=True)\ninput()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as script:
        worker_id = int(script.stdout.readline())
        assert worker_id != script.pid
        script.kill()
        # The worker holds this pipe open for as long as it lives.
        assert script.communicate(timeout=60)[0] == b""


def test_work_ahead_answers_in_order_and_starts_little_that_is_not_wanted(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.01 * (number % 3 == 0))
        return number**2

    answers = map_ahead(work, range(1000))
    assert [next(answers) for _ in range(10)] == [number**2 for number in range(10)]
    answers.close()
    assert len(started) < 20
