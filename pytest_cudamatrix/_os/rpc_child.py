"""The child's side of `rpc`. It imports little, since every child starts with it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


def answer_calls(descriptor: int, answer: Callable[[Any], object]) -> None:
    """Until the parent has gone."""
    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(answer(connection.recv()))
