"""`cudamatrix run`: one command in one cell."""

from __future__ import annotations

import argparse
import gc
from typing import Any

from .._gpu.driver import start_probing
from .._gpu.sanitizer import TOOLS

_AS_IN_PYTEST: dict[str, dict[str, Any]] = {
    "sanitize": {"choices": TOOLS, "type": str.lower},
    "timeout": {"metavar": "SECONDS"},
    "require": {"choices": ("ran", "native"), "type": str.lower, "default": ""},
    "accept": {"metavar": "CODES", "action": "append"},
    "runner-gpu": {"metavar": "GPU"},
    "flags": {"metavar": "FLAGS", "action": "append", "default": []},
    "env": {"metavar": "NAME=VALUE", "action": "append", "default": []},
    "strict": {"action": "store_true"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", help="The GPU to act as, such as T4 or 86. Default: the present one."
    )
    parser.add_argument("--toolkit", metavar="V", help="The toolkit: a version or a path.")
    parser.add_argument(
        "--retargeted",
        action="store_true",
        help="The program holds only that GPU's code path, assembled for the present GPU.",
    )
    for name, form in _AS_IN_PYTEST.items():
        parser.add_argument(
            f"--{name}", f"--cuda-{name}", help=f"The same as pytest's --cuda-{name}.", **form
        )
    parser.add_argument(
        "argv", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="The command to run."
    )


def run(args: argparse.Namespace) -> int:
    start_probing()
    # Modules last as long as the process, so the collector need never look at them.
    gc.disable()
    from . import run_in_cell

    gc.freeze()
    gc.enable()
    return run_in_cell.run(args)
