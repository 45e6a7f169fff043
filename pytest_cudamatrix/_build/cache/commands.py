"""The cache's entries for compiler lines that a project's own build runs.

No flag is interpreted. A line is served from the cache while all that its compiler was seen to
read and look for stands, and the variables that it asked for have the same values.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..._os.atomic import replacing
from ..._os.user_dirs import cache_home
from ..trace import Trace
from .inputs import SYSTEM, Inputs, Scope, digest_of, read_bytes
from .key import VERSION
from .store import Store, digest

# CMake makes these names up anew for each try of a compiler.
_RANDOM_NAMES = (r"TryCompile-\w{6}", r"cmTC_[0-9a-f]{5}")
# The C library and the loader read these without asking getenv.
_ALWAYS_READ = ("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "LD_LIBRARY_PATH")
# PATH counts by the programs that it leads to.
_WITHOUT_EFFECT = re.compile(r"PATH|TMPDIR|MAKEFLAGS|MFLAGS|LD_PRELOAD|_?CUDAMATRIX_\w+")
# An optimiser may cut a string into pieces, but into none shorter than this.
_SHORTEST_PIECE = 6
_UNREADABLE_CODE = (b".gnu.lto_", b"BC\xc0\xde", b".nv_fatbin")


@dataclass(frozen=True)
class Command:
    """`lines` are tried in turn. `root` is its cell's folder, whose name ends in a checksum."""

    lines: Sequence[Sequence[str]]
    folder: Path
    env: Mapping[str, str]
    root: Path
    # The toolkit's folders, which are checked only once in a run.
    trees: tuple[Path, ...]
    # Other cells run the same line in their own folders.
    is_shareable: bool


class CommandCache:
    def __init__(self, store: Store) -> None:
        self.store, self.inputs = store, Inputs()


