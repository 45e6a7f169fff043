"""An sm_90 GPU as a newer one, and held to an older one."""

import json
from importlib.util import find_spec

import pytest

KERNELS = """
#include <cuda_awbarrier_primitives.h>
extern "C" __global__ void planted(int* x) {
#if __CUDA_ARCH__ >= 1200
    *x = 2;
#else
    *x = 1;
#endif
}
extern "C" __global__ void sum(int* x) { *x = __reduce_add_sync(~0u, threadIdx.x); }
extern "C" __global__ void waits(int* x) {
    __shared__ __mbarrier_t barrier;
    __mbarrier_init(&barrier, 1);
    *x = 1;
}
"""
PROGRAM = """
#include "k.cu"
#include <cub/device/device_reduce.cuh>
#include <string>
int main(int, char** argv) {
    std::string what = argv[1];
    int *x, found = 0, major = 0;
    cudaMalloc(&x, 4096);
    cudaMemset(x, 0, 4096);
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    if (what == "device") planted<<<1, 1>>>(x);
    if (what == "host") sum<<<1, 32>>>(x + (major == 12));
    if (what == "cub") {
        size_t room = 2048;
        sum<<<1, 32>>>(x + 1);
        cub::DeviceReduce::Sum(x + 512, room, x + 1, x, 100);
    }
    cudaMemcpy(&found, x, 4, cudaMemcpyDeviceToHost);
    return found != (what == "device" ? 1 : 496);
}
"""
TESTS = """
    def result(cell, kernel):
        x = np.zeros(1, "i4")
        cell.build("k.cu").run(kernel, grid=1, block=32, args=[x])
        return x[0]

    def test_planted(cuda_cell): assert result(cuda_cell, "planted") == 1
    def test_sum(cuda_cell): assert result(cuda_cell, "sum") == 496
    def test_waits(cuda_cell): assert result(cuda_cell, "waits") == 1

    @pytest.mark.cuda_matrix(compilers="nvcc")
    @pytest.mark.parametrize("what", ["device", "host", "cub"])
    @pytest.mark.parametrize("rdc", ["false", "true"])
    def test_program(cuda_cell, what, rdc):
        cuda_cell.build("app.cu", kind="executable", flags=[f"-rdc={rdc}"]).execute([what])
"""


@pytest.fixture
def hopper_suite(gpu, suite):
    if gpu.arch != "90" or "120" not in suite.toolkit.archs:
        pytest.skip("it takes an sm_90 GPU, and a toolkit with sm_120")
    suite.write("k.cu", KERNELS)
    suite.write("app.cu", PROGRAM)
    return suite


def besides(outcome, status):
    print(outcome.text)
    return {name: found for name, found in outcome.of("status").items() if found != status}


def test_bugs_of_a_newer_gpu_fail_in_its_cell_alone(hopper_suite):
    hopper_suite.tests(TESTS)
    outcome = hopper_suite.run("--cuda-compilers=nvcc,nvrtc", "-n3", archs="B200,RTX5090")
    failed = besides(outcome, "retargeted")
    assert set(failed.values()) == {"failed"} and len(failed) == 6
    assert all("rtx5090" in name and "cub" not in name and "sum" not in name for name in failed)
    assert {run["stood_in_for"] for ran in outcome.of("ran").values() for run in ran} == {
        "100",
        "120",
    }


def test_held_to_a_t4(hopper_suite):
    hopper_suite.tests(TESTS)
    outcome = hopper_suite.passes("--cuda-runner-gpu=T4", archs="A100")
    assert besides(outcome, "retargeted") == {"test_waits[nvcc-a100]": "built"}
    assert "waits uses mbarrier.init" in outcome.of("reason")["test_waits[nvcc-a100]"]
    assert outcome.of("ran")["test_sum[nvcc-a100]"][0]["lowered"] == ["redux"]


def test_from_a_bundle_the_driver_assembles(hopper_suite, gpu, tmp_path):
    hopper_suite.tests(TESTS)
    chosen, bundle = ["-k", "sum or waits or false-host"], tmp_path / "bundle.zip"
    target = f"--cuda-target-gpu=90@{gpu.driver}"
    hopper_suite.passes(*chosen, f"--cuda-export={bundle}", target, archs="100,103")
    hopper_suite.write("conftest.py", WITHOUT_PTXAS)
    outcome = hopper_suite.passes(
        *chosen, f"--cuda-import={bundle}", "--cuda-runner-gpu=T4", archs=None, toolkits=False
    )
    assert set(besides(outcome, "retargeted")) == {f"test_waits[nvcc-sm{n}]" for n in (100, 103)}


