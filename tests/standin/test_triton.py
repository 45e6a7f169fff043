"""Triton's kernels, compiled with no GPU."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="no Triton")

KERNEL = """
import pytest, triton, triton.language as tl

@triton.jit
def product(a, b, c, K: tl.constexpr, N: tl.constexpr = 16):
    n, k = tl.arange(0, N), tl.arange(0, K)
    left, right = tl.load(a + n[:, None] * K + k[None, :]), tl.load(b + k[:, None] * N + n[None, :])
    tl.store(c + n[:, None] * N + n[None, :], tl.dot(left, right))

TYPES = {"a": "*fp16", "b": "*fp16", "c": "*fp32"}
"""


def test_a_jit_function_is_built_for_the_cell(suite):
    suite.write(
        "test_it.py",
        KERNEL
        + """
def build(cell, k, **more):
    return cell.build(product, **{"signature": TYPES, "constants": {"K": k}, **more})

def test_fits(cuda_cell):
    built = build(cuda_cell, 64, options={"num_warps": 2})
    assert built.resources("product").shared_bytes == 2 * 16 * 64 * 2
    assert [image.arch for image in built.images] == list(cuda_cell.archs)
    with pytest.raises(ValueError, match="only Triton can launch"):
        built.run("product", grid=1, block=64)

def test_large(cuda_cell):
    build(cuda_cell, 2048, options={"num_warps": 16})

@pytest.mark.cuda_matrix(archs="80")
def test_uneven(cuda_cell):
    build(cuda_cell, 63)

@pytest.mark.cuda_matrix(archs="80")
def test_bad_arguments(cuda_cell):
    for more, said in [
        ({"signature": {}}, "lacks the type of a"),
        ({"constants": {}}, "lacks a value for K"),
        ({"options": {"warps": 1}}, "options= has 'warps'"),
        ({"signature": ["*fp16"]}, "takes a dict"),
        ({"flags": ["-G"]}, "takes only signature="),
    ]:
        with pytest.raises(ValueError, match=said):
            build(cuda_cell, 64, **more)
""",
    )
    outcome = suite.run(archs="80,86")
    assert {name: codes[0] for name, codes in outcome.codes.items() if codes} == {
        "test_large[nvcc-sm86]": "resource-limit",
        "test_uneven[nvcc-sm80]": "source-error",
    }
    assert list(outcome.of("status").values()).count("failed") == 2
    assert outcome.of("compiler")["test_fits[nvcc-sm86]"] == "triton"
    assert "131072 bytes of shared memory" in outcome.text


def test_a_suites_kernel_shows_its_shared_memory(suite):
    suite.write(
        "test_it.py",
        KERNEL
        + """
def test_a():
    from triton.backends.compiler import GPUTarget
    for k in 32, 64:
        types = TYPES | {"K": "constexpr", "N": "constexpr"}
        source = triton.compiler.ASTSource(product, types, {"K": k, "N": 16})
        assert triton.compile(source, GPUTarget("cuda", 80, 32)).metadata.shared == 64 * k
""",
    )
    (cell,) = suite.passes("--cuda-suite").report["cells"]
    assert [row["shared_bytes"] for row in cell["resources"]] == [2048, 4096]
