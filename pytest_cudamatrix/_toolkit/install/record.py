"""The note that an install leaves in a toolkit's folder."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

_NAME = "cudamatrix.json"


@dataclass
class Record:
    """`libraries` says for each further library whether programs can run against it."""

    source: str
    packages: list[str] = field(default_factory=list)
    libraries: dict[str, bool] = field(default_factory=dict)


def write_record(root: Path, record: Record) -> None:
    # It may be a hard link to the note of the toolkit that this one will replace.
    (root / _NAME).unlink(missing_ok=True)
    (root / _NAME).write_text(json.dumps(asdict(record), indent=2))


def read_record(root: Path) -> Record | None:
    try:
        data = json.loads((root / _NAME).read_bytes())
        from ..._cuda.plain_data import from_data  # Few toolkits have a note, and it loads slowly.

        return from_data(data, Record)
    except (OSError, ValueError):
        return None
