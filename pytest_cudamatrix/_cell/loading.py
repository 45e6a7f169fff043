"""Getting a build onto the cell's GPU: as it is, or retargeted."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import BuildError, InputError, LoadError
from .._base.status import Via
from .._build.artifact import Artifact
from .._build.request import Request
from .._cuda.arch import Arch
from .._gpu.retarget import (
    loadable_image,
    loaded_by,
    retargeted,
    should_cover,
    verdict_on,
    with_ptx,
)
from .._lowering.lower import Lowered
from .context import CellContext, numbers


@dataclass(frozen=True)
class Runnable:
    artifact: Artifact
    arch: Arch
    via: Via
    # A cubin to load in the artifact's place, and what lowering did to make it.
    cubin: bytes = b""
    lowered: Lowered = field(default_factory=Lowered)


class Loader:
    def __init__(self, context: CellContext, request: Request, artifact: Artifact) -> None:
        self._context, self._request, self._artifact = context, request, artifact
        self._runnables: dict[bool, Runnable] = {}
        self._modules: dict[tuple[Path, bool], int] = {}
        self.jit_log = ""

    def _stop_if_cross(self) -> None:
        if self._request.host and self._request.cross:
            self._context.stop(f"cross-compiled for {self._request.host.machine}")

    def refuse_triton(self) -> None:
        if self._request.compiler == "triton":
            raise InputError(
                "only Triton can launch its kernels: call it in a test under --cuda-suite"
            )

    def runnable(self, retarget: bool | None) -> Runnable:
        self.refuse_triton()
        retarget = not self._context.spec.whole_list if retarget is None else retarget
        if retarget not in self._runnables:
            self._runnables[retarget] = self._find_runnable(retarget)
        return self._runnables[retarget]

    def _find_runnable(self, retarget: bool) -> Runnable:
        context, request, artifact = self._context, self._request, self._artifact
        self._stop_if_cross()
        gpu = context.gpu(request.archs)
        own = loaded_by(context.target().gpu, artifact).arch if context.stands_in else None
        if retarget and own and not gpu.runs(own):
            return self._lowered(own)
        verdict = verdict_on(request, artifact, gpu)
        if verdict.via and verdict.arch:
            if gpu.held_to and not gpu.runs(verdict.arch):
                context.stop(f"{verdict.arch.sm} code can't run on {gpu}")
            return Runnable(artifact, verdict.arch, verdict.via)
        assert verdict.diagnosis is not None
        why = f"{verdict.diagnosis.code}: {verdict.diagnosis.summary}"
        if not retarget:
            if not should_cover(artifact, gpu):
                context.stop(why)
            if artifact.format == "executable":
                raise LoadError(verdict.diagnosis)
            self.load_as_is()  # The driver has the last word.
            return Runnable(artifact, max(p for p, _ in request.pairs if p <= gpu.arch), "jit")
        other = retargeted(request, gpu)
        if isinstance(other, str):
            context.stop(other)
        try:
            rebuilt = context.runtime.supplier.build(other)
        except BuildError as error:
            if error.diagnosis.code != "feature-needs-arch":
                raise
            context.stop(f"{why}; nor can it be retargeted: {error.diagnosis.summary}")
        context.record.substitutions.append(why)
        return Runnable(rebuilt, other.archs[0], "retargeted")

    def _lowered(self, path: Arch) -> Runnable:
        """A program's PTX is lowered when it loads it."""
        from .._standin.assembler import Assembler  # Most runs lower nothing.
        from .._standin.cubin_cache import CubinCache
        from .._standin.images import pieces_of

        context, artifact = self._context, self._artifact
        target, request = context.target(), with_ptx(self._request, artifact, path)
        why = f"{path.sm} code can't run on {target.present}"
        if request.lto or (request.linked and request.format != "executable"):
            context.stop(f"{why}, and a device link keeps no PTX that could be lowered")
        try:
            artifact = (
                artifact if request is self._request else context.runtime.supplier.build(request)
            )
        except BuildError as error:
            if error.diagnosis.code != "bundle-incomplete":
                raise
            context.stop(f"{why}, and the bundle has no PTX of it; export with --cuda-target-gpu")
        context.record.substitutions.append(
            f"{why} as it is, so its PTX was assembled for that GPU"
        )
        if artifact.format == "executable":
            return Runnable(artifact, path, "retargeted")
        pieces = pieces_of(self._image(artifact))
        ptx = next(p for p in pieces if (p.image.kind, p.image.arch) == ("ptx", path))
        made = Assembler(target, CubinCache()).assembled(ptx.image, ptx.payload)
        if made.lowered.failure:
            context.stop(f"{why}, nor can its PTX be assembled: {made.lowered.failure}")
        return Runnable(artifact, path, "retargeted", made.cubin, made.lowered)

    def load_as_is(self) -> None:
        self._stop_if_cross()
        gpu = self._context.gpu(self._request.archs)
        try:
            self.module(self._artifact)
        except LoadError as error:
            foreseen = verdict_on(self._request, self._artifact, gpu)
            if foreseen.diagnosis and (
                str(foreseen.error) in error.log or foreseen.diagnosis.code == "driver-too-old"
            ):
                raise LoadError(foreseen.diagnosis, log=error.log) from None
            raise

    def module(self, artifact: Artifact, cubin: bytes = b"") -> int:
        session = self._context.session
        module = self._modules.setdefault((artifact.path, bool(cubin)), next(numbers))
        if not session.has(module):
            self.jit_log = session.load(module, artifact, cubin or self._image(artifact))
        return module

    def _image(self, artifact: Artifact) -> bytes:
        image = loadable_image(artifact)
        if image is None:
            self._context.stop(f"this {artifact.format} has no single, linked module to load")
        return image
