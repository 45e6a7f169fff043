"""What a build holds, and what is refused."""

import shlex
import subprocess
import sys

import numpy as np
import pytest

from pytest_cudamatrix import BuildError, LaunchError, inspect
from pytest_cudamatrix._base.errors import InputError, NotRun

from .conftest import STORE


def images(build):
    return sorted(map(str, build.images))


def code_of(call, *args, **kwargs):
    with pytest.raises(BuildError) as raised:
        call(*args, **kwargs)
    return raised.value.diagnosis.code


@pytest.mark.parametrize(
    ("archs", "kind", "expected"),
    [
        ("80,90", "module", "compute_90 sm_80 sm_90"),
        ("sm_90a,compute_80", "module", "compute_80 sm_90a"),
        ("90,80", "ptx", "compute_80"),
        ("80,90a,100f", "ptx", "compute_80"),
    ],
)
def test_a_build_holds_the_cell_s_images(project, compiler, archs, kind, expected):
    build = project.cell(archs, compiler).build("k.cu", kind=kind)
    assert images(build) == expected.split()
    assert inspect(build.path).images == tuple(build.images)


def test_every_toolkit_builds_every_kind_in_one_process(project, toolkits):
    project.write("main.cu", STORE + "int main() { k<<<1, 1>>>(nullptr); }")
    for toolkit in toolkits:
        build = project.cell(toolkit=toolkit).build("main.cu", kind="executable")
        assert images(build) == ["compute_80", "sm_80"]
        if toolkit.nvrtc:
            check = f'static_assert(__CUDACC_VER_MINOR__ == {toolkit.version.minor}, "");'
            code = f"#include <cuda_fp16.h>\n{check}\n{STORE}"
            assert project.cell("80", "nvrtc", toolkit=toolkit).build(code=code).images


def test_the_command_repeats_the_build_from_anywhere(project, compiler, tmp_path):
    project.write(
        "t.cu", "#include <n.h>\ntemplate <class T> __global__ void f(T* x) { *x = N + M; }"
    )
    project.write("inc/n.h", "#define N 1")
    cell = project.cell("sm_80", compiler)
    build = cell.build("t.cu", includes="inc", defines={"M": 2}, kernels="f<int>")
    command = build.command
    if compiler == "nvrtc":
        command = [sys.executable, "-m", "pytest_cudamatrix", "nvrtc", "-o", "again", *command[2:]]
    subprocess.run([*command, *(["-o", "again"] * (compiler == "nvcc"))], cwd=tmp_path, check=True)
    assert b"_Z1fIiEvPT_" in (tmp_path / "again").read_bytes()


@pytest.mark.parametrize(
    "flags",
    ["-arch=sm_90", "-gencode=arch=compute_90,code=sm_90", "-ptx", "--dryrun", "-Xptxas=--version"],
)
@pytest.mark.parametrize("through", ["flags", "environment"])
def test_whatever_changes_the_images_is_arch_missing(project, monkeypatch, flags, through):
    if through == "environment":
        monkeypatch.setenv("NVCC_APPEND_FLAGS", flags)
    with pytest.raises(BuildError) as raised:
        project.cell("sm_80").build("k.cu", flags=[flags] * (through == "flags"))
    assert raised.value.diagnosis.code == "arch-missing"
    assert flags in "\n".join(raised.value.diagnosis.evidence)


@pytest.mark.parametrize("flag", ["-arch=sm_80", "-Xptxas=-arch=sm_90a", "-dlto"])
def test_so_it_is_for_nvrtc(project, flag):
    assert code_of(project.cell("90", "nvrtc").build, "k.cu", flags=[flag]) == "arch-missing"


@pytest.mark.parametrize(("archs", "kind"), [("80", "ptx"), ("compute_80", "module")])
def test_ptx_alone_is_still_assembled(project, compiler, archs, kind):
    code = '__global__ void k() { asm("not.an.instruction;"); }'
    assert code_of(project.cell(archs, compiler).build, code=code, kind=kind) == "source-error"


def test_our_own_warning_from_ptxas_is_not_made_an_error(project):
    flags = ["-Xptxas=--warning-as-error"]
    assert project.cell("80,90", "nvrtc").build("k.cu", kind="ptx", flags=flags).log == ""


def test_nvrtc_carries_no_option_into_the_next_build(project):
    cell = project.cell("80", "nvrtc")
    assert cell.build("k.cu", flags=["-w", "-maxrregcount=1"]).log == ""
    assert "warning" in cell.build("k.cu", flags=["-maxrregcount=1"]).log


