"""Carrying a CMake project's programs and tests to a GPU runner, in a bundle."""

from __future__ import annotations

import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from .._base.diagnosis import Diagnosis
from .._binary import elf
from .._build.cache.inputs import digest_of
from .._build.cache.store import digest
from .._bundle.format import DAMAGE, Contents, read_file
from .._cuda.plain_data import from_data, to_data
from .._os import process
from .._os.workspaces import files_in
from .._verdict.judge import judge
from .._verdict.observation import PASSED, Compile, Ending, Observation
from .ctest import run_ctest
from .model import StepResult
from .recipes import run_step
from .step import Step
from .workspace import Workspace

_ONLY_FOR_BUILDING = re.compile(r"(?:.*/)?(?:CMakeFiles|Testing|\.git)/.*|.*\.(?:o|a|d|ninja\w*)")
_BUILD_SCRIPT = re.compile(r"(?:.*/)?CMakeLists\.txt|.*\.(?:cmake|in)")
_ON_EVERY_RUNNER = re.compile(r"(?:lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda)\.so|ld-).*")
_NEEDED = re.compile(r"\(NEEDED\).*\[(.+)\]")
_AGAIN = "export the bundle again from this checkout, with the same options"


@dataclass(frozen=True)
class BundledStep:
    """What came of a build. Its fields are part of the bundle's format."""

    command: tuple[str, ...] = ()
    compiles: tuple[Compile, ...] = ()
    idle: str = ""
    warnings: tuple[Diagnosis, ...] = ()
    notes: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    # At most one of these, if it did not get to a good end.
    failure: Diagnosis | None = None
    excuse: str = ""


@dataclass(frozen=True)
class BundledBuild:
    """One cell's build. Its fields are part of the bundle's format."""

    result: BundledStep
    # Where it was built. CTest's files have that in them.
    root: str = ""
    copy: str = ""
    # By their paths from `root`: the contents of files, and where links lead.
    files: dict[str, str] = field(default_factory=dict)
    programs: tuple[str, ...] = ()
    links: dict[str, str] = field(default_factory=dict)
    # The contents of what it was built from, by path in the project.
    sources: dict[str, str] = field(default_factory=dict)
    # The shared libraries that a runner must have.
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bundling:
    """With neither `contents` to fill nor a `bundle` to read, steps just run."""

    contents: Contents | None = None
    bundle: Path | None = None
    builds: dict[str, Any] = field(default_factory=dict)

    def run_step(self, step: Step) -> StepResult:
        if self.bundle:
            return run_ctest(step) if step.index else self._unpacked(step, self.bundle)
        result = run_step(step)
        if self.contents is not None and step.workspace.project.kind == "cmake" and not step.index:
            build = _packed(step, result, self.contents)
            self.contents.projects[step.spec.id] = to_data(build)
            result = replace(result, verdict=replace(result.verdict, notes=build.result.notes))
        return result

    def _unpacked(self, step: Step, bundle: Path) -> StepResult:
        workspace = step.workspace
        if step.spec.id not in self.builds:
            summary = f"{bundle.name} lacks the project's build for this cell"
            return StepResult.of_error(Diagnosis("bundle-incomplete", summary, (), _AGAIN))
        try:
            build = from_data(self.builds[step.spec.id], BundledBuild)
            tree = workspace.project.tree
            changed = [n for n, was in build.sources.items() if digest_of(tree / n) != was]
            if changed:
                summary = f"{bundle.name} was built from other sources than those here"
                evidence = tuple(f"{tree / name} has changed or is missing" for name in changed[:5])
                return StepResult.of_error(Diagnosis("bundle-stale", summary, evidence, _AGAIN))
            with zipfile.ZipFile(bundle) as archive:
                _unpack(build, archive, workspace)
        except DAMAGE as error:
            summary = f"the project's build can't be read from {bundle.name}"
            return StepResult.of_error(Diagnosis("bundle-damaged", summary, (str(error),), _AGAIN))
        stored = build.result
        seen = Observation(
            compiles=[replace(each, cached=True) for each in stored.compiles],
            errors=[stored.failure] if stored.failure else [],
            warnings=list(stored.warnings),
            notes=list(stored.notes),
            unreached=list(stored.unreached),
            idle=stored.idle,
        )
        ending = Ending("stopped", stored.excuse) if stored.excuse else PASSED
        return StepResult(judge(seen, ending, step.rules), seen, stored.command)


