"""A child in which the driver assembles PTX, for a machine that has no ptxas."""

from __future__ import annotations

import ctypes

from .._os.rpc_child import answer_calls

# From cuda.h.
_ERROR_LOG, _ERROR_LOG_SIZE, _TARGET, _PTX = 5, 6, 9, 1
_SUFFIXES = {"": 0, "a": 0x10000, "f": 0x20000}


def _assemble(request: tuple[bytes, int, str, bool]) -> bytes | str:
    """The cubin, or the driver's errors. Relocatable code is only checked."""
    ptx, number, suffix, is_relocatable = request
    cuda, context, link = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    log = ctypes.create_string_buffer(1 << 24)
    options = (ctypes.c_int * 3)(_ERROR_LOG, _ERROR_LOG_SIZE, _TARGET)
    values = (ctypes.c_void_p * 3)(ctypes.addressof(log), len(log), number + _SUFFIXES[suffix])
    cubin, size = ctypes.c_void_p(), ctypes.c_size_t()
    error = (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuLinkCreate_v2(3, options, values, ctypes.byref(link))
        or cuda.cuLinkAddData_v2(
            link, _PTX, ptx, ctypes.c_size_t(len(ptx) + 1), None, 0, None, None
        )
    )
    if not (error or is_relocatable):
        error = cuda.cuLinkComplete(link, ctypes.byref(cubin), ctypes.byref(size))
    if error:
        return log.value.decode(errors="replace") or f"the driver returned {error}"
    return ctypes.string_at(cubin, size.value) if size.value else b""


def main(descriptor: int) -> None:
    answer_calls(descriptor, _assemble)
