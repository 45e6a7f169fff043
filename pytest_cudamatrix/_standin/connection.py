"""The socket on which the stand-ins ask their questions. `native/link.c` asks them in C.

Every start of the stand-in nvcc imports this, so it does without `socket` and `typing`, which take
longer to import than Python takes to start.
"""

from __future__ import annotations

import _socket
import io
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A verb, its numbers, how many parts follow, and the process that asks. Each part follows its size.
HEAD, SIZE = struct.Struct("=16s13qII"), struct.Struct("=Q")
# A value, a detail, and the size of the data that follows.
REPLY = struct.Struct("=3q")


def at_socket(folder: str | os.PathLike[str], how: Callable[[str], None]) -> None:
    """Bind or connect to the folder's socket. By a descriptor, since its path has to be short."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        how(f"/proc/self/fd/{descriptor}/socket")
    finally:
        os.close(descriptor)


def receive(stream: io.BufferedIOBase, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ConnectionError("the other side has ended")
    return data


class Connection:
    """It serves one question after another. Raises OSError if the environment has ended."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._peer = _socket.socket(_socket.AF_UNIX)
        self._peer.settimeout(None)  # A test may have set a default.
        self._replies = open(self._peer.fileno(), "rb", closefd=False)  # noqa: SIM115
        at_socket(folder, self._peer.connect)

    def ask(self, verb: str, *parts: bytes) -> tuple[int, int, bytes]:
        """The fields of an `Answer`."""
        sized = b"".join(SIZE.pack(len(part)) + part for part in parts)
        self._peer.sendall(HEAD.pack(verb.encode(), *[0] * 13, len(parts), os.getpid()) + sized)
        value, detail, size = REPLY.unpack(receive(self._replies, REPLY.size))
        return value, detail, receive(self._replies, size)

    def close(self) -> None:
        self._replies.close()
        self._peer.close()
