import random

import pytest

from pytest_cudamatrix._report.terminal import summary_lines

from .samples import HOLLOW, TYPO, cell, markup_report, matrix, ran, report, sass

SUMMARY = """\
                  sm_70           sm_80   sm_90                sm_100    sm_120
CUDA 12.9 nvcc    2 retargeted    2 jit   2 native             2 built   2 built
CUDA 12.9 nvrtc   2 retargeted    2 jit   2 native             2 built   2 built
CUDA 13.0 nvcc    2 unsupported   2 jit   1 native, 1 failed   2 built   2 built
CUDA 13.0 nvrtc   2 unsupported   2 jit   2 native             2 built   2 built

native       ran from the artifact's own machine code
jit          ran from the artifact's PTX, compiled by the driver
retargeted   this architecture's code path ran, assembled for the present GPU
built        compiled and its images verified; nothing ran
unsupported  this toolkit, compiler or host compiler can't do it
failed       a failure or an error
40 cells: 7 native, 8 jit, 4 retargeted, 16 built, 4 unsupported, 1 failed; ran on Example GPU
(sm_90), driver CUDA 13.0
Everything builds with CUDA 12.9, 13.0 for sm_100, sm_120

Why retargeted:
  code for sm_70 doesn't load on sm_90 (4 cells; CUDA 12.9 nvcc/nvrtc; sm_70)
Why built:
  code for sm_100 doesn't load on sm_90 (8 cells; CUDA 12.9/13.0 nvcc/nvrtc; sm_100)
  code for sm_120 doesn't load on sm_90 (8 cells; CUDA 12.9/13.0 nvcc/nvrtc; sm_120)
Why unsupported:
  CUDA 13.0 can't target sm_70 (4 cells; CUDA 13.0 nvcc/nvrtc; sm_70)
Spills that differ across cells:
  scan spills 48 bytes with CUDA 13.0 nvcc on sm_90; 0 elsewhere (test_k.py::test_0)
Failures:
  source-error: identifier "wrap" is undefined (test_k.py::test_1[cuda13.0-nvcc-sm90])
Tests that fail in some cells only:
  fails on sm_90 with CUDA 13.0 and nvcc (test_k.py::test_1)
"""


def shown(result, width=100, verbose=False):
    lines = summary_lines(result, width=width, verbose=verbose)
    return "".join("".join(text for text, _ in line) + "\n" for line in lines)


def test_the_whole_summary():
    assert shown(matrix(), 99) == SUMMARY


def test_statuses_have_their_colours():
    spans = {span for line in summary_lines(matrix(), width=200, verbose=False) for span in line}
    assert {("2 native", "green"), ("2 built", "yellow"), ("1 failed", "red")} <= spans


def test_the_order_of_cells_makes_no_difference():
    cells = list(matrix(3).cells)
    random.Random(0).shuffle(cells)
    assert shown(report(*cells)) == shown(matrix(3))


@pytest.mark.parametrize("width", [24, 30, 40, 60, 80, 200])
def test_a_narrow_terminal_loses_no_square(width):
    text = shown(matrix(), width)
    assert max(map(len, text.splitlines())) <= width
    grid = text[: text.index("\nnative ")]
    counts = {"2 built": 8, "2 jit": 4, "2 native": 3, "1 native": 1, "1 failed": 1, "sm_": 5}
    assert {words: grid.count(words) for words in counts} == counts


def test_reasons_are_bounded_unless_verbose():
    many = report(*(cell("skipped", test=f"t{n}", reason=f"reason {n}") for n in range(40)))
    assert shown(many).count("  reason ") == 6
    assert "and 34 more; -v shows all" in shown(many)
    assert shown(many, verbose=True).count("  reason ") == 40


def test_every_problem_is_shown():
    text = shown(report(problems=tuple(f"problem {n}" for n in range(20)), interrupted=True))
    assert text.count("  problem ") == 20
    assert "the run was interrupted" in text


def test_a_run_that_only_built_says_so():
    assert "1 cell: 1 built; no run on a GPU was recorded" in shown(report(cell("built")))


def test_squares_that_show_less_than_their_cell_say_why():
    text = shown(report(cell("native", "75 80 90", images=sass("80", "90"))), 200)
    assert "of which another architecture ran (1 cell; CUDA 12.9 nvcc; sm_80)" in text
    assert "built no image for this architecture (1 cell; CUDA 12.9 nvcc; sm_75)" in text


def test_rows_are_folded_only_if_every_combination_is_there():
    cells = [cell("skipped", reason="why"), cell("skipped", "90", "13.0", "nvrtc", reason="why")]
    assert "why (2 cells; CUDA 12.9 nvcc, CUDA 13.0 nvrtc; sm_90)" in shown(report(*cells))


def test_a_warning_is_not_taken_for_the_cause_of_a_failure():
    text = shown(report(cell("failed", reason="assert 1 == 2", diagnoses=(HOLLOW,))))
    assert "Failures:\n  assert 1 == 2" in text
    assert "Failures:\n  source-error" in shown(
        report(cell("failed", reason="x", diagnoses=(TYPO,)))
    )


def test_warnings_and_notes_of_passing_cells():
    text = shown(report(cell("native", diagnoses=(HOLLOW,), notes=("dropped -concat",))))
    assert "Warnings:\n  hollow-image: scan is empty on sm_75" in text
    assert "Notes:\n  dropped -concat (1 cell" in text


def test_fuzzing_counts_and_says_what_was_only_built():
    fuzz = {"examples": 5, "statuses": {"built": 4, "rejected": 1}, "codes": {"flag-conflict": 1}}
    text = shown(report(cell("built", fuzz=fuzz), cell("built", "80", fuzz=fuzz)))
    assert "10 examples in 2 cells: 8 built, 2 rejected" in text
    assert "only built, so no result was checked: 8 examples" in text
    assert "diagnoses: 2 flag-conflict" in text


def test_runners_are_named_when_there_are_several():
    left = cell("native", "80", runner="left", ran=ran("80", "native", "Old GPU"))
    assert "Runners" not in shown(report(left))
    text = shown(report(left, cell("built", runner="right")))
    assert "left: 1 native on Old GPU (CUDA 12.9 nvcc; sm_80)\n  right: 1 built (" in text


@pytest.mark.parametrize("width", range(24, 130, 7))
def test_no_text_can_command_a_terminal_or_a_ci_service(width):
    text = shown(markup_report(), width, verbose=True)
    for line in text.split("\n"):
        assert line.isprintable() and len(line) <= width
        assert not line.lstrip().startswith("::") and "##[" not in line
    assert "three" in text
