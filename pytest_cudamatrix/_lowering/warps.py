"""Instructions in which the threads of a warp work together, made of shuffles."""

from __future__ import annotations

from .floats import extreme, narrowed, store, widened
from .sequence import Instruction, Sequence, elements, vector

_WHOLE_WARP = 0xFFFFFFFF
_NO_UNROLLING = '.pragma "nounroll"'


def _read(out: Sequence, value: str, lane: str, members: object = _WHOLE_WARP) -> str:
    return out.value("shfl.sync.idx.b32", value, lane, 31, members)


def reduction(out: Sequence, instruction: Instruction) -> None:
    """Each thread reads the value of every member that has not exited."""
    _, _, name, *_, kind = instruction.opcode.split(".")
    target, source, members = instruction.operands
    own = out.value("abs.f32" if instruction.has("abs") else "mov.b32", source)
    left = out.value("vote.sync.ballot.b32", out.test("eq.u32", own, own), members)
    # The others give the same result however often a value is counted.
    total = out.value("mov.b32", 0 if name in ("add", "xor") else own)
    out.place(again := out.label())
    lane = out.value("bfind.u32", left)
    other = _read(out, own, lane, members)
    if kind == "f32":
        out.emit(
            "mov.b32", total, extreme(out, name, total, other, keeps_nan=instruction.has("NaN"))
        )
    else:
        out.emit(f"{name}.{kind}", total, total, other)
    out.emit("bfi.b32", left, 0, left, lane, 1)
    out.emit(f"@{out.test('ne.u32', left, 0)} bra", again)
    out.emit("mov.b32", target, total)


def store_matrices(out: Sequence, instruction: Instruction) -> None:
    """Lane 8m + r has the address of row r of matrix m. Lane 4g + t has its elements 2t and 2t + 1
    of row g, or with `.trans` of column g."""
    place, registers = instruction.operands
    base, _, offset = place.strip("[]").partition("+")
    address = out.value("add.u32", out.value("cvt.u32.u32", base), offset or 0)
    lane = out.value("mov.u32", "%laneid")
    group, within = out.value("shr.u32", lane, 2), out.value("and.b32", lane, 3)

    def at(row: str, column: str, size: int) -> str:
        return f"[{out.value('mad.lo.u32', column, size, _read(out, address, row))}]"

    out.emit("bar.warp.sync", _WHOLE_WARP)
    for matrix, register in enumerate(elements(registers)):
        pair = out.value("mov.b32", register)
        if not instruction.has("trans"):
            out.emit("st.shared.b32", at(out.value("add.u32", group, 8 * matrix), within, 4), pair)
            continue
        for half in (0, 1):
            row = out.value("mad.lo.u32", within, 2, 8 * matrix + half)
            out.emit("st.shared.b16", at(row, group, 2), out.value("shr.u32", pair, 16 * half))
    out.emit("bar.warp.sync", _WHOLE_WARP)


def matrix_product(out: Sequence, instruction: Instruction) -> None:
    """`mma` of the shape m16n8, with sums in f32."""
    *_, result_kind, kind, _, _ = instruction.opcode.split(".")
    d, a, b, c = map(elements, instruction.operands)
    if result_kind == "f16":
        sums = [value for pair in c for value in widened(out, pair, "f16x2")]
    else:
        sums = [out.value("mov.b32", each) for each in c]
    if kind == "f16" and len(b) == 2:
        for half in (0, 1):
            rows, total = vector(*a[2 * half : 2 * half + 2]), vector(*sums)
            opcode = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            out.emit(opcode, total, rows, vector(b[half]), total)
    else:
        _add_products(out, sums, a, b, kind)
    for place, target in enumerate(d):
        if result_kind == "f16":
            store(out, target, [narrowed(out, s, "f16") for s in sums[2 * place : 2 * place + 2]])
        else:
            out.emit("mov.b32", target, sums[place])


def _add_products(out: Sequence, sums: list[str], a: list[str], b: list[str], kind: str) -> None:
    """Lane 4g + t has the sums of rows g and g + 8 in columns 2t and 2t + 1. Lanes 4g to 4g + 3
    share those two rows of A, and column g of B, and split both along k in the same way."""

    def values(register: str, lane: str) -> list[str]:
        bits = _read(out, register, lane)
        if kind == "tf32":
            return [out.value("and.b32", bits, 0xFFFFE000)]
        return widened(out, bits, f"{kind}x2")

    a, b = ([out.value("mov.b32", each) for each in operand] for operand in (a, b))
    lane = out.value("mov.u32", "%laneid")
    rows_from = out.value("and.b32", lane, 28)
    columns_from = out.value("shl.b32", out.value("and.b32", lane, 3), 3)
    step = out.value("mov.b32", 0)
    out.place(again := out.label())
    out.emit(_NO_UNROLLING)
    row_lane = out.value("add.u32", rows_from, step)
    column_lanes = [
        first := out.value("add.u32", columns_from, step),
        out.value("add.u32", first, 4),
    ]
    for part, register in enumerate(b):
        rows = [values(each, row_lane) for each in a[2 * part : 2 * part + 2]]
        columns = [values(register, each) for each in column_lanes]
        for place, total in enumerate(sums):
            for x, y in zip(rows[place // 2], columns[place % 2], strict=True):
                out.emit("fma.rn.f32", total, x, y, total)
    out.emit("add.u32", step, step, 1)
    out.emit(f"@{out.test('lt.u32', step, 4)} bra.uni", again)
