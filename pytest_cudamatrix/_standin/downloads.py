"""A build's downloads, made once for as long as their source stays as it is.

Every build starts in a fresh folder, so FetchContent and the like would download for each cell.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shutil
from pathlib import Path

from .._os import locks, process, workspaces
from .server import Peer
from .tool_call import Invocation, Plan, ProjectBuild, Result

_REMOTE = re.compile(r"\w+://.+|[\w.-]+@[\w.-]+:.+")
# These tie a clone to other folders, or to more than its remote's branches and tags.
_UNSHARED_CLONE = ("--separate-git-dir", "--reference", "--mirror", "--remote-submodules")
# In the script that CMake's ExternalProject writes for a URL.
_DESTINATION = re.compile(r"dst='(.+)'")
_URL = re.compile(r"foreach\(url .*?(https?://[^\s;\])\"]+)")
_HASH = re.compile(r"\b(?:MD5|SHA\w+)='[0-9a-fA-F]{32,}'")
_PATIENCE = 60


class Download:
    def __init__(self, call: Invocation, build: ProjectBuild, peer: Peer) -> None:
        self._call, self._build, self._peer = call, build, peer
        self._kept = self._destination = Path()

    def plan(self) -> Plan:
        as_given = Plan([self._call.argv], captured=())
        is_git = os.path.basename(self._call.argv[0]) == "git"
        found = _of_clone(self._call, self._build.run) if is_git else self._of_script()
        if found is None:
            return as_given
        identity, destination = found[0], Path(os.path.realpath(found[1]))
        if not destination.is_relative_to(self._build.root) or _holds_files(destination):
            return as_given
        folder = workspaces.use(
            f"download-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:20]}"
        )
        self._peer.enter_context(locks.held(folder / ".lock", self._peer.check))
        if (folder / "content").exists():
            _copy(folder / "content", destination)
            return Plan([])
        self._kept, self._destination = folder / "content", destination
        return as_given

    def finish(self, result: Result) -> Result:
        if self._kept.name and not result.status and self._destination.exists():
            workspaces.remove(draft := self._kept.with_name("draft"))
            _copy(self._destination, draft)
            draft.rename(self._kept)
            workspaces.changed(self._kept.parent)
        return result

    def _of_script(self) -> tuple[str, Path] | None:
        """All that decides the file, and where it goes."""
        script = Path(self._call.cwd, self._call.argv[-1])
        text = os.fsdecode(script.read_bytes()) if script.is_file() else ""
        destination, url = _DESTINATION.search(text), _URL.search(text)
        if not (destination and url):
            return None
        version = "" if _HASH.search(text) else _version_at(url[1], self._build.run)
        return text.replace(str(self._build.root), "") + version, Path(destination[1])


def _of_clone(call: Invocation, run: str) -> tuple[str, Path] | None:
    """All that decides the clone, and where it goes."""
    argv = call.argv
    start = argv.index("clone") if "clone" in argv else 0
    place = next((n for n in (len(argv) - 2, len(argv) - 1) if _REMOTE.fullmatch(argv[n])), 0)
    if not 0 < start < place or "-C" in argv or any(w.startswith(_UNSHARED_CLONE) for w in argv):
        return None
    url = argv[place]
    name = argv[-1] if place < len(argv) - 1 else re.split("[/:]", url.rstrip("/"))[-1]
    if name.startswith("-"):
        return None
    if (run, url) not in _references:
        ask = [*argv[:start], "ls-remote", url, "HEAD", "refs/heads/*", "refs/tags/*"]
        env = {**call.env, "GIT_TERMINAL_PROMPT": "0"}
        done = process.run(ask, timeout=_PATIENCE, cwd=Path(call.cwd), env=env, split_errors=True)
        _references[run, url] = "" if done.returncode else done.output
    folder = Path(call.cwd, name if place < len(argv) - 1 else name.removesuffix(".git"))
    references = _references[run, url]
    return (repr(argv[1 : place + 1]) + references, folder) if references else None


# What each remote offers, asked once in a run.
_references: dict[tuple[str, str], str] = {}


@functools.cache
def _version_at(url: str, run: str) -> str:
    """What the server says of the file's version. If nothing, it holds for this run alone."""
    import http.client
    import urllib.request

    class KeepingTheMethod(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *arguments):  # type: ignore[no-untyped-def]
            request = super().redirect_request(*arguments)
            return request and urllib.request.Request(request.full_url, method="HEAD")

    try:
        opener = urllib.request.build_opener(KeepingTheMethod)
        with opener.open(urllib.request.Request(url, method="HEAD"), timeout=_PATIENCE) as reply:
            marks = [reply.headers[name] for name in ("ETag", "Last-Modified", "Content-Length")]
    except (OSError, ValueError, http.client.HTTPException):
        return run
    return repr(marks) if any(marks[:2]) else run


def _holds_files(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
