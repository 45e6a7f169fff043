"""What a long step shows while it runs, and what a wrapper's failure shows."""

import pytest

from pytest_cudamatrix._diagnose.explain import Context
from pytest_cudamatrix._project.progress import progress_line
from pytest_cudamatrix._runner.causes import of_command
from pytest_cudamatrix._verdict.observation import Observation


@pytest.mark.parametrize(
    ("output", "elsewhere", "expected"),
    [
        ("[ 10%] a\n[ 25%] b\nnote\n", 70, "60 s, about 3 min left: note"),
        ("  [3/4] nvcc k.cu", None, "60 s, about 20 s left: [3/4] nvcc k.cu"),
        ("nvcc k.cu", 90, "60 s, about 30 s left: nvcc k.cu"),
        ("[  0%] a", 30, "60 s: [  0%] a"),
        ("", None, "60 s: no output yet"),
    ],
)
def test_the_estimate(output, elsewhere, expected):
    assert progress_line("build", 60, output, 0, elsewhere) == f"build, {expected}"


def test_the_estimate_counts_down_while_a_step_is_quiet():
    lines = [progress_line("b", 40 + quiet, "[1/2] a", quiet, None) for quiet in (0, 30, 50)]
    assert lines == [
        "b, 40 s, about 40 s left: [1/2] a",
        "b, 70 s, about 10 s left: [1/2] a",
        "b, 90 s: [1/2] a",
    ]


def test_every_running_cell_is_shown(suite):
    quick = "from pytest_cudamatrix._plugin.project import items\nitems.QUIET_SECONDS = 0.2"
    suite.write("conftest.py", quick)
    text = suite.run(
        "--cuda-command=sh -c 'sleep 1; echo [1/9] begun; sleep 1'", archs="80,90"
    ).text
    lines = [line for line in text.splitlines() if line.endswith(" left: [1/9] begun")]
    assert {arch for arch in ("sm80]", "sm90]") for line in lines if arch in line} == {
        "sm80]",
        "sm90]",
    }


def test_the_error_within_a_wrappers_output_is_the_evidence():
    output = "  error: invalid command 'bdist_wheel'\n" + "note: see above\n" * 9
    found = of_command("python3", 1, output, Observation(), Context())
    assert "error: invalid command 'bdist_wheel'" in found.evidence
