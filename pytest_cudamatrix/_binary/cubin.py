"""A cubin: the ELF file that holds one architecture's machine code."""

from __future__ import annotations

import hashlib
import math
import re
import struct
from collections.abc import Iterator
from functools import cached_property, lru_cache

from .._cuda.arch import Arch
from .._cuda.version import Version
from .code import Code
from .elf import EM_CUDA, ET_REL, SHT_SYMTAB, Elf, Section, string_at
from .model import Kernel, Param
from .operands import stored_bytes
from .sass import does_nothing
from .window import Unreadable, Window

_SYMBOLS = {True: struct.Struct("<IBBH16x"), False: struct.Struct("<I8xBBH")}
_STT_FUNC, _STO_ENTRY, _NO_BITS = 2, 0x10, 8

# Records of the .nv.info and .nv.compat sections.
_RECORD = struct.Struct("<BBH").unpack_from
_SIZED = 4
_ARCH_SPECIFIC = 0x09
_FRAME_SIZE, _STACK_SIZE, _PARAM, _REGISTERS, _LARGE_PARAM = 0x11, 0x12, 0x17, 0x2F, 0x45
_MAX_THREADS, _REQUIRED_THREADS, _CLUSTER, _BARRIERS = 0x05, 0x10, 0x3D, 0x4C
_ANNOTATIONS, _SPILL = 0x55, 1
_UNBOUNDED = 0xFFFFFFFF

# From sm_90 the linker puts the driver's own shared memory before each kernel's.
_RESERVED_SHARED = 1024
# From this toolkit on, a kernel with no instruction marked as a spill is known to have none.
_MARKS_SPILLS = (12, 9)


@lru_cache(maxsize=256)
def arch_numbered(number: int, suffix: str = "") -> Arch:
    if not 10 <= number <= 999:
        raise Unreadable(f"corrupt: an image claims to be for architecture {number}")
    return Arch(f"{number}{suffix}")


def sm_in_flags(abi: int, flags: int) -> int:
    return (flags >> 8 if abi >= 8 else flags) & 0xFF


