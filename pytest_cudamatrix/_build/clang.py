"""Building a request with clang.

Its driver can't assemble one architecture's code for another GPU, nor leave out an image's SASS.
So its stages are run one by one, with the arguments that the driver itself would give them.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from .._base.errors import Unsupported
from .._binary.fatbin_write import join_entries, make_entry
from .._binary.read import read_binary
from .._cmdline.clang import for_clang
from .._cuda.arch import Arch
from .._toolkit.clang import toolkit_flags
from .._toolkit.probe.host import HostCompiler
from .._toolkit.toolkit import Toolkit, find_tool
from .artifact import Compiled
from .foreign_headers import own_headers_only
from .host import Host
from .invoke import Steps
from .nvcc.command import HOST_SUFFIXES
from .nvcc.staging import Staging, Unit, instantiations, marked_kernels, names_by_absolute_path
from .ptxas_log import without_usage
from .request import Request

_MODES = {"fatbin": ["--cuda-device-only", "-c"], "ptx": ["--cuda-device-only", "-S"]}
_MODES |= {"object": ["-c"], "executable": []}


class Clang:
    """The program is the request's `host`, since it compiles the host code too."""

    title, compiles_host_code, compiles_device_code = "nvcc", True, True
    variables = Host.variables | {"CCC_OVERRIDE_OPTIONS"}

    def program(self, toolkit: Toolkit) -> Path | None:
        """It needs the programs that come with nvcc."""
        return toolkit.nvcc

    def targets(self, toolkit: Toolkit, host: HostCompiler | None) -> Sequence[Arch]:
        return host.archs if host else toolkit.archs

    def identity(self, request: Request) -> object:
        has_place = any(word.startswith("-g") for word in for_clang(request.spelled_flags))
        is_placed = has_place or names_by_absolute_path(request)
        return toolkit_flags(request.toolkit), is_placed and request.folder

    def can_split(self, request: Request) -> bool:
        return False

    def header_key(self, request: Request) -> Hashable:
        return None

    def compile(self, steps: Steps) -> Compiled:
        request = steps.request
        if request.lto or (request.relocatable and request.kind in ("object", "executable")):
            raise Unsupported("clang cells have no LTO, and link device code only in modules")
        with own_headers_only(steps, request.toolkit.include_dirs):
            compiled = _Stages(steps).run()
        compiled.traced = any(file.endswith(".h") for file in steps.traced().read)
        return compiled

    def command(
        self, request: Request, sources: Sequence[str], save: Callable[[str, str], str]
    ) -> tuple[str, ...]:
        if request.kernels and len(sources) == 1:
            sources = ["-include", sources[0], save(instantiations(request.kernels), "kernels.cu")]
        ptx = [f"--cuda-include-ptx={arch.sm}" for arch in request.archs.ptx]
        start = [*_start(request, [*map(str, request.includes)]), *_targets(request), *ptx]
        libraries = _libraries(request) * (request.kind == "executable")
        return (*start, *_MODES[request.format], "-x", "cuda", *sources, *libraries)

    def close(self) -> None:
        """It keeps no process."""


def _start(request: Request, includes: Sequence[str]) -> list[str]:
    """nvcc optimises device code unless told not to, and so does this."""
    assert request.host is not None
    trees = (tree for tree in request.toolkit.include_dirs if tree.name == "cccl")
    return [
        str(request.host.path),
        *toolkit_flags(request.toolkit),
        "-O3",
        *(f"-I{folder}" for folder in includes),
        *(f"-isystem{tree}" for tree in trees),
        *(f"-D{name}" if value is None else f"-D{name}={value}" for name, value in request.defines),
        *["-fgpu-rdc"] * request.relocatable,
        *for_clang(request.spelled_flags),
    ]


def _targets(request: Request) -> list[str]:
    return list(dict.fromkeys(f"--offload-arch={virtual.sm}" for virtual, _ in request.pairs))


def _libraries(request: Request) -> list[str]:
    toolkit = request.toolkit
    runtime = ["-lcudart_static", "-ldl", "-lrt", "-pthread"]
    return [f"-L{toolkit.library_dir}", *for_clang(toolkit.link_flags), *runtime]


