"""Each option in each way of running, on the fake GPU."""

import os
import shutil
import subprocess

import pytest

from ..standin.fake import PROGRAM

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")

# MODE has the program sleep, or first ask for so many threads or bytes of shared memory.
APP = (
    "#include <unistd.h>\n"
    + PROGRAM.replace("int main(", "int launch(")
    + """
int main(int argc, char** argv) {
    char* mode = getenv("MODE");
    if (*mode == 's') sleep(600);
    if (*mode == 't') tile<<<1, 2048>>>(nullptr);
    char* words[] = {argv[0], mode};
    launch(2, words);
}
"""
)
# The real one can't follow the fake driver. tests/gpu has it.
SANITIZER = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do case $1 in --log-file=*) log=${1#*=};; esac; shift; done
case $* in *.cu*) echo "========= ERROR SUMMARY: 0 errors" > "$log"; exec "$@";; esac
echo "========= Invalid __global__ write of size 4 bytes" > "$log"
"$@"
echo "========= ERROR SUMMARY: 1 error" >> "$log"
"""
# Options, the program's mode, and the code of the failure.
TABLE = [
    (["--cuda-sanitize=memcheck"], "0", "sanitizer-finding"),
    (["--cuda-require=ran"], "0", None),
    (["--cuda-require=native"], "0", "proof-too-weak"),
    ([], "98304", "resource-limit"),
    (["--cuda-accept=resource-limit"], "98304", None),
    ([], "threads", None),
    (["--cuda-strict"], "threads", "bad-arguments"),
    (["--cuda-timeout=2"], "sleep", "timeout"),
]


def prepared(way, suite, runtime):
    """pytest's arguments."""
    suite.write("app.cu", APP)
    build = f"nvcc -arch=sm_75 app.cu {runtime} -o app"
    if way == "cuda_cell":
        suite.tests(f"""
            def test_it(cuda_cell):
                cuda_cell.build("app.cu", flags=["{runtime}"], kind="executable").execute()
        """)
        return []
    if way == "collected":
        suite.write("pytest.ini", f"[pytest]\ncuda_source_options = app.cu flags={runtime}")
        return ["--cuda-sources=app.cu"]
    if way == "step":
        return [f"--cuda-command={build}", "--cuda-command=./app"]
    if way == "ctest":
        target = f"add_custom_target(app ALL {build} WORKING_DIRECTORY ${{PROJECT_SOURCE_DIR}})"
        test = "add_test(NAME app COMMAND ${PROJECT_SOURCE_DIR}/app)"
        suite.write("CMakeLists.txt", f"project(p NONE)\n{target}\nenable_testing()\n{test}")
        return ["--cuda-cmake=."]
    subprocess.run(build.split(), env=suite.toolkit.env, cwd=suite.path, check=True)
    suite.write(
        "test_it.py", "import subprocess\ndef test_it(): subprocess.run('./app', check=True)"
    )
    return ["--cuda-suite"]


@pytest.mark.parametrize("way", ["cuda_cell", "collected", "step", "ctest", "suite", "run"])
def test_each_option_works(way, fake_suite, fake_gpu, monkeypatch, run_command):
    suite, found = fake_suite, []
    suite.write("bin/compute-sanitizer", SANITIZER).chmod(0o755)
    monkeypatch.setenv("PATH", f"{suite.path}/bin:{os.environ['PATH']}")
    arguments = prepared(way, suite, fake_gpu.runtime)
    for options, mode, _ in TABLE:
        monkeypatch.setenv("MODE", mode)
        if way == "run":
            ended = run_command("T4", "./app", toolkit=suite.toolkit, options=options)
            ret, row = ended.ret, ended.report
        else:
            outcome = suite.run(*arguments, *options, archs="T4")
            ret, row = outcome.ret, outcome.report["cells"][-1]
        found.append(row["diagnoses"][0]["code"] if row["status"] == "failed" else None)
        # A suite that launches nothing proves nothing.
        assert bool(ret) == bool(found[-1]) or (way, mode) == ("suite", "98304")
    assert found == [code for _, _, code in TABLE]


@pytest.mark.parametrize("way", ["cuda_cell", "step"])
def test_a_workers_programs_have_the_driver(way, fake_suite, fake_gpu, monkeypatch):
    monkeypatch.setenv("MODE", "0")
    outcome = fake_suite.passes(*prepared(way, fake_suite, fake_gpu.runtime), "-n1", archs="T4")
    assert outcome.report["cells"][-1]["ran"], outcome.text


@pytest.mark.parametrize(
    "options, said",
    [
        (["--cuda-suite", "--cuda-export=b.zip"], "a bundle can't carry"),
        (["--cuda-command=make", "--cuda-import=b.zip"], "a bundle can't carry"),
        (["--cuda-suite", "--pdb"], "no debugger"),
        (["--cuda-accept=no-such-code"], "is no diagnosis code"),
    ],
)
def test_a_pair_that_makes_no_sense_is_refused(suite, options, said):
    outcome = suite.run(*options)
    assert outcome.ret == 4 and said in outcome.text and "Traceback" not in outcome.text
