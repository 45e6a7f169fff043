"""A toolkit's environment is whole, and an old toolkit works on a new system."""

import importlib.util
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_cudamatrix._toolkit.home import with_home
from pytest_cudamatrix._toolkit.host_compiler import default_host
from pytest_cudamatrix._toolkit.search import select_toolkits

from .stubs import write

RUNTIME = "#include <cuda_runtime.h>\nint main() { int v; cudaRuntimeGetVersion(&v); return v != CUDART_VERSION; }"  # noqa: E501
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(p CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(a a.cpp k.cu)
target_link_libraries(a CUDA::cudart)
"""


def run(*argv, toolkit, cwd):
    done = subprocess.run(argv, env=toolkit.env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_plain_gxx_compiles_links_and_runs_against_each(toolkits, tmp_path):
    write(tmp_path / "a.cpp", RUNTIME)
    for toolkit in toolkits:
        home = toolkit.env["CUDA_HOME"]
        assert {"bin", "include", "lib64"} <= set(os.listdir(home))
        for folder in ("lib", "lib64"):
            line = ("g++", f"-I{home}/include", "a.cpp", f"-L{home}/{folder}", "-lcudart")
            run(*line, toolkit=toolkit, cwd=tmp_path)
        run("./a.out", toolkit=toolkit, cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("cmake"), reason="no cmake")
@pytest.mark.parametrize("index", [0, -1])
def test_cmake_takes_it(toolkits, tmp_path, index):
    write(tmp_path / "a.cpp", RUNTIME), write(tmp_path / "k.cu", "__global__ void k() {}")
    write(tmp_path / "CMakeLists.txt", CMAKE)
    options = {"toolkit": toolkits[index], "cwd": tmp_path}
    run("cmake", "-B", "b", "-DCMAKE_CUDA_ARCHITECTURES=80", **options)
    run("cmake", "--build", "b", **options)
    run("b/a", **options)


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="no CuPy")
def test_cupy_takes_it_although_wheels_of_another_version_are_installed(toolkits, tmp_path):
    old, new = toolkits[0], toolkits[-1]
    if old.version.major != 12 or not (old.nvrtc and new.nvrtc) or old is new:
        pytest.skip("it takes a CUDA 12 toolkit and a newer one, both with NVRTC")
    (tmp_path / "nvidia").mkdir()
    (tmp_path / "nvidia/cu13").symlink_to(new.env["CUDA_HOME"])
    script = f"""if True:
        import site
        site.getsitepackages = lambda: [{str(tmp_path)!r}]
        from cuda import pathfinder
        from cupy_backends.cuda.libs import nvrtc
        print(*nvrtc.getVersion(), sep=".")
        print(pathfinder.find_nvidia_header_directory("cudart"))
    """
    version, headers = run(sys.executable, "-c", script, toolkit=old, cwd=tmp_path).split()
    assert (version, headers) == (old.version, old.env["CUDA_HOME"] + "/include")


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="no numba-cuda")
def test_numba_takes_its_headers_and_libdevice_and_not_those_of_conda(toolkits, tmp_path):
    toolkit, conda = toolkits[-1], tmp_path / "conda"
    for name in ("nvvm/libdevice/libdevice.10.bc", "conda-meta/cuda-nvcc.json"):
        write(conda / name, "")
    for name in ("cuda_runtime.h", "cuda_device_runtime_api.h"):
        write(conda / "targets/x86_64-linux/include" / name, "")
    script = f"""if True:
        import os, sys
        os.environ["CONDA_PREFIX"] = sys.prefix = {str(conda)!r}
        from numba.cuda import cuda_paths
        print(cuda_paths._get_include_dir().info, cuda_paths._get_libdevice_path().info)
    """
    found = run(sys.executable, "-c", script, toolkit=toolkit, cwd=tmp_path).split()
    assert [path.startswith(toolkit.env["CUDA_HOME"]) for path in found] == [True, True]


def test_an_install_takes_what_it_lacks_from_the_copy_that_it_hides(toolkit, tmp_path):
    theirs = write(tmp_path / "system/include/nvtx3/theirs.h", "").parents[1]
    twin = replace(toolkit, root=theirs.parent, include_dirs=(theirs,), library_dir=None)
    joined = with_home(toolkit, [twin])
    write(tmp_path / "k.cu", "#include <nvtx3/theirs.h>\nint main() {}")
    run(joined.nvcc, "k.cu", *joined.link_flags, toolkit=joined, cwd=tmp_path)
    assert str(theirs.parent) in joined.notes[0]


def test_the_search_finds_that_copy(toolkit, tmp_path, monkeypatch):
    if not (toolkit.root / "cudamatrix.json").exists():
        pytest.skip("the toolkit is not one of our installs")
    system = shutil.copytree(toolkit.env["CUDA_HOME"], tmp_path / "system", symlinks=True)
    (system / "bin/nvcc").unlink(), shutil.copy(toolkit.nvcc, system / "bin")
    write(system / "include/theirs.h", "")
    monkeypatch.setenv("CUDAMATRIX_HOME", str(toolkit.root.parents[1]))
    monkeypatch.setenv("CUDAMATRIX_TOOLKIT_PATH", str(system))
    (found,) = select_toolkits([toolkit.version])
    assert (found.root, (found.include_dirs[0] / "theirs.h").exists()) == (toolkit.root, True)


@pytest.fixture
def new_glibc(toolkits, tmp_path, monkeypatch):
    """The system's math header, with the functions that glibc 2.41 and 2.42 have added."""
    trees = default_host(toolkits[0])[0].system_includes
    text = next(p for tree in trees if (p := tree / "bits/mathcalls.h").exists()).read_text()
    added = [name for name in ("cospi", "sinpi", "rsqrt") if name not in text]
    text += "".join(f"__MATHCALL ({name},, (_Mdouble_ __x));\n" for name in added)
    write(tmp_path / "glibc/bits/mathcalls.h", text)
    monkeypatch.setenv("CPATH", str(tmp_path / "glibc"))


def test_old_toolkits_build_with_a_new_glibc(suite, toolkits, new_glibc):
    old = [toolkit for toolkit in toolkits if toolkit.version <= "13.0"]
    if not old:
        pytest.skip("no toolkit is older than glibc 2.42")
    suite.write(
        "k.cu", "__global__ void k(float* x) { *x = rsqrtf(*x) + cospi(*x); }\nint main() {}"
    )
    plain = subprocess.run([old[0].root / "bin/nvcc", "k.cu"], capture_output=True, text=True)
    assert "exception specification" in plain.stderr
    suite.tests("def test_a(cuda_cell): cuda_cell.build('k.cu', kind='executable')")
    outcome = suite.passes(toolkits=",".join(str(toolkit.root) for toolkit in old))
    assert [cell["status"] for cell in outcome.report["cells"]] == ["built"] * len(old)
    assert outcome.text.count("glibc is newer than it") == len(old)
