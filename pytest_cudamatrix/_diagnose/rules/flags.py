"""Options that a compiler does not know, or can't combine."""

from __future__ import annotations

import re

from ..._base.diagnosis import Diagnosis
from ..context import Clues
from ..hit import Hit
from ..rule import Rule, Scope, Weight

_TOOL = r"(?:nvcc|nvrtc|ptxas|nvlink|fatbinary|cicc)(?:\.exe)?"
_HOST_OPTION = (
    r"-(?:f(?!mad|tz|atbin|device|max|orward|random)|W(?!error|no-dep|ext|reo)|march|pthread)|/"
)

# The first nvcc that takes an option. NVRTC took some of them later.
_SINCE = {
    r"-+(?:Ofc|Ofast-compile)": "12.9",
    r"-+(?:compress-mode|static-global-template-stub|device-entity-has-hidden-visibility)": "12.8",
    r"-+split-compile(?!-)": "12.1",
    r"-+(?:dopt)": "11.7",
    r"-+threads|-t\d*$": "11.2",
    r"-+std$": "7.0",
    r"-+(?:generate-dependencies-with-compile|forward-unknown-to-host-compiler)": "10.2",
}
_STANDARD_SINCE = {"c++17": "11.0", "c++20": "12.0"}


def _unknown(hit: Hit, clues: Clues) -> Diagnosis:
    flag, tool = hit["flag"], hit["tool"].lower() or "nvcc"
    if tool == "nvcc" and flag[:1].isalpha():
        flag = f"-{flag}"  # An old nvcc leaves the dash out.
    if tool in ("cicc", "fatbinary") and re.match(r"-+(?:image|orig_src|cicc|embedded)", flag):
        summary = f"{tool} does not know {flag}, so it is not of the same toolkit as its caller"
        return hit.says("toolkit-mismatch", summary)
    if tool == "ptxas":
        return hit.says("flag-unknown", f"ptxas does not know {flag}", "take it out of -Xptxas")
    who = {"nvrtc": "NVRTC"}.get(tool, tool) + (f" {clues.toolkit}" if clues.toolkit else "")
    since = next((first for name, first in _SINCE.items() if re.match(name, flag)), None)
    fix = f"correct or remove {flag}"
    if tool == "nvrtc":
        fix += "; NVRTC takes only some of nvcc's options"
    elif since and not (clues.toolkit and clues.toolkit >= since):
        fix = f"remove {flag}, or use CUDA {since} or newer"
    elif tool == "nvcc" and re.match(_HOST_OPTION, flag):
        fix = f"it is the host compiler's: write -Xcompiler={flag}"
        if flag.startswith("-Wl,"):
            fix = f"it is the linker's: write -Xlinker={flag[4:]}"
        fix += clues.reader.choose(
            cmake="; in CMake, keep it to C++ with $<$<COMPILE_LANGUAGE:CXX>:...>"
        )
    elif not clues.failed:
        fix += "; if the project passes it, `nvcc --version` is not the CUDA that it expects"
    return hit.says("flag-unknown", f"{who} does not know the option {flag}", fix)


def _forwarded(hit: Hit, clues: Clues) -> Diagnosis:
    flag = hit["flag"]
    since = next((first for name, first in _SINCE.items() if re.match(name, flag)), None)
    summary = f"the host compiler was given {flag}, and does not know it"
    fix = f"remove {flag}, or choose a host compiler that has it"
    if re.match(r"--(?:orig_src_|gen_module_id|unicode_source|static-host-stub)", flag):
        summary = f"a part of nvcc does not know {flag}, so it is of an older toolkit than nvcc"
        return hit.says("toolkit-mismatch", summary)
    if flag.endswith(".cu"):
        summary, fix = f"the file name {flag} is read as an option", f"write ./{flag}"
    elif clues.context.compiler == "clang":
        summary = f"clang does not know the option {flag}"
        fix = f"remove {flag}, or keep it to nvcc's cells"
    elif since:
        summary = f"{flag} is newer than this nvcc, which passed it on to the host compiler"
        fix = f"remove {flag}, or use CUDA {since} or newer"
    return hit.says("flag-unknown", summary, fix)


