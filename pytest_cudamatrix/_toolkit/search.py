"""Find toolkits, and choose those that were asked for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from .._base.diagnosis import Diagnosis
from .._os.user_dirs import typed_path
from . import search_paths
from .home import with_home
from .install.record import read_record
from .probe.toolkit import Identified, describe, identified, identify, inventory, may_be
from .specs import Wanted, parse_version, split_specs
from .toolkit import Toolkit, ToolkitError

_HOW_TO_GET = (
    "run `cudamatrix install {0}` or add --cuda-install; "
    "if it is on this machine, add its root to CUDAMATRIX_TOOLKIT_PATH"
)


class MalformedSpec(ToolkitError):
    """A word that names no toolkit on any machine."""


def find_toolkits() -> list[Toolkit]:
    """Every toolkit on this machine, in search order."""
    return [_completed(known) for known in identified(search_paths.candidates())]


def select_toolkits(specs: Sequence[str], *, install: bool = False) -> list[Toolkit]:
    """The toolkits for versions, paths or "all", oldest first; with no specs, the default one."""
    words = [word for spec in specs for word in split_specs(spec)]
    # A typing error is reported before anything is downloaded.
    chosen = [known for word in words if not _is_name(word) for known in _at_path(word)]
    wanted = [version for word in words if (version := parse_version(word))]
    everything = any(word.lower() == "all" for word in words)
    if install:
        # The lone NVRTC that PyTorch brings along is no reason to go without nvcc.
        default = _default() if not wanted and not chosen else None
        needs_any = not (wanted or chosen or (default and default.nvcc))
        for version in [Wanted()] if needs_any else wanted:
            _provide(version)
    chosen += [_required(_best(version), version) for version in wanted]
    if everything or not words:
        default = _required(_default(), Wanted())
        taken = {known.version for known in chosen}
        chosen += [k for k in _one_of_each() if k.version not in taken] if words else [default]
    unique = {known.nvcc or known.nvrtc: known for known in reversed(chosen)}
    ordered = sorted(unique.values(), key=lambda known: (known.version, known.root))
    if install:
        from .install.host import provide_host

        for known in ordered:
            provide_host(describe(known))
    return [_completed(known) for known in ordered]


def _completed(known: Identified) -> Toolkit:
    """Our own copy of a version comes before the machine's, and must not hide what that has."""
    ours = known.found_by == search_paths.INSTALLED
    others = identified(c for c in search_paths.candidates() if c.nvcc) if ours else ()
    alike = [k for k in others if k.version == known.version and k.root != known.root]
    return with_home(describe(known), [describe(each) for each in alike])


def search_problems() -> list[Diagnosis]:
    """What the search passed over: named paths that hold no toolkit, and broken compilers."""
    problems = []
    named = search_paths.named_paths()
    if compiler := os.environ.get("CUDACXX", "").strip():
        program = compiler if os.path.lexists(compiler) else compiler.split()[0]
        named += [("CUDACXX", typed_path(program))] if os.sep in program else []
    for variable, path in named:
        if not search_paths.at_path(path, variable):
            problems.append(search_paths.not_a_toolkit(path, variable))
    for candidate in search_paths.candidates():
        try:
            if candidate.nvcc or candidate.found_by in dict(named):
                identify(candidate)
        except ToolkitError as error:
            problems.append(error.diagnosis)
    return list(dict.fromkeys(problems))


def _is_name(word: str) -> bool:
    return word.lower() == "all" or parse_version(word) is not None


def _at_path(word: str) -> list[Identified]:
    path = typed_path(word)
    if found := search_paths.at_path(path, "path given"):
        return [identify(candidate) for candidate in found]
    if os.sep in word or os.path.lexists(path):
        raise ToolkitError(search_paths.not_a_toolkit(path))
    summary = f"{word!r} is neither a CUDA version nor a path"
    fix = "write a version such as 12.9, 12 or latest, the path of a toolkit, or all"
    raise MalformedSpec(Diagnosis("compiler-not-found", summary, inventory(), fix))


def _preferred(found: Iterable[Identified]) -> Identified | None:
    """The newest; of those the most complete, then our own copy, then the first."""
    return max(
        found,
        key=lambda k: (k.version, k.completeness, k.found_by == search_paths.INSTALLED),
        default=None,
    )


def _best(wanted: Wanted) -> Identified | None:
    # Our own copies come first, so that none could still win after the search has stopped.
    every = [*search_paths.installed(), *search_paths.candidates()]
    lone = [c for c in every if c.nvrtc and (not wanted.major or may_be(c.nvrtc, wanted.major))]
    for group in ([c for c in every if c.nvcc], lone):
        matches = []
        for known in identified(group):
            if wanted.accepts(known.version):
                if wanted.minor is not None and all(known.completeness):
                    return known
                matches.append(known)
        if matches:
            return _preferred(matches)
    return None


def _one_of_each() -> list[Identified]:
    every = list(identified([*search_paths.installed(), *search_paths.candidates()]))
    best = (_preferred(k for k in every if k.version == v) for v in {k.version for k in every})
    return [known for known in best if known]


def _default() -> Identified | None:
    def in_order() -> Iterable[search_paths.Candidate]:
        yield from search_paths.on_path()
        every = list(search_paths.candidates())
        yield from sorted(
            every, key=lambda c: (not c.nvcc, c.found_by not in search_paths.HOME_VARIABLES)
        )

    first = next(identified(in_order()), None)
    if first is None:
        return None
    # The fix for a missing library is `install --with`, which must work for the default too.
    extended = (c for c in search_paths.installed() if (r := read_record(c.root)) and r.libraries)
    return next((k for k in identified(extended) if k.version == first.version), first)


def _provide(wanted: Wanted) -> None:
    """Install a toolkit unless it is here. One that lacks a compiler is the last resort."""
    from .install.available import NVRTC_WHEELS, choose_offer
    from .install.download import progress
    from .install.installer import install_toolkit

    here = _best(wanted)
    whole = here and here.nvcc and describe(here).nvrtc
    ours = here and here.found_by == search_paths.INSTALLED
    if (whole and wanted.minor is not None) or (ours and wanted.major):
        return
    try:
        if here:
            version, source = choose_offer(wanted)
            no_better = whole or (here.nvcc and source == NVRTC_WHEELS)
            if version < here.version or (version == here.version and no_better):
                return
            wanted = Wanted(version.major, version.minor)
        install_toolkit(wanted)
    except ToolkitError as error:
        if here is None:
            raise
        progress(f"{error.diagnosis.summary}; using CUDA {here.version} at {here.root}")


def _required(found: Identified | None, wanted: Wanted) -> Identified:
    if found:
        return found
    summary = f"CUDA {wanted} was not found" if wanted.major else "no CUDA toolkit was found"
    evidence = (*inventory(), *(problem.summary for problem in search_problems()))
    raise ToolkitError(
        Diagnosis("compiler-not-found", summary, evidence, _HOW_TO_GET.format(wanted))
    )
