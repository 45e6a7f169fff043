"""The lines at the top of a run: each value, and where it came from."""

from __future__ import annotations

from .._toolkit.install.libraries import lacking
from .._toolkit.search import search_problems
from .options import SOURCE_OPTIONS
from .run_config import RunConfig

_AXES = ("archs", "toolkits", "compilers", SOURCE_OPTIONS)


def header_lines(run: RunConfig) -> list[str]:
    settings, matrix, driver = run.settings, run.matrix, run.driver
    if run.config_error:
        return []

    def origin(name: str, default: str) -> str:
        if name in settings.origins:
            return f"from {settings.origins[name][1]}"
        return f"from {settings.import_.name}" if settings.import_ else f"default: {default}"

    lists = " | ".join(dict.fromkeys(str(archs) for row in matrix.rows for archs in row.lists))
    versions = ",".join(row.name for row in matrix.rows)
    compilers = ",".join(matrix.compilers) or "nvcc"
    lines = [
        f"cuda archs: {lists} ({origin('archs', 'the present GPU, else all-major')})",
        f"cuda toolkits: {versions} ({origin('toolkits', 'that of a plain nvcc')})",
    ]
    for row in matrix.rows:
        toolkit = row.toolkit
        own_nvrtc = toolkit.nvrtc is not None and toolkit.nvrtc.is_relative_to(toolkit.root)
        has = " and ".join(["nvcc"] * bool(toolkit.nvcc) + ["NVRTC"] * own_nvrtc) or "headers"
        lines.append(f"  {row.name}: {has} at {toolkit.root} (found by {toolkit.found_by})")
        notes = [f"NVRTC at {toolkit.nvrtc}"] if toolkit.nvrtc and not own_nvrtc else []
        if own_nvrtc and toolkit.nvcc and not run.bundle and lacking(toolkit, ["nvrtc"]):
            notes.append("it lacks nvrtc.h; for a build that needs it, add --cuda-libraries=nvrtc")
        notes += [*toolkit.notes, *(pairing.note for pairing in (*row.pairings, *row.clangs))]
        lines += [f"  {row.name}: {note}" for note in notes if note]
    if run.own_archs:
        lines.insert(1, "cuda archs of compile lines: each line's own")
    lines.append(
        f"cuda compilers: {compilers} ({origin('compilers', 'unless a test names others')})"
    )
    lines += [
        f"cuda {name.replace('_', '-')}: {value} (from {source})"
        for name, (value, source) in settings.origins.items()
        if name not in _AXES
    ]
    gpus = ", ".join(f"{gpu}, driver for CUDA {gpu.driver}" for gpu in driver.gpus)
    lines.append(f"cuda gpu: {gpus or f'none ({driver.problem and driver.problem.summary})'}")
    lines += [f"cuda gateway {spec}: {gateway}" for spec, gateway in run.gateways.items()]
    if settings.fuzz and settings.fuzz_seed is None:
        lines.append(f"cuda fuzz-seed: {run.seed} (default: random)")
    if not (settings.import_ or run.gateways):
        lines += [f"cuda search: {problem.summary}" for problem in search_problems()]
    return lines
