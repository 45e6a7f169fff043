"""Running pytest as a user would: in a folder of its own, and in a process of its own."""

import json
import sys
import textwrap
from dataclasses import dataclass

import pytest

SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
PRELUDE = """
import pytest
from pytest_cudamatrix import BuildError, LaunchError, LoadError

def run_saxpy(build, **options):
    import numpy as np
    x, y = np.ones(64, np.float32), np.ones(64, np.float32)
    run = build.run("saxpy", grid=1, block=64, args=(np.float32(2), x, y, np.int32(64)), **options)
    assert (y == 3).all()
    return run
"""


@dataclass
class Outcome:
    result: pytest.RunResult
    report: dict | None

    @property
    def ret(self):
        return self.result.ret

    @property
    def text(self):
        return "\n".join(self.result.outlines + self.result.errlines)

    @property
    def cells(self):
        """By the last part of the node id, such as test_a[cuda12.9-nvcc-sm80]."""
        return {cell["nodeid"].rpartition("::")[2]: cell for cell in self.report["cells"]}

    def of(self, field):
        """One field of every cell, by its name with the toolkit left out."""
        return {
            name.replace(f"cuda{cell['toolkit']}-", ""): cell[field]
            for name, cell in self.cells.items()
        }

    @property
    def codes(self):
        return {name: [d["code"] for d in found] for name, found in self.of("diagnoses").items()}


class Suite:
    def __init__(self, pytester, toolkit, cache):
        self.pytester, self.toolkit, self.cache, self.path = pytester, toolkit, cache, pytester.path
        self.fork_server, self.launcher = None, []
        self.write("saxpy.cu", SAXPY)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def tests(self, body, name="test_it.py"):
        numpy = "import numpy as np" * ("np." in body)  # It takes a tenth of a short run.
        return self.write(name, numpy + PRELUDE + textwrap.dedent(body))

    def arguments(self, *args, archs="80", toolkits=True):
        typed = [f"--cuda-archs={archs}"] if archs else []
        typed += [f"--cuda-toolkits={self.toolkit.root}"] if toolkits is True else []
        typed += [f"--cuda-toolkits={toolkits}"] if isinstance(toolkits, str) else []
        # That plugin collects all garbage five times, for warnings that only -W would act on.
        typed += ["-pno:unraisableexception"] * ("-W" not in args)
        temporary = f"--basetemp={self.path / '.tmp'}"
        return [sys.executable, "-m", "pytest", temporary, "--cuda-report=out.json", *typed, *args]

    def run(self, *args, **axes):
        report = self.path / "out.json"
        report.unlink(missing_ok=True)
        argv = self.arguments(*args, **axes)
        if self.fork_server and not self.launcher and self.fork_server.fits():
            result = self.fork_server.run_pytest(argv[3:], timeout=600)
        else:
            result = self.pytester.run(*self.launcher, *argv, timeout=600)
        return Outcome(result, json.loads(report.read_text()) if report.exists() else None)

    def passes(self, *args, **axes):
        outcome = self.run(*args, **axes)
        assert outcome.ret == 0, outcome.text
        return outcome
