"""Bundles, gateways and several GPUs."""

import json
import shutil
import subprocess
import sys
import time
import zipfile

import pytest

from pytest_cudamatrix._cuda.arch import Arch
from pytest_cudamatrix._cuda.arch_syntax import parse_explicit
from pytest_cudamatrix._cuda.gpu import Gpu
from pytest_cudamatrix._cuda.version import Version
from pytest_cudamatrix._gpu.devices import Gpus
from pytest_cudamatrix._gpu.driver import Driver
from pytest_cudamatrix._os.locks import try_hold
from pytest_cudamatrix._plugin.gateways import Gateway, Needs

TESTS = """
    def test_a(cuda_cell):
        run_saxpy(cuda_cell.build("k.cu"))

    def test_expected_failure(cuda_cell):
        with pytest.raises(BuildError, match="source-error"):
            cuda_cell.build(code="nonsense")
"""
NO_TOOLKIT = {"archs": None, "toolkits": False}


@pytest.fixture
def exported(suite, monkeypatch):
    suite.write("k.cu", '#include "saxpy.cu"')
    suite.tests(TESTS)
    options = ("--cuda-compilers=nvrtc", "--cuda-target-gpu=90@13.0", "-n2")
    assert "first run" in suite.passes("--cuda-export=b.zip", *options, archs="sm_80").text
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("CUDAMATRIX_TOOLKIT_PATH")
    shutil.rmtree(suite.cache)
    return suite


def rewrite(bundle, change):
    with zipfile.ZipFile(bundle) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


def test_a_bundle_serves_another_checkout_and_says_when_it_cannot(exported, tmp_path, monkeypatch):
    suite = exported
    with zipfile.ZipFile(suite.path / "b.zip") as archive:
        builds = map(json.loads, json.loads(archive.read("manifest.json"))["builds"])
    assert {build["retarget"] for build in builds} == {None, "90"}
    suite.path = shutil.copytree(suite.path, tmp_path / "elsewhere")
    monkeypatch.chdir(suite.path)

    def code(**axes):
        return suite.run("--cuda-import=b.zip", "-k", "test_a", **{**NO_TOOLKIT, **axes}).codes

    outcome = suite.passes("--cuda-import=b.zip", **NO_TOOLKIT)
    assert outcome.result.parseoutcomes() == {"passed": 1, "built": 1}
    assert code(archs="90") == {"test_a[nvrtc-sm90]": ["bundle-incomplete"]}
    header = (suite.path / "saxpy.cu").read_text()
    suite.write("saxpy.cu", header + "// edited")
    assert code() == {"test_a[nvrtc-sm80_noptx]": ["bundle-stale"]}
    suite.write("saxpy.cu", header)
    rewrite(suite.path / "b.zip", lambda name, data: data if name.endswith("json") else data[:-1])
    assert code() == {"test_a[nvrtc-sm80_noptx]": ["bundle-damaged"]}


def test_a_bundle_chooses_no_path_and_a_broken_one_is_a_usage_error(exported):
    suite, bundle = exported, exported.path / "b.zip"
    escape = b'"file": "../../escaped'
    rewrite(bundle, lambda name, data: data.replace(b'"file": "', escape))
    outcome = suite.run("--cuda-import=b.zip", "-k", "test_a", **NO_TOOLKIT)
    assert list(outcome.codes.values()) == [["bundle-damaged"]]
    rewrite(bundle, lambda name, data: data.replace(b'"schema": 1', b'"schema": 2'))
    assert "upgrade pytest-cudamatrix" in suite.run("--cuda-import=b.zip", **NO_TOOLKIT).text
    bundle.write_bytes(bundle.read_bytes()[:200])
    outcome = suite.run("--cuda-import=b.zip", **NO_TOOLKIT)
    assert (outcome.ret, "bundle-damaged" in outcome.text) == (4, True)


def test_fuzz_examples_are_stored_and_replayed(suite):
    options = ("--cuda-reference", "-k", "probe and nvrtc")
    before = suite.passes(*options, "--cuda-fuzz=10", "--cuda-export=b.zip").of("fuzz")
    after = suite.passes(*options, "--cuda-import=b.zip", **NO_TOOLKIT).of("fuzz")
    assert after["test_probe[nvrtc-sm80]"] == before["test_probe[nvrtc-sm80]"]
    assert "skipped" not in after["test_probe_under_any_flags[nvrtc-sm80]"]["statuses"]


