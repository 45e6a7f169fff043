"""A cell's verdict is the one that its toolkit gives on the user's own files."""

import itertools
import os
import shutil
import subprocess

import numpy as np
import pytest

from pytest_cudamatrix import BuildError, LaunchError
from pytest_cudamatrix._base.errors import InputError, NotRun

from .conftest import STORE


def failure(call, *args, **kwargs):
    with pytest.raises(BuildError) as raised:
        call(*args, **kwargs)
    return raised.value.diagnosis


def test_a_latin_1_source_finds_the_header_beside_it_and_keeps_its_bytes(project, compiler):
    project.write("src/config.h", "")
    project.write("inc/config.h", "#error the wrong one")
    text = '// café\n#include "config.h"\nstatic_assert(sizeof(u8"e") == 2, "");\n' + STORE
    project.write("src/k.cu", text.encode("latin-1"))
    assert project.cell("80", compiler).build("src/k.cu", flags="-Iinc").images


@pytest.mark.parametrize(
    ("file", "encoding"), [("k.cu", "utf-16"), ("k.cu", "utf-16-le"), ("h.h", "utf-16")]
)
def test_utf_16_fails_and_is_named(project, compiler, file, encoding):
    project.write("k.cu", '#include "h.h"\n')
    project.write(file, STORE.encode(encoding))
    found = failure(project.cell("80", compiler).build, "k.cu")
    assert (found.code, f"{file} is saved as UTF-16" in found.summary) == ("source-error", True)


def test_nvrtc_refuses_a_header_with_a_bom_and_the_bom_is_named(project):
    project.write("k.cu", '#include "h.h"\n'.encode("utf-8-sig"))
    project.write("h.h", STORE.encode("utf-8-sig"))
    assert (
        "h.h is saved as UTF-8 with a BOM"
        in failure(project.cell("80", "nvrtc").build, "k.cu").summary
    )


@pytest.mark.skipif(not shutil.which("gcc-11"), reason="no gcc-11")
@pytest.mark.parametrize("way", ["PATH", "-ccbin"])
def test_nvcc_runs_gcc_and_not_gxx(project, tmp_path, monkeypatch, way):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gcc").symlink_to(shutil.which("gcc-11"))
    (tmp_path / "bin/g++").symlink_to(shutil.which("g++"))
    if way == "PATH":
        monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    flags = [f"-ccbin={tmp_path}/bin"] * (way == "-ccbin")
    code = "#if __GNUC__ == 11\n#error eleven\n#endif"
    assert "eleven" in str(failure(project.cell().build, code=code, flags=flags))


@pytest.mark.parametrize("name", ["CAT(__CUDA_ARCH, _LIST__)", "__CUDA_ARCH\\\n_LIST__"])
def test_the_list_s_macro_however_its_name_is_formed(project, name):
    code = f"#define CAT(a, b) a##b\nconstexpr int list[] = {{{name}}};\n{STORE}"
    code += 'static_assert(sizeof list == sizeof(int), "several");'
    assert project.cell("80").build(code=code).images
    assert "several" in str(failure(project.cell("80,90").build, code=code))


@pytest.mark.parametrize(
    "flags",
    [
        ["-Xlinker", "-rpath,$ORIGIN"],
        ["-Xcompiler", r"-Wl\,-rpath\,$ORIGIN/../lib"],
        ["-Xcompiler", '-I"inc (x86)"', "-DWANTED"],
        ["-Xcompiler=-I'inc (x86)'", "-DWANTED"],
    ],
)
def test_flags_that_a_shell_leaves_alone(project, flags):
    project.write("inc (x86)/h.h", "")
    project.write("k.cu", "#ifdef WANTED\n#include <h.h>\n#endif\n" + STORE)
    assert project.cell().build("k.cu", flags=flags, kind="object").images


@pytest.mark.parametrize(
    "value", ['-I"$(touch ran)"', '-I"a" ; touch ran', '-I"a\\"; touch ran; "']
)
def test_quotes_that_do_not_stop_a_shell(project, value):
    found = failure(project.cell().build, "k.cu", flags=["-Xcompiler", value], kind="object")
    assert (found.code, (project.folder / "ran").exists()) == ("unsafe-argument", False)


