"""What the cells prove together."""

import pytest

from pytest_cudamatrix._report.markdown import to_markdown
from pytest_cudamatrix._report.merge import merge_reports
from pytest_cudamatrix._report.model import ProjectTest
from pytest_cudamatrix._report.patterns import failure_patterns, floor

from .samples import cell, report, sass
from .test_terminal import shown

CELLS = {
    ".": {"status": "native"},
    "b": {"status": "built"},
    "?": {"status": "unverified"},
    "A": {"status": "failed"},
    "s": {"status": "skipped"},
    "F": {"status": "failed", "command": ("nvcc",)},
    "R": {"status": "failed", "images": sass("80")},
    "u": {"status": "unsupported", "reason": "arch-removed: it can't"},
    "h": {"status": "unsupported", "reason": "host-compiler-unsupported: too new"},
}


def grid(picture, **fields):
    """A word for each toolkit, and a letter for each architecture."""
    cells = (
        cell(archs=arch, toolkit=toolkit, **CELLS[letter])
        for toolkit, word in zip(("12.4", "12.9", "13.0"), picture.split(), strict=False)
        for arch, letter in zip(("70", "75", "80", "100"), word, strict=False)
    )
    return report(*cells, **fields)


@pytest.mark.parametrize(
    ("picture", "phrase"),
    [
        ("FFbb FFbb uFbb", "fails below sm_80, on every toolkit"),
        ("F... F... u...", "fails below sm_75, with CUDA 12.4, 12.9"),
        ("..RR ..RR", "fails from sm_80 on, on every toolkit"),
        ("FFFF FFFF u...", "fails before CUDA 13.0, on every architecture"),
        (".... .... uFFF", "fails with CUDA 13.0, on every architecture"),
        (".... .F.. ....", "fails on sm_75 with CUDA 12.9"),
        ("Fs..", "fails on sm_70"),
        ("Rb..", "fails on sm_70"),
        ("F. .F", "fails with CUDA 12.4 nvcc on sm_70; with CUDA 12.9 nvcc on sm_75"),
        ("RRbb", None),
        ("AAbb", None),
        ("AA??", "fails below sm_80"),
        ("FFFF uFFF", None),
    ],
)
def test_a_pattern_says_only_what_the_cells_prove(picture, phrase):
    found = failure_patterns(grid(picture, gpus=({"name": "a GPU"},)))
    assert found == ({phrase: ["test_k.py::test_scan"]} if phrase else {})


def test_a_named_gpu_is_not_taken_for_its_architecture():
    result = report(cell("failed", "75", gpu_model="T4"), cell("native", "80", gpu_model="A100"))
    assert "fails on T4 (test_k.py::test_scan)" in shown(result)
    assert "fails on T4" in to_markdown(result)


@pytest.mark.parametrize(
    ("picture", "start"),
    [
        ("FF.. uF..", "passes with CUDA 12.4, 12.9 for sm_80, sm_100"),
        ("ss.. ss..", "passes with CUDA 12.4, 12.9 for sm_80, sm_100"),
        ("FF.. uu.u", "passes with CUDA 12.4, 12.9 for sm_80, sm_100 (1 pair of them not tried)"),
        ("hh bb", "builds with CUDA 12.9 for sm_70, sm_75"),
        ("FFF u.b", "passes or builds with CUDA 12.9 for sm_75, sm_80 (some of it only built)"),
        ("F. ..", "passes with CUDA 12.4, 12.9 for sm_75, or with CUDA 12.9 for sm_70, sm_75"),
    ],
)
def test_the_oldest_toolkit_and_architecture_that_pass(picture, start):
    assert floor(grid(picture)) == f"Everything {start}"


def test_no_floor_is_claimed_without_proof():
    assert floor(grid(".... ...F")).startswith("There is no toolkit")
    assert floor(grid(".... ....", interrupted=True)) == floor(grid("ssss")) == ""
    assert floor(grid("F???")) == ""
    untried = report(*grid("..").cells, cell("skipped", test="test_other"))
    assert floor(untried).endswith("(apart from 1 test that no cell tried)")


def ctest(arch, blur, sort="native"):
    own = (
        ProjectTest("blur", blur, "wrong-result" * (blur == "failed")),
        ProjectTest("sort", sort),
    )
    return cell(blur, arch, test="ctest", project_tests=own)


def test_a_project_s_own_tests_are_counted_and_named():
    result = report(ctest("75", "failed"), ctest("80", "native"))
    text = shown(result, 200)
    assert "2 tests in 2 cells: 3 native, 1 failed; -v lists them" in text
    assert "blur: 1 native, 1 failed (failed with CUDA 12.9 nvcc on sm_75: wrong-result)" in text
    assert "fails below sm_80 (test_k.py::ctest, test_k.py::ctest: blur)" in text
    assert "sort" not in text
    assert "sort: 2 native" in shown(result, verbose=True)
    assert "sort: 2 native" in to_markdown(result)


def test_merging_keeps_each_own_test_s_failure_or_strongest_proof():
    runs = [report(ctest("80", "failed", "built")), report(ctest("80", "native"))]
    (merged,) = merge_reports(runs).cells
    assert [test.status for test in merged.project_tests] == ["failed", "native"]
