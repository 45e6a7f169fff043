"""Device links for the present GPU, which hold the cell's code path only if all inputs do."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from .._base.errors import InputError
from .._binary.cubin import Cubin
from .._binary.read import binary_in, final_images, read_binary
from .._binary.window import Unreadable, of_file, opened
from .._cuda.arch import Arch, ptx_runs_on, sass_runs_on
from .images import Piece, pieces_of
from .target import Target


def retargeted_of(
    cubin: Cubin, relinked: bytes, inputs: Sequence[Path], target: Target
) -> Piece | None:
    """The second link, if it has the code of the first.

    nvlink only warns of an input that lacks the architecture, and names the oldest code path of
    its inputs as that of the whole. So neither its success nor its result would tell.
    """
    (retargeted,) = pieces_of(relinked)
    is_whole = {
        kernel.name for kernel in cubin.kernels(described=False)
    } <= retargeted.kernels.keys()
    return (
        retargeted if is_whole and all(_keeps_its_path(file, target) for file in inputs) else None
    )


def all_keep_their_path(inputs: Sequence[Path], target: Target) -> bool:
    """Relocatable code from outside the cell has the present GPU's own path for that GPU."""
    for file in inputs:
        with contextlib.suppress(InputError, Unreadable):
            is_relocatable = any(part.relocatable for part in read_binary(file).fatbins)
            if is_relocatable and not _keeps_its_path(file, target):
                return False
    return True


def _keeps_its_path(file: Path, target: Target) -> bool:
    """NVIDIA's device runtime runs as on the present GPU, like its other libraries."""
    present = target.built_for or target.present
    assert present is not None
    if file.name == "libcudadevrt.a":
        return True
    with opened(file) as stream:
        window = of_file(stream)
        binary = binary_in(window)
        images = final_images(window, binary)
        cubins = [Cubin(unpack()) for image, unpack in images if unpack and image.kind == "sass"]
    virtual = [image.arch for image in binary.images if image.kind != "sass"]

    def paths(gpu: Arch) -> set[Arch]:
        native = {cubin.code_path for cubin in cubins if sass_runs_on(cubin.arch, gpu)}
        return native or {arch for arch in virtual if ptx_runs_on(arch, gpu)}

    own = paths(target.gpu.arch)
    return len(own) <= 1 and own == paths(present.arch)
