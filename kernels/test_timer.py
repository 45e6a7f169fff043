"""The global timer and `clock64` are ordered, and agree with the requested delay."""

import numpy as np
import pytest

READINGS = np.dtype(
    [("start_ns", "u8"), ("stop_ns", "u8"), ("start_cycle", "i8"), ("stop_cycle", "i8")]
)
DELAYS_NS = np.array([1, 2, 4, 8], np.uint64) * np.uint64(1_000_000)
# Another program on the GPU, such as a desktop, can hold a block up for a few time slices.
SLACK_NS = 50_000_000


@pytest.mark.cuda_exclusive
@pytest.mark.cuda_matrix(compilers="all")
def test_timer(cuda_cell):
    build = cuda_cell.build("timer.cu")
    readings = np.zeros(len(DELAYS_NS), READINGS)
    most_cycles = np.int64(1_000_000_000)
    build.run("timed_wait", grid=len(DELAYS_NS), block=32, args=(readings, DELAYS_NS, most_cycles))

    assert (readings["stop_ns"] > readings["start_ns"]).all()
    assert (readings["stop_cycle"] > readings["start_cycle"]).all()
    waited_ns = readings["stop_ns"] - readings["start_ns"]
    assert (waited_ns >= DELAYS_NS).all()
    assert (waited_ns < DELAYS_NS + np.uint64(SLACK_NS)).all()
    gigahertz = (readings["stop_cycle"] - readings["start_cycle"]) / waited_ns
    assert ((gigahertz > 0.02) & (gigahertz < 5)).all()