WITHOUT_PTXAS = """
from pytest_cudamatrix._standin import assembler
assembler.find_tool = lambda toolkit, name: None
"""

FRAMEWORKS = {
    "cupy": """
import cupy
def test_path():
    path = cupy.ElementwiseKernel("", "int32 y", "y = __CUDA_ARCH__")(size=3000)
    assert path.sum() == 30000 * int(cupy.cuda.Device().compute_capability) > 0
""",
    "numba_cuda": """
import numpy as np
from numba import cuda
@cuda.jit
def double(x):
    x[cuda.grid(1)] *= 2
def test_double():
    x = cuda.to_device(np.ones(32, "f4"))
    double[1, 32](x)
    assert (x.copy_to_host() == 2).all()
""",
    "torch": """
import torch
from torch.utils.cpp_extension import load_inline
CODE = '''
#include <ATen/core/Tensor.h>
#include <torch/library.h>
__global__ void path(int* x) {
#ifdef __CUDA_ARCH__
    *x = __reduce_max_sync(1, __CUDA_ARCH__);
#endif
}
static void launch(at::Tensor x) { path<<<1, 1>>>(x.data_ptr<int>()); }
TORCH_LIBRARY(newer, library) { library.def("launch", launch); }
'''
def test_extension():
    load_inline("newer", "", CODE, is_python_module=False, no_implicit_headers=True)
    torch.ops.newer.launch(x := torch.zeros(1, dtype=torch.int32).cuda())
    assert divmod(x.item() // 10, 10) == torch.cuda.get_device_capability()
    q = torch.randn(2, 4, 256, 64, dtype=torch.half)
    grads = []
    for own in q.cuda(), q.float():
        own.requires_grad_()
        torch.nn.functional.scaled_dot_product_attention(own, own, own).sum().backward()
        grads.append(own.grad.float().cpu())
    torch.testing.assert_close(*grads, atol=0.1, rtol=0.05)
""",
    "triton": """
import pytest, torch, triton, triton.language as tl
@triton.jit
def matmul(a, b, c, size, BLOCK: tl.constexpr):
    rows, columns = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * size + k[None, :], k[None, :] < size, 0)
        right = tl.load(b + k[:, None] * size + columns[None, :], k[:, None] < size, 0)
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(c.dtype.element_ty))
@triton.jit
def softmax(x, y, SIZE: tl.constexpr):
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    row = tl.load(x + at).to(tl.float32)
    row = tl.exp(row - tl.max(row))
    tl.store(y + at, (row / tl.sum(row)).to(y.dtype.element_ty))
TYPES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["f16", "bf16"])
@TYPES
def test_matmul(dtype):
    a, b, c = (torch.randn(256, 256, device="cuda").to(dtype) for _ in range(3))
    matmul[4, 4](a, b, c, 256, 64)
    torch.testing.assert_close(c, (a.double() @ b.double()).to(dtype), atol=1e-3, rtol=1e-2)
@TYPES
def test_softmax(dtype):
    x, y = (torch.randn(8, 1024, device="cuda").to(dtype) for _ in range(2))
    softmax[8,](x, y, 1024)
    torch.testing.assert_close(y, x.double().softmax(1).to(dtype), atol=1e-6, rtol=1e-2)
""",  # noqa: E501
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("cell", "runner"), [("RTX5090", "90"), ("A100", "T4")])
def test_frameworks(hopper_suite, framework, cell, runner):
    if not find_spec(framework):
        pytest.skip(f"no {framework}")
    hopper_suite.write("test_it.py", FRAMEWORKS[framework])
    outcome = hopper_suite.passes("--cuda-suite", f"--cuda-runner-gpu={runner}", archs=cell)
    assert outcome.cells and besides(outcome, "retargeted") == {}
    if (framework, runner) == ("triton", "T4"):
        said = json.dumps(outcome.of("ran"))
        assert all(name in said for name in ("cp.async", "mma.f16", "mma.bf16", "cvt.bf16"))
