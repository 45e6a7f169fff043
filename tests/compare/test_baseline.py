"""`--cuda-baseline` and `--cuda-fail-on`, as a user meets them."""

import pytest

from .conftest import KERNELS

TESTS = """
    def test_scale(cuda_cell):
        assert 0 < cuda_cell.build("scale.cu").resources("scale").occupancy <= 1

    def test_saxpy(cuda_cell):
        cuda_cell.build("saxpy.cu")
"""


def test_a_run_is_held_against_its_baseline(suite, diff):
    suite.tests(TESTS)
    suite.write("scale.cu", KERNELS[-1])
    suite.passes("--cuda-report=main.json", archs="80,90")
    suite.write("scale.cu", "#define SLOW\n" + KERNELS[-1])
    rules = ("--cuda-baseline=main.json", "--cuda-fail-on=stack_bytes,present")
    reports = ("--cuda-report=r.md", "--cuda-report=r.html")
    outcome = suite.run(*rules, *reports, "-k", "scale", archs="80,90")
    assert outcome.ret == 1 and set(outcome.of("status").values()) == {"built"}
    changes = outcome.report["changes"]
    assert {(c["kernel"], c["arch"]) for c in changes} == {("scale(float*, int)", "80")}
    assert [c["field"] for c in changes if c["rule"]] == ["stack_bytes"]
    assert "stack 0 -> 512 B" in outcome.text
    assert "not compared, 2 kernels: their test is not part of this run" in outcome.text
    for name in ("r.md", "r.html"):
        assert "the rule stack_bytes is broken by scale" in (suite.path / name).read_text()
    later = diff("main.json", "out.json", "--json", "--kernel=scale", "--fail-on=stack_bytes")[1]
    assert later["changes"] == changes

    suite.tests(TESTS.partition("def test_saxpy")[0])
    gone = suite.run("--cuda-baseline=main.json", "--cuda-fail-on=present", archs="90")
    assert gone.report["problems"] == ["the rule present is broken by saxpy on sm_90: went"]
    # A rule excuses the cells that it leaves out, and no test that has gone.
    options = ("--cuda-baseline=main.json", "--cuda-fail-on=present", "--cuda-exclude=arch=80")
    assert suite.run(*options, archs="80,90").report["problems"] == gone.report["problems"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--cuda-baseline=none.json", "--cuda-baseline (from the command line): can't read"),
        ("--cuda-fail-on=registers", "it needs --cuda-baseline=REPORT"),
        ("-ocuda_fail_on=registers>>1", "'registers>>1' is not a rule"),
    ],
)
def test_a_mistake_costs_no_run(suite, option, message):
    suite.tests("def test_a(cuda_cell): open('ran', 'w')")
    outcome = suite.run(option)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR and message in outcome.text
    assert not (suite.path / "ran").exists()