class Cubin:
    def __init__(self, window: Window) -> None:
        self.elf = elf = Elf(window)
        self._symbols = next((s for s in elf.sections if s.type == SHT_SYMTAB), None)
        if elf.machine != EM_CUDA or self._symbols is None:
            raise Unreadable("corrupt: a cubin lacks its header or its symbols")
        for section in elf.sections:
            if section.name.startswith((b".text.", b".nv.info")):
                window.check(section.offset, section.size, "a section of a cubin")
        self.sm = sm_in_flags(elf.abi, elf.flags)

    @property
    def _tool_note(self) -> bytes:
        return self.elf.contents(self.elf.find(b".note.nv.tkinfo"))

    @property
    def compatibility(self) -> bytes:
        """The records that tell a driver which GPUs of a family the code suits."""
        return self.elf.contents(self.elf.find(b".nv.compat"))

    @property
    def arch(self) -> Arch:
        flagged = self.elf.flags & (0x8 if self.elf.abi >= 8 else 0x800)
        recorded = dict(_records(self.compatibility)).get(_ARCH_SPECIFIC, b"")
        if self.sm >= 90 and (flagged or any(recorded)):
            return arch_numbered(self.sm, "a")
        # Only the assembler's recorded command line shows a family target.
        family = re.search(rb"\bsm_%df\b" % self.sm, self._tool_note)
        return arch_numbered(self.sm, "f" if family else "")

    @property
    def code_path(self) -> Arch:
        """The architecture of the PTX that it was assembled from."""
        number = self.elf.flags >> 16 & 0xFF
        if self.elf.abi >= 8:
            notes = map(self.elf.find, (b".note.nv.cuinfo", b".note.nv.cuver"))
            note = self.elf.contents(next(filter(None, notes), None))
            number = int.from_bytes(note[26:28], "little")
        return arch_numbered(number if 10 <= number <= self.sm else self.sm)

    @cached_property
    def digest(self) -> str:
        """Of its sections, since CuPy drops a cubin's last byte."""
        sections = self.elf.sections
        size = self.elf.window.size
        stored = (s for s in sections if s.type != _NO_BITS and s.offset + s.size <= size)
        whole = repr(sections).encode() + b"".join(map(self.elf.contents, stored))
        return hashlib.sha256(whole).hexdigest()

    @cached_property
    def toolkit(self) -> Version | None:
        """The CUDA version that assembled it."""
        if self.elf.abi < 8:
            known = 50 <= self.elf.version < 130
            return Version("{}.{}".format(*divmod(self.elf.version, 10))) if known else None
        release = re.search(rb"release (\d{1,2}\.\d{1,2})\b", self._tool_note)
        return Version(release[1].decode()) if release else None

    def _functions(self) -> Iterator[tuple[int, int, bool, int]]:
        """Each defined function's symbol index, name offset, being a kernel, and section."""
        table, layout = self.elf.contents(self._symbols), _SYMBOLS[self.elf.wide]
        if len(table) % layout.size:
            raise Unreadable("corrupt: a cubin's symbol table is cut short")
        for index, (name, info, other, section) in enumerate(layout.iter_unpack(table)):
            if info & 0xF == _STT_FUNC and section:
                yield index, name, bool(other & _STO_ENTRY), section

    def has_code(self) -> bool:
        """Whether it holds kernels, or device functions that are yet to be linked."""
        unlinked = self.elf.type == ET_REL
        return any(is_kernel or unlinked for _, _, is_kernel, _ in self._functions())

    def kernels(self, *, measured: bool = False, described: bool = True) -> tuple[Kernel, ...]:
        """`measured` adds the size and digest of their code; `described`, `params` and `empty`."""
        elf, code = self.elf, Code(self.elf, self.sm)
        named = elf.named
        strings = elf.contents(named.get(b".strtab"))
        figures = {
            (kind, int.from_bytes(value[:4], "little")): int.from_bytes(value[4:8], "little")
            for kind, value in _records(elf.contents(named.get(b".nv.info")))
        }
        constants = named.get(b".nv.constant3")
        found = []
        for symbol, name_at, is_kernel, _ in self._functions():
            if not is_kernel:
                continue
            name = string_at(strings, name_at)
            text = named.get(b".text." + name)
            stack = figures.get((_STACK_SIZE, symbol), _UNBOUNDED)
            if stack == _UNBOUNDED:  # Recursive, or not linked yet.
                stack = figures.get((_FRAME_SIZE, symbol), 0)
            info = elf.contents(named.get(b".nv.info." + name))
            records = _records(info)
            own, instructions = dict(records), elf.contents(text) if described or stack else b""
            size, digest = code.measure(name) if measured else (0, "")
            kernel = Kernel(
                name.decode(errors="replace"),
                _params(records) if described else (),
                registers=figures.get((_REGISTERS, symbol), text.info >> 24 if text else 0),
                stack_bytes=stack,
                shared_bytes=self._shared_bytes(named.get(b".nv.shared." + name)),
                constant_bytes=constants.size if constants else 0,
                empty=described and does_nothing(instructions, self.sm),
                barriers=own.get(_BARRIERS, b"\0")[0] or (text.flags >> 20 & 0x7F if text else 0),
                max_threads=_volume(own.get(_MAX_THREADS) or own.get(_REQUIRED_THREADS)),
                cluster=_volume(own.get(_CLUSTER)),
                code_bytes=size,
                sass=digest,
                spill_bytes=self._spill_bytes(records, instructions) if stack else 0,
            )
            found.append(kernel)
        return tuple(sorted(found, key=lambda kernel: kernel.name))

    def _spill_bytes(self, records: list[tuple[int, bytes]], instructions: bytes) -> int | None:
        """What its spills store, as ptxas counts it."""
        marks = b"".join(value for kind, value in records if kind == _ANNOTATIONS)
        if self.sm < 70 or len(marks) % 8:
            return None
        pairs = list(struct.iter_unpack("<II", marks))
        if any(kind != _SPILL for kind, _ in pairs):  # Other kinds have other lengths.
            return None
        if not pairs and not (self.toolkit and self.toolkit >= _MARKS_SPILLS):
            return None
        return sum(stored_bytes(instructions, at) for _, at in pairs)

    def _shared_bytes(self, section: Section | None) -> int:
        size = section.size if section else 0
        reserves = self.sm >= 90 and self.elf.type != ET_REL and size >= _RESERVED_SHARED
        return size - _RESERVED_SHARED if reserves else size


def _records(data: bytes) -> list[tuple[int, bytes]]:
    """A record is a format, a code and two bytes, which are its value or its value's size."""
    found, start, end = [], 4, len(data)
    while start <= end:
        form, code, size = _RECORD(data, start - 4)
        if form == _SIZED:
            found.append((code, data[start : start + size]))
            start += size + 4
        else:
            found.append((code, data[start - 2 : start]))
            start += 4
    return found


def _volume(dimensions: bytes | None) -> int:
    return (
        math.prod(struct.unpack("<3I", dimensions)) if dimensions and len(dimensions) == 12 else 0
    )


def _params(records: list[tuple[int, bytes]]) -> tuple[Param, ...]:
    sizes = {}
    for code, value in records:
        if code in (_PARAM, _LARGE_PARAM) and len(value) == 12:
            ordinal, packed = struct.unpack("<4xH2xI", value)
            sizes[ordinal] = packed >> 18 if code == _PARAM else packed & 0xFFFF
    return tuple(Param(sizes[ordinal]) for ordinal in sorted(sizes))
