"""Loading as the cell's GPU would: picking its image, and a form of it that can run here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._base.diagnosis import Diagnosis
from .._base.status import Via
from .._binary import elf, fatbin
from .._binary.cubin import Cubin
from .._binary.fatbin_write import entries_of, join_entries, make_entry
from .._binary.model import Kernel
from .._binary.ptx import ptx_image, ptx_kernels
from .._binary.read import as_compiled
from .._binary.verdict import images_verdict
from .._binary.window import of_bytes
from .._cuda.arch import Arch, ptx_runs_on, sass_runs_on
from .._cuda.image import Image
from .._cuda.releases import ptx_isa_of
from .._cuda.version import Version
from .._os import process
from .._os.tempdirs import scratch_folder
from .._toolkit.toolkit import find_tool
from .cubin_cache import CubinCache
from .target import Target

NO_BINARY, INVALID_PTX = 209, 218

_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+\.\d+)")
_SM_FIELD = 28


@dataclass(frozen=True)
class Piece:
    """One image, with its whole entry if it is from a fatbin."""

    image: Image
    data: bytes
    is_entry: bool = False
    parsed: Cubin | None = field(default=None, compare=False)

    @cached_property
    def payload(self) -> bytes:
        if not self.is_entry:
            return self.data
        alone = of_bytes(join_entries([self.data]))
        return fatbin.payload_of(alone, next(fatbin.entries_in(alone)))

    @cached_property
    def cubin(self) -> Cubin:
        return self.parsed or Cubin(as_compiled(of_bytes(self.payload)))

    @property
    def code_path(self) -> Arch:
        return self.cubin.code_path if self.image.kind == "sass" else self.image.arch.base

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        if self.image.kind == "sass":
            found = self.cubin.kernels(described=False)
        else:
            found = ptx_kernels(self.payload.decode("latin-1"))
        return {kernel.name: kernel for kernel in found}

    @property
    def toolkit(self) -> Version | None:
        if self.image.kind == "sass":
            return self.cubin.toolkit
        release = _RELEASE.search(self.payload[:1024])
        return Version(release[1].decode()) if release else None


@dataclass(frozen=True)
class Module:
    """`data` is for the driver; empty leaves the image as it is. With an `error` there is no load.

    A module that can't be used has a `refusal` or a `shortfall`. Those count only once the
    program meets them, since the runtime loads lazily.
    """

    data: bytes = b""
    error: int = 0
    arch: Arch | None = None
    via: Via | None = None
    # The image that the cell's GPU loads, and the one that runs in its place.
    own: Piece | None = None
    running: Piece | None = None
    # The driver links it anew, so only the driver can tell which code path that took.
    relinked: bool = False
    refusal: Diagnosis | None = None
    shortfall: str = ""
    # The images of one that is refused.
    offered: Sequence[Piece] = ()
    toolkits: frozenset[Version] = field(default_factory=frozenset)


def pieces_of(data: bytes) -> list[Piece]:
    """Raises Unreadable."""
    if data.startswith(fatbin.MAGIC):
        return [Piece(image, entry, True) for image, entry in entries_of(data)]
    if data.startswith(elf.MAGIC):
        cubin = Cubin(as_compiled(of_bytes(data)))
        return [Piece(Image("sass", cubin.arch), data, parsed=cubin)]
    return [Piece(ptx_image(data.decode("latin-1")), data.rstrip(b"\0"))]


def module_for(
    parts: Sequence[bytes], target: Target, cubins: CubinCache, *, linking: bool = False
) -> Module:
    """`parts` is an image, or the fatbin of a device link and those of its inputs."""
    pieces, *inputs = map(pieces_of, parts)
    if premade := _retargeted_before(pieces, target, cubins):
        return premade
    own = _choice(pieces, target)
    module = _carried(own, pieces, target, cubins, linking) if isinstance(own, Piece) else own
    if inputs and not module.via:
        if relinked := _relinked(pieces, inputs, parts[1:], own, target):
            return relinked
        parts = [b"", *map(_unloadable, inputs)]
    if not module.via:
        if not (pieces and pieces[0].is_entry):
            is_ptx = bool(pieces) and pieces[0].image.kind == "ptx"
            return replace(module, error=INVALID_PTX if is_ptx else NO_BINARY)
        module = replace(module, data=_unloadable(pieces))
    return replace(module, data=module.data and b"".join([module.data, *parts[1:]]))


def _retargeted_before(
    pieces: Sequence[Piece], target: Target, cubins: CubinCache
) -> Module | None:
    assert target.present is not None
    if len(pieces) != 1 or pieces[0].image.kind != "sass":
        return None
    (piece,) = pieces
    if not sass_runs_on(piece.image.arch, target.present.arch):
        return None
    path = target.retargeted if piece.is_entry else cubins.linked_from(piece.cubin)
    if path and ptx_runs_on(path, target.gpu.arch):
        return Module(arch=path, via="retargeted", running=piece, toolkits=_toolkits(piece))
    return None


def _choice(pieces: Sequence[Piece], target: Target) -> Piece | Module:
    """The image that the cell's GPU loads, or its refusal."""
    is_lone = bool(pieces) and not pieces[0].is_entry
    if os.environ.get("CUDA_FORCE_PTX_JIT") == "1" and not is_lone:
        pieces = [piece for piece in pieces if piece.image.kind == "ptx"]
    images = [replace(piece.image, ptx_isa=None) for piece in pieces]
    # Which machine code a Tegra takes depends on its driver, for which the present one stands.
    gpu = replace(target.gpu, driver=(target.present or target.gpu).driver)
    verdict = images_verdict(images, gpu, lone_ptx=is_lone)
    if not verdict.loads:
        return Module(refusal=verdict.diagnosis, offered=pieces)
    wanted = ("sass" if verdict.via == "native" else "ptx", verdict.arch)
    return next(piece for piece in pieces if (piece.image.kind, piece.image.arch) == wanted)


