"""A run's verdict never depends on an earlier run."""

import hashlib
import http.server
import os
import random
import shutil
import subprocess
import threading
from functools import partial

import pytest

from .test_user_files import git, repository

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="no CMake")

EDITS = int(os.environ.get("PROPERTY_EXAMPLES", 1))
# Every input is part of a kernel's name, so that a stale build shows in the report.
KERNEL = """
#include "inner.h"
#include <outer.h>
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
template <int...> __global__ void k(int* x) { *x = 1; }
template __global__ void k<SOURCE, INNER, OUTER, OPTIONAL, SCRIPT, DATA, VARIABLE>(int*);
"""
SCRIPTS = {
    "cmake": (
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(p CUDA)
        set(SCRIPT @script CACHE STRING "")
        file(READ data.txt DATA)
        file(GLOB sources *.cu)
        add_library(k OBJECT ${sources})
        target_include_directories(k PRIVATE early @outside)
        target_compile_definitions(k PRIVATE SCRIPT=${SCRIPT} DATA=${DATA} VARIABLE=$ENV{TILE})
        """,
    ),
    "make": (
        "make.inc",
        "TILE ?= 1\nFLAGS = -Iearly -I@outside -DSCRIPT=@script -DDATA=$(shell cat data.txt)",
    ),
    "setuptools": (
        "setup.py",
        """
import glob, os, setuptools, subprocess
flags = ["-DSCRIPT=@script", "-DDATA=" + open("data.txt").read(), "-Iearly", "-I@outside"]
flags += ["-DVARIABLE=" + os.environ["TILE"]]
for name in glob.glob("*.cu"):
    subprocess.run(["nvcc", "-arch=native", "-fatbin", name, *flags], check=True)
setuptools.setup(name="p", version="1", packages=[])
""",
    ),
}
MAKEFILE = """include make.inc
all: $(patsubst %.cu,%.fatbin,$(wildcard *.cu))
%.fatbin: %.cu
\tnvcc -arch=native $(FLAGS) -DVARIABLE=$(TILE) -fatbin $< -o $@
"""
OPTIONS = {
    "cmake": "--cuda-cmake=.",
    "make": "--cuda-command=make",
    "setuptools": "--cuda-package=.",
}
INPUTS = ("source", "inner", "outer", "optional", "shadow", "script", "data", "variable", "extra")


class Project:
    def __init__(self, suite, kind, outside, monkeypatch):
        self.suite, self.kind, self.outside, self.monkeypatch = suite, kind, outside, monkeypatch
        (suite.path / "saxpy.cu").unlink()
        suite.write("early/.keep", "")
        if kind == "make":
            suite.write("Makefile", MAKEFILE)
        for name in ("source", "inner", "outer", "script", "data", "variable"):
            self.set(name, 1)

    def set(self, name, value):
        """None removes it. A file keeps its time, and mostly its size."""
        script, text = SCRIPTS[self.kind]
        text = text.replace("@script", str(value)).replace("@outside", str(self.outside))
        file, text = {
            "source": ("k.cu", KERNEL.replace("SOURCE", str(value))),
            "inner": ("inner.h", f"#define INNER {value}"),
            "outer": (self.outside / "outer.h", f"#define OUTER {value}"),
            "optional": ("optional.h", f"#define OPTIONAL {value}"),
            "shadow": ("early/outer.h", f"#define OUTER {value}0"),
            "script": (script, text),
            "data": ("data.txt", str(value)),
            "extra": ("extra.cu", f"__global__ void extra{value}(int* x) {{ *x = 1; }}"),
            "variable": (None, None),
        }[name]
        if file is None:
            self.monkeypatch.setenv("TILE", str(value))
        elif value is None and name not in ("script", "source"):
            (self.suite.path / file).unlink(missing_ok=True)
        else:
            os.utime(self.suite.write(file, text), (1e9, 1e9))

    def run(self, *options):
        outcome = self.suite.run(OPTIONS[self.kind], "-k", "not ctest", *options)
        (cell,) = outcome.report["cells"]
        for note in outcome.report["notes"]:
            if "are kept in" in note:
                shutil.rmtree(note.split()[-1])
        self.was_cached = cell["cached"]
        codes = [found["code"] for found in cell["diagnoses"]]
        return outcome.ret, codes, sorted(row["kernel"] for row in cell["resources"])


@pytest.fixture(params=SCRIPTS)
def project(request, suite, tmp_path, monkeypatch):
    if request.param == "setuptools":
        pytest.importorskip("setuptools", "70.1")
    return Project(suite, request.param, tmp_path / "outside", monkeypatch)


def test_each_input_is_seen_to_change_and_a_rerun_equals_a_first_run(project, tmp_path):
    assert project.run() == (0, [], ["void k<1, 1, 1, 0, 1, 1, 1>(int*)"])
    values = [1, 1, 1, 0, 1, 1, 1]
    for place, name in ((2, "outer"), (4, "script"), (5, "data"), (6, "variable")):
        if name in {"cmake": "script", "make": "outer script variable"}.get(project.kind, "data"):
            project.set(name, 2)
            values[place] = 2
            assert project.run()[2] == [f"void k<{str(values)[1:-1]}>(int*)"]

    draw, history = random.Random(f"{project.kind} {EDITS}"), []
    for number in range(EDITS):
        name, value = draw.choice(INPUTS), draw.choice([1, 2, 3, 4, "bad", None])
        history.append((name, value))
        project.set(name, value)
        found = project.run()
        empty = shutil.copytree(
            project.suite.cache / "probes", tmp_path / f"{number}/probes"
        ).parent
        assert found == project.run(f"--cuda-cache-dir={empty}"), history
        if found[0]:
            project.set(name, 1)


def test_another_checkout_is_served_by_the_cache(suite, tmp_path, monkeypatch):
    project = Project(suite, "make", tmp_path / "outside", monkeypatch)
    first = project.run()
    assert not project.was_cached
    suite.path = shutil.copytree(suite.path, tmp_path / "elsewhere")
    monkeypatch.chdir(suite.path)
    assert (project.run(), project.was_cached) == (first, True)


FETCHING = """
cmake_minimum_required(VERSION 3.18)
project(p NONE)
include(FetchContent)
FetchContent_Declare(cloned GIT_REPOSITORY {url}/library/.git GIT_TAG {tag})
FetchContent_Declare(packed URL {url}/library.tar URL_HASH SHA256={digest})
FetchContent_MakeAvailable(cloned packed)
file(READ ${{cloned_SOURCE_DIR}}/a.h text)
message(FATAL_ERROR "it holds ${{text}}")
"""


def test_downloads_are_not_repeated_for_each_cell_and_run(suite, tmp_path):
    library, asked = repository(tmp_path / "library", "a.h"), []
    subprocess.run(["tar", "-cf", "library.tar", "library/a.h"], cwd=tmp_path, check=True)
    git(library, "update-server-info")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            asked.extend([self.path] * (code == 200))

    digest = hashlib.sha256((tmp_path / "library.tar").read_bytes()).hexdigest()
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, tag = (
            f"http://127.0.0.1:{server.server_port}",
            git(library, "branch", "--show-current").strip(),
        )
        suite.write("CMakeLists.txt", FETCHING.format(url=url, tag=tag, digest=digest))
        try:
            assert "it holds first" in suite.run("--cuda-cmake=.", archs="75,80").text
            assert "it holds first" in suite.run("--cuda-cmake=.", archs="90").text
            contents = [path for path in asked if "/objects/" in path or path.endswith(".tar")]
            assert "/library.tar" in contents and len(contents) == len(set(contents))
            (library / "a.h").write_text("second")
            git(library, "commit", "-qam", "second")
            git(library, "update-server-info")
            assert "it holds second" in suite.run("--cuda-cmake=.", archs="75").text
        finally:
            server.shutdown()
    assert asked.count("/library.tar") == 1
