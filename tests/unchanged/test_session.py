"""`--cuda-suite` as a pytest session, on the fake GPU."""

import json
import subprocess
import textwrap
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_cudamatrix._plugin.suite.conftests import serves_only_workers
from pytest_cudamatrix._standin.loads import has_torch_symbols

from ..standin.fake import HERE, compile_c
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


@pytest.mark.internals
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


@pytest.mark.internals
def test_tests_are_chosen_as_usual(plain):
    suite = plain("""
        def test_old(): assert MAJOR > 7
        @pytest.mark.parametrize("n", [1, 2])
        def test_any(n): pass
        @pytest.mark.cuda_matrix(archs=">=80")
        def test_marked(): assert MAJOR > 7
    """)
    version = suite.toolkit.version
    assert list(run(suite, "-k", "any and t4 and not 1]", "-m", "cudamatrix").of("status")) == [
        "test_any[2-t4]"
    ]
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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import torch\n@pytest.fixture\ndef seeded(): torch.manual_seed(0)\nSIZES = (1, 2)", True),
        ("def pytest_collection_modifyitems(items): pass", True),
        ("def pytest_addoption(parser): pass", False),
        ("from hooks import pytest_configure", False),
        ("from hooks import *", False),
        ("pytest_plugins = ['hooks']", False),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = '1'", False),
        ("build_the_data()", False),
        ("if True:\n  def pytest_addoption(parser): pass", False),
        ("def (", False),
    ],
)
def test_which_conftests_the_controller_can_do_without(tmp_path, text, expected):
    (tmp_path / "conftest.py").write_text(text)
    assert serves_only_workers(tmp_path / "conftest.py") == expected


@pytest.mark.internals
def test_a_conftest_of_fixtures_is_imported_by_workers_alone(plain):
    suite = plain("def test_it(): assert plain(TILE) == 0")
    suite.write("conftest.py", "import heavy")
    suite.write("heavy.py", "import os\nos.environ['PYTEST_XDIST_WORKER']")
    assert run(suite).ret == 0
    suite.write("conftest.py", "import absent")
    outcome = run(suite)
    assert outcome.ret == 1 and "No module named 'absent'" in outcome.text
    assert "pluggy/" not in outcome.text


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


