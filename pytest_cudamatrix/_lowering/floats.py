"""Narrow floating-point types, computed in f32 and rounded by hand.

f32 holds each of their values exactly. An inexact f32 result is rounded to odd, which keeps enough
of it for the second rounding to be right.
"""

from __future__ import annotations

import struct

from .sequence import Instruction, Sequence, vector

_SIGN, _MAGNITUDE = 0x80000000, 0x7FFFFFFF
_NAN_16, _NAN_8, _LARGEST_BF16 = 0x7FFF, 0x7F, 0x7F7F
# The bits of the fraction, the exponent's bias and the largest number.
_FP8 = {"e4m3": (3, 7, 448.0), "e5m2": (2, 15, 57344.0)}


def _f32(number: float) -> str:
    return "0f" + struct.pack(">f", number).hex()


def _is_nan(out: Sequence, value: str) -> str:
    return out.test("nan.f32", value, value)


def _mode(instruction: Instruction) -> str:
    return next(filter(instruction.has, ("rz", "rm", "rp")), "rn")


def widened(out: Sequence, operand: str, kind: str) -> list[str]:
    """The one or two values of an f16 or bf16 operand, in f32. The low one is first."""
    if kind.endswith("x2"):
        halves = [out.register("b16"), out.register("b16")]
        out.emit("mov.b32", vector(*halves), out.value("mov.b32", operand))
    else:
        halves = [out.value("mov.b16", operand, kind="b16")]
    if kind.startswith("f16"):
        return [out.value("cvt.f32.f16", half) for half in halves]
    return [out.value("shl.b32", out.value("cvt.u32.u16", half), 16) for half in halves]


def store(out: Sequence, operand: str, halves: list[str]) -> None:
    if len(halves) == 2:
        out.emit("mov.b32", operand, vector(*halves))
    else:
        out.emit("mov.b16", operand, *halves)


def narrowed(out: Sequence, value: str, kind: str, mode: str = "rn") -> str:
    """An f32 value, rounded to f16 or bf16."""
    if kind.startswith("f16"):
        return out.value(f"cvt.{mode}.f16.f32", value, kind="b16")
    if mode == "rn":
        increment = out.value("add.u32", out.value("bfe.u32", value, 16, 1), 0x7FFF)
    else:
        away = {"rz": (0, 0), "rm": (0xFFFF, 0), "rp": (0, 0xFFFF)}[mode]
        increment = out.choose(out.test("lt.s32", value, 0), *away)
    bits = out.value("shr.u32", out.value("add.u32", value, increment), 16)
    return out.value("cvt.u16.u32", out.choose(_is_nan(out, value), _NAN_16, bits), kind="b16")


def _to_odd(out: Sequence, opcode: str, *operands: str) -> str:
    """`opcode` has a place for the rounding mode."""
    down, up, cut = (out.value(opcode.format(mode), *operands) for mode in ("rm", "rp", "rz"))
    return out.value("or.b32", cut, out.choose(out.test("ne.f32", down, up), 1, 0))


def _clamped(out: Sequence, instruction: Instruction, value: str, largest: float = 0) -> str:
    """What `.relu` and `.satfinite` do. Both leave a NaN as it is."""
    result = value
    if instruction.has("relu"):
        result = out.choose(out.test("lt.s32", result, 0), 0, result)
    if instruction.has("satfinite"):
        result = out.value("min.f32", out.value("max.f32", result, _f32(-largest)), _f32(largest))
    return result if result is value else out.choose(_is_nan(out, value), value, result)


def from_f32(out: Sequence, instruction: Instruction) -> None:
    """One or two f32 values to f16 or bf16. The first becomes the high half."""
    kind, (target, *sources) = instruction.opcode.split(".")[-2], instruction.operands
    (largest_bf16,) = struct.unpack(">f", struct.pack(">2H", _LARGEST_BF16, 0))
    largest = largest_bf16 if kind.startswith("bf16") else 65504.0
    values = (_clamped(out, instruction, out.value("mov.b32", each), largest) for each in sources)
    store(out, target, [narrowed(out, each, kind, _mode(instruction)) for each in values][::-1])


def to_bf16(out: Sequence, instruction: Instruction) -> None:
    """From f16, f64 or an integer."""
    kind, (target, source) = instruction.opcode.split(".")[-1], instruction.operands
    if kind == "f16":
        (value,) = widened(out, source, kind)
    else:
        value = _to_odd(out, f"cvt.{{}}.f32.{kind}", source)
    store(out, target, [narrowed(out, value, "bf16", _mode(instruction))])


def from_bf16(out: Sequence, instruction: Instruction) -> None:
    *start, kind, _ = instruction.opcode.split(".")
    target, source = instruction.operands
    (value,) = widened(out, source, "bf16")
    if kind == "f32":
        out.emit("mov.b32", target, value)
    elif kind == "f16":
        store(out, target, [narrowed(out, value, kind, _mode(instruction))])
    elif kind == "bf16":
        store(out, target, [narrowed(out, out.value(".".join([*start, "f32.f32"]), value), kind)])
    else:
        out.emit(".".join([*start, kind, "f32"]), target, value)


