"""The stand-in on a real driver. A GPU with clusters has to be present."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pytest_cudamatrix._toolkit.host_compiler import default_host

PROGRAMS = Path(__file__).with_name("programs")
WAYS = ["chevrons", "extended", "cooperative", "node", "captured"]


@pytest.fixture(scope="module")
def hopper(gpu):
    if gpu.arch != "90":
        pytest.skip("these cases are written for an sm_90 GPU")
    return gpu


@pytest.fixture(scope="module")
def compiler(hopper, toolkits):
    for toolkit in reversed(toolkits):
        if toolkit.version <= hopper.driver and default_host(toolkit)[0]:
            return toolkit
    pytest.skip("no toolkit fits this driver")


@pytest.fixture(scope="module")
def build(compiler, tmp_path_factory):
    """Builds a program with plain nvcc, outside any cell."""
    built = {}

    def make(name, *flags, toolkit=compiler):
        if (name, flags, toolkit) not in built:
            path = tmp_path_factory.mktemp("program") / name
            line = [toolkit.nvcc, "-std=c++17", PROGRAMS / f"{name}.cu", *toolkit.link_flags]
            subprocess.run([*line, *flags, "-o", path], check=True, env=toolkit.env)
            built[name, flags, toolkit] = path
        return built[name, flags, toolkit]

    return make


def run_as(gpu, *argv, options=(), **more):
    line = [sys.executable, "-m", "pytest_cudamatrix", "run", "--json", "--gpu", gpu, *options]
    done = subprocess.run([*line, "--", *argv], capture_output=True, text=True, **more)
    assert done.stdout, done.stderr
    said = json.loads(done.stdout)
    said["output"] = done.stderr.partition("cudamatrix run:")[0].strip()
    said["codes"] = [diagnosis["code"] for diagnosis in said["diagnoses"]]
    assert (done.returncode != 0) == (said["status"] == "failed" or said["exit_status"] != 0)
    return said


def test_the_bugs_that_reach_users(hopper, suite):
    shutil.copy(PROGRAMS / "smaller_gpu.cu", suite.path)
    suite.tests("""
        CASES = {
            "shared": ["launch", "chevrons", "1", "122880"],
            "cluster": ["launch", "cluster", "2", "1024"],
            "fallback": ["fallback"],
            "dispatch": ["dispatch"],
            "nothing": ["device"],
        }
        @pytest.mark.parametrize("case", CASES)
        def test(cuda_cell, case):
            cuda_cell.build("smaller_gpu.cu", kind="executable").execute(CASES[case])
    """)
    outcome = suite.run(archs="T4,A100,86,90|sm_89")
    found = {
        name: outcome.codes[name][:1] if status == "failed" else status
        for name, status in outcome.of("status").items()
    }
    limit, feature, wrong = ["resource-limit"], ["feature-needs-arch"], ["program-failed"]
    expected = {
        "t4": (limit, feature, wrong, "jit"),
        "a100": ("jit", feature, "jit", "jit"),
        "sm86": (limit, feature, "jit", "jit"),
        "sm89_noptx": (limit, feature, "retargeted", "retargeted"),
        "sm90": ("native",) * 4,
    }
    cases = ("shared", "cluster", "fallback", "dispatch", "nothing")
    assert found == {
        f"test[{case}-nvcc-{cell}]": result
        for cell, results in expected.items()
        for case, result in zip(cases, (*results, "built"), strict=True)
    }
    ran = outcome.of("ran")
    assert [run["stood_in_for"] for run in ran["test[dispatch-nvcc-t4]"]] == ["75"]
    assert [run["stood_in_for"] for run in ran["test[dispatch-nvcc-sm90]"]] == [None]
    repeat = outcome.of("command")["test[shared-nvcc-sm89_noptx]"]
    again = subprocess.run(
        [sys.executable, "-m", "pytest_cudamatrix", *repeat[1:]], text=True, capture_output=True
    )
    assert again.returncode == 1 and "122880 bytes of shared memory" in again.stderr
    as_it_is = suite.run("--cuda-stand-in=off", "-k", "shared or cluster or fallback", archs="T4")
    assert set(as_it_is.of("status").values()) == {"jit"}


def test_the_device_is_the_named_one(build):
    said = run_as("T4", build("smaller_gpu", "-arch=sm_75"), "device")
    assert said["output"] == "Tesla T4|7.5|40|14930|65536|1024|0"
    assert (said["status"], said["ran"]) == ("unverified", [])


def test_memory_is_the_named_gpus(build):
    assert run_as("T4", build("smaller_gpu", "-arch=sm_75"), "memory", "8")["output"] == "0 2 0"


@pytest.mark.parametrize("flags", [(), ("--default-stream=per-thread",), ("-cudart=shared",)])
def test_every_way_to_launch(build, flags):
    program = build("smaller_gpu", "-arch=sm_75", *flags)
    for way in WAYS:
        fits = run_as("T4", program, "launch", way, "2", "65536")
        assert (way, fits["output"], fits["status"]) == (way, "0 0 7", "jit")
        over = run_as("T4", program, "launch", way, "2", "65540")
        assert (way, over["output"].split()[::2], over["codes"]) == (
            way,
            ["1", "0"],
            ["resource-limit"],
        )
    assert run_as("T4", program, "launch", "cooperative", "640", "128")["output"] == "0 0 7"
    assert run_as("T4", program, "launch", "cooperative", "641", "128")["output"] == "0 720 0"
    assert run_as("T4", program, "launch", "cluster", "2", "128")["output"] == "0 912 0"
    assert run_as("T4", program, "launch", "captured-only", "2", "128")["ran"] == []


def sass(arch, virtual=None):
    return f"-gencode=arch=compute_{virtual or arch},code=sm_{arch}"


def ptx(arch):
    return f"-gencode=arch=compute_{arch},code=compute_{arch}"


@pytest.mark.parametrize(
    ("flags", "name", "output", "status"),
    [
        ((sass(75), ptx(75), sass(90), ptx(90)), "T4", "0 750 75", "jit"),
        ((ptx(75), ptx(80), ptx(90)), "RTX4090", "0 800 89", "jit"),
        ((sass(80), sass(90, 80)), "86", "0 800 80", "retargeted"),
        ((sass(90), ptx(90)), "T4", "209 0 0", "failed"),
        ((sass(75), sass(90), ptx(90)), "T4", "209 0 0", "built"),
        (("-rdc=true", "-arch=sm_80"), "A100", "0 800 80", "jit"),
        (("-rdc=true", sass(80), ptx(80), sass(90), ptx(90)), "A100", "0 800 80", "jit"),
        (("-arch=sm_90a",), "90", "0 900 90", "native"),
    ],
)
def test_the_image_is_the_one_that_the_gpu_would_load(build, flags, name, output, status):
    said = run_as(name, build("smaller_gpu", *flags))
    assert (said["output"], said["status"]) == (output, status), said
    assert said["codes"] == ["no-kernel-image"] * (status == "failed")


@pytest.mark.parametrize("rdc", ["-rdc=false", "-rdc=true"])
def test_with_no_image_it_fails_as_a_real_gpu_does(build, compiler, rdc):
    older = next(arch for arch in compiler.archs if arch < "90")
    real = subprocess.check_output([build("smaller_gpu", rdc, sass(older))], text=True).strip()
    said = run_as("A100", build("smaller_gpu", rdc, sass(90)))
    assert (said["output"], said["codes"]) == (real, ["no-kernel-image"])


def test_every_toolkit(hopper, build, toolkits):
    for toolkit in toolkits:
        if toolkit.version.major <= hopper.driver.major and default_host(toolkit)[0]:
            program = build("smaller_gpu", "-arch=sm_75", toolkit=toolkit)
            said = run_as("T4", program, options=["--toolkit", toolkit.root])
            status = "jit" if toolkit.version <= hopper.driver else "retargeted"
            assert (said["output"], said["status"]) == ("0 750 75", status), said
            over = run_as(
                "T4", program, "launch", "node", "1", "70000", options=["--toolkit", toolkit.root]
            )
            assert over["codes"] == ["resource-limit"]


def test_children_are_followed_whatever_their_environment(build):
    program = build("smaller_gpu", "-arch=sm_75")
    assert run_as("T4", "sh", "-c", '"$0" & "$0"; wait', program)["status"] == "jit"
    plain = f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"
    said = run_as("T4", "env", "-i", plain, program)
    assert (said["output"], said["status"]) == ("0 750 75", "jit")


def test_cub_and_cublas(build, compiler):
    if not any((tree / "cublas_v2.h").exists() for tree in compiler.include_dirs):
        pytest.skip("the toolkit has no cuBLAS")
    program = build("libraries", "-arch=sm_75", ptx(89), "-DWITH_CUBLAS", "-lcublas")
    for gpu, arch in (("T4", "75"), ("RTX4090", "89")):
        said = run_as(gpu, program)
        assert (said["exit_status"], [run["arch"] for run in said["ran"]]) == (0, [arch]), said
    only_cublas = run_as("T4", program, "only")
    assert (only_cublas["exit_status"], only_cublas["ran"]) == (0, [])


@pytest.mark.parametrize("rdc", ["false", "true"])
def test_a_build_in_the_cell(hopper, suite, rdc):
    shutil.copy(PROGRAMS / "smaller_gpu.cu", suite.path)
    suite.tests(f"""
        def test(cuda_cell):
            flags = ["-rdc={rdc}", "{sass(75)}", "{sass(80)}", "{sass(90)}"]
            cuda_cell.call(["nvcc", *flags, "-c", "smaller_gpu.cu"])
            cuda_cell.call(["nvcc", *flags, "smaller_gpu.o", "-o", "app"])
            assert cuda_cell.call(["./app"]).stdout == "0 800 80\\n"
    """)
    outcome = suite.passes(archs="RTX4090")
    assert outcome.of("status") == {"test[nvcc-rtx4090]": "retargeted"}


def test_relocatable_code_from_outside_keeps_the_cells_path(hopper, suite):
    shutil.copy(PROGRAMS / "smaller_gpu.cu", suite.path)
    flags = ["-rdc=true", sass(80), sass(90)]
    line = [suite.toolkit.nvcc, *flags, "-c", "smaller_gpu.cu"]
    subprocess.run(line, env=suite.toolkit.env, check=True)
    suite.tests(f"""
        def test(cuda_cell):
            cuda_cell.call(["nvcc", *{flags}, "smaller_gpu.o", "-o", "app"])
            assert "900" not in cuda_cell.call(["./app"]).stdout
    """)
    assert suite.passes(archs="A100").of("status") == {"test[nvcc-a100]": "built"}


FRAMEWORKS = {
    "nvrtc": "k = cupy.RawKernel(SOURCE, 'path')",
    "nvcc": "k = cupy.RawKernel(SOURCE, 'path', backend='nvcc')",
    "linked": "k = cupy.RawKernel(SOURCE, 'path', options=('-dc',))",
}


@pytest.mark.parametrize("backend", FRAMEWORKS)
def test_cupy_compiles_for_the_cell_with_a_cold_and_a_warm_cache(hopper, suite, backend):
    pytest.importorskip("cupy")
    script = suite.write(
        "it.py",
        "import cupy\n"
        "SOURCE = 'extern \"C\" __global__ void path(int* out) { *out = __CUDA_ARCH__; }'\n"
        f"{FRAMEWORKS[backend]}\n"
        "out = cupy.zeros(1, 'i')\n"
        "k((1,), (1,), (out,))\n"
        "print(int((out + 1).sum()))\n",
    )
    for _ in range(2):
        said = run_as("T4", sys.executable, script, options=["--toolkit", suite.toolkit.root])
        assert (said["output"], said["status"]) == ("751", "retargeted"), said["output"]


def test_triton_assembles_through_the_stand_in(hopper, suite):
    pytest.importorskip("triton"), pytest.importorskip("torch")
    script = suite.write(
        "it.py",
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def fill(out): tl.store(out + tl.arange(0, 8), 3)\n"
        "out = torch.zeros(8, dtype=torch.int32, device='cuda')\n"
        "print(fill[(1,)](out).metadata.target.arch, int(out.sum()))\n",
    )
    said = run_as("A10", sys.executable, script)
    assert (said["output"], [run["arch"] for run in said["ran"]]) == ("86 24", ["86"]), said


def test_a_pytorch_that_lacks_a_replaced_function_is_noticed(hopper, run_command, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("pytest_cudamatrix._standin.loads._TORCH_SYMBOLS", ["absent"])
    script = "import torch; torch.ones(1, device='cuda').sum().item()"
    assert "this PyTorch lacks" in run_command("A10", sys.executable, "-c", script).reason


def test_with_the_sanitizer_the_fuzzer_and_a_bundle(hopper, suite):
    shutil.copy(PROGRAMS / "smaller_gpu.cu", suite.path)
    suite.tests("""
        def test_fits(cuda_cell):
            done = cuda_cell.build("smaller_gpu.cu", kind="executable").execute(["dispatch"])
        def test_refused(cuda_cell):
            build = cuda_cell.build("smaller_gpu.cu", kind="executable")
            with pytest.raises(LaunchError, match="resource-limit"):
                build.execute(["launch", "chevrons", "1", "122880"])
    """)
    wanted = {"test_fits[nvcc-t4]": "jit", "test_refused[nvcc-t4]": "built"}
    assert suite.passes("--cuda-export=b.zip", archs="T4").of("status") == wanted
    assert suite.passes("--cuda-import=b.zip", archs=None, toolkits=False).of("status") == wanted
    assert suite.passes("--cuda-fuzz=2", "-k", "fits", archs="T4").of("ran")["test_fits[nvcc-t4]"]
    if shutil.which("compute-sanitizer"):
        assert suite.passes("--cuda-sanitize=memcheck", archs="T4").of("status") == wanted


SHARED = st.one_of(
    st.integers(0, 240_000),
    st.integers(0, 9000),
    st.builds(lambda kib, off: max(kib * 1024 + off, 0), st.integers(0, 228), st.integers(-1, 1)),
)
LAUNCH = st.tuples(
    st.integers(0, 7),
    st.one_of(st.integers(1, 1056), st.integers(1, 32).map(lambda warps: warps * 32)),
    SHARED,
    SHARED,
    st.one_of(st.just(-1), st.integers(-1, 100)),
    st.one_of(
        st.just(0), st.builds(lambda n, off: n * 132 + off, st.integers(1, 33), st.integers(0, 1))
    ),
)


def test_standing_in_for_itself_it_answers_as_the_driver_does(hopper, build, tmp_path):
    program, lines = build("launch_probe", f"-arch={hopper.arch.sm}"), tmp_path / "lines"
    errors = set()

    @settings(max_examples=12, phases=["generate"], suppress_health_check=list(HealthCheck))
    @given(st.lists(LAUNCH, min_size=250, max_size=250))
    def agree(launches):
        lines.write_text("\n".join(" ".join(map(str, launch)) for launch in launches))
        real = subprocess.check_output([program, lines], text=True).splitlines()
        ours = run_as(hopper.arch, program, lines)["output"].splitlines()
        differing = [row for row in zip(launches, real, ours, strict=True) if row[1] != row[2]]
        assert not differing, "\n".join(map(str, differing[:20]))
        errors.update(line.rpartition("launch=")[2] for line in real)

    agree()
    assert errors >= {"0,0", "1,0", "701,0", "720,0"}
