"""Building a request with NVRTC, one architecture at a time."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from ..._base.errors import BuildError, InputError, Unsupported
from ..._binary.fatbin_write import join_entries, make_entry
from ..._binary.read import read_binary
from ..._cuda.arch import Arch
from ..._os.rpc import ChildLost
from ..._toolkit.nvrtc_headers import OVERRIDE
from ..._toolkit.probe.host import HostCompiler
from ..._toolkit.toolkit import Toolkit, find_tool
from ..artifact import Compiled
from ..encoding import saved_as, wide_encoding
from ..foreign_headers import own_headers_only
from ..invoke import Steps
from ..nvcc.link import link
from ..ptxas_log import VERBOSE, without_usage
from ..request import Request
from .command import carried_to_lto, equivalent, nvrtc_options, own_headers
from .pool import NvrtcPool
from .precompiled import leading_includes

_PTXAS_WERROR = re.compile(r"(?:-Xptxas|--ptxas-options)[= ](?:-Werror|--warning-as-error)")


class Nvrtc:
    title, compiles_host_code, compiles_device_code = "NVRTC", False, True
    variables = frozenset({OVERRIDE})

    def __init__(self) -> None:
        self._pool = NvrtcPool()

    def program(self, toolkit: Toolkit) -> Path | None:
        return toolkit.nvrtc

    def targets(self, toolkit: Toolkit, host: HostCompiler | None) -> Sequence[Arch]:
        return toolkit.nvrtc_archs or toolkit.archs

    def identity(self, request: Request) -> object:
        return own_headers(request)[0]

    def can_split(self, request: Request) -> bool:
        return False

    def header_key(self, request: Request) -> Hashable:
        # Inline code lies in a new folder each time, and NVRTC looks there for headers.
        source = request.sources[0] if request.sources else None
        if not (source and (lines := leading_includes(request, source_text(source, source.name)))):
            return None
        options = nvrtc_options(request, str(request.pairs), [*map(str, request.includes)])
        return request.toolkit.nvrtc, lines, tuple(options), request.folder, source.parent

    def compile(self, steps: Steps) -> Compiled:
        return _compile(steps, self._pool)

    def command(
        self, request: Request, sources: Sequence[str], save: Callable[[str, str], str]
    ) -> tuple[str, ...]:
        return equivalent(request, sources)

    def close(self) -> None:
        self._pool.close()


def _compile(steps: Steps, pool: NvrtcPool) -> Compiled:
    request = steps.request
    _refuse_what_it_cannot_do(request)
    with own_headers_only(steps, own_headers(request)[0]):
        return _Compilation(steps, pool).finish()


def source_text(path: Path, name: str) -> bytes:
    """A file's own bytes, without the mark that says they are UTF-8: NVRTC takes text."""
    data = path.read_bytes()
    if b"\0" in data:  # NVRTC would stop reading there, and succeed with no kernels.
        encoding = wide_encoding(data[:4096]) or "text with a NUL byte"
        raise BuildError(saved_as(name, encoding, "NVRTC"))
    return data.removeprefix(codecs.BOM_UTF8)


def _refuse_what_it_cannot_do(request: Request) -> None:
    toolkit = request.toolkit
    if request.kind not in ("module", "ptx"):
        raise Unsupported(f"NVRTC compiles no host code, so it can't build an {request.kind}")
    if request.linked and toolkit.nvcc is None:
        raise Unsupported(f"CUDA {toolkit.version} here has no nvcc to link relocatable code")
    if request.lto and toolkit.version < "12.4":
        raise Unsupported("the linker takes NVRTC's LTO IR only from CUDA 12.4")


