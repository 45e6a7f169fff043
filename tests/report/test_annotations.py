import re

import pytest

from pytest_cudamatrix._base.diagnosis import Diagnosis
from pytest_cudamatrix._report.github import github_annotations

from .samples import HOLLOW, TYPO, cell, markup_report, report

TEST = ("tests/test_k.py", 12)


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "checkout/tests").mkdir(parents=True)
    for name in ("checkout/scan.cu", "checkout/a, b.cu", "checkout/tests/near.cu", "outside.h"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "checkout")


def test_one_cause_in_many_cells_is_one_annotation():
    cells = [cell("failed", arch, diagnoses=(TYPO,), location=TEST) for arch in ("90", "80")]
    assert github_annotations(report(*cells, cell("built", "100", reason="no GPU"))) == [
        '::error file=scan.cu,line=7,title=source-error::source-error: identifier "wrap" is '
        'undefined%0Ascan.cu(7): error: identifier "wrap" is undefined%0Afix: correct the source '
        "at scan.cu:7%0Atest: test_k.py::test_scan[cuda12.9-nvcc-sm80]%0Ain 2 cells: "
        "CUDA 12.9 nvcc; sm_80, sm_90"
    ]


@pytest.mark.parametrize(
    ("evidence", "where"),
    [
        ("{root}/checkout/scan.cu(3): error: x", "scan.cu,line=3"),
        ("scan.cu:4:10: fatal error: x.h: No such file", "scan.cu,line=4"),
        ("========= at scan(int *)+0x70 in {root}/checkout/scan.cu:5", "scan.cu,line=5"),
        ("near.cu(6): error: x", "tests/near.cu,line=6"),
        ("a, b.cu(8): error: x", "a%2C b.cu,line=8"),
        ("{root}/outside.h(1): error: x\nscan.cu(9): here", "scan.cu,line=9"),
        ("gone.cu(1): error: x", "tests/test_k.py,line=12"),
    ],
)
def test_it_stands_at_the_source_line_or_else_at_the_test(tmp_path, evidence, where):
    diagnosis = Diagnosis("source-error", "x", (evidence.format(root=tmp_path),))
    [line] = github_annotations(report(cell("failed", diagnoses=(diagnosis,), location=TEST)))
    assert line.startswith(f"::error file={where},title=source-error::")


def test_problems_and_errors_come_before_warnings():
    cells = (cell("native", "75", diagnoses=(HOLLOW,)), cell("failed", reason="100% wrong"))
    assert [
        line.split("%0A")[0] for line in github_annotations(report(*cells, problems=("p",)))
    ] == [
        "::error title=CUDA matrix::p",
        "::error title=failed::100%25 wrong",
        "::warning title=hollow-image::hollow-image: scan is empty on sm_75",
    ]


def test_no_text_can_end_a_command_or_start_another():
    lines = github_annotations(markup_report())
    assert len(lines) == 3
    for line in lines:
        assert line.isprintable()
        assert re.match(r"::(error|warning) (file=[^:,]*,line=1,)?title=[^:,]*::</script>", line)


def test_a_long_annotation_keeps_its_cause_and_its_fix():
    long = Diagnosis("source-error", "the cause", ("x" * 600,) * 10, "the fix")
    (line,) = github_annotations(report(cell("failed", diagnoses=(long,))))
    message = line.split("::", 2)[2]
    assert len(message) <= 4096 and "the cause" in message and "fix: the fix" in message