def test_nvrtc_in_an_ascii_locale(suite, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    suite.write("k.cu", "// café\n" + STORE)
    suite.tests("def test_a(cuda_cell): cuda_cell.build('k.cu', defines={'A': chr(233)})")
    assert list(suite.passes("--cuda-compilers=nvrtc").of("status").values()) == ["built"]


@pytest.mark.parametrize("name", ["o'brien", "a,b"])
def test_the_command_repeats_the_build_in_an_odd_folder(project, name, tmp_path):
    project.folder = project.folder / name
    project.write("in,c/h.h", "")
    project.write("k.cu", "#include <h.h>\n" + STORE)
    command = project.cell().build("k.cu", includes="in,c", kind="object").command
    subprocess.run([*command, "-o", tmp_path / "again.o"], cwd=tmp_path, check=True)
    assert (tmp_path / "again.o").exists()


def test_a_command_that_nvcc_cannot_take_says_so(project):
    project.write("$HOME/k.cu", STORE)
    assert "nvcc can't take these paths" in project.cell().build("$HOME/k.cu").command[1]


def warnings(cell):
    return [(found.code, *found.evidence) for found in cell._context.record.warnings]


@pytest.mark.parametrize("kind", ["module", "ptx"])
def test_launch_bounds_that_ptxas_ignores(project, compiler, kind):
    code = STORE.replace("void", "void __launch_bounds__(1024, 2)")
    fits, too_many = project.cell("80", compiler), project.cell("86", compiler)
    fits.build(code=code, kind=kind), too_many.build(code=code, kind=kind)
    ((code, evidence),) = warnings(too_many)
    assert (code, "out of range" in evidence, warnings(fits)) == ("resource-limit", True, [])


STUBS = """
#ifndef __CUDACC_RTC__
#include <cassert>
#include <cstdio>
#endif
#if __CUDA_ARCH__ >= 800
#define OLD(stub) *x = 1
#else
#define OLD(stub) stub
#endif
extern "C" {
__global__ void traps(int* x) { OLD(printf("no code for %d\\n", __LINE__); __trap()); }
__global__ void one_thread(int* x) { OLD(if (threadIdx.x == 0) printf("no"); __trap()); }
__global__ void asserts(int* x) { OLD(assert(false)); }
__global__ void prints(int* x) { OLD(printf("no")); }
__global__ void hello() { printf("hello %d", threadIdx.x); }
__global__ void shows(int n) { printf("%d", n); }
__global__ void checks(int n) { assert(n == 3); }
__global__ void checks_memory(int* x) { if (*x) __trap(); }
}
"""


def test_a_kernel_that_only_complains_is_hollow(project, compiler):
    old, new = project.cell("75", compiler), project.cell("80", compiler)
    old.build(code=STUBS), new.build(code=STUBS)
    hollow = [f"{name} is empty" for name in ("asserts", "one_thread", "prints", "traps")]
    assert (warnings(old), warnings(new)) == ([("hollow-image", *hollow)], [])


def test_an_array_of_another_type_than_its_pointer(project):
    code = """template <class T, int N>
    __global__ void k(const float* a, T* b, float4* c, char* d) {
        *b = *a + c->x + *d;
    }"""

    def run(*dtypes, **options):
        cell = project.cell("80", "nvrtc")
        build = cell.build(code=code, kernels="k<unsigned, 2>", **options)
        with pytest.raises(NotRun):
            build.run("k", grid=1, block=1, args=[np.zeros(4, dtype) for dtype in dtypes])
        return [note.split()[3] for note in cell._context.record.notes]

    assert run("f4", "i4", "f4", "f8") == []
    assert run("f8", "i8", "f4", "u1", accept="bad-arguments") == ["1", "2"]
    with pytest.raises(LaunchError, match="array of float64, but the parameter is float const"):
        run("f8", "u4", "f4", "u1")


class Endless:
    """As a Triton kernel is."""

    def __getitem__(self, key):
        return self


@pytest.mark.parametrize("name", ["source", "flags", "defines", "includes", "kernels", "accept"])
@pytest.mark.parametrize("value", [Endless(), itertools.count()], ids=["indexed", "iterated"])
def test_an_argument_of_the_wrong_type_is_refused_at_once(project, name, value):
    with pytest.raises(InputError, match=name):
        project.cell().build(**{"source": "k.cu", name: value})
