"""The flags that are fuzzed: which compilers have each, since when, and its conflicts."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .._base.errors import InputError
from .._base.limits import listed
from .._base.text import items
from .compiler_names import kind_of
from .version import Version


@dataclass(frozen=True)
class Option:
    """One compiler option. `{}` in its spelling stands for one of `values`."""

    family: str
    spelling: str
    values: tuple[str, ...]
    # The first toolkit in which each compiler has it.
    since: dict[str, str | None] = field(compare=False)
    # Matches a compiler message that this option is known to bring about.
    symptom: str
    bad_values: tuple[str, ...] = ()
    # It can bring about any error at all, and no message will name it.
    is_suspect: bool = False

    @property
    def name(self) -> str:
        return self.spelling.format("").rstrip("=")

    def known_to(self, compiler: str, toolkit: Version) -> bool:
        since = self.since.get(kind_of(compiler))
        return since is not None and toolkit >= since


def _option(
    family: str,
    spelling: str,
    values: str = "",
    *,
    nvcc: str | None = "11.0",
    nvrtc: str | None = None,
    clang: bool = False,
    symptom: str = "",
    bad: str = "",
    suspect: bool = False,
) -> Option:
    word = re.sub(r"^-X\w+=", "", spelling).split("=")[0].strip("-{}").removesuffix("c++")
    named = rf"(?<![\w-])-*{re.escape(word)}\b" if len(word) > 2 else rf"(?<![\w-])-{word}\d?\b"
    pattern = f"{named}|{symptom}" if symptom else named
    return Option(
        family,
        spelling,
        (*values.split(),) or ("",),
        {"nvcc": nvcc, "nvrtc": nvrtc, "clang": "11.0" if clang else None},
        pattern,
        (*bad.split(),),
        suspect,
    )


_BOOL = "true false"

OPTIONS = (
    _option("optimization", "-O{}", "0 1 2 3", clang=True, symptom="expected a number", bad="x"),
    _option(
        "optimization",
        "-Xptxas=-O{}",
        "0 1 2 3",
        clang=True,
        nvrtc="12.0",
        symptom="Optimized debug",
    ),
    _option("optimization", "-dopt={}", "on", nvcc="11.7", nvrtc="12.1", bad="off"),
    _option(
        "optimization",
        "-Ofc={}",
        "min mid max",
        nvcc="12.9",
        nvrtc="12.9",
        symptom="Ofast-compile|'fc=",
    ),
    _option("optimization", "--extra-device-vectorization", nvrtc="11.2"),
    _option("optimization", "--jump-table-density={}", "0 50 101", nvcc="12.4", nvrtc="12.4"),
    _option("debug", "-G", clang=True, nvrtc="11.0", symptom="device-debug|Optimized debug"),
    _option("debug", "-lineinfo", clang=True, nvrtc="11.0", symptom="generate-line-info"),
    _option("debug", "-g", clang=True),
    _option("debug", "--source-in-ptx"),
    _option("debug", "--optimization-info={}", "inline", nvcc="11.2", nvrtc="11.2", bad="all"),
    _option(
        "ptxas", "-Xptxas=-dlcm={}", "ca cg", clang=True, nvrtc="12.0", symptom="def-load-cache"
    ),
    _option(
        "ptxas", "-Xptxas=-dscm={}", "wb cg", clang=True, nvrtc="12.0", symptom="def-store-cache"
    ),
    _option("ptxas", "-Xptxas=--allow-expensive-optimizations={}", _BOOL, clang=True, nvrtc="12.0"),
    _option("ptxas", "-Xptxas=--disable-optimizer-constants", clang=True, nvrtc="12.0"),
    _option("ptxas", "-Xptxas=--register-usage-level={}", "0 10", nvcc="12.0", nvrtc="12.0"),
    _option("ptxas", "-Xptxas=--warn-on-spills", nvrtc="12.0", symptom="spilled"),
    _option("float", "--use_fast_math", clang=True, nvrtc="11.0"),
    _option("float", "--ftz={}", _BOOL, clang=True, nvrtc="11.0", bad="maybe"),
    _option("float", "--prec-div={}", "false true", nvrtc="11.0"),
    _option("float", "--prec-sqrt={}", "false true", nvrtc="11.0"),
    _option("float", "--fmad={}", "false true", clang=True, nvrtc="11.0"),
    _option(
        "registers",
        "-maxrregcount={}",
        "24 32 64 255",
        clang=True,
        nvrtc="11.0",
        symptom="[Rr]egister|regcount|expected a number",
        bad="many",
    ),
    _option("language", "-std=c++{}", "17 14 11", clang=True, nvrtc="11.0", suspect=True, bad="99"),
    _option("language", "--expt-relaxed-constexpr"),
    _option("language", "--extended-lambda"),
    _option("language", "--default-stream={}", "per-thread legacy", bad="mine"),
    _option("language", "--device-int128", nvcc=None, nvrtc="11.5"),
    _option(
        "language",
        "--builtin-move-forward={}",
        "false",
        nvcc=None,
        nvrtc="11.0",
        symptom="no member .(move|forward)",
    ),
    _option("linking", "-rdc={}", "true", nvrtc="11.0", symptom="relocatable-device-code"),
    _option("linking", "-dlto", nvcc="11.4", nvrtc="12.9", symptom="link-time-opt|lto_"),
    _option("linking", "-ewp", nvrtc="11.0", symptom="extensible-whole-program"),
    _option("linking", "-Xcompiler=-fPIC", clang=True),
    _option("compression", "--no-compress"),
    _option("compression", "-Xfatbin=-compress-all"),
    _option("compression", "--compress-mode={}", "size speed balance none", nvcc="12.8"),
    _option("parallel", "--split-compile={}", "2 1", nvcc="12.2", nvrtc="12.4"),
    _option("parallel", "--threads={}", "2", nvcc="11.2"),
    _option("warnings", "-w", clang=True, nvrtc="11.0", symptom="disable-warnings"),
    _option("warnings", "-Wreorder"),
    _option("warnings", "--display-error-number", nvcc="11.2", nvrtc="11.3"),
    _option("warnings", "-Xptxas=--warning-as-error", nvrtc="12.0", suspect=True),
    _option(
        "warnings",
        "-Werror={}",
        "all-warnings cross-execution-space-call deprecated-declarations reorder",
        suspect=True,
        bad="everything",
    ),
    _option("optimization", "-fno-unroll-loops", nvcc=None, clang=True),
    _option("optimization", "-fno-slp-vectorize", nvcc=None, clang=True),
    _option("optimization", "-fno-inline-functions", nvcc=None, clang=True),
    _option("optimization", "-fno-strict-aliasing", nvcc=None, clang=True),
    _option("optimization", "-fcuda-short-ptr", nvcc=None, clang=True),
    _option("language", "-fwrapv", nvcc=None, clang=True),
    _option("float", "-ffp-contract={}", "off on fast", nvcc=None, clang=True),
    _option("float", "-ffinite-math-only", nvcc=None, clang=True),
)

FAMILIES = tuple(dict.fromkeys(option.family for option in OPTIONS))

# Values that came later than their option.
_LATE_VALUES = {"-std=c++20": "12.0"}

# Pairs of option names that a compiler refuses together, or of which it ignores one.
CONFLICTS = (
    ("-G", "-Xptxas=-O"),
    ("-G", "-dlto"),
    ("-G", "-lineinfo"),
    ("-G", "-Ofc"),
    ("-G", "--split-compile"),
    ("-rdc", "-ewp"),
    ("-dlto", "-ewp"),
    ("-Ofc", "-Xptxas=-O"),
    ("--no-compress", "--compress-mode"),
    ("--no-compress", "-Xfatbin=-compress-all"),
    ("-w", "-Werror"),
    ("-w", "-Xptxas=--warning-as-error"),
)

_BY_TEXT = {o.spelling.format(v): o for o in OPTIONS for v in (*o.values, *o.bad_values)}
_BY_TEXT["-std=c++20"] = _BY_TEXT["-std=c++17"]


class Flag(str):
    """A generated flag. It reads as nvcc spells it, and `build` spells it for its own cell.

    A flag that the cell's compiler lacks is left out with a note, unless it is `forced`.
    """

    forced: bool

    def __new__(cls, text: str, forced: bool = False) -> Flag:
        if text not in _BY_TEXT:
            raise ValueError(f"{text!r} is not a generated flag; pass it as a plain string")
        self = super().__new__(cls, text)
        self.forced = forced
        return self

    def __repr__(self) -> str:
        return f"Flag({str(self)!r}{', forced=True' if self.forced else ''})"


def option_of(flag: Flag) -> Option:
    return _BY_TEXT[flag]


def is_known(flag: Flag, compiler: str, toolkit: Version) -> bool:
    return option_of(flag).known_to(compiler, toolkit) and toolkit >= _LATE_VALUES.get(flag, "0")


def good_flags(option: Option) -> list[Flag]:
    bad = {option.spelling.format(value) for value in option.bad_values}
    return [Flag(text) for text, owner in _BY_TEXT.items() if owner is option and text not in bad]


def parse_families(families: str | Iterable[str] | None) -> tuple[str, ...]:
    """By default all but the one whose flags may change floating-point results."""
    if families is None:
        return tuple(family for family in FAMILIES if family != "float")
    text = ",".join(listed("families", families, str, "a name"))
    names = items(text.lower().replace("optimisation", "optimization"))
    for name in names or [""]:
        if name not in (*FAMILIES, "all"):
            raise InputError(
                f"{name!r} is no family of flags; there are {', '.join(FAMILIES)}, or all"
            )
    return tuple(family for family in FAMILIES if family in names or "all" in names)
