"""A line on which clang compiles CUDA, fitted to a cell. It gains no code path."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._binary.verdict import images_verdict
from .._cmdline.clang import for_clang
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._os import process
from .._toolkit.clang import toolkit_flags
from .nvcc_line import Fitted
from .target import Target
from .tool_call import Invocation

_ARCH = re.compile(r"--(?:no-)?(?:offload|cuda-gpu)-arch=.*")
# The images of the line that the driver would give fatbinary, in its old and its new syntax.
_PACKED = re.compile(r'"--image3?=(?:profile=|kind=)(sm|compute|elf|ptx)(?:_|,sm=)(\w+)')
_NO_CODE = frozenset({"-E", "-M", "-MM", "-fsyntax-only", "-###", "--cuda-host-only"})


def compiles_cuda(arguments: Sequence[str]) -> bool:
    pairs = itertools.pairwise(["", *arguments])
    return any(
        pair == ("-x", "cuda")
        or pair[1] == "-xcuda"
        or (pair[1].endswith(".cu") and pair[0] != "-o")
        for pair in pairs
    )


def fitted_for_clang(call: Invocation, line: Fitted, target: Target) -> Fitted:
    """`line` has what can be told of any compiler's."""
    assert target.toolkit is not None
    native = [f"--offload-arch={arch.sm}" for arch in target.as_list or [target.arch]]
    words = [w for a in line.arguments for w in (native if a == "--offload-arch=native" else [a])]
    if any(word.endswith("CMakeCUDACompilerId.cu") for word in words):
        # Most releases of CMake try clang out on sm_52 and older, which CUDA 13 has dropped.
        words = [*itertools.filterfalse(_ARCH.fullmatch, words), native[0]]
    words = [*toolkit_flags(target.toolkit), *for_clang(target.flags), *words]
    words += for_clang(target.cell_flags)
    sources = tuple(s for s in line.sources if not s.endswith((".d", ".o", ".a", ".so", ".h")))
    output = line.output or (Path(call.cwd, f"{Path(sources[0]).stem}.o") if sources else None)
    line = Fitted(tuple(words), output=output, sources=sources * _NO_CODE.isdisjoint(words))
    line = replace(line, is_for_each_source="-c" in words and "-o" not in words)
    if target.as_list or not line.sources:
        return line
    images = _images(call, words)
    verdict = images_verdict(images, target.gpu)
    if not (verdict.loads and verdict.arch):
        return line
    words = [*itertools.filterfalse(_ARCH.fullmatch, words), f"--offload-arch={verdict.arch.sm}"]
    line, ptx = replace(line, arguments=tuple(words)), Image("ptx", verdict.arch)
    if ptx in images or target.is_present or not (target.present or target.built_for):
        return line
    # The stand-in driver assembles it for the present GPU.
    return replace(line, retargeted=(verdict.arch, ptx), retargeting_flag="--cuda-include-ptx=all")


def _images(call: Invocation, words: Sequence[str]) -> list[Image]:
    """Whether PTX is included by default depends on the version, so the driver is asked."""
    done = process.run([call.argv[0], *words, "-###"], timeout=60, cwd=Path(call.cwd), env=call.env)
    found = _PACKED.findall(done.output)
    return [Image("sass" if kind in ("sm", "elf") else "ptx", Arch(arch)) for kind, arch in found]
