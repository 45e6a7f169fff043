"""What is to be built, and what came of each step."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .._base.diagnosis import Diagnosis
from .._base.errors import BuildError
from .._report.model import ProjectTest
from .._verdict.judge import Rules, judge
from .._verdict.observation import PASSED, Observation, Verdict

Kind = Literal["cmake", "commands", "package"]
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FILES = {
    "cmake": ("CMakeLists.txt",),
    "package": ("setup.py", "pyproject.toml"),
    "commands": (*_MAKEFILES, "meson.build", "CMakeLists.txt", "commands"),
}


@dataclass(frozen=True)
class Project:
    kind: Kind
    # Where it is built, and the folder around that which is copied.
    folder: Path
    tree: Path
    # The words of each command. For CMake: more arguments to configure, build and test.
    words: tuple[tuple[str, ...], ...] = ()

    @property
    def file(self) -> Path:
        """The file whose tests its steps are."""
        paths = [self.folder / name for name in _FILES[self.kind]]
        return next((path for path in paths if path.is_file()), paths[-1])

    @property
    def steps(self) -> list[str]:
        """As the names of their nodes."""
        if self.kind != "commands":
            return ["build", "ctest"] if self.kind == "cmake" else ["build"]
        names = (
            re.sub(r"[^A-Za-z0-9.]+", "_", shlex.join(argv)[:40]).strip("_.") for argv in self.words
        )
        return [f"step{number}_{name}" for number, name in enumerate(names, 1)]

    def is_test_step(self, index: int) -> bool:
        """The last of several is taken for the one that needs the GPU to itself."""
        return 0 < index == len(self.steps) - 1


@dataclass(frozen=True)
class StepResult:
    """One process may run a step, and another report it."""

    verdict: Verdict
    seen: Observation
    command: tuple[str, ...] = ()
    log: str = ""
    tests: tuple[ProjectTest, ...] = ()
    seconds: float = 0.0

    @classmethod
    def of_error(cls, error: Diagnosis) -> StepResult:
        seen = Observation(errors=[error])
        return cls(judge(seen, PASSED, Rules()), seen)

    @property
    def lets_others_follow(self) -> bool:
        return self.verdict.status not in ("failed", "unsupported")

    def error(self, diagnosis: Diagnosis) -> BuildError:
        # Repeated in place, nothing would stop such a step from writing.
        error = BuildError(diagnosis, command=self.command * (diagnosis.code != "outside-write"))
        vars(error)["__notes__"] = [f"  log       {self.log}"] if self.log else []
        return error
