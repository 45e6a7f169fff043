"""Loading as the cell's GPU would: picking its image, and a form of it that can run here."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._base.diagnosis import Diagnosis
from .._base.status import Via
from .._binary import elf, fatbin
from .._binary.cubin import Cubin
from .._binary.demangle import demangle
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
from .._lowering.lower import Lowered
from .assembler import Assembler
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
    # The instructions that were replaced and those that could not be, by kernel. "" is for all.
    lowered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    lacking: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Loading:
    """How a process loads. The last two are its CUDA_FORCE_PTX_JIT and CUDA_DISABLE_PTX_JIT."""

    is_linking: bool = False
    forces_jit: bool = False
    forbids_jit: bool = False


def pieces_of(data: bytes) -> list[Piece]:
    """Raises Unreadable."""
    if data.startswith(fatbin.MAGIC):
        return [Piece(image, entry, True) for image, entry in entries_of(data)]
    if data.startswith(elf.MAGIC):
        cubin = Cubin(as_compiled(of_bytes(data)))
        return [Piece(Image("sass", cubin.arch), data, parsed=cubin)]
    return [Piece(ptx_image(data.decode("latin-1")), data.rstrip(b"\0"))]


def module_for(parts: Sequence[bytes], target: Target, cubins: CubinCache, how: Loading) -> Module:
    """`parts` is an image, or the fatbin of a device link and those of its inputs."""
    pieces, *inputs = map(pieces_of, parts)
    if premade := _retargeted_before(pieces, target, cubins):
        return premade
    own = _choice(pieces, target, how)
    module = _carried(own, pieces, target, cubins, how) if isinstance(own, Piece) else own
    if inputs and not module.via:
        if relinked := _relinked(pieces, inputs, own, target, cubins, how):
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
    path, lowered = (target.retargeted, ()) if piece.is_entry else cubins.linked_from(piece.cubin)
    if not (path and ptx_runs_on(path, target.gpu.arch)):
        return None
    made = Module(arch=path, via="retargeted", running=piece, toolkits=_toolkits(piece))
    return replace(made, lowered={"": lowered})


def _choice(pieces: Sequence[Piece], target: Target, how: Loading) -> Piece | Module:
    """The image that the cell's GPU loads, or its refusal."""
    is_lone = bool(pieces) and not pieces[0].is_entry
    if how.forces_jit and not is_lone:
        pieces = [piece for piece in pieces if piece.image.kind == "ptx"]
    images = [replace(piece.image, ptx_isa=None) for piece in pieces]
    # Which machine code a Tegra takes depends on its driver, for which the present one stands.
    gpu = replace(target.gpu, driver=(target.present or target.gpu).driver)
    verdict = images_verdict(images, gpu, lone_ptx=is_lone)
    if not verdict.loads:
        return Module(refusal=verdict.diagnosis, offered=pieces)
    if how.forbids_jit and verdict.via == "jit":
        summary = f"{target} would have to compile PTX, and CUDA_DISABLE_PTX_JIT forbids that"
        fix = f"build machine code for {target.gpu.arch.sm}, or unset CUDA_DISABLE_PTX_JIT"
        return Module(refusal=Diagnosis("no-kernel-image", summary, (), fix), offered=pieces)
    wanted = ("sass" if verdict.via == "native" else "ptx", verdict.arch)
    return next(piece for piece in pieces if (piece.image.kind, piece.image.arch) == wanted)


def _carried(
    own: Piece, pieces: Sequence[Piece], target: Target, cubins: CubinCache, how: Loading
) -> Module:
    """`own` itself if it runs here, or else the same code path in another form."""
    gpu = target.present
    assert gpu is not None
    path = own.code_path
    as_base = Module(arch=path, own=own, toolkits=_toolkits(own))

    def by(piece: Piece, via: Via) -> Module:
        data = join_entries([piece.data]) if piece.is_entry else piece.data
        if own.is_entry and not piece.is_entry:
            data = join_entries([make_entry(piece.image, piece.data, gpu.driver)])
        as_is = piece is own and (target.is_present or not own.is_entry)
        arch = own.image.arch if piece is own else path
        return replace(as_base, data=b"" if as_is else data, arch=arch, via=via, running=piece)

    def first(kind: str, runs: Callable[[Arch, Arch], bool]) -> Piece | None:
        fitting = (p for p in pieces if p.image.kind == kind and runs(p.image.arch, gpu.arch))
        return next((piece for piece in fitting if _alike(piece, own)), None)

    is_usable = target.is_present or gpu.runs(own.image.arch if own.image.arch.suffix else path)
    if (
        is_usable
        and own.image.kind == "sass"
        and sass_runs_on(own.image.arch, gpu.arch, gpu.driver)
    ):
        return by(own, "native")
    can_take_sass = is_usable and not (target.is_present or how.forces_jit)
    if can_take_sass and (retargeted := first("sass", sass_runs_on)):
        return by(retargeted, "retargeted")
    ptx = first("ptx", lambda *_: True)
    if own.image.kind == "sass" and not ptx:
        made = is_usable and not how.is_linking and cubins.retargeted_of(own.cubin, gpu.arch)
        if made:
            return by(pieces_of(made)[0], "retargeted")
        text = cubins.ptx_of(own.cubin)
        ptx = pieces_of(text)[0] if text else None
    if ptx is None:
        why = f"{target} would load {own.image}, which {gpu} can't run"
        return Module(own=own, shortfall=f"{why}, and there is no PTX of the same code path")
    if is_usable and _is_known_to_driver(ptx, target) and not how.forbids_jit:
        return by(ptx, "jit" if ptx in pieces else "retargeted")
    if how.forces_jit and not is_usable and any(p.image.kind == "sass" for p in pieces):
        why = "CUDA_FORCE_PTX_JIT is set, and its PTX may be there only to be lowered"
        return Module(own=own, shortfall=why)
    assembler = Assembler(target, cubins)
    if ptx is own and not is_usable and (errors := assembler.errors_in(ptx.image, ptx.payload)):
        summary, fix = f"{target} could not compile the PTX", "correct the instruction"
        return Module(
            refusal=Diagnosis("ptx-jit-failed", summary, (*errors[:3],), fix), offered=pieces
        )
    done = assembler.assembled(ptx.image, ptx.payload, for_driver=how.is_linking or how.forces_jit)
    lowered = done.lowered
    if why := _why_not_assembled(lowered, target, () if how.is_linking else None):
        return Module(own=own, shortfall=why)
    module = by(pieces_of(done.cubin or lowered.ptx.encode("latin-1"))[0], "retargeted")
    return replace(module, lowered=lowered.replaced, lacking=lowered.lacking)


