import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from photopeak.models.runtime import SIZE_STEP, on_any_size


@given(st.integers(1, 600), st.integers(1, 20))
def test_padding_and_slabs_leave_every_voxel_in_place(slices, rows):
    def identity(channels):
        assert not any(size % SIZE_STEP for size in channels.shape[1:])
        assert channels.shape[1] < 250
        return channels

    channels = np.arange(slices * rows * 3).reshape(1, slices, rows, 3)
    assert np.array_equal(on_any_size(identity)(channels), channels)


def test_threads_that_share_networks_get_what_each_would_alone():
    """In a process of its own, since only a first inference could deadlock."""
    script = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from photopeak.models import Models
models, random = Models(), np.random.default_rng(0)
jobs = [(models.load(task).network, random.random((channels, 16, 24, 16), np.float32))
        for task, channels in [("organs", 2), ("lesions", 8)] * 3]
with ThreadPoolExecutor(6) as pool:
    together = list(pool.map(lambda job: job[0](job[1]), jobs))
assert all(np.array_equal(one, network(scan)) for one, (network, scan) in zip(together, jobs))
assert not np.array_equal(together[0], together[2])
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
