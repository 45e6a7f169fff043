"""clang as the CUDA compiler. What runs here runs on the fake driver."""

import shutil
import subprocess

import pytest

from pytest_cudamatrix._cmdline.clang import for_clang
from pytest_cudamatrix._cuda.flags import OPTIONS, good_flags, is_known
from pytest_cudamatrix._toolkit.clang import clang_for, toolkit_flags

from ..standin.fake import PROGRAM

ONLY_CLANG = "#ifndef __clang__\n#error not clang\n#endif\n"


def with_clang(suite, clang, *args, **axes):
    name, suite.toolkit = clang
    outcome = suite.run(f"--cuda-compilers={name}", *args, **axes)
    for cell in outcome.report["cells"]:
        assert cell["compiler"] == name
        cell["nodeid"] = cell["nodeid"].replace(name, "clang")
    return outcome


def test_nvccs_flags_are_spelled_for_clang():
    flags = ["--std", "c++20", "-Xptxas=-O1,-v", "--extended-lambda", "-Xcuda-ptxas", "-G", "-Wall"]
    expected = "-std=c++20 -Xcuda-ptxas -O1 -Xcuda-ptxas -v -Xcuda-ptxas -G -Wall"
    assert for_clang(flags) == expected.split()


def test_each_kind_is_built_verified_and_cached(suite, clang):
    suite.write("value.h", ONLY_CLANG + "constexpr int value = 1;\n")
    suite.write(
        "a.cu", '#include "value.h"\ntemplate <class T> __global__ void k(T* x) { *x = value; }'
    )
    suite.write("main.cu", "__device__ int f();\n__global__ void g(int* x) { *x = f(); }")
    suite.write("f.cu", "__device__ int f() { return 1; }")
    suite.tests("""
        @pytest.mark.cuda_matrix(per="list")
        def test_module(cuda_cell):
            build = cuda_cell.build("a.cu", kernels=["k<int>"])
            assert build.resources[0].registers > 0
        @pytest.mark.cuda_matrix(archs="80")
        class TestOne:
            def test_ptx(self, cuda_cell):
                cuda_cell.build("saxpy.cu", kind="ptx")
            def test_linked(self, cuda_cell):
                cuda_cell.build(["main.cu", "f.cu"])
            def test_lto(self, cuda_cell):
                cuda_cell.build("saxpy.cu", lto=True)
    """)
    outcome = with_clang(suite, clang, archs="75-real,80")
    images = {
        name.partition("[")[0]: sorted(f"{image['kind']}{image['arch']}" for image in found)
        for name, found in outcome.of("images").items()
    }
    assert images == {
        "test_module": ["ptx80", "sass75", "sass80"],
        "test_ptx": ["ptx80"],
        "test_linked": ["sass80"],
        "test_lto": [],
    }, outcome.text
    assert outcome.of("status")["test_lto[clang-sm80]"] == "unsupported"
    assert all(with_clang(suite, clang, "-k", "module", archs="75-real,80").of("cached").values())
    suite.write("value.h", "#include <no_such_header.h>\n")
    changed = with_clang(suite, clang, "-k", "module", archs="75-real,80")
    assert list(changed.codes.values()) == [["header-not-found"]]
    line = changed.report["cells"][0]["command"]
    assert "no_such_header.h" in subprocess.run(line, capture_output=True, text=True).stderr


def test_it_takes_every_flag_that_is_fuzzed_for_it(clang, tmp_path):
    found, toolkit = clang_for(clang[1], clang[0])[0], clang[1]
    flags = [good_flags(option)[0] for option in OPTIONS]
    known = [flag for flag in flags if is_known(flag, "clang++-19", toolkit.version)]
    assert "-fno-unroll-loops" in known and "--threads=2" not in known
    line = [found.path, *toolkit_flags(toolkit), "--offload-arch=sm_80", "-O3", "-nocudainc"]
    line += ["--cuda-device-only", "-c", "-x", "cuda", "/dev/null", "-o", tmp_path / "out"]
    for flag in known:
        subprocess.run([*line, *for_clang([flag])], check=True)


def test_a_toolkit_that_it_cannot_read_is_unsupported(suite, by_version):
    if not shutil.which("clang++-19"):
        pytest.skip("no clang++-19")
    suite.toolkit = by_version("13 or newer", lambda version: version >= (13, 0))
    outcome = suite.run("--cuda-sources=saxpy.cu", "--cuda-compilers=clang++-19,nvrtc")
    assert outcome.of("status") == {
        "build[clang++-19-sm80]": "unsupported",
        "build[nvrtc-sm80]": "built",
    }
    assert "can't compile with CUDA 13" in outcome.of("reason")["build[clang++-19-sm80]"]
    outcome = suite.run("--cuda-sources=saxpy.cu", "--cuda-compilers=clang++-1")
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR and "add --cuda-install" in outcome.text


def test_a_program_is_stood_in_for(fake_suite, fake_gpu, clang):
    fake_suite.write("app.cu", ONLY_CLANG + PROGRAM)
    fake_suite.tests(f"""
        def test_a(cuda_cell):
            build = cuda_cell.build("app.cu", kind="executable", flags=[{str(fake_gpu.runtime)!r}])
            assert build.execute(["100"]).stdout.split()[0] == cuda_cell.archs[0][0]
    """)
    outcome = with_clang(fake_suite, clang, archs="75-real")
    assert outcome.of("status") == {"test_a[clang-sm75_noptx]": "retargeted"}, outcome.text


@pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")
def test_a_cmake_project_is_built_and_stood_in_for(fake_suite, fake_gpu, clang):
    fake_suite.write("app.cu", ONLY_CLANG + "static_assert(CELL == 1);\n" + PROGRAM)
    fake_suite.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.19)\nproject(p LANGUAGES CUDA)\n"
        f"add_executable(app app.cu {fake_gpu.runtime})\n"
        'set_target_properties(app PROPERTIES CUDA_ARCHITECTURES "75-real;90-real")\n'
        "enable_testing()\nadd_test(NAME small COMMAND app 100)\n",
    )
    outcome = with_clang(fake_suite, clang, "--cuda-cmake=.", "--cuda-flags=-DCELL=1", archs="T4")
    expected = {"build[clang-t4]": "built", "ctest[clang-t4]": "retargeted"}
    assert outcome.of("status") == expected, outcome.text
    assert [(i["kind"], i["arch"]) for i in outcome.of("images")["build[clang-t4]"]] == [
        ("sass", "75")
    ]


def test_a_build_that_uses_nvcc_proves_nothing_of_clang(suite, clang):
    outcome = with_clang(suite, clang, "--cuda-command=nvcc -arch=sm_80 -c saxpy.cu")
    assert list(outcome.codes.values()) == [["toolkit-mismatch"]]


def test_a_flag_of_nvccs_alone_is_not_blamed_on_the_toolkit(suite, clang):
    outcome = with_clang(suite, clang, "--cuda-sources=saxpy.cu", "--cuda-flags=--threads=2")
    assert "flag-unknown: clang does not know the option --threads=2" in outcome.text
