"""The C that ships is built on users' machines, so it has to be clean."""

import re
import subprocess
from pathlib import Path

import pytest

import pytest_cudamatrix
from pytest_cudamatrix._standin.libraries import driver_library

from .fake import WARNINGS

SOURCES = sorted(Path(pytest_cudamatrix.__file__).parent.rglob("*.c"))


def test_the_sources_are_found():
    assert {"trace.c", "launches.c", "nvrtc.c"} <= {source.name for source in SOURCES}


@pytest.mark.usefixtures("gcc")
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_neither_the_compiler_nor_its_analyzer_warns(source, tmp_path):
    flags = ["-O2", "-std=gnu11", "-fno-builtin", "-fanalyzer", '-DWRAPPED_LIBRARY="real.so"']
    line = ["gcc", *WARNINGS, *flags, "-S", source, "-o", tmp_path / "out.s"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_form_of_a_hooked_call_is_hooked(toolkits, fake_files):
    """Without its newest form, a call would go to the driver unchecked."""
    header = next(d / "cuda.h" for d in toolkits[-1].include_dirs if (d / "cuda.h").exists())
    listed = subprocess.check_output(["nm", "-D", "--defined-only", driver_library(fake_files[0])])
    hooked = set(re.findall(r"\bcu[A-Z]\w+", listed.decode()))
    forms = set(re.findall(r"\bcu[A-Z]\w+", header.read_text("latin-1")))

    def plain(name):
        return re.sub(r"(_v\d+)?(_pt[sd][sz])?$", "", name)

    calls = set(map(plain, hooked))
    missing = {name for name in forms - hooked if plain(name) in calls and name != plain(name)}
    # This one is an inline function of the header.
    assert "cuGraphAddNode_v2" in forms and missing <= {"cuGetProcAddress_v2_ptsz"}
    launching = {
        name for name in forms if re.fullmatch(r"cuLaunch(?!Host|Attr|Mem)[A-Za-z]*", name)
    }
    assert launching - hooked == set()
