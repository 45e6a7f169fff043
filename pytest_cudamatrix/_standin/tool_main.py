"""The stand-in nvcc and ptxas: `tool_main.py REAL_TOOL ARGUMENT...`.

A build starts it for every file, so it imports nothing of the package but `wire`, beside it.
Outside a cell it is just the real tool, since build systems keep its path.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys

VARIABLE = "_CUDAMATRIX_CELL"


def main(argv: list[str]) -> int:
    sys.path.append(os.path.dirname(__file__))
    wire = importlib.import_module("wire")
    os.environ["_CUDAMATRIX_IN_TOOL"] = "1"
    # Its host steps have temporary files for sources, which no cache will see again.
    os.environ["CCACHE_DISABLE"] = "1"
    call = {
        "argv": argv,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "number": os.urandom(8).hex(),
    }
    try:
        ask = wire.Line(os.environ[VARIABLE]).ask
        plan = ask("plan", json.dumps(call).encode())
        *attempts, last = json.loads(plan.data)
    except (KeyError, OSError, ValueError):
        os.execv(argv[0], argv)
    for line in attempts:
        done = subprocess.run(line, capture_output=True, close_fds=False)
        if not done.returncode:
            sys.stdout.buffer.write(done.stdout)
            break
    else:
        done = subprocess.run(last, stderr=None if plan.value else subprocess.PIPE, close_fds=False)
    status, said = done.returncode, done.stderr or b""
    status = 128 - status if status < 0 else status
    try:
        answer = ask("finished", json.dumps({**call, "status": status}).encode(), said)
        status, said = status or answer.value, answer.data if answer.detail else said
    except OSError as error:
        said += f"cudamatrix: the cell has ended: {error}\n".encode()
    sys.stderr.buffer.write(said)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
