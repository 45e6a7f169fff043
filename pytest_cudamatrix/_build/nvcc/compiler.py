"""Building a request with nvcc, as a user would on the command line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from ..._base.errors import BuildError, Unsupported
from ..._cuda.arch import Arch
from ..._toolkit.layout import target_dir
from ..._toolkit.probe.host import HostCompiler
from ..._toolkit.toolkit import Toolkit
from ..artifact import Compiled
from ..foreign_headers import refuse_foreign_headers
from ..invoke import Steps
from ..ptxas_log import VERBOSE, without_usage
from ..request import VARIABLES, Request
from .command import equivalent, language_flags, nvcc_flags, nvcc_start, target_flags
from .host_steps import can_share_host_steps, with_shared_host_steps
from .link import flags_for_later_steps, link, link_inputs
from .per_arch import can_split, is_piece, list_poison
from .preprocessed import include_chain
from .quoting import refuse_unsafe
from .staging import Staging, Unit, instantiations, marked_kernels, names_by_absolute_path

_UNIT_MODES = {"fatbin": "-fatbin", "ptx": "-ptx", "object": "-c", "executable": "-c"}
_SUFFIXES = {"-fatbin": ".fatbin", "-ptx": ".ptx", "-c": ".o"}
_TARGET = re.compile(r"^\.target\s+(sm_\w+)", re.M)
_FIRST_FILE = re.compile(r"([^\s(:]+)[(:]\d+")


class Nvcc:
    title, compiles_host_code, compiles_device_code = "nvcc", True, True
    variables = VARIABLES

    def program(self, toolkit: Toolkit) -> Path | None:
        return toolkit.nvcc

    def targets(self, toolkit: Toolkit, host: HostCompiler | None) -> Sequence[Arch]:
        return toolkit.archs

    def identity(self, request: Request) -> object:
        return names_by_absolute_path(request) and request.folder

    def can_split(self, request: Request) -> bool:
        return can_split(request)

    def header_key(self, request: Request) -> Hashable:
        return None

    def compile(self, steps: Steps) -> Compiled:
        refuse_unsafe(steps.request)
        return _compile_and_link(steps)

    def command(
        self, request: Request, sources: Sequence[str], save: Callable[[str, str], str]
    ) -> tuple[str, ...]:
        naming = save(instantiations(request.kernels), "kernels.cu") if request.kernels else ""
        return equivalent(request, sources, naming)

    def close(self) -> None:
        """It keeps no process."""


def _compile_and_link(steps: Steps) -> Compiled:
    request = steps.request
    toolkit, host = request.toolkit, request.host
    if (
        host
        and host.cross
        and request.kind == "executable"
        and not target_dir(toolkit.root, host.machine)
    ):
        raise Unsupported(f"{toolkit} has no {host.machine} runtime library to link a program with")
    staging = Staging(steps)
    try:
        logs, outputs, ignores_list = _compile_all(steps, staging)
    except BuildError as error:
        raise _explained(error, steps) from None
    read = steps.traced().read
    refuse_foreign_headers(request, read, toolkit.include_dirs)
    output, log = outputs[0], steps.restore("".join(logs))
    if request.linked or request.format == "executable":
        output, link_log = link(
            steps,
            [*nvcc_start(request), *flags_for_later_steps(request), *link_inputs(request)],
            outputs,
        )
        log += link_log
    shown = without_usage(log) if request.linked and VERBOSE not in request.flags else log
    compiled = Compiled(output, shown, usage=log if request.linked else "")
    compiled.needs_ptxas, compiled.ignores_arch_list = not request.linked, ignores_list
    # A host compiler that is linked statically, or that runs elsewhere, leaves no trace.
    compiled.traced = any(file.endswith((".h", ".hpp")) for file in read)
    for file in sorted(steps.scratch.glob("unit*/*.ptx")):
        text = file.read_text("latin-1")
        if target := _TARGET.search(text):
            compiled.ptx.setdefault(_code_path(request, Arch(target[1])), []).append(file)
            compiled.names |= marked_kernels(request, text)
    return compiled


def _compile_all(steps: Steps, staging: Staging) -> tuple[list[str], list[Path], bool]:
    """Each unit's log and output, and whether the build is known to ignore the list's macro."""
    if is_piece(steps.request) and can_split(steps.request):
        try:
            poison = f"-Xcompiler=-imacros,{list_poison(steps.scratch)}"
            log, output = _compile(steps, staging, staging.units[0], [poison])
        except BuildError as error:
            if "poisoned" not in error.log:
                raise
        else:
            return [log], [output], True
    done = [_compile(steps, staging, unit) for unit in staging.units]
    return [log for log, _ in done], [output for _, output in done], False


def _compile(
    steps: Steps, staging: Staging, unit: Unit, more: Sequence[str] = ()
) -> tuple[str, Path]:
    request = steps.request
    mode = _UNIT_MODES[request.format]
    output = unit.folder / f"cudamatrix-output{_SUFFIXES[mode]}"
    flags = nvcc_flags(request, staging.includes)
    if request.linked or request.format == "executable":
        flags = [flag for flag in flags if flag not in link_inputs(request)]
    if request.linked:
        flags.append(VERBOSE)
    argv = [*nvcc_start(request), mode, *target_flags(request), *more, *flags]
    argv += [*language_flags(request, unit.suffix), *unit.arguments]
    argv += ["--keep", "--keep-dir", str(unit.folder), "-o", str(output)]
    # A stand-in for the source or a folder has another path in each build, so nothing would match.
    in_place = not any(str(steps.scratch) in word for word in (*unit.arguments, *staging.includes))
    shared = steps.share and in_place and can_share_host_steps(request)
    log = with_shared_host_steps(steps, argv, output) if shared else None
    return steps.run(argv, output) if log is None else log, output


def _code_path(request: Request, target: Arch) -> Arch:
    """The requested architecture whose PTX has this `.target`."""
    virtuals = [virtual for virtual, _ in request.pairs]
    return target if target in virtuals else next((v for v in virtuals if v.base == target), target)


def _preprocessed(steps: Steps) -> list[Path]:
    return sorted(steps.scratch.glob("unit*/*.ii"))


def _explained(error: BuildError, steps: Steps) -> BuildError:
    """The error, with what only the intermediate files can tell."""
    diagnosis = error.diagnosis
    evidence = [steps.restore(line) for line in diagnosis.evidence]
    if diagnosis.code not in ("timeout", "compiler-crash", "disk-full"):
        own = steps.request.toolkit.include_dirs
        refuse_foreign_headers(steps.request, steps.traced().read, own, log=error.log)
    if diagnosis.code == "host-header-incompatible":
        for place in filter(None, map(_FIRST_FILE.search, diagnosis.evidence[:1])):
            if chain := include_chain(_preprocessed(steps), os.path.basename(place[1])):
                evidence.append("included by " + steps.restore(" -> ".join(chain)))
    return BuildError(replace(diagnosis, evidence=tuple(evidence)), log=steps.restore(error.log))
