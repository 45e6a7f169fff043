"""The stand-in nvcc, ptxas and NVRTC, which call a real toolkit's."""

import subprocess
import sys
import uuid

import pytest

from pytest_cudamatrix._binary.read import read_binary

from ..binary.building import PROBE, gencode
from .fake import client


@pytest.fixture
def in_cell(fake_gpu, fake_toolkit, run_command, monkeypatch, tmp_path):
    """Runs a command in a folder with probe.cu."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe.cu").write_text(PROBE)
    return lambda gpu, *argv: run_command(gpu, *argv, toolkit=fake_toolkit)


@pytest.fixture
def new_name():
    """A kernel's name that makes its cubin unlike all whose PTX an earlier run has kept."""
    return f"k{uuid.uuid4().hex}"


def held(path):
    return sorted(str(image) for image in read_binary(path).images)


LIST = gencode("sm_75", "sm_80", "sm_90", "compute_90")


@pytest.mark.parametrize(
    ("gpu", "asked", "made"),
    [
        ("RTX4090", LIST, ["sm_80"]),
        ("A10", ["-arch=native"], ["sm_86"]),
        ("T4", gencode("sm_90a"), ["sm_90a"]),
    ],
)
def test_nvcc_narrows_a_list_and_adds_no_code_path(
    in_cell, monkeypatch, tmp_path, gpu, asked, made
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    ended = in_cell(gpu, "nvcc", "-fatbin", *asked, "probe.cu")
    assert (ended.verdict, held(tmp_path / "probe.fatbin")) == ("built", made)


def test_beside_a_gpu_nvcc_adds_an_image_of_the_same_code_path(in_cell, fake_gpu, tmp_path):
    built = in_cell("T4", "nvcc", "-fatbin", *LIST, "probe.cu")
    assert held(tmp_path / "probe.fatbin") == ["sm_75", "sm_90"]
    assert [(image["kind"], image["arch"]) for image in built.images] == [("sass", "75")]
    ran = in_cell("T4", *client("plain(kernel('probe.fatbin', 'probe'))"))
    assert (ran.verdict, ran.paths) == ("retargeted", ["75"])
    assert fake_gpu.take_launches() == ["probe sass 90"]


def test_a_failed_compile_is_passed_on_once(in_cell, tmp_path):
    (tmp_path / "wrong.cu").write_text("#error planted\n")
    ended = in_cell("T4", "nvcc", "-fatbin", "-arch=sm_75", "wrong.cu")
    assert (ended.status, ended.ret) == ("failed", 1)
    assert ended.stderr.count("error: #error planted") == 1


def test_outside_its_cell_the_stand_in_is_the_real_nvcc(in_cell, fake_toolkit, tmp_path):
    in_cell("T4", "sh", "-c", "command -v nvcc > where")
    stand_in = (tmp_path / "where").read_text().strip()
    assert stand_in != str(fake_toolkit.nvcc)
    line = [stand_in, "--dryrun", "-fatbin", *LIST, "probe.cu"]
    said = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert all(f"__CUDA_ARCH__={arch}0" in said for arch in (75, 80, 90))


@pytest.mark.parametrize(
    "line", ["ptxas k.ptx", "nvcc -cubin k.cu", "nvcc -cubin k.ptx", "nvcc -cubin -keep k.cu"]
)
def test_a_lone_cubin_from_the_cell_runs_from_its_ptx(in_cell, fake_gpu, tmp_path, new_name, line):
    text = f".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry {new_name}() {{ ret; }}"
    (tmp_path / "k.ptx").write_text(text)
    (tmp_path / "k.cu").write_text(PROBE.replace("probe", new_name))
    assert in_cell("T4", *line.split(), "-arch=sm_75", "-o", "k.cubin").verdict == "built"
    assert (tmp_path / "k.cpp1.ii").exists() == ("-keep" in line)
    ran = in_cell("T4", *client(f"plain(kernel('k.cubin', {new_name!r}))"))
    assert (ran.verdict, fake_gpu.take_launches()) == ("retargeted", [f"{new_name} ptx 75"])


@pytest.mark.parametrize(
    ("elsewhere", "other", "verdict"),
    [
        ([], "probe.o", "retargeted"),
        (["sm_75"], "probe.o", "built"),
        (["sm_75", "sm_90"], "probe.o", "built"),
        (["sm_75", "sm_90"], "-L. -lprobe", "built"),
    ],
)
def test_a_device_link_to_a_cubin_runs_if_all_of_it_keeps_its_code_path(
    in_cell, fake_gpu, fake_toolkit, tmp_path, new_name, elsewhere, other, verdict
):
    (tmp_path / "k.cu").write_text(PROBE.replace("probe", new_name))
    script = f"nvcc {gencode('sm_75')[0]} -dc k.cu probe.cu"
    assert in_cell("T4", *script.split()).verdict == "built"
    if elsewhere:
        line = [fake_toolkit.nvcc, *gencode(*elsewhere), "-dc", "probe.cu"]
        subprocess.run(line, env=fake_toolkit.env, check=True)
        subprocess.run(["ar", "rc", "libprobe.a", "probe.o"], check=True)
    assert not in_cell("T4", *f"nvcc -arch=sm_75 --cubin -dlink k.o {other} -o k.cubin".split()).ret
    launches = verdict == "retargeted"
    ran = in_cell("T4", *client(f"plain(kernel('k.cubin', {new_name!r}))"))
    assert (ran.verdict, ran.paths) == (verdict, ["75"] * launches)
    assert fake_gpu.take_launches() == [f"{new_name} sass 90"] * launches


def test_a_lone_cubin_from_elsewhere_cannot_run(run_as, images):
    ended = run_as("RTX4090", "kernel(IMAGE)", IMAGE=images.cubin(89))
    assert ended.verdict == "built" and "no PTX of the same code path" in ended.reason


NVRTC = """
    nvrtc, program = ctypes.CDLL(f"libnvrtc.so.{MAJOR}"), ctypes.c_void_p()
    major, minor, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    say(f"{major.value}.{minor.value}")
    arch = "-arch=sm_%d%d" % attempt("cuDeviceComputeCapability", 0, outputs=2)[1:]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.encode(), b"k.cu", 0, None, None)
    assert not nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(arch.encode()))
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    say(plain(get("cuModuleGetFunction", get("cuModuleLoadData", cubin), NAME.encode())))
"""


def test_each_toolkits_nvrtc_makes_a_cubin_that_runs(run_as, fake_gpu, toolkits, new_name):
    source = PROBE.replace("probe", new_name)
    for toolkit in (
        toolkit for toolkit in toolkits if toolkit.nvrtc and toolkit.version >= (12, 0)
    ):
        version = toolkit.version
        ended = run_as(
            "A10", NVRTC, toolkit=toolkit, MAJOR=version.major, SOURCE=source, NAME=new_name
        )
        assert (ended.said, ended.verdict, ended.paths) == ([version, 0], "retargeted", ["86"])
        image = "ptx 86" if version <= (13, 0) else "sass 90"
        assert fake_gpu.take_launches() == [f"{new_name} {image}"]


def test_ptx_that_is_too_new_for_the_driver_is_assembled_once(
    fake_gpu, run_command, by_version, monkeypatch, tmp_path, new_name
):
    toolkit = by_version("newer than the fake driver", lambda version: version > (13, 0))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cu").write_text(PROBE.replace("probe", new_name))
    run_command("T4", "nvcc", "-cubin", "-arch=sm_75", "k.cu", toolkit=toolkit)
    for _ in range(2):
        ran = run_command("T4", *client(f"plain(kernel('k.cubin', {new_name!r}))"), toolkit=toolkit)
        assert (ran.verdict, ran.paths) == ("retargeted", ["75"])
        assert fake_gpu.take_launches() == [f"{new_name} sass 90"]
        monkeypatch.setattr("pytest_cudamatrix._standin.assembler.Assembler._assemble", None)


def test_compiling_with_nvrtc_excuses_no_failure(fake_gpu, run_command, toolkits, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = """
import ctypes, sys
nvrtc, program = ctypes.CDLL("libnvrtc.so"), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
sys.exit(nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_75")) or 42)
"""
    for toolkit in (toolkit for toolkit in toolkits if toolkit.nvrtc):
        ended = run_command("T4", sys.executable, "-ISc", script, toolkit=toolkit)
        assert (ended.exit_status, ended.verdict) == (42, "program-failed")


def test_only_a_compile_has_the_frameworks_caches_measured_again(in_cell, monkeypatch):
    changed = []
    monkeypatch.setattr("pytest_cudamatrix._os.workspaces.changed", changed.append)
    assert in_cell("90", "true").ret == 0 and not changed
    assert in_cell("90", "nvcc", "-ptx", "probe.cu").ret == 0
    assert {folder.name for folder in changed} == {"stand-in"}
