"""nvcc's options, as `nvcc --help` of CUDA 12.0 to 13.5 lists them."""

from __future__ import annotations

from dataclasses import dataclass

from .._cuda.version import Version

# These have nvcc write other files beside its output.
KEEPING = frozenset({"-keep", "-keep-dir", "-save-temps"})
WRITING_MORE = KEEPING | {"-MD", "-MMD", "-MF", "-MT", "-MP", "-odir"}

# Each is `short:long`, or one name for both. Xcicc, Xcudafe and Xfatbin work but are not listed.
_WITH_VALUE = """
    apply-controls arbin:archiver-binary arch:gpu-architecture brief-diag:brief-diagnostics
    ccbin:compiler-bindir code:gpu-code compress-mode cudadevrt cudart D:define-macro
    ddp:dependency-drive-prefix default-stream device-entity-has-hidden-visibility
    device-stack-protector diag-error diag-suppress diag-warn dopt dp:drive-prefix dQ:version-ident
    e:entries fdevice-sanitize fdevice-time-trace fdevice-time-trace-granularity fmad fmax-errors
    frandom-seed ftemplate-backtrace-limit ftemplate-depth ftz gencode:generate-code
    hls:host-linker-script I:include-path idp:input-drive-prefix include:pre-include
    isystem:system-include jtd:jump-table-density keep-dir l:library L:library-path
    ldir:libdevice-directory m:machine maxrregcount MF:dependency-output MT:dependency-target-name
    O:optimize o:output-file odir:output-directory Ofc:Ofast-compile opt-info:optimization-info
    optf:options-file prec-div prec-sqrt rdc:relocatable-device-code run-args sanitize split-compile
    split-compile-extended static-global-template-stub std stdlib t:threads
    target-dir:target-directory tile-preview time U:undefine-macro Werror x Xarchive:archive-options
    Xcicc:cicc-options Xcompiler:compiler-options Xcudafe:cudafe-options Xfatbin:fatbin-options
    Xlinker:linker-options Xnvlink:nvlink-options Xnvprune:nvprune-options Xptxas:ptxas-options
    Xtileiras:tileiras-options
"""
_SWITCHES = """
    allow-unsupported-compiler arch-ls:list-gpu-arch astoolspatch:compile-as-tools-patch
    aug-hls:augment-host-linker-script c:compile clean:clean-targets code-ls:list-gpu-code concat
    cubin cuda dc:device-c dlink:device-link dlto:dlink-time-opt dryrun dw:device-w E:preprocess
    enable-tile err-no:display-error-number ewp:extensible-whole-program expt-extended-lambda
    expt-relaxed-constexpr extended-lambda extra-device-vectorization fatbin fdevice-syntax-only
    force-cl-env-setup forward-unknown-opts forward-unknown-to-host-compiler
    forward-unknown-to-host-linker g:debug G:device-debug gen-opt-lto h:help jobserver keep
    keep-device-functions lib lineinfo:generate-line-info link lto ltoir m64 M:generate-dependencies
    MD:generate-dependencies-with-compile MM:generate-nonsystem-dependencies
    MMD:generate-nonsystem-dependencies-with-compile MP:generate-dependency-targets no-align-double
    no-compress no-err-no:no-display-error-number nodlink:no-device-link noeh:no-exceptions
    nohdinitlist:no-host-device-initializer-list nohdmoveforward:no-host-device-move-forward
    noprof:dont-use-profile objtemp:objdir-as-tempdir optix-ir pg:profile prune ptx qpp-config
    r:host-relocatable-link r:relocatable-link reloc-ptx:relocatable-ptx res-usage:resource-usage
    restrict run safety-compat:safety-compatibility save-temps shared simt-only
    skip-ptx-semantics-check src-in-ptx:source-in-ptx tile-only tilebc tilecubin tilefatbin
    use-local-env use_fast_math utf-8 v2:verbose2 v:verbose V:version w:disable-warnings Wconversion
    Wdefault-stream-launch Wext-lambda-captures-this Wmissing-launch-bounds
    Wno-deprecated-declarations Wno-deprecated-gpu-targets Wreorder
"""


def _spellings(table: str) -> dict[str, str]:
    names = (entry.partition(":") for entry in table.split())
    return {
        spelling: f"-{short}"
        for short, _, long in names
        for spelling in (f"-{short}", f"--{long or short}")
    }


SHORT_NAMES = _spellings(_WITH_VALUE + _SWITCHES)
TAKES_VALUE = frozenset(_spellings(_WITH_VALUE).values())


@dataclass(frozen=True)
class Dispensable:
    """An option of newer toolkits that a build means the same without."""

    # The first toolkit seen to document it. A few were accepted, but hidden, a release earlier.
    since: Version
    # If set, the only value that asks for what older toolkits do anyway.
    value: str | None = None
    # Whether GCC has an option of that name, to which an older nvcc can forward it.
    host_knows: bool = False


DISPENSABLE = {
    "-brief-diag": Dispensable(Version("12.1")),
    "-split-compile": Dispensable(Version("12.1")),
    "-split-compile-extended": Dispensable(Version("12.4")),
    "-device-stack-protector": Dispensable(Version("12.6"), "false"),
    "-compress-mode": Dispensable(Version("12.8")),
    "-device-entity-has-hidden-visibility": Dispensable(Version("12.8"), "false"),
    "-fdevice-time-trace": Dispensable(Version("12.8")),
    "-force-cl-env-setup": Dispensable(Version("12.8")),
    "-static-global-template-stub": Dispensable(Version("12.8"), "false"),
    "-frandom-seed": Dispensable(Version("12.9"), host_knows=True),
    "-Ofc": Dispensable(Version("12.9"), "0"),
    "-jobserver": Dispensable(Version("13.0")),
    "-v2": Dispensable(Version("13.2")),
    "-concat": Dispensable(Version("13.5")),
    "-fdevice-time-trace-granularity": Dispensable(Version("13.5")),
    "-fmax-errors": Dispensable(Version("13.5"), host_knows=True),
    "-Wconversion": Dispensable(Version("13.5"), host_knows=True),
}
