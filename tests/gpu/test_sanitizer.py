"""The real compute-sanitizer."""

import subprocess

import pytest

from pytest_cudamatrix._base.errors import InputError
from pytest_cudamatrix._cli.main import main
from pytest_cudamatrix._gpu.sanitizer import find_sanitizer


@pytest.mark.parametrize("status", [3, 77])
def test_a_program_that_makes_no_cuda_call_keeps_its_exit_status(gpu, toolkits, tmp_path, status):
    try:
        find_sanitizer("memcheck", toolkits)
    except InputError:
        pytest.skip("no compute-sanitizer")
    toolkit = toolkits[0]
    (tmp_path / "k.cu").write_text(f"__global__ void k() {{}}\nint main() {{ return {status}; }}")
    subprocess.run([toolkit.nvcc, *toolkit.link_flags, "k.cu"], cwd=tmp_path, check=True)
    assert main(["run", "--gpu=T4", "--sanitize=memcheck", "--", str(tmp_path / "a.out")]) == status