class _Compilation:
    def __init__(self, steps: Steps, pool: NvrtcPool) -> None:
        self._steps, self._pool, self._request = steps, pool, steps.request
        self._result = Compiled(steps.scratch / "module.fatbin", "", traced=True)

    def finish(self) -> Compiled:
        request, result = self._request, self._result
        if request.linked:
            inputs = [self._relocatable(number) for number in range(len(request.sources))]
            result.output, log = link(
                self._steps, [str(request.toolkit.nvcc), *carried_to_lto(request)], inputs
            )
            result.usage += log
        elif request.format == "ptx" and not request.retarget:
            for virtual, real in request.pairs:
                result.trial_cubins += self._compile(0, virtual, real).get("cubin", [])
            result.output = result.ptx[request.pairs[0][0]][0]
        else:
            payloads: list[Path] = []
            for virtual, real in request.pairs:
                made = self._compile(0, virtual, real)
                wanted = request.retarget or virtual in request.archs.sass
                (payloads if wanted else result.trial_cubins).extend(made.get("cubin", []))
                if virtual in request.archs.ptx and not request.retarget:
                    payloads += made.get("ptx", [])
            self._pack(payloads, result.output)
        amiss = own_headers(request)[1]
        result.warnings = (amiss,) if amiss and amiss.code == "header-fallback" else ()
        result.log = result.usage if VERBOSE in request.flags else without_usage(result.usage)
        return result

    def _relocatable(self, number: int) -> Path:
        output = self._steps.scratch / f"unit{number}.fatbin"
        made = {v: self._compile(number, v, real) for v, real in self._request.pairs}
        if not self._request.lto:
            return self._pack([file for m in made.values() for file in m.get("cubin", [])], output)
        images = [f"--image3=kind=nvvm,sm={arch},file={m['lto'][0]}" for arch, m in made.items()]
        fatbinary = find_tool(self._request.toolkit, "fatbinary") or "fatbinary"
        self._steps.run([fatbinary, f"--create={output}", "-64", *images], output)
        return output

    def _pack(self, payloads: Sequence[Path], output: Path) -> Path:
        """Each entry is labelled by what its payload says, never by what was asked for."""
        if not payloads:
            self._steps.wrote_nothing(without_usage(self._result.usage))
        version = self._request.toolkit.version
        try:
            labelled = [(read_binary(file).images[0], file.read_bytes()) for file in payloads]
        except (InputError, IndexError):
            self._steps.wrote_nothing(without_usage(self._result.usage))
        output.write_bytes(join_entries(make_entry(i, data, version) for i, data in labelled))
        return output

    def _compile(self, number: int, virtual: Arch, real: Arch) -> dict[str, list[Path]]:
        """Compile one source's code path `virtual` for `real`; return the files that came of it."""
        request = self._request
        options = nvrtc_options(request, virtual.sm, [*map(request.spell, request.includes)])
        if request.toolkit.version >= "11.8":
            options.append(VERBOSE)
        if real != virtual and not request.lto:
            # ptxas warns of this second architecture, and that warning is not the user's.
            options = [option for option in options if not _PTXAS_WERROR.fullmatch(option)]
            options.append(f"-Xptxas=-arch={real.sm}")
        answer = self._ask(number, options)
        lines = answer["log"].splitlines(keepends=True)
        log = "".join(line for line in lines if real == virtual or "'gpu-name'" not in line)
        if answer["status"]:
            missing = own_headers(request)[1]
            if missing and missing.code == "header-not-found" and "open source file" in log:
                raise BuildError(missing, log=log)
            self._steps.fail(log, answer["status"])
        self._result.traced &= answer["traced"]
        self._result.usage += log
        self._result.names.update(answer["names"])
        made = {}
        for kind in ("ptx", "cubin", "lto"):
            if answer[kind]:
                made[kind] = [self._steps.scratch / f"unit{number}-{virtual}-{real}.{kind}"]
                made[kind][0].write_bytes(answer[kind])
        if not made or (request.format == "ptx" and "ptx" not in made):
            self._steps.wrote_nothing(log)
        self._result.ptx.setdefault(virtual, []).extend(made.get("ptx", []))
        return made

    def _ask(self, number: int, options: list[str]) -> dict[str, Any]:
        request = self._request
        source = request.sources[number]
        text = source_text(source, request.spell(source))
        try:
            with self._steps.job_slot():
                return self._pool.compile(
                    request.toolkit,
                    text,
                    options,
                    timeout=self._steps.timeout,
                    folder=request.folder,
                    name=request.spell(source),
                    kernels=request.kernels if number == len(request.sources) - 1 else (),
                    trace=self._steps.trace_file,
                    watching=self._steps.watching,
                    includes=leading_includes(request, text),
                    alike=self._steps.alike,
                )
        except ChildLost as lost:
            if lost.timed_out:
                self._steps.timed_out("NVRTC", lost.output)
            self._steps.fail(lost.output, lost.returncode or 1)
