"""One call of a compiler in a cell: fitted to it, served by the cache or run, and read back."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._binary.cubin import Cubin
from .._binary.window import Unreadable, of_bytes
from .._build.cache.commands import CachedCommand, Command
from .._build.nvcc.command import gencode
from .._build.ptxas_log import VERBOSE, without_usage
from .._build.trace import Trace, read_trace, tracing
from .._cmdline.parse import expand_option_files, split_options
from .._cuda.plain_data import from_data, to_data
from .._cuda.version import Version
from .._os.tempdirs import scratch_folder
from .._toolkit.layout import header_versions
from .._verdict.observation import Compile, Observation
from . import relinks
from .clang_line import compiles_cuda, fitted_for_clang
from .cubin_cache import CubinCache
from .images import pieces_of
from .nvcc_line import Fitted, fitted
from .readback import ReadBack, unloadable_programs
from .server import Peer
from .target import Target
from .tool_call import Invocation, Plan, ProjectBuild, Result
from .tool_main import ERRORS
from .triton_shared import TritonCompile

_PROBE = re.compile(
    r"CMakeScratch|CMakeTmp|CompilerId|cmTC_|meson-private|\bconftest\.|^/dev/null$|^-$"
)
_POINT_AT_THE_CELL = (
    "let the build take its toolkit from CUDA_HOME or PATH, or give it the cell's, "
    "as in --cuda-command='make CUDA_ROOT={cuda_home}'"
)
# Their output is large, or is read while they run.
_STREAMING = frozenset({"-", "-E", "-run", "--run"})


class CompilerCall:
    def __init__(
        self,
        call: Invocation,
        target: Target,
        cubins: CubinCache,
        seen: Observation,
        build: ProjectBuild | None,
        peer: Peer,
    ) -> None:
        self._call, self._target, self._cubins = call, target, cubins
        self._seen, self._build, self._peer = seen, build, peer
        self._tool = os.path.basename(call.argv[0])
        is_clang = bool(target.clang) and "clang" in os.path.basename(
            os.path.realpath(call.argv[0])
        )
        self._is_clang = is_clang and compiles_cuda(call.argv[1:])
        self._is_host = self._tool not in ("nvcc", "ptxas") and not self._is_clang
        self._is_foreign = self._tool == "nvcc" and not self._is_the_cells_nvcc()
        self._line = self._fitted()
        # The build system only tries the compiler out, to learn what it can do.
        self._is_probe = any(map(_PROBE.search, [call.cwd, *(self._line.sources or call.argv)]))
        self._cached: CachedCommand | None = None
        self._restored: tuple[Result, list[Compile], list[str]] | None = None
        self._added: dict[str, str] = {}
        self.tritons: list[TritonCompile] = []

    def plan(self) -> Plan:
        """Not all code can be assembled for the present GPU, so a second line does without."""
        line, build = self._line, self._build
        lines = [[self._call.argv[0], *map(str, line.arguments), *[VERBOSE] * line.hides_usage]]
        if line.again and not (line.links_device_code or line.keeps_files):
            lines[0] += ["-keep", f"-keep-dir={self._scratch}"]
        if line.retargeted and (
            line.retargeted[1].kind == "ptx"
            or relinks.all_keep_their_path(line.linked, self._target)
        ):
            lines.insert(0, [*lines[0], line.retargeting_flag or gencode(*line.retargeted)])
        if build:
            if self._restore(build, lines):
                return Plan([])
            self._peer.enter_context(build.slots.take(waiting=self._peer.check))
            (self._scratch / "trace").touch()
            self._added = tracing(self._scratch / "trace", Path(self._call.cwd), self._call.env)
            self._added["TMPDIR"] = str(self._scratch)
        if line.is_interactive:
            return Plan(lines, self._added, ())
        return Plan(lines, self._added) if self._cached else Plan(lines, self._added, (ERRORS,))

    def finish(self, result: Result) -> Result:
        if self._restored:
            result, compiles, read = self._restored
        else:
            result, compiles, read = self._examined(result)
        if self._is_probe:
            return result
        self._seen.compiles += compiles
        if self._build:
            self._build.read.update(read)
            if self._line.output and not result.status:
                self._seen.findings += unloadable_programs(self._line.output, self._target)
        return result

    @cached_property
    def _scratch(self) -> Path:
        return self._peer.enter_context(scratch_folder(self._build.root if self._build else None))

    def _is_the_cells_nvcc(self) -> bool:
        toolkit = self._target.toolkit
        own = toolkit and toolkit.nvcc and toolkit.nvcc.exists()
        return bool(toolkit and own and os.path.samefile(self._call.argv[0], toolkit.nvcc or ""))

    def _fitted(self) -> Fitted:
        call, arguments = self._call, self._call.argv[1:]
        if self._tool == "nvcc" and not self._is_foreign:
            ambient = [call.env.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")]
            return fitted(arguments, Path(call.cwd), " ".join(ambient).split(), self._target)
        words = [part for word in arguments for part in word.split("=", 1)]
        outputs = [b for a, b in itertools.pairwise(words) if a in ("-o", "--output-file")]
        output = Path(call.cwd, outputs[-1] if outputs else "a.out") if words else None
        files = (Path(call.cwd, word) for word in arguments)
        sources = tuple(str(file) for file in files if os.path.isfile(file) and file != output)
        output = (
            output
            if outputs or (self._tool not in ("nvcc", "ptxas") and sources and "-c" not in words)
            else None
        )
        line = Fitted(tuple(arguments), output=output, sources=sources)
        return fitted_for_clang(call, line, self._target) if self._is_clang else line

    def _restore(self, build: ProjectBuild, lines: list[list[str]]) -> bool:
        call, toolkit = self._call, self._target.toolkit
        if not (build.cache and toolkit and self._is_cacheable()):
            return False
        trees = (toolkit.root, *toolkit.include_dirs, Path(call.env.get("CUDA_HOME", toolkit.root)))
        # What is read back depends on the cell too, but a host file's does only on the toolkit.
        cell = [str(toolkit.version)]
        cell += [] if self._is_host else [toolkit.fingerprint, self._target.arch]
        command = Command(
            [cell, *lines], Path(call.cwd), call.env, build.root, trees, self._is_host
        )
        self._cached = CachedCommand(build.cache, command)
        self._peer.enter_context(self._cached.turn(self._peer.check))
        if (details := self._cached.restore()) is None:
            return False
        out, errors = (os.fsencode(text) for text in details["printed"])
        compiles = from_data(details["compiles"], tuple[Compile, ...])
        served = [replace(each, cached=True) for each in compiles]
        self._restored = Result(0, out, errors), served, details["read"]
        return True

    def _is_cacheable(self) -> bool:
        """nvcc hands its words to a shell, which would expand variables and run commands."""
        arguments, folder = self._line.arguments, Path(self._call.cwd)
        is_mismatch = self._target.clang and self._tool == "nvcc"
        if self._line.again or self._is_foreign or is_mismatch or self._tool == "ptxas":
            return False
        try:
            words = arguments if self._is_host else expand_option_files(arguments, folder)
        except InputError:
            return False
        flags = (value for name, value in self._call.env.items() if name.startswith("NVCC_"))
        is_expanded = not self._is_host and re.search("[$`]", " ".join((*words, *flags)))
        return not is_expanded and _STREAMING.isdisjoint(words)

    def _examined(self, result: Result) -> tuple[Result, list[Compile], list[str]]:
        """What the tool is to say, what it compiled, and the files of the build that it read."""
        call, line, log = self._call, self._line, os.fsdecode(result.errors)
        trace = read_trace(self._scratch / "trace", str) if self._build else Trace()
        read = sorted(os.path.normpath(os.path.join(call.cwd, path)) for path in trace.read)
        versions = {version: path for path, _, version in header_versions(read)}
        mismatch = self._mismatch(versions)
        self._seen.errors += [mismatch] if mismatch and not self._is_probe else []
        if line.hides_usage:
            result = result._replace(errors=os.fsencode(without_usage(log)))
        seen = Compile(
            (call.argv[0], *line.arguments),
            failed=result.status > 0 and not ("-run" in call.argv and self._made_its_output()),
            sources=line.sources,
            output=str(line.output or ""),
            is_host_code=self._is_host,
        )
        traced = replace(call, env=call.env | self._added)
        reader = ReadBack(traced, line, self._target, self._scratch if self._build else None)
        if mismatch:
            compiles = []
        elif seen.failed:
            said = without_usage(result.errors.decode(errors="replace"))
            said = said if self._is_probe else reader.located(said)
            compiles = [replace(seen, log=said, folder=call.cwd)]
        elif self._is_host or self._is_foreign:
            compiles = [seen] * (self._is_host and bool(versions))
        else:
            self._cubins.grows()
            compiles = [self._read_back(each, reader, log) for each in _by_output(seen, line)]
            late = "".join(each.log for each in compiles).encode()
            failed = any(each.failed for each in compiles)
            result = Result(result.status or int(failed), result.out, result.errors + late)
        own = [path for path in read if self._build and path.startswith(f"{self._build.root}/")]
        if self._cached and not (result.status or mismatch) and self._is_traced(trace):
            printed = [os.fsdecode(result.out), os.fsdecode(result.errors)]
            details = {"printed": printed, "compiles": to_data(compiles), "read": own}
            self._cached.keep(read_trace(self._scratch / "trace", str), details)
        return result, compiles, own

    def _made_its_output(self) -> bool:
        return self._line.output is not None and self._line.output.exists()

    def _is_traced(self, trace: Trace) -> bool:
        written = (os.path.realpath(os.path.join(self._call.cwd, path)) for path in trace.written)
        output = self._line.output
        return not (output and output.is_file()) or os.path.realpath(output) in written

    def _mismatch(self, headers: dict[Version, str]) -> Diagnosis | None:
        """Whatever came of such a build, it says nothing of the cell's toolkit."""
        toolkit, argv = self._target.toolkit, self._call.argv
        if not (toolkit and self._build):
            return None
        clang, compiles = self._target.clang, self._is_clang or self._tool == "nvcc"
        if clang and compiles and self._line.sources and not os.path.samefile(argv[0], clang.path):
            summary = f"the build compiled CUDA with {argv[0]}, and not with {clang}"
            fix = "let the build take its CUDA compiler from CUDACXX, or leave clang's cells out"
            return Diagnosis("toolkit-mismatch", summary, (" ".join(argv)[:300],), fix)
        if self._is_foreign and any(not option.name for option in split_options(argv[1:])):
            summary = f"the build ran {argv[0]}, and not the nvcc of {toolkit}"
            return Diagnosis(
                "toolkit-mismatch", summary, (" ".join(argv)[:300],), _POINT_AT_THE_CELL
            )
        for version in headers.keys() - {toolkit.version}:
            summary = f"the build read headers of CUDA {version}, and not those of {toolkit}"
            return Diagnosis("toolkit-mismatch", summary, (headers[version],), _POINT_AT_THE_CELL)
        return None

    def _read_back(self, seen: Compile, reader: ReadBack, log: str) -> Compile:
        with contextlib.suppress(InputError, Unreadable, OSError):
            seen = seen if self._is_probe else reader.described(seen, log)
            if seen.failed:
                # No build may take it for up to date.
                os.unlink(seen.output)
            self._keep_cubin(seen, reader)
            cache, output = self._call.env.get("TRITON_CACHE_DIR"), Path(seen.output)
            if cache and self._tool == "ptxas" and len(seen.resources) == 1:
                made = TritonCompile(
                    seen, output.read_bytes(), Path(cache), output.stat().st_mtime - 2
                )
                self.tritons.append(made)
        return seen

    def _keep_cubin(self, seen: Compile, reader: ReadBack) -> None:
        """With a form of it that can run on the present GPU."""
        line, is_ptxas = self._line, self._tool == "ptxas"
        if self._target.is_present or not (is_ptxas or line.again):
            return
        cubin = Cubin(of_bytes(Path(seen.output).read_bytes()))
        if line.links_device_code:
            if retargeted := relinks.retargeted_of(
                cubin, reader.made(line.again), line.linked, self._target
            ):
                self._cubins.keep_retargeted(cubin, retargeted.data, retargeted.image.arch)
        elif len(seen.sources) == 1:
            source = Path(seen.sources[0])
            if not (is_ptxas or source.suffix == ".ptx"):
                source = self._scratch / f"{source.stem}.ptx"
            ptx = source.read_bytes() if source.exists() else reader.made(line.again)
            if pieces_of(ptx):
                self._cubins.keep_ptx(cubin, ptx)


def _by_output(seen: Compile, line: Fitted) -> list[Compile]:
    if not (line.is_for_each_source and line.output and line.sources):
        return [seen]
    outputs = {source: line.output.with_stem(Path(source).stem) for source in line.sources}
    return [replace(seen, sources=(name,), output=str(path)) for name, path in outputs.items()]
