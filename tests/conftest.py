"""Fixtures for all of the project's tests. Real toolkits come from CUDAMATRIX_TOOLKIT_PATH."""

import json
import os
import shutil
from pathlib import Path

import numpy  # noqa: F401  pytester forgets what a test imports, and NumPy loads only once.
import pytest
from hypothesis import HealthCheck, settings

from pytest_cudamatrix._build.trace import preloading
from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._gpu.driver import probe_driver
from pytest_cudamatrix._os.user_dirs import cache_home
from pytest_cudamatrix._standin.environment import environment, with_stand_ins
from pytest_cudamatrix._standin.libraries import process_library
from pytest_cudamatrix._standin.target import Target
from pytest_cudamatrix._toolkit.clang import clang_for
from pytest_cudamatrix._toolkit.host_compiler import default_host
from pytest_cudamatrix._toolkit.search import find_toolkits, select_toolkits

from .forked import ForkServer
from .standin.conftest import (  # noqa: F401
    fake_files,
    fake_gpu,
    fake_stand_in,
    fake_suite,
    fake_toolkit,
    images,
    run_command,
)
from .suite import Suite

settings.register_profile(
    "project",
    derandomize=True,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("project")

CASES = Path(__file__).resolve().parents[2] / "shared" / "cases"

# The fixtures that lead to a compiler, a download or a browser.
SLOW = {"toolkits", "gcc", "mirror", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.isdisjoint(item.fixturenames):
            item.add_marker("quick")


@pytest.fixture(scope="session")
def cases():
    """Reads the rows of a file of known answers, which is kept outside the repository."""

    def read(name):
        if not (CASES / name).exists():
            pytest.skip(f"{name} is not beside this checkout")
        return [json.loads(line) for line in (CASES / name).read_text("utf-8").splitlines()]

    return read


@pytest.fixture(scope="session")
def toolkits():
    """Every real toolkit here that has nvcc, one for each version, oldest first."""
    found = (
        [toolkit for toolkit in select_toolkits(["all"]) if toolkit.nvcc] if find_toolkits() else []
    )
    if not found:
        pytest.skip("no CUDA toolkit with nvcc")
    return found


@pytest.fixture(scope="session")
def toolkit(toolkits):
    """A real toolkit with both nvcc and NVRTC."""
    for candidate in reversed(toolkits):
        if candidate.nvrtc:
            return candidate
    pytest.skip("no CUDA toolkit with both nvcc and NVRTC")


@pytest.fixture(scope="session")
def gcc():
    return shutil.which("gcc") or pytest.skip("no gcc")


@pytest.fixture(scope="session")
def gpu():
    driver = probe_driver()
    if not driver.gpus:
        pytest.skip(f"no GPU: {driver.problem.summary}")
    return driver.gpus[0]


@pytest.fixture(scope="session")
def probes(toolkits):
    """What the toolkits and g++ answered, so that each test need not ask again."""
    for toolkit in toolkits:
        assert toolkit.fingerprint
        assert default_host(toolkit)[0].fingerprint
        assert with_stand_ins(toolkit).home
    assert preloading() and process_library()
    with environment(Target(Arch("80"), None, None, toolkits[-1]), None, {}) as made:
        assert not made.not_built
    return cache_home() / "probes"


@pytest.fixture
def gpu_suite(probes, toolkit, toolkits, pytester, monkeypatch, tmp_path):
    """A folder with saxpy.cu and an empty build cache, on this machine as it is."""
    cache = tmp_path / "cache"
    if probes.is_dir():
        shutil.copytree(probes, cache / "probes", ignore=shutil.ignore_patterns(".*", "*.tmp"))
    for name in [name for name in os.environ if name.startswith(("CUDAMATRIX_", "NVCC_"))]:
        if name != "CUDAMATRIX_TOOLKIT_PATH":
            monkeypatch.delenv(name)
    roots = [os.environ.get("CUDAMATRIX_TOOLKIT_PATH", ""), *(str(t.root) for t in toolkits)]
    monkeypatch.setenv("CUDAMATRIX_TOOLKIT_PATH", os.pathsep.join(filter(None, roots)))
    monkeypatch.setenv("CUDAMATRIX_CACHE_DIR", str(cache))
    monkeypatch.setenv("CUDAMATRIX_TRY_FIXES", "off")  # They cost up to five compiles.
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("CI", "GITHUB_ACTIONS", "PYTEST_XDIST_WORKER"):
        monkeypatch.delenv(name, raising=False)
    return Suite(pytester, toolkit, cache)


@pytest.fixture
def trying_fixes(gpu_suite, monkeypatch):
    """Runs try the fixes of a failed compile, as they do by default."""
    monkeypatch.delenv("CUDAMATRIX_TRY_FIXES")


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory):
    return ForkServer(tmp_path_factory.mktemp("fork_server"))


@pytest.fixture
def suite(gpu_suite, fork_server, monkeypatch):
    """The same with any GPU hidden, so that results are alike on every machine."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    gpu_suite.fork_server = fork_server
    return gpu_suite


@pytest.fixture
def by_version(toolkits):
    """The real toolkit that meets a condition on its version, or a skip."""

    def find(wanted, condition):
        for toolkit in reversed(toolkits):
            if condition(toolkit.version):
                return toolkit
        pytest.skip(f"no toolkit that is {wanted}")

    return find


@pytest.fixture(scope="session")
def clang(toolkits):
    """The name of a clang, and the newest toolkit up to 13.0 that it can read."""
    for toolkit in (each for each in reversed(toolkits) if each.version <= (13, 0)):
        if found := clang_for(toolkit, "clang")[0]:
            return found.name, toolkit
    pytest.skip("no clang that can compile with a toolkit here")
