"""Jobs get killed, disks fill up and compilers misbehave."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from pytest_cudamatrix._cli.main import main

from .test_fleets import wait_for

BUILD = "def test_a(cuda_cell): cuda_cell.build('saxpy.cu')"
# It keeps the compiler's front end busy for minutes, in little memory.
SLOW = """
__host__ __device__ constexpr int spin(int n) { int x = 0; while (n--) x ^= n; return x; }
template <int N> struct Slow { static constexpr int value = spin(100000 + N); };
#define A(n) static_assert(Slow<n>::value >= 0, "");
#define B(n) A(n##0) A(n##1) A(n##2) A(n##3) A(n##4) A(n##5) A(n##6) A(n##7)
#define C(n) B(n##0) B(n##1) B(n##2) B(n##3) B(n##4) B(n##5) B(n##6) B(n##7)
#define D(n) C(n##0) C(n##1) C(n##2) C(n##3) C(n##4) C(n##5) C(n##6) C(n##7)
D(1) D(2) D(3) D(4) D(5) D(6) D(7) D(8)
"""


def processes_under(folder):
    """The live processes that were started with this TMPDIR, or one inside it."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"TMPDIR={folder}".encode() in (entry / "environ").read_bytes():
                found[int(entry.name)] = (entry / "comm").read_text().strip()
    return found