def test_any_value_can_be_recorded(plain):
    suite = plain("""
        from fractions import Fraction
        def test_it(record_property): record_property("share", Fraction(1 + plain(TILE), 3))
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


def test_a_newer_gpu_is_stood_in_for(fake_suite):
    fake_suite.write("driver.py", DRIVER)
    body = "def test_gpu():\n import driver\n assert not driver.call('cuInit', 0)\n"
    fake_suite.write("test_it.py", body + "def test_wrong(): assert 1 == 2\n")
    outcome = run(fake_suite, archs="120")
    assert outcome.of("status") == {"test_gpu[sm120]": "unverified", "test_wrong[sm120]": "failed"}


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
                    if error:
                        raise RuntimeError(f"cuModuleLoadData failed with {{error}}")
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


@pytest.mark.internals
def test_a_word_of_the_suite_keeps_its_meaning(plain):
    suite = plain("""
        def test_wgmma_sm90(): pass
        @pytest.mark.parametrize("device", ["cpu", "cuda"])
        def test_x(device): plain(TILE)
    """)

    def chosen(*options):
        listed = run(suite, "--collect-only", "-q", *options).result.outlines
        names = (line.partition("::test_")[2] for line in listed if "::" in line)
        return " ".join(sorted(names)).replace(f"cuda{suite.toolkit.version}-", "")

    assert chosen("-k", "not sm90") == "x[cpu-sm90] x[cpu-t4] x[cuda-sm90] x[cuda-t4]"
    assert chosen("-k", "cuda") == "x[cuda-sm90] x[cuda-t4]"
    assert chosen("-k", f"cuda and T4 and cuda{suite.toolkit.version} or t4x") == "x[cuda-t4]"
    assert chosen("-k", "x", "--deselect", "test_it.py::test_x[cpu]") == "x[cuda-sm90] x[cuda-t4]"


def test_a_refusal_is_judged_by_the_launches_and_never_by_the_source(plain):
    suite = plain("""
        @pytest.fixture
        def late():
            yield
            plain(TILE, shared=120000)

        def test_except():
            plain(TILE, shared=120000)  # except, raises

        def test_in_teardown(late): pass

        def test_error_handling():
            assert plain(TILE, block=2048)

        def test_search():
            size = 256 * KIB
            while opt_in(TILE, size) or plain(TILE, shared=size):
                size //= 2
    """)
    assert list(run(suite, archs="T4").of("status").values()) == [
        "unverified",
        "failed",
        "failed",
        "jit",
    ]
    for options in ((), ("--cuda-stand-in=off",)):
        assert run(suite, "-k", "handling or search", *options, archs="90").ret == 0


def test_only_the_drivers_error_is_excused(suite):
    suite.write(
        "conftest.py",
        "import ctypes, pytest\n@pytest.fixture(autouse=True)\n"
        "def error(): return ctypes.CDLL('libcuda.so.1').cuInit(0)",
    )
    suite.tests("""
        def test_wrong(): assert 1 == 2
        def test_chained(error):
            try:
                raise RuntimeError(f"cuInit failed with error {error}")
            except RuntimeError:
                raise ValueError("no luck")
    """)
    assert run(suite, archs="80").of("status") == {
        "test_wrong[sm80]": "failed",
        "test_chained[sm80]": "built",
    }


@pytest.mark.parametrize("options", [(), ("--cuda-require=ran",)])
def test_a_cell_that_proves_nothing_fails_the_run(plain, options):
    outcome = run(plain("def test_it(): MAJOR < 8 or plain(TILE)"), *options)
    (problem,) = outcome.report["problems"]
    assert outcome.ret == 1 and "nothing was proven" in problem and "-t4" in problem


@pytest.mark.internals
def test_a_time_limit_costs_one_test_and_pytest_exit_ends_the_run(plain):
    suite = plain("""
        def test_sleeps(): __import__("time").sleep(600)
        def test_next(): plain(TILE)
        def test_exits(): pytest.exit("enough", 7)
        def test_last(): pass
    """)
    outcome = run(suite, "--cuda-timeout=1", archs="T4")
    assert list(outcome.of("status").values()) == ["skipped", "skipped", "jit", "failed"]
    assert outcome.codes["test_sleeps[t4]"] == ["timeout"]
    assert outcome.ret == 7 and "enough" in outcome.text


@pytest.mark.internals
def test_an_unknown_event_of_xdist_is_not_dropped(suite):
    suite.write(
        "conftest.py", "def pytest_configure_node(node): node.notify_inproc('novel', node=node)"
    )
    suite.tests("def test_it(): pass")
    outcome = run(suite, archs="80")
    assert outcome.ret == 4 and "'novel'" in outcome.text


def test_tests_within_the_package_use_its_build_and_runs_do_not_clash(suite):
    pytest.importorskip("setuptools", "70.1")
    suite.write("setup.py", SETUP)
    suite.write("ours/__init__.py", "")
    suite.write("ours/built.py", "ARCHS = 'those of the source folder'")
    suite.write("ours/tests/__init__.py", "")
    suite.write(
        "ours/tests/test_it.py",
        "from ..built import ARCHS\ndef test_it(): assert ARCHS == '8.0+PTX'",
    )
    argv = suite.arguments("--cuda-suite", "--cuda-package=.", "--import-mode=importlib")
    runs = [subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = [each.communicate()[0] for each in runs]
    assert [each.returncode for each in runs] == [0, 0] and "2 passed" in said[0], said


def test_a_package_that_leaves_its_cuda_out_proves_nothing(suite):
    pytest.importorskip("setuptools", "70.1")
    suite.write("setup.py", "import setuptools\nsetuptools.setup(name='p', packages=[])")
    outcome = suite.run("--cuda-package=.")
    assert outcome.ret == 1 and "nothing was proven" in outcome.text


def test_a_pytorch_whose_functions_are_unknown_proves_nothing(plain):
    suite = plain("""
        attempt("cuModuleLoadData", ctypes.CDLL("./libtorch_cuda.so").image)
        def test_it(): plain(TILE)
    """)
    source = suite.write("image.c", "const char image[64] = {1};")
    compile_c(source, suite.path / "libtorch_cuda.so", "-shared")
    outcome = run(suite, archs="T4")
    assert outcome.ret == 1 and "this PyTorch lacks" in outcome.of("reason")["test_it[t4]"]


def test_the_installed_pytorch_has_the_functions_that_we_replace():
    if not (torch := find_spec("torch")):
        pytest.skip("no PyTorch")
    assert has_torch_symbols(Path(torch.origin).parent / "lib/libtorch_cuda.so")


def test_a_failed_check_after_a_launch_is_a_wrong_result(plain):
    outcome = run(plain("def test_it(): assert plain(TILE) == 5"), archs="T4")
    assert outcome.codes == {"test_it[t4]": ["wrong-result"]}