def to_tf32(out: Sequence, instruction: Instruction) -> None:
    """To nearest, with ties away from zero."""
    target, source = instruction.operands
    value = out.value("mov.b32", source)
    is_finite = out.test("lt.f32", out.value("abs.f32", value), _f32(float("inf")))
    rounded = out.choose(is_finite, out.value("add.u32", value, 0x1000), value)
    out.emit("and.b32", target, rounded, 0xFFFFE000)


def to_fp8(out: Sequence, instruction: Instruction) -> None:
    *_, kind, source_kind = instruction.opcode.split(".")
    target, *sources = instruction.operands
    fraction, bias, largest = _FP8[kind.removesuffix("x2")]
    if source_kind == "f32":
        values = [out.value("mov.b32", each) for each in reversed(sources)]
    else:
        values = widened(out, sources[0], source_kind)
    codes, dropped = [], 23 - fraction
    for value in (_clamped(out, instruction, each, largest) for each in values):
        size = out.value("and.b32", value, _MAGNITUDE)
        tie = out.value("add.u32", out.value("bfe.u32", size, dropped, 1), (1 << dropped - 1) - 1)
        normal = out.value("shr.u32", out.value("add.u32", size, tie), dropped)
        normal = out.value("sub.u32", normal, (127 - bias) << fraction)
        scaled = out.value("mul.rn.f32", size, _f32(2.0 ** (bias - 1 + fraction)))
        is_subnormal = out.test("lt.f32", size, _f32(2.0 ** (1 - bias)))
        code = out.choose(is_subnormal, out.value("cvt.rni.u32.f32", scaled), normal)
        code = out.value("bfi.b32", out.value("shr.u32", value, 31), code, 7, 1)
        codes.append(out.choose(_is_nan(out, value), _NAN_8, code))
    out.emit("cvt.u16.u32", target, out.value("bfi.b32", codes[1], codes[0], 8, 8))


def from_fp8(out: Sequence, instruction: Instruction) -> None:
    kind, (target, source) = instruction.opcode.split(".")[-1][:4], instruction.operands
    both, halves = out.value("cvt.u32.u16", source), []
    for code in (out.value("bfe.u32", both, place, 8) for place in (0, 8)):
        if kind == "e5m2":
            (value,) = widened(
                out, out.value("cvt.u16.u32", out.value("shl.b32", code, 8), kind="b16"), "f16"
            )
        else:
            size = out.value("and.b32", code, _NAN_8)
            value = out.value("mul.rn.f32", out.value("shl.b32", size, 20), _f32(2.0**120))
            value = out.value("bfi.b32", out.value("shr.u32", code, 7), value, 31, 1)
            value = out.choose(out.test("eq.u32", size, _NAN_8), _MAGNITUDE, value)
        halves.append(narrowed(out, _clamped(out, instruction, value), "f16"))
    store(out, target, halves)


def extreme(out: Sequence, name: str, one: str, other: str, *, keeps_nan: bool) -> str:
    """`name` is min or max."""
    result = out.value(f"{name}.f32", one, other)
    return out.choose(out.test("nan.f32", one, other), _MAGNITUDE, result) if keeps_nan else result


def extreme_f32(out: Sequence, instruction: Instruction) -> None:
    """Of two values or of three."""
    target, result, *others = instruction.operands
    for other in others:
        result = extreme(
            out, instruction.opcode[:3], result, other, keeps_nan=instruction.has("NaN")
        )
    out.emit("mov.b32", target, result)


def arithmetic(out: Sequence, instruction: Instruction) -> None:
    name, *_, kind = instruction.opcode.split(".")
    target, *sources = instruction.operands
    halves = []
    for values in zip(*[widened(out, each, kind) for each in sources], strict=True):
        if name in ("min", "max"):
            result = extreme(out, name, *values, keeps_nan=instruction.has("NaN"))
        elif name == "neg":
            result = out.value("xor.b32", *values, _SIGN)
        elif name == "abs":
            result = out.value("and.b32", *values, _MAGNITUDE)
        else:
            result = _clamped(out, instruction, _to_odd(out, f"{name}.{{}}.f32", *values))
        halves.append(narrowed(out, result, kind))
    store(out, target, halves)


def comparison(out: Sequence, instruction: Instruction) -> None:
    name, relation, *kinds = instruction.opcode.split(".")
    target, *sources = instruction.operands
    pairs = zip(*[widened(out, each, kinds[-1]) for each in sources], strict=True)
    results = [out.test(f"{relation}.f32", *pair) for pair in pairs]
    if name == "setp":
        for predicate, result in zip(target.split("|"), results, strict=True):
            out.emit("mov.pred", predicate, result)
    elif len(results) == 1 and kinds[0].endswith("32"):
        out.emit("selp.b32", target, -1, 0, *results)
    else:
        true = 0x3F80 if kinds[0].startswith("bf16") else 0xFFFF
        store(out, target, [out.value("selp.b16", true, 0, each, kind="b16") for each in results])


def packed_f32(out: Sequence, instruction: Instruction) -> None:
    """Arithmetic on two f32 values in one register, as two instructions."""
    target, *sources = instruction.operands
    pairs = [[out.register(), out.register()] for _ in sources]
    for pair, source in zip(pairs, sources, strict=True):
        out.emit("mov.b64", vector(*pair), out.value("mov.b64", source, kind="b64"))
    opcode = instruction.opcode.removesuffix("x2")
    out.emit(
        "mov.b64", target, vector(*(out.value(opcode, *each) for each in zip(*pairs, strict=True)))
    )
