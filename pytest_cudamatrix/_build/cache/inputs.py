"""The record of what a compile read and looked for, and whether all of that still stands."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._os.probe_cache import content_hash, file_digest
from ..request import Request
from ..trace import Trace
from .store import Store, digest

# Like the toolkit's and the host compiler's folders, these are checked only once in a run.
SYSTEM = ("/bin/", "/etc/", "/lib", "/sbin/", "/usr/bin/", "/usr/lib", "/usr/sbin/", "/usr/share/")
_CLOCK = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")
# A program or library above this size is hashed again only when its inode has changed.
_LARGE = 1 << 20
# The same for one of a project's files, such as a framework's library.
_HUGE = 32 << 20
_MOST_PARTS = 32
# For more than these, one listing of their folder is quicker than a look for each.
_FEW_NAMES = 4

Record = dict[str, Any]


@dataclass(frozen=True)
class Scope:
    """Where a compile ran, and what it was given beside its files."""

    folder: Path
    # The machine's folders, and the PATH on which programs are found.
    stable: tuple[str, ...]
    search: str
    texts: tuple[bytes, ...]
    # Paths within this folder are stored as `spell` gives them, unless a text names it.
    root: Path | None = None
    spell: Callable[[Path], str] = str


def scope_of(request: Request) -> Scope:
    toolkit, host = request.toolkit, request.host
    trees = [*toolkit.include_dirs, *toolkit.tool_dirs, *(host.system_includes if host else ())]
    trees += [toolkit.nvcc.parent.parent] if toolkit.nvcc else []
    trees += [toolkit.root, *(program.parent for program in (host.programs if host else ()))]
    # Debian's toolkit has /usr for its root, and a project may lie under that too.
    stable = (*SYSTEM, *(f"{tree}/" for tree in trees if not request.folder.is_relative_to(tree)))
    # NVRTC is handed its source, so that is not among the files that it read.
    texts = [read_bytes(source) or b"" for source in request.sources]
    given = (*request.flags, *(v for _, v in (*request.defines, *request.env)), request.code)
    texts += [text.encode(errors="surrogateescape") for text in given if text]
    search = os.environ.get("PATH", os.defpath)
    return Scope(request.folder, stable, search, tuple(texts), request.root, request.spell)


class Inputs:
    """Records and checks the inputs of compiles, for the length of one run."""

    def __init__(self) -> None:
        self._digests: dict[str, str | None] = {}
        self._records: dict[str, Record] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}
        self._machine_parts: dict[object, tuple[bytes, bool]] = {}

    def record(self, trace: Trace, scope: Scope, started_ns: int) -> tuple[bytes, bytes, bool]:
        """The project's part and the machine's, and whether they are all that decided the build."""
        folder, (own, stable) = scope.folder, _divided(trace, scope)
        files = [path for path in own.read if os.path.isfile(folder / path)]
        small = (folder / path for path in files if os.path.getsize(folder / path) <= _HUGE)
        texts = [*(read_bytes(path) or b"" for path in small), *scope.texts]
        digests = {path: digest_of(folder / path) for path in files}
        machine, is_whole = self._machine_part(stable, trace.programs, scope.search)
        cacheable = (
            is_whole
            and not any(_changed_since(folder / path, started_ns) for path in files)
            and not any(b"\0" not in text and _CLOCK.search(text) for text in texts)
            and all(os.path.exists(folder / path) for path in own.read - digests.keys())
        )
        # NVRTC makes every path absolute. They move with the checkout unless it names itself.
        pinned = not scope.root or any(os.fsencode(scope.root) in text for text in texts)

        def spell(path: str) -> str:
            return path if pinned or not os.path.isabs(path) else scope.spell(Path(path))

        project = _part(own, digests, folder, spell)
        project["programs"] = sorted(map(spell, own.programs))
        return json.dumps(project, sort_keys=True).encode(), machine, cacheable

    def _machine_part(self, trace: Trace, programs: set[str], search: str) -> tuple[bytes, bool]:
        """Most compiles have the same one. It is not whole if something that was read is gone."""
        kinds = trace.read, trace.present, trace.absent, trace.listed, programs
        key = (*map(frozenset, kinds), search)
        if found := self._machine_parts.get(key):
            return found
        files = {path: self._stable_digest(path) for path in trace.read if os.path.isfile(path)}
        part = _part(trace, files, Path(), str)
        part["on_path"] = {
            name: self._stable_digest(path)
            for path in programs
            if shutil.which(name := os.path.basename(path), path=search) == path
        }
        is_whole = all(map(os.path.exists, trace.read - files.keys()))
        if len(self._machine_parts) > _MOST_PARTS:
            self._machine_parts.clear()
        found = self._machine_parts[key] = json.dumps(part, sort_keys=True).encode(), is_whole
        return found

    def unchanged(
        self,
        store: Store,
        handle: str,
        folder: Path,
        known: Mapping[str, str],
        search: str | None = None,
        localize: Callable[[bytes], bytes] | None = None,
    ) -> bool:
        """`known` has the digests of files that the caller has just read. `localize` fills in the
        placeholders of a project's record."""
        if (record := self._records.get(handle)) is None:
            if (data := store.get(handle)) is None:
                return False
            record = json.loads(localize(data) if localize else data)
            if not localize or "on_path" in record:
                self._records[handle] = record
        if "on_path" not in record:
            return all(
                (known.get(file) or digest_of(os.path.join(folder, file))) == expected
                for file, expected in record["read"].items()
            ) and _looks_the_same(record, folder)
        key = handle, search or os.environ.get("PATH", os.defpath)
        if key not in self._verdicts:
            tools = (
                (shutil.which(name, path=key[1]) or "", d) for name, d in record["on_path"].items()
            )
            self._verdicts[key] = _looks_the_same(record, folder) and all(
                self._stable_digest(file) == expected
                for file, expected in (*record["read"].items(), *tools)
            )
        return self._verdicts[key]

    def _stable_digest(self, path: str) -> str | None:
        if path not in self._digests:
            large = os.path.isfile(path) and os.path.getsize(path) > _LARGE
            self._digests[path] = content_hash([Path(path)]) if large else digest_of(path)
        return self._digests[path]


