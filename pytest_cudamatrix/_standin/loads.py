"""The stand-in driver's questions about modules, and the kernels in them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import mmap
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._binary import archive, elf
from .._binary.cubin import Cubin
from .._binary.demangle import demangle
from .._binary.window import Unreadable, of_bytes, of_file, opened
from .._cuda.occupancy import Footprint
from .._verdict.observation import Observation, Refusal, Run
from .cubin_cache import CubinCache
from .images import NO_BINARY, Loading, Module, all_of, module_for
from .server import Answer, Question
from .target import Target

PREBUILT = -1

# These see the real GPU. Told of another, they would pick kernels that it can't run.
_NVIDIAS_LIBRARY = re.compile(
    r"lib(?:cuda|cudadebugger|cublas(?:Lt)?|cufft(?:w|Mp)?|curand|cusolver(?:Mg|Mp)?|cusparse(?:Lt)?"
    r"|cudnn(?:_(?:adv|cnn|ops)(?:_infer|_train)?|_graph|_heuristic|_engines_\w+|_ext)?|cudss"
    r"|cutensor(?:Mg)?|cufile(?:_rdma)?|custatevec|cupti|nccl|npp(?:c|s|i[a-z]{1,3})|nvjpeg(?:2k)?"
    r"|nvblas|nvcomp|nvshmem(?:_host)?|nvinfer(?:_plugin|_lean|_dispatch|_builder_resource\w*)?"
    r"|nvcuvid|nvoptix|nvidia-[\w-]+|sanitizer-(?:public|collection)|cuda-runtime"
    r"|torch_cuda(?:_linalg|_cu|_cpp)?|magma)"
    # auditwheel adds a checksum to the name.
    r"(?:-[0-9a-f]{8})?\.so[.\w]*"
)
_SHIP_THEIR_KERNELS = re.compile(r".*/(?:cupy|cupyx|cupy_backends|torch/lib)/.*")
_PREBUILT_KERNELS, _PREBUILT_CALLER = 1, 2
# Those of `native/torch.c`.
_TORCH_SYMBOLS = ("_ZN2at4cuda19getDevicePropertiesEa", "_ZN2at4cuda26getCurrentDevicePropertiesEv")
_UNKNOWN_TORCH = "this PyTorch lacks a function that we replace, so its own kernels may be wrong"
_FIRST_WITH_FP8 = 89
_PREBUILT_AS_THEY_ARE = (
    "prebuilt kernels, such as PyTorch's, were not stood in for: {} may refuse some that ran here, "
    "such as an fp8 matmul or flash attention"
)
_FORCES_JIT, _FORBIDS_JIT = 1, 2
# A program with both of these holds cuBLAS itself.
_OF_CUBLAS = (b"CUBLASLT_HEURISTICS_CACHE_CAPACITY", b"CUBLASLT_LOG_MASK")


class Deny(Protocol):
    def __call__(self, process: int, reason: str, *, is_launch: bool = False) -> None: ...


def has_torch_symbols(library: Path) -> bool:
    with opened(library) as file:
        parsed = elf.Elf(of_file(file))
        names = parsed.contents(parsed.find(b".dynstr"))
    return all(f"{name}\0".encode() in names for name in _TORCH_SYMBOLS)


@functools.lru_cache(maxsize=256)
def _holds_cublas(path: Path, changed: int) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return all(data.find(text) >= 0 for text in _OF_CUBLAS)


@dataclass
class LoadedKernel:
    module: Module
    symbol: str
    footprint: Footprint
    # The registers are those of the cell's own machine code, and not of what runs here.
    has_own_registers: bool
    # As the driver tells it.
    code_path: int = 0
    static_shared_here: int = 0

    @property
    def name(self) -> str:
        return demangle(self.symbol)

    @property
    def lowered(self) -> tuple[str, ...]:
        return self.module.lowered.get(self.symbol) or self.module.lowered.get("", ())


class Loads:
    """Each public method answers the verb of its name."""

    def __init__(self, target: Target, cubins: CubinCache, seen: Observation, deny: Deny) -> None:
        self._target, self._cubins, self._seen = target, cubins, seen
        self._deny = deny
        self._modules: dict[int, Module] = {}
        self._numbers = itertools.count(1)
        self.kernels: dict[int, LoadedKernel] = {}

    def origin(self, question: Question) -> Answer:
        path = os.fsdecode(question.parts[0])
        if os.path.basename(path) == "libtorch_cuda.so" and self._target.stood_in_for:
            self._seen.escapes += [_UNKNOWN_TORCH] * (not has_torch_symbols(Path(path)))
        if _NVIDIAS_LIBRARY.fullmatch(os.path.basename(path)):
            return Answer(_PREBUILT_KERNELS | _PREBUILT_CALLER)
        if _SHIP_THEIR_KERNELS.fullmatch(path):
            return Answer(_PREBUILT_KERNELS)
        file = Path(path or f"/proc/{question.process}/exe")
        with contextlib.suppress(OSError):
            if self._target.stood_in_for and _holds_cublas(file.resolve(), file.stat().st_mtime_ns):
                why = "holds cuBLAS, which would pick its kernels for the cell's GPU"
                self._deny(question.process, f"{file.resolve().name} {why}; link it dynamically")
        return Answer()

    def load(self, question: Question, *, linking: bool = False) -> Answer:
        jit = question.numbers[1]
        how = Loading(linking, bool(jit & _FORCES_JIT), bool(jit & _FORBIDS_JIT))
        try:
            module = module_for(question.parts, self._target, self._cubins, how)
        except (Unreadable, InputError):
            return Answer()  # The driver will judge it; if it runs, that is an escape.
        number = next(self._numbers)
        self._modules[number] = module
        if module.error:
            self._met(question, module, module.error)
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
        if newest:
            lowered = all_of(self._modules[number].lowered for _, number in inputs)
            self._modules[newest] = replace(self._modules[newest], lowered={"": lowered})
        return answer._replace(value=newest)

    def link_file(self, question: Question) -> Answer:
        return self.link_data(_with_contents(question))

    def linked(self, question: Question) -> Answer:
        module = self._modules.get(question.numbers[0])
        if module and module.arch and not self._target.is_present:
            cubin = Cubin(of_bytes(question.parts[0]))
            self._cubins.keep_linked(cubin, module.arch, all_of([module.lowered]))
        return Answer()

    def unloaded(self, question: Question) -> Answer:
        number, error, *_ = question.numbers
        self._met(question, self._modules[number], error)
        return Answer()

    def unusable(self, question: Question) -> Answer:
        number, error, *_ = question.numbers
        self._met(question, self.kernels[number].module, error)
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
        kernel.code_path, kernel.static_shared_here = code_path, shared
        return Answer()

    def launched(self, question: Question) -> Answer:
        number, seen, toolkit = question.numbers[0], self._seen, self._target.toolkit
        if number == PREBUILT:
            seen.ignored.append("only kernels of prebuilt libraries were launched")
            if self._target.arch.number < _FIRST_WITH_FP8 and not self._target.is_present:
                seen.notes.append(_PREBUILT_AS_THEY_ARE.format(self._target))
            return Answer()
        kernel = self.kernels.get(number)
        if kernel is None or kernel.module.arch is None or kernel.module.via is None:
            seen.escapes.append("a kernel was loaded or launched in a way that it doesn't see")
            return Answer()
        module = kernel.module
        assert module.arch is not None and module.via is not None
        others = module.toolkits - {toolkit.version} if toolkit else frozenset()
        if others and toolkit and self._target.demands_toolkit:
            seen.ignored.append(f"its kernels were built by CUDA {min(others)}, not by {toolkit}")
        elif module.relinked and kernel.code_path > module.arch.number:
            seen.escapes.append(f"the driver linked {kernel.name} from another code path")
        else:
            assert self._target.present is not None
            gpu, role = self._target.present, self._target.stood_in_for
            seen.runs.append(
                Run(
                    module.arch,
                    self._target.proof_of(module.via),
                    gpu,
                    stood_in_for=role,
                    lowered=kernel.lowered,
                )
            )
            seen.kernels.append(kernel.name)
        for refusal in seen.refusals:
            if refusal.process == question.process and kernel.name in refusal.kernels:
                refusal.was_launched_later = True
        return Answer()

    def refuse(
        self,
        process: int,
        diagnosis: Diagnosis,
        kernels: Iterable[str],
        is_accepted_elsewhere: bool,
    ) -> None:
        """Not a verb. A launch that is refused again and again is listed once."""
        for known in self._seen.refusals:
            if (known.process, known.diagnosis) == (process, diagnosis):
                known.was_launched_later = False
                return
        refusal = Refusal(diagnosis, is_accepted_elsewhere, False, process, frozenset(kernels))
        self._seen.refusals.append(refusal)

    def _met(self, question: Question, module: Module, error: int) -> None:
        process, target = question.process, self._target
        if module.refusal:
            pieces = [piece for piece in module.offered if piece.image.kind != "lto"]
            kernels = (demangle(symbol) for piece in pieces[:1] for symbol in piece.kernels)
            self.refuse(process, module.refusal, kernels, bool(pieces))
        elif module.shortfall:
            self._deny(process, module.shortfall, is_launch=True)
        elif error == NO_BINARY and not target.is_present:
            self._deny(process, f"{target.present} can't load the code that {target} would")
        elif error in _NOT_LOADED:
            code, summary = _NOT_LOADED[error]
            fix = "`cudamatrix inspect --gpu` on the program or module tells what it lacks"
            diagnosis = Diagnosis(code, summary, (f"CUDA error {error}",), fix)
            self.refuse(process, diagnosis, (), error == NO_BINARY)


_NOT_LOADED = {
    NO_BINARY: ("no-kernel-image", "the driver found no image that it can run"),
    218: ("ptx-jit-failed", "the driver could not compile the PTX"),
}


def _with_contents(question: Question) -> Question:
    try:
        return question._replace(parts=[Path(os.fsdecode(question.parts[0])).read_bytes()])
    except OSError:
        return question._replace(parts=[b""])
