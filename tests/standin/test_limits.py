"""The table of limits, the names of GPUs, and occupancy."""

import ctypes
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_cudamatrix._base.errors import InputError
from pytest_cudamatrix._cli.main import main
from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._cuda.arch_syntax import parse_explicit
from pytest_cudamatrix._cuda.limits import LIMITS, limits_of, reserved_shared
from pytest_cudamatrix._cuda.occupancy import Footprint, blocks_per_sm, most_threads
from pytest_cudamatrix._cuda.products import PRODUCTS, product_named

# From NVIDIA's tables: a block's and an SM's shared memory in KiB, the reserved bytes, an SM's
# warps and blocks, a block's registers in K, and whether there are clusters.
PUBLISHED = {
    (50, 60): (48, 64, 0, 64, 32, 64, False),
    (52, 61): (48, 96, 0, 64, 32, 64, False),
    (53, 62): (48, 64, 0, 64, 32, 32, False),
    (70, 72): (96, 96, 0, 64, 32, 64, False),
    (75,): (64, 64, 0, 32, 16, 64, False),
    (80,): (163, 164, 1024, 64, 32, 64, False),
    (86, 88): (99, 100, 1024, 48, 16, 64, False),
    (87,): (163, 164, 1024, 48, 16, 64, False),
    (89,): (99, 100, 1024, 48, 24, 64, False),
    (90, 100, 103): (227, 228, 1024, 64, 32, 64, True),
    (101, 110): (227, 228, 1024, 48, 24, 64, True),
    (107,): (227, 228, 1024, 32, 16, 64, True),
    (120, 121): (99, 100, 1024, 48, 24, 64, True),
}
# The architecture, the SMs, and the MiB that one such card reported.
CARDS = {
    "V100": ("70", 80, 16151),
    "T4": ("75", 40, 14930),
    "A100": ("80", 108, 40339),
    "A10": ("86", 72, 22516),
    "RTX3090": ("86", 82, 24268),
    "Orin": ("87", 16, 30623),
    "OrinNX": ("87", 8, 15388),
    "Orin8GB": ("87", 8, 7623),
    "L4": ("89", 58, 22518),
    "L40S": ("89", 142, 45589),
    "RTX4090": ("89", 128, 24563),
    "H100": ("90", 132, 81007),
    "B200": ("100", 148, 182631),
    "RTX5090": ("120", 170, 32199),
}


def test_the_table_has_the_published_figures():
    assert {
        number: (
            gpu.shared_per_block / 1024,
            gpu.shared_per_sm / 1024,
            reserved_shared(gpu),
            gpu.threads_per_sm / 32,
            gpu.blocks_per_sm,
            gpu.registers_per_block / 1024,
            gpu.clusters,
        )
        for number, gpu in LIMITS.items()
    } == {number: row for numbers, row in PUBLISHED.items() for number in numbers}


def test_every_target_of_every_toolkit_has_limits(toolkits):
    assert not [arch for toolkit in toolkits for arch in toolkit.archs if not limits_of(arch)]
    assert limits_of(Arch("90a")) == limits_of(Arch("90"))


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *((name.lower(), name) for name in CARDS),
        ("Tesla T4", "T4"),
        ("NVIDIA GeForce RTX 4090", "RTX4090"),
        ("rtx-4090", "RTX4090"),
        ("RTX_3090", "RTX3090"),
        ("Jetson AGX Orin", "Orin"),
        ("Jetson Orin NX", "OrinNX"),
        ("orin 8 GB", "Orin8GB"),
        ("NVIDIA GeForce RTX 2080 Ti", "RTX2080Ti"),
        ("RTX A6000", "A6000"),
        ("NVIDIA A100-SXM4-80GB", "A100-80GB"),
        ("A100:80GB", "A100-80GB"),
    ],
)
def test_spellings_of_a_name(typed, name):
    assert product_named(typed) is PRODUCTS[name]
    assert list(parse_explicit(typed)) == [PRODUCTS[name].arch]


def test_names_and_numbers_make_one_list():
    archs = parse_explicit("rtx 4090, Tesla T4 90a")
    assert (list(archs.sass), archs) == (["75", "89", "90a"], parse_explicit("T4,RTX4090,90a"))


@pytest.mark.parametrize(
    ("typed", "label", "gibibytes"),
    [
        ("86:8GB", "sm86_8gb", 8),
        ("sm_86: 8 gb", "sm86_8gb", 8),
        ("RTX 4090:12GB", "rtx4090_12gb", 12),
    ],
)
def test_a_gpu_with_so_much_memory(typed, label, gibibytes):
    product = product_named(typed)
    assert (product.label, product.memory) == (label, gibibytes << 30)
    assert product_named(product.name) == product and list(parse_explicit(typed)) == [product.arch]


