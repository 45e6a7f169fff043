"""Questions about a source that only another compile of it can answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._binary.ptx import ptx_kernels
from .._cuda.arch import Arch
from .._os import process
from .._os.tempdirs import scratch_folder
from .._toolkit.toolkit import Toolkit, find_tool
from .cache.inputs import read_bytes

_GUARDED_ARCH = re.compile(rb"(?:__CUDA_ARCH\w*__\W{1,8}|_SM_?)(\d{2,4})")
_PTXAS_ERROR = re.compile(r"^ptxas .*, line (\d+); (?:error|fatal) *: *(.*)", re.M)
_PLACE = re.compile(r"^\s*\.loc\s+(\d+)\s+(\d+)", re.M)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"(.*?)"', re.M)
_SHOWN = 3


@dataclass(frozen=True)
class Trials:
    toolkit: Toolkit
    sources: Sequence[Path]
    # The PTX of each source for an architecture, under more flags. None if that fails.
    ptx_for: Callable[[Arch, Sequence[str]], Sequence[str] | None]

    def empty_everywhere(self, kernels: Iterable[str], known: Iterable[str]) -> set[str]:
        """Those of these empty kernels that do nothing on any other architecture either."""
        left = set(kernels)
        for arch in (arch for arch in self._telling_archs() if arch not in known):
            texts = self.ptx_for(arch, ()) if left else ()
            if texts is None and arch == self._telling_archs()[0]:
                return set()
            left -= {k.name for text in texts or () for k in ptx_kernels(text) if not k.empty}
        return left

    def _telling_archs(self) -> list[Arch]:
        """The newest, Hopper, the oldest and any that a guard names, each with all its features."""
        texts = (read_bytes(source) or b"" for source in self.sources)
        named = {int(number) for text in texts for number in _GUARDED_ARCH.findall(text)}
        fullest = {a.number: a for a in sorted(self.toolkit.archs, key=lambda a: a.suffix == "a")}
        numbers = (max(fullest), 90, min(fullest), *sorted(named | {n // 10 for n in named}))
        return [fullest[number] for number in dict.fromkeys(numbers) if number in fullest]

    def in_the_source(self, log: str, arch: Arch) -> list[str]:
        """ptxas names lines of a temporary file. These are its errors at the source's lines."""
        ptxas = find_tool(self.toolkit, "ptxas") if _PTXAS_ERROR.search(log) else None
        lines = []
        for ptx in (ptxas and self.ptx_for(arch, ["-lineinfo"])) or ():
            with scratch_folder() as folder:
                (folder / "in.ptx").write_text(ptx, "latin-1")
                argv = [str(ptxas), "-c", f"-arch={arch.sm}", "in.ptx", "-o", "out"]
                said = process.run(argv, timeout=1800, cwd=folder).output
            files = dict(_FILE.findall(ptx))
            for number, message in _PTXAS_ERROR.findall(said)[:_SHOWN]:
                before = "\n".join(ptx.split("\n")[: int(number)])
                places = [(files.get(file, ""), line) for file, line in _PLACE.findall(before)]
                # An intrinsic is inlined from the toolkit's headers, right after its call's place.
                own = [p for p in places if not Path(p[0]).resolve().is_relative_to(self._headers)]
                lines += [f"{file}({line}): error: {message}" for file, line in own[-1:]]
        return list(dict.fromkeys(lines))

    @property
    def _headers(self) -> Path:
        return next(iter(self.toolkit.include_dirs), self.toolkit.root).resolve()
