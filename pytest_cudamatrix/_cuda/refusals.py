"""The launches that a GPU refuses, and why."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._base.diagnosis import Diagnosis
from .limits import LIMITS, PORTABLE_CLUSTER, THREADS_PER_BLOCK, Limits, limits_of
from .occupancy import Footprint, blocks_per_sm, most_threads, registers_of_block
from .products import EXAMPLES, PRODUCTS

INVALID_VALUE, OUT_OF_RESOURCES, COOPERATIVE_TOO_LARGE, INVALID_CLUSTER = 1, 701, 720, 912
NOT_SUPPORTED = 801

_LARGEST_GRID, _LARGEST_BLOCK = ((1 << 31) - 1, 65535, 65535), (1024, 1024, 64)


@dataclass(frozen=True)
class Launch:
    name: str
    kernel: Footprint
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared: int = 0
    # The blocks in a cluster, or 0.
    cluster: int = 0
    cooperative: bool = False

    @property
    def threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class Refusal:
    """`error` is the driver's, or 0 where every GPU refuses alike and so can give its own."""

    error: int
    diagnosis: Diagnosis


def refusal_of(launch: Launch, limits: Limits) -> Refusal | None:
    if everywhere := _misshapen(launch):
        return Refusal(0, everywhere)
    checks = (_clusters, _shared_memory, _cooperative, _opt_in, _registers)
    return next(filter(None, (check(launch, limits) for check in checks)), None)


def is_accepted_elsewhere(launch: Launch, limits: Limits) -> bool:
    """Whether a GPU of another architecture would accept a launch that this one refuses.

    There the program could have opted in to more shared memory, and the kernel has other registers.
    """
    if _shared_memory(launch, limits):
        launch = replace(launch, kernel=replace(launch.kernel, max_dynamic_shared=None))
    if _registers(launch, limits):
        launch = replace(launch, kernel=replace(launch.kernel, registers=0))
    named = (limits_of(product.arch, product) for product in PRODUCTS.values())
    others = filter(None, named) if launch.cooperative else LIMITS.values()
    return any(gpu.arch != limits.arch and not refusal_of(launch, gpu) for gpu in others)


def _misshapen(launch: Launch) -> Diagnosis | None:
    name, threads, bound = launch.name, launch.threads, launch.kernel.max_threads
    sizes = zip((*launch.grid, *launch.block), (*_LARGEST_GRID, *_LARGEST_BLOCK), strict=True)
    if threads > THREADS_PER_BLOCK or not all(0 < size <= most for size, most in sizes):
        summary = f"no GPU launches {name} with the grid {launch.grid} and the block {launch.block}"
        fix = (
            f"keep a block to {THREADS_PER_BLOCK} threads and within {_LARGEST_BLOCK}, "
            f"a grid within {_LARGEST_GRID}, and neither empty"
        )
        return Diagnosis("bad-arguments", summary, (), fix)
    if bound and threads > bound:
        summary = f"{name} is launched with {threads} threads, but its launch bounds allow {bound}"
        fix = f"use a block of at most {bound} threads, or raise __launch_bounds__"
        return Diagnosis("resource-limit", summary, ("this affects every GPU",), fix)
    return None


def _clusters(launch: Launch, limits: Limits) -> Refusal | None:
    if launch.cluster <= 1 or limits.clusters:
        return None
    summary = f"{launch.name} is launched in clusters of {launch.cluster}, and {limits} has none"
    fix = (
        "clusters need sm_90: launch without them where cudaDevAttrClusterLaunch is 0, "
        'or narrow the test with cuda_matrix(archs=">=90")'
    )
    evidence = (_affected(lambda other: not other.clusters),)
    return Refusal(INVALID_CLUSTER, Diagnosis("feature-needs-arch", summary, evidence, fix))


def unportable_cluster(launch: Launch) -> Diagnosis | None:
    """For a launch that has not opted in to larger clusters."""
    size = launch.cluster or launch.kernel.cluster
    blocks = math.prod(launch.grid)
    if size and (size > PORTABLE_CLUSTER or blocks % size):
        summary = f"{launch.name} is launched with {blocks} blocks in clusters of {size}"
        fix = f"use a cluster of at most {PORTABLE_CLUSTER} that divides the grid"
        return Diagnosis("bad-arguments", summary, (), fix)
    return None


