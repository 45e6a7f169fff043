"""--cuda-sources, and how it shares the command line with paths and Python files."""

import re

import pytest

from pytest_cudamatrix._base.errors import InputError
from pytest_cudamatrix._plugin.collect.sources import find_sources, read_rules

KERNEL = "__global__ void one(int* out) { *out = 1; }\n"
PROGRAM = KERNEL + "int\nmain (void) { return 0; }\n"
NEEDS_80 = "__global__ void sum(int* p) { *p = __reduce_add_sync(~0u, *p); }\n"


def configure(suite, *lines, head=""):
    options = "".join(f"    {line}\n" for line in lines)
    suite.write("pytest.ini", f"[pytest]\n{head}\ncuda_source_options =\n{options}")


def collected(suite, *args, **axes):
    outcome = suite.passes("--collect-only", "-q", *args, **axes)
    ids = [line for line in outcome.result.outlines if "::" in line]
    return sorted(name.replace(f"cuda{suite.toolkit.version}-", "") for name in ids)


def files(suite, *args):
    return [name.partition("::")[0] for name in collected(suite, *args)]


def by_file(outcome):
    return {cell["nodeid"].partition("::")[0]: cell for cell in outcome.report["cells"]}


def test_a_list_may_be_longer_than_a_file_s_name(tmp_path):
    sources = [tmp_path / f"kernel{number}.cu" for number in range(40)]
    for source in sources:
        source.touch()
    assert find_sources([(tmp_path, ",".join(source.name for source in sources))]) == sources


def test_each_file_is_a_test_for_each_cell_and_main_makes_a_program(suite):
    suite.write("src/program.cu", PROGRAM.encode("utf-16"))
    suite.write("src/a b/talk.cu", '// int main() {}\nconst char* s = "int main(";\n')
    suite.write("src/guarded.cu", "#ifdef DEMO\nint main() {}\n#endif\n")
    suite.write("src/server.cu", PROGRAM)
    suite.write("src/build/CMakeFiles/CMakeCUDACompilerId.cu", PROGRAM)
    suite.write("src/header.cuh", "")
    configure(suite, "src/guarded.cu main=false", "src/server.cu run=false archs=>=90 per=list")
    assert collected(suite, "--cuda-sources=src/**/*", archs="80,90|90") == [
        "src/a b/talk.cu::build[nvcc-sm80]",
        "src/a b/talk.cu::build[nvcc-sm90]",
        "src/guarded.cu::build[nvcc-sm80]",
        "src/guarded.cu::build[nvcc-sm90]",
        "src/program.cu::run[nvcc-sm80]",
        "src/program.cu::run[nvcc-sm90]",
        "src/server.cu::build[nvcc-sm90]",
    ]


def test_options_add_up_by_glob_and_a_program_is_linked(suite):
    check = "#include <size.h>\nstatic_assert(SIZE == 4 && WIDE == 2 && __cplusplus == 202002);\n"
    suite.write("include/size.h", "#define SIZE 4\n")
    suite.write("src/wide.cu", check + "template <class T> __global__ void fill(T* p) { *p = 1; }")
    suite.write("src/linked.cu", KERNEL + "int zero();\nint main() { return zero(); }\n")
    suite.write("src/unlinked.cu", KERNEL + "int zero();\nint main() { return zero(); }\n")
    suite.write("src/rtc.cu", "#ifndef __CUDACC_RTC__\n#error\n#endif\n" + KERNEL)
    suite.write("lib/zero.cpp", "int zero() { return 0; }\n")
    configure(
        suite,
        "src includes=include",
        'src/wide.cu flags="-std=c++20 -lineinfo" defines=WIDE=2 kernels=fill<int>',
        "src/linked.cu link=lib/*.cpp",
        "src/rtc.cu compilers=nvrtc",
    )
    outcome = suite.run("--cuda-sources=src")
    cells = by_file(outcome)
    assert {name: (c["compiler"], c["outcome"], c["status"]) for name, c in cells.items()} == {
        "src/wide.cu": ("nvcc", "passed", "built"),
        "src/rtc.cu": ("nvrtc", "passed", "built"),
        "src/linked.cu": ("nvcc", "skipped", "built"),
        "src/unlinked.cu": ("nvcc", "failed", "failed"),
    }, outcome.text
    assert cells["src/wide.cu"]["diagnoses"] == []
    (diagnosis,) = cells["src/unlinked.cu"]["diagnoses"]
    assert diagnosis["code"] != "unknown"
    assert "zero" in " ".join(diagnosis["evidence"])


def test_the_grid_is_evidence_and_a_failure_can_be_run_again(suite):
    suite.write("sum.cu", "// The first line.\n" * 20 + NEEDS_80)
    suite.write("typo.cu", NEEDS_80.replace("_sync", "_snyc"))
    arguments = ("--cuda-sources=sum.cu,typo.cu",)
    outcome = suite.run(*arguments, archs="75,80")

    def results(outcome):
        return {
            (c["nodeid"].partition("::")[0], *c["archs"]): [d["code"] for d in c["diagnoses"]]
            for c in outcome.report["cells"]
        }

    failures = {
        ("sum.cu", "75"): ["feature-needs-arch"],
        ("typo.cu", "75"): ["source-error"],
        ("typo.cu", "80"): ["source-error"],
    }
    assert outcome.ret == 1
    assert results(outcome) == {**failures, ("sum.cu", "80"): []}
    outcome.result.stdout.fnmatch_lines(["___* sum.cu: build[[]*sm75] ___*"])
    assert "The first line" not in outcome.text
    assert results(suite.run(*arguments, "--lf", archs="75,80")) == failures
    assert results(suite.run(*arguments, "-n2", archs="75,80")) == results(outcome)
    passed = next(c["nodeid"] for c in outcome.report["cells"] if c["outcome"] == "passed")
    assert results(suite.passes(*arguments, passed, archs="75,80")) == {("sum.cu", "80"): []}


