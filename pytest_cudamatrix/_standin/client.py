"""For a process inside a cell that runs many tests: what the stand-ins saw of each."""

from __future__ import annotations

import ctypes
import os
import pickle
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._verdict.observation import KernelFault, Observation
from .connection import Connection
from .libraries import DRIVER_SONAME
from .tool_main import VARIABLE

# The errors after which a process can use its GPU no more, from cuda.h.
_FAULTS = {
    700: "an illegal memory access",
    702: "a launch timeout",
    710: "a failed assertion",
    714: "a stack error",
    715: "an illegal instruction",
    716: "a misaligned address",
    717: "an invalid address space",
    718: "an invalid program counter",
    719: "a failed launch",
}


class CellClient:
    def __init__(self) -> None:
        self._folder = Path(os.environ[VARIABLE])
        driver = self._folder / DRIVER_SONAME
        self._driver = ctypes.CDLL(str(driver)) if driver.exists() else None
        self._connections: dict[int, Connection] = {}
        # A kernel has faulted, so this process can run no more tests.
        self.has_faulted = False

    def take(self) -> Observation:
        """Waits for the kernels that are still running. Gives all since the last time."""
        fault = _FAULTS.get(self._driver.cudamatrix_wait()) if self._driver else None
        # Neither a fork, nor a question that a timeout has cut short, may share a connection.
        connection = self._connections.pop(os.getpid(), None) or Connection(self._folder)
        *_, data = connection.ask("take")
        self._connections[os.getpid()] = connection
        seen: Observation = pickle.loads(data) if data else Observation()
        if self._driver and data:
            self._driver.cudamatrix_tell_again()
        if self._driver and fault and not self.has_faulted:
            self.has_faulted, summary = True, f"a kernel of this test ended with {fault}"
            diagnosis = Diagnosis(
                "kernel-fault", summary, (), "--cuda-sanitize=memcheck names the line"
            )
            was_returned = self._driver.cudamatrix_returned_error() in _FAULTS
            seen.kernel_faults.append(KernelFault(diagnosis, was_returned))
        return seen

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
