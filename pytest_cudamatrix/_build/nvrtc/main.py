"""The process that holds one NVRTC library. Two versions can't safely share a process."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._os.rpc_child import answer_calls


def main(descriptor: int) -> None:
    answer_calls(descriptor, _answer)


def _answer(message: tuple[str, dict[str, Any]] | None) -> object:
    if message is None:
        return os.getpgrp()
    path, job = message
    try:
        library = _load(Path(path))
    except OSError as error:
        return {"status": 1, "log": f"nvrtc: error: {error}"}
    return _compile(library, **job)


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    # NVRTC opens its builtins by bare name, which succeeds if they are loaded already.
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(path))


def _strings(texts: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(
        *(text.encode(errors="surrogateescape") for text in texts)
    )


def _compile(
    nvrtc: ctypes.CDLL,
    *,
    folder: str,
    name: str,
    source: bytes,
    options: list[str],
    kernels: list[str],
    trace: str,
    heap: int = 0,
) -> dict[str, Any]:
    if heap:
        nvrtc.nvrtcSetPCHHeapSize(ctypes.c_size_t(heap))
    os.chdir(folder)
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source,
        os.fsencode(name),
        0,
        None,
        None,
    )
    if status:
        return {"status": status, "log": f"nvrtc: error: nvrtcCreateProgram failed with {status}"}
    for kernel in kernels:
        nvrtc.nvrtcAddNameExpression(program, kernel.encode())
    trace_to = getattr(ctypes.CDLL(None), "cudamatrix_trace", None)
    if trace_to:
        trace_to(os.fsencode(trace), os.getcwdb())
    status = nvrtc.nvrtcCompileProgram(program, len(options), _strings(options))
    if trace_to:
        trace_to(None, None)
    log = _fetch(nvrtc, program, "ProgramLog").replace(b"\0", b"").decode(errors="replace")
    answer: dict[str, Any] = {"status": status, "log": log, "names": {}, "traced": bool(trace_to)}
    if not status:
        answer["ptx"] = _fetch(nvrtc, program, "PTX").rstrip(b"\0")
        answer["cubin"] = _fetch(nvrtc, program, "CUBIN")
        answer["lto"] = _fetch(nvrtc, program, "LTOIR")
        for kernel in kernels:
            symbol = ctypes.c_char_p()
            nvrtc.nvrtcGetLoweredName(program, kernel.encode(), ctypes.byref(symbol))
            answer["names"][kernel] = (symbol.value or b"").decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return answer


def _fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    measure = getattr(nvrtc, f"nvrtcGet{what}Size", None)
    if measure is None or measure(program, ctypes.byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw
