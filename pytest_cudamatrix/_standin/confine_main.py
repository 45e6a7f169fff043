"""Has the kernel protect the user's files: `confine_main.py PROGRAM ARGV0 ARGUMENT...`.

The preloaded library guards ordinary programs. It starts those that ignore it, such as static ones,
through this script. That makes the protected folders read-only in a mount namespace, or else
uses Landlock. A whole step is started as `--step PROGRAM ARGUMENT...`, and is confined only where
no program would notice: a user namespace breaks sudo and ssh, and Landlock can't allow a new file
in a folder above a protected one.

It runs with the standard library alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import sys

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 4096, 16384, 1 << 19
# A remount in a user namespace must repeat these flags. statvfs numbers only the last differently.
_KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC | os.ST_NOATIME | os.ST_NODIRATIME
_RELATIME = 1 << 21

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _MAKE_OR_REMOVE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_NO_NEW_PRIVILEGES = 38


def main(argv: list[str]) -> None:
    is_step = argv[0] == "--step"
    program, line = argv[is_step], argv[1:]
    # Python may have added to its own.
    with open("/proc/self/environ", "rb") as file:
        env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if b"=" in entry)
    with open(os.path.join(os.environ["_CUDAMATRIX_CELL"], "settings"), "rb") as file:
        settings = file.read().split(b"\0")
    protected, writable = (
        [entry[1:] for entry in settings if entry[:1] == kind and os.path.exists(entry[1:])]
        for kind in (b"P", b"W")
    )
    kinds = [_NEW_MOUNTS] if is_step else [_NEW_MOUNTS, _NEW_MOUNTS | _NEW_USERS]
    usable = next((kind for kind in kinds if _works(kind, protected, writable)), None)
    if usable:
        _mount_read_only(usable, protected, writable)
    elif not is_step:
        with contextlib.suppress(OSError):  # The kernel has no Landlock.
            _restrict(protected, writable)
    if usable or not is_step:
        env[b"_CUDAMATRIX_CONFINED"] = b"1"
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program, line, env)
    except OSError as error:
        print(f"{program}: {error.strerror}", file=sys.stderr)
        sys.exit(126)


def _call(name: str, *arguments: bytes | int | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := getattr(_libc, name)(*words)) < 0:
        raise OSError(ctypes.get_errno(), name)
    return int(result)


def _works(namespaces: int, protected: list[bytes], writable: list[bytes]) -> bool:
    """A child tries first, since some systems grant the namespace and then refuse its use."""
    if child := os.fork():
        # Not os.waitpid, whose failures the preloaded library would note.
        status = ctypes.c_int(-1)
        ctypes.CDLL("libc.so.6").waitpid(child, ctypes.byref(status), 0)
        return not status.value
    try:
        _mount_read_only(namespaces, protected, writable)
    except OSError:
        os._exit(1)
    os._exit(0)


def _mount_read_only(namespaces: int, protected: list[bytes], writable: list[bytes]) -> None:
    user, group, folder = os.geteuid(), os.getegid(), os.getcwd()
    _call("unshare", namespaces)
    if namespaces & _NEW_USERS:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _call("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)
    # The writable ones become mounts of their own first, so the remounts leave them alone.
    for path in (*writable, *protected):
        _call("mount", path, path, None, _BIND | _RECURSIVE, None)
    for path in protected:
        flags = os.statvfs(path).f_flag
        kept = flags & _KEPT_FLAGS | _RELATIME * bool(flags & os.ST_RELATIME)
        _call("mount", None, path, None, _REMOUNT | _BIND | _READ_ONLY | kept, None)
    os.chdir(folder)


def _restrict(protected: list[bytes], writable: list[bytes]) -> None:
    """Landlock only grants, so all that lies beside the way to a protected folder is granted."""
    version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    of_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    of_folders = of_files | _MAKE_OR_REMOVE | _REFER * (version >= 2)
    rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", of_folders), 8, 0)
    for path in (*_beside(b"", protected), *writable):
        with contextlib.suppress(OSError):
            file = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            rule = struct.pack("=Qi", of_folders if os.path.isdir(path) else of_files, file)
            try:
                _call("syscall", _ADD_RULE, rules, 1, rule, 0)
            finally:
                os.close(file)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)


def _beside(path: bytes, protected: list[bytes]) -> list[bytes]:
    if path in protected or os.path.islink(path):
        return []
    if not any(each.startswith(path + b"/") for each in protected):
        return [path]
    names = os.listdir(path or b"/") if os.access(path or b"/", os.R_OK) else []
    return [found for name in names for found in _beside(path + b"/" + name, protected)]


if __name__ == "__main__":
    main(sys.argv[1:])
