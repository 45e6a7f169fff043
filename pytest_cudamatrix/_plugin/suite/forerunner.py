"""The first worker's process, started before the settings are read.

The loader takes a cell's variables only at a process's start, so it gets those of the last run.
It is used only if they turn out to be right, so a wrong guess can't change a result.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

import pytest

from ..._os.atomic import replacing
from ..._os.tempdirs import scratch_folder
from ..._os.user_dirs import cache_home
from .gateway import Gateway, changes_in

FORERUNNER = pytest.StashKey["Forerunner"]()
FIRST_NAME = "gw0"

_SEARCHED = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")


class Forerunner:
    def __init__(self, config: pytest.Config) -> None:
        words = [word for word in map(str, config.invocation_params.args) if "--cuda" in word]
        self._key = hashlib.sha256(ascii([os.getcwd(), words]).encode()).hexdigest()[:32]
        self._environ = dict(os.environ)
        self._gateway: Gateway | None = None
        self._resources = contextlib.ExitStack()
        config.add_cleanup(self._resources.close)
        # For the cell's environment.
        self.folder = self._resources.enter_context(scratch_folder())
        self._resources.callback(self._drop)
        with contextlib.suppress(
            OSError, EOFError, ValueError, TypeError, LookupError, AttributeError
        ):
            self._start(*json.loads(self._hint.read_text()))

    def take(self, env: Mapping[str, str]) -> Gateway | None:
        """The process, if it is what these variables would start now."""
        if self._gateway and self._gateway.is_alive and self._found == _found_by(env):
            gateway, self._gateway = self._gateway, None
            return gateway
        self._drop()
        with contextlib.suppress(OSError):
            self._hint.unlink(missing_ok=True)
            # What a conftest.py has set is not ours to keep.
            if self._environ == dict(os.environ):
                links = {p.name: os.readlink(p) for p in self._own(env, "LD_PRELOAD")}
                with replacing(self._hint) as file:
                    file.write(json.dumps([str(self.folder), changes_in(env), links]).encode())
        return None

    @property
    def _hint(self) -> Path:
        return cache_home() / "probes" / f"worker-{self._key}.json"

    def _start(self, last: str, changes: dict[str, str], links: dict[str, str]) -> None:
        env = self._environ | {n: v.replace(last, str(self.folder)) for n, v in changes.items()}
        for folder in self._own(env, "LD_LIBRARY_PATH"):
            folder.mkdir()
        for link in self._own(env, "LD_PRELOAD"):
            link.symlink_to(Path(links[link.name]).resolve(strict=True))
        self._found = _found_by(env)
        self._gateway = Gateway(env, FIRST_NAME)

    def _own(self, env: Mapping[str, str], variable: str) -> list[Path]:
        paths = map(Path, env.get(variable, "").split(os.pathsep))
        return [path for path in paths if path.is_relative_to(self.folder)]

    def _drop(self) -> None:
        if self._gateway:
            self._gateway.kill()
            self._gateway = None


def _found_by(env: Mapping[str, str]) -> object:
    """What decides a start. The loader and Python both remember a folder that was missing."""
    paths = [path for name in _SEARCHED for path in env.get(name, "").split(os.pathsep)]
    files = [os.stat(path)[1:3] if os.path.isfile(path) else os.path.isdir(path) for path in paths]
    return dict(env), os.getcwd(), files