def test_each_card_is_found_by_the_drivers_name_and_has_limits():
    for product in PRODUCTS.values():
        assert product_named(product.title).title == product.title
        assert product_named(product.name) is product and limits_of(product.arch)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [("A1000", "names are A100"), ("RTX 4085", "names are RTX4080"), ("86:8", "as in 86:8GB")],
)
def test_a_similar_name_is_not_taken_for_a_known_one(typed, advice):
    with pytest.raises(InputError, match=advice):
        parse_explicit(typed)


def test_the_command_lists_the_gpus(capsys):
    assert main(["archs", "--gpus", "--json"]) == 0
    gpus = json.loads(capsys.readouterr().out)["gpus"]
    listed = {g["name"]: (g["arch"], g["sm_count"], g["memory"] / 2**20) for g in gpus}
    assert listed.items() >= CARDS.items()
    assert main(["archs", "--gpus"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["T4", "75", "40", "14930", "64", "1024", "no"] in rows
    assert main(["archs", "--gpus", "80"]) == 2


CALCULATOR = """
#include <cuda_occupancy.h>
extern "C" int blocks(const long* v) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = v[0] / 10, gpu.computeMinor = v[0] % 10;
    gpu.maxThreadsPerBlock = 1024, gpu.regsPerMultiprocessor = 65536, gpu.warpSize = 32;
    gpu.sharedMemPerBlock = 48 << 10, gpu.numSms = 1;
    gpu.maxThreadsPerMultiprocessor = v[1], gpu.regsPerBlock = v[2];
    gpu.sharedMemPerMultiprocessor = v[3], gpu.sharedMemPerBlockOptin = v[4];
    gpu.reservedSharedMemPerBlock = v[5];
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = v[6], kernel.sharedSizeBytes = v[7];
    kernel.numBlockBarriers = v[8];
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = v[4] - v[7];
    cudaOccDeviceState state;
    state.carveoutConfig = v[9];
    cudaOccResult result;
    int error = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, v[10], v[11]);
    return error ? -error : result.activeBlocksPerMultiprocessor;
}
"""  # noqa: E501


@pytest.fixture(scope="module")
def headers(toolkits):
    """For each GPU, the include folders of the newest toolkit that targets it."""
    return {LIMITS[arch.number]: t.include_dirs for t in toolkits for arch in t.archs}


@pytest.fixture(scope="module")
def calculated(headers, tmp_path_factory):
    """What cuda_occupancy.h says."""
    libraries = {}
    for folders in set(headers.values()):
        path = tmp_path_factory.mktemp("occupancy") / "calculator.so"
        line = ["g++", "-shared", "-fPIC", *(f"-I{f}" for f in folders), "-xc++", "-", "-o", path]
        subprocess.run(line, input=CALCULATOR, text=True, check=True)
        libraries[folders] = ctypes.CDLL(str(path))

    def blocks(gpu, kernel, threads, shared):
        values = (
            *(gpu.arch.number, gpu.threads_per_sm, gpu.registers_per_block, gpu.shared_per_sm),
            *(gpu.shared_per_block, reserved_shared(gpu), kernel.registers, kernel.shared_bytes),
            *(kernel.barriers, kernel.carveout, threads, shared),
        )
        return libraries[headers[gpu]].blocks((ctypes.c_long * len(values))(*values))

    return blocks


KERNELS = st.builds(
    Footprint,
    registers=st.integers(1, 40) | st.integers(1, 255),
    shared_bytes=st.just(0) | st.integers(0, 48 << 10),
    barriers=st.integers(0, 1) | st.integers(0, 16),
    carveout=st.just(-1) | st.integers(0, 100),
)


@settings(max_examples=300)
@given(
    kernel=KERNELS,
    threads=st.integers(1, 128) | st.integers(1, 1056),
    shared=st.integers(0, 9000) | st.integers(0, 240_000),
)
def test_occupancy_is_that_of_nvidias_calculator(calculated, headers, kernel, threads, shared):
    ours = {str(gpu): blocks_per_sm(gpu, kernel, threads, shared) for gpu in headers}
    assert ours == {str(gpu): calculated(gpu, kernel, threads, shared) for gpu in headers}


def test_the_largest_block_is_the_last_that_the_calculator_fits(calculated):
    for registers in range(1, 256):
        gpu, kernel = LIMITS[80], Footprint(registers)
        most = most_threads(gpu, kernel)
        assert calculated(gpu, kernel, most, 0) > 0 == calculated(gpu, kernel, most + 1, 0)
