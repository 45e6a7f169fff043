"""Errors that lie in a tool's own headers, for which the user's source is not to blame."""

from __future__ import annotations

from ..rule import Rule

_ERROR = r"[^\s:(]*(?:\(\d+\)|:\d+(?::\d+)?) ?: (?:fatal |catastrophic )?error"
# A template's errors are its caller's, wherever they are reported.
_OF_THE_CALLER = r"static.assert|instantiation|#error|cannot open|could not open"

RULES = (
    Rule(
        "toolkit-mismatch",
        'cupy/_core/include/cupy/_cccl/storage.h(9): error: incomplete type "__nv_fp8_e8m0"',
        rf"""
        cupy[/\\]_core[/\\]include[/\\]{_ERROR}.{{0,80}}(?:'_*(?:nv|cu)|'__half)
        cupy[/\\]_core[/\\]include[/\\]cupy[/\\]_cccl[/\\]{_ERROR}: (?:incomplete|identifier|name)
        """,
        "a header of CuPy's own fails, so NVRTC and the CUDA headers that it read are of "
        "different versions",
        "give it the headers of NVRTC's version: install the nvidia-cuda-runtime wheel that "
        "matches nvidia-cuda-nvrtc, or point CUDA_PATH at that toolkit or unset it; "
        "cupy.show_config() shows both",
        unless=_OF_THE_CALLER,
    ),
    Rule(
        "toolkit-mismatch",
        "include/__clang_cuda_texture_intrinsics.h:696:13: error: no template named 'texture'",
        rf"__clang_cuda_{_ERROR}",
        "a header of clang's own fails, so this clang can't read this CUDA toolkit",
        "use a newer clang, or an older toolkit (--cuda-path)",
        unless=rf"{_OF_THE_CALLER}|curand_mtgp32|'(?:cuda|cuda_runtime|c[a-z]+)(?:\.h)?' file not",
    ),
    Rule(
        "host-compiler-unsupported",
        "yvals_core.h(531): fatal error C1189: #error: STL1002: Unexpected compiler version, "
        "expected CUDA 12.4 or newer",
        r"stl1002.{0,60}expected cuda (?P<version>\d+\.\d+)",
        "this MSVC's standard library needs CUDA {version} or newer",
        "use a newer toolkit, or an older MSVC toolset (`vcvarsall x64 -vcvars_ver=<version>`); "
        "-D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH turns the check off",
    ),
    Rule(
        "host-header-incompatible",
        "torch/csrc/dynamo/compiled_autograd.h(1143): error C2872: 'std': ambiguous symbol",
        r"torch[/\\]csrc[/\\]dynamo[/\\]\S+ ?: error c2872",
        "MSVC refuses what nvcc has made of a header of PyTorch's own",
        "add -DUSE_CUDA to nvcc's flags, under which PyTorch leaves that code out on Windows; or "
        "include only the headers that the .cu file needs, in place of torch/extension.h",
    ),
    Rule(
        "host-header-incompatible",
        "tmpxft_1_blur.cudafe1.cpp\nsite-packages/lib/include/a.h(9): error C2059: syntax error",
        r"site-packages[/\\]\S+[/\\]include[/\\]\S+ ?: error (?P<number>c[23]\d{3})",
        "MSVC refuses what nvcc has made of a package's header ({number})",
        "keep that header out of .cu files, or use the MSVC toolset and the CUDA version with "
        "which the package was built; some headers need -Xcompiler=/Zc:preprocessor or "
        "-Xcompiler=/permissive-",
        near=r"cudafe1|tmpxft",
        unless=_OF_THE_CALLER,
    ),
)