def test_headers_of_another_toolkit_are_a_mismatch(project, toolkits, compiler, monkeypatch):
    other = next((t for t in toolkits if t.version != project.toolkit.version), None)
    if other is None:
        pytest.skip("only one toolkit")
    code, cell = "#include <cuda_fp16.h>\n" + STORE, project.cell("80", compiler)
    assert code_of(cell.build, code=code, includes=other.include_dirs[0]) == "toolkit-mismatch"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_sources_as_people_save_them(project, compiler, encoding):
    project.write("sub/near.h", "#define V 1\r\n")
    text = '// café\r\n#include "near.h"\r\n' + STORE.replace("1", "V")
    project.write("sub/saved.cu", text.encode(encoding))
    assert project.cell("80", compiler).build("sub/saved.cu").resources("k").registers > 0


ODD = ["a b", "a,b", "a'b", 'a"b', "é", "-a", "$(touch ran)", "`touch ran`;x", "$HOME"]


@pytest.mark.parametrize("name", ODD)
def test_odd_paths_are_text(project, compiler, name):
    project.folder = project.folder / name
    project.cache = project.cache / name
    project.write(f"{name}/h.h", "#define V 1")
    project.write("near.h", "")
    text = '#include "near.h"\n#include <h.h>\n' + STORE.replace("1", "V")
    project.write(f"{name}.cu", text)
    project.write("plain.cu", text)
    cell = project.cell("80", compiler)
    assert cell.build(f"{name}.cu", includes=[name]).images
    assert cell.build("plain.cu", includes=[name], kind="ptx").images
    assert not list(project.folder.parent.rglob("ran"))


def test_an_odd_temporary_folder(project, monkeypatch, tmp_path):
    odd = tmp_path / "a,$(touch ran) b"
    odd.mkdir()
    monkeypatch.setenv("TMPDIR", str(odd))
    monkeypatch.setattr("tempfile.tempdir", None)
    assert project.cell().build("k.cu", kind="object").images
    assert not list(tmp_path.rglob("ran"))


def test_defines_arrive_as_they_were_written(project, toolkits):
    text = r'''"a, b;'c'\"\\ é"'''
    code = f"""
        __host__ __device__ constexpr bool same(const char* a, const char* b) {{
            return *a == *b && (!*a || same(a + 1, b + 1));
        }}
        template <int A, int B> constexpr int sum = A + B;
        static_assert(same(TEXT, {text}) && SUM == 3 && BARE == 1 && !OFF, "");
    """
    defines = {"TEXT": text, "SUM": "sum<1, 2>", "BARE": None, "OFF": False}
    for toolkit in toolkits:
        assert project.cell(toolkit=toolkit).build(code=code + STORE, defines=defines).images
    assert project.cell("80", "nvrtc").build(code=code + STORE, defines=defines).images


@pytest.mark.parametrize(
    "options",
    [
        {"defines": {"V": "$(touch ran)"}},
        {"defines": {"V": "`touch ran`"}},
        {"flags": ["-I$(touch ran)"]},
        {"flags": ["-Xcompiler", "-DA;touch ran"]},
        {"flags": [r'-DV=\\";touch ran;\\"']},
        {"flags": ["--options-file", "flags.rsp"]},
    ],
)
def test_what_a_shell_would_run_is_refused(project, options):
    project.write("flags.rsp", shlex.join(["-DV=`touch${IFS}ran`"]).strip("'"))
    assert code_of(project.cell().build, "k.cu", **options) == "unsafe-argument"
    assert not (project.folder / "ran").exists()


def test_hollow_kernels_are_a_warning(project, compiler):
    code = "__global__ void fast(int* x) {\n#if __CUDA_ARCH__ >= 800\n*x = 1;\n#endif\n}"
    cell = project.cell("75,80", compiler)
    cell.build(code=code)
    cell.build(code="template <class T> __global__ void never(T*) {}")
    if compiler == "nvcc":
        cell.build(code="int host_only() { return 1; }", kind="object")
    first, second = cell._context.record.warnings
    assert (first.code, first.evidence) == ("hollow-image", ("fast(int*) is empty",))
    assert first.summary.endswith("sm_75")
    assert "no kernel" in second.summary
    for arch, source, codes in (
        ("75", code, 1),
        ("80", code, 0),
        ("75", "__global__ void k() {}", 0),
    ):
        (cell := project.cell(arch, compiler)).build(code=source)
        assert len(cell._context.record.warnings) == codes


