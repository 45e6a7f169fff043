"""Fetching a GCC or a clang for a toolkit that none of the machine's works with."""

from __future__ import annotations

import os
import re

from ..._base.diagnosis import Diagnosis
from ..._cuda.compiler_names import clang_version_in
from ..clang import clang_for, clangs_named
from ..host_compiler import default_host, refusal
from ..search_paths import compilers_home
from ..toolkit import Toolkit, ToolkitError
from .available import NETWORK_FIX
from .conda import fetch_compiler
from .download import SourceError, progress
from .staging import publish, staging


def provide_host(toolkit: Toolkit) -> None:
    """Fetch the newest GCC that the toolkit takes, if the machine's compilers are all too new."""
    host = default_host(toolkit)[0] if toolkit.nvcc else None
    refused = refusal(toolkit, host) if host else None
    limit = re.search(r"gcc versions later than (\d+)", refused.evidence[0]) if refused else None
    if not (refused and limit):
        return
    package = f"gxx_impl_{{subdir}}={limit[1]}"
    _fetch(f"gcc-{limit[1]}", f"g++-{limit[1]}", package, refused.code, refused.summary)


def provide_clang(toolkit: Toolkit, name: str) -> None:
    """Fetch the version that the name has, or else the newest, unless one here would do."""
    version = clang_version_in(name)
    if (
        os.sep not in name
        and not clang_for(toolkit, name)[0]
        and not (version and clangs_named(name))
    ):
        package, why = f"clangxx={version or '*'}", f"no {name} here can compile with {toolkit}"
        _fetch(f"clang-{version or 'newest'}", name, package, "compiler-not-found", why)


def _fetch(folder: str, title: str, package: str, code: str, why: str) -> None:
    final = compilers_home() / folder
    try:
        with staging(final) as work:
            if not final.exists():
                progress(f"{why}; fetching {title} from conda-forge")
                fetch_compiler(package, work / "root", final=final)
                publish(work / "root", final)
    except (SourceError, OSError) as error:
        summary = f"{why}, and {title} could not be fetched"
        fix = f"install {title}, or {NETWORK_FIX}"
        raise ToolkitError(Diagnosis(code, summary, (str(error),), fix)) from None