def _bad_value(hit: Hit, clues: Clues) -> Diagnosis:
    value, option = hit["value"], hit["option"].strip("-")
    if value.startswith(("fc=", "fast-compile")):
        summary = f"this nvcc has no -O{value}, and reads it as -O with a level"
        return hit.says("flag-unknown", summary, f"remove -O{value}, or use CUDA 12.9 or newer")
    if re.match(r"(?:arch|tune|cpu|fpu)=|avx|sse|fma|f16c", value):
        summary = f"-m{value} is the host compiler's, and nvcc reads it as -m with a size"
        return hit.says("flag-unknown", summary, f"write -Xcompiler=-m{value}")
    name = rf"-+{re.escape(option)}[= ]\S+" if option else r"(?!)"
    valued = rf"-[^ ]*[= ]{re.escape(value)}" if value else r"(?!)"
    given = clues.flags(valued, hit) or clues.flags(name, hit)
    flag = given[-1] if given else f"-{option}={value}" if option and value else ""
    what = flag or (f"the value of -{option}" if option else f"the option value {value!r}")
    fix = "give it a value that this compiler takes, or remove it"
    if re.search(r"missing (?:code|arch)", hit.text):
        fix = "give both parts in one argument, as in -gencode=arch=compute_80,code=sm_80; a "
        fix += "shell, CMake or a wrapper may have split it at the comma"
    elif since := _STANDARD_SINCE.get(value):
        fix = f"{value} needs CUDA {since} or newer (`which nvcc` may show an older one than "
        fix += "you mean); or ask for an older standard"
    return hit.says("flag-unknown", f"the compiler does not take {what}: {_message(hit)}", fix)


def _message(hit: Hit) -> str:
    return re.split(r"(?:fatal|error) ?: ", hit.text, maxsplit=1)[-1][:200]


def _conflict(hit: Hit, clues: Clues) -> Diagnosis:
    return hit.says("flag-conflict", f"options conflict: {_message(hit)}")


def _promoted(hit: Hit, clues: Clues) -> Diagnosis:
    werror = " ".join(clues.flags(r"\S*(?:-Werror|-warning-as-error)\S*", hit)) or "-Werror"
    summary = f"{werror} made an error of a warning about options: {_message(hit)}"
    return hit.says("flag-conflict", summary, f"change that option, or remove {werror}")


def _sticky_suffix(hit: Hit, clues: Clues) -> Diagnosis:
    given = clues.flags(r"(?:-arch|--gpu-architecture)[= ]\S+", hit)
    summary = f"NVRTC kept the suffix of an earlier -arch for a later one {' '.join(given)}"
    return hit.says("flag-conflict", summary.strip(), "give -arch once")


