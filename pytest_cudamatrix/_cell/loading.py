"""Getting a build onto the cell's GPU: as it is, or retargeted."""

from __future__ import annotations

from pathlib import Path

from .._base.errors import BuildError, LoadError
from .._build.artifact import Artifact
from .._build.request import Request
from .._gpu.retarget import Runnable, loadable_image, retargeted, should_cover, verdict_on
from .context import CellContext, numbers


class Loader:
    def __init__(self, context: CellContext, request: Request, artifact: Artifact) -> None:
        self._context, self._request, self._artifact = context, request, artifact
        self._runnables: dict[bool, Runnable] = {}
        self._modules: dict[Path, int] = {}
        self.jit_log = ""

    def _stop_if_cross(self) -> None:
        if self._request.host and self._request.cross:
            self._context.stop(f"cross-compiled for {self._request.host.machine}")

    def runnable(self, retarget: bool | None) -> Runnable:
        retarget = not self._context.spec.whole_list if retarget is None else retarget
        if retarget not in self._runnables:
            self._runnables[retarget] = self._find_runnable(retarget)
        return self._runnables[retarget]

    def _find_runnable(self, retarget: bool) -> Runnable:
        context, request, artifact = self._context, self._request, self._artifact
        self._stop_if_cross()
        gpu = context.gpu(request.archs)
        verdict = verdict_on(request, artifact, gpu)
        if verdict.via and verdict.arch:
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

    def module(self, artifact: Artifact) -> int:
        session = self._context.session
        module = self._modules.setdefault(artifact.path, next(numbers))
        if not session.has(module):
            image = loadable_image(artifact)
            if image is None:
                self._context.stop(f"this {artifact.format} has no single, linked module to load")
            self.jit_log = session.load(module, artifact, image)
        return module
