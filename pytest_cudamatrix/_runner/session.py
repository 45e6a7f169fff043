"""Being in a cell: a turn on the GPU, the stand-ins, a sanitizer, a time limit and clean-up."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from .._base.diagnosis import Diagnosis
from .._build.supplier import BUILD_TIMEOUT
from .._gpu.lock import gpu_lock
from .._gpu.sanitizer import Sanitizer
from .._os import process
from .._os.tempdirs import scratch_folder
from .._standin.environment import Environment, environment, plain_environment
from .._standin.target import Target
from .._standin.tool_call import ProjectBuild
from .._standin.tool_main import IN_TOOL, VARIABLE
from .._verdict.observation import Ending, Observation
from . import causes
from .images import warnings_of
from .sanitizer_log import SanitizerLog


@dataclass(frozen=True)
class Place:
    """A cell, and how things are to run in it. `driver` is the real one."""

    target: Target
    driver: Path | None
    variables: Mapping[str, str] = field(default_factory=dict)
    sanitizer: Sanitizer | None = None
    build: ProjectBuild | None = None
    # False leaves the present GPU as it is, and sees nothing.
    stands_in: bool = True
    tries_fixes: bool = False
    # The caller holds the GPU already.
    has_turn: bool = False
    # It is called now and then during the wait for the GPU, and may raise to give up.
    waiting: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    timeout: float | None
    # Takes both of its streams as they come.
    log: IO[bytes] | None = None
    # It keeps our standard input and error, and writes its output here. We read none of it.
    terminal: IO[str] | None = None
    # Turns paths in what it prints into those that the user knows.
    restore: Callable[[str], str] = str


class Observed(NamedTuple):
    seen: Observation
    ending: Ending
    done: subprocess.CompletedProcess[str]


def run(place: Place, command: Command) -> Observed:
    with entered(place, ends_leftovers=not command.terminal) as session:
        return session.run(command)


@contextlib.contextmanager
def entered(place: Place, *, ends_leftovers: bool = True) -> Iterator[Session]:
    target, variables = place.target, {**dict(place.target.variables), **place.variables}
    with contextlib.ExitStack() as stack:
        if target.present and not place.has_turn:
            turn = gpu_lock(target.present, exclusive=False, waiting=place.waiting)
            variables = stack.enter_context(turn) | variables
        if place.stands_in:
            made = stack.enter_context(environment(target, place.driver, variables, place.build))
        else:
            made = plain_environment(target, variables)
        log = None
        if place.sanitizer and not target.why_absent:
            folder = stack.enter_context(scratch_folder(place.build.root if place.build else None))
            log = SanitizerLog(place.sanitizer, folder, made.seen)
            made.collectors.append(log.collect)
        session = Session(place, made, log)
        if ends_leftovers:
            stack.callback(session.end_processes)
        yield session


class Session:
    def __init__(self, place: Place, made: Environment, sanitizer: SanitizerLog | None) -> None:
        self.place, self.environment, self.sanitizer = place, made, sanitizer

    @property
    def launcher(self) -> list[str]:
        """The words before a command that is to run here."""
        return [*self.environment.launcher, *(self.sanitizer.launcher if self.sanitizer else ())]

    def run(self, command: Command) -> Observed:
        """A command that can't be started, or runs out of time, has an error in what was seen."""
        errors, pid, finished = [], 0, process.Finished(127, "")
        try:
            pid, finished = self._started(command)
        except (OSError, ValueError) as error:
            errors.append(causes.not_started(command.argv[0], error))
        status = finished.returncode
        if finished.timed_out:
            errors.append(causes.timed_out("the program", command.timeout or 0, finished.text))
        elif self.sanitizer and pid:
            pid, status = self.sanitizer.finish(pid, status)
        seen, said = self.take(), command.restore(finished.text)
        seen.errors += errors
        cause = self._cause(command, status, said, seen) if status else None
        ending = Ending("failed" if status else "passed", "", cause, pid, status, said)
        argv = list(command.argv)
        return Observed(
            seen,
            ending,
            subprocess.CompletedProcess(argv, status, finished.output, finished.errors),
        )

    def take(self) -> Observation:
        """All that was seen since the last time."""
        return with_warnings(self.environment.take(), self.place.target)

    def end_processes(self) -> None:
        """Ninja and daemons leave their process group, but they keep the cell's variable."""
        if self.place.stands_in:
            process.kill_marked(VARIABLE, self.environment.env[VARIABLE])

    def _cause(self, command: Command, status: int, said: str, seen: Observation) -> Diagnosis:
        logs = (replace(c, log=command.restore(c.log)) if c.log else c for c in seen.compiles)
        seen.compiles = [each for each in logs if not causes.is_tolerated(each, said)]
        if build := self.place.build:
            seen.errors += filter(None, [causes.refused_write(said, build.protected)])
            if full := causes.full_disk(said, build.root):
                return full
        known = causes.context_of(self.place.target)
        name = command.argv[0] if self.place.build else "the program"
        found = causes.of_command(name, status, said, seen, known)
        return self._with_tried_fix(found, seen, command) if self.place.tries_fixes else found

    def _with_tried_fix(self, found: Diagnosis, seen: Observation, command: Command) -> Diagnosis:
        from .._build.fixes.failed_compile import FailedCompile
        from .._build.fixes.trying import with_tried_fix

        first, toolkit = causes.first_failure(seen), self.place.target.toolkit
        if not (first and toolkit and first.sources and first.folder) or first.is_host_code:
            return found
        # Under the step's guards, but not through the stand-in, which would fit the line again.
        made, timeout = self.environment, command.timeout or BUILD_TIMEOUT
        env = made.env | {IN_TOOL: "1"}
        failed = FailedCompile(
            first.command, Path(first.folder), env, toolkit, timeout, made.launcher
        )
        return with_tried_fix(found, failed)

    def _started(self, command: Command) -> tuple[int, process.Finished]:
        made, pids = self.environment, list[int]()
        env, program = {**made.env, "PWD": os.path.abspath(command.cwd)}, command.argv[0]
        named = os.path.join(command.cwd, program) if os.sep in program else program
        if self.launcher and not shutil.which(named, path=env.get("PATH")):
            raise FileNotFoundError(2, os.strerror(2), program)

        def watching(pid: int) -> contextlib.AbstractContextManager[object]:
            pids.append(pid)
            return made.watching(pid)

        argv = [*self.launcher, *command.argv]
        if command.terminal:
            finished = self._in_terminal(argv, env, command, watching)
        else:
            finished = process.run(
                argv,
                timeout=command.timeout or sys.maxsize,
                cwd=command.cwd,
                env=env,
                split_errors=command.log is None,
                log=command.log,
                watching=watching,
            )
        return pids[0], finished

    def _in_terminal(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        command: Command,
        watching: Callable[[int], contextlib.AbstractContextManager[object]],
    ) -> process.Finished:
        """It stays in our process group, so Ctrl-C reaches it by itself."""
        child = subprocess.Popen(argv, cwd=command.cwd, env=env, stdout=command.terminal)
        before = {
            signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
        }
        try:
            with watching(child.pid):
                return process.Finished(child.wait(command.timeout), "")
        except subprocess.TimeoutExpired:
            child.kill()
            self.end_processes()
            return process.Finished(child.wait(), "", timed_out=True)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def with_warnings(seen: Observation, target: Target) -> Observation:
    seen.warnings += warnings_of(seen.compiles, target)
    return seen


def repeat_line(argv: Sequence[str], target: Target, sanitizer: Sanitizer | None) -> list[str]:
    gpu = target.product.name if target.product else str(target.arch)
    flags = ["--gpu", gpu, *(["--toolkit", str(target.toolkit.version)] if target.toolkit else [])]
    flags += ["--runner-gpu", gpu] if target.present and (gpu := target.present.held_to) else []
    flags += ["--retargeted"] * bool(target.retargeted)
    flags += ["--sanitize", sanitizer.tool] if sanitizer else []
    flags += [f"--flags={shlex.join(target.cell_flags)}"] * bool(target.cell_flags)
    flags += [f"--env={name}={value}" for name, value in target.variables]
    return ["cudamatrix", "run", *flags, "--", *argv]
