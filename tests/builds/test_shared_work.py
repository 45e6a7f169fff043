"""Shared host steps and precompiled headers give what the plain compiler gives."""

import subprocess

import pytest
from hypothesis import strategies as st

from pytest_cudamatrix import BuildError, strategies
from pytest_cudamatrix._build.compiler import COMPILERS
from pytest_cudamatrix._build.job import Job
from pytest_cudamatrix._build.nvcc.dryrun import read_dry_run
from pytest_cudamatrix._build.nvrtc import pool, precompiled

from .conftest import EXAMPLES, STORE, on_each
from .test_cache import MATH

PIECES = [
    "namespace { __device__ int hidden; __global__ void h() { ++hidden; } }\n"
    "void go() { h<<<1, 1>>>(); }\n",
    "static __constant__ float table[4] = {1, 2};\n__managed__ int shared = __LINE__;\n"
    "template <int N> __global__ void t(float* x) { *x = table[N] / x[1] + shared; }\n"
    'const char* launch(float* x) { t<1><<<1, 1>>>(x); return __FILE__ "x"; }\n',
    "__global__ void d(int* x) {\n#if __CUDA_ARCH__ >= 860\n*x = 2;\n#endif\n}\n",
    "__global__ void warns(int* x) { int unused; *x = 1; }\n",
]
SOURCES = st.lists(st.sampled_from(PIECES), min_size=1, unique=True).map("".join)
FLAGS = strategies.compiler_flags("float,registers")


def assert_is_plain_object(project, build):
    """Without --keep, nvcc would write the name of a temporary file into the object."""
    kept = project.write("kept/plain.o", "")
    argv = [*build.command[:-1], "k.cu", "--keep", "--keep-dir", kept.parent, "-o", kept]
    done = subprocess.run(argv, cwd=project.folder, check=True, capture_output=True, text=True)
    assert build.path.read_bytes() == kept.read_bytes()
    assert build.log == done.stderr


def ran(started, word):
    return sum(word in map(str, argv) for argv in started)


def test_objects_with_shared_host_steps_equal_plain_nvcc(project, toolkits, started):
    def compare(source, flags, more, archs):
        project.write("k.cu", f"{MATH.replace('__CUDA_ARCH__', 'n')}{source}// {len(started)}\n")
        before, flags = ran(started, "cudafe++"), [*flags, *more]
        for arch in archs:
            build = project.cell(arch).build("k.cu", flags=flags, kind="object")
        assert ran(started, "cudafe++") - before == 1
        assert_is_plain_object(project, build)

    more = ["-Xcompiler=-fPIC,-Wall", "-O3", "-std=c++14", "-DTEXT=a b", "-Iinc", "-w"]
    archs = ["75", "sm_80", "compute_86", "89", "sm_90a"]
    on_each(
        toolkits,
        project,
        "nvcc",
        compare,
        source=SOURCES,
        flags=FLAGS,
        more=st.lists(st.sampled_from(more), unique=True),
        archs=st.lists(st.sampled_from(archs), min_size=2, max_size=2, unique=True),
    )


def test_host_steps_are_shared_only_while_their_input_is_the_same(project, started):
    host_only = '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n'
    # The host's half of sm_90 registers a variable that it never saw declared.
    only_90 = "#if __CUDA_ARCH__ == 900\n__device__ int only_90;\n#endif\n"
    project.write("k.cu", host_only + only_90 + STORE)
    project.write("host.h", "int one;")
    for arch in ("80", "86"):
        project.cell(arch).build("k.cu", kind="object")
    backs = [argv for argv in started if "-S" in argv and "-Wno-psabi" in argv]
    assert (ran(started, "cudafe++"), len(backs)) == (1, 1)
    with pytest.raises(BuildError, match="only_90"):
        project.cell("90").build("k.cu", kind="object")
    project.write("host.h", "int one = undefined;")
    with pytest.raises(BuildError, match="undefined"):
        project.cell("86").build("k.cu", kind="object")


