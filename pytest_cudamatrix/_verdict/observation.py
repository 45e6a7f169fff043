"""What happened in a cell, as plain facts; and the form of the judge's answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .._base.diagnosis import Diagnosis
from .._base.status import Status, Via
from .._cuda.arch import Arch
from .._cuda.gpu import Gpu
from .._cuda.image import Image
from .._cuda.resources import Resources


@dataclass(frozen=True)
class Compile:
    """One call of a compiler or linker that used the cell's toolkit."""

    command: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()
    failed: bool = False
    # By their full paths. A link has no sources.
    sources: tuple[str, ...] = ()
    output: str = ""
    has_kernels: bool = False
    resources: tuple[Resources, ...] = ()
    warnings: tuple[Diagnosis, ...] = ()
    # What it printed and where it ran, if it failed.
    log: str = ""
    folder: str = ""
    # It was served by the cache.
    cached: bool = False
    # A host compiler ran. One that succeeded is listed only if it read the toolkit's headers.
    is_host_code: bool = False


@dataclass(frozen=True)
class Run:
    """One launch: which architecture's code ran, how and where.

    `output` is what the kernel printed, and `jit_log` what the driver said of a PTX file.
    `stood_in_for` is the architecture that `gpu` stood in for, if it did, and `lowered` names the
    instructions that were replaced for that.
    """

    arch: Arch
    via: Via
    gpu: Gpu
    output: str = ""
    jit_log: str = ""
    stood_in_for: Arch | None = None
    lowered: tuple[str, ...] = ()


@dataclass
class Refusal:
    """A launch or load that the cell's GPU refuses."""

    diagnosis: Diagnosis
    # A GPU of another architecture would have accepted it.
    is_accepted_elsewhere: bool = False
    # The same process launched the same kernel afterwards.
    was_launched_later: bool = False
    process: int = 0
    kernels: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Denial:
    """A process did not get what the cell's GPU would have given it."""

    process: int
    reason: str
    # A kernel did not run, so whatever went wrong afterwards may have come from that.
    is_launch: bool = False


@dataclass(frozen=True)
class Exit:
    """A process waited for a child. `program` is the name of the one that waited."""

    parent: int
    program: str
    child: int
    status: int
    # Of a shell: a trial copy of it has shown that this status decides its own.
    is_decisive: bool = False


@dataclass(frozen=True)
class MakeError:
    """A fatal error that make printed, and the child that it was about, if any."""

    process: int
    child: int
    text: str


@dataclass(frozen=True)
class KernelFault:
    diagnosis: Diagnosis
    # The driver returned the error to the program, which so had the chance to handle it.
    was_returned: bool


@dataclass(frozen=True)
class Verdict:
    """What the judge makes of an observation."""

    status: Status
    reason: str = ""
    # The cause of a failure, where it has a name.
    failure: Diagnosis | None = None
    warnings: tuple[Diagnosis, ...] = ()
    notes: tuple[str, ...] = ()
    # Why the launches that were seen, if any, prove nothing.
    not_run: str = ""
    # It did not get to its end, and only the GPU is to blame.
    is_excused: bool = False


@dataclass
class Observation:
    """All that was seen of a test or a command, and of the processes that it started."""

    compiles: list[Compile] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    # The names of the kernels that a stand-in saw being launched.
    kernels: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    # Refused allocations and opt-ins. A sound program may meet these while it probes for room.
    refused_requests: list[Diagnosis] = field(default_factory=list)
    kernel_faults: list[KernelFault] = field(default_factory=list)
    denials: list[Denial] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    make_errors: list[MakeError] = field(default_factory=list)
    # What went past the stand-ins, so that no run can be claimed.
    escapes: list[str] = field(default_factory=list)
    # Why launches were left out of account.
    ignored: list[str] = field(default_factory=list)
    # Errors fail whatever else happened. So do findings, unless the user accepts them.
    errors: list[Diagnosis] = field(default_factory=list)
    findings: list[Diagnosis] = field(default_factory=list)
    warnings: list[Diagnosis] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why some of the code did not run at all; why it ran from another artifact than its own.
    not_run: list[str] = field(default_factory=list)
    substitutions: list[str] = field(default_factory=list)
    # What a build would have compiled if it had got further.
    unreached: list[str] = field(default_factory=list)
    wanted_to_run: bool = False
    # What to say if it turns out that nothing ran.
    idle: str = ""

    def take(self) -> Observation:
        """What has been seen since the last time. Other threads may be adding to it."""
        taken = Observation()
        for name, seen in vars(self).items():
            if seen and isinstance(seen, list):
                setattr(taken, name, first := seen[:])
                del seen[: len(first)]
        return taken

    def add(self, part: Observation, verdict: Verdict) -> None:
        """Take in a command or a step, with what the judge has made of it."""
        self.compiles += part.compiles
        self.runs += dict.fromkeys(part.runs)
        self.ignored += part.ignored
        self.unreached += part.unreached
        self.warnings += verdict.warnings
        self.notes += verdict.notes
        self.not_run += filter(None, [verdict.not_run])
        self.idle = part.idle or self.idle

    def extend(self, other: Observation) -> None:
        for name, seen in vars(other).items():
            if isinstance(seen, list):
                getattr(self, name).extend(seen)


@dataclass(frozen=True)
class Ending:
    """How a test or a command ended, in the eyes of the plain tool.

    `stopped` is a test that we ended early, since its code can't run here.
    """

    how: Literal["passed", "failed", "skipped", "stopped", "unsupported"] = "passed"
    reason: str = ""
    # What a failure looks like from its output alone.
    cause: Diagnosis | None = None
    # Of a command: its process, its exit status and what it printed.
    process: int = 0
    status: int = 0
    output: str = ""
    # Of Python code: its exception and all in that one's chain, each as "Type: message".
    exceptions: tuple[str, ...] = ()


PASSED = Ending()
