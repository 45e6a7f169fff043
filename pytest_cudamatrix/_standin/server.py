"""Answering the stand-ins' questions."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .line import HEAD, REPLY, SIZE, reach, receive
from .wire import Answer, Question


@contextlib.contextmanager
def serving(folder: Path, answer: Callable[[Question], Answer]) -> Iterator[None]:
    """Answer on a socket in the folder, with a thread for each connection."""
    peers: dict[socket.socket, threading.Thread] = {}
    ended = threading.Event()

    def attend(peer: socket.socket) -> None:
        # A process can be killed at any point of its question.
        with peer, contextlib.suppress(OSError):
            _serve(peer, answer)
        del peers[peer]

    def admit() -> None:
        while not ended.is_set():
            with contextlib.suppress(OSError):
                peer = listener.accept()[0]
                thread = peers[peer] = threading.Thread(target=attend, args=(peer,), daemon=True)
                thread.start()

    with socket.socket(socket.AF_UNIX) as listener:
        reach(folder, listener.bind)
        listener.listen(socket.SOMAXCONN)
        (door := threading.Thread(target=admit, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            # The command may have removed the socket.
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as waking:
                reach(folder, waking.connect)
                door.join()
            for peer, thread in peers.copy().items():
                with contextlib.suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
                thread.join()


def _serve(peer: socket.socket, answer: Callable[[Question], Answer]) -> None:
    peer.settimeout(None)  # A test may have set a default.
    with peer.makefile("rb") as stream:
        while True:
            verb, *numbers, count = HEAD.unpack(receive(stream, HEAD.size))
            parts = [
                receive(stream, *SIZE.unpack(receive(stream, SIZE.size))) for _ in range(count)
            ]
            value, detail, data = answer(Question(verb.rstrip(b"\0").decode(), numbers, parts))
            peer.sendall(REPLY.pack(value, detail, len(data)) + data)