HUNGRY = """
__constant__ float table[8];
extern "C" __global__ void hungry(float* x, int n) {
    __shared__ float tile[64];
    float held[48];
    #pragma unroll
    for (int i = 0; i < 48; ++i) held[i] = x[i] * table[i % 8];
    for (int j = 0; j < n; ++j) {
        tile[threadIdx.x] = x[j];
        __syncthreads();
        #pragma unroll
        for (int i = 0; i < 48; ++i) held[i] = held[i] * tile[i] + held[(i + 1) % 48];
    }
    #pragma unroll
    for (int i = 0; i < 48; ++i) x[i] = held[i];
}
"""


def test_resources(project, compiler):
    cell = project.cell("80,90", compiler)
    roomy = cell.build(code=HUNGRY).resources("hungry")
    assert (roomy.spill_bytes, roomy.shared_bytes, roomy.constant_bytes) == (0, 256, 32)
    assert roomy.registers > 48
    tight = cell.build(code=HUNGRY, flags="-maxrregcount=24")
    for arch in (80, "90"):
        used = tight.resources("hungry", arch)
        assert (used.arch, used.registers) == (str(arch), 24)
        assert used.spill_bytes > 0 and used.stack_bytes > 0


@pytest.mark.parametrize("lto", [False, True])
def test_several_sources_are_linked(project, compiler, lto):
    project.write("a/x.cu", "__device__ int g();\n" + STORE.replace("1", "g()"))
    project.write("b/x.cu", "__device__ int g() { return 2; }")
    cell = project.cell("80,90", compiler)
    assert images(cell.build(["a/x.cu", "b/x.cu"], lto=lto)) == ["sm_80", "sm_90"]
    unresolved = code_of(cell.build, "a/x.cu", flags=["-rdc=true"], lto=lto)
    assert unresolved == "unresolved-device-symbol"


@pytest.mark.parametrize(
    "options",
    [{}, {"source": "k.cu", "code": ""}, {"source": "k.cu", "kind": "cubin"}, {"source": 3}],
)
def test_misuse_is_named(project, options):
    with pytest.raises(InputError):
        project.cell().build(**options)


class TestArgumentsAreCheckedWithoutAGpu:
    CODE = """
        struct Pair { int a; float b; };
        extern "C" __global__ void k(float* x, float a, int n, Pair p) { x[n] = a + p.b; }
        template <class T> __global__ void scale(T* x) { *x *= 2; }
    """
    X, PAIR = np.zeros(4, np.float32), np.zeros((), "i4,f4")[()]

    @pytest.fixture
    def build(self, project):
        return project.cell("sm_80", "nvrtc").build(
            code=self.CODE, kernels=["scale<int>", "scale<float>"]
        )

    def test_wrong_ones(self, build):
        x, pair, square = self.X, self.PAIR, np.zeros((2, 2), np.float32)
        for args, said in [
            ((x, 1.0, 1), "takes 4 arguments"),
            ((x, np.float64(1), 1, pair), "float64"),
            ((x, np.int32(1), 1, pair), "4-byte float"),
            ((x, 1.0, 1.5, pair), "is a float"),
            ((x, 1.0, 1 << 40, pair), "does not fit"),
            ((x, x, 1, pair), "passed as a pointer"),
            (([1.0], 1.0, 1, pair), "is a list"),
            ((square.T, 1.0, 1, pair), "row-major"),
            ((x.astype(">f4"), 1.0, 1, pair), "byte order"),
            ((x, 1.0, 1, b"abc"), "3 bytes"),
        ]:
            with pytest.raises(LaunchError, match=said) as raised:
                build.run("k", grid=1, block=1, args=args)
            assert raised.value.diagnosis.code == "bad-arguments"
        for shape in (
            {"grid": 0, "block": 1},
            {"grid": 1, "block": (32, 33)},
            {"grid": 1.5, "block": 1},
        ):
            with pytest.raises(LaunchError, match="bad-arguments"):
                build.run("k", args=(x, 1.0, 1, pair), **shape)

    def test_right_ones_get_as_far_as_the_gpu(self, build):
        with pytest.raises(NotRun):
            build.run("k", grid=(1, 1), block=1, args=(self.X[::2], 1, np.uint32(1), self.PAIR))

    def test_names(self, build):
        assert build.resources("scale< float >").kernel == "void scale<float>(float*)"
        for name, said in [("scale", "any of 2"), ("scale<char>", "kernels="), ("kk", "holds k")]:
            with pytest.raises(LaunchError, match=said) as raised:
                build.run(name, grid=1, block=1)
            assert raised.value.diagnosis.code == "kernel-not-found"
