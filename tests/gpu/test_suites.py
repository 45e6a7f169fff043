"""Unchanged suites of each framework, with faults that only some GPUs have."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
RAN = {"native", "jit", "retargeted"}


@pytest.fixture
def run(gpu_suite, gpu):
    if gpu.arch.number != 90:
        pytest.skip("these expectations are for an sm_90 GPU")

    def run(framework, text, *options):
        if not find_spec(framework):
            pytest.skip(f"no {framework}")
        gpu_suite.write("test_it.py", text)
        outcome = gpu_suite.run("--cuda-suite", "-n3", *options, archs="T4,RTX4090,90")
        print(outcome.text)
        return outcome

    return run


def failures(outcome):
    """With their first codes. All the other tests must have run a kernel of their cell."""
    statuses = outcome.of("status")
    assert {s for n, s in statuses.items() if not n.startswith(("build", "test_own"))} <= {
        *RAN,
        "failed",
    }
    return {n: [*outcome.codes[n], None][0] for n, s in statuses.items() if s == "failed"}


PLANTED = {
    "test_turing[t4]": "wrong-result",
    "test_large[t4]": "resource-limit",
    "test_large[rtx4090]": "resource-limit",
}

CUPY = """
import cupy, pytest
CODE = '''
extern "C" __global__ void one(int* x) { *x = __CUDA_ARCH__ == 750 ? 2 : 1; }
extern "C" __global__ void large(int* x) { extern __shared__ int s[]; s[0] = 1; *x = s[0]; }
extern "C" __global__ void wild(int* x) { x[1ll << 40] = 1; }
'''

def result(name, shared=0, **options):
    kernel, x = cupy.RawKernel(CODE, name, **options), cupy.zeros(1, "i4")
    kernel.max_dynamic_shared_size_bytes = shared
    kernel((1,), (1,), (x,), shared_mem=shared)
    return x.get()[0]

def test_turing(): assert result("one") == 1
def test_fault(): result("wild")
def test_large(): assert result("large", 120_000) == 1
def test_nvcc(): assert result("large", 100, backend="nvcc") == 1

def test_device_link():
    code = '''
    #ifdef __CUDA_ARCH__
    #define PATH __CUDA_ARCH__
    #else
    #define PATH 0
    #endif
    __global__ void inner(int* x) { *x = PATH; }
    extern "C" __global__ void outer(int* x) { inner<<<1, 1>>>(x); }'''
    x = cupy.zeros(1, "i4")
    cupy.RawKernel(code, "outer", ("-dc",), backend="nvcc")((1,), (1,), (x,))
    assert x.get()[0] == 10 * int(cupy.cuda.Device().compute_capability)

def test_elementwise_and_reduction():
    path = cupy.ElementwiseKernel("", "int32 y", "y = __CUDA_ARCH__")(size=3)
    total = cupy.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0")(path)
    assert total == 30 * int(cupy.cuda.Device().compute_capability)
"""


def test_cupy(run):
    faults = {f"test_fault[{cell}]": "kernel-fault" for cell in ("t4", "rtx4090", "sm90")}
    assert failures(run("cupy", CUPY)) == PLANTED | faults


HANDLING = """
import cupy, pytest
KERNEL = cupy.RawKernel('extern "C" __global__ void k() {}', "k")

def test_refused():
    KERNEL((1,), (1,), ())
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        KERNEL((1,), (2048,), ())

