"""The user's own axes, rules and shards, in every way of running."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

NEEDS_20 = 'static_assert(__cplusplus >= 202002L, "too old");\n__global__ void k() {}\n'
STD = ("--cuda-axis=std=17,20", "--cuda-flags=-std=c++{std}")
BUILDS = "def test_a(cuda_cell): cuda_cell.build('saxpy.cu')"
CMAKE = """
cmake_minimum_required(VERSION 3.21)
project(small CXX)
enable_testing()
add_executable(good main.cpp)
add_executable(broken missing.cpp)
add_test(NAME first COMMAND good)
add_test(NAME kind COMMAND sh -c "test $KIND = a")
add_test(NAME slow COMMAND false)
set_tests_properties(slow PROPERTIES LABELS slow)
"""


def cudamatrix(*args):
    argv = [sys.executable, "-m", "pytest_cudamatrix", *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def test_flags_reach_both_compilers_and_a_failure_is_put_down_to_its_axis(suite):
    suite.write("k.cu", NEEDS_20)
    suite.tests("def test_a(cuda_cell): cuda_cell.build('k.cu', flags=['-std=c++14'])")
    outcome = suite.run(*STD, "--cuda-compilers=nvcc,nvrtc", "--junitxml=j.xml", "--cuda-strict")
    assert outcome.of("status") == {
        f"test_a[{compiler}-sm80-std.{std}]": status
        for compiler in ("nvcc", "nvrtc")
        for std, status in (("17", "failed"), ("20", "built"))
    }
    assert outcome.of("axes")["test_a[nvcc-sm80-std.20]"] == {"std": "20"}
    assert "fails with std=17" in outcome.text and "nvrtc std=20" in outcome.text
    assert '<property name="cuda.axis.std" value="17"' in (suite.path / "j.xml").read_text()


def test_cells_that_differ_in_a_variable_share_their_compiles(suite):
    suite.tests("""
        import os, sys
        def test_a(cuda_cell):
            cuda_cell.build("saxpy.cu")
            done = cuda_cell.call(["printenv", "IMPL"])
            assert done.stdout.strip() == os.environ["IMPL"] == f"80<{cuda_cell.axes['impl']}>"
        def test_outside():
            assert "IMPL" not in os.environ
    """)
    outcome = suite.passes("--cuda-axis=impl=a,$(b) c", "--cuda-env=IMPL={archs}<{impl}>")
    assert list(outcome.of("cached").values()).count(False) == 1 and len(outcome.cells) == 2


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--cuda-axis=impl=a,b", "nothing reads impl"),
        ("--cuda-exclude=tolkit=12.4", "did you mean toolkit?"),
        ("--cuda-exclude=std=23", "the choices are std=17,20"),
        ("--cuda-only=arch=90", "the choices are arch=80"),
        ("--cuda-only=std=17 std=20", "no cell meets all"),
        ("--cuda-exclude=std=17,20", "leave no cell"),
        ("--cuda-exclude=20", "not made of terms"),
        ("--cuda-flags=-arch=sm_90", "the cell's to set"),
        ("--cuda-env=CUDA_VISIBLE_DEVICES=1", "the cell's to set"),
        ("--cuda-env=CUDAHOSTCXX=g++ --cuda-host-compilers=g++", "take one out"),
        ("--cuda-ctest-args=-j4", "one at a time"),
    ],
)
def test_a_mistake_is_a_usage_error(suite, option, said):
    suite.tests(BUILDS)
    outcome = suite.run(*STD, *re.split(" (?=--)", option))
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR and said in outcome.text


def test_a_test_can_read_an_axis_and_workers_agree_on_a_cover(suite):
    suite.tests("def test_a(cuda_cell): cuda_cell.build('saxpy.cu', defines=cuda_cell.axes)")
    suite.write("pytest.ini", "[pytest]\ncuda_axis =\n  A=1,2\n  B=1,2\ncuda_exclude = arch=90")
    outcome = suite.passes("--cuda-cover=each", "-n2", archs="80,86,90")
    assert len(outcome.cells) == 2
    assert outcome.report["notes"] == [
        "--cuda-exclude=arch=90 left out 4 of 12 cells",
        "--cuda-cover=each left out 6 of 8 cells",
    ]
    # The standing rule names an architecture that the command line has taken away.
    assert len(suite.passes("--cuda-cover=each").cells) == 2


def test_merged_shards_equal_the_whole_run(suite):
    suite.tests(BUILDS)
    whole = suite.passes(*STD).report
    for number in (1, 2, 3):
        suite.passes(*STD, f"--cuda-shard={number}/3", f"--cuda-report={number}.json")
    part = cudamatrix("merge", "1.json", "3.json", "-o", "part.json")
    assert part.returncode == 1 and "a shard is missing: 2/3" in part.stdout
    merged = json.loads(cudamatrix("merge", "part.json", "2.json", "--json").stdout)
    for report in (whole, merged):
        report["cells"] = [{**cell, "seconds": 0, "cached": 0} for cell in report["cells"]]
    assert {name: merged[name] for name in whole} == whole


def test_what_no_shard_built_is_a_problem_of_the_merged_run(suite):
    suite.tests(f"@pytest.mark.cuda_matrix(archs='80')\n{BUILDS}")
    for number in (1, 2):
        suite.passes(f"--cuda-shard={number}/2", f"--cuda-report={number}.json", archs="80,90")
    merged = cudamatrix("merge", "1.json", "2.json")
    assert merged.returncode == 1 and "sm_90 was asked for" in merged.stdout


def test_a_bundle_keeps_its_axes_and_rules(suite):
    suite.write("k.cu", NEEDS_20)
    made = suite.passes(*STD, "--cuda-only=std=20", "--cuda-sources=k.cu", "--cuda-export=b.zip")
    taken = suite.passes("--cuda-import=b.zip", archs="", toolkits=False)
    assert taken.of("status") == made.of("status") == {"build[nvcc-sm80-std.20]": "built"}


def test_a_projects_cells_get_flags_and_variables_and_keep_their_own_files(suite):
    suite.write("k.cu", NEEDS_20)
    steps = [
        """sh -c 'nvcc -std=c++14 -arch=sm_80 -c k.cu && echo $IMPL > impl'""",
        "grep -x {impl} impl",
    ]
    options = [*STD, "--cuda-axis=impl=a,b", "--cuda-env=IMPL={impl}"]
    outcome = suite.run(*options, *(f"--cuda-command={step}" for step in steps))
    found = {}
    for cell in outcome.cells.values():
        found.setdefault(cell["axes"]["std"], []).append((cell["outcome"], cell["cached"]))
    assert [each for each, _ in found["17"]] == ["failed", "failed", "skipped", "skipped"]
    assert [each for each, _ in found["20"]] == ["passed"] * 4
    assert sorted(cached for _, cached in found["20"][:2]) == [False, True]
    line = next(iter(outcome.cells.values()))["command"]
    assert {"--flags=-std=c++17", "--env=IMPL=a"} <= set(line)
    assert "too old" in cudamatrix(*line[1:]).stderr


def test_a_cell_of_a_suite_is_in_one_shard_with_the_tests_that_build_for_it(suite):
    suite.tests("""
        def test_plain(): pass
        @pytest.mark.parametrize("n", range(4))
        @pytest.mark.cuda_matrix(archs="80")
        def test_some(cuda_cell, n): cuda_cell.build("k.cu")
        def test_all(cuda_cell): cuda_cell.build("k.cu")
    """)
    suite.write("k.cu", "__global__ void k(int* x) { *x = 1; }")
    outcome = suite.run("--cuda-suite", "--cuda-shard=1/2", archs="80,86,89,90")
    assert outcome.ret == 0, outcome.text
    assert {arch for cell in outcome.report["cells"] for arch in cell["archs"]} == {"80", "86"}


def test_a_suites_cells_get_flags_and_variables_and_are_sharded(suite):
    suite.write("k.cu", NEEDS_20)
    suite.tests("""
        import ctypes, os, subprocess
        def test_nvcc():
            subprocess.run(["nvcc", "-arch=sm_80", "-cubin", "k.cu"], check=True)
        def test_nvrtc():
            nvrtc, program = ctypes.CDLL("libnvrtc.so"), ctypes.c_void_p()
            code = open("k.cu", "rb").read()
            nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, b"k", 0, 0, 0)
            options = (ctypes.c_char_p * 2)(b"-arch=sm_80", b"--std=c++17")
            assert nvrtc.nvrtcCompileProgram(program, 2, options) == 0
        def test_variable():
            assert os.environ["STD"] == "20"
    """)
    for number, std, expected in ((1, 17, "failed"), (2, 20, "passed")):
        outcome = suite.run(
            *STD, "--cuda-env=STD={std}", "--cuda-suite", f"--cuda-shard={number}/2"
        )
        names = (f"test_{name}[sm80-std.{std}]" for name in ("nvcc", "nvrtc", "variable"))
        assert outcome.of("outcome") == dict.fromkeys(names, expected), outcome.text


@pytest.fixture
def project(suite):
    suite.write("CMakeLists.txt", CMAKE)
    suite.write("main.cpp", "#include <cuda.h>\nint main() {}\n")
    suite.write("missing.cpp", "#error not to be built\n")
    return suite


WITH_HEADERS = "--cuda-cmake-args=-DCMAKE_CXX_FLAGS=-I{cuda_home}/include"


def test_cmake_targets_and_filters_and_a_junit_case_for_each_test(project):
    options = ["--cuda-cmake=.", WITH_HEADERS, "--cuda-build-args=--target good"]
    axis = ["--cuda-axis=kind=a,b", "--cuda-env=KIND={kind}", "--junitxml=j.xml"]
    outcome = project.run(*options, *axis, "--cuda-ctest-args=-LE slow")
    cases = ElementTree.parse(project.path / "j.xml").iter("testcase")
    own = {
        (case.get("name").partition("[")[0], case.get("name")[-2]): case.find("failure") is None
        for case in cases
        if case.get("classname").endswith(".ctest")
    }
    expected = {("first", "a"): True, ("kind", "a"): True, ("first", "b"): True}
    assert own == {**expected, ("kind", "b"): False}, outcome.text
    assert "1 failed, 3 passed" in outcome.text
    outcome = project.run(*options, "--cuda-ctest-args=-R misspelt")
    assert outcome.of("status")["ctest[nvcc-sm80]"] == "failed" and "No tests" in outcome.text


def test_presets_work_in_the_cells_own_folder(project):
    presets = {
        "version": 3,
        "configurePresets": [{"name": "ci", "binaryDir": "out", "environment": {"KIND": "a"}}],
        "buildPresets": [{"name": "b", "configurePreset": "ci", "targets": ["good"]}],
        "testPresets": [
            {"name": "t", "configurePreset": "ci", "filter": {"exclude": {"label": "slow"}}}
        ],
    }
    project.write("CMakePresets.json", json.dumps(presets))
    options = ["--cuda-build-args=--preset b", "--cuda-ctest-args=--preset=t"]
    assert "needs its configure preset" in project.run("--cuda-cmake=.", *options).text
    outcome = project.passes(
        "--cuda-cmake=.", WITH_HEADERS, "--cuda-cmake-args=--preset ci", *options
    )
    tests = outcome.of("project_tests")["ctest[nvcc-sm80]"]
    assert [test["name"] for test in tests] == ["first", "kind"]
    assert not any((project.path / name).exists() for name in ("out", "CMakeUserPresets.json"))