def test_a_cell_that_the_toolkit_lacks_is_unsupported(suite, by_version):
    old, new = (
        by_version("older than 13", lambda v: v < (13, 0)),
        by_version("13 or newer", lambda v: v >= (13, 0)),
    )
    both = f"{old.root},{new.root}"
    outcome = suite.run("--cuda-sources=saxpy.cu", "-k", "cuda13", archs="60", toolkits=both)
    assert [cell["status"] for cell in outcome.report["cells"]] == ["unsupported"]


def test_programs_are_fuzzed(suite):
    suite.write("program.cu", PROGRAM)
    outcome = suite.passes("--cuda-sources=program.cu", "--cuda-fuzz=1", "--cuda-fuzz-seed=1")
    (cell,) = outcome.report["cells"]
    assert cell["status"] == "built"
    assert cell["fuzz"]["examples"] == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--cuda-sources one/a.cu one/b.cu two", "abc"),
        ("--cuda-sources=one/a.cu two/c.cu", "ac"),
        ("--cuda-sources=*/*.cu one/b.cu", "b"),
        ("-o cuda_sources=*/*.cu one", "ab"),
    ],
)
def test_sources_as_a_shell_expands_them_and_paths_that_narrow(suite, words, expected):
    paths = {"a": "one/a.cu", "b": "one/b.cu", "c": "two/c.cu"}
    for path in paths.values():
        suite.write(path, KERNEL)
    assert files(suite, *words.split()) == [paths[name] for name in expected]


def test_stray_python_files_are_left_alone_unless_asked_for(suite):
    suite.write("bindings/test_binding.py", "def test_it(): pass\n")
    suite.write("bindings/test_notes.txt", ">>> 1\n2\n")
    suite.write("server/conftest.py", "import a_module_that_is_absent\n")
    suite.tests("def test_cell(cuda_cell): pass", "ours/test_ours.py")
    assert files(suite, "--cuda-sources=*.cu") == ["ours/test_ours.py", "saxpy.cu"]
    theirs = ["bindings/test_binding.py", "bindings/test_notes.txt"]
    assert files(suite, "bindings", "--cuda-sources=*.cu") == [*theirs, "saxpy.cu"]
    configure(suite, head="cuda_sources = *.cu\nnorecursedirs = server .*")
    assert files(suite) == [*theirs, "ours/test_ours.py", "saxpy.cu"]


@pytest.mark.parametrize(
    ("line", "words", "message"),
    [
        ("", "--cuda-sources=scr/*.cu", "'scr/*.cu' matches no source"),
        ("", "other.cu --cuda-sources=saxpy.cu", "other.cu is named as a test, but neither"),
        ("scr/*.cu flags=-G", "", "'scr/*.cu' matches no file"),
        ("*.cu compilers=hipcc", "", "should name nvcc, nvrtc, clang or all"),
    ],
)
def test_bad_input_is_a_usage_error(suite, line, words, message):
    suite.write("other.cu", KERNEL)
    configure(suite, line)
    outcome = suite.run(*(words or "--cuda-sources=saxpy.cu").split())
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    assert message in outcome.text
    assert "Traceback" not in outcome.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("*.cu flags=-G -O3", "quote a value that has spaces"),
        ("*.cu flags = -G", "flags needs a value"),
        ('*.cu flags="-G', "No closing quotation"),
        ("*.cu skip_statuses=two", "takes exit statuses"),
        ("*.cu run=never", "run is true or false"),
        ("*.cu link=absent.cpp", "'absent.cpp' matches no file"),
        ("*.cu cwd=absent", "there is no folder"),
    ],
)
def test_a_bad_line_of_options_is_quoted_with_its_fault(tmp_path, line, message):
    (tmp_path / "a.cu").touch()
    with pytest.raises(InputError, match=f"{re.escape(line)}: .*{re.escape(message)}"):
        read_rules(["# A comment's text", "", line], tmp_path)


def test_the_exit_status_decides_on_a_gpu(gpu_suite, gpu):
    body = 'int main(int, char** v) { return std::fopen(v[2], "r") ? std::atoi(v[1]) : 9; }\n'
    for name in ("passes", "fails", "waives", "waives_too"):
        gpu_suite.write(f"src/{name}.cu", "#include <cstdio>\n#include <cstdlib>\n" + KERNEL + body)
    gpu_suite.write("data/input.txt", "")
    configure(
        gpu_suite,
        "src/passes.cu args=0",
        "src/fails.cu args=2",
        "src/waives.cu args=77",
        "src/waives_too.cu args=2 skip_statuses=2,3",
        "src args=input.txt cwd=data",
    )
    cells = by_file(gpu_suite.run("--cuda-sources=src", archs=str(gpu.arch)))
    assert {name: cell["status"] for name, cell in cells.items()} == {
        "src/passes.cu": "native",
        "src/fails.cu": "failed",
        "src/waives.cu": "skipped",
        "src/waives_too.cu": "skipped",
    }


def test_a_project_s_autouse_fixtures_apply_to_its_sources(suite):
    suite.write("k.cu", '#include "made.h"\n' + KERNEL)
    fixture = "@pytest.fixture(autouse=True)\ndef make(): open('made.h', 'w').close()"
    suite.write("conftest.py", f"import pytest\n{fixture}")
    assert list(suite.passes("--cuda-sources=k.cu").of("status").values()) == ["built"]
