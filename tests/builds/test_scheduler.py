"""Who gets a job slot, and which guess has to give way."""

import contextlib
import threading
from types import SimpleNamespace

import pytest

from pytest_cudamatrix._build.ahead import scheduler
from pytest_cudamatrix._build.cache.store import Store
from pytest_cudamatrix._build.request import Request
from pytest_cudamatrix._build.supplier import Guess
from pytest_cudamatrix._cuda.arch_syntax import parse_explicit
from pytest_cudamatrix._os import process
from pytest_cudamatrix._os.cpu_limits import Memory
from pytest_cudamatrix._os.locks import JobSlots

from ..plugin.test_fleets import wait_for

GIB = 1 << 30


class Sleepers:
    """In place of the cache and its compilers: each build is a process that has to be stopped."""

    def __init__(self, folder):
        self.store, self.begun, self.running = Store(folder), [], []

    def find(self, request):
        return request.code, None

    def obtain(self, request, job):
        with job.making(self.store, request.code[:8]), job.slot():
            self.begun.append(request.code[:8])
            self.running.append(request.code[:8])
            try:
                process.run(["sleep", "600"], timeout=600, watching=job.watching)
            finally:
                self.running.remove(request.code[:8])


@pytest.fixture
def rig(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(jobs, *codes):
            memory, builds = (
                SimpleNamespace(total=64 * GIB, free=lambda: 64 * GIB),
                Sleepers(tmp_path),
            )
            made = scheduler.BuildScheduler(builds, JobSlots(jobs, tmp_path), memory)
            stack.callback(made.close)
            cell = None, "nvcc", None, parse_explicit("80"), tmp_path, tmp_path
            made.expect([Guess(code[:8], Request(*cell, code=code)) for code in codes])
            wait_for(lambda: len(builds.running) == jobs)
            return made, builds, memory

        yield make


def test_the_builds_of_a_finished_test_are_dropped(rig):
    made, builds, _ = rig(1, "a", "b", "c")
    made.withdraw(["b", "a"])
    wait_for(lambda: builds.running == ["c"])
    assert builds.begun == ["a", "c"]


def test_short_memory_stops_guesses(rig):
    made, builds, memory = rig(3, "a", "b", "c")
    memory.free = lambda: GIB // 4
    wait_for(lambda: made.supervise() or not builds.running)
    assert len(builds.begun) == 3
    memory.free = lambda: 64 * GIB
    wait_for(lambda: len(builds.running) == 1)


def test_guesses_that_hang_give_a_slot_to_a_test_and_come_back(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE", 0.05)
    made, builds, _ = rig(2, "a", "b", "c")
    with JobSlots(2, tmp_path).take(waiting=made.supervise):
        assert len(builds.running) == 1
    wait_for(lambda: sorted(builds.running) == ["a", "b"])


def test_a_test_sleeps_until_the_entry_is_free(tmp_path):
    looks, other = [], contextlib.ExitStack()
    other.enter_context(Store(tmp_path).lock("key"))

    def waiting():
        looks.append("held")
        threading.Timer(0.3, other.close).start()

    with Store(tmp_path).lock("key", waiting):
        assert looks == ["held"]


def test_a_container_s_free_memory_leaves_out_its_page_cache(tmp_path):
    files = {"max": 100 << 20, "current": 90 << 20, "stat": f"anon 1\ninactive_file {20 << 20}"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(str(text))
    assert (Memory(tmp_path).total, Memory(tmp_path).free()) == (100 << 20, 30 << 20)
