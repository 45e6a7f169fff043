"""This machine's GPUs: which one a cell gets, and the child that runs its kernels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .._base.diagnosis import Diagnosis
from .._base.errors import LoadError, NotRun
from .._cuda.arch import sass_runs_on
from .._cuda.arch_list import ArchList, covers
from .._cuda.gpu import Gpu
from .._os.process import variables_now
from .._os.rpc import Child, ChildLost
from .driver import Driver

_START_TIMEOUT = 300


class Refused(Exception):
    """CuPy or the driver turned a call down; the message is theirs."""


def visible_only(gpu: Gpu) -> dict[str, str]:
    """The environment of a child that is to see this GPU alone."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    device = listed[gpu.index].strip() if len(listed) > gpu.index else ""
    return {**variables_now(), "CUDA_VISIBLE_DEVICES": device or str(gpu.index)}


class GpuChild:
    def __init__(self, gpu: Gpu, launcher: Sequence[str] = ()) -> None:
        # Errors come at load rather than at launch, and the driver compiles PTX anew every time.
        env = {**visible_only(gpu), "CUDA_MODULE_LOADING": "EAGER", "CUDA_CACHE_DISABLE": "1"}
        self.process = Child(f"{__package__}.launcher_main", env, launcher)
        self._ready = False

    def call(self, method: str, timeout: float, **arguments: Any) -> Any:
        """Raises Refused, or ChildLost if the child died or ran past the timeout."""
        if not self._ready:
            self._await_start()
        status, value = self.process.call((method, arguments), timeout)
        if status != "ok":
            raise Refused(value)
        return value

    def _await_start(self) -> None:
        try:
            status, said = self.process.call(("ready", {}), _START_TIMEOUT)
        except ChildLost as lost:
            status, said = "broken", lost.output or f"it ended with status {lost.returncode}"
        if status != "ok":
            self.process.close()
            from .._diagnose.explain import explain_text

            lines = tuple(line for line in said.splitlines() if line.strip())[-6:]
            fix = "run `cudamatrix doctor`; install the one CuPy wheel that fits the driver"
            unusable = Diagnosis("cupy-mismatch", "CuPy can't start on this GPU", lines, fix)
            raise LoadError(next(iter(explain_text(said)), unusable))
        self._ready = True


class Gpus:
    """`turn` differs between workers, so that they spread over equally good devices."""

    def __init__(self, driver: Driver, turn: int = 0) -> None:
        self.driver, self._turn = driver, turn
        self._children: dict[Gpu, GpuChild] = {}
        self._variables: tuple[tuple[str, str], ...] = ()

    def choose(self, archs: ArchList) -> Gpu:
        """The GPU that can prove the most. Raises NotRun if there is none."""
        gpus = self.driver.gpus
        if not gpus:
            problem = self.driver.problem
            raise NotRun(f"no GPU: {problem.summary}" if problem else "no GPU")
        ranks = {gpu: fitness(archs, gpu) for gpu in gpus}
        best = [gpu for gpu in gpus if ranks[gpu] == max(ranks.values())]
        return best[self._turn % len(best)]

    def use_variables(self, of_cell: tuple[tuple[str, str], ...]) -> None:
        """A child that was started in a cell with other variables can't serve this one."""
        if of_cell != self._variables:
            self._variables = of_cell
            self.close()

    def child(self, gpu: Gpu) -> GpuChild:
        """The GPU's child, started now if it has none that lives."""
        if gpu not in self._children or not self._children[gpu].process.alive:
            if gpu in self._children:
                self._children[gpu].process.close()
            self._children[gpu] = GpuChild(gpu)
        return self._children[gpu]

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].process.close()


def fitness(archs: ArchList, gpu: Gpu) -> int:
    """3 if the GPU runs the list natively, 2 from PTX, 1 once retargeted, 0 not at all."""
    if any(sass_runs_on(arch, gpu.arch) for arch in archs.sass):
        return 3
    if covers(archs, gpu.arch):
        return 2
    return int(covers(ArchList(ptx=tuple(archs)), gpu.arch))
