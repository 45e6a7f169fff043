"""The cache may miss, but never mislead."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import strategies as st

from pytest_cudamatrix import BuildError, Cell, strategies
from pytest_cudamatrix._binary.fatbin_write import entries_of
from pytest_cudamatrix._build.cache.store import Store
from pytest_cudamatrix._build.nvrtc import pool
from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._cuda.gpu import Gpu
from pytest_cudamatrix._gpu import retarget
from pytest_cudamatrix._os import process
from pytest_cudamatrix._os.cpu_limits import default_jobs

from .conftest import STORE, on_each

USES_V = "#include <v.h>\n" + STORE.replace("1", "V")


def value(project, compiler="nvcc", archs="80", **options):
    """The constant that ended up in the PTX, and whether it came from the cache."""
    build = project.cell(archs, compiler).build("k.cu", kind="ptx", **options)
    ptx = build.path.read_text()
    return next(n for n in (111, 222, 333) if f" {n};" in ptx), build._artifact.cached


def test_a_warm_build_starts_no_process(project, compiler, started):
    assert not project.cell("80,90", compiler).build("k.cu")._artifact.cached
    started.clear()
    assert project.cell("80,90", compiler).build("k.cu")._artifact.cached
    assert started == []


def test_an_edit_that_keeps_size_and_time(project, compiler):
    project.write("k.cu", USES_V)
    header = project.write("inc/v.h", "#define V 111")
    before = header.stat()
    assert value(project, compiler, includes="inc") == (111, False)
    assert value(project, compiler, includes="inc") == (111, True)
    header.write_text("#define V 222")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(project, compiler, includes="inc") == (222, False)


def test_a_new_header_that_shadows_an_old_one(project, compiler):
    project.write("k.cu", USES_V.replace("<v.h>", '"deep/v.h"'))
    project.write("late/deep/v.h", "#define V 111")
    assert value(project, compiler, includes=["early", "late"]) == (111, False)
    project.write("early/deep/v.h", "#define V 222")
    assert value(project, compiler, includes=["early", "late"]) == (222, False)
    project.write("deep/v.h", "#define V 333")
    assert value(project, compiler, includes=["early", "late"]) == (333, False)


def test_a_header_that_was_only_looked_for_or_named_by_a_macro(project, compiler):
    fallback = '#if __has_include("v.h")\n#include "v.h"\n#else\n#define V 111\n#endif\n'
    project.write("k.cu", fallback + STORE.replace("1", "V"))
    assert value(project, compiler)[0] == 111
    project.write("v.h", "#define V 222")
    assert value(project, compiler)[0] == 222
    project.write("k.cu", '#define NAME "v.h"\n#include NAME\n' + STORE.replace("1", "V"))
    assert value(project, compiler)[0] == 222
    project.write("v.h", "#define V 333")
    assert value(project, compiler)[0] == 333


@pytest.mark.parametrize("kind", ["module", "object"])
def test_only_the_cells_that_read_a_header_are_rebuilt(project, kind):
    project.write("k.cu", '#if __CUDA_ARCH__ == 800\n#include "only80.h"\n#endif\n' + STORE)

    def cached():
        lists = ("80,90", "80", "90")
        return [project.cell(a).build("k.cu", kind=kind)._artifact.cached for a in lists]

    project.write("only80.h", "")
    cached()
    project.write("only80.h", "// changed")
    whole, _, other = cached()
    assert (whole, other) == (False, True)
    project.write("only80.h", "#error stale")
    with pytest.raises(BuildError, match="stale"):
        project.cell("80,90").build("k.cu", kind=kind)


def test_the_environment_is_part_of_the_key(project, monkeypatch):
    project.write("k.cu", USES_V)
    project.write("one/v.h", "#ifndef V\n#define V 111\n#endif")
    project.write("two/v.h", "#define V 222")
    monkeypatch.setenv("CPATH", "one")
    assert value(project) == (111, False)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DV=333")
    assert value(project) == (333, False)
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    monkeypatch.setenv("CPATH", "two")
    assert value(project) == (222, False)


def test_a_toolkit_upgraded_in_place(project, tmp_path):
    # The fingerprint covers its programs; a copy of libdevice stands for them here.
    libdevice = shutil.copytree(project.toolkit.libdevice_dir, tmp_path / "libdevice")
    headers = project.write("../toolkit-include/v.h", "#define V 111").parent.resolve()
    project.write("k.cu", USES_V)

    def build():
        trees = (*project.toolkit.include_dirs, headers)
        project.toolkit = replace(project.toolkit, libdevice_dir=libdevice, include_dirs=trees)
        return value(project, includes=headers)

    assert [build(), build()] == [(111, False), (111, True)]
    (headers / "v.h").write_text("#define V 222")
    assert [build(), build()] == [(222, False), (222, True)]
    next(libdevice.iterdir()).write_bytes(b"upgraded")
    assert build() == (222, False)


@pytest.mark.parametrize("edited", ["k.cu", "v.h"])
def test_an_edit_during_the_compile(project, compiler, monkeypatch, edited):
    files = {"k.cu": '#include "v.h"\n' + STORE.replace("1", "V"), "v.h": "#define V 111"}
    changed = {"k.cu": STORE.replace("1", "222"), "v.h": "#define V 222"}
    for name, text in files.items():
        project.write(name, text)

    def then_edit(function):
        return lambda *a, **k: (function(*a, **k), project.write(edited, changed[edited]))[0]

    with monkeypatch.context() as patch:
        patch.setattr(process, "run", then_edit(process.run))
        patch.setattr(pool.NvrtcPool, "compile", then_edit(pool.NvrtcPool.compile))
        value(project, compiler)
    assert value(project, compiler) == (222, False)


def test_any_damaged_file_is_a_miss(project):
    project.write("k.cu", STORE.replace("1", "111"))
    value(project, "nvrtc")
    files = [path for _, _, path in Store(project.cache).contents()]
    assert len(files) == 4
    for path in files:
        path.write_bytes(path.read_bytes().replace(b"111", b"222")[:-1] + b"?")
        assert value(project, "nvrtc") == (111, False)
        assert value(project, "nvrtc") == (111, True)


def test_the_cache_serves_another_checkout_and_heeds_its_headers(project, tmp_path, compiler):
    project.write("k.cu", USES_V)
    project.write("inc/v.h", "#define V 111")
    value(project, compiler, includes=project.folder / "inc")
    project.folder = shutil.copytree(project.folder, tmp_path / "elsewhere")
    project.cache = shutil.copytree(project.cache, tmp_path / "restored")
    assert value(project, compiler, includes=project.folder / "inc") == (111, True)
    project.write("inc/v.h", "#define V 222")
    assert value(project, compiler, includes=project.folder / "inc") == (222, False)


def test_eviction_takes_the_least_recently_used_but_spares_live_runs(tmp_path):
    store = Store(tmp_path)
    handles = [store.put(bytes([n]) * 1000, "f") for n in range(3)]
    for age, handle in enumerate(handles):
        os.utime(store.path(handle), (age, age))
    with store.in_use():
        assert store.get(handles[0])
        store.trim(2000)
        assert [store.path(handle).exists() for handle in handles] == [True, False, True]
        store.trim(0)
        assert [store.path(handle).exists() for handle in handles] == [True, False, False]
    store.trim(0)
    assert store.contents() == []


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000"},
        {"memory.max": str(3 << 29), "cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_jobs_respect_a_container_s_limits(tmp_path, files, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    assert default_jobs(tmp_path) == 2
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert default_jobs(tmp_path) == 1


def test_overlapping_lists_compile_each_code_path_once(project, started):
    for archs in ("80,90", "80,86,90", "86", "sm_80", "compute_90"):
        project.cell(archs).build("k.cu")
    project.cell("80,90").build("k.cu", kind="ptx")
    assert sum("k.cu" in argv for argv in started) == 3


MATH = """
extern "C" __global__ void k(float* x, int n) {
    for (int i = 0; i < n; ++i) x[i] = sqrtf(x[i]) / x[n] + x[i + 1] * __CUDA_ARCH__;
}
"""
SOURCES = {
    "math": MATH,
    "list": "__device__ int list[] = {__CUDA_ARCH_LIST__};" + MATH.replace("x[n]", "list[n]"),
    "anonymous": "namespace { __device__ int hidden; }" + MATH.replace("x[n]", "hidden++"),
}


def plain(build, command, folder):
    subprocess.run([*command, "-o", "plain"], cwd=folder, check=True, capture_output=True)
    made = [path.read_bytes() for path in (build.path, folder / "plain")]
    return made if build.format == "ptx" else [sorted(e for _, e in entries_of(d)) for d in made]


def test_assembled_and_cached_builds_equal_plain_nvcc(project, toolkits):
    def compare(source, flags, archs, kind):
        project.write("k.cu", SOURCES[source])
        for _ in ("cold", "warm"):
            build = project.cell(str(archs)).build("k.cu", flags=flags, kind=kind)
        assert build._artifact.cached
        ours, theirs = plain(build._artifact, [*build.command[:-1], "k.cu"], project.folder)
        assert ours == theirs

    on_each(
        toolkits,
        project,
        "nvcc",
        compare,
        source=st.sampled_from(list(SOURCES)),
        flags=strategies.compiler_flags("float,registers"),
        archs=strategies.arch_lists(max_size=2).filter(lambda archs: len(archs) > 1),
        kind=st.sampled_from(["module", "module", "ptx"]),
    )


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_as_a_list_and_retargeted(project, source):
    project.write("k.cu", SOURCES[source])
    cell = project.cell("75,80")
    build = cell.build("k.cu")
    stand_in = retarget.retargeted(build._request, Gpu(Arch(90), project.toolkit.version))
    retargeted = cell._context.runtime.supplier.build(stand_in)
    assert "-gencode=arch=compute_80,code=sm_90" in retargeted.command
    for artifact in (build._artifact, retargeted):
        ours, theirs = plain(artifact, [*artifact.command[:-1], "k.cu"], project.folder)
        assert ours == theirs


def test_one_run_tells_apart_builds_that_share_a_key(project):
    cell = project.cell()
    twin = Cell(cell._context, project.folder / "twin")
    for folder in (".", "twin"):
        project.write(f"{folder}/k.cu", '#include "k.h"\n' + STORE.replace("1", "VALUE"))
        project.write(f"{folder}/k.h", "#define VALUE 1\n")
    first, other = cell.build("k.cu"), twin.build("k.cu")
    assert other.path == first.path
    assert other.command[-1] == str(project.folder / "twin" / "k.cu")
    project.write("k.h", "#define VALUE 2\n")
    assert cell.build("k.cu").path.read_bytes() != first.path.read_bytes()
