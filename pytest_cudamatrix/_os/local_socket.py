"""A named socket for the processes of one user. It is no file, and ends with its last holder."""

from __future__ import annotations

import errno
import hashlib
import os
import socket
import struct
from multiprocessing.connection import Connection

_CREDENTIALS = struct.Struct("iII")


def listen(name: str) -> socket.socket | None:
    """The socket to which the others will connect. None if another process was first."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_address(name))
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return listener


def connect(name: str) -> Connection:
    """Raises OSError if nobody is there, or another user."""
    with socket.socket(socket.AF_UNIX) as end:
        end.connect(_address(name))
        return _if_ours(end)


def accept(listener: socket.socket) -> Connection:
    """The next client. Raises OSError if that is another user."""
    with listener.accept()[0] as end:
        return _if_ours(end)


def _address(name: str) -> str:
    return "\0cudamatrix-" + hashlib.sha256(f"{os.getuid()} {name}".encode()).hexdigest()[:32]


def _if_ours(end: socket.socket) -> Connection:
    """Pickles pass over it, so both sides check who the other is."""
    peer = end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    if _CREDENTIALS.unpack(peer)[1] != os.geteuid():
        raise PermissionError("the other side is another user's")
    end.setblocking(True)  # A suite may have set a default timeout for sockets.
    return Connection(end.detach())
