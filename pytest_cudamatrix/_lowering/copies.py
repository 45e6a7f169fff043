"""Copies and waits. Asynchronous ones are done at once, which is one order that they allow."""

from __future__ import annotations

import re

from .sequence import Instruction, Sequence, elements, vector


def copy(out: Sequence, instruction: Instruction) -> None:
    """What is not read of the source is filled with zeros."""
    target, source, size_text, *rest = instruction.operands
    size, limit = int(size_text, 0), rest[: len(rest) - instruction.has("L2::cache_hint")]
    words = [out.value("mov.b32", 0) for _ in range(size // 4)]
    shape, data = (f"v{len(words)}.b32", vector(*words)) if size > 4 else ("b32", words[0])
    if not limit:
        out.emit(f"ld.global.{shape}", data, source)
    elif instruction.is_predicate(limit[0]):
        is_read = limit[0][1:] if limit[0].startswith("!") else f"!{limit[0]}"
        out.emit(f"@{is_read} ld.global.{shape}", data, source)
    else:
        count, done = out.value("mov.b32", limit[0]), out.label()
        is_whole = out.test("ge.u32", count, size)
        out.emit(f"@{is_whole} ld.global.{shape}", data, source)
        out.emit(f"@{out.test('eq.or.u32', count, 0, is_whole)} bra", done)
        for place in range(size - 1):
            out.emit(f"@{out.test('le.u32', count, place)} bra", done)
            byte = out.value("ld.global.u8", _further(source, place))
            out.emit("bfi.b32", words[place // 4], byte, words[place // 4], place % 4 * 8, 8)
        out.place(done)
    out.emit(f"st.shared.{shape}", target, data)


def wide_access(out: Sequence, instruction: Instruction) -> None:
    """A load or store of 32 bytes, as two of 16."""
    is_load = instruction.has("ld")
    data, address = instruction.operands if is_load else instruction.operands[::-1]
    values, (start, _, kind) = elements(data), instruction.opcode.rsplit(".", 2)
    count = len(values) // 2
    # The first half of a load may overwrite the register that holds its address.
    base, plus, offset = address.strip("[]").partition("+")
    address = f"[{out.value('mov.u64', base, kind='b64')}{plus}{offset}]"
    for half in (0, 1):
        operands = vector(*values[half * count :][:count]), _further(address, 16 * half)
        out.emit(f"{start}.v{count}.{kind}", *(operands if is_load else operands[::-1]))


def _further(address: str, distance: int) -> str:
    return re.sub(r"\]$", f"+{distance}]", address)


def nothing(out: Sequence, instruction: Instruction) -> None:
    """No copy is ever pending."""


def try_wait(out: Sequence, instruction: Instruction) -> None:
    """`try_wait` may give up after any time, and `test_wait` does so at once."""
    modifiers = [".parity"] * instruction.has("parity") + [".shared"] * (
        ".shared" in instruction.opcode
    )
    out.emit(f"mbarrier.test_wait{''.join(modifiers)}.b64", *instruction.operands[:3])
