"""`--cuda-cmake`, with the real CMake and CTest."""

import json
import shutil
import subprocess
import sys

import pytest

from ..standin.fake import PROGRAM

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")

LISTS = """
cmake_minimum_required(VERSION 3.19)
project(p LANGUAGES CXX CUDA)
file(WRITE ${{PROJECT_SOURCE_DIR}}/written.h "")
add_library(host SHARED host.cpp)
add_executable(app app.cu {runtime})
target_link_libraries(app host)
add_executable(own own.cpp)
enable_testing()
add_test(NAME small COMMAND app 100)
add_test(NAME "large one" COMMAND app 120000)
add_test(NAME host COMMAND own)
add_test(NAME waived COMMAND sh -c "exit 77")
set_tests_properties(waived PROPERTIES SKIP_RETURN_CODE 77)
"""


def write_project(suite, runtime=""):
    suite.write("CMakeLists.txt", LISTS.format(runtime=runtime))
    suite.write("app.cu", "int one();\nint used = one();\n" + PROGRAM)
    suite.write("host.cpp", "int one() { return 1; }\n")
    suite.write("own.cpp", "#include <unistd.h>\nint main() { return access(__FILE__, R_OK); }\n")


def statuses(cell):
    return {test["name"]: test["status"] for test in cell["project_tests"]}


def test_each_ctest_test_is_judged_by_what_it_did(fake_suite, fake_gpu):
    write_project(fake_suite, fake_gpu.runtime)
    outcome = fake_suite.run("--cuda-cmake=.", archs="T4,90")
    assert outcome.of("status") == {
        "build[nvcc-t4]": "built",
        "build[nvcc-sm90]": "built",
        "ctest[nvcc-t4]": "failed",
        "ctest[nvcc-sm90]": "native",
    }
    as_itself, as_t4 = outcome.report["cells"][2:]
    same = {"host": "unverified", "waived": "skipped"}
    assert statuses(as_t4) == {"small": "retargeted", "large one": "failed", **same}
    assert statuses(as_itself) == {"small": "native", "large one": "native", **same}
    assert outcome.codes["ctest[nvcc-t4]"] == ["resource-limit"]
    assert not (fake_suite.path / "written.h").exists()


def test_a_test_that_cannot_run_does_not_hide_that_the_others_used_the_gpu(fake_suite, fake_gpu):
    write_project(fake_suite, fake_gpu.runtime)
    options = ("--cuda-cmake=.", "--cuda-runner-gpu=T4", "--cuda-require-gpu")
    outcome = fake_suite.passes(*options, archs="A100")
    found = statuses(outcome.report["cells"][-1])
    assert (found["small"], found["large one"]) == ("retargeted", "built")
    assert "no run on a GPU" not in outcome.text


def test_a_bundle_carries_the_tests_to_a_runner(fake_suite, fake_gpu, monkeypatch, tmp_path):
    write_project(fake_suite, fake_gpu.runtime)
    with monkeypatch.context() as patch:
        patch.delenv("LD_LIBRARY_PATH")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        exported = fake_suite.passes("--cuda-cmake=.", "--cuda-export=b.zip", archs="A100")
    assert statuses(exported.report["cells"][1])["small"] == "built"
    assert exported.of("status")["ctest[nvcc-a100]"] == "built"
    subprocess.run([sys.executable, "-m", "pytest_cudamatrix", "cache", "clear"], check=True)
    options = ("--cuda-import=b.zip", f"--cuda-cache-dir={tmp_path / 'other'}")
    ran = fake_suite.run(*options, archs=None, toolkits=None)
    assert statuses(ran.report["cells"][1])["large one"] == "jit"
    assert ran.of("images")["build[nvcc-a100]"] == exported.of("images")["build[nvcc-a100]"]
    fake_suite.write("host.cpp", "int one() { return 2; }\n")
    stale = fake_suite.run(*options, archs=None, toolkits=None)
    assert stale.codes["build[nvcc-a100]"] == ["bundle-stale"]


def test_a_failed_configure_shows_cmakes_error(suite):
    suite.write("CMakeLists.txt", 'project(p NONE)\nmessage(FATAL_ERROR "no ${WHAT} here")\n')
    outcome = suite.run("--cuda-cmake=CMakeLists.txt", "--cuda-cmake-args=-DWHAT='good luck'")
    assert outcome.of("status") == {"build[nvcc-sm80]": "failed", "ctest[nvcc-sm80]": "skipped"}
    assert "no good luck here" in json.dumps(outcome.of("diagnoses"))


def test_a_missing_cmake_is_a_usage_error(suite, monkeypatch, tmp_path):
    suite.write("CMakeLists.txt", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = suite.run("--cuda-cmake=.")
    assert outcome.ret == 4 and "cmake is not on PATH" in outcome.text