def test_search(size=256 * 1024):
    try:
        KERNEL((1,), (1,), (), shared_mem=size)
    except cupy.cuda.driver.CUDADriverError:
        test_search(size // 2)
"""


@pytest.mark.parametrize("stand_in", ["on", "off"])
def test_correct_error_handling_passes(run, stand_in):
    assert failures(run("cupy", HANDLING, f"--cuda-stand-in={stand_in}")) == {}


TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def fill(x, VALUE: tl.constexpr):
    tl.store(x, VALUE)

@triton.jit
def product(a, b, c, N: tl.constexpr, K: tl.constexpr, STEPS: tl.constexpr):
    n, k = tl.arange(0, N), tl.arange(0, K)
    total = tl.zeros((N, N), tl.float32)
    for step in range(STEPS):
        left = tl.load(a + step * N * K + n[:, None] * K + k[None, :])
        total += tl.dot(left, tl.load(b + step * N * K + k[:, None] * N + n[None, :]))
    tl.store(c + n[:, None] * N + n[None, :], total)

def test_turing():
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    fill[(1,)](x, 2 if triton.runtime.driver.active.get_current_target().arch == 75 else 1)
    assert x.item() == 1

def test_large():
    ones = torch.ones(64 * 512, dtype=torch.half, device="cuda")
    c = torch.zeros(64, 64, device="cuda")
    product[(1,)](ones, ones, c, 64, 512, 1, num_stages=1, num_warps=16)
    assert (c == 512).all()

def test_own_attention():
    q, k, v = (torch.randn(2, 4, 128, 64, dtype=torch.half) for _ in range(3))
    attention = torch.nn.functional.scaled_dot_product_attention
    for dtype in (torch.half, torch.float):
        found = attention(*(t.to("cuda", dtype) for t in (q, k, v))).float().cpu()
        right = attention(q.float(), k.float(), v.float())
        torch.testing.assert_close(found, right, atol=5e-3, rtol=0)
"""


def test_triton_and_the_kernels_of_pytorch_itself(run):
    outcome = run("triton", TRITON)
    assert failures(outcome) == PLANTED
    assert outcome.of("status")["test_own_attention[t4]"] == "unverified"


NUMBA = """
import numpy as np
from numba import cuda

@cuda.jit
def double(x):
    x[cuda.grid(1)] *= 2

def test_double():
    x = cuda.to_device(np.ones(32, "f4"))
    double[1, 32](x)
    assert (x.copy_to_host() == 2).all()
"""


def test_numba(run):
    outcome = run("numba_cuda", NUMBA)
    assert failures(outcome) == {}
    assert [r["arch"].rstrip("a") for r in outcome.of("ran")["test_double[t4]"]] == ["75"]


EXTENSION = """
import torch
from rowsum import row_sum
from torch.utils.cpp_extension import load_inline

def test_turing():
    assert row_sum(torch.ones(2, 64, dtype=torch.int32).cuda()).tolist() == [64, 64]

def test_large():
    code = '''
    #include <ATen/core/Tensor.h>
    #include <torch/library.h>
    __global__ void large(int* x) { extern __shared__ int s[]; s[0] = 1; *x = s[0]; }
    static void launch(at::Tensor x) {
        cudaFuncSetAttribute(large, cudaFuncAttributeMaxDynamicSharedMemorySize, 120000);
        large<<<1, 1, 120000>>>(x.data_ptr<int>());
        cudaGetLastError();
    }
    TORCH_LIBRARY(planted, library) { library.def("launch", launch); }
    '''
    load_inline("planted", "", code, is_python_module=False, no_implicit_headers=True)
    x = torch.zeros(1, dtype=torch.int32).cuda()
    torch.ops.planted.launch(x)
    assert x.item() == 1
"""


def test_a_pytorch_extension(run, gpu_suite):
    shutil.copytree(EXAMPLES / "torch_extension", gpu_suite.path, dirs_exist_ok=True)
    source = gpu_suite.path / "rowsum" / "rowsum.cu"
    source.write_text(source.read_text().replace("step > 0", "step > 1"))
    outcome = run("torch", EXTENSION, "--cuda-package=.")
    assert failures(outcome) == PLANTED | {"test_row_sum[100-t4]": "wrong-result"}


def test_the_cupy_example(run, gpu_suite):
    shutil.copytree(EXAMPLES / "cupy_package", gpu_suite.path, dirs_exist_ok=True)
    outcome = run("cupy", "", "-k", "moving_average")
    assert (failures(outcome), len(outcome.cells)) == ({}, 6)
