"""The cache key of a request: all that decides a build, but for the files that it reads."""

from __future__ import annotations

import os

from ..._base.diagnosis import Diagnosis
from ..._base.errors import BuildError
from ..request import Request
from .inputs import digest_of
from .store import digest

# Raise it with any change to what an entry holds or to how a build is made.
VERSION = 6

# These write the working directory into the output.
_PLACE_BOUND = ("-G", "-g", "-lineinfo", "-src-in-ptx", "-Xcompiler")


def source_digests(request: Request) -> list[str]:
    found = (
        [digest(request.code.encode(errors="surrogatepass"))] if request.code is not None else []
    )
    for source in request.sources:
        content = digest_of(source)
        if content is None:
            state = "can't be read" if os.path.lexists(source) else "does not exist"
            fix = "give a source's path relative to the test's file, or as an absolute path"
            raise BuildError(Diagnosis("source-error", f"{source} {state}", (), fix))
        found.append(content)
    return found


def key_of(request: Request, sources: list[str], identity: object) -> str:
    """`identity` is what the request's compiler adds."""
    place_bound = request.values_of(*_PLACE_BOUND)
    parts = (
        VERSION,
        request.toolkit.fingerprint,
        request.compiler,
        request.host and request.host.fingerprint,
        identity,
        request.archs.sass,
        request.archs.ptx,
        request.retarget,
        request.kind,
        request.lto,
        request.kernels,
        sources,
        [request.spell(path) for path in (*request.sources, *request.includes)],
        request.defines,
        request.spelled_flags,
        request.env,
        # The headers in an entry's record are checked by their paths.
        request.toolkit.root,
        request.host and (request.host.path, request.host.ccbin),
        request.folder if place_bound else None,
    )
    return digest(ascii(parts).encode())
