"""The socket on which the stand-ins ask their questions. `native/link.c` asks them in C.

Every start of the stand-in nvcc imports this, so it stays light.
"""

from __future__ import annotations

import contextlib
import io
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A verb, its numbers, and how many parts follow, each after its size.
HEAD, SIZE = struct.Struct("=16s13qQ"), struct.Struct("=Q")
# A value, a detail, and the size of the data that follows.
REPLY = struct.Struct("=3q")


class Question(NamedTuple):
    verb: str
    numbers: Sequence[int]
    parts: Sequence[bytes]


class Answer(NamedTuple):
    value: int = 0
    detail: int = 0
    data: bytes = b""


@contextlib.contextmanager
def address_in(folder: str | os.PathLike[str]) -> Iterator[str]:
    """A socket's path has to be short."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)


def receive(stream: io.BufferedIOBase, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ConnectionError("the other side has ended")
    return data


class Line:
    """A connection, for one question after another. Raises OSError if the environment has ended."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        with socket.socket(socket.AF_UNIX) as peer, address_in(folder) as address:
            peer.connect(address)
            self._stream = peer.makefile("rwb")

    def ask(self, verb: str, *parts: bytes) -> Answer:
        sized = b"".join(SIZE.pack(len(part)) + part for part in parts)
        self._stream.write(HEAD.pack(verb.encode(), *[0] * 13, len(parts)) + sized)
        self._stream.flush()
        value, detail, size = REPLY.unpack(receive(self._stream, REPLY.size))
        return Answer(value, detail, receive(self._stream, size))

    def close(self) -> None:
        self._stream.close()