def _packed(step: Step, result: StepResult, contents: Contents) -> BundledBuild:
    workspace, verdict, seen = step.workspace, result.verdict, result.seen
    root, tree, listing = (
        workspace.root,
        workspace.project.tree,
        workspace.tree.parts[workspace.tree.root],
    )
    read = set(map(os.path.basename, step.build.read))
    used = (n for n in listing.files if os.path.basename(n) in read or _BUILD_SCRIPT.fullmatch(n))
    sources = {name: found for name in used if (found := digest_of(tree / name))}
    files, programs, links, needs = {}, [], {}, set[str]()
    copied = {*listing.files, *listing.links}
    for path in _made(workspace, copied) if result.lets_others_follow else ():
        name = path.relative_to(root).as_posix()
        if path.is_symlink():
            links[name] = os.readlink(path)
        elif path.is_file():
            data = path.read_bytes()
            files[name] = digest(data)
            contents.files[files[name]] = data
            programs += [name] * os.access(path, os.X_OK)
            needs |= _needed_by(path) if data.startswith(elf.MAGIC) else set()
    needs -= {os.path.basename(name) for name in (*files, *links)}
    others = tuple(sorted(name for name in needs if not _ON_EVERY_RUNNER.fullmatch(name)))
    stored = BundledStep(
        result.command,
        tuple(seen.compiles),
        seen.idle,
        verdict.warnings,
        (*verdict.notes, *[f"a runner needs {', '.join(others)}"] * bool(others)),
        tuple(seen.unreached),
        verdict.failure,
        verdict.not_run * verdict.is_excused,
    )
    copy = workspace.copy.relative_to(root).as_posix()
    return BundledBuild(stored, str(root), copy, files, tuple(programs), links, sources, others)


def _made(workspace: Workspace, copied: set[str]) -> Iterator[Path]:
    for folder in (workspace.build, workspace.copy):
        for path in files_in(folder):
            name = path.relative_to(folder).as_posix()
            is_copied = folder == workspace.copy and name in copied
            if not (is_copied or _ONLY_FOR_BUILDING.fullmatch(name)):
                yield path


def _needed_by(path: Path) -> set[str]:
    """binutils come with every host compiler."""
    readelf = shutil.which("readelf")
    done = process.run([readelf, "-d", path], timeout=60) if readelf else None
    return set(_NEEDED.findall(done.output)) if done else set()


def _unpack(build: BundledBuild, archive: zipfile.ZipFile, workspace: Workspace) -> None:
    """Raises one of `DAMAGE`. Links are made last, so that nothing is written through one."""
    moves = {f"{build.root}/{build.copy}": workspace.copy, build.root: workspace.root}
    old_place = re.compile(b"|".join(re.escape(os.fsencode(old)) for old in moves))

    def moved(text: bytes) -> bytes:
        return old_place.sub(lambda old: os.fsencode(moves[os.fsdecode(old[0])]), text)

    def place(name: str) -> Path:
        path = Path(os.fsdecode(moved(os.fsencode(PurePosixPath(build.root, name)))))
        inside = (
            path.resolve().is_relative_to(f.resolve()) for f in (workspace.build, workspace.copy)
        )
        if not any(inside):
            raise ValueError(f"{name!r} is not a path within a build")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    for name, content in build.files.items():
        data, path = read_file(archive, content), place(name)
        path.write_bytes(data if b"\0" in data else moved(data))
        path.chmod(0o755 if name in build.programs else 0o644)
    for name, link in build.links.items():
        place(name).symlink_to(os.fsdecode(moved(os.fsencode(link))))