@pytest.mark.internals
def test_each_cell_goes_to_a_gateway_that_has_its_toolkit(suite, toolkits, monkeypatch):
    movable = [t for t in toolkits if t.found_by == "CUDAMATRIX_TOOLKIT_PATH"]
    if len(movable) < 2:
        pytest.skip("it takes two toolkits that are found only through CUDAMATRIX_TOOLKIT_PATH")
    monkeypatch.delenv("CUDAMATRIX_TOOLKIT_PATH")
    suite.tests("def test_a(cuda_cell): cuda_cell.build('saxpy.cu')\ndef test_plain(): pass")
    first, second = movable[0], movable[-1]
    gateways = [
        f"--tx=popen//id={name}//env:CUDAMATRIX_TOOLKIT_PATH={toolkit.root}"
        for name, toolkit in (("one", first), ("two", second))
    ]
    versions = f"{first.version},{second.version},11.8"
    outcome = suite.run("--dist=load", *gateways, archs="80,90", toolkits=versions)
    found = {(c["toolkit"], c["status"], c["runner"].split()[-1]) for c in outcome.report["cells"]}
    assert {cell for cell in found if cell[0] != "11.8"} == {
        (first.version, "built", "one"),
        (second.version, "built", "two"),
    }
    assert {status for version, status, _ in found if version == "11.8"} == {"failed"}
    assert outcome.result.parseoutcomes() == {"passed": 5, "errors": 2}


def described(*archs):
    return tuple(Gpu(Arch(a), Version("13.0"), index=n) for n, a in enumerate(archs))


def test_a_cell_prefers_a_native_gpu_and_workers_spread_over_equals(toolkit):
    driver = Driver(described(80, 90, 90))

    def chosen(archs):
        return [Gpus(driver, turn).choose(parse_explicit(archs)).index for turn in range(3)]

    assert (chosen("80"), chosen("90"), chosen("75")) == ([0, 0, 0], [1, 2, 1], [0, 1, 2])
    members = [Gateway((toolkit,), (), described(*archs)) for archs in ([80], [90], [])]
    members.append(Gateway((), (), described(80)))
    ranks = [
        Needs(toolkit.version, "nvcc", "", parse_explicit("80")).rank(member) for member in members
    ]
    assert ranks == sorted(set(ranks), reverse=True)


HOLDER = """
import sys
from pytest_cudamatrix._gpu.lock import gpu_lock
from pytest_cudamatrix._cuda.gpu import Gpu

with gpu_lock(Gpu("90", "13.0", uuid="GPU-1"), exclusive=sys.argv[1] == "alone"):
    open(sys.argv[2], "w").close()
    sys.stdin.read()
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_exclusive_use_waits_for_sharers_and_a_killed_holder_frees_its_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAMATRIX_LOCK_DIR", str(tmp_path))
    holders = {}

    def start(name, mode):
        command = [sys.executable, "-c", HOLDER, mode, tmp_path / name]
        holders[name] = subprocess.Popen(command, stdin=subprocess.PIPE)

    def gate_is_shut():
        lock = try_hold(tmp_path / "GPU-1" / "gate")
        return lock is None or lock.release()

    def inside():
        return [name for name in holders if (tmp_path / name).exists()]

    try:
        start("a", "shared"), start("b", "shared")
        wait_for(lambda: inside() == ["a", "b"])
        start("c", "alone")
        wait_for(gate_is_shut)
        start("d", "shared")
        holders["a"].kill()
        time.sleep(1)
        assert inside() == ["a", "b"]
        holders["b"].kill()
        wait_for(lambda: "c" in inside())
        assert "d" not in inside()
        holders["c"].kill()
        wait_for(lambda: "d" in inside())
    finally:
        for holder in holders.values():
            holder.kill()
            holder.communicate()


def test_a_bundle_is_opened_once_however_many_builds_it_serves(exported):
    counting = """
        import zipfile
        opened, init = [], zipfile.ZipFile.__init__
        zipfile.ZipFile.__init__ = lambda *a, **k: opened.append(1) or init(*a, **k)

        def test_many(cuda_cell):
            assert all(cuda_cell.build("k.cu").images for _ in range(5)) and not opened
    """
    exported.tests(counting)
    exported.passes("--cuda-import=b.zip", **NO_TOOLKIT)
