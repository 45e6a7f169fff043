"""The process that loads and launches kernels. A kernel fault makes it useless."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from .._os.rpc_child import answer_calls

# From cuda.h.
_JIT_LOG_OPTIONS = (3, 4, 5, 6, 12)  # Info buffer and size, error buffer and size, verbose.
_MAX_DYNAMIC_SHARED = 8
_ATTRIBUTE_COOPERATIVE, _ATTRIBUTE_CLUSTER = 2, 4
_UNASKED_SHARED_LIMIT = 48 << 10


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint64), ("value", ctypes.c_uint * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("shape", ctypes.c_uint * 7),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("count", ctypes.c_uint),
    )


def main(descriptor: int) -> None:
    device: Any
    try:
        device = _Device()
    except Exception as error:
        device = error
    # After a fault CuPy prints a traceback for each buffer that it can no longer free.
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (open until the process ends)

    def answer(message: tuple[str, dict[str, Any]]) -> tuple[str, Any]:
        method, arguments = message
        if isinstance(device, Exception):
            return "broken", f"{type(device).__name__}: {device}"
        try:
            return "ok", getattr(device, method)(**arguments)
        except Exception as error:
            return "error", str(error) or type(error).__name__
        finally:
            ctypes.CDLL(None).fflush(None)  # What kernels print goes through C's stdio.

    answer_calls(descriptor, answer)


class _Device:
    """CuPy loads, allocates and launches. The driver is called directly for what CuPy lacks."""

    def __init__(self) -> None:
        import cupy

        self._cuda, self._driver = cupy.cuda, cupy.cuda.driver
        self._libcuda = ctypes.CDLL("libcuda.so.1")
        self._cuda.runtime.free(0)
        self._modules: dict[int, int] = {}
        self._buffers: dict[int, Any] = {}

    def ready(self) -> None:
        pass

    def release(self) -> None:
        self._buffers.clear()
        while self._modules:
            self._driver.moduleUnload(self._modules.popitem()[1])

    def load(self, module: int, image: bytes, want_log: bool) -> str:
        image += b"\0"
        try:
            self._modules[module] = self._driver.moduleLoadData(image)
        except self._driver.CUDADriverError as error:
            raise RuntimeError(f"{error}\n{self._jit_log(image)}") from None
        return self._jit_log(image) if want_log else ""

    def _jit_log(self, image: bytes) -> str:
        info, errors = (ctypes.create_string_buffer(1 << 16) for _ in range(2))
        values = (ctypes.addressof(info), len(info), ctypes.addressof(errors), len(errors), 1)
        module = ctypes.c_void_p()
        options = (ctypes.c_int * 5)(*_JIT_LOG_OPTIONS)
        load = self._libcuda.cuModuleLoadDataEx
        if not load(ctypes.byref(module), image, 5, options, (ctypes.c_void_p * 5)(*values)):
            self._driver.moduleUnload(module.value)
        return (errors.value + info.value).decode(errors="replace")

    def _symbol(self, module: int, name: str) -> tuple[int, int]:
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        handle = ctypes.c_void_p(self._modules[module])
        find = self._libcuda.cuModuleGetGlobal_v2
        self._driver.check_status(
            find(ctypes.byref(address), ctypes.byref(size), handle, name.encode())
        )
        return address.value, size.value

    def write_symbol(self, module: int, name: str, data: bytes) -> int:
        """The symbol's size. Nothing is written unless `data` has just that size."""
        address, size = self._symbol(module, name)
        if size == len(data):
            self._upload(address, data)
        return size

    def read_symbol(self, module: int, name: str) -> bytes:
        return self._download(*self._symbol(module, name))

    def write_buffer(self, buffer: int, data: bytes) -> None:
        # Straight from the driver: a pool's slack would hide an overrun from compute-sanitizer.
        self._buffers[buffer] = self._cuda.Memory(max(len(data), 1))
        self._upload(self._buffers[buffer].ptr, data)

    def read_buffer(self, buffer: int, size: int) -> bytes:
        return self._download(self._buffers[buffer].ptr, size)

    def _upload(self, address: int, data: bytes) -> None:
        runtime = self._cuda.runtime
        source = ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value
        runtime.memcpy(address, source, len(data), runtime.memcpyHostToDevice)

    def _download(self, address: int, size: int) -> bytes:
        runtime, target = self._cuda.runtime, ctypes.create_string_buffer(size)
        runtime.memcpy(ctypes.addressof(target), address, size, runtime.memcpyDeviceToHost)
        return target.raw

    def launch(
        self,
        module: int,
        kernel: str,
        shape: tuple[int, ...],
        cluster: tuple[int, ...] | None,
        cooperative: bool,
        values: list[bytes | int],
        arrays: dict[int, bytes],
    ) -> dict[int, bytes]:
        """`shape` is grid, block and shared bytes. An integer in `values` names a buffer."""
        for buffer, data in arrays.items():
            self.write_buffer(buffer, data)
        raw = (v if isinstance(v, bytes) else self._address(v) for v in values)
        storage = [ctypes.create_string_buffer(value, len(value)) for value in raw]
        pointers = (ctypes.c_void_p * len(storage))(*map(ctypes.addressof, storage))
        function = self._driver.moduleGetFunction(self._modules[module], kernel)
        static = self._driver.funcGetAttribute(1, function)
        if shape[6] + static > _UNASKED_SHARED_LIMIT:
            self._driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED, shape[6])
        if cluster:
            self._launch_cluster(function, shape, cluster, cooperative, pointers)
        elif cooperative:
            self._driver.launchCooperativeKernel(function, *shape, 0, ctypes.addressof(pointers))
        else:
            self._driver.launchKernel(function, *shape, 0, ctypes.addressof(pointers), 0)
        self._driver.check_status(self._libcuda.cuCtxSynchronize())
        results = {buffer: self.read_buffer(buffer, len(data)) for buffer, data in arrays.items()}
        for buffer in arrays:
            del self._buffers[buffer]
        return results

    def _address(self, buffer: int) -> bytes:
        return bytes(ctypes.c_uint64(self._buffers[buffer].ptr))

    def _launch_cluster(
        self,
        function: int,
        shape: tuple[int, ...],
        cluster: tuple[int, ...],
        cooperative: bool,
        pointers: Any,
    ) -> None:
        attributes = (_Attribute * 2)(
            _Attribute(_ATTRIBUTE_CLUSTER, cluster),
            _Attribute(_ATTRIBUTE_COOPERATIVE, (int(cooperative),)),
        )
        config = _LaunchConfig(shape, None, attributes, 2)
        launch = self._libcuda.cuLaunchKernelEx
        self._driver.check_status(
            launch(ctypes.byref(config), ctypes.c_void_p(function), pointers, None)
        )
