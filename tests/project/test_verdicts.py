"""What excuses a step, and what a project's programs and CTest tests are held to."""

import shutil

import pytest

from ..standin.fake import PROGRAM
from .test_cmake import statuses
from .test_commands import only, steps

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")

APP = "int cuInit(int);\nint main() { return cuInit(0) ? 3 : 0; }"
KERNEL = "__global__ void k(int* x) { *x = 1; }\n"
MAKEFILE = """
ignored: app
\t-./app
\t$(MAKE) absent
direct: app
\t./app
checked: app
\t./app || exit 1
unrelated: app
\t./app; echo CUDA driver version is insufficient for CUDA runtime version; exit 3
hidden: direct bad.o
later: app
\t./app
\tnvcc -c saxpy.cu
app: app.c
\tgcc app.c -lcuda -o app
%.o: %.cu
\tnvcc -c $<
"""


@pytest.mark.parametrize(
    "target, status, said",
    [
        ("direct", "built", "there is no GPU"),
        ("checked", "built", "there is no GPU"),
        ("unrelated", "failed", "make exited with 2"),
        ("ignored", "failed", "No rule to make target 'absent'"),
        ("hidden", "failed", "source-error"),
        ("later", "skipped", "it never got to compile saxpy.cu"),
    ],
)
def test_a_missing_gpu_excuses_only_what_it_caused(suite, target, status, said):
    suite.write("app.c", APP)
    suite.write("bad.cu", "not CUDA;")
    suite.write("Makefile", MAKEFILE)
    outcome = suite.run(*steps(f"make {target}"))
    assert (only(outcome.of("status")), said in outcome.text) == (status, True), outcome.text


def test_a_build_that_runs_its_program_goes_on_to_the_rest(suite):
    suite.write("app.c", APP)
    suite.write("bad.c", "not C;")
    suite.write(
        "CMakeLists.txt",
        """project(p C)
        add_executable(app app.c)
        target_link_libraries(app cuda)
        add_custom_command(TARGET app POST_BUILD COMMAND app)
        add_library(bad bad.c)""",
    )
    outcome = suite.run("--cuda-cmake=.")
    assert outcome.of("status")["build[nvcc-sm80]"] == "failed" and "bad.c" in outcome.text


def test_each_program_must_load_on_the_cells_gpu(suite):
    suite.write("a.cu", KERNEL + "int main() {}")
    suite.write(
        "Makefile", "all:\n\tnvcc -arch=native a.cu -o any\n\tnvcc -arch=sm_80 a.cu -o ampere"
    )
    promised = ("--cuda-per=list", f"--cuda-target-gpu=75@{suite.toolkit.version}")
    for options in ((), promised):
        found = only(suite.run(*steps("make"), *options, archs="T4").of("diagnoses"))[0]
        assert found["code"] == "arch-missing" and found["summary"].startswith("ampere ")
    accept = found["fix"].split()[-1]
    assert accept == "--cuda-accept=arch-missing:ampere"
    suite.passes(*steps("make"), accept, archs="T4")
    assert suite.run(*steps("make"), "--cuda-accept=arch-missing:any", archs="T4").ret == 1


def test_a_library_of_host_code_is_built_against_the_toolkit(suite):
    suite.write("a.c", "#include <cuda.h>\nint version() { return CUDA_VERSION; }")
    outcome = suite.passes(*steps("gcc -c a.c -I{cuda_home}/include"))
    assert only(outcome.of("status")) == "built" and "architecture played no part" in outcome.text


def test_a_kernel_that_is_empty_everywhere_is_not_hollow(suite):
    suite.write(
        "k.cu",
        "template <int n> __global__ void k(int* x) { if (n) *x = n; }\n"
        "template __global__ void k<0>(int*);",
    )
    lines = steps("nvcc -arch=native -dc k.cu", "nvcc -arch=native -dlink k.o")
    assert list(suite.passes(*lines, "--cuda-strict").codes.values()) == [[], []]


