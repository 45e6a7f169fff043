"""Answering the stand-ins' questions."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .connection import HEAD, REPLY, SIZE, at_socket, receive


class Peer(contextlib.ExitStack):
    """The other side of a connection. What is entered here is held until that has closed."""

    def __init__(self, end: socket.socket) -> None:
        super().__init__()
        self._poll = select.poll()
        self._poll.register(end, select.POLLIN)

    def check(self) -> None:
        """For long waits. A peer that awaits its answer sends nothing, unless it has ended."""
        if self._poll.poll(0):
            raise ConnectionError("the other side has ended")


class Question(NamedTuple):
    verb: str
    numbers: Sequence[int]
    parts: Sequence[bytes]
    process: int
    peer: Peer


class Answer(NamedTuple):
    value: int = 0
    detail: int = 0
    data: bytes = b""


@contextlib.contextmanager
def serving(folder: Path, answer: Callable[[Question], Answer]) -> Iterator[None]:
    """Answer on a socket in the folder, with a thread for each connection."""
    ends: dict[socket.socket, threading.Thread] = {}
    ended = threading.Event()

    def attend(end: socket.socket) -> None:
        # A process can be killed at any point of its question.
        with end, contextlib.suppress(OSError):
            _serve(end, answer)
        del ends[end]

    def admit() -> None:
        while not ended.is_set():
            with contextlib.suppress(OSError):
                end = listener.accept()[0]
                thread = ends[end] = threading.Thread(target=attend, args=(end,), daemon=True)
                thread.start()

    with socket.socket(socket.AF_UNIX) as listener:
        at_socket(folder, listener.bind)
        listener.listen(socket.SOMAXCONN)
        (accepting := threading.Thread(target=admit, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            # The command may have removed the socket.
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as waking:
                at_socket(folder, waking.connect)
                accepting.join()
            for end in (left := ends.copy()):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            for thread in left.values():
                thread.join()


def _serve(end: socket.socket, answer: Callable[[Question], Answer]) -> None:
    end.settimeout(None)  # A test may have set a default.
    with end.makefile("rb") as stream, Peer(end) as peer:
        while True:
            verb, *numbers, count, process = HEAD.unpack(receive(stream, HEAD.size))
            parts = [
                receive(stream, *SIZE.unpack(receive(stream, SIZE.size))) for _ in range(count)
            ]
            question = Question(verb.rstrip(b"\0").decode(), numbers, parts, process, peer)
            value, detail, data = answer(question)
            end.sendall(REPLY.pack(value, detail, len(data)) + data)
