"""A child that asks an NVRTC library about itself, since one process holds one NVRTC."""

from __future__ import annotations

import ctypes

from ..._os.rpc_child import answer_calls

_INVALID_OPTION = 5


def _accepts(nvrtc: ctypes.CDLL, arch: str) -> bool:
    """Whether an architecture is a valid option, which NVRTC checks before it compiles."""
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"#error\n", b"probe.cu", 0, None, None)
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture=compute_{arch}".encode())
    status = nvrtc.nvrtcCompileProgram(program, 1, options)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return bool(status != _INVALID_OPTION)


def _archs(nvrtc: ctypes.CDLL) -> list[str]:
    if not hasattr(nvrtc, "nvrtcGetSupportedArchs"):  # Before 11.2.
        return []
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    numbers = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(numbers)
    # The list leaves out the `a` forms, which start at 90, and the `f` forms, at 100.
    forms = [f"{n}{s}" for n in numbers for s, first in (("a", 90), ("f", 100)) if n >= first]
    return [*map(str, numbers), *(form for form in forms if _accepts(nvrtc, form))]


def _described(library: str) -> dict[str, object]:
    nvrtc = ctypes.CDLL(library)
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return {"version": f"{major.value}.{minor.value}", "archs": _archs(nvrtc)}


def main(descriptor: int) -> None:
    answer_calls(descriptor, _described)