class _Stages:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._request, self._staging = steps, steps.request, Staging(steps)
        # No one stage has a use for all the flags.
        self._start = [*_start(steps.request, self._staging.includes), "-Qunused-arguments"]
        self._logs: list[str] = []
        self._compiled = Compiled(steps.scratch / "output", "")
        argv = [*self._start, *_targets(self._request), "-###", "-c", "-x", "cuda", "/dev/null"]
        planned = steps.run(argv, steps.trace_file)
        # As in one compile for the whole list, since libraries make names of it.
        for word in re.findall(r"-D__CUDA_ARCH_LIST__=[\d,]+", planned)[:1]:
            self._start += ["-U__CUDA_ARCH_LIST__", word]
        lines = (shlex.split(line) for line in planned.splitlines() if "--output-file" in line)
        self._ptxas = next(lines, [])

    def run(self) -> Compiled:
        request, compiled, units = self._request, self._compiled, self._staging.units
        if not self._ptxas:
            self._steps.wrote_nothing("")
        if request.kind == "executable":
            objects = [self._object(unit) for unit in units]
            start, rest = self._start[0], [*self._start[1:], *_libraries(request)]
            self._run([start, *objects, *rest, "-o", compiled.output], compiled.output)
        elif request.kind == "object":
            compiled.output = self._object(units[0])
        elif request.kind == "ptx" and not request.retarget:
            compiled.trial_cubins += self._cubins(units).values()
            compiled.output = compiled.ptx[request.pairs[0][0]][0]
        else:
            compiled.output = self._fatbin(units)
        compiled.usage = "".join(self._logs)
        compiled.log = self._steps.restore(without_usage("".join(dict.fromkeys(self._logs))))
        return compiled

    def _run(self, argv: Sequence[str | Path], output: Path) -> Path:
        self._logs.append(self._steps.run(argv, output))
        return output

    def _compile(self, unit: Unit, flags: Sequence[str], name: str) -> Path:
        """Both sides of a file need one `cuid`, from which the names of its statics are made."""
        output, source = unit.folder / name, ["-x", "cuda", *unit.arguments]
        argv = [*self._start, f"-cuid={unit.folder.name}{Path(unit.arguments[-1]).stem}", *flags]
        return self._run([*argv, *source, "-o", output], output)

    def _ptx(self, unit: Unit, arch: Arch) -> Path:
        file = unit.folder / f"{arch}.ptx"
        if not file.exists():
            self._compile(unit, [f"--offload-arch={arch.sm}", *_MODES["ptx"]], file.name)
            self._compiled.ptx.setdefault(arch, []).append(file)
            self._compiled.names |= marked_kernels(self._request, file.read_text("latin-1"))
        return file

    def _cubin(self, unit: Unit, virtual: Arch, real: Arch) -> Path:
        output, argv = unit.folder / f"{real}.cubin", list(self._ptxas)
        at = argv.index("--output-file")
        argv[at + 1 : at + 3] = str(output), str(self._ptx(unit, virtual))
        argv[argv.index("--gpu-name") + 1] = real.sm
        return self._run([*argv, "-v"], output)

    def _cubins(self, units: Sequence[Unit]) -> dict[Arch, Path]:
        request, found = self._request, {}
        for virtual, real in request.pairs:
            cubins = [self._cubin(unit, virtual, real) for unit in units]
            found[real] = cubins[0]
            if request.relocatable and request.kind == "module":
                output, toolkit = self._steps.scratch / f"{real}.cubin", request.toolkit
                argv = [str(find_tool(toolkit, "nvlink")), f"-arch={real.sm}", *map(str, cubins)]
                argv += [f"-L{toolkit.library_dir}", "-lcudadevrt", "-o", str(output)]
                found[real] = self._run(argv, output)
        return found

    def _fatbin(self, units: Sequence[Unit]) -> Path:
        request, cubins = self._request, self._cubins(units)
        files = list(cubins.values())
        if not (request.retarget or request.linked):
            files = [cubins.pop(arch) for arch in request.archs.sass]
            files += [self._ptx(units[0], arch) for arch in request.archs.ptx]
            self._compiled.trial_cubins += cubins.values()
        version, output = request.toolkit.version, units[0].folder / "output.fatbin"
        entries = (make_entry(read_binary(f).images[0], f.read_bytes(), version) for f in files)
        output.write_bytes(join_entries(entries))
        return output

    def _object(self, unit: Unit) -> Path:
        request, output = self._request, unit.folder / "output.o"
        if unit.suffix in HOST_SUFFIXES and request.kind == "executable":
            trees = [f"-isystem{tree}" for tree in request.toolkit.include_dirs]
            language = ["-x", "c" if unit.suffix == ".c" else "c++"]
            return self._run(
                [*self._start, *trees, "-c", *language, *unit.arguments, "-o", output], output
            )
        embedded = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(self._fatbin([unit]))]
        return self._compile(
            unit, [*_targets(request), "--cuda-host-only", "-c", *embedded], output.name
        )
