"""A kernel for each form of instruction that can be lowered.

Thread i reads 16 words at `inputs` into a0..a15, and writes d0..d3 to `outputs`. h0..h2 are the low
halves of the first three words, and `wide` is the first two.
"""

import itertools
import subprocess

import numpy as np

from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._lowering.lower import lower
from pytest_cudamatrix._toolkit.toolkit import find_tool

MODES, BOTH = ("rn", "rz", "rm", "rp"), ("", "x2")
INTEGERS = {"s16": "h0", "u16": "h0", "s32": "a0", "u32": "a0", "s64": "wide", "u64": "wide"}
RESULTS = {"16": "half", "32": "d0", "64": "long"}
RELATIONS = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan".split()  # noqa: SIM905


def _operands(count, pair):
    return ", ".join(
        ["d0" if pair else "half", *(f"{'a' if pair else 'h'}{i}" for i in range(count))]
    )


def _conversions():
    clamps = ("", ".relu", ".satfinite", ".relu.satfinite")
    for mode, clamp, kind in itertools.product(MODES[:2], clamps, ("bf16", "f16")):
        yield f"cvt.{mode}{clamp}.{kind}x2.f32 d0, a0, a1"
        if kind == "bf16" or "relu" in clamp:
            yield f"cvt.{mode}{clamp}.{kind}.f32 half, a0"
    for mode in MODES:
        yield f"cvt.{mode}.bf16.f32 half, a0"
        yield f"cvt.{mode}.bf16.f64 half, wide"
        yield f"cvt.{mode}.bf16.f16 half, h0"
        yield f"cvt.{mode}.f16.bf16 half, h0"
        yield f"cvt.{mode}i.bf16.bf16 half, h0"
        for kind, source in INTEGERS.items():
            yield f"cvt.{mode}.bf16.{kind} half, {source}"
            yield f"cvt.{mode}i.{kind}.bf16 {RESULTS[kind[1:]]}, h0"
    yield from ("cvt.f32.bf16 d0, h0", "cvt.f64.bf16 long, h0", "cvt.rna.tf32.f32 d0, a0")
    for kind, relu in itertools.product(("e4m3x2", "e5m2x2"), ("", ".relu")):
        yield f"cvt.rn.satfinite{relu}.{kind}.f32 half, a0, a1"
        yield f"cvt.rn.satfinite{relu}.{kind}.f16x2 half, a0"
        yield f"cvt.rn{relu}.f16x2.{kind} d0, h0"


def _arithmetic():
    of_both = {"fma.rn.relu": 3, "min": 2, "max": 2, "min.NaN": 2, "max.NaN": 2}
    of_bf16 = {"add.rn": 2, "sub.rn": 2, "mul.rn": 2, "add": 2, "fma.rn": 3, "neg": 1, "abs": 1}
    for pair in BOTH:
        yield from (f"{op}.f16{pair} {_operands(n, pair)}" for op, n in of_both.items())
        yield from (
            f"{op}.bf16{pair} {_operands(n, pair)}" for op, n in (of_both | of_bf16).items()
        )
        yield f"set.lt.bf16{pair}.bf16{pair} {_operands(2, pair)}"
    for relation in RELATIONS:
        yield f"setp.{relation}.bf16x2 p|q, a0, a1; selp.b32 d0, 1, 0, p; selp.b32 d1, 1, 0, q"
    yield "setp.ge.bf16 p, h0, h1; selp.b32 d0, 1, 0, p"
    yield from ("set.ne.u32.bf16x2 d0, a0, a1", "set.ne.u32.bf16 d0, h0, h1")
    yield from ("set.gt.u16.bf16 half, h0, h1", "min.NaN.f32 d0, a0, a1", "max.NaN.f32 d0, a0, a1")
    yield "setp.lt.s32 p, a3, 0; @!p add.rn.bf16x2 a0, a0, a0; mov.b32 d0, a0"


