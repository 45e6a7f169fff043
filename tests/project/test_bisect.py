"""`cudamatrix bisect`: its search, and then the command on real builds."""

import json
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_cudamatrix._project.bisection import Bisection, Outcome

RELEASES = [f"12.{minor}" for minor in range(9)]
FLAGS = [f"-D{name}" for name in "ABCDEFGHIJ"]
FILES = tuple(f"{number:02}.cu" for number in range(30))


def narrow(fails, toolkits=("13.0",), archs=("80",), flags=()):
    cases = []

    def attempt(case):
        cases.append(case)
        return Outcome(fails(case), FILES)

    return Bisection(attempt).narrow(toolkits, archs, flags), len(cases)


@given(st.integers(1, 8), st.booleans())
def test_one_release_of_nine_takes_six_runs(first, newer_ones_fail):
    found, runs = narrow(lambda c: (c.toolkit >= RELEASES[first]) == newer_ones_fail, RELEASES)
    boundary = RELEASES[first - 1 : first + 1]
    assert list(found.toolkit) == (boundary if newer_ones_fail else boundary[::-1]) and runs <= 6


@given(
    st.sets(st.sampled_from(FLAGS), min_size=1, max_size=3),
    st.sets(st.sampled_from(FILES), min_size=1, max_size=3),
)
def test_the_flags_and_files_that_fail_together_are_found(flags, files):
    def fails(case):
        return flags <= set(case.flags) and (case.files is None or files <= set(case.files))

    found, runs = narrow(fails, flags=FLAGS)
    assert (found.flags, found.files) == (tuple(sorted(flags)), tuple(sorted(files)))
    assert runs <= 15 or len(flags) + len(files) > 2


def test_an_axis_that_makes_no_difference_is_not_blamed():
    found, _ = narrow(lambda case: case.arch == "70", RELEASES, ("70", "75", "80"), FLAGS)
    assert (found.toolkit, found.arch, found.flags) == (None, ("75", "70"), None)


def test_a_case_that_cannot_be_tried_is_passed_over():
    found, _ = narrow(lambda c: None if c.toolkit == "12.4" else c.toolkit > "12.4", RELEASES)
    assert found.toolkit == ("12.3", "12.5") and found.notes == ["toolkit 12.4 could not be tried"]


@pytest.mark.parametrize("newer_ones_fail", [True, False])
def test_the_neighbours_of_ends_that_cannot_be_tried_take_their_place(newer_ones_fail):
    def fails(case):
        is_an_end = case.toolkit in (RELEASES[0], RELEASES[-1])
        return None if is_an_end else (case.toolkit >= "12.4") == newer_ones_fail

    found, _ = narrow(fails, RELEASES)
    assert found.toolkit == (("12.3", "12.4") if newer_ones_fail else ("12.4", "12.3"))


def test_there_is_no_answer_without_a_steady_difference():
    assert "passes at both ends" in narrow(lambda case: False, RELEASES)[0].problem
    assert "fails at both ends" in narrow(lambda case: True, RELEASES)[0].problem
    results = iter([True, *[False] * 9])
    found, _ = narrow(lambda case: next(results), RELEASES)
    assert "flaky" in found.problem and found.toolkit is None


def cudamatrix(*args):
    argv = [sys.executable, "-m", "pytest_cudamatrix", *args]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def test_a_flag_and_a_file_are_found_in_a_copy_of_the_project(suite):
    for name in "abc":
        suite.write(f"src/{name}.cu", "#ifdef FAST\n#error no\n#endif\n" * (name == "b"))
    suite.write("Makefile", "all: a.ptx b.ptx c.ptx\n%.ptx: src/%.cu\n\tnvcc -arch=sm_86 -ptx $<\n")
    done = cudamatrix("bisect", "--flags=-O2 -D FAST -lineinfo", "--json", "--", "make")
    found = json.loads(done.stdout)
    assert (done.returncode, found["flags"], found["files"]) == (0, ["-D", "FAST"], ["src/b.cu"])
    assert not list(suite.path.glob("*.ptx"))


def test_a_single_flag_needs_no_equals_sign(suite):
    done = cudamatrix("bisect", "--flags", "-G", "--json", "--", "test", "--flags", "=", "--flags")
    assert json.loads(done.stdout)["problem"] == "the command passes at both ends"


def test_a_list_of_toolkits_may_come_in_any_order(suite, toolkits):
    if len(toolkits) < 3:
        pytest.skip("it takes three toolkits")
    first, second, last = toolkits[0].version, toolkits[1].version, toolkits[-1].root
    passes = ("sh", "-c", f"nvcc --version | grep -qF 'release {first},'")
    done = cudamatrix("bisect", f"--toolkits={second},{first},{last}", "--json", "--", *passes)
    assert json.loads(done.stdout)["toolkit"] == {"last_good": first, "first_bad": second}


def test_a_runs_summary_offers_the_line_that_finds_the_release(suite, by_version):
    old = by_version("12.4 or older", lambda version: version <= (12, 4))
    new = by_version("13 or newer", lambda version: version >= (13, 0))
    suite.write("k.cu", "int f(cudaDeviceProp p) { return p.clockRate; }\n")
    options = ("--cuda-command=nvcc -arch=native -c k.cu", "--cuda-try-fixes=off")
    outcome = suite.run(*options, toolkits=f"{old.version},{new.version}")
    words = shlex.split(outcome.report["notes"][-1].partition(": ")[2])
    words.remove("--install")
    lines = cudamatrix(*words[1:]).stdout.splitlines()
    assert lines[0].startswith("api-removed")
    assert lines[-3].startswith("toolkit: 12.") and " passes, and 13." in lines[-3]
    again = suite.run(*shlex.split(lines[-1])[1:], options[1], archs="", toolkits=False)
    assert list(again.codes.values()) == [["api-removed"]]
