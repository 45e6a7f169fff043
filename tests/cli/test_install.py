import contextlib
import json
import re
import socket
import subprocess
import sys

import pytest

from pytest_cudamatrix._cli.main import main
from pytest_cudamatrix._os.user_dirs import toolkits_home
from pytest_cudamatrix._toolkit.host_compiler import default_host, refusal
from pytest_cudamatrix._toolkit.install import staging as install_staging
from pytest_cudamatrix._toolkit.search import find_toolkits, select_toolkits
from pytest_cudamatrix._toolkit.search_paths import compilers_home
from pytest_cudamatrix._toolkit.toolkit import ToolkitError

from ..toolkit import mirror as mirrors
from ..toolkit import stubs
from ..toolkit.stubs import TARGET, gcc_posing_as, header_files, nvcc_files, place, whole, write

bare, started, mirror = stubs.bare, stubs.started, mirrors.mirror


def install(*arguments):
    return main(["install", *arguments])


def downloads(server):
    names = (path.rpartition("/")[2] for path in server.asked)
    return [name for name in names if name.endswith((".tar.bz2", ".whl"))]


def folders():
    return sorted(entry.name for entry in toolkits_home().iterdir() if entry.is_dir())


@contextlib.contextmanager
def installing(version):
    argv = [sys.executable, "-m", "pytest_cudamatrix", "install", version]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_an_install_is_found_and_a_second_asks_for_nothing(mirror, capsys):
    assert install("12.4") == 0
    assert "End User License Agreement" in (progress := capsys.readouterr().err)
    assert "100%" in progress
    (toolkit,) = select_toolkits(["12.4"])
    assert (toolkit.found_by, toolkit.root) == ("cudamatrix install", toolkits_home() / "12.4")
    assert toolkit.nvcc and toolkit.nvrtc
    mirror.asked.clear()
    assert install("cuda12.4.1", "--json") == 0
    (listed,) = json.loads(capsys.readouterr().out)["toolkits"]
    assert (listed["version"], listed["downloaded"], mirror.asked) == ("12.4", False, [])
    toolkit.nvcc.unlink()
    assert install("12.4") == 0 and toolkit.nvcc.exists()


def test_the_newest_comes_from_the_wheels(bare, mirror):
    place(bare.site / "nvidia/cuda_nvrtc", stubs.nvrtc_files("12.4"))
    (toolkit,) = select_toolkits([], install=True)
    assert toolkit.version == "13.5" and toolkit.nvcc and toolkit.nvrtc
    assert (toolkit.root / "include/cccl/version").read_text() == "13.3.5.0"
    assert (toolkit.root / "lib/libnvrtc.so").resolve() == toolkit.nvrtc
    mirror.asked.clear()
    assert select_toolkits(["13"], install=True) == [toolkit] and mirror.asked == []


def test_a_test_run_fetches_only_what_is_missing_or_partial(bare, mirror):
    present = whole(bare.local / "cuda-12.4", "12.4")
    place(bare.local / "cuda-13.0", nvcc_files("13.0"), header_files("13.0"))
    roots = [toolkit.root for toolkit in select_toolkits(["12.4", "13.0"], install=True)]
    assert roots == [present, toolkits_home() / "13.0"]


def test_libraries_are_added_to_our_copy_which_then_wins(bare, mirror, capsys):
    (bare.bin / "nvcc").symlink_to(whole(bare.local / "cuda", "12.4") / "bin/nvcc")
    target = toolkits_home() / "12.4" / TARGET
    assert install("12.4", "--with", "cublas", "--no-full") == 0
    assert "add --full to run programs" in capsys.readouterr().out
    assert (target / "include/cublas_v2.h").read_text() == "12.4"
    assert not (target / "lib/libcublas.so.12").exists()
    assert select_toolkits([])[0].root == toolkits_home() / "12.4"
    mirror.asked.clear()
    assert install("12.4", "--with", "cublas,nvtx", "--full") == 0
    assert downloads(mirror) == [
        "libcublas-12.4.1-0.tar.bz2",
        "nvidia_nvtx_cu12-12.4.1-py3-none-any.whl",
    ]
    assert (target / "include/nvtx3/nvToolsExt.h").exists()
    assert (target / "lib/libcublas.so.12").read_text() == "12.4"
    before = sorted(toolkits_home().rglob("*"))
    assert install("12.4", "--with", "profiler") == 2
    assert "profiler is not available for CUDA 12.4" in capsys.readouterr().err
    assert sorted(toolkits_home().rglob("*")) == before


@pytest.fixture
def newest_gcc(toolkit, bare):
    """That which a real toolkit takes, on a machine whose only compiler is too new for it."""
    gcc_posing_as(bare.bin / "gcc", 99)
    config = (toolkit.include_dirs[0] / "crt/host_config.h").read_text()
    return int(re.search(r"gcc versions later than (\d+)", config)[1])


