"""Which GPU is stood in for, by which, and with what toolkit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from .._base.status import Via
from .._cuda.arch import Arch, same_gpu
from .._cuda.arch_list import ArchList
from .._cuda.gpu import Gpu
from .._cuda.limits import Limits, limits_of
from .._cuda.products import Product
from .._cuda.refusals import Launch, refusal_of
from .._cuda.releases import RELEASES
from .._cuda.resources import Resources
from .._toolkit.probe.host import HostCompiler
from .._toolkit.toolkit import Toolkit


@dataclass(frozen=True)
class Target:
    arch: Arch
    product: Product | None
    present: Gpu | None
    toolkit: Toolkit | None
    # Kernels from another toolkit prove nothing.
    demands_toolkit: bool = True
    # The program holds only this code path, assembled for the present GPU.
    retargeted: Arch | None = None
    # What its kernels take in the cell's own build.
    resources: tuple[Resources, ...] = ()
    # The cell's list, where nvcc's lines are to be left whole.
    as_list: ArchList | None = None
    # What nvcc's lines gain, unless they set it themselves.
    flags: tuple[str, ...] = ()
    # From --cuda-flags, which have the last word in every CUDA compile, and from --cuda-env.
    cell_flags: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    # If given, only nvcc's lines that have one of these sources get `cell_flags`.
    flagged_sources: tuple[str, ...] | None = None
    # The cell's CUDA compiler, where that is not nvcc.
    clang: HostCompiler | None = None
    # The PTX in its programs may have been added by us, and be no part of the project's artifact.
    adds_ptx: bool = False
    # The GPU elsewhere on which what is built here is to run.
    built_for: Gpu | None = None
    # Why the present GPU is not to be used.
    unfit: str = ""
    # Other GPUs, with their drivers, on which linked programs must load.
    promised: tuple[Gpu, ...] = ()

    def __str__(self) -> str:
        return str(self.gpu)

    @cached_property
    def gpu(self) -> Gpu:
        """A cell names no driver, so none is too old for its code."""
        name = self.product.name if self.product else ""
        return Gpu(self.arch.base, RELEASES[-1].version, name)

    @property
    def each_gpu(self) -> list[Target]:
        """One for each architecture of a whole list."""
        return [replace(self, arch=arch, product=None) for arch in self.as_list or ()] or [self]

    @property
    def as_diagnosed(self) -> Gpu | None:
        """The cell's GPU with the driver that a program really met."""
        return self.present and replace(self.gpu, driver=self.present.driver)

    @cached_property
    def limits(self) -> Limits | None:
        return limits_of(self.arch, self.product)

    @property
    def is_present(self) -> bool:
        """Whether the present GPU is of the cell's architecture, and may be used as such."""
        gpu = self.present
        return gpu is not None and same_gpu(self.arch, gpu.arch) and gpu.usable_arch == gpu.arch

    @property
    def stood_in_for(self) -> Arch | None:
        return None if self.is_present and not self.product else self.arch.base

    @property
    def why_absent(self) -> str:
        """Why nothing here can stand in for it, if that is so."""
        if self.present is None:
            return self.unfit or "there is no GPU"
        return "" if self.limits or self.is_present else f"the limits of {self} are not known"

    def proof_of(self, via: Via) -> Via:
        """An older GPU proves no more of the cell than that, whichever image it has loaded."""
        if via == "jit" and self.adds_ptx and not (self.is_present or self.as_list):
            return "retargeted"
        return via if self.present is None or self.present.runs(self.arch.base) else "retargeted"

    def shortfall_of(self, launch: Launch) -> tuple[int, str]:
        """The present GPU's error for a launch that the cell's takes, and its reason; or 0."""
        limits = self.present and self.present.usable_limits
        # Its own driver knows the registers that the kernel has there, and what it has opted in to.
        kernel = replace(launch.kernel, registers=0, max_dynamic_shared=None)
        refusal = limits and refusal_of(replace(launch, kernel=kernel), limits)
        if not (refusal and refusal.error):
            return 0, ""
        return (
            refusal.error,
            f"{self.present} can't stand in for {self}: {refusal.diagnosis.summary}",
        )

    def lacks(self, kernel: str, instructions: Sequence[str]) -> str:
        """Why a kernel can't run here."""
        named = ", ".join(instructions[:3]) + ", ..." * (len(instructions) > 3)
        return f"{kernel} uses {named}, which can't be lowered for {self.present}"
