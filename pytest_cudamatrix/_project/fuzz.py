"""Judging one set of generated flags on a whole build, with the project's tests for an oracle."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._cuda.flags import Flag, is_known, option_of
from .._cuda.version import Version
from .._fuzz.oracle import Judgement
from .._verdict.observation import PASSED, Ending, Observation
from .model import StepResult

_CLEAR = ("flag-unknown", "flag-conflict", "source-error", "resource-limit", "api-removed")
# These need a device link, which only the project's own build could add.
_RELINKING = ("-rdc", "-dlto", "-ewp")


def applicable(flags: Sequence[Flag], compiler: str, toolkit: Version) -> tuple[Flag, ...]:
    known = (flag for flag in flags if is_known(flag, compiler, toolkit))
    return tuple(flag for flag in known if option_of(flag).name not in _RELINKING)


def assess(results: Sequence[StepResult], flags: Sequence[Flag]) -> Judgement:
    """The same steps have passed without the flags, so a refusal that blames one holds."""
    last, whole = results[-1], Observation()
    if found := last.verdict.failure:
        said = "\n".join((found.summary, *found.evidence))
        options = map(option_of, flags)
        blamed = any(option.is_suspect or re.search(option.symptom, said) for option in options)
        refused = found.code in _CLEAR and blamed and not (last.seen.wanted_to_run or last.tests)
        command = (*last.command[:2], f"--flags={' '.join(flags)}", *last.command[2:])
        return Judgement("rejected" if refused else last.verdict.status, found, command)
    for result in results:
        whole.add(result.seen, result.verdict)
    ending = PASSED if last.lets_others_follow else Ending("unsupported")
    return Judgement.of(whole, ending)
