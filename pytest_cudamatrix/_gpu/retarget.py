"""Deciding what of a build can run on a GPU: the artifact itself, or a retargeted stand-in."""

from __future__ import annotations

import os
from dataclasses import replace

from .._binary.read import read_binary
from .._binary.verdict import FIRST_WITH_ZSTD, Verdict, images_verdict, load_verdict
from .._build.artifact import Artifact
from .._build.request import Request
from .._cuda.arch import Arch
from .._cuda.arch_list import ArchList, covers, narrowed
from .._cuda.gpu import Gpu


def verdict_on(request: Request, artifact: Artifact, gpu: Gpu) -> Verdict:
    if (
        artifact.format == "executable" and request.relocatable
    ) or gpu.driver < FIRST_WITH_ZSTD <= request.toolkit.version:
        return load_verdict(read_binary(artifact.path), gpu)
    images = artifact.images
    if os.environ.get("CUDA_FORCE_PTX_JIT") == "1":
        images = tuple(image for image in images if image.kind == "ptx")
    version = request.toolkit.version
    return images_verdict(images, gpu, lone_ptx=artifact.format == "ptx", toolkit=version)


def should_cover(artifact: Artifact, gpu: Gpu) -> bool:
    """Whether its architectures promise the GPU, so that a refusal to load is a failure."""
    sass, ptx = ([i.arch for i in artifact.images if i.kind == kind] for kind in ("sass", "ptx"))
    return covers(ArchList(tuple(sass), tuple(ptx)), gpu.arch)


def retargeted(request: Request, gpu: Gpu) -> Request | str:
    """The request for the newest code path that the GPU can take, or why there is none."""
    toolkit = request.toolkit
    paths = [virtual for virtual, _ in request.pairs if gpu.runs(virtual)]
    if not paths:
        wanted = request.archs[0]
        return f"{wanted.sm} code can't run on {gpu}" + (
            ", which is older" if wanted.number > gpu.usable_arch.number else ""
        )
    if toolkit.version.major > gpu.driver.major:
        return f"code from CUDA {toolkit.version} can't run on a driver for CUDA {gpu.driver}"
    virtual = max(paths)
    real = virtual if virtual.number == gpu.arch.number else gpu.arch
    if real not in toolkit.archs:
        return f"CUDA {toolkit.version} can't assemble for {gpu}"
    only = narrowed(request.archs, [virtual]) or ArchList((virtual,))
    return replace(request, archs=only, retarget=real)


def loaded_by(gpu: Gpu, artifact: Artifact) -> Verdict:
    """What a cell's GPU would load, under any driver."""
    return images_verdict([replace(image, ptx_isa=None) for image in artifact.images], gpu)


def with_ptx(request: Request, artifact: Artifact, path: Arch) -> Request:
    """The request whose artifact has the PTX of a code path, which is then lowered."""
    if any((image.kind, image.arch) == ("ptx", path) for image in artifact.images):
        return request
    return replace(request, archs=ArchList((path,), (path,)))


def loadable_image(artifact: Artifact) -> bytes | None:
    """The bytes to give the driver; None if a host file has no single fatbin that it could load."""
    data = artifact.path.read_bytes()
    if artifact.format in ("fatbin", "ptx"):
        return data
    parts = read_binary(artifact.path).with_code
    if len(parts) != 1 or parts[0].relocatable:
        return None
    return data[parts[0].offset : parts[0].offset + parts[0].size]
