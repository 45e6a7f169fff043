"""Text as people save and type it."""

from __future__ import annotations

import re
import unicodedata

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NUMBER = re.compile(r"[0-9]+")
_DECORATION = re.compile("[\"'`\u2018\u2019\u201c\u201d\ufeff\u200b\\[\\]()]")


def encoding_of(data: bytes) -> str:
    from charset_normalizer import from_bytes

    # Short ASCII text would pass for UTF-16, and colour codes count against the right encoding.
    likely = _NARROW + _WIDE if b"\0" in data else _NARROW
    best = from_bytes(
        data.replace(b"\x1b", b" "), cp_isolation=likely, preemptive_behaviour=False
    ).best()
    return best.encoding if best else "utf_8"


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")


def items(text: str) -> list[str]:
    """The items of a typed list, whatever its separators, quotes and brackets."""
    bare = _DECORATION.sub(" ", unicodedata.normalize("NFKC", text))
    return [item for item in re.split(r"(?:\\;|[\s,;])+", bare) if item]


def natural(text: str) -> tuple[str, str]:
    """A sort key that puts sm90 before sm100."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), text), text
