"""For a process inside a cell that runs many tests: what the stand-ins saw of each."""

from __future__ import annotations

import ctypes
import os
import pickle
from pathlib import Path

from . import tool_main
from .libraries import DRIVER_SONAME
from .line import Line
from .trace import Trace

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


class Boundary:
    def __init__(self) -> None:
        self._folder = Path(os.environ[tool_main.VARIABLE])
        driver = self._folder / DRIVER_SONAME
        self._driver = ctypes.CDLL(str(driver)) if driver.exists() else None
        self._lines: dict[int, Line] = {}

    def fault(self) -> str:
        """Waits for the kernels that are still running. Says how one has faulted, if one has."""
        return _FAULTS.get(self._driver.cudamatrix_wait(), "") if self._driver else ""

    def take(self) -> Trace:
        """All that was seen since the last time."""
        # Neither a fork, nor a question that a timeout has cut short, may share a line.
        line = self._lines.pop(os.getpid(), None) or Line(self._folder)
        *_, seen = line.ask("take")
        self._lines[os.getpid()] = line
        if self._driver and seen:
            self._driver.cudamatrix_next_test()
        return pickle.loads(seen) if seen else Trace()

    def close(self) -> None:
        while self._lines:
            self._lines.popitem()[1].close()
