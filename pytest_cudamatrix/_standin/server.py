"""Answering the stand-ins' questions."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .wire import HEAD, REPLY, SIZE, Answer, Question, address_in

_PATIENCE = 60
_AT_ONCE = min(32, (os.cpu_count() or 1) + 4)


@contextlib.contextmanager
def serving(folder: Path, answer: Callable[[Question], Answer]) -> Iterator[None]:
    """Answer on a socket in the folder, several questions at a time.

    The asker waits, so the thread that accepts a question also answers it.
    """
    with socket.socket(socket.AF_UNIX) as listener, address_in(folder) as address:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        ended = threading.Event()

        def attend() -> None:
            while not ended.is_set():
                with contextlib.suppress(OSError):
                    _serve(listener.accept()[0], answer)

        threads = [threading.Thread(target=attend, daemon=True) for _ in range(_AT_ONCE)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            with contextlib.suppress(OSError):  # The command may have removed the socket.
                for _ in threads:
                    with socket.socket(socket.AF_UNIX) as waking:
                        waking.connect(address)
                for thread in threads:
                    thread.join()


def _serve(peer: socket.socket, answer: Callable[[Question], Answer]) -> None:
    peer.settimeout(_PATIENCE)
    # A process can be killed at any point of its question.
    with peer, peer.makefile("rb") as stream, contextlib.suppress(OSError, struct.error):
        verb, *numbers, count = HEAD.unpack(stream.read(HEAD.size))
        parts = [stream.read(*SIZE.unpack(stream.read(SIZE.size))) for _ in range(count)]
        value, detail, data = answer(Question(verb.rstrip(b"\0").decode(), numbers, parts))
        peer.sendall(REPLY.pack(value, detail, len(data)) + data)
