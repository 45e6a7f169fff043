"""Cells without pytest's glue around them."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from pytest_cudamatrix._build.builder import Builder
from pytest_cudamatrix._cell.cell import Cell
from pytest_cudamatrix._cell.context import CellContext
from pytest_cudamatrix._cell.runtime import Runtime
from pytest_cudamatrix._cuda.arch_syntax import parse_explicit
from pytest_cudamatrix._fuzz.examples import DrawContext, draw_context
from pytest_cudamatrix._gpu.devices import Gpus
from pytest_cudamatrix._gpu.driver import Driver
from pytest_cudamatrix._matrix.cell_spec import CellSpec
from pytest_cudamatrix._os import process
from pytest_cudamatrix._os.locks import JobSlots
from pytest_cudamatrix._toolkit.host_compiler import default_host, find_host

# For a longer campaign than a test run has time for.
EXAMPLES = int(os.environ.get("PROPERTY_EXAMPLES", 1))
STORE = 'extern "C" __global__ void k(int* x) { *x = 1; }\n'


class Project:
    """A folder of sources. Each cell that it gives belongs to a new run, with the same cache."""

    def __init__(self, folder, cache, toolkit):
        self.folder, self.cache, self.toolkit, self.runtimes = folder, cache, toolkit, []
        self.write("k.cu", STORE)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def cell(self, archs="80", compiler="nvcc", *, toolkit=None, host=None, timeout=120, **runtime):
        toolkit, archs = toolkit or self.toolkit, parse_explicit(archs)
        host = find_host(host) if host else default_host(toolkit)[0] if compiler == "nvcc" else None
        builder = Builder(self.cache, JobSlots(1), timeout)
        self.runtimes.append(Runtime(builder, Gpus(Driver()), self.folder, **runtime))
        spec = CellSpec(toolkit, compiler, host, archs, toolkit.version, whole_list=len(archs) > 1)
        return Cell(CellContext(self.runtimes[-1], spec), self.folder)


def on_each(toolkits, project, compiler, compare, **drawn):
    """Hypothesis's first example is always the simplest, so that one is passed over."""
    for project.toolkit in toolkits:
        examples = []

        @seed(str(project.toolkit.version))
        @settings(
            max_examples=EXAMPLES + 1,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate],
        )
        @given(st.fixed_dictionaries(drawn))
        def draw(example):
            examples.append(example)  # noqa: B023

        token = draw_context.set(DrawContext(project.toolkit, compiler))
        try:
            draw()
        finally:
            draw_context.reset(token)
        for example in examples[1:]:
            compare(**example)


@pytest.fixture
def project(tmp_path, toolkit, monkeypatch):
    for name in ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "CPATH"):
        monkeypatch.delenv(name, raising=False)
    made = Project(tmp_path / "project", tmp_path / "cache", toolkit)
    yield made
    for runtime in made.runtimes:
        runtime.close()


@pytest.fixture
def started(monkeypatch):
    """The programs that are started from here on."""
    seen, start = [], process.start
    monkeypatch.setattr(process, "start", lambda argv, **k: seen.append(argv) or start(argv, **k))
    return seen


@pytest.fixture(params=["nvcc", "nvrtc"])
def compiler(request):
    return request.param
