"""Reading a build back: its images against what was asked for, its kernels and their resources."""

from __future__ import annotations

from .._base.diagnosis import Diagnosis
from .._base.errors import BuildError, InputError
from .._binary.model import Kernel
from .._binary.ptx import ptx_kernels
from .._binary.read import read_binary, read_kernels
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._cuda.resources import Resources
from .artifact import Artifact, Compiled, Signature
from .invoke import Steps, overrides
from .nvcc.ptxas import assemble
from .request import Request
from .trials import Trials
from .warnings import ByCodePath, Kernels, kernel_resources, warnings_about

_FIX = (
    "leave the architectures and the kind of output to the cell: "
    "take out the flag or variable that sets them, and use --cuda-archs and kind="
)


def expected_images(request: Request) -> set[str]:
    if request.format == "ptx" and not request.retarget:
        return {request.pairs[0][0].compute}
    if request.lto and not request.linked:
        return {f"lto_{arch}" for arch in request.archs}
    if request.retarget or request.lto or (request.linked and request.format == "fatbin"):
        return {real.sm for _, real in request.pairs}
    return {*(a.sm for a in request.archs.sass), *(a.compute for a in request.archs.ptx)}


def verified_images(request: Request, compiled: Compiled) -> tuple[str, tuple[Image, ...]]:
    """The output's format and images. Raises BuildError unless they are the request's."""

    def refuse(summary: str, code: str = "arch-missing", fix: str = _FIX) -> BuildError:
        evidence = tuple(overrides(request))
        return BuildError(Diagnosis(code, summary, evidence, fix), log=compiled.log)

    wanted = expected_images(request)
    form = "fatbin" if request.retarget and request.format == "ptx" else request.format
    try:
        binary = read_binary(compiled.output)
    except InputError as error:
        reason = str(error).replace(str(compiled.output), "the output")
        raise refuse(f"the compiler exited with 0 but wrote no {form} ({reason})") from None
    # A position-independent program looks like a library.
    if binary.format != form and (form, binary.format) != ("executable", "library"):
        raise refuse(f"the cell asked for a {form}, but the compiler wrote a {binary.format}")
    if binary.machine and request.host and binary.machine != request.host.machine:
        raise refuse(
            f"the {form} is for {binary.machine}, but the cell is for {request.host.machine}",
            "flag-conflict",
            "take out the -ccbin that overrides the cell's, and use --cuda-host-compilers",
        )
    found = {
        str(i) for i in binary.images if not (request.linked and request.lto and i.kind == "lto")
    }
    if form == "executable" and not binary.with_code:
        return form, binary.images
    if missing := sorted(wanted - found):
        held = ", ".join(map(str, binary.images)) or "no device code"
        raise refuse(f"the build lacks {', '.join(missing)}; it holds {held}")
    # Prebuilt libraries bring images of their own into a program.
    if (extra := sorted(found - wanted)) and not (
        form == "executable" and request.values_of("-l", "")
    ):
        raise refuse(f"the build holds {', '.join(extra)}, which the cell did not ask for")
    return form, binary.images


def describe(steps: Steps, compiled: Compiled, trials: Trials) -> Artifact:
    request = steps.request
    form, images = verified_images(request, compiled)
    kernels = dict(read_kernels(compiled.output))
    if compiled.needs_ptxas:
        _assemble_again(steps, compiled, kernels)
    for cubin in compiled.trial_cubins:
        kernels.update(read_kernels(cubin))
    from_ptx = {
        arch: [kernel for file in files for kernel in ptx_kernels(file.read_text("latin-1"))]
        for arch, files in compiled.ptx.items()
    }
    sources = request.sources if request.kind in ("object", "executable") else None
    return Artifact(
        path=compiled.output,
        format=form,
        images=images,
        log=compiled.log,
        names=compiled.names,
        signatures=_signatures(kernels, from_ptx),
        resources=_resources(compiled, kernels),
        warnings=(
            *warnings_about(kernels, from_ptx, compiled.log + compiled.usage, sources, trials),
            *compiled.warnings,
        ),
    )


def _assemble_again(steps: Steps, compiled: Compiled, kernels: Kernels) -> None:
    """Run ptxas where nvcc did not, since it lets bad PTX through; and where spills are possible.

    Asking for spills in the build itself would record `-v` in the images.
    """
    for virtual, real in steps.request.pairs:
        if real in compiled.known_resources:
            continue
        sass = kernels.get(Image("sass", real))
        if sass is None or any(kernel.stack_bytes for kernel in sass):
            for ptx in compiled.ptx.get(virtual, ()):
                cubin, log = assemble(steps, ptx, virtual, real, verbose=True)
                compiled.usage += log
                compiled.trial_cubins += [cubin] if sass is None else []


def _signatures(kernels: Kernels, from_ptx: ByCodePath) -> dict[str, Signature]:
    found: list[Kernel] = [kernel for image in kernels.values() for kernel in image]
    built = {kernel.name for kernel in found}
    # Only PTX tells a float from an integer.
    found += [kernel for listed in from_ptx.values() for kernel in listed]
    return {k.name: [(p.size, p.kind) for p in k.params] for k in found if k.name in built}


def _resources(compiled: Compiled, kernels: Kernels) -> tuple[Resources, ...]:
    known = compiled.known_resources
    unknown = {image: found for image, found in kernels.items() if image.arch not in known}
    rows = [*(row for rows in known.values() for row in rows)]
    rows += kernel_resources(unknown, compiled.usage)
    return tuple(sorted(rows, key=lambda row: Arch(row.arch)))
