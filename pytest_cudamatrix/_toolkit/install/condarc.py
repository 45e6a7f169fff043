"""The user's conda settings, as far as they say how to reach conda-forge."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.errors import InputError
from ..._base.text import decode
from ..._os.user_dirs import typed_path

CHANNEL = "conda-forge"
_SYSTEM_FOLDERS = ("/etc/conda", "/var/lib/conda")
_FILE_NAMES = (".condarc", "condarc", ".mambarc")
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True)
class CondaSettings:
    """`channels` are mirrors of one another, to be tried in order."""

    channels: list[str]
    env: dict[str, str] = field(default_factory=dict)
    verify: bool = True


def conda_settings() -> CondaSettings:
    settings: dict[str, Any] = {}
    for file in _files():
        settings = _merged(settings, _read(file))
    for key in ("channel_alias", "ssl_verify"):
        for tool in ("MAMBA", "CONDA"):
            if value := os.environ.get(f"{tool}_{key.upper()}", "").strip():
                settings[key] = value
    proxies = _mapping(settings, "proxy_servers")
    env = {f"{s.upper()}_PROXY": str(proxies[s]) for s in ("http", "https") if proxies.get(s)}
    verify = str(True if settings.get("ssl_verify") in (None, "") else settings["ssl_verify"])
    if verify.lower() not in (*_YES, *_NO, "truststore"):
        env["SSL_CERT_FILE"] = str(typed_path(verify))
    elif bundle := os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE"):
        env["SSL_CERT_FILE"] = bundle
    return CondaSettings(_channels(settings), env, verify.lower() not in _NO)


def _merged(weaker: Any, stronger: Any) -> Any:
    """As conda does: tables key by key, and lists with the stronger file's entries first."""
    if isinstance(weaker, dict) and isinstance(stronger, dict):
        return weaker | {key: _merged(weaker.get(key), value) for key, value in stronger.items()}
    if isinstance(weaker, list) and isinstance(stronger, list):
        return [*stronger, *(item for item in weaker if item not in stronger)]
    return weaker if stronger is None else stronger


def _channels(settings: dict[str, Any]) -> list[str]:
    if chosen := os.environ.get("CUDAMATRIX_CONDA_CHANNEL", "").strip():
        return [_url(chosen)]
    for key in ("mirrored_channels", "custom_multichannels"):
        if mirrors := _listed(_mapping(settings, key).get(CHANNEL)):
            return [_url(mirror) for mirror in mirrors]
    if base := _mapping(settings, "custom_channels").get(CHANNEL):
        return [f"{_url(str(base))}/{CHANNEL}"]
    listed = _listed(settings.get("channels")) + _listed(settings.get("default_channels"))
    if mirrors := [_url(c) for c in listed if c.rstrip("/").endswith(f"/{CHANNEL}")]:
        return mirrors
    alias = settings.get("channel_alias")
    return [f"{_url(str(alias))}/{CHANNEL}" if alias else CHANNEL]


def _url(text: str) -> str:
    expanded = os.path.expandvars(text)  # conda allows a token to be given so.
    return expanded.rstrip("/") if "://" in expanded else typed_path(expanded).as_uri()


def _files() -> list[Path]:
    """Weakest first, as conda reads them."""
    home = Path(os.path.expanduser("~"))
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    system = (*_SYSTEM_FOLDERS, os.environ.get("CONDA_ROOT"))
    user = (config / "conda", home / ".conda", home, sys.prefix, os.environ.get("CONDA_PREFIX"))
    files = []
    for folder in (Path(str(place)) for place in (*system, *user) if place):
        files += [folder / name for name in _FILE_NAMES]
        files += sorted(folder.glob("condarc.d/*.y*ml")) if os.access(folder, os.X_OK) else []
    files += [typed_path(p) for name in ("MAMBARC", "CONDARC") if (p := os.environ.get(name))]
    return [file for file in files if os.path.isfile(file) and os.access(file, os.R_OK)]


def _read(file: Path) -> dict[str, Any]:
    import yaml

    try:
        data = yaml.safe_load(decode(file.read_bytes())) or {}
    except yaml.YAMLError as error:
        # Only the place is shown: the line itself may hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{file} may name a mirror, but is not valid YAML{where}") from None
    if not isinstance(data, dict):
        raise InputError(f"{file} may name a mirror, but does not hold `key: value` settings")
    return data


def _mapping(settings: dict[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def _listed(value: object) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item]
