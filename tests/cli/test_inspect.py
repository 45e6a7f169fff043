"""`cudamatrix inspect` and `pytest_cudamatrix.inspect`, as a user meets them."""

import json
import os
import shutil
import sys
import zipfile

import pytest

from pytest_cudamatrix._cli.main import main
from pytest_cudamatrix._cuda.releases import ptx_isa_of
from pytest_cudamatrix._tools.inspect import inspect

from ..binary.building import NO_KERNELS, built, call, gencode, names


@pytest.fixture(autouse=True)
def hidden_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module")
def folder(toolkits, tmp_path_factory):
    """An unpacked wheel with two alternative builds, and things that are neither."""
    toolkit, work = toolkits[0], tmp_path_factory.mktemp("work")
    package = tmp_path_factory.mktemp("wheel") / "demo"
    package.mkdir()

    def library(name, *flags, **source):
        path = built(toolkit, work / name, "-shared", "-Xcompiler=-fPIC", *flags, **source)
        shutil.copy(path, package)

    library("libnew.so", *gencode("sm_80", "sm_90", "compute_90"))
    library("libold.so", *gencode("sm_75", "sm_80"))
    library("libglue.so", "-arch=sm_75", source=NO_KERNELS)
    shutil.copy(os.path.realpath(sys.executable), package / "libcpu.so")
    (package / "libscript.so").write_text("INPUT(libnew.so)\n")
    (package / "__init__.py").write_text("")
    (package / "bitcode.fatbin").write_bytes(b"BC\xc0\xde" + bytes(20))
    return package.parent