class CachedCommand:
    """An entry is its cell's own. It is shared too if nothing in it depends on the cell's path."""

    def __init__(self, cache: CommandCache, command: Command) -> None:
        self._store, self._inputs, self._command = cache.store, cache.inputs, command
        text = ascii((command.lines, str(command.folder)))
        found = (re.search(pattern, text) for pattern in _RANDOM_NAMES)
        names = [str(command.root), *(match[0] for match in found if match)]
        self._names = {os.fsencode(name): b"<cudamatrix%d>" % n for n, name in enumerate(names)}
        paths = (os.path.join(command.folder, word.lstrip("@")) for word in command.lines[-1][1:])
        self._named = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
        contents = list(map(digest_of, self._named))
        cpu = _cpu() if "native" in text else ""
        self._shared_key = digest(self._general(ascii((VERSION, text, contents, cpu)).encode()))
        self._own_key = digest(ascii((self._shared_key, command.root)).encode())
        self._started = time.time_ns()

    @contextlib.contextmanager
    def turn(self, waiting: Callable[[], object]) -> Iterator[None]:
        """Cells that want the same file take turns, so that the later ones find it cached."""
        with contextlib.ExitStack() as stack:
            if self._command.is_shareable:
                stack.enter_context(self._store.lock(self._shared_key, waiting))
            yield

    def restore(self) -> Any:
        """Write the files of an entry that stands, and return its details; or else None."""
        for key in (self._own_key, self._shared_key):
            entry = self._store.read(key)
            if entry and self._stands(entry) and self._write_outputs(entry):
                if key != self._own_key:
                    self._store.write(self._own_key, entry)
                return json.loads(self._local(entry["details"].encode()))
        return None

    def keep(self, trace: Trace, details: object) -> None:
        """Store what the command wrote, unless the trace leaves room for doubt."""
        folder, root = self._command.folder, f"{self._command.root}/"
        paths = (os.path.realpath(folder / path) for path in trace.written)
        outputs = {path: read_bytes(path) or b"" for path in paths if os.path.isfile(path)}
        touched = {os.path.realpath(folder / path) for path in (*trace.read, *trace.written)}
        if (
            trace.overwritten
            or not (outputs and all(path.startswith(root) for path in outputs))
            # A static or remote compiler leaves no trace of reading its input.
            or not touched.issuperset(map(os.path.realpath, self._named))
            # An input that holds a random name would never be seen again.
            or any(
                name in (read_bytes(path) or b"")
                for name in list(self._names)[1:]
                for path in self._named
                if path.endswith(".rsp")
            )
        ):
            return
        project, machine, is_whole = self._inputs.record(trace, self._scope(), self._started)
        if not is_whole:
            return
        names = None if self._ran_a_script(trace) else sorted({*trace.variables, *_ALWAYS_READ})
        entry = {
            "inputs": [
                self._store.put(self._general(project), "project.json"),
                self._store.put(machine, "machine.json"),
            ],
            "variables": names,
            "values": self._values(names),
            "outputs": {
                self._general(os.fsencode(path)).decode(errors="surrogateescape"): (
                    self._store.put(self._general(data) if _is_text(path) else data, "output"),
                    os.access(path, os.X_OK),
                )
                for path, data in outputs.items()
            },
            "details": self._general(json.dumps(details).encode()).decode(),
        }
        self._store.write(self._own_key, entry)
        binaries = (data for path, data in outputs.items() if not _is_text(path))
        if self._command.is_shareable and not any(map(self._may_name_its_cell, binaries)):
            self._store.write(self._shared_key, entry)

    def _stands(self, entry: dict[str, Any]) -> bool:
        folder, search = self._command.folder, self._command.env.get("PATH", os.defpath)
        return entry["values"] == self._values(entry["variables"]) and all(
            self._inputs.unchanged(self._store, handle, folder, {}, search, self._local)
            for handle in entry["inputs"]
        )

    def _write_outputs(self, entry: dict[str, Any]) -> bool:
        """A compiler makes no folder, so a build that lacks one has to fail as it would."""
        files = {}
        for name, (handle, is_program) in entry["outputs"].items():
            path = Path(os.fsdecode(self._local(os.fsencode(name))))
            data = self._store.get(handle)
            if data is None or not path.parent.is_dir() or path != Path(os.path.realpath(path)):
                return False
            files[path] = self._local(data) if _is_text(str(path)) else data, is_program
        for path, (data, is_program) in files.items():
            with replacing(path, 0o777 if is_program else 0o666) as file:
                file.write(data)
        return True

    def _scope(self) -> Scope:
        command = self._command
        trees = (*SYSTEM, "/usr/include/", *(f"{tree}/" for tree in command.trees))
        stable = tuple(tree for tree in trees if not f"{command.root}/".startswith(tree))
        texts = (*command.lines[-1], *(v for n, v in command.env.items() if n.endswith("FLAGS")))
        search = command.env.get("PATH", os.defpath)
        return Scope(command.folder, stable, search, tuple(map(os.fsencode, texts)))

    def _values(self, names: Sequence[str] | None) -> str:
        """A checksum, since variables may hold secrets. With no names, it is that of all."""
        env = self._command.env
        counted = (n for n in names or sorted(env) if not _WITHOUT_EFFECT.fullmatch(n))
        return digest(self._general(ascii([(name, env.get(name)) for name in counted]).encode()))

    def _ran_a_script(self, trace: Trace) -> bool:
        """A shell reads variables without asking getenv. The wrappers in the cache are our own."""
        for program in (self._command.folder / path for path in trace.programs):
            with contextlib.suppress(OSError), program.open("rb") as file:
                if file.read(2) == b"#!" and not program.is_relative_to(cache_home()):
                    return True
        return False

    def _may_name_its_cell(self, output: bytes) -> bool:
        """As it does after `__FILE__` or `-g`."""
        mark = self._command.root.name.rpartition("-")[2].encode()
        pieces = (mark[n : n + _SHORTEST_PIECE] for n in range(len(mark) - _SHORTEST_PIECE + 1))
        return any(piece in output for piece in (*pieces, *_UNREADABLE_CODE))

    def _general(self, text: bytes) -> bytes:
        for name, placeholder in self._names.items():
            text = text.replace(name, placeholder)
        return text

    def _local(self, text: bytes) -> bytes:
        for name, placeholder in self._names.items():
            text = text.replace(placeholder, name)
        return text


def _is_text(path: str) -> bool:
    """A list of dependencies, in which paths can be replaced."""
    return path.endswith(".d")


@cache
def _cpu() -> list[bytes]:
    """What -march=native goes by."""
    first = (read_bytes("/proc/cpuinfo") or b"").partition(b"\n\n")[0]
    return re.findall(rb"^(?:model|flags|cache size|Features|CPU part).*", first, re.M)
