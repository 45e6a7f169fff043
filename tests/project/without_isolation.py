"""`without_isolation.py COMMAND...` runs it as on a kernel with neither Landlock nor namespaces."""

import ctypes
import errno
import os
import platform
import struct
import sys

UNSHARE = {"x86_64": 272, "aarch64": 97}
LANDLOCK_CREATE_RULESET = 444
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x50000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2

if __name__ == "__main__":
    steps = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 2, 0, UNSHARE[platform.machine()]),
        (JUMP_IF_EQUAL, 1, 0, LANDLOCK_CREATE_RULESET),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc, program = ctypes.CDLL(None), struct.pack("HP", len(steps), ctypes.addressof(code))
    assert libc.prctl(NO_NEW_PRIVILEGES, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
    assert libc.prctl(SET_SECCOMP, ctypes.c_long(FILTER), program) == 0
    assert libc.unshare(0) == -1
    os.execv(sys.argv[1], sys.argv[1:])
