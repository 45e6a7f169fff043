"""`cudamatrix run`: its exit status, what it says, and where it claims nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from pytest_cudamatrix._cli.main import main
from pytest_cudamatrix._standin.escapes import Watcher

from .fake import client


@pytest.mark.parametrize(
    ("script", "exit_status", "ret", "verdict"),
    [
        ("exit 0", 0, 0, "unverified"),
        ("exit 7", 7, 7, "program-failed"),
        ("kill -TERM $$", -15, 143, "program-failed"),
    ],
)
def test_the_exit_status_is_passed_on(fake_gpu, run_command, script, exit_status, ret, verdict):
    ended = run_command("T4", "sh", "-c", script)
    assert (ended.exit_status, ended.ret, ended.verdict) == (exit_status, ret, verdict)
    assert ended.gpu_model == "T4" and ended.schema


def test_from_a_shell_the_streams_are_the_commands_own(fake_gpu, images):
    script = f"print(input().upper()); plain(kernel({images.ptx(75)!r}))"
    line = [sys.executable, "-m", "pytest_cudamatrix", "run", "--gpu", "t4", "--", *client(script)]
    done = subprocess.run(line, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "TYPED\n")
    assert done.stderr.startswith("cudamatrix run: jit: 1 kernel of sm_75 code ran on Fake GPU")
    assert "standing in for T4" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--gpu=T4"], "name a command"),
        (["--gpu=T4", "--"], "name a command"),
        (["--gpu=T5", "true"], "'T5' is not a GPU"),
        (["--gpu=T4@12.2", "true"], "name the GPU alone"),
        (["--gpu=T4", "--", "./absent"], "./absent can't be started"),
        (["--gpu=T4", "--toolkit=9.9", "true"], "9.9"),
    ],
)
def test_bad_use(fake_gpu, capfd, words, message):
    assert main(["run", *words]) == 2
    out, err = capfd.readouterr()
    assert not out and message in err


def test_a_cell_has_one_toolkit(fake_gpu, toolkits, capfd):
    if len(toolkits) < 2:
        pytest.skip("there is only one toolkit")
    assert main(["run", "--toolkit=all", "true"]) == 2
    assert "a cell has one" in capfd.readouterr().err


def test_without_a_gpu(fake_gpu, run_as, run_command, monkeypatch, capfd):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    reached = run_as("T4", "plain(kernel(IMAGE))")
    assert (reached.verdict, reached.ret) == ("built", 1)
    assert reached.reason == "the command tried to use a GPU, and there is no GPU"
    assert run_command("T4", "false").verdict == "program-failed"
    assert main(["run", "true"]) == 2
    assert "name one, as in --gpu T4" in capfd.readouterr().err


ESCAPES = {
    "old-launch": ("call('cuLaunchGrid', kernel(IMAGE), 1, 1)", "in a way that it doesn't see"),
    "new-form": ("address_of('cuLaunchKernel', 99000)", "a form of cuLaunchKernel"),
    "unseen-load": (
        "own, library = library, ctypes.CDLL(REAL); f = kernel(IMAGE); library = own; plain(f)",
        "in a way that it doesn't see",
    ),
    # Starting CUDA takes a real driver some time, in which the process is noticed.
    "by-path": (
        "os.spawnl(os.P_WAIT, sys.executable, sys.executable, '-ISc', "
        "f'import ctypes, time; ctypes.CDLL({REAL!r}); time.sleep(2)')",
        "loaded the real driver",
    ),
}


@pytest.mark.parametrize("how", ESCAPES)
def test_after_an_escape_nothing_is_claimed(run_as, fake_gpu, how):
    script, words = ESCAPES[how]
    ended = run_as("T4", f"plain(kernel(IMAGE))\n{script}", REAL=str(fake_gpu.driver))
    assert "tile ptx 75" in fake_gpu.take_launches()
    assert (ended.verdict, ended.ran, ended.ret) == ("built", [], 0)
    assert ended.reason.startswith("a process escaped the stand-in") and words in ended.reason


@pytest.mark.parametrize("second, escaped", [(b"/real.so", True), (b"/app", False), (b"", False)])
def test_a_list_of_mappings_that_broke_off_shows_no_escape(monkeypatch, second, escaped):
    found, lists = [], iter([b"/real.so", second])
    watcher = Watcher(Path("real.so"), Path("ours.so"), found.append)
    monkeypatch.setattr(watcher, "_is_ours", lambda pid, root: True)
    monkeypatch.setattr(Path, "read_bytes", lambda path: next(lists))
    watcher._look_at(os.getpid(), 0)
    assert bool(found) == escaped


def test_without_a_c_compiler_nothing_is_claimed(run_as, images, monkeypatch, tmp_path):
    image = images.ptx(75)
    monkeypatch.setenv("CUDAMATRIX_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    ended = run_as("T4", "say(device_name(), plain(kernel(IMAGE)))", IMAGE=image)
    assert (ended.said, ended.verdict, ended.ran) == ([["Fake GPU", 0]], "built", [])
    assert ended.reason == "the stand-in can't be built: there is no C compiler on PATH"


def test_it_waits_for_its_turn_on_the_gpu(fake_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDAMATRIX_LOCK_DIR", str(tmp_path))
    line = [sys.executable, "-m", "pytest_cudamatrix", "run", "--gpu=T4", "true"]
    subprocess.run(line, check=True)
    (gate,) = tmp_path.glob("*/gate")
    with FileLock(gate):
        waiting = subprocess.Popen(line)
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(2)
    assert waiting.wait(60) == 0
