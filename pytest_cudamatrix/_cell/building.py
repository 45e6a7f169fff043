"""Building in a cell: the request goes to the supplier, and its result into the record."""

from __future__ import annotations

from dataclasses import replace

from .._base.errors import BuildError, CudaMatrixError, LoadError, Unsupported
from .._build.artifact import Artifact
from .._build.bisect_arch import sharpened
from .._build.request import Request
from .._cuda.gpu import Gpu
from .._gpu.retarget import loaded_by, retargeted, should_cover, verdict_on, with_ptx
from .._matrix.cell_spec import untargetable
from .._os.process import variables_now
from .build_args import BuildArgs
from .context import CellContext


def build_in(context: CellContext, args: BuildArgs) -> tuple[Request, Artifact]:
    record, request = context.record, context.request(args)
    record.notes += args.notes
    if args.accept:
        context.accepted[request] = args.accept
    record.warnings += context.unaccepted(args.warnings, request)
    try:
        artifact = _obtain(context, args, request)
        record.add_build(artifact)
        record.warnings += context.unaccepted(artifact.warnings, request)
        record.notes += _notes(request, artifact)
        _serve_target_gpus(context, request, artifact, args)
    except CudaMatrixError as error:
        record.attempts.append((request, error))
        context.attach_cell(error)
        raise
    record.attempts.append((request, None))
    return request, artifact


def _obtain(context: CellContext, args: BuildArgs, request: Request) -> Artifact:
    runtime = context.runtime
    if args.archs and (
        why := untargetable(request.toolkit, request.compiler, request.host, args.archs)
    ):
        raise Unsupported(why)
    # What Hypothesis draws says nothing of other cells, or of the next run.
    upcoming = runtime.prefetcher.asking("" if context.drawing else context.test, args, request)
    try:
        return runtime.supplier.build(request, upcoming)
    except BuildError as error:
        raise sharpened(error, request, runtime.archs, runtime.supplier) from None


def _notes(request: Request, artifact: Artifact) -> list[str]:
    notes = [f"{flag} was left out: it does not apply to this build" for flag in request.left_out]
    if request.linked and request.archs.ptx and not any(i.kind == "ptx" for i in artifact.images):
        notes.append("the device linker keeps no PTX, so this build holds SASS alone")
    return notes + list(artifact.notes)


def _serve_target_gpus(
    context: CellContext,
    request: Request,
    artifact: Artifact,
    args: BuildArgs,
) -> None:
    """An artifact that would be shipped must load there. One architecture's share of a list need
    not: that list is judged as a whole, at the end of the run."""
    runtime, record = context.runtime, context.record
    shipped = context.spec.whole_list or bool(
        args.archs and not (args.is_fitted or context.drawing)
    )
    for gpu in runtime.target_gpus if artifact.images else ():
        diagnosis = verdict_on(request, artifact, gpu).diagnosis
        if diagnosis is None:
            continue
        own = loaded_by(Gpu(context.archs[0].base, gpu.driver), artifact).arch
        is_lowered = own and context.stands_in and not (gpu.runs(own) or request.lto)
        other = with_ptx(request, artifact, own) if own and is_lowered else retargeted(request, gpu)
        if runtime.exporting and not request.cross and not isinstance(other, str):
            try:
                runtime.supplier.build(other)
            except BuildError as error:
                record.notes.append(f"not retargeted: {error.diagnosis.summary}")
        summary = f"on {gpu} with a CUDA {gpu.driver} driver, {diagnosis.summary}"
        for refusal in context.unaccepted([replace(diagnosis, summary=summary)] * shipped, request):
            refused = LoadError(refusal, command=artifact.command)
            if not (runtime.exporting and should_cover(artifact, gpu)):
                raise refused
            record.left_to_the_target.append(refused)


def try_fix(context: CellContext, error: BuildError) -> None:
    """For an error that ends its test. One that the test expects is not worth the compiles."""
    requests = [request for request, raised in context.record.attempts if raised is error]
    argv = error.command[3:] if error.command[:1] == ["env"] else error.command
    if context.runtime.tries_fixes and requests and argv and error.log:
        from .._build.fixes.failed_compile import FailedCompile
        from .._build.fixes.trying import with_tried_fix

        request = requests[-1]
        env = variables_now() | dict(request.env)
        env.pop("CUDA_HOME", None)
        timeout = context.runtime.call_timeout
        failed = FailedCompile(argv, request.folder, env, request.toolkit, timeout)
        error.diagnosis = with_tried_fix(error.diagnosis, failed)
