"""Dispatch to a subcommand. Only the one that is asked for is imported."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from .._base.errors import CudaMatrixError, InputError

# Each name is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "init": "Print a configuration and a CI job for a project.",
    "archs": "Translate an SM list between nvcc, CMake and PyTorch, or find the list to ship.",
    "doctor": "List and check this machine's toolkits, host compilers and GPUs.",
    "install": "Download minimal CUDA toolkits.",
    "run": "Run a command with a chosen toolkit, while the present GPU acts as another GPU.",
    "bisect": "Find the toolkit, architecture, flags and files that make a command fail.",
    "explain": "Name the cause of a failure in a log.",
    "inspect": "List and check the device code in binaries and wheels.",
    "diff": "Show what changed in each kernel between two reports, binaries or wheels.",
    "fuzz": "Build and run a source file with generated compiler flags.",
    "merge": "Join the JSON reports of several runs.",
    "cache": "Show or clear the build cache.",
    "nvrtc": "Compile a source file with NVRTC, to repeat a cell's build.",
}


class _Once(argparse.Action):
    """An option that takes one value. The last counts, and an earlier one is named."""

    def __call__(self, parser: Any, given: Any, value: Any, option: str | None = None) -> None:
        earlier = getattr(given, self.dest)
        if option and earlier is not self.default and earlier != value:
            print(f"{parser.prog}: {option} {earlier} is overridden by {value}", file=sys.stderr)
        setattr(given, self.dest, value)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 for a good answer, 1 for a finding, 2 for bad use or unreadable input."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="cudamatrix", description="Tools for CUDA build matrices. To run a matrix, use pytest."
    )
    parser.add_argument("--version", action="store_true", help="Print the version.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__package__}.{name}")
            command.add_argument("--json", action="store_true", help="Print one JSON object.")
            command.register("action", None, _Once)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(_with_flags_attached(words))
    if args.version:
        from importlib.metadata import version

        print("cudamatrix", version("pytest-cudamatrix"))
        return 0
    if args.command is None:
        parser.error("name a command")
    return _run(args)


def _with_flags_attached(words: list[str]) -> list[str]:
    """argparse would take the value in `--flags -G` for an option of ours."""
    # Without `--`, it is not known where the command of `run` or `bisect` begins.
    own_end = None if words[:1] == ["fuzz"] else 0
    while "--flags" in words[: words.index("--") if "--" in words else own_end][:-1]:
        at = words.index("--flags")
        words[at : at + 2] = [f"--flags={words[at + 1]}"]
    return words


def _run(args: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = int(args.run(args))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, OSError, CudaMatrixError) as error:
        print(f"cudamatrix {args.command}: {error}", file=sys.stderr)
        return 1 if isinstance(error, CudaMatrixError) else 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
