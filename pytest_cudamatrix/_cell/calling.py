"""A command that a test runs in its cell, and its entry in the test's record."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Number, Real
from pathlib import Path

from .._base.errors import InputError, LoadError
from .._base.limits import listed
from .._standin.target import Target
from .._verdict.judge import judge
from .._verdict.observation import Run
from .context import CellContext


def call_in(
    context: CellContext,
    argv: Sequence[str],
    target: Target,
    *,
    cwd: Path,
    env: Mapping[str, str] | None,
    timeout: float,
    check: bool | Callable[[int], bool],
    accept: tuple[str, ...] = (),
    unwatched: Run | None = None,
) -> subprocess.CompletedProcess[str]:
    """`unwatched` is what the command is taken to prove where no stand-in sees its launches.

    `check` can also tell from the exit status whether a failure is to be raised.
    """
    from .._runner import causes  # Most runs start no program.
    from .._runner.session import Command, Place, entered, repeat_line

    runtime, record = context.runtime, context.record
    if not isinstance(env, Mapping | None):
        raise InputError(f"env is a {type(env).__name__}, and not a dict of variables")
    stands_in = context.stands_in or not target.present
    if not context.stands_in:
        arch = target.present.arch if target.present else target.arch
        target = replace(target, arch=arch, product=None, as_list=context.archs)
    variables = context.hold_gpu().variables if target.present else {}
    variables = variables | {str(name): str(value) for name, value in (env or {}).items()}
    driver = runtime.gpus.driver.library
    place = Place(target, driver, variables, runtime.sanitizer, stands_in=stands_in, has_turn=True)
    # A test may start a server with one call, and use it in the next.
    with entered(place, ends_leftovers=False) as session:
        seen, ending, done = session.run(Command(argv, cwd, timeout))
    seen.idle = "the program launched no kernel"
    not_built = session.environment.not_built if unwatched and not target.stood_in_for else ""
    if not_built or not stands_in:
        seen.not_run, seen.idle = [], "without a stand-in, no launch is seen"
        seen.notes += [f"launches were not watched: {not_built}"] * bool(not_built)
        refused = ending.cause and isinstance(causes.error_for(ending.cause, seen, ()), LoadError)
        seen.runs += [unwatched] if unwatched and not refused else []
    rules = runtime.rules.for_a_part
    rules = replace(rules, accept=(*rules.accept, *accept), why_absent=target.why_absent)
    verdict = judge(seen, ending, rules)
    record.add(seen, verdict)
    record.wanted_to_run |= seen.wanted_to_run
    record.called = tuple(
        repeat_line(argv, target, runtime.sanitizer) if context.stands_in else argv
    )
    if verdict.is_excused:
        context.stop(verdict.not_run)
    if verdict.failure and (seen.errors or (check(done.returncode) if callable(check) else check)):
        raise causes.error_for(verdict.failure, seen, record.called, ending.output)
    if verdict.failure and (seen.refusals or seen.findings):
        record.warnings.append(verdict.failure)
    return done


def checked_argv(argv: object) -> list[str]:
    if isinstance(argv, str | bytes) or not (words := words_of("argv", argv)):
        raise InputError(f"argv={argv!r} is not a list of a program and its arguments")
    return words


def words_of(name: str, words: object) -> list[str]:
    return [str(word) for word in listed(name, words, (str, os.PathLike, Number), "a word")]


def seconds_of(timeout: object, default: float) -> float:
    if not isinstance(timeout, Real | None):
        raise InputError(f"timeout is a {type(timeout).__name__}, and not a number of seconds")
    return default if timeout is None else float(timeout)
