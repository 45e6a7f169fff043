"""A fix is `verified` only if the failed compile has built with it."""

import shutil

import pytest

from pytest_cudamatrix._build.fixes.trying import _without

KERNEL = "__global__ void k(int* x) {{ {} }}\n"
# A source, its flags, and the change that mends it.
MENDED = {
    "lambda": ("void f() { auto g = [] __device__() {}; }", "", "add --extended-lambda"),
    "constexpr": (
        "constexpr int f(int a) { return a; }\n" + KERNEL.format("*x = f(*x);"),
        "",
        "add --expt-relaxed-constexpr",
    ),
    "concept": ("template <class T> concept C = true;", "", "add -std=c++20"),
    "old": ("#if __cplusplus < 201703L\nwrong;\n#endif", "-std=c++14", "add -std=c++17"),
    "launch": ("__global__ void c() {}\n" + KERNEL.format("c<<<1, 1>>>();"), "", "add -rdc=true"),
    "limit": (KERNEL.format("*x = FLT_MAX > *x;"), "", "add `#include <cfloat>`"),
    "two": (
        "void f() { assert(1); throw std::runtime_error(0); }",
        "",
        "add `#include <cassert>` and `#include <stdexcept>`",
    ),
    "suffix": (KERNEL.format('asm("wgmma.fence.sync.aligned;");'), "", "build for sm_90a"),
    "warning": (KERNEL.format("int unused;"), "-Werror=all-warnings", "remove -Werror"),
    "value": (KERNEL.format("int unused;"), "-Werror all-warnings", "remove -Werror all-warnings"),
    "macro": ("", "-DOTHER=2 -D exp=1", "remove -Dexp=1 or rename it"),
    "member": ("", "-Dx=1", "remove -Dx=1 or rename it, since vector_types.h"),
    "host": ("", "-Wall", "write -Xcompiler=-Wall"),
}


@pytest.fixture
def suite(suite, trying_fixes):
    return suite


def fixes(outcome):
    found = (cell for cell in outcome.report["cells"] if cell["status"] == "failed")
    return {cell["nodeid"].partition(".")[0]: cell["diagnoses"][0] for cell in found}


def test_a_change_that_builds_comes_first(suite):
    lines = ["[pytest]", "cuda_source_options ="]
    for name, (source, flags, _) in MENDED.items():
        suite.write(f"src/{name}.cu", source + "\n")
        lines += [f"  src/{name}.cu flags='{flags}'"] * bool(flags)
    suite.write("pytest.ini", "\n".join(lines))
    found = fixes(suite.run("--cuda-sources=src/*.cu", archs="90"))
    for name, (_, _, advice) in MENDED.items():
        diagnosis = found[f"src/{name}"]
        assert diagnosis["verified"] and diagnosis["fix"].startswith(f"verified: {advice}"), name
    assert not list(suite.path.glob("src/*.[!c]*"))


def test_in_a_whole_build_another_toolkit_is_tried(suite, by_version):
    older = by_version("older than 13", lambda version: version < (13, 0))
    suite.toolkit = by_version("13 or newer", lambda version: version >= (13, 0))
    suite.write("k.cu", "int f(cudaDeviceProp p) { return p.clockRate; }\n")
    step = "--cuda-command=nvcc -arch=native -I{cuda_home}/include -MD -MF k.d -c k.cu -o k.o"
    (found,) = fixes(suite.run(step)).values()
    assert found["code"] == "api-removed" and found["fix"].startswith(f"verified: use {older}")
    (found,) = fixes(suite.run(step, "--cuda-try-fixes=off")).values()
    assert not found["verified"] and "verified" not in found["fix"]


def test_a_failure_that_the_line_alone_does_not_repeat_verifies_nothing(suite):
    suite.write("k.cu", "#ifdef BAD\nwrong;\n#endif\n")
    step = "--cuda-command=NVCC_APPEND_FLAGS=-DBAD nvcc -arch=native -c k.cu"
    assert [found["verified"] for found in fixes(suite.run(step)).values()] == [False]


def test_nvrtc_gets_a_verified_fix(suite):
    suite.write("k.cu", MENDED["concept"][0])
    (found,) = fixes(suite.run("--cuda-sources=k.cu", "--cuda-compilers=nvrtc")).values()
    assert found["fix"].startswith("verified: add -std=c++20")


def test_trials_are_made_once_for_a_cause_and_are_cached(suite, monkeypatch):
    """The host compiler is a script that notes each line that has the trial's flag."""
    notes = suite.path / "notes"
    script = f'case "$*" in *c++20*__CUDA_ARCH__=*\\ -E\\ *) echo >>{notes};; esac'
    host = suite.write("bin/g++", f'#!/bin/sh\n{script}\nexec {shutil.which("g++")} "$@"\n')
    host.chmod(0o755)
    suite.write("value.h", "template <class T> concept C = true;\n")
    suite.write("k.cu", '#include "value.h"\n')
    options = ("--cuda-sources=k.cu", f"--cuda-host-compilers={host}")
    for _ in range(2):
        outcome = suite.run(*options, archs="75,80,90")
        assert [found[0]["verified"] for found in outcome.of("diagnoses").values()] == [True] * 3
        assert notes.read_text() == "\n"
    suite.write("value.h", "template <class T> concept C = true;\nwrong;\n")
    assert not fixes(suite.run(*options))["k"]["verified"]


def test_a_suggestion_that_leaves_the_error_is_dropped(suite):
    suite.write("k.cu", KERNEL.format("*x = FLT_MAX > *x;"))
    (found,) = fixes(suite.run("--cuda-sources=k.cu", "--cuda-flags=-D_FLOAT_H___")).values()
    assert not found["verified"] and "cfloat" not in found["fix"]


@pytest.mark.parametrize(
    ("mention", "left"),
    [("-a", "do b; or add -c"), ("-c", "add -a, or do b"), ("do", "add -a; or add -c")],
)
def test_only_the_clause_of_a_useless_change_goes(mention, left):
    assert _without("add -a, or do b; or add -c", [mention]) == left
