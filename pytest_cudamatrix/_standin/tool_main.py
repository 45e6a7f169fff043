"""The stand-in nvcc and ptxas: `tool_main.py REAL_TOOL ARGUMENT...`.

A build starts it for every file, so it imports nothing of the package but `line`, beside it, and
neither `subprocess` nor `json`. Outside a cell it is just the real tool, since build systems keep
its path.
"""

from __future__ import annotations

import marshal
import os
import select
import sys

VARIABLE = "_CUDAMATRIX_CELL"

_OUT, _ERRORS = 1, 2
# SIGPIPE and SIGXFSZ.
_IGNORED_BY_PYTHON = (13, 25)


def main(argv: list[str]) -> int:
    sys.path.append(os.path.dirname(__file__))
    line = __import__("line")
    os.environ["_CUDAMATRIX_IN_TOOL"] = "1"
    # Its host steps have temporary files for sources, which no cache will see again.
    os.environ["CCACHE_DISABLE"] = "1"
    call = {"argv": argv, "cwd": os.getcwd(), "env": dict(os.environ), "name": os.urandom(8).hex()}
    try:
        ask = line.Line(os.environ[VARIABLE]).ask
        is_interactive, _, plan = ask("plan", marshal.dumps(call))
        *attempts, last = marshal.loads(plan)
    except (KeyError, OSError, EOFError):
        os.execv(argv[0], argv)
    for attempt in attempts:
        status, output = _run(attempt, (_OUT, _ERRORS))
        if not status:
            sys.stdout.buffer.write(output[_OUT])
            break
    else:
        status, output = _run(last, () if is_interactive else (_ERRORS,))
    status, said = 128 - status if status < 0 else status, output.get(_ERRORS, b"")
    try:
        failed, restated, text = ask("finished", marshal.dumps({**call, "status": status}), said)
        status, said = status or failed, text if restated else said
    except OSError as error:
        said += f"cudamatrix: the cell has ended: {error}\n".encode()
    sys.stderr.buffer.write(said)
    return status


def _run(argv: list[str], captured: tuple[int, ...]) -> tuple[int, dict[int, bytes]]:
    """The exit status, and what was written to each of these streams."""
    pipes = {stream: os.pipe() for stream in captured}
    actions = [(os.POSIX_SPAWN_DUP2, pipe[1], stream) for stream, pipe in pipes.items()]
    child = os.posix_spawn(
        argv[0], argv, os.environ, file_actions=actions, setsigdef=_IGNORED_BY_PYTHON
    )
    streams, output = {}, dict.fromkeys(captured, b"")
    for stream, (ours, theirs) in pipes.items():
        os.close(theirs)
        streams[ours] = stream
    while streams:
        for ready in select.select(list(streams), [], [])[0]:
            output[streams[ready]] += (chunk := os.read(ready, 1 << 16))
            if not chunk:
                os.close(ready)
                del streams[ready]
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
