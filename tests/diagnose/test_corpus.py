"""Small logs, written after public reports and model-labelled.

Each has its `codes`, of which there are none if the cause is not CUDA's, and text that its `fix`
must have. The rules were written with them at hand, so they guard against regressions, and say
nothing of accuracy.
"""

import json
from pathlib import Path

import pytest

from pytest_cudamatrix._diagnose.explain import explain_text

LINES = Path(__file__).with_name("corpus.jsonl").read_text().splitlines()


@pytest.mark.parametrize("line", range(1, len(LINES) + 1))
def test_a_log_gets_its_code_and_its_fix(line):
    case = json.loads(LINES[line - 1])
    first = explain_text(case["log"])[:1]
    assert [found.code for found in first] == case["codes"]
    assert all(case["fix"] in found.fix for found in first)
