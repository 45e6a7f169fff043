"""The warnings and findings that the user knows of: `CODE`, or `CODE:NAME` for just one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from .._base.diagnosis import Diagnosis
from .._base.errors import InputError
from .._base.limits import listed
from .._base.text import items
from .._diagnose.codes import CODES


def accepted_codes(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """Raises InputError for a code that does not exist."""
    found = []
    for word in items(",".join(listed("accept", () if given is None else given, str, "a code"))):
        code, colon, name = word.partition(":")
        if code.lower() not in CODES:
            raise InputError(
                f"accept: {code.lower()!r} is no diagnosis code; see `cudamatrix explain --list`"
            )
        found.append(code.lower() + colon + name)
    return tuple(found)


def is_accepted(diagnosis: Diagnosis, accepted: Iterable[str]) -> bool:
    """A name is that of the program, file or kernel with which the summary begins."""
    return any(
        code == diagnosis.code and re.match(name and rf"{re.escape(name)}[ :(<]", diagnosis.summary)
        for code, _, name in (entry.partition(":") for entry in accepted)
    )


def split_accepted(
    diagnoses: Sequence[Diagnosis], accepted: Sequence[str]
) -> tuple[list[Diagnosis], list[str]]:
    """Those that are not accepted, and a note for each of the others."""
    known = [each for each in diagnoses if is_accepted(each, accepted)]
    notes = [f"accepted {each.code}: {each.summary}" for each in known]
    return [each for each in diagnoses if each not in known], notes
