"""The cache's entry for a request: found, put together from shared work, or compiled."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .._base.errors import BuildError, Stop, Unsupported
from .._cuda.arch import Arch
from .._cuda.arch_list import ArchList
from .._os.tempdirs import scratch_folder
from .artifact import SUFFIXES, Artifact, Compiled, artifact_from_data, artifact_to_data
from .cache.inputs import Inputs, merged, scope_of
from .cache.key import key_of, source_digests
from .cache.parts import packed, unpacked
from .cache.store import Store
from .compiler import compiler_of
from .invoke import Part, Steps
from .job import Job
from .nvcc import per_arch
from .nvcc.staging import with_code_as_file
from .request import Request
from .trace import why_untraced
from .trials import Trials
from .verify import describe

Entry = dict[str, Any]

PROJECT_RECORD = "project.json"


class Entries:
    """Those of one store, for one process of a run. What it makes is marked with `run`."""

    def __init__(self, store: Store, timeout: float, run: str, notes: list[str]) -> None:
        self.store, self._timeout, self._run, self._notes = store, timeout, run, notes
        self._inputs = Inputs()

    def find(self, request: Request) -> tuple[str, Entry | None]:
        sources = source_digests(request)
        key = _key(request, sources)
        just_read = zip(map(request.spell, request.sources), sources, strict=False)
        return key, self._look_up(key, request, dict(just_read))

    def obtain(self, request: Request, job: Job) -> tuple[str, Entry]:
        sources = source_digests(request)
        key = _key(request, sources)
        return key, self._once(key, request, sources, job, partial(self._make, request, job))

    def _once(
        self, key: str, request: Request, sources: list[str], job: Job, make: Callable[[], Entry]
    ) -> Entry:
        if entry := self._look_up(key, request):
            return entry
        with job.making(self.store, key):
            if entry := self._look_up(key, request):
                return entry
            entry = {**make(), "run": self._run}
            entry["cacheable"] = entry["cacheable"] and source_digests(request) == sources
            if entry["cacheable"]:
                self.store.write(key, entry)
            return entry

    def _look_up(self, key: str, request: Request, known: Mapping[str, str] = {}) -> Entry | None:
        store, folder = self.store, request.folder
        entry = store.read(key)
        if entry is None:
            return None
        if not all(self._inputs.unchanged(store, h, folder, known) for h in entry["inputs"]):
            return None
        if any(store.get(handle) is None for handle in (entry["file"], entry["ptx"]) if handle):
            return None
        runnable = request.format != "executable" or os.access(store.path(entry["file"]), os.X_OK)
        return entry if runnable else None

    def _make(self, request: Request, job: Job) -> Entry:
        entry = None
        if compiler_of(request.compiler).can_split(request) and not per_arch.is_piece(request):
            entry = self._assemble(request, job)
        return entry or self._compile(request, job)

    def _compile(self, request: Request, job: Job) -> Entry:
        parts: list[Entry] = []

        def share(identity: object, make: Callable[[Steps], Part]) -> Part:
            parts.append(self._part(steps, job, identity, make))
            return unpacked(self.store.path(parts[-1]["file"]).read_bytes())

        with scratch_folder() as scratch:
            steps = Steps(with_code_as_file(request, scratch), scratch, self._timeout, job.slot)
            steps.watching, steps.share, steps.alike = job.watching, share, job.alike
            started = time.time_ns()
            trials = _trials(steps)
            try:
                compiled = compiler_of(request.compiler).compile(steps)
                entry = self._stored(request, describe(steps, compiled, trials))
            except BuildError as error:
                lines = trials.in_the_source(error.log, request.archs[0]) if request.archs else []
                evidence = (*lines, *error.diagnosis.evidence)
                error.diagnosis = replace(error.diagnosis, evidence=evidence)
                raise
            if compiled.traced and steps.trace_file.exists():  # One with a gap is removed.
                entry.update(self._joined([self._recorded(steps, request, started), *parts]))
            elif (note := f"builds are not cached: {why_untraced()}") not in self._notes:
                self._notes.append(note)
            if per_arch.is_piece(request) and compiler_of(request.compiler).can_split(request):
                entry.update(self._as_piece(request, compiled))
            return entry

    def _part(
        self, whole: Steps, job: Job, identity: object, make: Callable[[Steps], Part]
    ) -> Entry:
        request = replace(whole.request, archs=ArchList())
        sources = source_digests(request)
        key = key_of(request, sources, ("part", request.folder, identity))

        def made() -> Entry:
            steps, started = replace(whole, trace_name=f"trace-{key}"), time.time_ns()
            file = self.store.put(packed(make(steps)), "part")
            entry: Entry = {"file": file, "ptx": None, "inputs": [], "cacheable": False}
            if steps.trace_file.exists() and steps.traced().programs:
                entry.update(self._recorded(steps, request, started))
            return entry

        return self._once(key, request, sources, job, made)

    def _assemble(self, request: Request, job: Job) -> Entry | None:
        """An entry made of pieces, or None where only plain nvcc can give the right answer."""
        first, *others = archs = per_arch.code_paths(request)
        found: dict[Arch, Entry] = {}

        def add(arch: Arch) -> None:
            _, entry = self.obtain(per_arch.piece_request(request, arch), job)
            if entry["ptx"] and (entry["shareable"] or not others):
                found[arch] = entry

        def try_to_add(arch: Arch) -> None:
            with contextlib.suppress(BuildError, OSError, Stop):  # Plain nvcc will meet it again.
                add(arch)

        try:
            add(first)  # It shows whether the others are worth making.
        except BuildError as error:
            if not others and error.diagnosis.code in ("timeout", "compiler-crash"):
                raise
        if found:
            job.side_by_side([partial(try_to_add, arch) for arch in others])
        if len(found) < len(archs):
            return None
        with scratch_folder() as scratch:
            steps = Steps(with_code_as_file(request, scratch), scratch, self._timeout, job.slot)
            steps.watching = job.watching
            compiled = per_arch.from_pieces(steps, {a: self._piece(found[a]) for a in archs})
            entry = self._stored(request, describe(steps, compiled, _trials(steps)))
        return {**entry, **self._joined(list(found.values()))}

    def _joined(self, entries: list[Entry]) -> Entry:
        """What is made of several things stands only while all of them do."""
        inputs = {handle for entry in entries for handle in entry["inputs"]}
        cacheable = all(entry["cacheable"] for entry in entries)
        # The project's files are checked at every hit, so each should be listed once.
        own = {handle for handle in inputs if handle.endswith(PROJECT_RECORD)}
        if len(own) > 1 and (whole := merged(self.store.path(h).read_bytes() for h in own)):
            inputs = inputs - own | {self.store.put(whole, PROJECT_RECORD)}
        return {"inputs": sorted(inputs), "cacheable": cacheable}

    def _recorded(self, steps: Steps, request: Request, started_ns: int) -> Entry:
        project, machine, cacheable = self._inputs.record(
            steps.traced(), scope_of(request), started_ns
        )
        inputs = [self.store.put(project, PROJECT_RECORD), self.store.put(machine, "machine.json")]
        return {"inputs": inputs, "cacheable": cacheable}

    def _stored(self, request: Request, artifact: Artifact) -> Entry:
        stem = request.sources[0].stem[:80] if request.sources else "code"
        name, program = stem + SUFFIXES[artifact.format], artifact.format == "executable"
        return {
            "artifact": artifact_to_data(artifact),
            "file": self.store.put(artifact.path.read_bytes(), name, executable=program),
            "ptx": None,
            "inputs": [],
            "cacheable": False,
        }

    def _as_piece(self, request: Request, compiled: Compiled) -> Entry:
        files = compiled.ptx.get(request.archs[0], [])
        if len(files) != 1:
            return {}
        ptx = files[0].read_bytes()
        shareable = compiled.ignores_arch_list and per_arch.is_shareable(request, ptx)
        return {"ptx": self.store.put(ptx, "piece.ptx"), "shareable": shareable}

    def _piece(self, entry: Entry) -> per_arch.Piece:
        file, ptx = self.store.path(entry["file"]), self.store.path(entry["ptx"])
        return per_arch.Piece(artifact_from_data(entry["artifact"], file), ptx)


def _trials(steps: Steps) -> Trials:
    """What they read counts as read by the build."""
    request = steps.request

    def ptx_for(arch: Arch, flags: Sequence[str]) -> list[str] | None:
        # NVRTC assembles nothing for a virtual architecture.
        virtual = [f"-arch={arch.compute}"] * (request.compiler == "nvrtc")
        other = replace(
            request,
            archs=ArchList(ptx=(arch,)),
            kind="ptx",
            retarget=None,
            wants_lto=False,
            flags=(*request.flags, *flags, *virtual, *["-rdc=true"] * request.relocatable),
        )
        texts = []
        for source in request.sources:
            kernels = request.kernels if source == request.sources[-1] else ()
            trial = replace(
                steps,
                request=replace(other, sources=(source,), kernels=kernels),
                scratch=Path(tempfile.mkdtemp(dir=steps.scratch)),
                trace_name=str(steps.trace_file),
            )
            try:
                texts.append(
                    compiler_of(request.compiler).compile(trial).output.read_text("latin-1")
                )
            except (BuildError, Unsupported):
                return None
        return texts

    return Trials(request.toolkit, request.sources, ptx_for)


def _key(request: Request, sources: list[str]) -> str:
    return key_of(request, sources, compiler_of(request.compiler).identity(request))
