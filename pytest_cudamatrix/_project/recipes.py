"""The commands of each kind of project."""

from __future__ import annotations

import re
import shutil
import sys
from dataclasses import replace

from .._os.process import variables_now
from .._verdict.judge import judge
from .._verdict.observation import Ending, Observation
from .cell_settings import filled_in, home_of, variables_of
from .ctest import configuration_of, run_ctest
from .model import StepResult
from .presets import for_the_cell, value_of
from .step import Step

_OTHER_MAJOR = re.compile(
    r"The detected CUDA version \(([\d.]+)\) mismatches the version that was used to compile"
    r"\s+PyTorch \(([\d.]+)\)"
)
_SIGNS_OF_A_RACE = ("program-failed", "header-not-found")


def run_step(step: Step) -> StepResult:
    project = step.workspace.project
    if project.kind == "cmake":
        return run_ctest(step) if step.index else _build_with_cmake(step)
    if project.kind == "package":
        return _build_package(step)
    argv = filled_in(project.words[step.index], step.spec) or [""]
    # As a shell takes NAME=value before a command.
    is_setting = re.match(r"[A-Za-z_]\w*=", argv[0]) is not None
    return step.run([*["env"] * is_setting, *argv], step.workspace.folder)


def _build_with_cmake(step: Step) -> StepResult:
    workspace, spec = step.workspace, step.spec
    own, of_build, _ = (filled_in(words, spec) for words in workspace.project.words)
    variables = variables_now() | dict(spec.variables)
    chosen = "CMAKE_GENERATOR" in variables or any(w.startswith(("-G", "--preset")) for w in own)
    argv = ["cmake", "-S", str(workspace.folder), "-B", str(workspace.build), *own]
    argv += ["-GNinja"] if not (chosen or shutil.which("make")) else []
    argv += [
        "--no-warn-unused-cli",
        f"-DCMAKE_CUDA_ARCHITECTURES={variables_of(spec)['CUDAARCHS']}",
        *(f"-D{name}={home_of(spec)}" for name in ("CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR")),
        # So that its programs find its libraries wherever a bundle is unpacked.
        "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON",
    ]
    configured = step.run(argv, workspace.folder, only_configures=True)
    if not configured.lets_others_follow:
        return configured
    if value_of("--preset", of_build):
        which, *rest = for_the_cell("build", of_build, own, workspace)
    else:
        name = configuration_of(workspace.build)
        which, rest = str(workspace.build), [*["--config", name] * bool(name), *of_build]
    built = step.run(["cmake", "--build", which, *rest], workspace.folder)
    code = built.verdict.failure and built.verdict.failure.code
    has_jobs = any(word.startswith(("-j", "--parallel")) for word in of_build)
    if code not in _SIGNS_OF_A_RACE or has_jobs or "CMAKE_BUILD_PARALLEL_LEVEL" in variables:
        return built
    # It was we who asked for several jobs, and a project need not allow for that.
    argv = ["cmake", "--build", which, "--clean-first", "--parallel", "1", *rest]
    serial = step.run(argv, workspace.folder)
    notes = ["the build passes only with one job at a time"] * serial.lets_others_follow
    return replace(serial, verdict=replace(serial.verdict, notes=(*serial.verdict.notes, *notes)))


def _build_package(step: Step) -> StepResult:
    """In the present Python, since an extension must be built against the very torch that runs."""
    workspace = step.workspace
    argv = [sys.executable, "-m", "pip", "install", "--verbose", "--no-build-isolation"]
    argv += ["--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check"]
    result = step.run([*argv, "--target", str(workspace.site), "."], workspace.folder)
    with open(result.log, errors="replace") as log:
        if result.verdict.failure and (found := _OTHER_MAJOR.search(log.read())):
            why = f"PyTorch here is for CUDA {found[2]}, and builds no extension with {found[1]}"
            return replace(
                result, verdict=judge(Observation(), Ending("unsupported", why), step.rules)
            )
    return result
