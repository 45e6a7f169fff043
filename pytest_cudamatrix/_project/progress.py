"""How far a running step has got, and how long it may still take."""

from __future__ import annotations

import re

# As CMake's makefiles and Ninja print it.
_SHARE = re.compile(r"^\s*\[ *(\d{1,9})(?:%|/(\d{1,9}))\]", re.M)


def progress_line(
    name: str, seconds: float, output: str, quiet: float, elsewhere: float | None
) -> str:
    """`output` is the end of its log, written `quiet` seconds ago. `elsewhere` is the time that
    the step took in another cell."""
    done, total = (int(n or 100) for n in (_SHARE.findall(output) or [("0", "")])[-1])
    expected = (seconds - quiet) * total / done if done else elsewhere or 0
    left = f", about {_duration(expected - seconds)} left" if expected > seconds else ""
    said = output.strip().rpartition("\n")[2].strip() or "no output yet"
    return f"{name}, {_duration(seconds)}{left}: {said}"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
