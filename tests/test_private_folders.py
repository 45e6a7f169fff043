"""The cache, locks and scratch folders are their user's alone."""

import os
import stat

import pytest

from pytest_cudamatrix._os import private, user_dirs
from pytest_cudamatrix._os.tempdirs import kept_folder, scratch_folder

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_others_can_read_none_of_them(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAMATRIX_CACHE_DIR", str(tmp_path))
    (tmp_path / "workspaces").mkdir(0o755)
    with scratch_folder() as scratch:
        assert {*map(mode, (scratch, kept_folder("workspaces"), private.user_temp()))} == {0o700}


@needs_root
def test_a_cache_that_another_user_owns_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDAMATRIX_CACHE_DIR", str(tmp_path))
    (tmp_path / "probes").mkdir()
    os.chown(tmp_path / "probes", NOBODY, NOBODY)
    assert user_dirs.untrusted_cache() == tmp_path / "probes"
    assert not user_dirs.cache_home().is_relative_to(tmp_path)


@needs_root
def test_a_lock_folder_that_another_user_made_first_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(private.tempfile, "gettempdir", lambda: str(tmp_path))
    first = private.user_temp()
    os.chown(first, NOBODY, NOBODY)
    assert private.user_temp() != first and private.user_temp().stat().st_uid == 0
