"""A fake GPU for the stand-in to stand on. Its truth is tested on a real one, in tests/gpu."""

import json
import os
import textwrap
from dataclasses import dataclass

import pytest

from pytest_cudamatrix._cli.main import main

from .fake import HERE, FakeGpu, client, compile_c
from .images import Images


@pytest.fixture(scope="session")
def fake_files(gcc, tmp_path_factory):
    """The fake driver and the fake runtime."""
    folder = tmp_path_factory.mktemp("fake")
    flags = ["-shared", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"]
    compile_c(HERE / "fake_driver.c", folder / "libcuda.so.fake", *flags)
    compile_c(HERE / "fake_driver.c", folder / "libnvidia-ml.so.1", "-shared", "-Wl,-Bsymbolic")
    (folder / "libcuda.so.1").symlink_to("libcuda.so.fake")
    return folder / "libcuda.so.1", compile_c(HERE / "fake_runtime.c", folder / "runtime.o", "-c")


@pytest.fixture
def fake_gpu(fake_files, monkeypatch, tmp_path):
    """Makes the fake the only GPU of this process, and of all that it starts."""
    fake = FakeGpu(*fake_files, tmp_path / "launches.log")
    paths = [str(fake.driver.parent), os.environ.get("LD_LIBRARY_PATH")]
    monkeypatch.setenv("LD_LIBRARY_PATH", os.pathsep.join(filter(None, paths)))
    monkeypatch.setenv("FAKE_GPU_LOG", str(fake.log))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return fake


@pytest.fixture(scope="session")
def fake_toolkit(toolkits):
    """A real toolkit whose PTX the fake driver takes."""
    fitting = [t for t in toolkits if t.nvrtc and (12, 0) <= t.version <= (13, 0)]
    return fitting[-1] if fitting else pytest.skip("no toolkit from 12.0 to 13.0 with NVRTC")


@pytest.fixture(scope="session")
def fake_stand_in(fake_files, fake_toolkit):
    """Builds the stand-in libraries once, for each suite's cache to start with."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(fake_files[0].parent))
        assert main(["run", "--gpu=T4", f"--toolkit={fake_toolkit.root}", "true"]) == 0


@pytest.fixture
def fake_suite(fake_stand_in, fake_gpu, fake_toolkit, gpu_suite, fork_server):
    """A `Suite` whose pytest runs have the fake for their GPU."""
    gpu_suite.toolkit, gpu_suite.fork_server = fake_toolkit, fork_server
    return gpu_suite


@pytest.fixture(scope="session")
def images(fake_toolkit, tmp_path_factory):
    return Images(fake_toolkit, tmp_path_factory.mktemp("images"))


@dataclass
class Ended:
    """What `cudamatrix run --json` gave."""

    ret: int
    report: dict
    stderr: str

    def __getattr__(self, name):
        return self.report[name]

    @property
    def said(self):
        lines = self.stderr.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("said ")]

    @property
    def verdict(self):
        """The status, or the code of the failure."""
        return self.diagnoses[0]["code"] if self.status == "failed" else self.status

    @property
    def paths(self):
        return [run["arch"] for run in self.ran]


@pytest.fixture
def run_command(capfd):
    """`cudamatrix run --json`, in this process."""

    def run(gpu, *argv, toolkit=None, options=()):
        cell = [f"--gpu={gpu}"] * bool(gpu) + ([f"--toolkit={toolkit.root}"] if toolkit else [])
        capfd.readouterr()
        ret = main(["run", "--json", *cell, *options, "--", *map(str, argv)])
        out, err = capfd.readouterr()
        assert out and "Traceback" not in err, err
        return Ended(ret, json.loads(out), err)

    return run


@pytest.fixture
def run_as(fake_gpu, run_command, images):
    """Runs a client's script on the fake as a GPU. It finds the keywords' values by their names,
    and as IMAGE a fatbin for sm_75 with its PTX."""

    def run(gpu, script, *, toolkit=None, options=(), **values):
        values = {"IMAGE": images.fatbin("sm_75 compute_75"), **values}
        head = "".join(f"{name} = {value!r}\n" for name, value in values.items())
        return run_command(
            gpu, *client(head + textwrap.dedent(script)), toolkit=toolkit, options=options
        )

    return run
