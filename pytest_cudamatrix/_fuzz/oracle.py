"""Whether an example holds: it works, or it is refused for a reason that is true."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from .._base.diagnosis import Diagnosis
from .._base.errors import BuildError, CudaMatrixError, NotRun, Unsupported
from .._build.request import Request
from .._build.supplier import Supplier
from .._cell.record import CellRecord
from .._cuda.arch_list import ArchList
from .._cuda.flags import option_of
from .._verdict.judge import Rules, judge
from .._verdict.observation import PASSED, Ending, Observation

# The only causes that can excuse an example. Crashes, hangs and lost images never do.
_CLEAR = ("flag-unknown", "flag-conflict", "source-error", "resource-limit", "api-removed")
_CLEAR_FOR_LISTS = (
    "arch-too-new",
    "arch-removed",
    "feature-needs-arch",
    "feature-needs-suffix",
    "flag-conflict",
    "resource-limit",
)
_VARYING = re.compile(r"\S*/cudamatrix-\S+|\d+")


@dataclass(frozen=True)
class Judgement:
    """`status` is the judge's, or `rejected` for a failure that is the right answer to the
    example's flags. Any other failure is a finding."""

    status: str
    diagnosis: Diagnosis | None = None
    command: tuple[str, ...] = ()

    @classmethod
    def of(cls, seen: Observation, ending: Ending, command: tuple[str, ...] = ()) -> Judgement:
        verdict = judge(seen, ending, Rules())
        return cls(verdict.status, verdict.failure or ending.cause, command)

    @property
    def code(self) -> str | None:
        return self.diagnosis.code if self.diagnosis else None


def diagnosis_of(error: BaseException, record: CellRecord) -> Diagnosis | None:
    """The cause of a test's failure, where it is CUDA's."""
    if isinstance(error, CudaMatrixError):
        return error.diagnosis
    if not (record.runs and isinstance(error, AssertionError)):
        return None
    run = record.runs[-1]
    return Diagnosis(
        "wrong-result",
        f"a check failed after the {run.arch.sm} code ran ({run.via})",
        _first_lines(error),
        "compare with the cells that pass: what differs is the architecture, toolkit or flags",
    )


def assess(
    record: CellRecord, error: BaseException | None, supplier: Supplier, own: ArchList
) -> Judgement:
    """Assess one example by its proof and by what it raised. `own` is the cell's SM list."""
    command = record.builds[-1].command if record.builds else ()
    command = tuple(error.command) if isinstance(error, CudaMatrixError) else command
    found = Judgement.of(record, _ending(error, record), command)
    request = next((request for request, raised in record.attempts if raised is error), None)
    if request is None or found.status != "failed" or not isinstance(error, BuildError):
        return found
    return _checked_refusal(found, request, supplier, own)


def _ending(error: BaseException | None, record: CellRecord) -> Ending:
    if error is None or isinstance(error, NotRun):
        return PASSED
    if isinstance(error, Unsupported):
        return Ending("unsupported")
    summary = f"the test raised {type(error).__name__}"
    plain = Diagnosis("wrong-result", summary, _first_lines(error), "repeat the build below")
    cause = diagnosis_of(error, record) or plain
    return Ending("skipped" if cause.code == "bundle-incomplete" else "failed", cause=cause)


def _checked_refusal(
    found: Judgement, request: Request, supplier: Supplier, own: ArchList
) -> Judgement:
    """A refusal holds only if taking away what it blames takes it away."""
    diagnosis = found.diagnosis
    assert diagnosis is not None
    said = "\n".join((diagnosis.summary, *diagnosis.evidence))
    applied = [flag for flag in request.generated if flag not in request.left_out]
    candidates = applied if diagnosis.code in _CLEAR else []
    named = [flag for flag in candidates if re.search(option_of(flag).symptom, said)]
    suspects = [flag for flag in candidates if option_of(flag).is_suspect]
    without = replace(request, generated=tuple(f for f in applied if f not in named + suspects))
    trials = [without] if named or suspects else []
    if not named and request.archs != own and diagnosis.code in _CLEAR_FOR_LISTS:
        trials.append(replace(request, archs=own))
    if any(_is_gone(diagnosis, trial, supplier) for trial in trials):
        return replace(found, status="rejected")
    if not named:
        return found
    summary = f"{diagnosis.code} blames {' '.join(named)}, but fails alike without that"
    fix = "look for the cause in the other flags, or in the source"
    return replace(found, diagnosis=Diagnosis("false-diagnosis", summary, diagnosis.evidence, fix))


def _is_gone(diagnosis: Diagnosis, request: Request, supplier: Supplier) -> bool:
    try:
        supplier.build(request)
    except Unsupported:
        pass
    except BuildError as again:
        return _essence(again.diagnosis) != _essence(diagnosis)
    return True


def _essence(diagnosis: Diagnosis) -> tuple[str, str]:
    return diagnosis.code, _VARYING.sub("", "".join(diagnosis.evidence[:1]))


def _first_lines(error: BaseException) -> tuple[str, ...]:
    return tuple(line[:300] for line in str(error).splitlines() if line.strip())[:6]