RULES = (
    Rule(
        "flag-unknown",
        "nvcc fatal   : Unknown option '-fPIC'",
        rf"""
        (?P<tool>{_TOOL}) (?:fatal|error) ?: unknown option '?(?P<flag>[^']*)
        (?P<tool>nvrtc): error: unrecognized option (?P<flag>\S+)
        (?P<tool>nvc\+\+)-error-unknown switch: (?P<flag>\S+)
        (?P<tool>nvvm).{{0,40}}(?:unsupported|unknown) option:? '?(?P<flag>[^' ]+)
        """,
        _unknown,
    ),
    Rule(
        "flag-unknown",
        "nvcc -forward-unknown-to-host-compiler -compress-mode=size -c blur.cu\n"
        "gcc: error: unrecognized command-line option '-compress-mode=size'",
        r"""
        error: unrecognized (?:command.line )?option '(?P<flag>[^']+)'
        error: (?:unknown argument|unsupported option):? '(?P<flag>[^']+)'
        error: unrecognized debug output level '(?P<flag>[^']+)'
        error: bad value \(?'(?P<flag>[^']+)'\)? for
        error: '(?P<flag>-W[^']+)': no option
        error: argument to '(?P<flag>-[^']+)' should be
        error d8021 ?: invalid numeric argument '(?P<flag>[^']+)'
        command-line error(?: #\S+)?: invalid option: (?P<flag>\S+)
        """,
        _forwarded,
        scope=Scope.CUDA,
    ),
    Rule(
        "flag-unknown",
        "nvcc fatal   : Value 'c++20' is not defined for option 'std'",
        rf"""
        (?:value|keyword) '(?P<value>[^']*)' is not defined for option '(?P<option>[^']*)'
        {_TOOL} \w+ : '(?P<value>[^']*)': expected (?:a number|true or false|an? )
        {_TOOL} \w+ : .{{0,20}}value \((?P<value>[^)]*)\) out of range
        {_TOOL} \w+ : (?:no )?argument expected after '(?P<option>[^']*)'
        {_TOOL} \w+ : no value specified for option '(?P<option>[^']*)'
        {_TOOL} \w+ : invalid value '(?P<value>[^']*)' (?:for|of) (?:option )?'?(?P<option>[\w-]+)
        {_TOOL}:? \w+ ?: (?:argument|option value) \w+ '?(?P<option>-[\w-]+).* must be
        {_TOOL} \w+ : option '(?P<option>[^']*)', missing (?:code|architecture)
        nvcc fatal : '(?P<value>[^']*)' is not in 'keyword=value' format
        nvrtc: error: invalid (?:value|argument|optimization tag) for (?:option )?(?P<option>[\w-]+)
        nvrtc: error: (?P<value>\S+) is undefined for (?P<option>[\w-]+)
        nvrtc: error: (?P<option>-[\w-]+).{{0,40}} expects
        nvrtc: error: must specify .{{0,30}} with (?P<option>-[\w-]+)
        ptxas \w+ : invalid .{{0,60}} specified:? (?P<value>\S*)
        command-line error(?: #\S+)?: invalid (?:error|macro|number|value).*:(?: (?P<value>\S+))?$
        nvcc fatal : could not open (?P<option>options).file
        """,
        _bad_value,
    ),
    Rule(
        "flag-unknown",
        "nvcc fatal   : A single input file is required for a non-link phase when an outputfile "
        "is specified",
        r"a single input file is required for a non-link phase",
        "nvcc took an argument for a second input file: a host option such as /EHsc, or half of "
        "a path with a space",
        "pass host options through -Xcompiler, and quote paths",
    ),
    Rule(
        "flag-unknown",
        "nvcc fatal   : Don't know what to do with 'blur.cuh'",
        r"nvcc fatal : don't know what to do with '(?P<file>[^']*)'",
        "nvcc took {file!r} for an input file, and knows no such file type",
        "if it is CUDA source, add -x cu; pass a versioned library through -Xlinker",
    ),
    Rule(
        "flag-conflict",
        "ptxas fatal   : Optimized debugging not supported",
        r"optimized debugging not supported",
        "-G (--device-debug, or -Xptxas=-g) can't be used with a ptxas level above 0 "
        "(-Xptxas=-O1, -O2 or -O3)",
        "remove -G or the -Xptxas=-O level; -G -dopt=on and -lineinfo keep optimisation",
    ),
    Rule(
        "flag-conflict",
        "ptxas error   : Too big maxrregcount value specified 256, will be ignored",
        r"""
        (?:nvcc|ptxas|nvlink) error : .*(?:will be ignored|ignoring|overrides|overriding)
        (?:nvcc|ptxas|nvlink) error : .*(?:incompatible redefinition|deprecated|will be removed)
        ptxas error : for .{0,40} adjusting per thread register count
        """,
        _promoted,
        unless=r"deprecated feature|instruction '|for entry \S+ is out of range",
    ),
    Rule(
        "flag-conflict",
        "nvcc fatal   : '-dlto' is not compatible with '-ewp'",
        rf"""
        {_TOOL}:? (?:fatal|error) ?: .*-\w.* is not (?:compatible with|allowed|supported (?:when
        ...|with))
        {_TOOL}:? (?:fatal|error) ?: .*-\w.* cannot (?:be|both|generate)
        {_TOOL}:? (?:fatal|error) ?: .*-\w.* (?:conflicts with|requires (?:use of|one of|option|-))
        {_TOOL}:? (?:fatal|error) ?: .*(?:is only supported when|are only allowed with|only when '-)
        {_TOOL} (?:fatal|error) : (?:cannot use '|conflicting options|redefinition of|more than one)
        {_TOOL} (?:fatal|error) : option '.*' not supported for gpu architecture
        nvcc fatal : (?:incompatible code generation|the same gpu code|nvcc (?:cannot|does not))
        nvcc fatal : -arch option not specified
        nvcc fatal : value of -arch option .* must be a virtual
        nvcc fatal : option '.*' (?:must|should) be specified
        nvrtc: error: .*(?:defined more than once|both -.* specified|option -.* is not supported)
        nvcc fatal : (?:cannot compile|compiling) in the \d+-bit mode
        {_TOOL}:? (?:fatal|error) ?: .*(?:mutually exclusive|together|32.bit compilation)
        """,
        _conflict,
    ),
    Rule(
        "flag-conflict",
        "nvcc fatal   : Compiler 'cl.exe' in PATH different than the one specified with -ccbin",
        r"nvcc fatal : .*cl\.exe'? in path .*different than",
        "the cl.exe in PATH is not the one that -ccbin names",
        "build in the x64 Native Tools prompt of the same Visual Studio and toolset, or take the "
        "other cl.exe out of PATH",
    ),
    Rule(
        "flag-conflict",
        "fatal error C1189: #error:  MSVC/cl.exe with traditional preprocessor is used.",
        r"error.{0,40}cl\.exe with traditional preprocessor",
        "CUDA's C++ libraries need MSVC's conforming preprocessor",
        "add -Xcompiler=/Zc:preprocessor (NVCC_APPEND_FLAGS gives it to every nvcc), and "
        "/Zc:preprocessor for C++ files",
    ),
    Rule(
        "flag-conflict",
        "fatbinary fatal   : fatbinary elf mismatch: elf arch '86' does not match '80'",
        r"fatbinary elf mismatch",
        "ptxas was told another architecture (-Xptxas=-arch) than nvcc (-arch or -gencode)",
        "remove -arch from -Xptxas",
    ),
    Rule(
        "flag-conflict",
        "Command-line error: invalid or no value specified with --nv_arch flag",
        r"invalid or no value specified with --nv_arch",
        _sticky_suffix,
    ),
    Rule(
        "flag-conflict",
        "ptxas fatal   : SM version specified by .target is higher than default SM version assumed",
        r"""
        ptxas.* sm version specified by \.target is higher
        ptxas.* program with \.target '\w+' cannot be compiled (?:to|for)
        ptxas.* ptx with \.target '\w+' cannot be compiled for
        """,
        "the PTX (arch=compute_) is for a target that can't be assembled for this one (code=sm_)",
        "make the virtual architecture no higher than the real one; with a suffix, the same",
        unless="application ptx input",
    ),
    Rule(
        "flag-conflict",
        "ptxas fatal   : Internal error: exit status 0",
        r"internal error: exit status 0",
        "an option such as -Xptxas=--version or -Xptxas=--help stopped ptxas before it wrote code",
        "remove that option",
    ),
    Rule(
        "unsafe-argument",
        "nvcc -c 'a\"b.cu'\nsh: 1: Syntax error: Unterminated quoted string",
        r"""
        sh: .{0,20}(?:syntax error: (?:unterminated|eof in|.{1,5} unexpected)|bad substitution)
        sh: .{0,20}unexpected eof while looking for matching
        nvcc fatal : stray '.' character
        fatbinary fatal : '.*' is not in 'keyword=value' format
        """,
        "a quote, a comma or a shell character in a path or an option broke nvcc's own commands",
        scope=Scope.CUDA,
    ),
    Rule(
        "unsafe-argument",
        "nvcc '-DT=pair<1,2>' -c blur.cu\n<command-line>: error: macro names must be identifiers",
        r"<command.line>.{0,8}: error: macro names? must be",
        "a -D option has no valid name; nvcc splits a define at its commas",
        "escape each comma with a backslash, or move the define into a header",
        scope=Scope.CUDA,
    ),
    Rule(
        "flag-unknown",
        "nvrtc: error: NVRTC_ERROR_INVALID_OPTION",
        r"nvrtc_error_invalid_option",
        "NVRTC refused one of its options, often an architecture that it does not know",
        "the program's log names the option. If it is the architecture, install the NVRTC of a "
        "CUDA that has this GPU: a newer one for a new GPU, an older one for an old GPU",
        weight=Weight.HINT,
    ),
    Rule(
        "flag-unknown",
        "nvFatbin error: unknown option",
        r"nvfatbin error: (?:unknown|unrecognized) option",
        "fatbinary does not take an option: the value of --compress-mode, or one in -Xfatbin",
    ),
    Rule(
        "flag-unknown",
        "nvcc fatal   : No input files specified; use option --help for more information",
        r"nvcc fatal : no input files specified",
        "nvcc was given no source; an option without its value may have taken the source for it",
        "give the last option its value, and name a source",
    ),
)
