"""The diagnosis rules, as data: one module for each kind of cause."""

from __future__ import annotations

from ..rule import Rule
from . import (
    apis,
    archs,
    build_systems,
    calls,
    complaints,
    configure,
    containers,
    cpu_builds,
    devices,
    driver,
    features,
    flags,
    headers,
    host,
    host_linking,
    libraries,
    library_start,
    limits,
    link,
    load,
    mixed,
    own_headers,
    process,
    project_absent,
    project_needs,
    rare,
    run,
    source,
    symbols,
    toolkit,
    undecided,
)

# Where two rules match one line, the earlier has it.
_SETTING_UP = (
    own_headers,
    containers,
    archs,
    configure,
    toolkit,
    build_systems,
    mixed,
    headers,
    host,
)
_COMPILING = (features, apis, calls, flags)
_BUILDING = (
    *_COMPILING,
    host_linking,
    link,
    rare,
    libraries,
    symbols,
    library_start,
    process,
    source,
)
_RUNNING = (load, driver, run, devices, cpu_builds, limits, project_needs, project_absent)
_MODULES = _SETTING_UP + _BUILDING + _RUNNING + (undecided, complaints)

RULES: tuple[Rule, ...] = tuple(rule for module in _MODULES for rule in module.RULES)


def examples_of(code: str) -> tuple[str, ...]:
    """Small logs that get this code."""
    return tuple(rule.example for rule in RULES if rule.code == code)
