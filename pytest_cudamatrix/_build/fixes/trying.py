"""Trying changes until one builds, and saying in the diagnosis what came of them."""

from __future__ import annotations

import contextlib
import itertools
import re
import threading
from collections import defaultdict
from dataclasses import replace

from ..._base.diagnosis import Diagnosis
from ..._base.errors import InputError
from .changes import Change, changes_for
from .failed_compile import FailedCompile

# One more compile shows that the line still fails as it is.
_MOST_CHANGES = 4
_DEFAULT_STANDARD = 17
_MESSAGE = re.compile(r"(?:error|fatal)[^:]{0,12}: *(.+)")
_CLAUSE_END = re.compile(r"([;,] or |; (?=if ))")

# For each cause: the change that worked, and those that left the error as it was.
_results: dict[object, tuple[Change | None, list[Change]]] = {}
_turns = defaultdict[object, threading.Lock](threading.Lock)


def with_tried_fix(found: Diagnosis, failed: FailedCompile) -> Diagnosis:
    """Its code, summary and evidence stay. Cells that fail alike share the trials."""
    if failed.compiler not in ("nvcc", "nvrtc", "clang"):
        return found
    steering = [o for o in failed.options if o.name in ("-std", "-D", "-rdc", "-ccbin")]
    place = re.sub(r"\S*/|(?:sm|compute)_\w+", "", "".join(found.evidence[:1]))
    cause = found.code, place, failed.compiler, failed.toolkit, *steering
    with _turns[cause]:
        if cause not in _results:
            _results[cause] = None, []
            with contextlib.suppress(OSError, InputError):
                _results[cause] = _tried(found, failed)
    worked, useless = _results[cause]
    fix = _without(found.fix, [change.mention for change in useless if change.mention])
    if worked is None:
        return replace(found, fix=fix or "correct the source at the first error")
    is_said = fix == worked.advice or (
        not worked.mention and (worked.removed or found.code in ("source-error", "unknown"))
    )
    lines = [
        f"verified: {worked.advice}; with that, the failed compile builds",
        *[fix] * (not is_said),
    ]
    return replace(found, fix="\n".join(filter(None, lines)), verified=True)


def _tried(found: Diagnosis, failed: FailedCompile) -> tuple[Change | None, list[Change]]:
    standards = [re.sub(r"\D", "", o.value or "") for o in failed.options if o.name == "-std"]
    standard = int(standards[-1] or 0) if standards else _DEFAULT_STANDARD
    plain, useless = failed.line_with(Change("")), list[Change]()
    message = next(filter(None, map(_MESSAGE.search, found.evidence)), None)
    seen = [sorted(plain)]

    def is_new(change: Change) -> bool:
        seen.append(sorted(failed.line_with(change)))
        return seen[-1] not in seen[:-1]

    macros = [option.value or "" for option in failed.options if option.name == "-D"]
    changes = filter(is_new, changes_for(found, failed.toolkit, failed.compiler, standard, macros))
    for change in itertools.islice(changes, _MOST_CHANGES):
        log = failed.log_of(failed.line_with(change), change.toolkit or failed.toolkit)
        if log is None:
            # The failure may have come from a variable of the build's, or from a later check.
            return (None, []) if failed.log_of(plain, failed.toolkit) is None else (change, useless)
        if message and message[1].rstrip(". ")[:120] in log:
            useless.append(change)
    return None, useless


def _without(fix: str, mentions: list[str]) -> str:
    """The fix without the clauses that have one of these. Its later lines are for other errors."""
    first, *later = fix.split("\n")
    parts = ["", *_CLAUSE_END.split(first)]
    clauses = zip(parts[::2], parts[1::2], strict=True)
    kept = [pair for pair in clauses if not any(mention in pair[1] for mention in mentions)]
    left = ["".join(itertools.chain(*kept)).removeprefix(kept[0][0])] if kept else []
    return "\n".join([*left, *later])
