"""The real compute-sanitizer, in suites and whole builds."""

import shutil

import pytest

from .test_faults import needs_sanitizer

pytestmark = needs_sanitizer

# The stray write stays within the allocation's page, so only the sanitizer sees it.
KERNEL = 'extern "C" __global__ void put(int* x, int at) {\n    x[at] = 1;\n}\n'
PROGRAM = """
#include <stdlib.h>
int main(int argc, char** argv) {
    int* x;
    cudaMalloc(&x, 4);
    put<<<1, 1>>>(x, atoi(argv[1]));
    cudaDeviceSynchronize();
}
"""
LISTS = """
cmake_minimum_required(VERSION 3.19)
project(p CUDA)
add_executable(app app.cu)
enable_testing()
add_test(NAME before COMMAND app 0)
add_test(NAME stray COMMAND app 9)
add_test(NAME after COMMAND app 0)
add_test(NAME host COMMAND true)
"""


def test_a_finding_fails_its_own_test_of_a_suite(suite):
    pytest.importorskip("cupy")
    suite.tests(f"""
        import cupy
        cupy.cuda.set_allocator(None)

        @pytest.mark.parametrize("at", [0, 9, 0], ids=["before", "stray", "after"])
        def test_it(at):
            x = cupy.empty(1, "i4")
            cupy.RawKernel({KERNEL!r}, "put")((1,), (1,), (x, np.int32(at)))
    """)
    outcome = suite.run("--cuda-suite", "--cuda-sanitize=memcheck", archs="T4")
    assert outcome.of("status") == {
        "test_it[before-t4]": "retargeted",
        "test_it[stray-t4]": "failed",
        "test_it[after-t4]": "retargeted",
    }, outcome.text
    assert outcome.codes["test_it[stray-t4]"][0] == "sanitizer-finding"
    assert not outcome.report["problems"]


@pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")
def test_a_finding_fails_its_own_test_of_a_project(suite):
    suite.write("app.cu", KERNEL + PROGRAM)
    suite.write("CMakeLists.txt", LISTS)
    outcome = suite.run("--cuda-cmake=.", "--cuda-sanitize=memcheck", archs="T4")
    tests = outcome.report["cells"][1]["project_tests"]
    ran = tests[0]["status"]
    assert ran in ("jit", "retargeted"), outcome.text
    assert [test["status"] for test in tests] == [ran, "failed", ran, "unverified"], outcome.text
    assert "app.cu:2" in outcome.text
    steps = ("--cuda-command=nvcc -arch=native app.cu -o app", "--cuda-command=./app 9")
    outcome = suite.run(*steps, "--cuda-sanitize=memcheck", archs="T4")
    assert list(outcome.codes.values()) == [[], ["sanitizer-finding"]], outcome.text