def merged(records: Iterable[bytes]) -> bytes | None:
    """One project's part that stands while all of these do. None if they can't stand together."""
    whole: Record = {"read": {}, "listed": {}, "absent": {}, "present": [], "programs": []}
    for record in map(json.loads, records):
        for kind in ("read", "listed"):
            if any(
                whole[kind].setdefault(path, seen) != seen for path, seen in record[kind].items()
            ):
                return None
        for parent, names in record["absent"].items():
            whole["absent"][parent] = sorted({*whole["absent"].get(parent, ()), *names})
        for kind in ("present", "programs"):
            whole[kind] = sorted({*whole[kind], *record[kind]})
    return json.dumps(whole, sort_keys=True).encode()


def _divided(trace: Trace, scope: Scope) -> tuple[Trace, Trace]:
    """What concerns the project, and what the machine."""
    trees, search = scope.stable, {*scope.search.split(os.pathsep)}
    kinds = trace.read, trace.present, trace.absent, trace.listed, trace.programs
    own = [{path for path in paths if not f"{path}/".startswith(trees)} for paths in kinds]
    sought = {path for path in own[2] if os.path.isabs(path) and os.path.dirname(path) in search}
    own = [paths - sought for paths in own]
    return Trace(*own), Trace(*(paths - part for paths, part in zip(kinds, own, strict=True)))


def _part(
    trace: Trace, files: Mapping[str, str | None], folder: Path, spell: Callable[[str], str]
) -> Record:
    absent = defaultdict(list)
    for parent, name in sorted(map(os.path.split, {*map(spell, trace.absent)})):
        absent[parent].append(name)
    return {
        "read": {spell(path): content for path, content in files.items()},
        "present": sorted({*map(spell, trace.present | (trace.read - files.keys()))}),
        "absent": absent,
        "listed": {spell(path): _listing(folder / path) for path in trace.listed},
    }


def read_bytes(path: str | Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


def digest_of(path: str | Path) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:
            is_huge = os.fstat(file.fileno()).st_size > _HUGE
            return file_digest(Path(path))[:40] if is_huge else digest(file.read())
    except OSError:
        return None


def appeared(absent: Mapping[str, Sequence[str]], folder: Path) -> list[str]:
    """Those that exist now."""
    found = []
    for parent, names in absent.items():
        place = os.path.join(folder, parent)
        likely = _listed_among(names, place) if len(names) > _FEW_NAMES else names
        found += [os.path.join(parent, n) for n in likely if os.path.exists(os.path.join(place, n))]
    return found


def _listed_among(names: Sequence[str], place: str) -> Iterable[str]:
    try:
        return {*os.listdir(place), "", ".", ".."}.intersection(names)
    except OSError as error:
        return names if isinstance(error, PermissionError) else ()


def _looks_the_same(record: Record, folder: Path) -> bool:
    return (
        not appeared(record["absent"], folder)
        and all(os.path.lexists(os.path.join(folder, path)) for path in record["present"])
        and all(_listing(folder / path) == names for path, names in record["listed"].items())
    )


def _listing(folder: Path) -> list[str] | None:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return None


def _changed_since(path: Path, started_ns: int) -> bool:
    try:
        changed = max(os.stat(path).st_ctime_ns, os.lstat(path).st_ctime_ns)
    except OSError:
        return True
    whole_seconds_only = changed % 1_000_000_000 == 0
    return changed >= started_ns - (2_000_000_000 if whole_seconds_only else 0)
