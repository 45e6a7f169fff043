"""A child that does one request to a conda channel with py-rattler, whose threads end with it.

The first call brings the request. Each call is answered with the next piece of news.
"""

from __future__ import annotations

import asyncio
import os
import platform
import queue
import re
import threading
from pathlib import Path
from typing import Any, cast

import rattler
from rattler.exceptions import SolverError

from ..._os.rpc_child import answer_calls

# NVIDIA's programs are built against the system's C++ runtime; these would only add weight.
_NOT_NEEDED = re.compile(r"_.*|lib(gcc|stdcxx|gomp).*|(gcc|gxx|binutils|sysroot|kernel-headers)_.*")


_news: queue.Queue[dict[str, Any]] = queue.Queue()


def _say(**message: Any) -> None:
    _news.put(message)


def _client(request: dict[str, Any], timeout: int) -> rattler.Client:
    # The shared files of pixi and its kin hold mirrors and proxies too.
    config = rattler.Config.load_from_default_locations("pixi")
    if not request["verify"]:
        config = config.merge(rattler.Config.from_toml("tls-no-verify = true"))
    return rattler.Client.from_config(config, max_retries=2, timeout=timeout)


def _this_system() -> list[rattler.GenericVirtualPackage]:
    """Leaves out the driver, which would forbid toolkits newer than itself."""
    versions = {"__unix": "0", "__linux": "5", "__glibc": platform.libc_ver()[1] or "2.28"}
    build = rattler.BuildString("0")
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in versions.items()
    ]


async def _versions(request: dict[str, Any], gateway: rattler.Gateway) -> dict[str, list[str]]:
    subdirs = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    found = await gateway.query([request["channel"]], subdirs, request["names"], recursive=False)
    records = [record for group in found for record in group]
    return {
        name: [str(r.version) for r in records if r.name.normalized == name]
        for name in request["names"]
    }


async def _install(request: dict[str, Any], gateway: rattler.Gateway) -> list[str]:
    async def solve(specs: list[str]) -> list[rattler.RepoDataRecord]:
        channels = [request["channel"]]
        return await rattler.solve(channels, specs, gateway, virtual_packages=_this_system())

    try:
        records = await solve(request["specs"] + request["optional"])
    except SolverError:
        records = await solve(request["specs"])
    records = [
        record
        for record in records
        if (name := record.name.normalized) not in request["present"]
        and (request.get("compiler") or not _NOT_NEEDED.fullmatch(name))
        and (name in request["specs"] or request["dependencies"])
    ]
    _say(sizes={record.name.normalized: record.size or 0 for record in records})
    await rattler.install(
        records,
        request["prefix"],
        cache_dir=Path(request["downloads"]),
        execute_link_scripts=False,
        show_progress=False,
        client=_client(request, timeout=3 * 3600),
        reporter=cast(rattler.InstallerReporter, _Reporter()),
        alternative_target_prefix=request["final"],
    )
    return [record.name.normalized for record in records]


class _Reporter:
    """The calls that it leaves out have defaults in the library."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        _say(fetched=self._names[cache_entry])


async def _answer(request: dict[str, Any]) -> object:
    gateway = rattler.Gateway(Path(request["index"]), client=_client(request, timeout=600))
    return await (_versions if "names" in request else _install)(request, gateway)


def _work(request: dict[str, Any]) -> None:
    try:
        _say(answer=asyncio.run(_answer(request)))
    except BaseException as error:  # A panic in the library is no Exception.
        _say(error=str(error) or repr(error), not_offered=isinstance(error, SolverError))


def _next_news(request: dict[str, Any] | None) -> dict[str, Any]:
    if request:
        threading.Thread(target=_work, args=(request,), daemon=True).start()
    return _news.get()


def main(descriptor: int) -> None:
    answer_calls(descriptor, _next_news)
    os._exit(0)  # The library's threads can crash an interpreter that is shutting down.