def test_a_gcc_is_fetched_once_and_only_when_asked(toolkit, newest_gcc, mirror):
    mirrors.offer_gcc(mirror.folder / "conda-forge", newest_gcc)
    (before,) = select_toolkits([str(toolkit.root)])
    assert refusal(before, default_host(before)[0]) and mirror.asked == []
    (after,) = select_toolkits([str(toolkit.root)], install=True)
    host, note = default_host(after)
    assert host.path.parents[1] == compilers_home() / f"gcc-{newest_gcc}"
    assert (host.path.parents[1] / "sysroot/here").exists() and f"using {host}" in note
    line = ["nvcc", "-E", "-x", "cu", write(mirror.folder / "k.cu", "major=__GNUC__")]
    assert f"major={newest_gcc}" in subprocess.check_output(line, env=after.env, text=True)
    mirror.asked.clear()
    assert select_toolkits([str(toolkit.root)], install=True) == [after] and mirror.asked == []


def test_no_gcc_is_fetched_where_one_on_path_will_do(toolkit, newest_gcc, bare, mirror):
    older = gcc_posing_as(bare.bin / "g++-9", 9)
    (found,) = select_toolkits([str(toolkit.root)], install=True)
    assert (default_host(found)[0].path, mirror.asked) == (older, [])


def test_a_gcc_that_is_not_to_be_had(toolkit, newest_gcc, mirror):
    with pytest.raises(ToolkitError, match=f"g[+][+]-{newest_gcc} could not be fetched") as raised:
        select_toolkits([str(toolkit.root)], install=True)
    assert raised.value.diagnosis.fix.startswith(f"install g++-{newest_gcc}")
    assert [entry for entry in compilers_home().iterdir() if entry.is_dir()] == []


def test_an_unknown_version_says_what_there_is(mirror, capsys):
    assert install("14.7") == 2
    said = capsys.readouterr().err
    assert "from conda-forge: 12.1, 12.4, 13.0" in said and "from NVIDIA's wheels: 13.5" in said


def test_offline_says_what_is_here(bare, mirror, monkeypatch, capsys):
    root = whole(bare.local / "cuda", "13.0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("CUDAMATRIX_CONDA_CHANNEL", f"{url}/conda-forge")
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/simple")
        assert install("12.4") == 2
    said = capsys.readouterr().err
    assert "conda-forge and NVIDIA's wheels did not answer" in said
    assert f"found 13.0 at {root}" in said and "secret" not in said


def test_nothing_stays_of_a_damaged_download_or_of_mixed_parts(mirror, capsys):
    package = next(mirror.folder.rglob("cuda-nvrtc-12.4*"))
    write(package, package.read_bytes()[:-200])
    assert install("12.1", "12.4") == 2
    said = capsys.readouterr().err
    assert "headers of CUDA 12.0" in said and "CUDA 12.4 could not be installed" in said
    assert folders() == []


def test_condarc_gives_the_mirror_and_the_proxy(mirror, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDAMATRIX_CONDA_CHANNEL")
    with mirrors.serving(mirror.folder) as proxy:
        channels = f"mirrored_channels:\n  conda-forge: [{mirror.url}/conda-forge]\n"
        settings = f"{channels}ssl_verify: false\nproxy_servers:\n  http: {proxy.url}\n"
        monkeypatch.setenv("CONDARC", str(write(tmp_path / "condarc", settings)))
        assert install("12.4") == 0
    assert downloads(proxy) and mirror.asked == []


def test_a_killed_install_leaves_no_toolkit_and_the_waiting_ones_fetch_once(mirror):
    mirror.may_answer.clear()
    with installing("12.4") as first:
        assert mirror.downloading.wait(120)
        with installing("12.4") as second, installing("12.4") as third:
            for waiting in (second, third):
                assert "waiting for another install" in waiting.stderr.readline()
            assert find_toolkits() == []
            first.kill()
            first.wait()
            assert find_toolkits() == []
            mirror.may_answer.set()
            said = [child.communicate()[0] for child in (second, third)]
    assert sorted("is already installed" in text for text in said) == [False, True]
    assert [toolkit.version for toolkit in find_toolkits()] == folders() == ["12.4"]


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_toolkit_is_replaced_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(install_staging, "_exchange", lambda *_: False)
    final = place(tmp_path / "12.4", {"old": ""})
    with install_staging.staging(final) as work:
        install_staging.publish(place(work / "root", {"new": ""}), final)
    assert [entry.name for entry in final.iterdir()] == ["new"] and not work.exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "name a version"),
        (["12.4", "12.O"], "'12.O' is not a CUDA version"),
        (["12.4", "cublas"], "goes after --with"),
        (["12.4", "--with", "cudnn"], "'cudnn' is not a library that can be added"),
    ],
)
def test_bad_use_is_refused_before_anything_starts(mirror, started, capsys, arguments, said):
    assert install(*arguments) == 2
    assert said in capsys.readouterr().err and started == []