def _carried(
    own: Piece, pieces: Sequence[Piece], target: Target, cubins: CubinCache, linking: bool
) -> Module:
    """`own` itself if it runs here, or else the same code path in another form."""
    gpu = target.present
    assert gpu is not None
    path, toolkits = own.code_path, _toolkits(own)

    def by(piece: Piece, via: Via) -> Module:
        data = join_entries([piece.data]) if piece.is_entry else piece.data
        if own.is_entry and not piece.is_entry:
            data = join_entries([make_entry(piece.image, piece.data, gpu.driver)])
        as_is = piece is own and (target.is_present or not own.is_entry)
        arch = own.image.arch if piece is own else path
        return Module(b"" if as_is else data, 0, arch, via, own, piece, toolkits=toolkits)

    def first(kind: str, runs: Callable[[Arch, Arch], bool]) -> Piece | None:
        fitting = (p for p in pieces if p.image.kind == kind and runs(p.image.arch, gpu.arch))
        # Code for `90a` has the number of that for `90`, but is another path.
        same = (p for p in fitting if p.image.arch.suffix == own.image.arch.suffix)
        return next((piece for piece in same if piece.code_path == path), None)

    if own.image.kind == "sass" and sass_runs_on(own.image.arch, gpu.arch, gpu.driver):
        return by(own, "native")
    if not (target.is_present or (retargeted := first("sass", sass_runs_on)) is None):
        return by(retargeted, "retargeted")
    ptx = first("ptx", ptx_runs_on)
    is_lone_cubin = own.image.kind == "sass" and not ptx
    if is_lone_cubin and not linking and (made := cubins.retargeted_of(own.cubin, gpu.arch)):
        return by(pieces_of(made)[0], "retargeted")
    if is_lone_cubin and (text := cubins.ptx_of(own.cubin)):
        ptx = Piece(ptx_image(text.decode("latin-1")), text)
    if ptx is None or not ptx_runs_on(ptx.image.arch, gpu.arch):
        why = f"{target} would load {own.image}, which {gpu} can't run"
        return Module(own=own, shortfall=f"{why}, and there is no PTX of the same code path")
    if _is_known_to_driver(ptx, target):
        return by(ptx, "jit" if ptx in pieces else "retargeted")
    cubin = _assembled(ptx, target, linking)
    if isinstance(cubin, str):
        why = f"its {ptx.image} is newer than the driver (CUDA {gpu.driver})"
        return Module(own=own, shortfall=f"{why}, and {cubin}")
    if is_lone_cubin and not linking:
        cubins.keep_retargeted(own.cubin, cubin.data, gpu.arch)
    return by(cubin, "retargeted")


