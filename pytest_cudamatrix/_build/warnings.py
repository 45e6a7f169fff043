"""What a build that succeeded takes of a GPU, and what is amiss with it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._binary.demangle import demangle
from .._binary.model import Kernel
from .._binary.usage import resources_of
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._cuda.resources import Resources
from .ptxas_log import spills
from .trials import Trials

Kernels = Mapping[Image, Sequence[Kernel]]
ByCodePath = Mapping[Arch, Sequence[Kernel]]

_IGNORED_LIMIT = re.compile(
    r"^(?:ptxas|nvlink) .*?warning *: *"
    r"(.*(?:out of range|ignored|[Tt]oo big|adjusting per thread register).*)",
    re.M,
)


def kernel_resources(kernels: Kernels, usage: str) -> tuple[Resources, ...]:
    """`usage` is what `ptxas -v` said."""
    spilled = spills(usage)
    return tuple(
        resources_of(kernel, image.arch, spilled.get((kernel.name, image.arch)))
        for image, found in kernels.items()
        for kernel in (found if image.kind == "sass" else ())
    )


def warnings_about(
    kernels: Kernels,
    from_ptx: ByCodePath,
    log: str,
    may_be_host_code: Sequence[Path] | None,
    trials: Trials | None,
) -> tuple[Diagnosis, ...]:
    """`may_be_host_code` has the sources of an object or a program, which need hold no kernel."""
    return (*_hollow_kernels(kernels, from_ptx, may_be_host_code, trials), *_ignored_limits(log))


def _ignored_limits(log: str) -> tuple[Diagnosis, ...]:
    """ptxas only warns of launch bounds or a register limit that it can't meet, and drops them."""
    lines = tuple(dict.fromkeys(match[0][:300] for match in _IGNORED_LIMIT.finditer(log)))
    summary = "ptxas ignored launch bounds or a register limit that this architecture can't meet"
    fix = "keep threads times blocks within one SM, under `#if __CUDA_ARCH__` where GPUs differ"
    return (Diagnosis("resource-limit", summary, lines[:5], fix),) if lines else ()


def _hollow_kernels(
    kernels: Kernels,
    from_ptx: ByCodePath,
    may_be_host_code: Sequence[Path] | None,
    trials: Trials | None,
) -> tuple[Diagnosis, ...]:
    """Those that are absent or empty on one architecture, and do something on another."""
    by_arch: dict[str, dict[str, Kernel]] = {}
    for image, found in sorted(kernels.items(), key=lambda item: item[0].kind):
        # CUB launches an empty kernel to learn which PTX version it runs as.
        by_arch[image.arch] = {k.name: k for k in found if "EmptyKernel" not in k.name}
    everywhere = {name for found in by_arch.values() for name in found}
    if not everywhere:
        if not by_arch or _is_meant_for_the_host(may_be_host_code):
            return ()
        summary = f"the build holds no kernel for sm_{', sm_'.join(by_arch)}"
        fix = "instantiate templates, as with kernels=['scale<float>'], and check the #if guards"
        return (Diagnosis("hollow-image", summary, (), fix),)
    # Machine code hides what a call does, so only PTX shows a kernel that just complains.
    empty = {
        arch: {k.name for k in (*named.values(), *from_ptx.get(Arch(arch), ())) if k.empty}
        for arch, named in by_arch.items()
    }
    no_ops = everywhere.intersection(*empty.values())
    no_ops = trials.empty_everywhere(no_ops, by_arch) if trials and no_ops else set()
    warnings = []
    for arch, named in by_arch.items():
        hollow = sorted(n for n in everywhere - no_ops if n not in named or n in empty[arch])
        if hollow:
            shown = [
                f"{demangle(name)[:200]} is {'empty' if name in named else 'absent'}"
                for name in hollow[:5]
            ]
            summary = f"{len(hollow)} of {len(everywhere)} kernels are absent or empty on sm_{arch}"
            fix = "add a path for this architecture, or narrow the test with cuda_matrix(archs=)"
            warnings.append(Diagnosis("hollow-image", summary, tuple(shown), fix))
    return tuple(warnings)


def _is_meant_for_the_host(sources: Sequence[Path] | None) -> bool:
    """A project's `.cu` file may hold just host code, or just device functions."""
    texts = (source.read_bytes() for source in sources or ())
    mentions_kernels = any(b"__global__" in text or b"<<<" in text for text in texts)
    return sources is not None and not mentions_kernels