def test_host_code_that_reads_the_list_is_left_to_plain_nvcc(project):
    checked = 'static_assert(__CUDA_ARCH_LIST__ == 800, "not 80");'
    project.write("k.cu", f"#ifndef __CUDA_ARCH__\n{checked}\n#endif\n{STORE}")
    assert project.cell("80").build("k.cu", kind="object").images
    with pytest.raises(BuildError, match="not 80"):
        project.cell("90").build("k.cu", kind="object")


@pytest.mark.parametrize("line", ['a "$B"', "a `b`", "a; b", "a > b", r'a "b\"c"', "a *", "a 'b'"])
def test_a_step_that_needs_a_shell_is_not_taken(line):
    assert read_dry_run('#$ a -D "b c"=d\n').steps == [["a", "-D", "b c=d"]]
    assert read_dry_run(f"#$ {line}\n") is None


@pytest.fixture
def precompiling(monkeypatch):
    """Each build is told that many like it will follow. Lists those that used the headers."""
    used, init, use = [], Job.__init__, precompiled.Precompiled.use
    monkeypatch.setattr(Job, "__init__", lambda j, *a: init(j, *a) or setattr(j, "alike", 100))
    monkeypatch.setattr(precompiled.Precompiled, "has_room", lambda self: True)
    monkeypatch.setattr(precompiled.Precompiled, "use", lambda *a: used.append(use(*a)) or used[-1])
    yield used
    COMPILERS["nvrtc"].close()


def test_precompiled_headers_give_plain_nvrtc_s_images(project, toolkits, precompiling):
    def compare(source, flags, header):
        text = f'// One\n/* two */\n#include <{header}>\n#include "own.h"\n{MATH}{source}'
        project.write("own.h", "template <class T> __global__ void own(T* x) { *x += *x; }")
        precompiling.clear()
        for name in ("first.cu", "k.cu"):
            project.write(name, text)
            build = project.cell("80", "nvrtc").build(name, flags=flags, kernels="own<float>")
        assert len(precompiling) == 2
        options = [*build.command[build.command.index("--") + 1 :], "-Xptxas=-v"]
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(project.folder)
            job = {"timeout": 120, "name": "k.cu", "kernels": ["own<float>"]}
            plain = pool.compile_alone(project.toolkit, text.encode(), options, **job)
        for what in ("cubin", "ptx", "names"):
            assert precompiling[-1][what] == plain[what]
        assert plain["cubin"] in build.path.read_bytes()
        assert plain["log"].startswith(build.log)

    pieces = [
        "namespace { __device__ int hidden; }\n__global__ void h() { ++hidden; }\n",
        '__global__ void where() { printf(__FILE__ __BASE_FILE__ "%d", __LINE__); }\n',
        PIECES[3],
    ]
    headers = ["cuda_fp16.h", "cuda_bf16.h", *["cub/block/block_reduce.cuh"] * (EXAMPLES > 1)]
    able = [toolkit for toolkit in toolkits if toolkit.nvrtc and toolkit.version >= "12.8"]
    if not able:
        pytest.skip("no NVRTC with precompiled headers")
    on_each(
        able,
        project,
        "nvrtc",
        compare,
        source=st.lists(st.sampled_from(pieces), min_size=1, unique=True).map("".join),
        flags=FLAGS,
        header=st.sampled_from(headers),
    )


def test_a_precompiled_header_hides_no_change(project, by_version, precompiling):
    project.toolkit = by_version("12.8 or newer", lambda version: version >= "12.8")

    def build(name, header):
        project.write(name, f"#include <{header}>\n{STORE}")
        return project.cell("80", "nvrtc").build(name, includes="inc")

    project.write("inc/own.h", "")
    build("a.cu", "own.h")
    assert precompiling == []
    build("b.cu", "cuda_fp16.h")
    build("c.cu", "cuda_fp16.h")
    assert build("c.cu", "cuda_fp16.h")._artifact.cached
    assert [bool(answer) for answer in precompiling] == [True, True]
    project.write("inc/cuda_fp16.h", "#error shadowed")
    with pytest.raises(BuildError, match="shadowed"):
        build("c.cu", "cuda_fp16.h")