@pytest.fixture
def temporary(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


@pytest.fixture
def compiling(suite, temporary):
    """Starts pytest, and returns it once cicc is at work."""
    runs = []

    def start(*args):
        suite.write("slow.cu", SLOW)
        suite.tests(BUILD.replace("saxpy", "slow"))
        run = subprocess.Popen(
            suite.arguments("--cuda-jobs=2", *args, archs="80,90"),
            env={**os.environ, "TMPDIR": str(temporary)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # A shell starts a background job with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        runs.append(run)
        wait_for(lambda: "cicc" in processes_under(temporary).values())
        return run

    yield start
    for run in runs:
        run.kill()
        run.wait()


@pytest.mark.parametrize(
    ("number", "workers"),
    [(signal.SIGINT, "-n0"), (signal.SIGTERM, "-n0"), (signal.SIGTERM, "-n2")],
)
def test_an_interrupted_run_cleans_up_and_reports(suite, compiling, temporary, number, workers):
    run = compiling(workers)
    run.send_signal(number)
    assert run.wait(60) == pytest.ExitCode.INTERRUPTED
    wait_for(lambda: not processes_under(temporary))
    assert list(temporary.iterdir()) == []
    report = json.loads((suite.path / "out.json").read_text())
    assert report["interrupted"]
    assert [cell["status"] for cell in report["cells"]] == ["skipped"] * 2


def test_after_sigkill_children_end_and_the_next_run_is_right(suite, compiling, temporary):
    compiling().kill()
    wait_for(lambda: not processes_under(temporary))
    assert list(temporary.iterdir()) == []
    shutil.copy(suite.path / "saxpy.cu", suite.path / "slow.cu")
    assert set(suite.passes(archs="80,90").of("status").values()) == {"built"}


def test_a_killed_compiler(suite, compiling, temporary):
    run = compiling("-k", "sm80")
    for pid, name in processes_under(temporary).items():
        if name == "cicc":
            os.kill(pid, signal.SIGKILL)
    assert run.wait(60) == 1
    (cell,) = json.loads((suite.path / "out.json").read_text())["cells"]
    assert cell["diagnoses"][0]["code"] == "compiler-crash"


def test_a_compiler_that_hangs_costs_one_test(suite):
    suite.write("slow.cu", SLOW)
    suite.tests(BUILD.replace("saxpy", "slow") + "\n" + BUILD.replace("test_a", "test_b"))
    assert suite.run("--cuda-timeout=4", "--cuda-compilers=nvcc,nvrtc").codes == {
        "test_a[nvcc-sm80]": ["timeout"],
        "test_a[nvrtc-sm80]": ["timeout"],
        "test_b[nvcc-sm80]": [],
        "test_b[nvrtc-sm80]": [],
    }


def test_a_compiler_that_prints_a_gigabyte(suite):
    noisy = suite.write(
        "noisy-g++",
        '#!/bin/sh\ncase "$*" in *saxpy.cu*)\n'
        "  echo 'saxpy.cu:1:1: error: the real cause' >&2\n"
        "  yes 'note: noise' | head -c 1000000000 >&2; exit 1;;\n"
        'esac\nexec g++ "$@"\n',
    )
    noisy.chmod(0o755)
    peak = "\n    print('peak', resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    suite.write("conftest.py", "import resource\ndef pytest_unconfigure():" + peak)
    suite.tests(BUILD)
    outcome = suite.run(f"--cuda-host-compilers={noisy}")
    assert "the real cause" in outcome.report["cells"][0]["diagnoses"][0]["evidence"][0]
    assert len(outcome.text) < 20_000
    assert int(outcome.text.rpartition("peak")[2].split()[0]) < 400_000


def test_a_cache_that_cannot_be_written_is_done_without(suite, monkeypatch):
    blocked = suite.write("file", "")
    monkeypatch.delenv("CUDAMATRIX_CACHE_DIR")
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    suite.tests(BUILD)
    assert "builds are not cached" in suite.passes().text


def test_files_that_cannot_grow(suite):
    """A limit on file size fails writes as a full disk does, and needs no privileges."""
    suite.tests(BUILD.replace("'saxpy.cu'", "code='//' + 'x' * 100_000"))
    done = subprocess.run(
        suite.arguments("-p", "no:cacheprovider"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "disk-full" in done.stdout, "Traceback" in done.stdout) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize("place", ["CUDAMATRIX_CACHE_DIR", "TMPDIR"])
def test_a_full_disk(suite, temporary, place):
    mount = 'mount -t tmpfs -o size=8k none "$0" && exec "$@"'
    small = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, temporary]
    if (
        not shutil.which("unshare")
        or subprocess.run([*small, "true"], capture_output=True).returncode
    ):
        pytest.skip("a private tmpfs can't be mounted here")
    suite.tests(BUILD)
    command = [*small, *suite.arguments("--capture=sys")]
    done = subprocess.run(
        command, env={**os.environ, place: str(temporary)}, capture_output=True, text=True
    )
    expected = (1, "disk-full") if place == "TMPDIR" else (0, "builds are not cached")
    assert (done.returncode, expected[1] in done.stdout) == (expected[0], True), done.stdout


def test_a_report_that_cannot_be_written_fails_the_run(suite):
    suite.tests(BUILD + "; __import__('os').mkdir('late.md')")
    outcome = suite.run("--cuda-report=late.md")
    assert (outcome.ret, "late.md could not be written" in outcome.text) == (1, True)


def test_four_runs_share_one_cache_and_compile_once(suite, capsys):
    suite.tests(BUILD)
    runs = [
        subprocess.Popen(
            suite.arguments(f"--cuda-report={n}.json", f"--basetemp=.tmp{n}", archs="80,90"),
            stdout=subprocess.DEVNULL,
        )
        for n in range(4)
    ]
    assert [run.wait(300) for run in runs] == [0] * 4
    reports = [json.loads((suite.path / f"{n}.json").read_text()) for n in range(4)]
    cells = [cell for report in reports for cell in report["cells"]]
    assert [cell["status"] for cell in cells] == ["built"] * 8
    assert sum(not cell["cached"] for cell in cells) == 2

    assert main(["cache", "info", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["entries"] == 2
    keep = suite.cache / "notes.txt"
    keep.write_text("not ours")
    assert main(["cache", "clear", "--json"]) == 0
    assert (json.loads(capsys.readouterr().out)["bytes"], keep.exists()) == (0, True)


def test_the_cache_s_size_limit_and_no_cache(suite):
    suite.tests(BUILD)
    suite.passes("--cuda-no-cache")
    assert not (suite.cache / "builds").exists()
    assert list(suite.passes("--cuda-cache-size=1k").of("cached").values()) == [False]
    assert sum(p.stat().st_size for p in (suite.cache / "builds").rglob("*") if p.is_file()) <= 1024


@pytest.mark.parametrize(("jobs", "workers"), [(1, "-n3"), (2, "-n0")])
def test_compilers_run_side_by_side_but_no_more_than_the_jobs(suite, jobs, workers):
    counting = suite.write(
        "counting-g++",
        f'#!/bin/sh\ncase "$*" in *saxpy.cu*) echo + >> "{suite.path}/log"; sleep 1\n'
        f'  echo - >> "{suite.path}/log";; esac\nexec g++ "$@"\n',
    )
    counting.chmod(0o755)
    suite.tests(BUILD)
    suite.passes(
        f"--cuda-jobs={jobs}", workers, f"--cuda-host-compilers={counting}", archs="80,86,90"
    )
    steps = (suite.path / "log").read_text().split()
    assert steps.count("+") == 3
    assert max(steps[:n].count("+") - steps[:n].count("-") for n in range(len(steps))) == jobs


def test_a_wrong_guess_changes_no_result(suite):
    suite.tests("""
        def test_a(cuda_cell):
            code = "static_assert(__CUDA_ARCH__ == MINE * 10, \\"\\");"
            cuda_cell.build(code=code, defines={"MINE": cuda_cell.archs[0]})
    """)
    outcome = suite.passes("--cuda-jobs=4", archs="80,86,90")
    assert set(outcome.of("status").values()) == {"built"}
