"""What releases 23a2f87 and c66a22c wrote opens, whole. Never edit the files beside this one."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from pytest_cudamatrix._cli.main import main

HERE = Path(__file__).parent
REPORT = json.loads((HERE / "report.json").read_text())
NO_TOOLKIT = {"archs": None, "toolkits": False}


def holds(new, old):
    """Whether all of `old` is in `new`. Later releases may add fields."""
    if isinstance(old, dict):
        return all(holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_the_report_survives_every_format(tmp_path):
    outputs = [f"-o{tmp_path}/out.{suffix}" for suffix in ("json", "html", "md")]
    assert main(["merge", str(HERE / "report.json"), *outputs]) == 0
    assert holds(json.loads((tmp_path / "out.json").read_text()), REPORT)
    for page in ("out.html", "out.md"):
        assert "1 of 2 kernels are absent or empty on sm_75" in (tmp_path / page).read_text()


def imported(suite):
    shutil.copytree(HERE / "project", suite.path, dirs_exist_ok=True)
    return suite.passes("check_scale.py", f"--cuda-import={HERE}/bundle.zip", **NO_TOOLKIT)


def test_the_bundle_gives_the_cells_of_the_run_that_wrote_it(suite, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    fields = ("nodeid", "outcome", "status", "images", "resources", "diagnoses", "command", "fuzz")
    before = [{name: cell[name] for name in fields} for cell in REPORT["cells"]]
    assert holds(imported(suite).report["cells"], before)


def test_the_bundle_runs(gpu_suite, gpu):
    if gpu.arch != "90":
        pytest.skip("the bundle was retargeted for sm_90")
    statuses = imported(gpu_suite).of("status")
    assert {s for name, s in statuses.items() if "test_scale" in name} == {"retargeted"}


def test_a_bundle_of_inline_code(suite):
    frozen = HERE / "bundle_schema1"
    with zipfile.ZipFile(suite.path / "b.zip", "w") as archive:
        for file in filter(Path.is_file, frozen.rglob("*")):
            archive.write(file, file.relative_to(frozen))
    suite.tests("""
        def test_a(cuda_cell):
            build = cuda_cell.build(code="__global__ void k(int* x) { *x = N; }", kind="ptx", defines={"N": 7})
            assert ".entry _Z1kPi" in build.path.read_text()
            assert build.resources("k").registers == 8
            build.run("k", grid=1, block=1, args=(np.zeros(1, np.int32),))
    """)  # noqa: E501
    assert list(suite.passes("--cuda-import=b.zip", **NO_TOOLKIT).cells) == [
        "test_a[cuda12.9-nvrtc-sm80]"
    ]


@pytest.mark.skipif(not shutil.which("ctest"), reason="no CTest")
def test_the_bundle_and_report_of_a_whole_build(suite, tmp_path):
    stored = HERE / "whole_build"
    report = json.loads((stored / "report.json").read_text())
    assert main(["merge", str(stored / "report.json"), f"-o{tmp_path}/out.json"]) == 0
    assert holds(json.loads((tmp_path / "out.json").read_text()), report)
    shutil.copytree(stored / "project", suite.path, dirs_exist_ok=True)
    cells = suite.passes(f"--cuda-import={stored}/bundle.zip", **NO_TOOLKIT).report["cells"]
    fields = ("nodeid", "outcome", "status", "images", "resources", "diagnoses")
    assert holds(cells, [{name: cell[name] for name in fields} for cell in report["cells"]])
