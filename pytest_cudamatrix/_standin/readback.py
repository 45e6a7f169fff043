"""Reading back what a compiler made in a cell, as a cell's own builds are read back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._binary import fatbin
from .._binary.read import read_binary, read_kernels
from .._binary.verdict import images_verdict, load_verdict
from .._build.trials import Trials
from .._build.warnings import Kernels, kernel_resources, warnings_about
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._os import process
from .._os.tempdirs import scratch_folder
from .._toolkit.toolkit import find_tool
from .._verdict.observation import Compile
from .images import pieces_of
from .nvcc_line import Fitted
from .target import Target
from .tool_call import Invocation


@dataclass(frozen=True)
class ReadBack:
    call: Invocation
    line: Fitted
    target: Target
    # A folder in which the compiler may write.
    scratch: Path | None

    def described(self, seen: Compile, usage: str) -> Compile:
        """With its images, resources and warnings. Raises InputError or Unreadable."""
        output, line = Path(seen.output), self.line
        binary, added = read_binary(output), line.retargeted and line.retargeted[1]

        def is_own(image: Image) -> bool:
            return not added or (image.kind, image.arch) != (added.kind, added.arch)

        if not (seen.sources or (line.links_device_code and binary.with_code)):
            return seen
        images = tuple(filter(is_own, binary.images))
        kernels = {image: found for image, found in read_kernels(output).items() if is_own(image)}
        for done, assembled in self._assembled(output, images):
            if done.returncode:
                return replace(seen, failed=True, log=self.located(done.output))
            usage += done.output
            kernels |= {i: (*kernels.get(i, ()), *found) for i, found in assembled.items()}
        from_ptx = {image.arch: found for image, found in kernels.items() if image.kind == "ptx"}
        sources = [Path(name) for name in seen.sources]
        warnings = warnings_about(kernels, from_ptx, usage, sources, self._trials(sources))
        if not (sources or "-dlto" in line.arguments):
            # Its kernels were judged when they were compiled, where other architectures were tried.
            warnings = tuple(each for each in warnings if each.code != "hollow-image")
        return replace(
            seen,
            images=images,
            has_kernels=any(kernels.values()),
            resources=kernel_resources(kernels, usage),
            warnings=warnings,
        )

    def located(self, log: str) -> str:
        """The log of a failure, led by the lines of the source that ptxas has refused."""
        trials = self._trials([Path(name) for name in self.line.sources])
        lines = trials.in_the_source(log, self.target.arch) if trials else []
        return "\n".join([*lines, log])

    def made(self, arguments: Sequence[str]) -> bytes:
        """The output of the same compiler for another line. Raises OSError if that fails."""
        with scratch_folder(self.scratch) as folder:
            argv = [self.call.argv[0], *arguments, "-o", str(folder / "out")]
            process.run(argv, timeout=1800, cwd=Path(self.call.cwd), env=self.call.env)
            return (folder / "out").read_bytes()

    def _trials(self, sources: Sequence[Path]) -> Trials | None:
        def ptx_for(arch: Arch, flags: Sequence[str]) -> list[str] | None:
            start = [*(self.line.flags or ()), *flags, "-ptx", f"-arch={arch.compute}"]
            with contextlib.suppress(OSError):
                return [self.made([*start, str(source)]).decode("latin-1") for source in sources]
            return None

        is_cuda = self.line.flags is not None and not any(s.suffix == ".ptx" for s in sources)
        toolkit = self.target.toolkit
        return Trials(toolkit, sources, ptx_for) if toolkit and sources and is_cuda else None

    def _assembled(
        self, output: Path, images: Sequence[Image]
    ) -> Iterator[tuple[process.Finished, Kernels]]:
        """nvcc lets bad PTX through, which the cell's GPU would meet only when it loads it."""
        target, toolkit = self.target, self.target.toolkit
        verdict = images_verdict([replace(image, ptx_isa=None) for image in images], target.gpu)
        if verdict.via != "jit" or verdict.arch is None or toolkit is None or target.as_list:
            return
        arch = verdict.arch if verdict.arch.suffix else target.arch.base
        ptxas = find_tool(toolkit, "ptxas") if arch in toolkit.archs else None
        argv = [str(ptxas), "-v", f"-arch={arch.sm}", *["-c"] * self.line.is_relocatable]
        texts = _texts(output, Image("ptx", verdict.arch)) if ptxas else []
        for ptx in (text for text in texts if b";" in text):  # The others declare nothing.
            with scratch_folder() as folder:
                (folder / "in.ptx").write_bytes(ptx)
                done = process.run([*argv, "in.ptx", "-o", "out"], timeout=1800, cwd=folder)
                yield done, {} if done.returncode else read_kernels(folder / "out")


def unloadable_programs(output: Path, target: Target) -> list[Diagnosis]:
    """A program or a shared library must load on the cell's GPUs, as `inspect` would judge it."""
    try:
        binary = read_binary(output) if output.suffix != ".o" else None
    except InputError:
        return []
    if binary is None or binary.format not in ("executable", "library") or not binary.with_code:
        return []
    found, name = [], output.name
    for gpu in (*(each.gpu for each in target.each_gpu), *target.promised):
        if refusal := load_verdict(binary, gpu).diagnosis:
            code = "arch-missing" if refusal.code == "no-kernel-image" else refusal.code
            own_list = (
                f"edit the build so that {name} takes the cell's architectures: remove its own "
                "-arch or -gencode flags, or in CMake its CUDA_ARCHITECTURES property (-D can't "
                "override a plain set())"
            )
            fix = (
                f"{own_list if code == 'arch-missing' else refusal.fix}\n"
                f"if it is meant for other GPUs alone, add --cuda-accept={code}:{name}"
            )
            summary = f"{name} can't be loaded on {gpu}: {refusal.summary}"
            found.append(Diagnosis(code, summary, refusal.evidence, fix))
    return found


def _texts(file: Path, wanted: Image) -> list[bytes]:
    """The PTX of one architecture in a file that is PTX, a fatbin or an object."""
    data = file.read_bytes()
    binary = read_binary(file)
    starts = [] if binary.lone else [part.offset for part in binary.with_code]
    parts = [data[at : at + 16 + int.from_bytes(data[at + 8 : at + 16], "little")] for at in starts]
    return [
        piece.payload.rstrip(b"\0")
        for part in ([data] if binary.lone else [p for p in parts if p.startswith(fatbin.MAGIC)])
        for piece in pieces_of(part)
        if (piece.image.kind, piece.image.arch) == (wanted.kind, wanted.arch)
    ]
