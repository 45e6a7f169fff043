"""The three ways into the fuzzer, and its oracle."""

import json
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis.errors import InvalidArgument

from pytest_cudamatrix import strategies
from pytest_cudamatrix._cuda.flags import CONFLICTS, OPTIONS, option_of

from ..builds.test_building import HUNGRY

NVRTC = "--cuda-compilers=nvrtc"


@given(strategies.compiler_flags())
def test_by_default_flags_neither_clash_nor_change_floats(flags):
    names = [option_of(flag).name for flag in flags]
    assert len(names) == len(set(names))
    assert not any(one in names and other in names for one, other in CONFLICTS)
    assert "float" not in {option_of(flag).family for flag in flags}


def test_there_are_enough_options_and_arguments_are_checked_early():
    assert sum(option.since["nvcc"] is not None for option in OPTIONS) >= 30
    assert sum(option.since["nvrtc"] is not None for option in OPTIONS) >= 15
    with pytest.raises(InvalidArgument, match="no family of flags"):
        strategies.compiler_flags("speed")
    with pytest.raises(InvalidArgument, match="did you mean 90"):
        strategies.arch_lists("9O")


@pytest.mark.internals
def test_each_example_gets_fresh_fixtures_and_is_counted(suite):
    suite.tests("""
        wide = []

        @pytest.fixture(scope="module")
        def once():
            wide.append(1)

        @pytest.fixture
        def fresh():
            return []

        class TestIt:
            def test_a(self, cuda_cell, fresh, once, tmp_path):
                assert (fresh, wide, list(tmp_path.iterdir()), vars(self)) == ([], [1], [], {})
                fresh.append(1)
                (tmp_path / "left").touch()
                self.left = 1
                run_saxpy(cuda_cell.build("saxpy.cu"))
    """)
    outcome = suite.passes("--cuda-fuzz=10", "--cuda-fuzz-seed=1", NVRTC)
    (fuzz,) = outcome.of("fuzz").values()
    assert (fuzz["examples"], fuzz["findings"]) == (10, [])
    assert fuzz["statuses"]["built"] >= 6
    assert outcome.result.parseoutcomes() == {"built": 1}
    assert "only built" in outcome.text


def test_a_spill_is_found_shrunk_repeatable_and_tried_first_next_time(suite):
    suite.write("k.cu", HUNGRY)
    suite.tests("""
        def test_a(cuda_cell):
            assert cuda_cell.build("k.cu").resources("hungry").spill_bytes == 0
    """)
    options = (NVRTC, "--cuda-fuzz-families=registers,language,warnings")
    outcome = suite.run("--cuda-fuzz=25", "--cuda-fuzz-seed=1", *options)
    (fuzz,) = outcome.of("fuzz").values()
    found = sorted(finding["flags"] for finding in fuzz["findings"])
    assert found and all(flags in (["-maxrregcount=24"], ["-maxrregcount=32"]) for flags in found)
    assert outcome.ret == 1
    command = fuzz["findings"][0]["command"]
    assert shlex.join(command) in outcome.text
    again = [sys.executable, "-m", "pytest_cudamatrix", *command[1:], "-Xptxas=-v"]
    assert (
        " 0 bytes spill stores" not in subprocess.run(again, capture_output=True, text=True).stderr
    )

    (fuzz,) = suite.run("--cuda-fuzz=1", NVRTC, "--cuda-fuzz-families=debug").of("fuzz").values()
    assert sorted(finding["flags"] for finding in fuzz["findings"]) == found


def test_a_failure_that_no_flag_explains_is_a_finding(suite):
    suite.tests("""
        def test_a(cuda_cell):
            cuda_cell.build(code="#ifdef __CUDACC_DEBUG__\\n#error broken\\n#endif")
    """)
    options = ("--cuda-fuzz=15", "--cuda-fuzz-seed=1", "--cuda-fuzz-families=debug,language")
    (fuzz,) = suite.run(NVRTC, *options).of("fuzz").values()
    assert ("source-error", ["-G"]) in [(f["code"], f["flags"]) for f in fuzz["findings"]]


def test_a_source_that_never_builds_is_reported_once(suite):
    suite.tests("def test_a(cuda_cell): cuda_cell.build(code='nonsense')")
    outcome = suite.run("--cuda-fuzz=50", NVRTC)
    assert outcome.codes == {"test_a[nvrtc-sm80]": ["source-error"]}
    assert outcome.of("fuzz") == {"test_a[nvrtc-sm80]": None}


