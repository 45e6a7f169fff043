"""Reading back what the stand-in nvcc made, as a cell's own builds are read back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .._binary import fatbin
from .._binary.read import read_binary, read_kernels
from .._binary.usage import resources_of
from .._binary.verdict import images_verdict
from .._build.ptxas_log import spills
from .._build.warnings import Kernels, hollow_warnings, ignored_limits
from .._cuda.image import Image
from .._os import process
from .._os.tempdirs import scratch_folder
from .._toolkit.toolkit import find_tool
from .images import pieces_of
from .nvcc_line import Fitted
from .target import Target
from .trace import Compile


def read_back(seen: Compile, line: Fitted, target: Target, usage: str) -> Compile:
    """The compile with its images, resources and warnings. Raises InputError or Unreadable."""
    output, twin = Path(seen.output), line.twin and Image("sass", line.twin[1])
    binary = read_binary(output)
    if not (seen.sources or (line.links_device_code and binary.with_code)):
        return seen
    images = tuple(image for image in binary.images if image != twin)
    kernels = {image: found for image, found in read_kernels(output).items() if image != twin}
    for done, assembled in _assembled(output, images, line, target):
        if done.returncode:
            return replace(seen, failed=True, log=done.output)
        usage += done.output
        kernels |= {image: (*kernels.get(image, ()), *found) for image, found in assembled.items()}
    from_ptx = {image.arch: found for image, found in kernels.items() if image.kind == "ptx"}
    sources, spilled = [Path(name) for name in seen.sources], spills(usage)
    return replace(
        seen,
        images=images,
        has_kernels=any(kernels.values()),
        resources=tuple(
            resources_of(kernel, image.arch, spilled.get((kernel.name, image.arch)))
            for image, found in kernels.items()
            for kernel in (found if image.kind == "sass" else ())
        ),
        warnings=(
            *hollow_warnings(kernels, from_ptx, may_be_host_code=sources),
            *ignored_limits(usage),
        ),
    )


def _assembled(
    output: Path, images: Sequence[Image], line: Fitted, target: Target
) -> Iterator[tuple[process.Finished, Kernels]]:
    """nvcc lets bad PTX through, which the cell's GPU would meet only when it loads it."""
    verdict = images_verdict([replace(image, ptx_isa=None) for image in images], target.gpu)
    toolkit = target.toolkit
    if verdict.via != "jit" or verdict.arch is None or toolkit is None or target.as_list:
        return
    arch = verdict.arch if verdict.arch.suffix else target.arch.base
    ptxas = find_tool(toolkit, "ptxas") if arch in toolkit.archs else None
    argv = [str(ptxas), "-v", f"-arch={arch.sm}", *["-c"] * line.is_relocatable]
    texts = _texts(output, Image("ptx", verdict.arch)) if ptxas else []
    for ptx in (text for text in texts if b";" in text):  # The others declare nothing.
        with scratch_folder() as folder:
            (folder / "in.ptx").write_bytes(ptx)
            done = process.run([*argv, "in.ptx", "-o", "out"], timeout=1800, cwd=folder)
            yield done, {} if done.returncode else read_kernels(folder / "out")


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
