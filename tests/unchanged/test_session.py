"""`--cuda-suite` as a pytest session, on the fake GPU."""

import json
import textwrap
from xml.etree import ElementTree

import pytest

from ..standin.fake import HERE
from ..suite import SAXPY

# The suite's own way to the driver.
DRIVER = (HERE / "client.py").read_text().partition("\nif __name__")[0]


@pytest.fixture
def plain(fake_suite, images):
    """Writes tests that know nothing of the plugin."""
    fake_suite.write("driver.py", DRIVER)
    image = images.fatbin("sm_75 compute_75 sm_90")
    head = f"""
        import os, unittest
        import pytest
        from driver import *
        call("cuInit", 0)
        MAJOR = get("cuDeviceGetAttribute", 75, 0)
        TILE = kernel({image!r})
    """

    def write(body, name="test_it.py"):
        fake_suite.write(name, textwrap.dedent(head) + textwrap.dedent(body))
        return fake_suite

    return write


def run(suite, *args, archs="T4,90"):
    return suite.run("--cuda-suite", *args, archs=archs)


def test_each_test_lives_in_its_cell_and_proves_only_what_it_launched(plain):
    suite = plain("""
        @pytest.mark.parametrize("n", [1, 2])
        def test_launch(n):
            assert plain(TILE) == 0

        def test_host(): pass

        @pytest.mark.skipif(MAJOR < 8, reason="needs Ampere")
        def test_new():
            assert plain(TILE) == 0

        class Case(unittest.TestCase):
            def test_large(self):
                opt_in(TILE, 120000)
                self.assertEqual(plain(TILE, shared=120000), 0)

        def test_ignores_it():
            plain(TILE, shared=120000)

        def test_expects_it():
            with pytest.raises(AssertionError):
                assert plain(TILE, shared=900000) == 0

        def test_of_a_fixture(cuda_arch):
            assert "_CUDAMATRIX_CELL" not in os.environ
    """)
    outcome = run(suite, "--junit-xml=j.xml")
    assert outcome.of("status") == {
        **{f"test_launch[{n}-t4]": "jit" for n in (1, 2)},
        **{f"test_launch[{n}-sm90]": "native" for n in (1, 2)},
        **{f"test_host[{cell}]": "unverified" for cell in ("t4", "sm90")},
        **{f"test_expects_it[{cell}]": "unverified" for cell in ("t4", "sm90")},
        **{f"test_of_a_fixture[{cell}]": "unverified" for cell in ("sm75", "sm90")},
        "test_new[t4]": "skipped",
        "test_new[sm90]": "native",
        "test_large[t4]": "failed",
        "test_large[sm90]": "native",
        "test_ignores_it[t4]": "failed",
        "test_ignores_it[sm90]": "native",
    }
    assert outcome.codes["test_large[t4]"] == outcome.codes["test_ignores_it[t4]"]
    assert outcome.codes["test_large[t4]"] == ["resource-limit"]
    outcome.result.stdout.fnmatch_lines(["E*AssertionError: 1 != 0", "*CUDA diagnosis*", "*65536*"])
    assert len(list(ElementTree.parse(suite.path / "j.xml").iter("testcase"))) == 16
    assert outcome.ret == 1


def test_tests_are_chosen_as_usual(plain):
    suite = plain("""
        def test_old(): assert MAJOR > 7
        @pytest.mark.parametrize("n", [1, 2])
        def test_any(n): pass
        @pytest.mark.cuda_matrix(archs=">=80")
        def test_marked(): assert MAJOR > 7
    """)
    version = suite.toolkit.version
    assert list(run(suite, "-k", "any and t4 and not 1]").of("status")) == ["test_any[2-t4]"]
    named = run(suite, f"test_it.py::test_any[1-cuda{version}-sm90]")
    assert (named.ret, list(named.of("status"))) == (0, ["test_any[1-sm90]"])
    stopped = run(suite, "-x")
    assert stopped.ret == 1 and "passed" not in stopped.of("outcome").values()
    assert run(suite, "--lf").of("status") == {"test_old[t4]": "failed"}
    listed = run(suite, "--collect-only", "-q")
    assert f"test_it.py::test_old[cuda{version}-sm90]" in listed.result.outlines
    assert run(suite, "test_it.py::test_absent").ret == 4


