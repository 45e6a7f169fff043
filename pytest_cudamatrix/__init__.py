"""Build, check and run CUDA code across GPU architectures and toolkit versions.

The public names are those in `__all__` and in `pytest_cudamatrix.strategies`. They are imported on
first use, since pytest imports this package for every suite.

A suite's workers import it before pytest starts, and it holds no tests: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "strategies":
            return importlib.import_module(".strategies", __name__)
        if name == "__all__" or name == "inspect" or name[:1].isupper():
            return getattr(importlib.import_module("._public", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
