"""What the stand-ins saw of a command and of all that it started."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._base.diagnosis import Diagnosis
from .._base.status import Via
from .._cuda.arch import Arch
from .._cuda.image import Image
from .._cuda.resources import Resources


@dataclass(frozen=True)
class Compile:
    command: tuple[str, ...]
    images: tuple[Image, ...] = ()
    failed: bool = False
    # By their full paths. A link has no sources.
    sources: tuple[str, ...] = ()
    output: str = ""
    has_kernels: bool = False
    resources: tuple[Resources, ...] = ()
    warnings: tuple[Diagnosis, ...] = ()
    # What it said, if it failed.
    log: str = ""
    # The build system only tried it, to learn what the compiler can do.
    is_probe: bool = False


@dataclass(frozen=True)
class Launched:
    """A kernel that ran, its code path, and how that came to run."""

    kernel: str
    arch: Arch
    via: Via


@dataclass
class Trace:
    compiles: list[Compile] = field(default_factory=list)
    # A process asked the driver for something.
    reached: bool = False
    launched: list[Launched] = field(default_factory=list)
    # Launches and loads that the cell's GPU refuses.
    refusals: list[Diagnosis] = field(default_factory=list)
    # Refusals that a sound program can meet and get over, as when it probes for free memory.
    setbacks: list[Diagnosis] = field(default_factory=list)
    # What the cell's GPU would have done and the present one can't. It excuses a failure.
    shortfalls: list[str] = field(default_factory=list)
    # What went past the stand-ins, so that nothing can be claimed.
    escapes: list[str] = field(default_factory=list)
    # Why launches were left out of account.
    ignored: list[str] = field(default_factory=list)

    def take(self) -> Trace:
        """What has been seen since the last time. Other threads may be adding to it."""
        taken = Trace(reached=self.reached)
        self.reached = False
        for name, seen in vars(self).items():
            if seen and name != "reached":
                setattr(taken, name, first := seen[:])
                del seen[: len(first)]
        return taken
