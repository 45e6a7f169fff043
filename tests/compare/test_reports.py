"""Rules, pairing and wording, on made-up reports."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_cudamatrix._base.errors import InputError
from pytest_cudamatrix._compare.rules import parse_rules
from pytest_cudamatrix._report.json_format import read_report
from pytest_cudamatrix._report.markdown import to_markdown
from pytest_cudamatrix._report.merge import merge_reports
from pytest_cudamatrix._report.writing import write_report

from ..report.samples import MARKUP, against, cell, kernel, report, with_kernels

RELEASED = Path(__file__).parents[1] / "release/report.json"


def told(result):
    return [(change.kernel, change.field, change.old, change.new) for change in result.changes]


@pytest.mark.parametrize(
    ("rule", "figures", "is_broken"),
    [
        ("registers", {"registers": 31}, True),
        ("registers", {"registers": 29, "spill_bytes": 8}, False),
        ("registers>10%", {"registers": 33}, False),
        ("registers>10%", {"registers": 34}, True),
        ("registers>+4", {"registers": 34}, False),
        ("spill_bytes>50%", {"spill_bytes": 4}, True),
        ("code_bytes>2.5%", {"code_bytes": 1026}, True),
        ("occupancy", {"occupancy": 1.0}, False),
        ("occupancy>20%", {"occupancy": 0.6}, False),
        ("occupancy>20%", {"occupancy": 0.5}, True),
        ("sass", {"sass": "other"}, True),
        ("present", {"kernel": "other()"}, True),
    ],
)
def test_rules(rule, figures, is_broken):
    assert against([kernel()], [kernel(**figures)], rule).failed == is_broken


def test_a_kernel_that_came_breaks_no_rule():
    result = against([kernel()], [kernel(), kernel("more()")], "present,registers,sass")
    assert (result.failed, told(result)) == (False, [("more()", "present", False, True)])


@pytest.mark.parametrize(
    "text",
    [
        "spill_bytes; Registers > 10 %",
        "['spill-bytes', 'registers>10%',]",
        "\ufeffspill_bytes\r\nregisters\uff1e10\uff05\r\n",
    ],
)
def test_rules_as_people_type_them(text):
    assert parse_rules([text]) == parse_rules(["spill_bytes", "registers>10%"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("spills", "did you mean spill_bytes"),
        ("registers>64", r"write registers>\+64 or registers>64%"),
        ("registers>=10%", "is not a rule"),
        ("code_bytes>2,5%", "code_bytes>2"),
        ("sass>1%", "has no amount"),
    ],
)
def test_bad_rules(text, message):
    with pytest.raises(InputError, match=message):
        parse_rules([text])


def test_the_worst_comes_first():
    new = [
        kernel("better", registers=8),
        kernel("came"),
        kernel("recoded", sass="other"),
        kernel("grew_a_little", code_bytes=1100),
        kernel("grew", registers=60),
        kernel("spills", spill_bytes=4),
        kernel("broke", shared_bytes=4),
    ]
    old = [kernel("went"), *(kernel(each.kernel) for each in new if each.kernel != "came")]
    order = [change.kernel for change in against(old, new, "shared_bytes").changes]
    assert " ".join(order) == "broke spills grew grew_a_little went recoded came better"


@pytest.mark.parametrize(
    "new",
    [
        with_kernels(kernel(registers=40), test="renamed"),
        with_kernels(kernel(registers=40), toolkit="13.0"),
        with_kernels(kernel(registers=40, arch="90a")),
        with_kernels(kernel("k(float*, int)", registers=40)),
        with_kernels(kernel("(anonymous namespace)::k(float*)", registers=40)),
        with_kernels(kernel(), kernel(registers=40)),
    ],
    ids=["test", "toolkit", "suffix", "parameter", "namespace", "one of two copies"],
)
def test_a_regression_does_not_hide_behind_another_change(new):
    result = against(report(with_kernels(kernel())), report(new), "registers")
    assert [change[1:] for change in told(result)] == [("registers", 30, 40)]
    assert result.failed


def test_namesakes_are_paired_with_their_like():
    old = [kernel(registers=n, sass=str(n)) for n in (10, 20, 30)]
    new = [old[2], old[1], replace(old[0], registers=35)]
    assert told(against(old, new)) == [("k(float*)", "registers", 10, 35)]


@pytest.mark.parametrize(
    ("other", "note"),
    [
        (cell("failed"), "their cell failed in this run"),
        (cell("skipped"), "their cell was skipped"),
        (cell("built", "80"), "this run has no cell for sm_90"),
        (cell("built", compiler="nvrtc"), "this run has nothing from CUDA 12.9 nvcc"),
    ],
)
def test_what_was_not_built_has_not_gone_and_is_named(other, note):
    result = against(report(with_kernels(kernel())), report(other), "present")
    (problem,) = result.problems
    assert not result.changes and problem.startswith("--cuda-fail-on checked nothing")
    assert f"not compared, 1 kernel: {note}" in "\n".join(result.comparison.notes)


def test_a_released_report_is_a_baseline_for_the_fields_that_it_has(diff, tmp_path):
    data = json.loads(RELEASED.read_text())
    rows = [row for each in data["cells"] for row in each["resources"]]
    for row in rows:
        row.update(code_bytes=512, occupancy=1.0, sass="abc")
    rows[0]["registers"] += 20
    (tmp_path / "new").write_text(json.dumps(data), "utf-16")
    status, found = diff(RELEASED, tmp_path / "new", "--json", "--fail-on=code_bytes,registers")
    assert (status, [change["field"] for change in found["changes"]]) == (1, ["registers"])
    assert "the rule code_bytes was not checked" in found["comparison"]["notes"][0]


def test_a_dropped_architecture_and_other_instances_are_summed_up(diff, tmp_path):
    def side(name, archs, types, registers):
        rows = [kernel(f"void sort<{t}>()", a, registers=registers) for t in types for a in archs]
        write_report(report(with_kernels(*rows)), tmp_path / name)
        return tmp_path / name

    text = diff(side("a.json", ("70", "80"), "abcd", 30), side("b.json", ("80",), "vwxyz", 50))[1]
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "sort 4 -> 5 30 -> 50 0 4.0 kB -> 5.0 kB (+25%)" in lines
    assert lines[-2:] == ["Went:", "all kernels on sm_70"]


def test_changes_survive_json_and_merging(tmp_path):
    one = against([kernel()], [kernel(registers=40, occupancy=0.5, sass="x")], "registers")
    other = against([kernel(arch="80")], [kernel("j()", arch="80")])
    write_report(one, tmp_path / "r.json")
    assert read_report(tmp_path / "r.json") == one
    merged = merge_reports([one, other, one])
    assert merged == merge_reports([other, one])
    assert merged.failed and merged.changes == one.changes + other.changes
    data = json.loads((tmp_path / "r.json").read_text())
    data["changes"][0]["new"] = "40"
    (tmp_path / "r.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=r"changes\[0\] has values"):
        read_report(tmp_path / "r.json")


def test_the_markdown_fits_a_comment_and_names_stay_text():
    names = [MARKUP, *(f"void k{n}<{'a::b, ' * 200}>()" for n in range(2000))]
    new = [kernel(name, registers=90 if name == MARKUP else 40) for name in names]
    text = to_markdown(against([*map(kernel, names)], new, "registers>50%"))
    assert len(text) < 65536 and "And 1981 more kernels" in text
    page = pytest.importorskip("markdown_it").MarkdownIt().enable("table").render(text)
    assert "<img" not in page
    assert "<td>registers 30 \N{RIGHTWARDS ARROW} 90 \N{CROSS MARK} breaks" in page