def test_a_crash_costs_one_test_and_few_processes_live_at_once(plain, tmp_path):
    suite = plain(f"""
        @pytest.mark.parametrize("n", range(20))
        def test_it(n):
            with open({str(tmp_path / "pids")!r}, "a+") as file:
                print(os.getpid(), file=file, flush=True)
                file.seek(0)
                known = set(file.read().split())
            assert sum(os.path.exists(f"/proc/{{pid}}/fd/2") for pid in known) <= 3
            if n == 3 and MAJOR == 7:
                os._exit(9)
    """)
    outcome = run(suite, "-n2", archs="T4,80,86,90")
    failed = [name for name, ending in outcome.of("outcome").items() if ending != "passed"]
    assert (failed, len(outcome.cells), outcome.ret) == (["test_it[3-t4]"], 80, 1)


def test_a_cell_ends_as_pytest_does_before_the_next_begins(plain, tmp_path):
    suite = plain("def test_it(): assert plain(TILE) == 0")
    suite.write(
        "conftest.py",
        f"""
import atexit, os, time

def say(word):
    if "PYTEST_XDIST_WORKER" in os.environ:
        with open({str(tmp_path / "said")!r}, "a") as file:
            print(word, file=file)

say("begun")
atexit.register(lambda: (time.sleep(0.5), say("exited")))
def pytest_unconfigure(): say("unconfigured")
""",
    )
    assert run(suite, "-W", "error").ret == 0
    assert (tmp_path / "said").read_text().split() == ["begun", "unconfigured", "exited"] * 2


def test_the_next_cells_process_stands_by_and_is_replaced_if_it_dies(plain):
    suite = plain("""
        import contextlib, signal, time

        def standing_by():
            for pid in set(filter(str.isdigit, os.listdir("/proc"))) - {str(os.getpid())}:
                with contextlib.suppress(OSError):
                    parent = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1]
                    if int(parent) == os.getppid() and b"_CELL=" in read(f"/proc/{pid}/environ"):
                        return int(pid)

        def test_it():
            deadline = time.monotonic() + 30
            while MAJOR == 7 and not standing_by():
                assert time.monotonic() < deadline
                time.sleep(0.02)
            if MAJOR == 7:
                time.sleep(1)
                assert b"libcuda.so" not in read(f"/proc/{standing_by()}/maps")
                os.kill(standing_by(), signal.SIGKILL)
            assert plain(TILE) == 0
    """)
    assert run(suite).of("status") == {"test_it[t4]": "jit", "test_it[sm90]": "native"}


def test_the_first_worker_starts_ahead_and_serves_only_if_its_cell_is_the_same(plain, monkeypatch):
    suite = plain("""
        def test_it(request):
            assert plain(TILE) == 0
            ahead = str(os.getpid()) in open("children").read().split()
            request.node.user_properties.append(("seen", (ahead, os.environ["CUDAARCHS"])))
    """)
    suite.write(
        "conftest.py",
        """
import glob, os

if "PYTEST_XDIST_WORKER" not in os.environ:
    with open("children", "w") as file:
        print(*(os.path.basename(path) for path in glob.glob("/proc/[0-9]*")), file=file)

def pytest_runtest_logreport(report):
    if report.when == "call": print("seen", *report.user_properties[0][1])
""",
    )

    monkeypatch.setenv("CUDAMATRIX_LOCK_DIR", str(suite.path / "locks"))

    def seen(archs):
        monkeypatch.setenv("CUDAMATRIX_ARCHS", archs)
        outcome = run(suite, archs=None)
        assert list(outcome.of("status").values()) == ["jit"]
        return outcome.text.partition("seen ")[2].split()[:2]

    assert seen("75") == ["False", "75"]
    assert seen("75") == ["True", "75"]
    assert seen("80") == ["False", "80"]
    (hint,) = suite.cache.glob("probes/worker-*")
    hint.write_text("[1, 2, 3]")
    assert seen("80") == ["False", "80"]


def test_any_value_can_be_recorded(plain):
    suite = plain("""
        from fractions import Fraction
        def test_it(record_property): record_property("share", Fraction(1, 3))
    """)
    assert run(suite, "--junit-xml=j.xml", "-o", "junit_family=xunit1", archs="T4").ret == 0
    properties = ElementTree.parse(suite.path / "j.xml").iter("property")
    assert {"name": "share", "value": "1/3"} in [each.attrib for each in properties]


def test_a_file_that_fails_to_import_fails_its_cell(plain):
    plain("def test_fine(): pass", "test_other.py")
    outcome = run(plain("assert MAJOR > 7\ndef test_it(): pass"))
    assert outcome.ret == 1
    assert outcome.of("status")["test_it.py[t4]"] == "failed"
    assert outcome.of("outcome")["test_it[sm90]"] == "passed"
    crashed = run(plain("os._exit(3)"), archs="T4")
    assert crashed.ret == 1 and "ended before it ran a test" in crashed.text


