"""The stand-in driver's questions about modules, and the kernels in them."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._binary import archive, elf
from .._binary.cubin import Cubin
from .._binary.demangle import demangle
from .._binary.window import Unreadable, of_bytes
from .._cuda.occupancy import Footprint
from .images import NO_BINARY, Module, module_for
from .kept import Kept
from .target import Target
from .trace import Launched, Trace
from .wire import Answer, Question

PREBUILT = -1

# Told of another GPU, these pick kernels that the present one can't run.
_NEED_THE_TRUTH = re.compile(
    r"lib(?:cuda|cudadebugger|cublas|cufft|curand|cusolver|cusparse|cudnn|cudss|cutensor|cufile|"
    r"custatevec|cupti|nccl|npp|nvjpeg|nvblas|nvcomp|nvshmem|nvinfer|nvcuvid|nvoptix|nvidia-|"
    r"sanitizer|torch_cuda|magma)(?:(?<!libcuda)[^/]*|[-.][^/]*)"
)
_SHIP_THEIR_KERNELS = re.compile(r".*/(?:cupy|cupyx|cupy_backends|torch/lib)/.*")
_PREBUILT_KERNELS, _PREBUILT_CALLER = 1, 2


@dataclass
class LoadedKernel:
    module: Module
    symbol: str
    footprint: Footprint
    # The registers are those of the cell's own machine code, and not of what runs here.
    has_own_registers: bool
    # As the driver tells it.
    code_path: int = 0

    @property
    def name(self) -> str:
        return demangle(self.symbol)


class Loads:
    """Each public method answers the verb of its name."""

    def __init__(self, target: Target, kept: Kept, trace: Trace) -> None:
        self._target, self._kept, self._trace = target, kept, trace
        self._modules: dict[int, Module] = {}
        self._numbers = itertools.count(1)
        self.kernels: dict[int, LoadedKernel] = {}

    def origin(self, question: Question) -> Answer:
        path = os.fsdecode(question.parts[0])
        if _NEED_THE_TRUTH.fullmatch(os.path.basename(path)):
            return Answer(_PREBUILT_KERNELS | _PREBUILT_CALLER)
        return Answer(_PREBUILT_KERNELS if _SHIP_THEIR_KERNELS.fullmatch(path) else 0)

    def load(self, question: Question, *, linking: bool = False) -> Answer:
        try:
            module = module_for(question.parts, self._target, self._kept, linking=linking)
        except (Unreadable, InputError):
            return Answer()  # The driver will judge it; if it runs, that is an escape.
        number = next(self._numbers)
        self._modules[number] = module
        if module.error:
            self._met(module, module.error)
        return Answer(number, module.error, module.data)

    def load_file(self, question: Question) -> Answer:
        return self.load(_with_contents(question))

    def link_data(self, question: Question) -> Answer:
        """The value is the input of this link with the newest code path so far."""
        so_far, data = question.numbers[0], question.parts[0]
        is_host_file = data.startswith(elf.MAGIC) and data[18:19] != bytes([elf.EM_CUDA])
        if is_host_file or data.startswith(archive.MAGIC):
            return Answer(so_far)
        answer = self.load(question, linking=True)
        inputs = [(m.arch, n) for n in (so_far, answer.value) if (m := self._modules.get(n))]
        newest = max(((arch, n) for arch, n in inputs if arch), default=(None, 0))[1]
        return answer._replace(value=newest)

    def link_file(self, question: Question) -> Answer:
        return self.link_data(_with_contents(question))

    def linked(self, question: Question) -> Answer:
        module = self._modules.get(question.numbers[0])
        if module and module.arch and not self._target.is_present:
            self._kept.keep_linked(Cubin(of_bytes(question.parts[0])), module.arch)
        return Answer()

    def unloaded(self, question: Question) -> Answer:
        number, error, *_ = question.numbers
        self._met(self._modules[number], error)
        return Answer()

    def unusable(self, question: Question) -> Answer:
        number, error, *_ = question.numbers
        self._met(self.kernels[number].module, error)
        return Answer()

    def kernel(self, question: Question) -> Answer:
        module, symbol = self._modules[question.numbers[0]], question.parts[0].decode("latin-1")
        piece = module.own or module.running
        known = piece.kernels.get(symbol) if piece else None
        footprint = known.footprint if known else Footprint()
        is_own = bool(known and module.own and module.own.image.kind == "sass")
        for row in self._target.resources:
            if not is_own and (row.kernel, row.arch) == (demangle(symbol), module.arch):
                footprint, is_own = replace(footprint, registers=row.registers), True
        number = next(self._numbers)
        self.kernels[number] = LoadedKernel(module, symbol, footprint, is_own)
        return Answer(number)

    def compiled(self, question: Question) -> Answer:
        number, registers, shared, code_path, *_ = question.numbers
        kernel = self.kernels[number]
        own = kernel.module.own
        if not kernel.has_own_registers:
            kernel.footprint = replace(kernel.footprint, registers=registers)
        if not (own and own.image.kind == "sass"):
            kernel.footprint = replace(kernel.footprint, shared_bytes=shared)
        kernel.code_path = code_path
        return Answer()

    def launched(self, question: Question) -> Answer:
        number, trace, toolkit = question.numbers[0], self._trace, self._target.toolkit
        if number == PREBUILT:
            trace.ignored.append("only kernels of prebuilt libraries were launched")
            return Answer()
        kernel = self.kernels.get(number)
        if kernel is None or kernel.module.arch is None or kernel.module.via is None:
            trace.escapes.append("a kernel was loaded or launched in a way that it doesn't see")
            return Answer()
        module = kernel.module
        assert module.arch is not None and module.via is not None
        others = module.toolkits - {toolkit.version} if toolkit else frozenset()
        if others and toolkit and self._target.demands_toolkit:
            trace.ignored.append(f"its kernels were built by CUDA {min(others)}, not by {toolkit}")
        elif module.relinked and kernel.code_path > module.arch.number:
            trace.escapes.append(f"the driver linked {kernel.name} from another code path")
        else:
            trace.launched.append(Launched(kernel.name, module.arch, module.via))
        return Answer()

    def _met(self, module: Module, error: int) -> None:
        trace, target = self._trace, self._target
        if module.refusal:
            trace.refusals.append(module.refusal)
        elif module.shortfall:
            trace.shortfalls.append(module.shortfall)
        elif error == NO_BINARY and not target.is_present:
            trace.shortfalls.append(f"{target.present} can't load the code that {target} would")
        elif error in _NOT_LOADED:
            code, summary = _NOT_LOADED[error]
            fix = "`cudamatrix inspect --gpu` on the program or module tells what it lacks"
            trace.refusals.append(Diagnosis(code, summary, (f"CUDA error {error}",), fix))


_NOT_LOADED = {
    NO_BINARY: ("no-kernel-image", "the driver found no image that it can run"),
    218: ("ptx-jit-failed", "the driver could not compile the PTX"),
}


def _with_contents(question: Question) -> Question:
    try:
        return question._replace(parts=[Path(os.fsdecode(question.parts[0])).read_bytes()])
    except OSError:
        return question._replace(parts=[b""])
