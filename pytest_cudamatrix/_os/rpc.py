"""A Python child that answers calls, so that a crash or a hang stays outside pytest."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

from . import process

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from {} import main; main(int(sys.argv[1]))"
_MOST_OUTPUT = 1 << 20


class ChildLost(Exception):
    """The child died, or was killed because it did not answer in time."""

    def __init__(self, returncode: int, output: str, *, timed_out: bool) -> None:
        self.returncode, self.output, self.timed_out = returncode, output, timed_out

    @property
    def last_line(self) -> str:
        return (self.output.strip().splitlines() or [f"exit status {self.returncode}"])[-1]


class Child:
    """Runs `main(descriptor)` of a module. Starting does not wait for the child to be ready."""

    def __init__(self, module: str, env: Mapping[str, str], launcher: Sequence[str] = ()) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        self._read_up_to = 0
        ours, theirs = socket.socketpair()
        boot = [sys.executable, "-c", _BOOT.format(module), str(theirs.fileno())]
        with theirs:
            self._process = process.start(
                [*launcher, *boot, *map(os.path.abspath, sys.path)],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
            )
        self._connection = Connection(ours.detach())

    @property
    def alive(self) -> bool:
        return not self._connection.closed and self._process.poll() is None

    def call(self, message: object, timeout: float | None) -> Any:
        timed_out = False
        try:
            self._connection.send(message)
            if self._connection.poll(timeout):
                return self._connection.recv()
            timed_out = True
        except (OSError, EOFError):
            pass
        except BaseException:
            self.close()  # Its answer would otherwise be taken for the next call's.
            raise
        output = self.close(patience=0 if timed_out else 5)
        raise ChildLost(self._process.returncode, output, timed_out=timed_out)

    def output(self) -> str:
        """What the child has printed since this was last asked."""
        descriptor, start = self._output.fileno(), self._read_up_to
        self._read_up_to = os.fstat(descriptor).st_size
        size = min(self._read_up_to - start, _MOST_OUTPUT)
        return os.pread(descriptor, size, start).decode(errors="replace") if size else ""

    def close(self, patience: float = 0) -> str:
        """End the child, after giving it `patience` seconds to leave; return its last output."""
        if self._output.closed:
            return ""
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        process.end(self._process)
        with self._output:
            return self.output()


def ask_once(module: str, message: object, env: Mapping[str, str], timeout: float) -> Any:
    """Raises ChildLost."""
    child = Child(module, env)
    answer = child.call(message, timeout)
    # A process that has started the driver takes a tenth of a second to end.
    threading.Thread(target=child.close, name="cudamatrix-closing", daemon=True).start()
    return answer
