"""The stand-in for a compiler or a download: `tool_main.py REAL_TOOL ARGUMENT...`.

A build starts it for every file, so it imports nothing of the package but `connection`, beside it,
and neither `subprocess` nor `json`.
"""

from __future__ import annotations

import marshal
import os
import select
import sys

# A compiler that is started with this is not handed to the stand-in.
IN_TOOL = "_CUDAMATRIX_IN_TOOL"
VARIABLE = "_CUDAMATRIX_CELL"
OUT, ERRORS = 1, 2
# SIGPIPE and SIGXFSZ.
_IGNORED_BY_PYTHON = (13, 25)


def main(argv: list[str]) -> int:
    sys.path.append(os.path.dirname(__file__))
    connection = __import__("connection")
    os.environ[IN_TOOL] = "1"
    # Its host steps have temporary files for sources, which no cache will see again.
    os.environ["CCACHE_DISABLE"] = "1"
    call = {"argv": argv, "cwd": os.getcwd(), "env": dict(os.environ)}
    try:
        ask = connection.Connection(os.environ[VARIABLE]).ask
        lines, added, captured = marshal.loads(ask("plan", marshal.dumps(call))[2])
    except (KeyError, OSError, EOFError):
        os.execv(argv[0], argv)
    status, output = 0, dict.fromkeys((OUT, ERRORS), b"")
    for line in lines:
        streams = captured if line is lines[-1] else (OUT, ERRORS)
        status, output = _run(line, {**os.environ, **added}, streams)
        if not status:
            break
    ending = 128 - status if status < 0 else status, output[OUT], output[ERRORS]
    try:
        ending = marshal.loads(ask("finished", marshal.dumps(ending))[2])
    except (OSError, EOFError) as error:
        print(f"cudamatrix: the cell did not take the result: {error}", file=sys.stderr)
    for stream, text in ((sys.stdout, ending[1]), (sys.stderr, ending[2])):
        if text:
            stream.buffer.write(text)
    return ending[0]


def _run(
    argv: list[str], env: dict[str, str], captured: tuple[int, ...]
) -> tuple[int, dict[int, bytes]]:
    """The exit status, and what was written to each of these streams."""
    pipes = {stream: os.pipe() for stream in captured}
    actions = [(os.POSIX_SPAWN_DUP2, pipe[1], stream) for stream, pipe in pipes.items()]
    child = os.posix_spawn(argv[0], argv, env, file_actions=actions, setsigdef=_IGNORED_BY_PYTHON)
    streams, chunks = {}, {OUT: [b""], ERRORS: [b""]}
    for stream, (ours, theirs) in pipes.items():
        os.close(theirs)
        streams[ours] = stream
    while streams:
        for ready in select.select(list(streams), [], [])[0]:
            chunks[streams[ready]].append(chunk := os.read(ready, 1 << 16))
            if not chunk:
                os.close(ready)
                del streams[ready]
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status, {stream: b"".join(parts) for stream, parts in chunks.items()}


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
