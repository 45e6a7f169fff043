"""The instructions that can be replaced. The assembler says which of them have to be."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from . import copies, floats, warps
from .sequence import Instruction, Sequence


class Rewrite(NamedTuple):
    # As reports call it.
    name: str
    # It lists every modifier, so that a form with another meaning is never taken for this one.
    opcode: str
    write: Callable[[Sequence, Instruction], None]


_CLAMPS = r"(\.relu|\.satfinite)*"
_INTEGER = "[su](8|16|32|64)"
_RELATION = "(eq|ne|lt|le|gt|ge)u?|num|nan"
_MMA = r"mma\.sync\.aligned\.m16n8"

REWRITES = (
    Rewrite(
        "cp.async",
        r"cp\.async\.c[ag]\.shared(::cta)?\.global(\.L2::(cache_hint|\d+B))*",
        copies.copy,
    ),
    Rewrite("cp.async", r"cp\.async\.(commit_group|wait_group|wait_all)", copies.nothing),
    Rewrite(
        "mbarrier.try_wait",
        r"mbarrier\.try_wait(\.(parity|acquire|relaxed|cta|shared|shared::cta))*\.b64",
        copies.try_wait,
    ),
    Rewrite("redux", r"redux\.sync\.\w+(\.[bsu]32|(\.abs)?(\.NaN)?\.f32)", warps.reduction),
    Rewrite("cvt.bf16", rf"cvt\.r[nzmp]{_CLAMPS}\.bf16(x2)?\.f32", floats.from_f32),
    Rewrite("cvt.bf16", rf"cvt(\.r[nzmp])?\.bf16\.(f16|f64|{_INTEGER})", floats.to_bf16),
    Rewrite("cvt.bf16", rf"cvt(\.r[nzmp]i?)?\.(b?f16|f32|f64|{_INTEGER})\.bf16", floats.from_bf16),
    Rewrite("cvt.f16", rf"cvt\.r[nz]{_CLAMPS}\.f16(x2)?\.f32", floats.from_f32),
    Rewrite("cvt.tf32", r"cvt\.rna\.tf32\.f32", floats.to_tf32),
    Rewrite("cvt.fp8", rf"cvt\.rn{_CLAMPS}\.e(4m3|5m2)x2\.(f32|f16x2)", floats.to_fp8),
    Rewrite("cvt.fp8", r"cvt\.rn(\.relu)?\.f16x2\.e(4m3|5m2)x2", floats.from_fp8),
    Rewrite(
        "bf16 arithmetic",
        r"((add|sub|mul)(\.rn)?|fma\.rn(\.relu)?|neg|abs|(min|max)(\.NaN)?)\.bf16(x2)?",
        floats.arithmetic,
    ),
    Rewrite(
        "bf16 arithmetic",
        rf"(setp\.({_RELATION})|set\.({_RELATION})\.(bf16(x2)?|[su](16|32)))\.bf16(x2)?",
        floats.comparison,
    ),
    Rewrite("f16 arithmetic", r"(fma\.rn\.relu|(min|max)(\.NaN)?)\.f16(x2)?", floats.arithmetic),
    Rewrite("f32 arithmetic", r"(min|max)(\.NaN)?\.f32", floats.extreme_f32),
    Rewrite("f32 arithmetic", r"(add|sub|mul|fma)(\.r[nzmp])?(\.ftz)?\.f32x2", floats.packed_f32),
    Rewrite(
        "256-bit access",
        r"(ld|st)\.global(\.(nc|ca|cg|cs|wb|wt|L1::\w+))*\.(v8\.[bsuf]32|v4\.[bsuf]64)",
        copies.wide_access,
    ),
    Rewrite(
        "stmatrix",
        r"stmatrix\.sync\.aligned(\.(m8n8|x[124]|trans))+\.shared(::cta)?\.b16",
        warps.store_matrices,
    ),
    Rewrite("mma.f16", rf"{_MMA}k(8|16)\.row\.col\.(f16|f32)\.f16\.f16\.\2", warps.matrix_product),
    Rewrite("mma.bf16", rf"{_MMA}k(8|16)\.row\.col\.f32\.bf16\.bf16\.f32", warps.matrix_product),
    Rewrite("mma.tf32", rf"{_MMA}k(4|8)\.row\.col\.f32\.tf32\.tf32\.f32", warps.matrix_product),
)


def rewrite_for(instruction: Instruction) -> Rewrite | None:
    return next((each for each in REWRITES if re.fullmatch(each.opcode, instruction.opcode)), None)
