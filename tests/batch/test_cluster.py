import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest

pytest.importorskip("distributed")

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def started(stack, *words):
    process = subprocess.Popen([sys.executable, "-m", *map(str, words)], start_new_session=True)
    stack.callback(process.wait)
    stack.callback(killed, process)
    return process


def killed(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_cluster_gives_the_local_tables_even_when_a_worker_is_killed(first_batch, tmp_path):
    from distributed import Client

    file, out = tmp_path / "scheduler.json", tmp_path / "out"
    shared = (*ON_LOOPBACK, "--scheduler-file", file)
    with ExitStack() as stack:
        started(stack, "dask", "scheduler", "--port", 0, *shared)
        worker = ("dask", "worker", "--nthreads", 1, "--no-nanny", *shared)
        workers = {name: started(stack, *worker, "--name", name) for name in ("one", "two")}
        client = stack.enter_context(Client(scheduler_file=str(file), timeout=120))
        client.wait_for_workers(2, timeout=120)
        names = {address: w["name"] for address, w in client.scheduler_info()["workers"].items()}
        options = ("--out", out, "--scheduler", client.scheduler.address)
        batch = started(stack, "photopeak", "batch", first_batch / "archive", *options)

        def busy():
            tasks = client.processing().items()
            return [address for address, keys in tasks if any("run_job" in key for key in keys)]

        wait_for(lambda: (out / "studies").exists())
        killed(workers[names[busy()[0]]])
        assert batch.wait(180) == 0
        assert len(client.scheduler_info()["workers"]) == 1
    for name in ("studies.csv", "lesions.csv"):
        assert (out / name).read_text() == (first_batch / "out" / name).read_text()