def _is_known_to_driver(ptx: Piece, target: Target) -> bool:
    assert target.present is not None and ptx.image.ptx_isa is not None
    return bool(ptx.image.ptx_isa <= ptx_isa_of(target.present.driver))


def _assembled(ptx: Piece, target: Target, linking: bool) -> Piece | str:
    """A cubin for the present GPU, or why there is none."""
    assert target.present is not None
    ptxas = find_tool(target.toolkit, "ptxas") if target.toolkit else None
    if ptxas is None:
        return "there is no ptxas to assemble it"
    arch = ptx.image.arch if ptx.image.arch.suffix else target.present.arch
    with scratch_folder() as folder:
        (folder / "in.ptx").write_bytes(ptx.payload.rstrip(b"\0"))
        argv = [str(ptxas), f"-arch={arch.sm}", *["-c"] * linking, "in.ptx", "-o", "out.cubin"]
        done = process.run(argv, timeout=1800, cwd=folder)
        if done.returncode:
            return f"ptxas can't assemble it: {done.output.strip().partition(chr(10))[0][:200]}"
        return Piece(Image("sass", arch), (folder / "out.cubin").read_bytes())


def _relinked(
    linked: Sequence[Piece],
    inputs: Sequence[Sequence[Piece]],
    as_given: Sequence[bytes],
    own: Piece | Module,
    target: Target,
) -> Module | None:
    """A device link keeps no PTX. Given no image of it, the driver links its inputs again."""
    parts, paths = [_unloadable(linked)], []
    for pieces, data in zip(inputs, as_given, strict=True):
        chosen = _choice(pieces, target)
        if not isinstance(chosen, Piece):
            return None
        ptx = next((p for p in pieces if p.image.kind == "ptx" and _alike(p, chosen)), None)
        if ptx and not _is_known_to_driver(ptx, target):
            return Module(
                b"".join(map(_unloadable, [linked, *inputs])),
                shortfall=f"its relocatable {ptx.image} is newer than the driver",
            )
        # NVIDIA's device runtime has machine code for every GPU, and PTX for the newest alone.
        parts.append(join_entries([ptx.data]) if ptx else data)
        paths += [ptx.image.arch] if ptx else []
    if not paths:
        return None
    known = own if isinstance(own, Piece) else None
    return Module(
        b"".join(parts), 0, max(paths), "jit", known, relinked=True, toolkits=_toolkits(*linked[:1])
    )


def _alike(one: Piece, other: Piece) -> bool:
    return one.code_path == other.code_path


def _unloadable(pieces: Sequence[Piece]) -> bytes:
    """A fatbin for a GPU that doesn't exist, so that the driver fails it in its own way."""
    nowhere = (999).to_bytes(4, "little")
    return join_entries(p.data[:_SM_FIELD] + nowhere + p.data[_SM_FIELD + 4 :] for p in pieces[:1])


def _toolkits(*pieces: Piece) -> frozenset[Version]:
    return frozenset(p.toolkit for p in pieces if p.image.kind != "lto" and p.toolkit)