def _shared_memory(launch: Launch, limits: Limits) -> Refusal | None:
    static, most = launch.kernel.shared_bytes, limits.shared_per_block
    total = static + launch.dynamic_shared
    if total <= most:
        return None
    summary = (
        f"{launch.name} asks for {total} bytes of shared memory, but {limits} allows a block {most}"
    )
    evidence = (
        f"{static} static and {launch.dynamic_shared} dynamic",
        _affected(lambda other: other.shared_per_block < total),
    )
    fix = (
        f"at most {max(most - static, 0)} dynamic bytes fit there: "
        "choose the size from the device's sharedMemPerBlockOptin"
    )
    error = COOPERATIVE_TOO_LARGE if launch.cooperative else INVALID_VALUE
    return Refusal(error, Diagnosis("resource-limit", summary, evidence, fix))


def _opt_in(launch: Launch, limits: Limits) -> Refusal | None:
    allowed = launch.kernel.max_dynamic_shared
    if allowed is None or launch.dynamic_shared <= allowed:
        return None
    summary = (
        f"{launch.name} asks for {launch.dynamic_shared} bytes of dynamic shared memory, "
        f"but has opted in to {allowed}"
    )
    fix = "first raise cudaFuncAttributeMaxDynamicSharedMemorySize with cudaFuncSetAttribute"
    return Refusal(0, Diagnosis("resource-limit", summary, ("this affects every GPU",), fix))


def _registers(launch: Launch, limits: Limits) -> Refusal | None:
    each, threads = launch.kernel.registers, launch.threads
    total, most = registers_of_block(each, threads), limits.registers_per_block
    if total <= most:
        return None
    summary = f"{launch.name} needs {total} registers for a block, but {limits} has {most}"
    evidence = (
        f"{each} registers for each of {threads} threads, rounded up as the GPU allots them",
        _affected(lambda other: other.arch.number == limits.arch.number),
    )
    fix = (
        f"a block of at most {most_threads(limits, launch.kernel)} threads fits; "
        f"or give the kernel __launch_bounds__({threads})"
    )
    error = COOPERATIVE_TOO_LARGE if launch.cooperative else OUT_OF_RESOURCES
    return Refusal(error, Diagnosis("resource-limit", summary, evidence, fix))


def _cooperative(launch: Launch, limits: Limits) -> Refusal | None:
    def each(gpu: Limits) -> int:
        return blocks_per_sm(gpu, launch.kernel, launch.threads, launch.dynamic_shared)

    def too_small(gpu: Limits) -> bool:
        return gpu.sm_count is not None and 0 < each(gpu) * gpu.sm_count < blocks

    blocks = math.prod(launch.grid)
    if launch.cooperative and limits.arch.major < 6:
        summary = f"{launch.name} is launched cooperatively, and {limits} has no such launches"
        fix = (
            "cooperative launches need sm_60: use them only where cudaDevAttrCooperativeLaunch is 1"
        )
        evidence = (_affected(lambda other: other.arch.major < 6),)
        return Refusal(NOT_SUPPORTED, Diagnosis("feature-needs-arch", summary, evidence, fix))
    if not (launch.cooperative and limits.sm_count and too_small(limits)):
        return None
    most = each(limits) * limits.sm_count
    summary = (
        f"{launch.name} is launched cooperatively with {blocks} blocks, "
        f"but {limits} holds {most} at a time"
    )
    sizes = (f"{each(limits)} on each of {limits.sm_count} SMs", _affected(too_small))
    fix = (
        f"at most {most} blocks fit there: size the grid from multiProcessorCount "
        "and cudaOccupancyMaxActiveBlocksPerMultiprocessor"
    )
    return Refusal(COOPERATIVE_TOO_LARGE, Diagnosis("resource-limit", summary, sizes, fix))


def _affected(refuses: Callable[[Limits], bool]) -> str:
    named = ((name, limits_of(product.arch, product)) for name, product in EXAMPLES.items())
    names = ", ".join(name for name, limits in named if limits and refuses(limits))
    archs = ", ".join(limits.arch for limits in LIMITS.values() if refuses(limits))
    return "this affects " + "; ".join(filter(None, (names, archs and f"sm_{archs}")))