def _reductions():
    for op in "add.u32 add.s32 min.u32 min.s32 max.u32 max.s32 and.b32 or.b32 xor.b32".split():  # noqa: SIM905
        yield f"redux.sync.{op} d0, a0, 0xffffffff"
        # Groups of lanes, each with its own mask.
        yield f"and.b32 d1, a1, 3; match.any.sync.b32 d1, d1, -1; redux.sync.{op} d0, a0, d1"
    yield "setp.gt.u32 p, lane, 20; @p exit; redux.sync.add.u32 d0, a0, -1"


def _copies():
    end = "cp.async.commit_group; cp.async.wait_group 0; ld.shared.v4.b32 {d0, d1, d2, d3}, [slot]"
    start = "st.shared.v4.b32 [slot], {a8, a9, a10, a11}; setp.lt.s32 p, a5, 0"
    for size in (4, 8, 16):
        for limit in ("", ", a4", ", p", ", 3"):
            copy = f"cp.async.ca.shared.global [slot], [from + 16], {size}{limit}"
            yield f"{start}; rem.u32 a4, a4, {size + 1}; {copy}; {end}"
    copy = "@p cp.async.cg.shared.global.L2::128B [slot], [from], 16"
    yield f"{start}; {copy}; cp.async.wait_all; {end}"


def _matrix_stores():
    for count, trans in itertools.product((1, 2, 4), ("", ".trans")):
        registers = ", ".join(f"a{n}" for n in range(count))
        yield (
            "st.shared.v4.b32 [slot], {a8, a9, a10, a11}; bar.sync 0; xor.b32 a7, lane, 5; "
            "sub.u32 a7, a7, lane; mad.lo.u32 a7, a7, 16, slot; sub.u32 a7, a7, 16; "
            f"stmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 [a7 + 16], {{{registers}}}; "
            "bar.sync 0; ld.shared.v4.b32 {d0, d1, d2, d3}, [slot]"
        )


_ALL = (_conversions(), _arithmetic(), _reductions(), _copies(), _matrix_stores())
EXACT = [*dict.fromkeys(itertools.chain(*_ALL))]
# Only sm_100 has these, so each comes with what NumPy makes of a's, one row for each thread.
_PAIRS = "mov.b64 from, {a2, a3}; %s.f32x2 long, wide, from%s"
NEWEST = {
    "redux.sync.min.f32 d0, a0, -1": lambda a: _of_warps(np.nanmin, a[:, 0]),
    "redux.sync.max.abs.f32 d0, a0, -1": lambda a: _of_warps(np.nanmax, abs(a[:, 0])),
    "redux.sync.max.NaN.f32 d0, a0, -1": lambda a: _of_warps(np.max, a[:, 0]),
    "max.f32 d0, a0, a1, a2": lambda a: np.nanmax(a[:, :3], 1, keepdims=True),
    "min.NaN.f32 d0, a0, a1, a2": lambda a: a[:, :3].min(1, keepdims=True),
    _PAIRS % ("sub", ""): lambda a: a[:, :2] - a[:, 2:4],
    _PAIRS % ("mul.rn", ""): lambda a: a[:, :2] * a[:, 2:4],
    _PAIRS % ("fma.rn", ", from"): lambda a: (a[:, :2].astype("f8") + 1) * a[:, 2:4],
    "ld.global.nc.v8.b32 {d0, a1, a2, d1, d2, a5, a6, d3}, [from + 32]": lambda a: a[
        :, [8, 11, 12, 15]
    ],
    "st.global.v8.b32 [from], {a8, a9, a10, a11, a0, a1, a2, a3}; "
    "ld.global.v2.b32 {d0, d1}, [from + 8]; ld.global.v2.b32 {d2, d3}, [from + 16]": lambda a: a[
        :, [10, 11, 0, 1]
    ],
}


def _of_warps(reduce, values):
    return reduce(values.reshape(-1, 32), 1).repeat(32)[:, None]