def test_a_newer_gpu_is_not_stood_in_for(fake_suite):
    fake_suite.write("driver.py", DRIVER)
    body = "def test_gpu():\n import driver\n assert not driver.call('cuInit', 0)\n"
    fake_suite.write("test_it.py", body + "def test_wrong(): assert 1 == 2\n")
    outcome = run(fake_suite, archs="120")
    assert outcome.of("status") == {"test_gpu[sm120]": "built", "test_wrong[sm120]": "failed"}


def test_a_toolkit_that_a_framework_cannot_use_is_unsupported(suite, by_version):
    major = pytest.importorskip("cupy").cuda.driver.get_build_version() // 1000
    other = by_version("of another major version", lambda version: version.major != major)
    suite.write("test_it.py", "import cupy\ndef test_it(): pass\n")
    outcome = suite.run("--cuda-suite", toolkits=str(other.root))
    assert outcome.of("status") == {"test_it[sm80]": "unsupported"}
    assert f"CuPy here is for CUDA {major}" in outcome.text


SETUP = """
import os, subprocess
from setuptools import setup
subprocess.run(["nvcc", "-arch=native", "-fatbin", "saxpy.cu", "-o", "ours/k.fatbin"], check=True)
open("ours/built.py", "w").write(f"ARCHS = {os.environ['TORCH_CUDA_ARCH_LIST']!r}")
setup(name="ours", version="1", packages=["ours"], package_data={"ours": ["*.fatbin"]})
"""


def test_a_package_is_built_for_each_cell_and_comes_first(suite):
    pytest.importorskip("setuptools", "70.1")
    suite.write("p/.git", "")
    suite.write("p/saxpy.cu", SAXPY)
    suite.write("p/setup.py", SETUP)
    suite.write("p/ours/__init__.py", "")
    suite.write("p/conftest.py", "from ours import built\n")
    suite.write(
        "p/test_it.py", "from ours.built import ARCHS\ndef test_it(): assert ARCHS == '7.5+PTX'\n"
    )
    options = ("--cuda-suite", "--cuda-package=p", "p")
    outcome = suite.run(*options, archs="75,80")
    assert outcome.of("status") == {
        "test_it[sm75]": "unverified",
        "test_it[sm80]": "failed",
        "build[sm75]": "built",
        "build[sm80]": "built",
    }
    assert '"arch": "80"' in json.dumps(outcome.of("images")["build[sm80]"])
    assert suite.passes(*options, archs="75").of("cached")["build[sm75]"]
    suite.write("p/saxpy.cu", "not CUDA")
    broken = suite.run(*options, "-k", "test_it", archs="75")
    assert (broken.ret, broken.codes) == (1, {"build[sm75]": ["source-error"]})


@pytest.mark.parametrize("option", ["--pdb", "--cuda-export=b.zip", "--cuda-sanitize=memcheck"])
def test_what_cannot_go_with_it_is_refused(suite, option):
    outcome = suite.run("--cuda-suite", option)
    assert outcome.ret == 4 and "--cuda-suite" in outcome.text and "Traceback" not in outcome.text


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_subtest_is_judged_as_a_test_is(plain, images):
    suite = plain(f"""
        class Case(unittest.TestCase):
            def test_large(self):
                with self.subTest():
                    self.assertEqual(plain(TILE, shared=120000), 0)

            def test_machine_code_alone(self):
                with self.subTest():
                    error, _ = attempt("cuModuleLoadData", read({images.cubin("75")!r}))
                    self.assertEqual(error, 0)
    """)
    outcome = run(suite, archs="T4")
    assert list(outcome.of("status").values()) == ["failed", "built"]
    assert outcome.codes["test_large[t4]"] == ["resource-limit"]


def test_a_test_that_waits_for_the_whole_gpu_does_not_hold_up_the_next_worker(plain, tmp_path):
    """The first cell shuts the gate, as such a test does, before the third starts."""
    suite = plain(f"""
        import glob, time
        from filelock import FileLock

        def wait_for(name):
            deadline = time.monotonic() + 30
            while not os.path.exists(name):
                assert time.monotonic() < deadline
                time.sleep(0.02)

        def test_it():
            if MAJOR == 7:
                with FileLock(*glob.glob("{tmp_path}/locks/*/gate")):
                    open("shut", "w").close()
                    wait_for("passed")
            elif MAJOR == 8:
                wait_for("shut")
            else:
                open("passed", "w").close()
    """)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDAMATRIX_LOCK_DIR", str(tmp_path / "locks"))
        assert set(run(suite, "-n2", archs="75,80,90").of("outcome").values()) == {"passed"}
