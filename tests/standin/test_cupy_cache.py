"""A cell's CuPy cache, with the real CuPy's compiler and keys. The fake GPU can't load for CuPy."""

import os
import sys

import pytest

from pytest_cudamatrix._standin.cupy_cache import CupyCache

COMPILE = """
import os, sys
from unittest import mock
from cupy.cuda import compiler

PLAIN = '#include <cuda_fp16.h>\\nextern "C" __global__ void plain() {} // ' + sys.argv[2]
OWN = '#include "%s"\\nextern "C" __global__ void own(int* x) { *x = TILE; }' % sys.argv[2]
options = (*sys.argv[3:], f"-I{os.environ['CUDA_HOME']}/include")
compiler.function = mock.Mock()
compiler._get_arch_for_options_for_nvrtc = lambda arch: ("-arch=sm_75", "cubin")
disk = compiler._kernel_cache_backend
for name, source, backend in (("plain", PLAIN, "nvrtc"), ("own", OWN, sys.argv[1])):
    with mock.patch.object(disk, "save", wraps=disk.save) as save:
        try:
            compiler._compile_with_cache_cuda(source, options, "75", backend)
        except compiler.CompileException as error:
            sys.exit(str(error))
    print("said", f'"{name} {"compiled" if save.called else "cached"}"', file=sys.stderr)
"""


@pytest.fixture
def compile_both(fake_suite, run_command, tmp_path):
    """In a cache of its own: a run beside it could withdraw its entries."""
    pytest.importorskip("cupy", minversion="14.3")

    def run(backend, header_text, *options):
        (header := tmp_path / "tile.h").write_text(header_text)
        argv = (sys.executable, "-c", COMPILE, backend, header, *options)
        return run_command("T4", *argv, toolkit=fake_suite.toolkit)

    return run


@pytest.mark.parametrize("backend", ["nvrtc", "nvcc"])
def test_a_changed_header_reaches_the_kernel_that_includes_it(compile_both, backend):
    assert compile_both(backend, "#define TILE 1").said == ["plain compiled", "own compiled"]
    broken = compile_both(backend, "#error the tile is gone")
    assert broken.said == ["plain cached"]
    assert broken.ret == 1 and "the tile is gone" in broken.stderr


def test_a_new_header_that_shadows_the_toolkits_reaches_the_kernel(compile_both, tmp_path):
    (folder := tmp_path / "include").mkdir()
    assert compile_both("nvrtc", "#define TILE 1", f"--include-path={folder}").ret == 0
    (folder / "cuda_fp16.h").write_text("#error it is shadowed")
    broken = compile_both("nvrtc", "#define TILE 1", f"--include-path={folder}")
    assert broken.ret == 1 and "it is shadowed" in broken.stderr


def test_the_next_run_withdraws_what_a_killed_one_stored(tmp_path):
    folder = tmp_path / "cupy"
    CupyCache(folder, ()).distrust()
    for name in ("older.cubin", "newer.cubin"):
        (folder / name).write_text("code")
    os.utime(folder / "older.cubin", (1, 1))
    CupyCache(folder, ())
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "older.cubin": "code",
        "newer.cubin": "",
    }
    assert list(tmp_path.iterdir()) == [folder]


def test_the_drivers_own_cache_is_not_a_header(tmp_path):
    index = tmp_path / ".nv" / "ComputeCache" / "index"
    index.parent.mkdir(parents=True)
    index.touch()
    cache = CupyCache(tmp_path / "cupy", ())
    for path in (index, "/proc/self/maps", tmp_path):
        cache.nvrtc_read(str(path))
    (tmp_path / "cupy").mkdir(exist_ok=True)
    (entry := tmp_path / "cupy" / "k.cubin").write_text("code")
    cache.withdraw()
    assert entry.read_text() == "code"
