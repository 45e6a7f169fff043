"""Toolkits from conda-forge, with no conda on the machine."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._cuda.version import Version
from ..._os.tempdirs import kept_folder
from ..layout import MACHINE
from .condarc import conda_settings
from .download import NotOffered, SourceError, progress, talking

_COMPILERS = ("cuda-nvcc-impl", "cuda-nvrtc")
TOOLKIT = (*_COMPILERS, "cuda-cudart-dev")
# The stub that -lcuda links against, and nvrtc.h.
OPTIONAL = ("cuda-driver-dev", "cuda-nvrtc-dev")
_WORTH_A_LINE = 1 << 20


def conda_versions() -> set[Version]:
    """The CUDA versions that have both compilers."""
    found = _request(names=list(_COMPILERS))
    nvcc, nvrtc = ({Version(".".join(v.split(".")[:2])) for v in found[n]} for n in _COMPILERS)
    return nvcc & nvrtc


def fetch_conda(
    version: Version,
    names: Sequence[str],
    prefix: Path,
    *,
    final: Path,
    present: Sequence[str] = (),
    optional: Sequence[str] = (),
    dependencies: bool = True,
) -> list[str]:
    """Install packages in a new prefix that will be moved to `final`. Returns what was taken."""
    return list(
        _request(
            specs=[f"cuda-version={version}", *names],
            optional=list(optional),
            present=list(present),
            dependencies=dependencies,
            prefix=str(prefix),
            downloads=str(prefix.with_name("downloads")),
            final=str(final),
        )
    )


def fetch_gcc(major: str, prefix: Path, *, final: Path) -> None:
    """With a C library of its own, which is old enough for any toolkit."""
    subdir = {"x86_64": "linux-64"}.get(MACHINE, f"linux-{MACHINE}")
    _request(
        specs=[f"gxx_impl_{subdir}={major}", f"sysroot_{subdir}=2.28"],
        optional=[],
        present=[],
        dependencies=True,
        compiler=True,
        prefix=str(prefix),
        downloads=str(prefix.with_name("downloads")),
        final=str(final),
    )


def _request(**request: Any) -> Any:
    settings = conda_settings()
    failures = []
    request |= {"index": str(kept_folder("channel")), "verify": settings.verify}
    for channel in settings.channels:
        last = _talk({**request, "channel": channel}, {**os.environ, **settings.env})
        if "answer" in last:
            return last["answer"]
        failures.append(" ".join(f"{channel}: {last['error']}".split())[:600])
    raise (NotOffered if last.get("not_offered") else SourceError)("\n".join(failures))


def _talk(request: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    """Show the child's progress, and return its last word."""
    argv = [sys.executable, str(Path(__file__).with_name("conda_main.py"))]
    last: dict[str, Any] = {"error": "py-rattler ended without an answer"}
    sizes: dict[str, int] = {}
    done = 0
    # On standard input, since a channel's address may hold a password.
    with talking(argv, env, json.dumps(request)) as (_, said):
        for line in said:
            try:
                message = dict(json.loads(line))
            except (ValueError, TypeError):
                message = {"error": line}
            if "sizes" in message:
                sizes = message["sizes"]
                progress(f"  {_mib(sum(sizes.values()))} from {request['channel']}")
            elif "fetched" in message:
                done += (size := sizes[message["fetched"]])
                if size >= _WORTH_A_LINE or done == sum(sizes.values()):
                    share = done / max(sum(sizes.values()), 1)
                    progress(f"  {share:4.0%} {message['fetched']} ({_mib(size)})")
            else:
                last = message
    return last


def _mib(size: int) -> str:
    return f"{max(size / (1 << 20), 0.1):.1f} MiB"
