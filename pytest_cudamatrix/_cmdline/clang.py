"""nvcc's options as clang spells them, so that one set of flags serves both compilers."""

from __future__ import annotations

from collections.abc import Sequence

from .parse import Option, list_items, split_options

_PTXAS = "-Xcuda-ptxas"
# By an option's name, or by its name and value.
_SPELLINGS = {
    "-G": "-g -O0 --cuda-noopt-device-debug",
    "-lineinfo": "-gline-tables-only",
    "-use_fast_math": "-ffast-math -fgpu-flush-denormals-to-zero",
    "-ftz=true": "-fgpu-flush-denormals-to-zero",
    "-ftz=false": "-fno-gpu-flush-denormals-to-zero",
    "-fmad=true": "-ffp-contract=fast",
    "-fmad=false": f"-ffp-contract=off {_PTXAS} --fmad=false",
    "-rdc=true": "-fgpu-rdc",
    "-rdc=false": "-fno-gpu-rdc",
    "-default-stream=per-thread": "-DCUDA_API_PER_THREAD_DEFAULT_STREAM",
    "-Werror=all-warnings": "-Werror",
    "-x=cu": "-x cuda",
    # clang always does these.
    **dict.fromkeys(("-extended-lambda", "-expt-extended-lambda", "-expt-relaxed-constexpr"), ""),
    "-default-stream=legacy": "",
}
# Each item of their lists is passed on, after these words.
_PASSED_ON = {"-Xptxas": [_PTXAS], "-Xlinker": ["-Xlinker"], "-Xcompiler": []}


def for_clang(flags: Sequence[str]) -> list[str]:
    """Any other flag stays as it is, and is clang's to take or to refuse."""
    return [word for option in split_options(flags) for word in _spelled(option)]


def _spelled(option: Option) -> Sequence[str]:
    name, value = option.name, option.value or ""
    for key in (f"{name}={value}", name):
        if key in _SPELLINGS:
            return _SPELLINGS[key].split()
    if name in _PASSED_ON:
        items = (part for item in list_items(value) for part in item.split())
        return [word for item in items for word in (*_PASSED_ON[name], item)]
    if name == "-include":
        return name, value
    if name == "-maxrregcount":
        return _PTXAS, f"--maxrregcount={value}"
    return [f"-std={value}"] if name == "-std" else option.tokens