def _is_known_to_driver(ptx: Piece, target: Target) -> bool:
    assert target.present is not None and ptx.image.ptx_isa is not None
    return bool(ptx.image.ptx_isa <= ptx_isa_of(target.present.driver))


def _why_not_assembled(lowered: Lowered, target: Target, followed: Collection[str] | None) -> str:
    """Other modules may call into one that is linked, so only `followed` may lack anything."""
    if lowered.failure:
        return f"the PTX that {target} would use can't be assembled here: {lowered.failure}"
    lost = (name for name in lowered.lacking if followed is not None and name not in followed)
    return next((target.lacks(demangle(name), lowered.lacking[name]) for name in lost), "")


def _relinked(
    linked: Sequence[Piece],
    inputs: Sequence[Sequence[Piece]],
    own: Piece | Module,
    target: Target,
    cubins: CubinCache,
    how: Loading,
) -> Module | None:
    """A device link keeps no PTX. Given no image of it, the driver links its inputs again."""
    gpu, parts, paths, lowered = target.present, [_unloadable(linked)], [], list[Lowered]()
    assert gpu is not None
    for pieces in inputs:
        chosen = _choice(pieces, target, how)
        if not isinstance(chosen, Piece):
            return None
        ptx = next((p for p in pieces if p.image.kind == "ptx" and _alike(p, chosen)), None)
        # NVIDIA's device runtime has machine code for every GPU, and PTX for the newest alone.
        if _is_device_runtime(chosen) or (ptx is None and gpu.runs(chosen.code_path)):
            parts.append(join_entries(piece.data for piece in pieces))
            continue
        if ptx is None or how.forbids_jit:
            return None
        entry = ptx.data
        if not (gpu.runs(ptx.image.arch) and _is_known_to_driver(ptx, target)):
            made = (
                Assembler(target, cubins).assembled(ptx.image, ptx.payload, for_driver=True).lowered
            )
            # Another input may launch a kernel of this one, but only through the device runtime.
            is_dynamic = any(
                b"cudaCDP" in p.payload for each in inputs for p in each if p.image == ptx.image
            )
            if why := _why_not_assembled(made, target, () if is_dynamic else ptx.kernels):
                return Module(b"".join(map(_unloadable, [linked, *inputs])), shortfall=why)
            text = made.ptx.encode("latin-1")
            entry = make_entry(ptx_image(made.ptx), text, gpu.driver)
            lowered.append(made)
        parts.append(join_entries([entry]))
        paths.append(ptx.image.arch)
    if not paths:
        return None
    return Module(
        b"".join(parts),
        arch=max(paths),
        via="retargeted" if lowered else "jit",
        own=own if isinstance(own, Piece) else None,
        relinked=True,
        toolkits=_toolkits(*linked[:1]),
        lowered={"": all_of(each.replaced for each in lowered)},
        lacking={name: lost for each in lowered for name, lost in each.lacking.items()},
    )


def _is_device_runtime(piece: Piece) -> bool:
    return any("cuda_device_runtime_cu" in name for name in piece.kernels)


def all_of(tables: Iterable[Mapping[str, Iterable[str]]]) -> tuple[str, ...]:
    return tuple(sorted({name for table in tables for names in table.values() for name in names}))


def _alike(one: Piece, other: Piece) -> bool:
    """Code for `90a` has the number of that for `90`, but is another path."""
    return (one.code_path, one.image.arch.suffix) == (other.code_path, other.image.arch.suffix)


def _unloadable(pieces: Sequence[Piece]) -> bytes:
    """A fatbin for a GPU that doesn't exist, so that the driver fails it in its own way."""
    nowhere = (999).to_bytes(4, "little")
    return join_entries(p.data[:_SM_FIELD] + nowhere + p.data[_SM_FIELD + 4 :] for p in pieces[:1])


def _toolkits(*pieces: Piece) -> frozenset[Version]:
    return frozenset(p.toolkit for p in pieces if p.image.kind != "lto" and p.toolkit)
