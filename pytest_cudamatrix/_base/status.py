"""What a cell proved."""

from __future__ import annotations

from typing import Literal

Via = Literal["native", "jit", "retargeted"]
Status = Literal[
    "native", "jit", "retargeted", "built", "unverified", "unsupported", "skipped", "failed"
]

# Strongest proof first.
MEANINGS: dict[Status, str] = {
    "native": "ran from the artifact's own machine code",
    "jit": "ran from the artifact's PTX, compiled by the driver",
    "retargeted": "this architecture's code path ran, assembled for the present GPU",
    "built": "compiled and its images verified; nothing ran",
    "unverified": "passed, but no build or launch of the cell's code was seen",
    "unsupported": "this toolkit, compiler or host compiler can't do it",
    "skipped": "skipped or xfailed by the test, or never reached",
    "failed": "a failure or an error",
}

RAN: tuple[Status, ...] = ("native", "jit", "retargeted")


def weakness(status: Status) -> int:
    """A sort key: 0 for the strongest proof."""
    return list(MEANINGS).index(status)


# The note of a step that proves its toolkit, and says nothing of its architecture.
HOST_CODE_ONLY = "only host code was built against the toolkit, so the architecture played no part"