GIVEN = """
    from hypothesis import example, given, settings, strategies as st
    from pytest_cudamatrix.strategies import Flag, arch_lists, compiler_flags

    pytestmark = pytest.mark.cuda_matrix(compilers="nvrtc")
"""


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_given_needs_no_settings(suite, workers):
    suite.tests(GIVEN + """
    class TestIt:
        @settings(max_examples=4)
        @example(flags=[], archs="80,90")  # All the others may be rejected.
        @given(flags=compiler_flags(invalid=True), archs=arch_lists("80,90"))
        def test_a(self, cuda_cell, flags, archs):
            run_saxpy(cuda_cell.build("saxpy.cu", flags=flags, archs=archs))
    """)  # fmt: skip
    outcome = suite.passes(workers, "-W", "error", archs="80,90")
    assert set(outcome.of("status").values()) == {"built"}, outcome.text
    assert [fuzz["examples"] for fuzz in outcome.of("fuzz").values()] == [5, 5]


@pytest.mark.internals
def test_given_shrinks_and_keeps_a_database_key_for_each_cell_even_in_ci(suite, monkeypatch):
    monkeypatch.setenv("CI", "true")
    suite.tests(GIVEN + """
    @given(flags=compiler_flags("debug"))
    def test_a(cuda_cell, flags):
        cuda_cell.build("saxpy.cu", flags=flags)
        with open(f"{cuda_cell.archs}.log", "a") as log:
            print("-G" in flags, file=log)
        assert "-G" not in flags
    """)  # fmt: skip
    outcome = suite.run(archs="80,90")
    for fuzz in outcome.of("fuzz").values():
        assert [finding["flags"] for finding in fuzz["findings"]] == [["-G"]]
    for log in suite.path.glob("*.log"):
        log.unlink()
    suite.run(archs="80,86")
    first = {log.stem: log.read_text().split()[0] for log in suite.path.glob("*.log")}
    assert first == {"80": "True", "86": "False"}


def test_a_false_diagnosis_and_a_campaign_that_built_nothing_fail(suite):
    suite.tests(GIVEN + """
    @given(st.just([Flag("-G")]))
    def test_false(cuda_cell, flags):
        cuda_cell.build(code="#error not under -G", flags=flags)

    @given(st.just([Flag("-std=c++14")]))
    def test_unrelated(cuda_cell, flags):
        cuda_cell.build(code="nonsense", flags=flags)

    @given(st.just([Flag("-dopt=off")]))
    def test_nothing(cuda_cell, flags):
        cuda_cell.build("saxpy.cu", flags=flags)
    """)  # fmt: skip
    assert suite.run().codes == {
        "test_false[nvrtc-sm80]": ["false-diagnosis"],
        "test_nothing[nvrtc-sm80]": ["proof-too-weak"],
        "test_unrelated[nvrtc-sm80]": ["source-error"],
    }


def fuzz(suite, *args):
    command = [sys.executable, "-m", "pytest_cudamatrix", "fuzz", *args]
    return subprocess.run(
        [*command, f"--toolkits={suite.toolkit.root}"], capture_output=True, text=True
    )


def test_the_command(suite):
    options = ("saxpy.cu", "--examples=6", "--seed=3", "--archs=80,90a", "--json")
    done = fuzz(suite, *options)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["schema"], answer["findings"]) == (0, 1, [])
    assert len(answer["examples"]) == 6
    assert {example["compiler"] for example in answer["examples"]} == {"nvcc", "nvrtc"}
    assert {example["status"] for example in answer["examples"]} <= {"built", "rejected"}
    assert json.loads(fuzz(suite, *options).stdout) == answer


def test_the_command_s_findings_budget_and_bad_use(suite):
    suite.write("bad.cu", "nonsense")
    done = fuzz(suite, "bad.cu", "--json")
    assert done.returncode == 1
    assert [(f["code"], f["flags"]) for f in json.loads(done.stdout)["findings"]] == [
        ("source-error", [])
    ]
    assert "time budget" in fuzz(suite, "saxpy.cu", "--flags", "-G", "--budget=0.001").stdout
    assert fuzz(suite, "absent.cu").returncode == 2
