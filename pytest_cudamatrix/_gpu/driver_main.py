"""A child that asks the CUDA driver, since a process that has called cuInit can't fork."""

from __future__ import annotations

import ctypes
import uuid
from typing import Any

from .._os.rpc_child import answer_calls

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


class _Refused(Exception):
    pass


def _call(cuda: ctypes.CDLL, name: str, *arguments: Any) -> None:
    if status := getattr(cuda, name)(*arguments):
        raise _Refused(name, status)


def _integer(cuda: ctypes.CDLL, name: str, *arguments: int) -> int:
    value = ctypes.c_int()
    _call(cuda, name, ctypes.byref(value), *arguments)
    return value.value


def _gpu(cuda: ctypes.CDLL, index: int) -> dict[str, Any]:
    device = _integer(cuda, "cuDeviceGet", index)
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    _call(cuda, "cuDeviceGetName", name, len(name), device)
    # Only the second form tells the parts of a partitioned GPU apart.
    newer = hasattr(cuda, "cuDeviceGetUuid_v2")
    _call(cuda, "cuDeviceGetUuid_v2" if newer else "cuDeviceGetUuid", identity, device)
    major = _integer(cuda, "cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
    minor = _integer(cuda, "cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
    return {
        "index": index,
        "name": name.value.decode(errors="replace"),
        "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}",
        "arch": f"{major}{minor}",
    }


def _error_name(cuda: ctypes.CDLL, status: int) -> str:
    name = ctypes.c_char_p()
    if hasattr(cuda, "cuGetErrorName"):
        cuda.cuGetErrorName(status, ctypes.byref(name))
    return (name.value or b"").decode(errors="replace")


def _ask(library: str) -> dict[str, Any]:
    cuda = ctypes.CDLL(library)
    version = ctypes.c_int()
    if hasattr(cuda, "cuDriverGetVersion"):
        cuda.cuDriverGetVersion(ctypes.byref(version))
    answer: dict[str, Any] = {"version": version.value, "gpus": [], "status": 0}
    try:
        _call(cuda, "cuInit", 0)
        answer["gpus"] = [_gpu(cuda, i) for i in range(_integer(cuda, "cuDeviceGetCount"))]
    except _Refused as refusal:
        call, status = refusal.args
        answer |= {"call": call, "status": status, "error": _error_name(cuda, status)}
    return answer


def main(descriptor: int) -> None:
    answer_calls(descriptor, _ask)