# These are lowered for sm_80, since sm_75 has no mbarrier.
WAITS = [
    f"mbarrier.init.shared.b64 [slot], 2; mbarrier.arrive.shared.b64 long, [slot]; {wait}; "
    "selp.b32 d0, 1, 0, p; mbarrier.arrive.shared.b64 _, [slot]; "
    f"{wait}; selp.b32 d1, 1, 0, p; mov.b64 long, 0"
    for wait in (
        "mbarrier.try_wait.shared.b64 p, [slot], long, 100",
        "mbarrier.try_wait.parity.acquire.cta.shared::cta.b64 p, [slot], 0, 100",
    )
]
# A is in a0..a3, B in a4 and a5, and C from a8.
PRODUCTS = {
    (kind, k, total): (
        f"mma.sync.aligned.m16n8k{k}.row.col.{total}.{kind}.{kind}.{total} "
        + ("{d0, d1, d2, d3}, " if total == "f32" else "{d0, d1}, ")
        + ("{a0, a1, a2, a3}, {a4, a5}, " if is_long else "{a0, a1}, {a4}, ")
        + ("{a8, a9, a10, a11}" if total == "f32" else "{a8, a9}")
    )
    for kind, k, total, is_long in [
        ("f16", 16, "f32", True),
        ("f16", 16, "f16", True),
        ("bf16", 16, "f32", True),
        ("bf16", 8, "f32", False),
        ("tf32", 8, "f32", True),
        ("tf32", 4, "f32", False),
    ]
}

BLOCK = 128
_KERNEL = """
.visible .entry k%d(.param .u64 inputs, .param .u64 outputs) {
    .reg .b32 a<16>, d<4>, i, lane, slot;
    .reg .b16 h<3>, half;
    .reg .b64 from, to, wide, long;
    .reg .pred p, q;
    .shared .align 16 .b8 room[2048];
    mov.u32 i, %%tid.x; mov.u32 slot, room; mad.lo.u32 slot, i, 16, slot;
    mov.u32 lane, %%ctaid.x; mad.lo.u32 i, lane, 128, i; mov.u32 lane, %%laneid;
    ld.param.u64 from, [inputs]; mad.wide.u32 from, i, 64, from;
    ld.param.u64 to, [outputs]; mad.wide.u32 to, i, 16, to;
    ld.global.v4.b32 {a0, a1, a2, a3}, [from]; ld.global.v4.b32 {a4, a5, a6, a7}, [from + 16];
    ld.global.v4.b32 {a8, a9, a10, a11}, [from + 32];
    cvt.u16.u32 h0, a0; cvt.u16.u32 h1, a1; cvt.u16.u32 h2, a2; mov.b64 wide, {a0, a1};
    mov.b32 d0, 0; mov.b32 d1, 0; mov.b32 d2, 0; mov.b32 d3, 0; mov.b16 half, 0; mov.b64 long, 0;
    %s;
    mov.b64 {a0, a1}, long; cvt.u32.u16 a2, half;
    xor.b32 d0, d0, a0; xor.b32 d1, d1, a1; xor.b32 d0, d0, a2;
    st.global.v4.b32 [to], {d0, d1, d2, d3};
    ret;
}
"""


def module_of(forms, target="sm_90"):
    """Its kernels are k0, k1 and so on."""
    kernels = "".join(_KERNEL % (number, form) for number, form in enumerate(forms))
    version = "8.8" if target == "sm_100a" else "8.2"
    return f".version {version}\n.target {target}\n.address_size 64\n{kernels}"


class Ptxas:
    """After a success the cubin, for sm_90, is at `output`."""

    def __init__(self, toolkit, output):
        self._program, self.output = find_tool(toolkit, "ptxas"), output

    def errors_of(self, ptx):
        (source := self.output.with_suffix(".ptx")).write_text(ptx)
        line = [self._program, "-arch=sm_90", source, "-o", self.output]
        done = subprocess.run(line, capture_output=True, text=True)
        return done.stderr if done.returncode else ""

    def lower(self, ptx, target):
        return lower(ptx, Arch(target), self.errors_of)
