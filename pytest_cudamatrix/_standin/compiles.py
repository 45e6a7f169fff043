"""The questions of the stand-in nvcc, ptxas and NVRTC."""

from __future__ import annotations

import contextlib
import itertools
import marshal
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.errors import InputError
from .._binary.cubin import Cubin
from .._binary.window import Unreadable, of_bytes
from .._build.ptxas_log import VERBOSE, without_usage
from .._cuda.image import Image
from .._os import process
from .._os.tempdirs import scratch_folder
from . import relinks
from .images import pieces_of
from .kept import Kept
from .nvcc_line import Fitted, fitted, gencode
from .readback import read_back
from .target import Target
from .tools import is_probe
from .trace import Compile, Trace
from .wire import Answer, Question


@dataclass(frozen=True)
class Invocation:
    """`argv` starts with the real tool."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    # No other call in the cell has it.
    name: str
    status: int = 0


class Compiles:
    """Each public method answers the verb of its name."""

    def __init__(self, target: Target, folder: Path, kept: Kept, trace: Trace) -> None:
        self._target, self._folder, self._kept, self._trace = target, folder, kept, trace

    def plan(self, question: Question) -> Answer:
        """The lines to try in turn. Not all code can be assembled for a newer GPU.

        The value says that the last one is to keep the caller's standard error.
        """
        call = Invocation(**marshal.loads(question.parts[0]))
        line = self._fitted(call)
        lines = [[call.argv[0], *line.arguments, *[VERBOSE] * line.hides_usage]]
        if line.again and not (line.links_device_code or line.keeps_files):
            self._intermediates(call).mkdir()
            lines[0] += ["-keep", f"-keep-dir={self._intermediates(call)}"]
        if line.twin:
            lines.insert(0, [*lines[0], gencode(line.twin[0], line.twin[1].sm)])
        return Answer(
            line.is_interactive, data=marshal.dumps([list(map(str, each)) for each in lines])
        )

    def finished(self, question: Question) -> Answer:
        """The answer is whether the tool has failed, and what it is to say."""
        call, said = Invocation(**marshal.loads(question.parts[0])), question.parts[1]
        line, log = self._fitted(call), os.fsdecode(said)
        self._kept.grows()
        seen = Compile(
            (call.argv[0], *line.arguments),
            failed=call.status > 0,
            sources=line.sources,
            output=str(line.output or ""),
            is_probe=is_probe([call.cwd, *line.sources]),
        )
        if line.hides_usage:
            said = os.fsencode(without_usage(log))
        if seen.failed:
            found = [replace(seen, log=without_usage(said.decode(errors="replace")))]
        else:
            found = [self._read_back(each, call, line, log) for each in _by_output(seen, line)]
            said += "".join(each.log for each in found).encode()
        self._trace.compiles += found
        shutil.rmtree(self._intermediates(call), ignore_errors=True)
        return Answer(any(each.failed for each in found), 1, said)

    def _read_back(self, seen: Compile, call: Invocation, line: Fitted, log: str) -> Compile:
        with contextlib.suppress(InputError, Unreadable, OSError):
            seen = read_back(seen, line, self._target, log)
            if seen.failed:
                # No build may take it for up to date.
                os.unlink(seen.output)
            self._keep_cubin(call, line, seen)
        return seen

    def nvrtc(self, question: Question) -> Answer:
        ptx, cubin = question.parts
        self._kept.grows()
        images: tuple[Image, ...] = ()
        with contextlib.suppress(Unreadable):
            images = tuple(piece.image for piece in pieces_of(cubin or ptx))
            if ptx and cubin and not self._target.is_present:
                self._kept.keep_ptx(Cubin(of_bytes(cubin)), ptx)
        self._trace.compiles.append(Compile((), images, question.numbers[0] != 0))
        return Answer()

    def _fitted(self, call: Invocation) -> Fitted:
        tool, *arguments = call.argv
        if os.path.basename(tool) == "nvcc":
            ambient = [call.env.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND")]
            return fitted(arguments, Path(call.cwd), " ".join(ambient).split(), self._target)
        words = [part for word in arguments for part in word.split("=", 1)]
        outputs = [b for a, b in itertools.pairwise(words) if a in ("-o", "--output-file")]
        output = Path(call.cwd, outputs[-1]) if outputs else None
        files = (Path(call.cwd, word) for word in arguments)
        sources = tuple(str(file) for file in files if os.path.isfile(file) and file != output)
        return Fitted(tuple(arguments), output=output, sources=sources)

    def _keep_cubin(self, call: Invocation, line: Fitted, seen: Compile) -> None:
        """With a form of it that can run on the present GPU."""
        is_ptxas = os.path.basename(call.argv[0]) == "ptxas"
        if self._target.is_present or not (is_ptxas or line.again):
            return
        cubin = Cubin(of_bytes(Path(seen.output).read_bytes()))
        if line.links_device_code:
            if twin := relinks.twin_of(cubin, _made_again(call, line), line.linked, self._target):
                self._kept.keep_twin(cubin, twin.data, twin.image.arch)
        elif len(seen.sources) == 1:
            source = Path(seen.sources[0])
            if not (is_ptxas or source.suffix == ".ptx"):
                source = self._intermediates(call) / f"{source.stem}.ptx"
            ptx = source.read_bytes() if source.exists() else _made_again(call, line)
            if pieces_of(ptx):
                self._kept.keep_ptx(cubin, ptx)

    def _intermediates(self, call: Invocation) -> Path:
        return self._folder / f"nvcc-{call.name}"


def _made_again(call: Invocation, line: Fitted) -> bytes:
    """Raises OSError if the line fails."""
    with scratch_folder() as folder:
        argv = [call.argv[0], *line.again, "-o", str(folder / "out")]
        process.run(argv, timeout=1800, cwd=Path(call.cwd), env=call.env)
        return (folder / "out").read_bytes()


def _by_output(seen: Compile, line: Fitted) -> list[Compile]:
    if not (line.is_for_each_source and line.output and line.sources):
        return [seen]
    outputs = {source: line.output.with_stem(Path(source).stem) for source in line.sources}
    return [replace(seen, sources=(name,), output=str(path)) for name, path in outputs.items()]