def test_a_refused_instruction_is_cited_in_the_source(suite):
    copy = 'asm volatile("cp.async.commit_group;");'
    suite.write("k.cu", f"__global__ void k() {{\n#if __CUDA_ARCH__ >= 700\n{copy}\n#endif\n}}")
    (found,) = only(suite.run(*steps("nvcc -arch=native -c k.cu"), archs="75").of("diagnoses"))
    assert found["code"] == "feature-needs-arch" and "k.cu(3)" in found["evidence"][0]


def test_cmakes_own_error_is_shown_and_not_its_probe(suite):
    suite.write("a.c", "")
    lists = "project(p C CXX)\nfind_package(CUDAToolkit REQUIRED)\nadd_executable(a a.c)\n"
    suite.write(
        "CMakeLists.txt",
        f"cmake_minimum_required(VERSION 3.18)\n{lists}target_link_libraries(a Foo::bar)",
    )
    (found,) = suite.run("--cuda-cmake=.").of("diagnoses")["build[nvcc-sm80]"]
    assert found["code"] == "program-failed" and "Foo::bar" in " ".join(found["evidence"])


def test_a_full_disk_is_named(suite):
    assert only(suite.run(*steps("cp saxpy.cu /dev/full")).codes) == ["disk-full"]


TESTS = """
cmake_minimum_required(VERSION 3.19)
project(p C)
add_executable(app app.c)
target_link_libraries(app cuda)
enable_testing()
add_test(NAME setup COMMAND app)
set_tests_properties(setup PROPERTIES FIXTURES_SETUP data)
add_test(NAME dependant COMMAND false)
set_tests_properties(dependant PROPERTIES FIXTURES_REQUIRED data)
add_test(NAME inverted COMMAND false)
set_tests_properties(inverted PROPERTIES WILL_FAIL TRUE)
add_test(NAME twice COMMAND true)
add_subdirectory(inner)
"""


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja Multi-Config"])
def test_ctest_tests_end_as_under_plain_ctest(suite, generator):
    if "Ninja" in generator and not shutil.which("ninja"):
        pytest.skip("no Ninja")
    suite.write("app.c", APP)
    suite.write("CMakeLists.txt", TESTS)
    suite.write("inner/CMakeLists.txt", "add_test(NAME twice COMMAND app)")
    cell = suite.run("--cuda-cmake=.", f"--cuda-cmake-args=-G '{generator}'").report["cells"][1]
    assert [(test["name"], test["status"]) for test in cell["project_tests"]] == [
        ("setup", "built"),
        ("dependant", "built"),
        ("inverted", "unverified"),
        ("twice", "unverified"),
        ("twice", "built"),
    ]
    assert cell["status"] == "built"


def test_a_test_stays_in_its_cell_when_it_sets_the_library_path(fake_suite, fake_gpu):
    fake_suite.write("app.cu", PROGRAM)
    fake_suite.write(
        "CMakeLists.txt",
        f"""project(p NONE)
        add_custom_target(app ALL nvcc -arch=native ${{PROJECT_SOURCE_DIR}}/app.cu
            {fake_gpu.runtime} -o app)
        enable_testing()
        add_test(NAME large COMMAND ./app 98304)
        set_tests_properties(large PROPERTIES ENVIRONMENT LD_LIBRARY_PATH={fake_gpu.driver.parent})
        add_test(NAME small COMMAND ./app 100)""",
    )
    cell = fake_suite.run("--cuda-cmake=.", archs="T4").report["cells"][1]
    assert statuses(cell) == {"large": "failed", "small": "retargeted"}
    assert cell["diagnoses"][0]["code"] == "resource-limit"


def test_a_project_need_not_allow_for_several_jobs(suite, monkeypatch):
    monkeypatch.delenv("CMAKE_BUILD_PARALLEL_LEVEL", raising=False)
    suite.write("alone.sh", "mkdir busy && sleep 1 && rmdir busy")
    targets = (
        f"add_custom_target({name} ALL sh ${{PROJECT_SOURCE_DIR}}/alone.sh)" for name in "ab"
    )
    suite.write("CMakeLists.txt", "\n".join(["project(p NONE)", *targets]))
    cell = suite.run("--cuda-cmake=.").report["cells"][0]
    assert (cell["outcome"], cell["notes"]) == (
        "passed",
        ["the build passes only with one job at a time"],
    )