@pytest.fixture(scope="module")
def wheel(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "demo-1.0-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for file in (folder / "demo").iterdir():
            package.write(file, f"demo/{file.name}")
    return path


@pytest.fixture
def library(folder):
    return folder / "demo" / "libnew.so"


@pytest.fixture
def command(capsys):
    def run(*words):
        status = main(["inspect", *map(str, words)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words and out else out, err

    return run


def test_json(command, library, toolkits):
    status, answer, _ = command(library, "--json", "--gpu", "120", "--driver", "14.0")
    (file,) = answer["files"]
    assert (status, answer["schema"], file["path"], file["diagnoses"]) == (0, 1, str(library), [])
    assert file["images"] == [
        {"kind": "sass", "arch": "80", "ptx_isa": None},
        {"kind": "sass", "arch": "90", "ptx_isa": None},
        {"kind": "ptx", "arch": "90", "ptx_isa": ptx_isa_of(toolkits[0].version)},
    ]
    assert file["verdict"] == {"loads": True, "via": "jit", "arch": "90", "error": None}


def test_without_a_gpu_there_is_no_verdict(command, library):
    status, answer, _ = command(library, "--json")
    assert (status, answer["gpu"], answer["files"][0]["verdict"]) == (0, None, None)


def test_the_present_gpu_is_the_default(gpu, command, library, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpu.uuid)
    _, answer, _ = command(library, "--json")
    assert (answer["gpu"]["arch"], answer["gpu"]["driver"]) == (gpu.arch, gpu.driver)
    assert answer["files"][0]["verdict"]["loads"] == inspect(library, gpu="native").verdict.loads


def test_text(command, library):
    status, text, _ = command(library, "--archs", "sm_80,sm_86", "--gpu", "75", "--driver", "14.0")
    assert status == 1
    for line in (
        "  SASS      sm_80, sm_90\n",
        "  extra     sm_90 (",
        "  verdict   sm_75 with a CUDA 14.0 driver fails with CUDA_ERROR_NO_BINARY_FOR_GPU\n",
        "  arch-missing: the binary lacks sm_86: it holds sm_80, sm_90, compute_90\n",
        "sm_86 is missing; other images run on that GPU\n",
        "  no-kernel-image: no image runs on sm_75",
    ):
        assert line in text


def test_extras_are_no_failure(command, library):
    status, answer, _ = command(library, "--archs", "90", "--json")
    (extra,) = answer["files"][0]["extras"]
    assert (status, extra["arch"]) == (0, "80")
    assert 1000 < extra["bytes"] < 10_000


@pytest.mark.parametrize(
    "archs", ["80,90", "8.0;9.0+PTX", "80-real 90", "SM_90, sm_80", [90, "80"], 90]
)
def test_promises_that_are_kept(library, archs):
    assert inspect(library, archs=archs).ok


@pytest.mark.parametrize("package", ["wheel", "folder"])
def test_each_library_of_a_package_has_its_own_verdict(request, package):
    path = request.getfixturevalue(package)
    found = inspect(path, archs="80,90", gpu=90)
    assert [(f.path, f.verdict.loads, [d.code for d in f.diagnoses]) for f in found.files] == [
        (f"{path}/demo/libnew.so", True, []),
        (f"{path}/demo/libold.so", False, ["arch-missing", "no-kernel-image"]),
    ]
    assert names(found.images) == ["sm_75", "sm_80", "sm_90", "compute_90"]
    assert (found.ok, bool(found), found.verdict) == (False, False, found.files[1].verdict)


def test_a_linked_library_is_reported_once(library, tmp_path):
    shutil.copy(library, tmp_path / "libnew.so.1")
    (tmp_path / "libnew.so").symlink_to("libnew.so.1")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "dangling.so").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe.cubin")
    assert [file.path for file in inspect(tmp_path).files] == [str(tmp_path / "libnew.so.1")]


def test_the_cubins_of_a_folder_keep_a_promise_together(toolkits, tmp_path):
    for arch in (80, 90):
        built(toolkits[0], tmp_path / f"k{arch}.cubin", "-cubin", f"-arch=sm_{arch}")
    assert inspect(tmp_path, archs="sm_80,sm_90").ok
    (diagnosis,) = inspect(tmp_path, archs="sm_80,sm_89,sm_90").diagnoses
    assert diagnosis.summary.startswith("the binary lacks sm_89")


def test_no_device_code_keeps_no_promise(command, folder, tmp_path):
    for path in (folder / "demo" / "libcpu.so", tmp_path):
        status, text, _ = command(path)
        assert (status, "no device code" in text) == (0, True)
        found = inspect(path, archs=80, gpu=80)
        assert [d.code for d in found.diagnoses] == ["arch-missing", "no-kernel-image"]


@pytest.mark.parametrize(
    ("gpu", "driver"),
    [
        (90, 13.0),
        ("90", "580.65"),
        ("SM_90", "580.65.06"),
        (9.0, 580),
        (" 9.0 ", "CUDA 13"),
        ("90a", "r580"),
        ("90@13.0", None),
    ],
)
def test_spellings_of_a_gpu(library, gpu, driver):
    target = inspect(library, gpu=gpu, driver=driver).gpu
    assert (target.arch, target.driver) == ("90", "13.0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--gpu", "H999"], "'H999' is not a GPU; `cudamatrix archs --gpus` lists all"),
        (["--gpu", "900"], "'900' is not a GPU"),
        (["--gpu", "90", "--driver", "new"], "'new' is not a driver"),
        (["--gpu", "90", "--driver", "130"], "'130' is not a driver"),
        (["--gpu", "90@12.2", "--driver", "13.0"], "already names a driver"),
        (["--driver", "13.0"], "no GPU is usable here"),
        (["--archs", "8O"], "did you mean 80?"),
        (["--archs", ""], "the SM list is empty"),
        (["--archs", "all"], "spell the list out"),
    ],
)
def test_bad_use(command, library, words, message):
    status, text, error = command(library, *words)
    assert (status, text) == (2, "")
    assert message in error


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "the file is empty"),
        (b"hello\n", "not a cubin, PTX file"),
        (b"MZ\x90\0", "a Windows binary"),
        (b"\x7fELF\x02\x01\x01", "truncated"),
        (b"PK\x03\x04 and no more", "truncated or corrupt"),
        (b"!<thin>\n", "a thin archive"),
    ],
)
def test_an_unreadable_file_does_not_hide_the_others(command, library, tmp_path, data, message):
    path = tmp_path / "bad"
    if data is not None:
        path.write_bytes(data)
    status, answer, error = command(path, library, "--json")
    assert (status, [file["path"] for file in answer["files"]]) == (2, [str(library)])
    assert f"{path}: " in error and message in error


@pytest.mark.parametrize(
    ("kept", "zeros", "message"),
    [(5000, 0, "truncated"), (0, 0, "the file is empty"), (0, 99, "not a")],
)
def test_a_damaged_member_is_named(library, tmp_path, kept, zeros, message):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as package:
        package.writestr("demo/lib.so.1", library.read_bytes()[:kept] + bytes(zeros))
    with pytest.raises(ValueError, match=rf"a\.whl/demo/lib\.so\.1: {message}"):
        inspect(tmp_path / "a.whl")


def test_a_windows_wheel_is_not_said_to_lack_device_code(wheel, tmp_path):
    with pytest.raises(ValueError, match="a wheel for Windows"):
        inspect(shutil.copy(wheel, tmp_path / "demo-1.0-py3-none-win_amd64.whl"))


def test_a_pipe_is_refused_rather_than_waited_for(command, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    status, _, error = command(tmp_path / "pipe")
    assert (status, "not a regular file" in error) == (2, True)


def test_it_needs_no_toolkit_and_imports_nothing_heavy(library):
    script = (
        "import sys; from pytest_cudamatrix._cli.main import main;"
        "assert main(['inspect', '--gpu=none', sys.argv[1]]) == 0;"
        "assert not {'numpy', 'pytest', 'hypothesis'} & set(sys.modules)"
    )
    text = call(sys.executable, "-c", script, library, env={**os.environ, "PATH": ""})
    assert "sm_80, sm_90" in text
