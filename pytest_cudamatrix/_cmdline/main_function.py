"""Whether a source is a program."""

from __future__ import annotations

import re
from pathlib import Path

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.S)
_MAIN = re.compile(r"\b(?:int|auto|void)\s+main\s*\(")


def has_main(source: Path) -> bool:
    text = source.read_bytes().replace(b"\0", b"").decode("latin-1")
    return _MAIN.search(_NOT_CODE.sub(" ", text)) is not None
