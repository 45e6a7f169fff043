"""A named cause."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    """Why something failed: a stable `code`, the lines that prove it, and what to change.

    It is `verified` if the failed compile built with the first line of `fix`.
    """

    code: str
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
    verified: bool = False

    def __str__(self) -> str:
        return render(self)


def render(diagnosis: Diagnosis, *, cell: str = "", repeat: str = "") -> str:
    """The diagnosis as a headline and aligned rows."""
    rows = {
        "cell": cell.splitlines(),
        "evidence": [line for item in diagnosis.evidence for line in item.splitlines()],
        "fix": diagnosis.fix.splitlines(),
        "repeat": repeat.splitlines(),
    }
    lines = [f"{diagnosis.code}: {diagnosis.summary}"]
    for name, values in rows.items():
        lines += [f"  {'' if index else name:<9} {value}" for index, value in enumerate(values)]
    return "\n".join(lines)
